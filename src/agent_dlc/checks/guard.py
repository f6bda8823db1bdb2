"""The guard: a standard's hard constraints, applied to a call before it runs.

It is part of Release, but lives here so that an agent can use it without importing the store.
"""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import asdict, replace

from agent_dlc.checks.base import Verdict, error
from agent_dlc.checks.evidence import Proposal
from agent_dlc.checks.expressions import LITERAL, Expression
from agent_dlc.checks.intents import intent_of
from agent_dlc.checks.names import last_part
from agent_dlc.checks.patterns import Pattern, evidence_at, patterns_in
from agent_dlc.checks.scoring import Scorer, Scorers
from agent_dlc.checks.steps import Before, Every
from agent_dlc.checks.values import same
from agent_dlc.errors import InputError
from agent_dlc.standard import load_standard
from agent_dlc.standard.schema import UNKNOWN
from agent_dlc.traces import Session, Step, steps_from_records
from agent_dlc.traces.calls import REFUSED, issued
from agent_dlc.traces.formats.chat import session_of
from agent_dlc.traces.values import zoned

log = logging.getLogger("agent_dlc.guard")

History = Session | Iterable[Step | Mapping[str, Any]]


@dataclass(frozen=True)
class GuardAnswer:
    """Whether a call may run. It is true only if the call is allowed."""

    allowed: bool
    criterion: str | None = None
    """The rule that the call breaks, or may break. It is also set where the guard's settings let the call through."""
    reason: str = ""
    """Of a refusal, the text to give the model in place of the call's result."""
    detail: str = ""
    """The check's own words, for the log."""

    def __bool__(self) -> bool:
        return self.allowed


class Guard:
    """Judges calls by a standard's hard constraints. It keeps no state, so threads and sessions can share one."""

    def __init__(
        self, standard: str | os.PathLike[str], *, unsure: Literal["refuse", "allow"] = "refuse", log_only: bool = False
    ) -> None:
        if unsure not in ("refuse", "allow"):
            raise InputError(f"`unsure` is 'refuse' or 'allow', not {unsure!r}")
        scorers = Scorers.of(load_standard(Path(standard)))
        self._terms, self._unsure, self._log_only = scorers.standard.terms, unsure, log_only
        hard = [scorer for scorer in scorers.all if scorer.criterion.tier == "hard"]
        self.not_applied: dict[str, str] = {one.id: why for one in hard if (why := _why_not_applied(one))}
        """The hard constraints that cannot be decided before a call runs, each with why."""
        self._scorers = [scorer for scorer in hard if scorer.id not in self.not_applied]
        self.applied: list[str] = [scorer.id for scorer in self._scorers]
        self._reads_time = any("time" in scorer.needs for scorer in self._scorers)
        if not self.applied:
            log.warning("no hard constraint of %s can be applied before a call, so nothing is refused", standard)

    def check(
        self,
        steps_so_far: History,
        tool: str,
        args: Any = None,
        *,
        text: str | None = None,
        parallel: Iterable[tuple[str, Any]] = (),
        intent: str | None = None,
        user: str | None = None,
        time: datetime | None = None,
        message_known: bool = True,
    ) -> GuardAnswer:
        """Judges one call. `text` and `parallel` (tools with their arguments) are what is issued together with it.

        If the steps end with the message that issues the call, still without its result, that call is the one judged.
        `message_known=False` says that the caller cannot see what is issued together with the call.
        """
        try:
            history, others = read_history(steps_so_far), [_issued(*other) for other in parallel]
            answers = []
            for index in _positions(history.steps, _issued(tool, args)):
                session = _proposal(history, _issued(tool, args), index, text, others)
                session.intent, session.user = intent or session.intent, session.user if user is None else str(user)
                if self._reads_time:
                    call = session.steps[session.proposed]
                    call.started = zoned(time) or call.started or datetime.now(UTC)
                    session.started = session.started or session.steps[0].started or call.started
                answers.append(self._judge(session, message_known))
            return min(answers, key=lambda answer: (answer.allowed, answer.criterion is None))
        except Exception as problem:  # Some frameworks run the call if its hook raises.
            why = f"the call or the steps before it cannot be read: {problem}"
            reason = f"{REFUSED}of the guard: {why}. The call did not run."
            return self._answer(tool, None, reason, why, sure=False)

    def _judge(self, session: Proposal, message_known: bool) -> GuardAnswer:
        intent, tool = intent_of(self._terms, session), session.steps[session.proposed].name
        doubt: tuple[Scorer, Verdict] | None = None
        for scorer in self._scorers:
            verdict = self._verdict(scorer, session, intent, message_known)
            if verdict.status == "fail" and session.proposed in verdict.steps:
                reason = f"{REFUSED}{scorer.id}: {scorer.criterion.says} The call did not run."
                return self._answer(tool, scorer.id, reason, verdict.reason, sure=True)
            if verdict.status == "error":
                doubt = doubt or (scorer, verdict)
        if doubt is None:
            return GuardAnswer(True)
        scorer, verdict = doubt
        why = f"The call did not run, because it cannot be told whether it keeps the rule: {verdict.reason}."
        reason = f"{REFUSED}{scorer.id}: {scorer.criterion.says} {why}"
        return self._answer(tool, scorer.id, reason, verdict.reason, sure=False)

    def _verdict(self, scorer: Scorer, session: Proposal, intent: str, message_known: bool) -> Verdict:
        if scorer.criterion.intents and session.intent and intent == UNKNOWN != session.intent.strip().casefold():
            verdict = scorer.verdict(session, None)
            return error(f"the standard has no intent {session.intent!r}") if verdict.status == "fail" else verdict
        verdict = scorer.score(session, None, intent, "observe")
        if not message_known and verdict.status == "pass" and _reads_message(scorer):
            call = session.steps[session.proposed]
            others = [Step("assistant", "…", turn=call.turn, message=call.message), replace(call, name="…")]
            if scorer.verdict(replace(session, steps=[*session.steps, *others]), None).status != "pass":
                return error("what was issued together with the call is not known")
        return verdict

    def _answer(self, tool: object, criterion: str | None, reason: str, detail: str, *, sure: bool) -> GuardAnswer:
        allowed = self._log_only or (not sure and self._unsure == "allow")
        if allowed:
            log.warning("allowed %r, which %s %s: %s", tool, "breaks" if sure else "may break", criterion, detail)
        return GuardAnswer(allowed, criterion, "" if allowed else reason, detail)


