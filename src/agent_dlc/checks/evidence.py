"""What a session recorded of each step, how its steps are ordered, and which kinds of evidence it lacks."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import chain, pairwise, product
from typing import Any, Literal, get_args

from msgspec.structs import replace

from agent_dlc.checks.base import CannotTell, Verdict, fail
from agent_dlc.checks.spelling import searchable
from agent_dlc.checks.values import parsed
from agent_dlc.standard import Example
from agent_dlc.traces import Session, Step, Usage
from agent_dlc.traces.session import AGENT_FAULTS, Evidence, times_of

COMPARISONS = 2_000_000
NO_TOOLS = "tool calls were not captured"
NO_TEXT = "the conversation's text was not captured"

_CONTENT = "turn on the instrumentation's capture of message content, and read every log group that it goes to"

_LONGEST_SHARED = 50_000
_searchable_text = lru_cache(maxsize=64)(searchable)
"""Several rules search the same results of one session in turn."""

_COMBINED = 4
_MARKED = get_args(Evidence)


def broke_off(session: Session) -> str | None:
    """Why the agent stopped abnormally, such as a crash or a timeout, if it did."""
    if session.ended_by not in AGENT_FAULTS:
        return None
    return f"the agent ended by {session.ended_by}" + (f": {session.fault}" if session.fault else "")


def did_nothing(session: Session) -> bool:
    """Whether the agent neither called a tool nor said a word, as far as the session shows."""
    for step in session.steps[session.given :]:
        if step.kind == "tool":
            return False
        if step.kind == "assistant" and ("text" in session.missing or (step.text and not step.text.isspace())):
            return False
    return True


def unconfirmed(session: Session) -> list[int]:
    return [index for index, step in enumerate(session.steps) if step.unconfirmed]


def possible_outcomes(session: Session, open_calls: list[int]) -> Iterator[Session]:
    """The session with each unconfirmed call as failed or as succeeded. All fail in the first.

    Up to four calls are tried in every combination. Of more, those of one tool go together, and of more than
    four tools, each is tried against all the others.
    """
    keys = [index if len(open_calls) <= _COMBINED else session.steps[index].name for index in open_calls]
    groups = list(dict.fromkeys(keys))
    if len(groups) <= _COMBINED:
        choices: Iterable[Sequence[bool]] = product((False, True), repeat=len(groups))
    else:
        choices = ([(group == odd) != rest for group in groups] for odd in (-1, *groups) for rest in (False, True))
    for choice in choices:
        succeeded, steps = dict(zip(groups, choice, strict=True)), list(session.steps)
        for index, key in zip(open_calls, keys, strict=True):
            steps[index] = replace(steps[index], status="ok" if succeeded[key] else "error", unconfirmed=False)
        yield replace(session, steps=steps)


def arguments(session: Session, step: Step) -> dict[str, Any]:
    if step.kind != "tool":
        raise CannotTell("a message has no arguments")
    if step.args is None or (not step.args and "args" in session.missing):
        raise CannotTell(f"the arguments of {step.name} were not captured")
    args = parsed(step.args)
    if not isinstance(args, dict):
        raise CannotTell(f"the arguments of {step.name} are not a JSON object")
    return args


def result(session: Session, step: Step) -> Any:
    if step.kind != "tool":
        raise CannotTell("a message has no result")
    if step.result is None or (not step.result and "results" in session.missing):
        raise CannotTell(f"the result of {step.name} was not captured")
    return parsed(step.result)


class Proposal(Session, kw_only=True):
    """A session with a call that has yet to run. Checks of steps judge that call alone."""

    proposed: int


@dataclass(frozen=True)
class TurnTime:
    last: int
    """The turn's last step."""
    seconds: float
    whole: bool
    """Whether its start and its end were recorded. If not, `seconds` is only a lower bound."""


def turn_times(session: Session) -> Iterator[TurnTime]:
    """Each turn in which the agent acted, from the user's message to the end of the last step before the next."""
    steps = session.steps
    starts = [at for at, step in enumerate(steps) if not at or step.kind == "user" or _next_turn(steps[at - 1], step)]
    for first, stop in pairwise([*starts, len(steps)]):
        asked, has_text = steps[first].kind == "user", "text" not in session.missing
        is_greeting = not first and all(step.kind == "assistant" for step in steps[:stop])
        if has_text and (steps[stop - 1].kind == "user" or is_greeting):
            continue
        if not has_text and steps[first].turn is None:  # These steps may be of several turns.
            yield TurnTime(stop - 1, 0, whole=False)
            continue
        times = [times_of(step) for step in steps[first:stop]]
        if asked:  # The time that the user took to speak is not the agent's.
            times[0] = (times[0][1] or times[0][0], None)
        known = [time for pair in times for time in pair if time]
        began, ended = times[0][0], times[-1][1]
        # A span whose end is zero is read as ending when it started, so no time at all is no measurement.
        whole = bool(asked and has_text and began and ended and began < ended)
        yield TurnTime(stop - 1, (max(known) - min(known)).total_seconds() if known else 0, whole)


def _next_turn(step: Step, following: Step) -> bool:
    return step.turn is not None and following.turn is not None and step.turn != following.turn


