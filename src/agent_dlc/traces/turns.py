"""The steps of a session, built turn by turn.

Calls come from tool spans. A model's input repeats history, so it is read only for what no other span has: the
question, and the result of a call that this turn's model issued.
"""

from collections import Counter
from itertools import count, pairwise

from agent_dlc.traces import calls
from agent_dlc.traces.dialects.activity import UNNAMED, Activity
from agent_dlc.traces.dialects.messages import Request, Said, question_in
from agent_dlc.traces.fragment import moment
from agent_dlc.traces.matching import Awaited, Work, name_arguments, take_request, with_replies
from agent_dlc.traces.pauses import Pauses
from agent_dlc.traces.session import Evidence, Step
from agent_dlc.traces.trace import Node


class Path:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.missing: set[Evidence] = set()
        self._turn = 0
        self._messages = count(1)
        self._pauses = Pauses()
        self._unanswered: list[Awaited] = []
        self._requests: list[Request] = []

    @property
    def has_unanswered(self) -> bool:
        """A call that the model issued, and for which there is no span, may have run."""
        return bool(self._unanswered)

    @property
    def may_go_on_unseen(self) -> bool:
        return self._pauses.may_go_on_unseen

    def add_turn(self, agent: Node | None, nodes: list[Node]) -> None:
        agents = [node.activity for node in nodes if node.activity and node.kind == "agent" and not node.unseen]
        work = [(node, node.activity) for node in nodes if node.activity and node.kind in ("model", "tool", "handoff")]
        work = self._with_reported(work, nodes)
        self._add_denied(work)
        resumes = bool(agents and agents[0].resumes) or self._pauses.takes_up(work)
        self._pauses.doubt(work)
        if self._has_gap(work):
            self.missing.add("tools")
        self.missing.update(*(node.activity.missing for node in nodes if node.activity))
        if agent and agents:
            work = with_replies(work, agent, agents[0].replies)
            # Such as a call of an agent that runs elsewhere.
            if not agents[0].traces_calls and all(node is agent for node, _ in work):
                self.missing.add("tools")
        models = [activity for node, activity in work if activity.kind == "model" and not node.unseen]
        self._add_question(agents, models, agent or next(iter(nodes), None), resumes=resumes)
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
        elif (not agent or agent.span.error is None) and not self._pauses.waits(work):
            self.missing.add("text")

    def _with_reported(self, work: Work, nodes: list[Node]) -> Work:
        """Adds the calls that have no span, each after the reply that asked for it."""
        reported = [(node, call) for node in nodes if node.activity for call in node.activity.reported]
        spanned = {activity.call_id for _, activity in work} if reported else set()
        for node, tool in reported:
            if tool.call_id in spanned:
                continue
            asked = {at: r for at, (_, a) in enumerate(work) for r in a.asked_for if r.id == tool.call_id}
            earlier = self._pauses.with_id(tool.call_id)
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

    def _has_gap(self, work: Work) -> bool:
        """Where every reply and call has a span, a call follows a reply, and a reply is followed by its calls."""
        own = [(node, activity) for node, activity in work if activity.traces_calls and not node.unseen]
        has_replies = any(activity.kind == "model" for _, activity in own)
        if has_replies and own[0][1].call and not self._pauses.held(own[0][1]):
            return True
        # Without content, only the model's being asked again shows that it called something.
        return any(
            one.traces_calls and one.kind == other.kind == "model" and one.said is None and not one.asked_for
            for (first, one), (second, other) in pairwise(work)
            if first.span.parent == second.span.parent and first.span.error is None
        )

    def _add_question(
        self, agents: list[Activity], models: list[Activity], first: Node | None, *, resumes: bool
    ) -> None:
        asked = next((activity for activity in agents if activity.question is not None), None)
        history = asked.history if asked else models[0].heard() if models else []
        question = asked.question if asked else question_in(history)
        if self._turn and (resumes or self._repeats(question, history, stated=bool(asked))):
            return
        self._turn += 1
        if question is None or resumes:
            self.missing.add("text")
        else:
            self.steps.append(Step("user", question, turn=self._turn, started=moment(first.start) if first else None))

    def _repeats(self, question: str | None, history: list[Said], *, stated: bool) -> bool:
        """Whether the question is only the last one again, read from the history of a run that was resumed."""
        earlier = [step.text for step in self.steps if step.kind == "user"]
        if not history or earlier[-1:] != [question] or sum(said.is_question for said in history) > len(earlier):
            return False
        if history[-1].role in ("assistant", "tool") or history[-1].results:
            return True
        return not stated and self._pauses.in_turn(self._turn)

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

    def _add_reply(self, node: Node, model: Activity, awaited: list[Awaited]) -> int:
        if not node.in_tool:
            self._add_heard(awaited, model)
        message = next(self._messages)
        # A side call's named requests are its structured output. One that ran has its own span.
        requests = [request for request in model.asked_for if not (node.side and request.name)]
        awaited += [Awaited(request, message, node.tool) for request in requests]
        for hosted in model.hosted:
            self._call(hosted, next(self._messages))
        if model.said and not node.unseen:
            self._say(model.said, message, node if node.kind == "model" else None)
        elif model.said is None and not node.unseen and node.span.error is None:
            self.missing.add("text")
        return message

    def _asked(self, tool: Activity) -> Request | None:
        """The request of a call that was resumed, which an earlier run holds."""
        return next((one for one in reversed(self._requests) if one.id == tool.call_id), None) if tool.call_id else None

    def _add_work(self, work: Work, closing: Activity | None) -> None:
        awaited: list[Awaited] = []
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
            answered = None if call and call.passages is not None else take_request(awaited, node, activity)
            if not call:
                continue
            issued = answered.message if answered else None
            if not name_arguments(call, activity.parameters, answered.request if answered else self._asked(activity)):
                self.missing.add("args")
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
            if earlier := self._pauses.note(activity):
                self.steps = [step for step in self.steps if step is not earlier]
            self._call(call, issued)
        if closing:
            self._add_heard(awaited, closing)
            for hosted in closing.hosted:
                self._call(hosted, next(self._messages))
        self._unanswered = awaited

    def _add_denied(self, work: Work) -> None:
        """The last run's calls that had no span, and that this run's model is told were denied. Others may have run."""
        if not self._unanswered:
            return
        heard = next((activity.heard() for _, activity in work if activity.kind == "model"), [])
        for item in self._unanswered:
            call_id, name, args = item.request
            results = [result.value for said in heard for result in said.results if result.call_id == call_id]
            if name and call_id and results and all(map(calls.says_declined, results)):
                self._call(calls.decline(calls.issued(name, args), results[0]), item.message)
            else:
                self.missing.add("tools")

    def _add_heard(self, awaited: list[Awaited], model: Activity) -> None:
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