def read_history(given: History) -> Session:
    """A session from steps, their records or chat messages. Raises InputError."""
    if isinstance(given, Session):
        return given
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise InputError(f"the steps are a list, not {type(given).__name__}")
    items: list[Any] = list(given)
    if all(isinstance(item, Step) for item in items):
        return Session(steps=items)
    if any(isinstance(item, Step) or (isinstance(item, Mapping) and "kind" in item) for item in items):
        return Session(steps=steps_from_records(_plain(items)))
    return session_of(_plain(items), {"session": "guarded"})


def _plain(value: Any) -> Any:
    """As JSON would hold it. The SDKs' messages and some tools' arguments are Pydantic models."""
    return msgspec.to_builtins(value, str_keys=True, enc_hook=_dumped)


def _dumped(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", exclude_none=True)
    return dict(value) if isinstance(value, Mapping) else str(value)


def _issued(tool: str, args: Any) -> Step:
    return issued(tool, {} if args is None else msgspec.json.decode(msgspec.json.encode(args, enc_hook=_dumped)))


def _proposal(history: Session, call: Step, index: int | None, text: str | None, others: list[Step]) -> Proposal:
    """The session as it would be if the call succeeded. The caller's steps are never changed.

    `index` is where the steps have the call already, if they do.
    """
    steps = [_as_blocked(step) if step.kind == "tool" else step for step in history.steps]
    unused = 1 + max((step.message or 0 for step in steps), default=0)
    if index is None:
        call.message, index = unused, len(steps) + len(others)
        steps += [*(replace(other, message=unused) for other in others), call]
    elif steps[index].message is None:
        steps[index] = replace(steps[index], message=unused)
    written = steps[index]
    # Rules should see the namespace, whichever of the two names has it.
    name = max(call.name or "", written.name or "", key=len)
    call = replace(written, name=name, args=call.args, status="ok", unconfirmed=False, text=text or written.text)
    steps[index] = call
    listed = [(step.name, step.args) for step in steps if step.message == call.message and step is not call]
    unlisted = (other for other in others if (other.name, other.args) not in listed)
    for other in unlisted:
        steps.insert(index, replace(other, turn=call.turn, message=call.message))
        index += 1
    fields: dict[str, Any] = asdict(history) | {"steps": steps, "ended_by": None, "proposed": index}
    return Proposal(**fields)


def _as_blocked(call: Step) -> Step:
    """A caller may record an earlier refusal as the call's result, and give it no status."""
    refused = isinstance(call.result, str) and call.result.startswith(REFUSED)
    return replace(call, status="blocked", unconfirmed=False) if refused else call


def _positions(steps: list[Step], call: Step) -> list[int | None]:
    """Where the steps may have this call already. None stands for nowhere: it is a new call.

    Of two alike it is the later, so that both count. Where the steps leave it open, every reading is given.
    """
    waiting = [index for index in _unanswered(steps) if _same_tool(steps[index].name or "", call.name or "")]
    unconfirmed = [index for index in waiting if steps[index].unconfirmed]
    if exact := [index for index in unconfirmed if (steps[index].name, steps[index].args) == (call.name, call.args)]:
        return [exact[0]]
    alike = [index for index in waiting if _same_arguments(steps[index].args, call.args)]
    if surely := [index for index in alike if index in unconfirmed]:
        return [*surely]
    return [None, *(alike or unconfirmed)]


def _unanswered(steps: list[Step]) -> Iterator[int]:
    """The calls of the last message that have no result, last first."""
    for index in reversed(range(len(steps))):
        step = _as_blocked(steps[index])
        if step.kind == "user" or step.message != steps[-1].message:
            break
        # In the session format, a call that is written with no result and no status is `ok`.
        if step.unconfirmed or (step.kind == "tool" and step.status == "ok" and step.result is None):
            yield index
        if step.message is None and not step.unconfirmed:
            break


def _same_tool(one: str, other: str) -> bool:
    return one in (other, last_part(other)) or other == last_part(one)


def _same_arguments(written: Any, given: Any) -> bool:
    """Apart from what validation does to them: it fills in defaults, and reads "7" as 7."""
    if isinstance(written, dict) and isinstance(given, dict):
        return all(key in given and _same_arguments(value, given[key]) for key, value in written.items())
    return same(written, given)


def _reads_message(scorer: Scorer) -> bool:
    return any(one.with_text is not None or one.parallel is not None for one in patterns_in(scorer.check))


def _why_not_applied(scorer: Scorer) -> str | None:
    check, subjects = scorer.check, scorer.check.subjects
    if not subjects and not (check.fails_early and check.own_axis == "behavior"):
        return "it judges the answer or the whole run, not one call"
    if "observe" not in scorer.applies:
        return "it applies to evaluations only"
    if subjects and all(subject.kind != "tool" for subject in subjects):
        return "it judges what is said, not a call"
    ties = check.first.same if isinstance(check, Before) else ()
    demands_status = isinstance(check, Every) and check.must.status
    if demands_status or any(map(_reads_ending, subjects)) or "results" in map(evidence_at, ties):
        return "it reads how the call ended"
    conditions = [pattern.condition for pattern in patterns_in(check)]
    if scorer.when and not _stays_true(scorer.when, scorer.criterion.when or ""):
        conditions.append(scorer.when)
    later = {name for one in conditions if one for name in one.names} & {"answer", "calls", "outcome"}
    if later := later | {"tokens", "cost", "seconds"} & set(scorer.needs):
        return f"it reads what is known only when the run ends: {', '.join(sorted(later))}"
    return None


def _reads_ending(pattern: Pattern) -> bool:
    names = pattern.condition.names if pattern.condition else ()
    tied = (path for earlier in pattern.given.values() for path in earlier.same)
    return "ok" not in (pattern.status or ("ok",)) or "result" in names or "results" in map(evidence_at, tied)


def _stays_true(condition: Expression, source: str) -> bool:
    """Whether it only asks that some call was made, which no later step can undo."""
    code = LITERAL.sub("''", source).strip()
    if set(condition.names) != {"calls"} or len(re.findall(r"\bcalls\b", code)) > 1 or "results" in condition.needs:
        return False
    if exists := re.fullmatch(r"calls\.exists\((.*)\)", code, re.DOTALL):
        return min(accumulate((char == "(") - (char == ")") for char in exists[1])) >= 0
    return bool(re.fullmatch(r"(size\(calls\)|calls\.size\(\)) *>=? *\d+", code))