@dataclass
class Scene:
    """A session and its example, with the derived facts that checks share."""

    session: Session
    example: Example | None
    comparisons: int = 0
    skipped: dict[int, str] = field(default_factory=dict)
    """Steps whose condition needs a lookup that the agent did not make, each with the name of that lookup."""

    @property
    def proposed(self) -> int | None:
        return self.session.proposed if isinstance(self.session, Proposal) else None

    def failure(self, reason: str, steps: Sequence[int], cause: str = "") -> Verdict:
        """Names the skipped lookup, if that is why one of the steps offends."""
        lookup = next((self.skipped[index] for index in steps if index in self.skipped), None)
        return fail(
            f"{reason}: {lookup}" if lookup else reason, steps, self.skipped.get(steps[0], cause) if steps else cause
        )

    def compare(self, text: str = "") -> None:
        """Counts comparisons, to limit quadratic work on long sessions. A count, unlike a timeout, is repeatable."""
        self.comparisons += 1 + len(text) // 200
        if self.comparisons > COMPARISONS:
            raise CannotTell(f"the session is too long for this check, which stops at {COMPARISONS:,} comparisons")

    @cached_property
    def asked(self) -> list[int]:
        """The steps at which the user spoke."""
        return [index for index, _ in self.session.of_kind("user")]

    def company(self, index: int) -> list[Step]:
        """The other steps that were issued together with this one."""
        steps = self.session.steps
        return [steps[other] for other in self._messages.get(index, ()) if other != index]

    @cached_property
    def _messages(self) -> dict[int, list[int]]:
        groups: dict[tuple[int | None, int], list[int]] = {}
        of_step = {}
        for index, step in enumerate(self.session.steps):
            if step.kind == "user":  # Some teams number messages anew in each turn.
                groups = {}
            if step.message is not None:
                of_step[index] = group = groups.setdefault((step.turn, step.message), [])
                group.append(index)
        return of_step

    def last_asked(self, index: int) -> int | None:
        """The user's latest message before this step."""
        position = bisect_left(self.asked, index)
        return self.asked[position - 1] if position else None

    def before(self, first: int, then: int) -> bool:
        """Whether one step finished before another. Steps that were issued together are not ordered."""
        one, other = self.session.steps[first], self.session.steps[then]
        if first == then or (one.message == other.message and self._together(first, then)):
            return False
        (began, ended), (started, _) = times_of(one), times_of(other)
        if ended and started and ended != started:
            return ended < started
        if began and started and began > started:
            return False
        return first < then

    def _together(self, one: int, other: int) -> bool:
        return one in self._messages and self._messages[one] is self._messages.get(other)

    def earlier(self, candidates: Sequence[int], then: int) -> Iterator[int]:
        """Those of the sorted candidates that finished before a step, latest first."""
        split = bisect_left(candidates, then)
        # Only a recorded time can put a step that is listed later before this one.
        later = range(split, len(candidates)) if times_of(self.session.steps[then])[0] else ()
        for at in chain(range(split - 1, -1, -1), later):
            self.compare()
            if self.before(candidates[at], then):
                yield candidates[at]

    def words(self, index: int, part: Literal["text", "args", "result"]) -> str:
        """Part of a step as searchable text, for one comparison."""
        if (words := self._words.get((index, part))) is None:
            step = self.session.steps[index]
            written = getattr(step, part)
            if isinstance(written, str) and 0 < len(written) < _LONGEST_SHARED:
                words = _searchable_text(written)
            else:
                words = searchable(result(self.session, step) if part == "result" else written)
            self._words[index, part] = words
        self.compare(words)
        return words

    @cached_property
    def _words(self) -> dict[tuple[int, str], str]:
        return {}

    @cached_property
    def succeeded(self) -> list[int]:
        return [index for index, step in self.session.of_kind("tool") if step.status == "ok"]


@dataclass(frozen=True)
class Need:
    what: str
    instrument: str
    """Advice on how to capture this evidence."""
    met: Callable[[Session], bool]


def _has_args(session: Session) -> bool:
    return "args" not in session.missing and all(step.args is not None for _, step in session.of_kind("tool"))


def _has_results(session: Session) -> bool:
    answered = (step.result is not None for _, step in session.of_kind("tool") if step.status == "ok")
    return "results" not in session.missing and all(answered)


def _has_tokens(session: Session) -> bool:
    usage = session.usage or Usage()
    return usage.input_tokens is not None and usage.output_tokens is not None


NEEDS = {
    "tools": Need("tool calls", "record a span or a step for each tool call", lambda one: "tools" not in one.missing),
    "args": Need("tool arguments", _CONTENT, _has_args),
    "results": Need("tool results", _CONTENT, _has_results),
    "text": Need("the conversation's text", _CONTENT, lambda one: "text" not in one.missing),
    "tokens": Need("token usage", "record gen_ai.usage.input_tokens and output_tokens, or `usage`", _has_tokens),
    "cost": Need(
        "a cost",
        "record token usage and set `prices` in dlc.yaml, or record `usage.cost`",
        lambda one: one.usage is not None and one.usage.cost is not None,
    ),
    "seconds": Need("a duration", "record when sessions start and end", lambda one: one.seconds is not None),
    "turn_seconds": Need(
        "the duration of each turn",
        "record when each message of the user starts, and when each answer ends",
        lambda one: {turn.whole for turn in turn_times(one)} == {True},
    ),
    "time": Need("a start time", "record when sessions start", lambda one: times_of(one)[0] is not None),
    "user": Need("the user's id", "record user.id, or `user`", lambda one: one.user is not None),
    "outcome": Need("an outcome", "record `outcome` under the session's id", lambda one: bool(one.outcome)),
}


def lacks(session: Session, need: str) -> bool:
    """Steps and their parts are lacking only where the session says so: a call may truly have no arguments."""
    return need in session.missing if need in _MARKED else not NEEDS[need].met(session)
