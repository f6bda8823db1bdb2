"""The session: what every reader produces and every check reads.

These are msgspec structs because one Observe run reads millions of steps. `None` always means "not recorded".
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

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


class Usage(msgspec.Struct, omit_defaults=True):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost: float | None = None
    seconds: float | None = None
    model: str | None = None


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
    steps: list[Step]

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
        times = [times_of(one) for one in self._parts]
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
