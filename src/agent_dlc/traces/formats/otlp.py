"""OTLP JSON, as collectors and Grafana Tempo write it. Each span is flattened to the shape that CloudWatch has."""

import base64
import re
from collections.abc import Iterator
from typing import Any

from agent_dlc.errors import InputError
from agent_dlc.traces.formats import cloudwatch
from agent_dlc.traces.fragment import Fragment
from agent_dlc.traces.session import TEST_ID
from agent_dlc.traces.values import Json, convert

_HEX = re.compile(r"[0-9a-fA-F]*")


def read(record: Json) -> list[Fragment] | None:
    if isinstance(inner := record.get("trace"), dict) and "resourceSpans" in inner:
        record = inner
    if record.keys().isdisjoint(("resourceSpans", "batches", "resourceLogs", "resourceMetrics")):
        return None
    return [fragment for flat in _flattened(record) for fragment in cloudwatch.read(flat) or ()]


def _flattened(record: Json) -> Iterator[Json]:
    for group in _listed(record, "resourceSpans", "batches", "resourceLogs"):
        resource = _attributes(convert(group.get("resource") or {}, Json, "resource"))
        for scoped in _listed(group, "scopeSpans", "instrumentationLibrarySpans", "scopeLogs"):
            origin = {"resource": {"attributes": resource}}
            origin["scope"] = scoped.get("scope") or scoped.get("instrumentationLibrary") or {}
            for span in _listed(scoped, "spans"):
                events = [event | {"attributes": _attributes(event)} for event in _listed(span, "events")]
                yield {"startTimeUnixNano": None} | _flat(span, resource) | origin | {"events": events}
            for entry in _listed(scoped, "logRecords"):
                yield _flat(entry, resource) | origin | {"body": _value(entry.get("body"))}


def _flat(item: Json, resource: Json) -> Json:
    attributes = _attributes(item)
    # A test session's id overrides whatever id the agent gives its own spans.
    if (session := resource.get("session.id")) and (str(session).startswith(TEST_ID) or "session.id" not in attributes):
        attributes["session.id"] = session
    ids = {key: hex_id(item.get(key)) for key in ("traceId", "spanId", "parentSpanId")}
    return item | ids | {"attributes": attributes}


def hex_id(written: Any) -> str:
    """OTLP JSON writes ids in hex, but Tempo and protobuf's own JSON write base64."""
    text = convert(written or "", str, "an id")
    if _HEX.fullmatch(text):
        return text.lower()
    try:
        return base64.b64decode(text, validate=True).hex()
    except ValueError:
        raise InputError(f"the id {text!r:.40} is neither hex nor base64") from None


def _listed(holder: Json, *keys: str) -> list[Json]:
    return [item for key in keys for item in convert(holder.get(key) or [], list[Json], key)]


def _attributes(holder: Json, key: str = "attributes") -> Json:
    return {str(pair.get("key")): _value(pair.get("value")) for pair in _listed(holder, key)}


def _value(typed: Any) -> Any:
    match typed:
        case {"intValue": number}:
            try:
                return convert(number, int)
            except InputError:
                return number
        case {"arrayValue": dict(array)}:
            return [_value(item) for item in _listed(array, "values")]
        case {"kvlistValue": dict(pairs)}:
            return _attributes(pairs, "values")
        case dict():
            return next(iter(typed.values()), None)
    return typed
