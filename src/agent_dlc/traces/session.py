"""The session: what every reader produces and every check reads.

These are msgspec structs because one Observe run reads millions of steps. `None` always means "not recorded".
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

import msgspec

Kind = Literal["user", "assistant", "tool"]
CallStatus = Literal["ok", "error", "blocked"]
Evidence = Literal["tools", "args", "results", "text"]

HASHED_ID = "sha-"
"""Prefix of the id that a record with none of its own is given."""

TEST_ID = "dlc-test-"
"""Prefix of the id of every session that an evaluation starts. Observe leaves these out."""

AGENT_FAULTS = frozenset({"crash", "timeout", "error", "nonsense", "stream_error"})
"""Values of `ended_by` which mean that the agent stopped abnormally."""

NOT_RUN = "not_run"
"""The `ended_by` of a run that failed for a reason other than the agent, so says nothing about it."""


_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def _is_zero(time: datetime) -> bool:
    """Whether it is what a program writes for a time that was never set: year 1, or 1970's start in some zone."""
    if time.year != 1970:
        return time.year < 1970
    since = time - _EPOCH
    return since <= timedelta(hours=14) and not since % timedelta(minutes=15)


def times_of(part: "Session | Step") -> tuple[datetime | None, datetime | None]:
    """Its start and end, without a zero time or an end before the start. Records keep those, so hashes stay."""
    started, ended = part.started, part.ended
    if ended and _is_zero(ended):
        ended = None
    # A clock that counts from the start of the run does begin at zero.
    if started and _is_zero(started) and not (ended and ended.year == 1970 == started.year):
        started = None
    return started, None if started and ended and ended < started else ended


class Passage(msgspec.Struct, omit_defaults=True):
    text: str | None = None
    id: str | None = None
    score: float | None = None


class Step(msgspec.Struct, omit_defaults=True):
    kind: Kind
    text: str | None = None
    name: str | None = None
    args: Any = None
    """An object. Text here is what the model sent when that was not valid JSON."""
    result: Any = None
    status: CallStatus = "ok"
    turn: int | None = None
    message: int | None = None
    """Shared by the text and calls that were issued together."""
    started: datetime | None = None
    ended: datetime | None = None
    passages: list[Passage] | None = None
    unconfirmed: bool = False
    """The call was issued, and nothing shows how it ended. Its status is then `error`, but it may have succeeded."""

    @property
    def shown_status(self) -> str:
        return "unconfirmed" if self.unconfirmed else self.status

    @property
    def failed(self) -> bool:
        """Whether the trace shows that the call failed."""
        return self.status == "error" and not self.unconfirmed


class Usage(msgspec.Struct, omit_defaults=True):
    """What a run used. `input_tokens` includes cached tokens, and `output_tokens` includes reasoning.

    A reader makes one for each model call with `of_call`, and adds them up with `total`.
    """

    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost: float | None = None
    seconds: float | None = None
    model: str | None = None

    @property
    def whole_input(self) -> int | None:
        """The input with its cached tokens. A record that shows fewer tokens than were cached has left those out."""
        cached = (self.cache_read_tokens or 0) + (self.cache_write_tokens or 0)
        if self.input_tokens is not None and 0 <= self.input_tokens < cached:
            return self.input_tokens + cached
        return self.input_tokens

    @staticmethod
    def of_call(
        input_tokens: int | None,
        output_tokens: int | None,
        cache_read: int | None = None,
        cache_write: int | None = None,
        *,
        cache_apart: bool = False,
        reasoning_apart: int | None = None,
        total: int | None = None,
        model: str | None = None,
    ) -> "Usage":
        """One model call, from the provider's own counts.

        `cache_apart`: its input count leaves out cached tokens, as Anthropic's and Converse's do.
        `reasoning_apart`: reasoning tokens that its output count leaves out, as Gemini's does.
        `total`: its own total. Tokens that only the total shows count as output, as they are mostly reasoning.
        """
        usage = Usage(input_tokens, output_tokens, cache_read, cache_write, model=model)
        if cache_apart and input_tokens is not None:
            usage.input_tokens = input_tokens + (cache_read or 0) + (cache_write or 0)
        else:
            usage.input_tokens = usage.whole_input
        if reasoning_apart and output_tokens is not None:
            usage.output_tokens = output_tokens + reasoning_apart
        if total and usage.input_tokens is not None and usage.output_tokens is not None:
            usage.output_tokens = max(usage.output_tokens, total - usage.input_tokens)
        return usage

    @staticmethod
    def total(calls: "Sequence[Usage]") -> "Usage":
        """The sum over all of a run's model calls. Give `Usage()` for one that recorded nothing.

        A count that some call lacks is unknown, as a partial sum could pass a budget that the run broke.
        """

        def of_all(counts: list[Any]) -> Any:
            return sum(counts) if counts and None not in counts else None

        models = {call.model for call in calls if call.model}
        return Usage(
            input_tokens=of_all([call.whole_input for call in calls]),
            output_tokens=of_all([call.output_tokens for call in calls]),
            cache_read_tokens=of_all([n for call in calls if (n := call.cache_read_tokens) is not None]),
            cache_write_tokens=of_all([n for call in calls if (n := call.cache_write_tokens) is not None]),
            cost=of_all([call.cost for call in calls]),
            # With several, no one price fits the totals.
            model=models.pop() if len(models) == 1 else None,
        )


