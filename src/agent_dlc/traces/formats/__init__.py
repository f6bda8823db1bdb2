"""Trace formats, recognised by content. A new built-in one is a file here and a line in `FORMATS`."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC
from functools import partial
from typing import Any, NamedTuple, get_args

import msgspec
from msgspec.structs import asdict

from agent_dlc.errors import InputError
from agent_dlc.runtime.hashing import content_hash
from agent_dlc.runtime.limits import SESSION_STEPS
from agent_dlc.runtime.registry import Registry, described, require_callable
from agent_dlc.traces.calls import calls_within
from agent_dlc.traces.formats import (
    atif,
    bedrock,
    bedrock_agents,
    chat,
    claude_code,
    cloudwatch,
    exported,
    inspect_ai,
    langfuse,
    langsmith,
    messages,
    mini_swe,
    otlp,
    own,
    swe_agent,
    tau,
    tau2,
)
from agent_dlc.traces.fragment import Fragment
from agent_dlc.traces.jsontext import Record
from agent_dlc.traces.refusals import UNKNOWN_FORMAT
from agent_dlc.traces.session import HASHED_ID, Evidence, Session, Unreadable
from agent_dlc.traces.values import ODD_SHAPE, Json, convert

_LARGEST = 10**15
_LEVELS = frozenset({"level", "levelname", "severity", "log.level", "lvl"})
_CONVERSATION = re.compile(
    rb'"(role|messages|steps|session|outcome|feedback|prompt|completion|answer|tool\w*|spans|gen_ai[\w.]*)\\*"\s*:'
)

Format = Callable[[Json], Sequence[Session | Fragment] | None]
"""Gives None for a record of another format, and nothing for noise. Raises InputError for a broken record."""

FORMATS: tuple[Format, ...] = (
    atif.read,
    own.read,
    tau.read,
    tau2.read,
    mini_swe.read,
    swe_agent.read,
    inspect_ai.read,
    chat.read,
    bedrock.read,
    otlp.read,
    langsmith.read,
    langfuse.read,
    exported.read,
    cloudwatch.read,
)

ENVELOPES: tuple[Callable[[Json], list[Any] | None], ...] = (
    tau2.members,
    exported.members,
    inspect_ai.members,
)
"""Each gives the records that one record holds. They are read separately, so a broken one costs no other."""


class LogFormat(NamedTuple):
    """A format in which one conversation is the members of a list, or the lines of a file."""

    is_entry: Callable[[Json], bool]
    """Goes by a record's first fields: the later ones may be cut off, and a long value empty."""
    read: Callable[[list[Json]], Sequence[Session]]
    """Also gets the records among the entries that no format knows. Raises InputError."""


LOGS: dict[str, LogFormat] = {
    "claude_code": LogFormat(claude_code.is_entry, claude_code.read),
    "bedrock_agents": LogFormat(bedrock_agents.is_entry, bedrock_agents.read),
    "messages": LogFormat(messages.is_entry, chat.read_log),
}

GATHERED = "dlc_log"
"""In a record that was gathered from a log, the key that names its format."""


def log_format(value: Json) -> str | None:
    """The format of the log that this record is an entry of."""
    if "messages" in value or "steps" in value or "traj" in value:
        return None
    return next((name for name, log in LOGS.items() if log.is_entry(value)), None)


def _read_log(record: Json) -> Sequence[Session]:
    log, entries = LOGS.get(str(record[GATHERED])), convert(record.get("entries"), list[Json], "entries")
    if log is None:
        raise InputError("not in a known log format")
    sessions = log.read(entries)
    for session in sessions:
        if len(sessions) == 1 and session.session.startswith(HASHED_ID):
            session.session = str(record.get("id"))
        if record.get("damaged"):
            session.missing = list(get_args(Evidence))
    return sessions


def _plugin_format(name: str, read: Any) -> Format:
    require_callable(read)
    return partial(_read_with_plugin, name, read)


FORMAT_REGISTRY = Registry("format", {read.__module__.rpartition(".")[2]: read for read in FORMATS}, _plugin_format)


class Noise(msgspec.Struct, frozen=True):
    """A record in a known format that says nothing about a session."""

    where: str


