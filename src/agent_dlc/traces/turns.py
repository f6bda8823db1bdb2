"""The steps of a session, built turn by turn.

Calls come from tool spans. A model's input repeats history, so it is read only for what no other span has: the
question, and the result of a call that this turn's model issued.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import count, pairwise

from agent_dlc.traces import calls
from agent_dlc.traces.dialects.activity import UNNAMED, Activity, Positional
from agent_dlc.traces.dialects.messages import Request, Said, question_in
from agent_dlc.traces.fragment import moment
from agent_dlc.traces.session import Evidence, Step
from agent_dlc.traces.trace import Node
from agent_dlc.traces.values import arguments, parsed

Work = list[tuple[Node, Activity]]


@dataclass(eq=False, slots=True)
class _Awaited:
    request: Request
    message: int
    owner: Node | None


class Path:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.missing: set[Evidence] = set()
        self._turn = 0
        self._messages = count(1)
        self._paused: list[Activity] = []
        self._requests: list[Request] = []

    @property
    def may_go_on_unseen(self) -> bool:
        """A call was held for approval, and whatever followed the decision would have left no span."""
        return any(paused.resumes_unseen for paused in self._paused)

    def add_turn(self, agent: Node | None, nodes: list[Node]) -> None:
        agents = [node.activity for node in nodes if node.activity and node.kind == "agent" and not node.unseen]
        work = [(node, node.activity) for node in nodes if node.activity and node.kind in ("model", "tool", "handoff")]
        work = self._with_reported(work, nodes)
        resumes = bool(agents and agents[0].resumes) or self._takes_up(work)
        self._doubt(work)
        if self._has_gap(work):
            self.missing.add("tools")
        self.missing.update(*(node.activity.missing for node in nodes if node.activity))
        if agent and agents:
            work = _with_replies(work, agent, agents[0].replies)
            # Such as a call of an agent that runs elsewhere.
            if not agents[0].traces_calls and all(node is agent for node, _ in work):
                self.missing.add("tools")
        models = [activity for node, activity in work if activity.kind == "model" and not node.unseen]
        self._add_question(agents, models, agent or nodes[0], resumes=resumes)
        self._requests += [request for _, activity in work for request in activity.asked_for]
        # The last reply of the model is the answer, which the agent span gives as the user saw it.
        answer = agents[0].said if agents else None
        end = max((at for at, (n, a) in enumerate(work) if not (n.side and a.kind == "model")), default=None)
        last, reply = (None, None) if end is None else work[end]
        closing = None
        if end is not None and last and reply and reply.kind == "model" and not last.in_tool and not reply.asked_for:
            closing = work.pop(end)[1]
            answer = reply.said if answer is None else answer
        elif answer is None and last and reply and reply.kind == "tool" and not last.unseen:
            answer = reply.said
        if answer is None and len(agents) > 1:
            answer = agents[-1].said
        self._add_work(work, closing)
        if models:
            self._note_lost(models[-1].heard())
        if answer is not None:
            self._say(answer, next(self._messages), agent or last)
        elif (not agent or agent.span.error is None) and not self._waits(work):
            self.missing.add("text")

    def _with_reported(self, work: Work, nodes: list[Node]) -> Work:
        """Adds the calls that have no span, each after the reply that asked for it."""
        reported = [(node, call) for node in nodes if node.activity for call in node.activity.reported]
        spanned = {activity.call_id for _, activity in work} if reported else set()
        for node, tool in reported:
            if tool.call_id in spanned:
                continue
            asked = {at: r for at, (_, a) in enumerate(work) for r in a.asked_for if r.id == tool.call_id}
            earlier = next((paused.call for paused in self._paused if paused.call_id == tool.call_id), None)
            if asked:
                at, request = asked.popitem()
                known: Step | None = calls.issued(request.name or UNNAMED, request.args)
                at = next(
                    (
                        later
                        for later in range(at + 1, len(work))
                        if work[later][1].kind == "model" and work[later][0].tool is node.tool
                    ),
                    len(work),
                )
            elif earlier or tool.paused:
                at, known = 0 if earlier else len(work), earlier
            else:
                continue
            if tool.call and known and tool.call.name == UNNAMED:
                tool.call.name, tool.call.args = known.name, known.args
            self.missing |= {"tools"} if tool.call and tool.call.name == UNNAMED else tool.missing
            if not tool.call or tool.call.name != UNNAMED:
                work.insert(at, (node, tool))
                spanned.add(tool.call_id)
        return work

    def _takes_up(self, work: Work) -> bool:
        """Whether the run starts where a paused one stopped, with no new message from the user."""
        if not (self._paused and work):
            return False
        first = work[0][1]
        if first.traces_calls and (heard := first.heard()) and heard[-1].results:
            return True
        return any(_is_same_call(paused, first) for paused in self._paused)

    def _has_gap(self, work: Work) -> bool:
        """Where every reply and call has a span, a call follows a reply, and a reply is followed by its calls."""
        own = [(node, activity) for node, activity in work if activity.traces_calls and not node.unseen]
        has_replies = any(activity.kind == "model" for _, activity in own)
        if has_replies and own[0][1].call and not any(_is_same_call(paused, own[0][1]) for paused in self._paused):
            return True
        # Without content, only the model's being asked again shows that it called something.
        return any(
            one.traces_calls and one.kind == other.kind == "model" and one.said is None and not one.asked_for
            for (first, one), (second, other) in pairwise(work)
            if first.span.parent == second.span.parent and first.span.error is None
        )

    def _doubt(self, work: Work) -> None:
        """Takes back what the spans leave open about calls that may have waited for approval."""
        last_reply = max(
            (at for at, (n, a) in enumerate(work) if a.kind == "model" and not n.unseen), default=len(work)
        )
        for at, (_, tool) in enumerate(work):
            if not (tool.call and tool.may_pause):
                continue
            # Only a further reply shows that the call returned.
            if tool.call.status == "ok" and at > last_reply:
                tool.call.status, tool.call.unconfirmed, tool.paused = "error", True, True
            elif tool.call.status == "ok" and tool.resumes_unseen:
                _doubt_within(work, at)
            # A refusal is written as a failure.
            elif tool.call.status == "error" and any(_is_same_call(paused, tool) for paused in self._paused):
                tool.call.unconfirmed = True
        first = next((activity for _, activity in work if activity.kind == "model"), None)
        if self._paused and first and first.traces_calls and (heard := first.heard()) and heard[-1].results:
            # The model was given an outcome, so a paused call with no further span may have run.
            for paused in self._paused:
                if paused.call and not any(_is_same_call(paused, tool) for _, tool in work):
                    paused.call.status, paused.call.unconfirmed = "error", True

    def _add_question(self, agents: list[Activity], models: list[Activity], first: Node, *, resumes: bool) -> None:
        asked = next((activity for activity in agents if activity.question is not None), None)
        history = asked.history if asked else models[0].heard() if models else []
        question = asked.question if asked else question_in(history)
        if self._turn and (resumes or self._repeats(question, history, stated=bool(asked))):
            return
        self._turn += 1
        if question is None or resumes:
            self.missing.add("text")
        else:
            self.steps.append(Step("user", question, turn=self._turn, started=moment(first.start)))

    def _repeats(self, question: str | None, history: list[Said], *, stated: bool) -> bool:
        """Whether the question is only the last one again, read from the history of a run that was resumed."""
        earlier = [step.text for step in self.steps if step.kind == "user"]
        if not history or earlier[-1:] != [question] or sum(said.is_question for said in history) > len(earlier):
            return False
        if history[-1].role in ("assistant", "tool") or history[-1].results:
            return True
        return not stated and any(one.call and one.call.turn == self._turn for one in self._paused)

    def _note_lost(self, history: list[Said]) -> None:
        """The last input of a turn repeats the turn. What it holds and no span does, was in a span that is lost."""
        start = max((at for at, said in enumerate(history) if said.is_question), default=0)
        if not (replies := [said for said in history[start:] if said.requests]):
            return
        ids = {request.id for request in self._requests if request.id}
        # Some frameworks give a call one id in messages and another on spans, so names count too.
        asked = Counter(request.name for request in self._requests)
        ran = Counter(step.name for step in self.steps if step.kind == "tool")
        held = [request for said in replies for request in said.requests if request.name]
        lost = Counter(request.name for request in held) - (asked | ran)
        if any(request.name in lost and request.id not in ids for request in held):
            self.missing.add("tools")
        unasked = Counter(request.name for request in held) - asked
        if any(said.text and said.requests[0].name in unasked and said.requests[0].id not in ids for said in replies):
            self.missing.add("text")

    def _add_reply(self, node: Node, model: Activity, awaited: list[_Awaited]) -> int:
        if not node.in_tool:
            self._add_heard(awaited, model)
        message = next(self._messages)
        # A side call's named requests are its structured output. One that ran has its own span.
        requests = [request for request in model.asked_for if not (node.side and request.name)]
        awaited += [_Awaited(request, message, node.tool) for request in requests]
        for hosted in model.hosted:
            self._call(hosted, next(self._messages))
        if model.said and not node.unseen:
            self._say(model.said, message, node if node.kind == "model" else None)
        elif model.said is None and not node.unseen and node.span.error is None:
            self.missing.add("text")
        return message

    def _waits(self, work: Work) -> bool:
        """Whether a call of this run is still held, so that the run has no answer."""
        return any(activity is paused for _, activity in work for paused in self._paused)

    def _asked(self, tool: Activity) -> Request | None:
        """The request of a call that was resumed, which an earlier run holds."""
        return next((one for one in reversed(self._requests) if one.id == tool.call_id), None) if tool.call_id else None

    def _name_arguments(self, call: Step, parameters: list[str], request: Request | None) -> None:
        """Names arguments that were given by position or bare, from the tool's parameters or the model's request."""
        # The span of a tool with no parameters may have no input.
        if call.args is None and request and arguments(request.args) == {}:
            call.args = {}
        given = call.args
        if given is None or type(given) is dict:
            return
        sent = arguments(request.args) if request else None
        sent = sent if isinstance(sent, dict) else {}
        if isinstance(given, Positional):
            values, named = given["args"], {key: value for key, value in given.items() if key != "args"}
            names = parameters or [key for key in sent if key not in named and sent[key] in values]
            if len(values) <= len(names) and (parameters or [sent[key] for key in names] == values):
                call.args = dict(zip(names, values, strict=False)) | named
            else:
                call.args = dict(given)
                self.missing.add("args")
        elif len(sent) == 1 and next(iter(sent.values())) in (given, parsed(given)):
            call.args = sent
        elif len(parameters) == 1 and not str(given).lstrip().startswith("{"):
            call.args = {parameters[0]: given}
            # The span does not say whether 41 was a number or text.
            if parsed(given) != given:
                self.missing.add("args")

    def _add_work(self, work: Work, closing: Activity | None) -> None:
        awaited: list[_Awaited] = []
        by_parent: dict[str | None, int] = {}
        unread: dict[Node | None, int | None] = {}
        running: dict[str | None, tuple[int, Step]] = {}
        timed = all(node.kind != "model" for node, _ in work)
        for node, activity in work:
            parent, call = node.span.parent, activity.call
            if activity.kind == "model":
                by_parent[parent] = message = self._add_reply(node, activity, awaited)
                unread[node.tool] = message if activity.said is None or Request() in activity.asked_for else None
                continue
            answered = None if call and call.passages is not None else _settle(awaited, node, activity)
            if not call:
                continue
            issued = answered.message if answered else None
            self._name_arguments(call, activity.parameters, answered.request if answered else self._asked(activity))
            if issued is None and call.passages is None:
                if parent not in by_parent and node.above and node.above.kind == "cycle":
                    by_parent[parent] = next(self._messages)
                issued = by_parent.get(parent) or unread.get(node.tool)
            # With no model span to go by, calls that overlap were issued together.
            end, other = running.get(parent, (0, None))
            if timed and other and node.start < end:
                issued = other.message = other.message or issued or next(self._messages)
            running[parent] = (max(end, node.span.time), call)
            if activity is node.activity:
                call.started, call.ended = moment(node.start), moment(node.span.time)
            self._resume(activity)
            self._call(call, issued)
        if closing:
            self._add_heard(awaited, closing)
            for hosted in closing.hosted:
                self._call(hosted, next(self._messages))
        # A call that the model issued, and for which there is no span, may have run.
        if awaited:
            self.missing.add("tools")

    def _add_heard(self, awaited: list[_Awaited], model: Activity) -> None:
        """Calls with no span, whose results the model was given. Often the model's client alone is instrumented."""
        if not awaited:
            return
        results = {str(result.call_id): result for said in model.heard() for result in said.results}
        for item in list(awaited):
            call_id, name, args = item.request
            if name and call_id and (result := results.get(call_id)):
                awaited.remove(item)
                call = calls.issued(name, args)
                if model.traces_calls:
                    # Its span was lost, and with it the sign of a failure.
                    call.result = result.value
                else:
                    calls.settle(call, result.value, failed=result.failed)
                self._call(call, item.message)

    def _resume(self, tool: Activity) -> None:
        """A call that was paused and then taken up again counts once, where it ended."""
        if earlier := next((paused for paused in self._paused if _is_same_call(paused, tool)), None):
            self._paused = [paused for paused in self._paused if paused is not earlier]
            self.steps = [step for step in self.steps if step is not earlier.call]
        if tool.paused:
            self._paused.append(tool)

    def _say(self, text: str, message: int, node: Node | None) -> None:
        ended = moment(node.span.time) if node else None
        self.steps.append(Step("assistant", text, turn=self._turn, message=message, ended=ended))

    def _call(self, step: Step, message: int | None) -> None:
        step.turn, step.message = self._turn, message
        self.steps.append(step)
        if step.args is None:
            self.missing.add("args")
        # A call that raised has no result to capture.
        if step.result is None and (step.status == "ok" or step.args is None):
            self.missing.add("results")