class Simulation(msgspec.Struct, omit_defaults=True):
    """The part that a simulated user had in a run."""

    version: str
    """Of the example's `simulate`."""
    ended: Literal["agent_failed", "no_reply", "max_turns", "user_done", "simulator_failed"] = "agent_failed"
    cost: float | None = 0.0
    """Of the model that played the user. It is no part of the agent's `usage`."""


class Session(msgspec.Struct, omit_defaults=True, kw_only=True):
    """One conversation. Every time in it has a time zone."""

    session: str = ""
    example: str | None = None
    trial: int | None = None
    intent: str | None = None
    user: str | None = None
    agent_version: str | None = None
    started: datetime | None = None
    ended: datetime | None = None
    ended_by: str | None = None
    fault: str | None = None
    """What went wrong, when `ended_by` says that something did."""
    outcome: dict[str, Any] = {}
    usage: Usage | None = None
    feedback: Any = None
    missing: list[Evidence] = []
    unreplayed: list[str] = []
    """Tools that a regression case's run called, and whose result the case did not have."""
    simulation: Simulation | None = None
    given: Annotated[int, msgspec.Meta(ge=0)] = 0
    """How many of the first steps are a regression case's history, and so not this agent's doing."""
    steps: list[Step]

    @property
    def simulator_failed(self) -> bool:
        return self.simulation is not None and self.simulation.ended == "simulator_failed"

    def of_kind(self, kind: Kind) -> Iterator[tuple[int, Step]]:
        return ((index, step) for index, step in enumerate(self.steps) if step.kind == kind)

    def said_by(self, kind: Kind) -> list[tuple[int, str]]:
        """Each message with words in it, and its step."""
        return [(index, step.text) for index, step in self.of_kind(kind) if step.text and not step.text.isspace()]

    def turn_of(self, index: int) -> int:
        """The step's own turn if it has one, else the number of user messages up to it."""
        turn = self.steps[index].turn
        return turn if turn is not None else max(1, sum(step.kind == "user" for step in self.steps[: index + 1]))

    @property
    def seconds(self) -> float | None:
        """How long the run took: as recorded, else from its first time to its last."""
        if self.usage and self.usage.seconds is not None:
            # A span whose end is zero is read as ending when it started, so a 0 beside a start time is no measurement.
            return None if self.started and not self.usage.seconds else self.usage.seconds
        times = [times_of(one) for one in self._parts if one.started or one.ended]
        if not (ends := [ended for _, ended in times if ended]):
            return None
        if not (starts := [started for started, _ in times if started]):
            return None
        return (max(starts + ends) - min(starts)).total_seconds()

    @property
    def partly_timed(self) -> bool:
        """Whether zero times leave the start or the end of the run open, so that `seconds` is only a lower bound."""
        if (self.usage and self.usage.seconds is not None) or all(times_of(self)):
            return False
        return any(times_of(one) != (one.started, one.ended) for one in self._parts)

    @property
    def _parts(self) -> tuple["Session | Step", ...]:
        return (self, *self.steps)

    def to_json(self) -> bytes:
        return _ENCODER.encode(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickled field by field, a default would come back as an explicit value and change the session's hash."""
        return Session.from_json, (self.to_json(),)

    @staticmethod
    def from_json(stored: bytes | str) -> "Session":
        """Reads what `to_json` wrote. Users' records go through the readers, which are more forgiving."""
        return _DECODER.decode(stored)


class Unreadable(msgspec.Struct, frozen=True):
    """A record that could not become a session. It is counted and named, never dropped in silence."""

    where: str
    reason: str

    def __str__(self) -> str:
        return f"{self.where}: {self.reason}"


_ENCODER = msgspec.json.Encoder()
_DECODER = msgspec.json.Decoder(Session)