def read_record(record: Record) -> Sequence[Session | Fragment | Noise | Unreadable]:
    """What one record holds. Bad input never raises, and always gives at least one item."""
    where, value = record.where, record.value
    if not isinstance(value, dict):
        return [Unreadable(where, "not a JSON object")]
    try:
        # Plug-ins go first: a built-in format takes any record with `messages` or `steps`, and would drop the rest.
        items: Sequence[Session | Fragment] | None
        if GATHERED in value:
            items = _read_log(value)
        elif (items := _first_match(FORMAT_REGISTRY.plugins.loaded.values(), value)) is None:
            # Spans come by the million, so they are not offered to every other format first.
            if cloudwatch.FIELDS.issuperset(value) and (items := cloudwatch.read(value)) is not None:
                return items or [Noise(where)]
            for envelope in ENVELOPES:
                if (members := envelope(value)) is not None:
                    each = (Record(f"{where} (item {number})", member) for number, member in enumerate(members, 1))
                    return [item for member in each for item in read_record(member)] or [Noise(where)]
            items = _read_built_in(value)
        for item in items:
            if isinstance(item, Session):
                _check(item)
    except InputError as error:
        return [Unreadable(where, str(error))]
    except ODD_SHAPE as error:
        return [Unreadable(where, f"a field has a type that its format does not allow ({type(error).__name__})")]
    return items or [Noise(where)]


def is_plugin_record(value: Json) -> bool:
    """Whether a plug-in's format reads this record, or fails on it."""
    try:
        return _first_match(FORMAT_REGISTRY.plugins.loaded.values(), value) is not None
    except InputError:
        return True


def _first_match(formats: Iterable[Format], value: Json) -> Sequence[Session | Fragment] | None:
    for read in formats:
        if (items := read(value)) is not None:
            return items
    return None


def _read_with_plugin(name: str, read: Callable[[Json], Any], value: Json) -> list[Session] | None:
    try:
        if (found := read(value)) is None:
            return None
        several = isinstance(found, Iterable) and not isinstance(found, dict | str | bytes)
        return [_plugin_session(one, value, number) for number, one in enumerate(found if several else [found])]
    except (Exception, SystemExit) as error:
        reason = str(error) if isinstance(error, InputError) else described(error)
        raise InputError(f"the format plug-in {name!r} failed: {reason}") from None


def _plugin_session(found: object, record: Json, number: int) -> Session:
    """Goes through JSON, so that a Session object is validated like a line of a file."""
    fields = msgspec.json.decode(msgspec.json.encode(found))
    if not isinstance(fields, dict):
        raise InputError(f"it must return None or sessions, not {type(found).__name__}")
    # The id comes from the original record: two different records may give the same steps.
    if fields.get("session") in (None, ""):
        fields["session"] = HASHED_ID + content_hash([record, number])
    match _first_match((own.read, chat.read), fields):
        case [Session() as session]:
            return session
    raise InputError("it returned a session with no `steps`")


def _read_built_in(value: Json) -> Sequence[Session | Fragment]:
    if (items := _first_match(FORMAT_REGISTRY.built_in.values(), value)) is not None:
        return items
    if _is_log_line(value):
        return []
    keys = ", ".join(f"{key!r:.30}" for key in list(value)[:6])
    raise InputError(f"{UNKNOWN_FORMAT} (its keys: {keys or 'none'})")


def _is_log_line(value: Json) -> bool:
    """Whether it is an application's ordinary log line, with nothing in it that could be part of a session."""
    if _LEVELS.isdisjoint(value) or not any(isinstance(value.get(key), str) for key in ("message", "msg", "event")):
        return False
    return not _CONVERSATION.search(msgspec.json.encode(value)) and not any(calls_within(value))


def _check(session: Session) -> None:
    if len(session.steps) > SESSION_STEPS.value:
        raise InputError(SESSION_STEPS.refusal)
    # These go into columns of the store, where one that does not fit would fail the whole batch. It is left out.
    if session.trial is not None and not abs(session.trial) < _LARGEST:
        session.trial = None
    for name, value in asdict(session.usage).items() if session.usage else ():
        if isinstance(value, int | float) and not abs(value) < _LARGEST:
            setattr(session.usage, name, None)
    for name in ("started", "ended"):
        try:
            if time := getattr(session, name):
                time.astimezone(UTC)
        except OverflowError:
            setattr(session, name, None)
    if not session.steps:
        if not (session.missing or session.outcome or session.usage or session.ended_by):
            raise InputError("the session has no steps")
        # Its outcome and usage can still be scored, but having no steps must not pass a rule on steps.
        session.missing = list(get_args(Evidence))