def _doubt_within(work: Work, at: int) -> None:
    """A run that stopped after this call, and was started again in the same trace, had held it for approval."""
    node, tool = work[at]
    later = [(other, activity) for other, activity in work[at + 1 :] if other.tool is node.tool and not other.side]
    reply = next((n for n, (_, activity) in enumerate(later) if activity.kind == "model"), None)
    if not tool.call or reply is None or _run_of(later[reply][0]) is _run_of(node):
        return
    tool.call.status, tool.call.unconfirmed = "error", True
    if any(_run_of(other) is not _run_of(node) and _is_same_call(tool, again) for other, again in later[:reply]):
        tool.paused = True
        return
    heard = later[reply][1].heard()
    requests = [request for said in heard for request in said.requests if request.name == tool.call.name]
    ids = [request.id for request in requests if arguments(request.args) == tool.call.args]
    for result in (result for said in heard for result in said.results if result.call_id in ids[-1:]):
        if calls.settle(calls.issued(tool.call.name, None), result.value).status == "blocked":
            calls.decline(tool.call, result.value)


def _run_of(node: Node) -> Node | None:
    above = node.above
    while above and above.kind != "agent":
        above = above.above
    return above


def _is_same_call(one: Activity, other: Activity) -> bool:
    if not (one.call and other.call and one.call.name == other.call.name):
        return False
    return one.call_id == other.call_id if one.call_id and other.call_id else one.call.args == other.call.args


