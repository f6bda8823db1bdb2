"""Trace formats, recognised by content. A new one is a file here and a line in `FORMATS`."""

from collections.abc import Callable, Sequence
from datetime import UTC
from typing import Any, get_args

import msgspec
from msgspec.structs import asdict

from agent_dlc.errors import InputError
from agent_dlc.runtime.limits import SESSION_STEPS
from agent_dlc.traces.formats import bedrock, chat, cloudwatch, mini_swe, otlp, own, tau, tau2
from agent_dlc.traces.fragment import Fragment
from agent_dlc.traces.jsontext import Record
from agent_dlc.traces.session import Evidence, Session, Unreadable
from agent_dlc.traces.values import Json

_LARGEST = 10**15

Format = Callable[[Json], Sequence[Session | Fragment] | None]
"""Gives None for a record of another format, and nothing for noise. Raises InputError for a broken record."""

FORMATS: tuple[Format, ...] = (
    own.read,
    tau.read,
    tau2.read,
    mini_swe.read,
    chat.read,
    bedrock.read,
    otlp.read,
    cloudwatch.read,
)

ENVELOPES: tuple[Callable[[Json], list[Any] | None], ...] = (tau2.members,)
"""Records that hold other records, each of which stands or falls alone."""


class Noise(msgspec.Struct, frozen=True):
    """A record that we know, and that says nothing about a session."""

    where: str


def read_record(record: Record) -> Sequence[Session | Fragment | Noise | Unreadable]:
    """What one record holds. Bad input never raises, and always gives at least one item."""
    where, value = record.where, record.value
    if not isinstance(value, dict):
        return [Unreadable(where, "not a JSON object")]
    for envelope in ENVELOPES:
        if (members := envelope(value)) is not None:
            each = (Record(f"{where} (item {number})", member) for number, member in enumerate(members, 1))
            return [item for member in each for item in read_record(member)] or [Noise(where)]
    try:
        for item in (items := _read(value)):
            if isinstance(item, Session):
                _check(item)
    except InputError as error:
        return [Unreadable(where, str(error))]
    return items or [Noise(where)]


def _read(value: Json) -> Sequence[Session | Fragment]:
    for read in FORMATS:
        if (items := read(value)) is not None:
            return items
    keys = ", ".join(f"{key!r:.30}" for key in list(value)[:6])
    raise InputError(f"not in a known trace format (its keys: {keys or 'none'})")


def _check(session: Session) -> None:
    if len(session.steps) > SESSION_STEPS.value:
        raise InputError(SESSION_STEPS.refusal)
    # These go into columns of the store, where one that does not fit would cost the whole batch.
    figures = {"trial": session.trial, **(asdict(session.usage) if session.usage else {})}
    for name, value in figures.items():
        if isinstance(value, int | float) and not abs(value) < _LARGEST:
            raise InputError(f"`{name}` is out of range")
    for time in filter(None, (session.started, session.ended)):
        try:
            time.astimezone(UTC)
        except OverflowError:
            raise InputError("a time is out of range") from None
    if not session.steps:
        if not (session.missing or session.outcome or session.usage or session.ended_by):
            raise InputError("the session has no steps")
        # Its figures can still be scored, but an empty path must not pass a rule on steps.
        session.missing = list(get_args(Evidence))
