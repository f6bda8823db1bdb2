"""What AgentCore writes to CloudWatch Logs: spans, the content records of the split layout, and logs."""

from typing import Any

import msgspec

from agent_dlc.errors import InputError
from agent_dlc.traces.fragment import Event, Fragment, SpanMessage, is_plumbing, kept
from agent_dlc.traces.values import Json, as_id, convert

FIELDS = frozenset(
    {"resource", "scope", "traceId", "spanId", "parentSpanId", "traceState", "flags", "attributes"}
    | {"name", "kind", "startTimeUnixNano", "endTimeUnixNano", "durationNano", "status", "events", "links"}
    | {"timeUnixNano", "observedTimeUnixNano", "severityNumber", "severityText", "body", "eventName"}
    | {"droppedAttributesCount", "droppedEventsCount", "droppedLinksCount"}
)
"""The fields of a span or a log record. No other built-in format reads a record that has only these."""

_LAST_NANOSECOND = 2**63 - 1
_DETAILS = "gen_ai.client.inference.operation.details"
_NEEDED = ("traceId", "spanId", "startTimeUnixNano")


class _Event(msgspec.Struct):
    name: str = ""
    attributes: Json | None = None


class _Record(msgspec.Struct, rename="camel"):
    trace_id: str
    span_id: str
    parent_span_id: str | None = None
    name: str = ""
    start_time_unix_nano: int | None = None
    end_time_unix_nano: int | None = None
    time_unix_nano: int | None = None
    observed_time_unix_nano: int | None = None
    scope: Json | None = None
    resource: Json | None = None
    attributes: Json | None = None
    status: Any = None
    events: list[_Event] | None = None
    dropped_attributes_count: int | None = None
    dropped_events_count: int | None = None


class _Side(msgspec.Struct):
    messages: list[Json] = []


def read(record: Json) -> list[Fragment] | None:
    if "startTimeUnixNano" in record:
        return [_span(_record(record))]
    if "timeUnixNano" in record or "observedTimeUnixNano" in record:
        body = record.get("body")
        if isinstance(body, dict) and (_has_messages(body.get("input")) or _has_messages(body.get("output"))):
            return [_content(_record(record), body)]
        if _is_details(record):
            return [_details(_record(record))]
        # An application's log line, or a per-message event, which repeats history on every model call.
        return []
    is_output = {"timestamp", "level", "message"} <= record.keys()
    return [] if is_output or "_aws" in record else None


def _record(record: Json) -> _Record:
    """A field of the wrong type costs only that field, unless the record cannot be placed without it."""
    try:
        return convert(record, _Record)
    except InputError:
        needed = {key: record[key] for key in _NEEDED if key in record}
        convert(needed, _Record)
    plain = {key: value for key, value in record.items() if _fits(needed | {key: value})}
    lost = len({"attributes", "events"} & record.keys() - plain.keys())
    if "events" not in plain and isinstance(events := record.get("events"), list):
        plain["events"] = [event for event in events if _fits(needed | {"events": [event]})]
    read = convert(plain, _Record)
    read.dropped_attributes_count = (read.dropped_attributes_count or 0) + lost
    return read


def _fits(record: Json) -> bool:
    try:
        convert(record, _Record)
    except InputError:
        return False
    return True


def _is_details(record: Json) -> bool:
    if not (
        isinstance(attributes := record.get("attributes"), dict) and record.get("traceId") and record.get("spanId")
    ):
        return False
    return _DETAILS in (record.get("eventName"), attributes.get("event.name"))


def _details(record: _Record) -> Fragment:
    """The content of a model call, logged beside its span. The span alone names the session."""
    content = _fragment(record, record.time_unix_nano or record.observed_time_unix_nano or 0)
    content.session, content.resource = None, {}
    wanted = ("gen_ai.input.", "gen_ai.output.", "gen_ai.usage.", "gen_ai.request.model", "gen_ai.response.")
    content.attributes = {key: value for key, value in kept(record.attributes or {}).items() if key.startswith(wanted)}
    return content.identified()


def _has_messages(side: Any) -> bool:
    return isinstance(side, dict) and "messages" in side


def _span(record: _Record) -> Fragment:
    if record.start_time_unix_nano is None:
        raise InputError("a span has no start time")
    span = _fragment(record, record.end_time_unix_nano or record.start_time_unix_nano)
    attributes = record.attributes or {}
    status = record.status if isinstance(record.status, dict) else {"code": record.status}
    code = str(status.get("code")).upper().removeprefix("STATUS_CODE_")
    span.dropped = (record.dropped_attributes_count or 0) + (record.dropped_events_count or 0)
    span.start = _time(record.start_time_unix_nano)
    span.parent = record.parent_span_id or None
    span.name = record.name
    span.attributes = kept(attributes)
    span.plumbing = is_plumbing(attributes)
    if events := record.events:
        span.events = [Event(event.name, kept(event.attributes or {})) for event in events if event.name != "exception"]
        if not span.plumbing:
            span.events += [_exception(event, code in ("OK", "1")) for event in events if event.name == "exception"][
                -1:
            ]
    if code in ("ERROR", "2", "FAILED", "FAILURE"):
        # The message of a failed AWS or HTTP call can quote its credentials, and no check reads it.
        span.error = "" if span.plumbing else str(status.get("message") or "")
    return span.identified()


def _exception(event: _Event, recovered: bool) -> Event:
    """Without its stack trace, which is long and can quote source code."""
    given = event.attributes or {}
    attributes = {key: given[key] for key in ("exception.type", "exception.message") if key in given}
    return Event("exception", attributes | ({"recovered": True} if recovered else {}))


def _content(record: _Record, body: Json) -> Fragment:
    content = _fragment(record, record.time_unix_nano or record.observed_time_unix_nano or 0)
    content.messages = [
        SpanMessage(side == "output", str(message.get("role")), message.get("content"))
        for side in ("input", "output")
        for message in convert(body.get(side) or {}, _Side, f"body.{side}").messages
    ]
    return content.identified()


def _fragment(record: _Record, time: int) -> Fragment:
    if not record.trace_id or not record.span_id:
        raise InputError("a span or content record has no traceId or spanId")
    attributes = record.attributes or {}
    if not isinstance(resource := (record.resource or {}).get("attributes") or {}, dict):
        resource = {}
    session = attributes.get("session.id") or attributes.get("gen_ai.conversation.id")
    return Fragment(
        trace=record.trace_id,
        span=record.span_id,
        session=str(as_id(session)) if session else None,
        time=_time(time),
        scope=str((record.scope or {}).get("name") or ""),
        service=str(resource.get("service.name") or "") or None,
        resource=kept(resource),
    )


def _time(nanoseconds: int) -> int:
    if not 0 <= nanoseconds <= _LAST_NANOSECOND:
        raise InputError("a time is out of range")
    return nanoseconds
