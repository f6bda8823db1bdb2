"""Calls that were held for approval, and what later spans show of them."""

from agent_dlc.traces import calls
from agent_dlc.traces.dialects.activity import Activity
from agent_dlc.traces.matching import Work
from agent_dlc.traces.session import Step
from agent_dlc.traces.values import arguments


class Pauses:
    def __init__(self) -> None:
        self._paused: list[Activity] = []

    def held(self, tool: Activity) -> Activity | None:
        """The paused call that this one takes up."""
        return next((paused for paused in self._paused if _is_same_call(paused, tool)), None)

    def with_id(self, call_id: str | None) -> Step | None:
        return next((paused.call for paused in self._paused if paused.call_id == call_id), None)

    def in_turn(self, turn: int) -> bool:
        return any(paused.call and paused.call.turn == turn for paused in self._paused)

    def note(self, tool: Activity) -> Step | None:
        """Gives the paused step that this call replaces: a call that was taken up again counts once, where it ended."""
        earlier = self.held(tool)
        self._paused = [paused for paused in self._paused if paused is not earlier]
        if tool.paused:
            self._paused.append(tool)
        return earlier.call if earlier else None

    @property
    def may_go_on_unseen(self) -> bool:
        """A call was held for approval, and whatever followed the decision would have left no span."""
        return any(paused.resumes_unseen for paused in self._paused)

    def takes_up(self, work: Work) -> bool:
        """Whether the run starts where a paused one stopped, with no new message from the user."""
        if not (self._paused and work):
            return False
        first = work[0][1]
        if _heard_results(first):
            return True
        return self.held(first) is not None

    def doubt(self, work: Work) -> None:
        """Takes back what the spans leave open about calls that may have waited for approval."""
        last_reply = max(
            (at for at, (n, a) in enumerate(work) if a.kind == "model" and not n.unseen), default=len(work)
        )
        for at, (_, tool) in enumerate(work):
            if not (tool.call and tool.may_pause):
                continue
            # Only a further reply shows that the call returned.
            if tool.call.status == "ok" and at > last_reply:
                calls.reopen(tool.call)
                tool.paused = True
            elif tool.call.status == "ok" and tool.resumes_unseen:
                _doubt_within(work, at)
            # A refusal is written as a failure.
            elif tool.call.status == "error" and self.held(tool) is not None:
                calls.reopen(tool.call)
        first = next((activity for _, activity in work if activity.kind == "model"), None)
        if self._paused and first and _heard_results(first):
            # The model was given an outcome, so a paused call with no further span may have run.
            for paused in self._paused:
                if paused.call and not any(_is_same_call(paused, tool) for _, tool in work):
                    calls.reopen(paused.call)

    def waits(self, work: Work) -> bool:
        """Whether a call of this run is still held, so that the run has no answer."""
        return any(activity is paused for _, activity in work for paused in self._paused)


def _heard_results(model: Activity) -> bool:
    return bool(model.traces_calls and (heard := model.heard()) and heard[-1].results)


def _doubt_within(work: Work, at: int) -> None:
    """A run that stopped after this call, and was started again in the same trace, had held it for approval."""
    node, tool = work[at]
    later = [(other, activity) for other, activity in work[at + 1 :] if other.tool is node.tool and not other.side]
    reply = next((n for n, (_, activity) in enumerate(later) if activity.kind == "model"), None)
    if not tool.call or reply is None or later[reply][0].nearest_agent is node.nearest_agent:
        return
    calls.reopen(tool.call)
    if any(
        other.nearest_agent is not node.nearest_agent and _is_same_call(tool, again) for other, again in later[:reply]
    ):
        tool.paused = True
        return
    heard = later[reply][1].heard()
    requests = [request for said in heard for request in said.requests if request.name == tool.call.name]
    ids = [request.id for request in requests if arguments(request.args) == tool.call.args]
    for result in (result for said in heard for result in said.results if result.call_id in ids[-1:]):
        if calls.says_declined(result.value):
            calls.decline(tool.call, result.value)


def _is_same_call(one: Activity, other: Activity) -> bool:
    if not (one.call and other.call and one.call.name == other.call.name):
        return False
    return one.call_id == other.call_id if one.call_id and other.call_id else one.call.args == other.call.args