def _settle(awaited: list[_Awaited], node: Node, activity: Activity) -> _Awaited | None:
    """Removes the requests that this span answers, and gives the first."""
    own = [item for item in awaited if item.owner is node.tool]
    if activity.is_handoff:
        # Of several handoffs in one message, only the first is made.
        found = [item for item in own if (item.request.name or "").startswith("transfer_to_")]
    else:
        name, call_id = activity.call and activity.call.name, activity.call_id
        named = [item for item in own if item.request.name == name and not (call_id and item.request.id)]
        found = (
            [item for item in awaited if call_id and item.request.id == call_id]
            or [item for item in named if activity.call and _has_arguments(item.request, activity.call.args)]
            or named
            or [item for item in own if not item.request.name and not (call_id and item.request.id)]
        )[:1]
    for item in found:
        awaited.remove(item)
    return found[0] if found else None


def _has_arguments(request: Request, given: object) -> bool:
    """A span may have the bare value of a tool's only parameter."""
    sent = arguments(request.args)
    return sent == given or (isinstance(sent, dict) and list(sent.values()) in ([given], [parsed(given)]))


def _with_replies(work: Work, agent: Node, replies: list[Activity]) -> Work:
    """The agent span's copy of the replies makes up for model spans that have no content, or do not exist."""
    models = [activity for node, activity in work if activity.kind == "model" and not node.unseen]
    if models:
        for model, reply in zip(models, replies, strict=True) if len(models) == len(replies) else ():
            if model.said is None:
                model.said, model.asked_for = reply.said, reply.asked_for or model.asked_for
        return work
    merged: Work = []
    next_reply = 0
    for node, activity in work:
        if activity.call and not node.in_tool:
            for at in range(next_reply, len(replies)):
                if any(_answers(activity, request) for request in replies[at].asked_for):
                    merged += [(agent, reply) for reply in replies[next_reply : at + 1]]
                    next_reply = at + 1
                    break
        merged.append((node, activity))
    return merged + [(agent, reply) for reply in replies[next_reply:]]


def _answers(tool: Activity, request: Request) -> bool:
    if tool.call_id and request.id:
        return tool.call_id == request.id
    return bool(tool.call and tool.call.name == request.name)
