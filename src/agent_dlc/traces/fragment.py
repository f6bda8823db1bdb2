"""A span or a content record, cut down to what assembly needs and safe to store."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, Self

import msgspec

from agent_dlc.runtime.hashing import canonical, checksum
from agent_dlc.traces.names import Attributes
from agent_dlc.traces.secrets import may_hold_secret, scrubbed
from agent_dlc.traces.session import TEST_ID
from agent_dlc.traces.values import Json, as_id

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SESSION_KEYS: tuple[str, ...] = Attributes.model_fields["session"].default
# Not among the defaults in `Attributes`, which also apply to stored spans: their sessions would change their ids.
_SESSION_KEYS += (
    *("langfuse.session.id", "ai.telemetry.metadata.sessionId", "ai.telemetry.metadata.session_id"),
    *(f"langsmith.metadata.{key}" for key in ("thread_id", "session_id", "conversation_id")),
)
_PLUMBING = ("http.", "url.", "rpc.", "db.", "messaging.")
_STUB_KEYS = frozenset({"session.id", "retry_attempts"})
_UNUSED = (
    *_PLUMBING,
    *("aws.", "net.", "network.", "server.", "client.", "telemetry.", "user_agent.", "PlatformType"),
    *("gen_ai.event.", "gen_ai.agent.tools", "gen_ai.tool.description", "gen_ai.tool.json_schema"),
    *("gen_ai.tool.definitions", "llm.tools.", "llm.request.functions.", "embedding.embeddings."),
)
_CREDENTIAL = re.compile(
    r"(access|api|private).?key|secret|passw|credential|authorization|cookie|bearer|jwt|headers?\b"
    r"|(^|[.]|(access|auth|api|id|session|security|refresh).?)token$",
    re.IGNORECASE,
)


class Event(msgspec.Struct, array_like=True):
    name: str
    attributes: Json


class SpanMessage(msgspec.Struct, array_like=True):
    """Content that the split layout moved off its span."""

    output: bool
    role: str
    content: Any


class Fragment(msgspec.Struct, omit_defaults=True, kw_only=True):
    """A part of a session. Times are nanoseconds since 1970."""

    id: str = ""
    """The same for every copy of a record, by whatever route it came."""
    trace: str
    span: str
    session: str | None = None
    """A fragment with none belongs to the session of its trace."""
    time: int
    """When the span ended, or the content was logged."""
    start: int | None = None
    """None for a content record."""
    parent: str | None = None
    name: str = ""
    scope: str = ""
    service: str | None = None
    plumbing: bool = False
    """An HTTP, RPC or database call. It is kept because it links the spans above and below it."""
    error: str | None = None
    dropped: int = 0
    """How many of its attributes and events were lost, to a limit of the tracing SDK or by being unreadable."""
    attributes: Json = {}
    resource: Json = {}
    events: list[Event] = []
    messages: list[SpanMessage] = []

    def identified(self) -> Self:
        """Makes it ready to store: scrubbed of credentials, and with its id."""
        given = self.session
        self.name_session(_SESSION_KEYS)
        if may_hold_secret(written := canonical(self)):
            self.session = given
            self.name, self.error = scrubbed(self.name), scrubbed(self.error)
            self.attributes, self.resource = scrubbed(self.attributes), scrubbed(self.resource)
            self.events = [Event(event.name, scrubbed(event.attributes)) for event in self.events]
            self.messages = [SpanMessage(part.output, part.role, scrubbed(part.content)) for part in self.messages]
            self.name_session(_SESSION_KEYS)
            written = canonical(self)
        self.id = f"{self.span}-{checksum(written)}"
        return self

    def name_session(self, keys: tuple[str, ...]) -> None:
        """Sets `session` from the first of these attributes, which is how stored fragments find each other."""
        for key in keys:
            if self.session and (key == "session.id" or self.session.startswith(TEST_ID)):
                return
            if (value := self.attributes.get(key, self.resource.get(key))) not in (None, ""):
                self.session = str(as_id(value))
                return

    def session_by(self, keys: Iterable[str]) -> str | None:
        """The session that it names by these attributes. That of its trace is named by one of its fragments."""
        if self.session and self.session.startswith(TEST_ID):
            return self.session
        for key in keys:
            if (value := self.attributes.get(key, self.resource.get(key))) not in (None, ""):
                return str(as_id(value))
            if key == "session.id" and self.session:
                break
        return self.session

    @property
    def is_stub(self) -> bool:
        """Plumbing that says nothing but its place in the trace and its session, as most of AgentCore's spans do."""
        return self.plumbing and not self.events and self.attributes.keys() <= _STUB_KEYS

    @property
    def exception(self) -> Json | None:
        """The attributes of its last exception event."""
        return next((event.attributes for event in reversed(self.events) if event.name == "exception"), None)

    @property
    def at(self) -> datetime:
        return moment(self.time)

    def to_json(self) -> bytes:
        return _ENCODER.encode(self)

    @staticmethod
    def from_json(stored: bytes | str) -> "Fragment":
        return _DECODER.decode(stored)


def moment(nanoseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=nanoseconds // 1000)


def kept(attributes: Json) -> Json:
    """The attributes without credentials, and without the bulk that says nothing about the agent."""
    return {key: attributes[key] for key in _kept_keys(tuple(attributes))}


def is_plumbing(attributes: Json) -> bool:
    return _has_plumbing(tuple(attributes))


def is_credential(key: str) -> bool:
    return bool(_CREDENTIAL.search(key))


# Spans of one kind have the same keys.
@lru_cache(maxsize=512)
def _kept_keys(keys: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(filter(_is_kept, keys))


@lru_cache(maxsize=512)
def _has_plumbing(keys: tuple[str, ...]) -> bool:
    return any(key.startswith(_PLUMBING) for key in keys)


@lru_cache(maxsize=4096)
def _is_kept(key: str) -> bool:
    return not key.startswith(_UNUSED) and not _CREDENTIAL.search(key)


_ENCODER = msgspec.json.Encoder()
_DECODER = msgspec.json.Decoder(Fragment)
