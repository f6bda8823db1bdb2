"""Spans as the OpenTelemetry SDK, Phoenix, Jaeger and MLflow export them. Each becomes a span of CloudWatch's shape."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from agent_dlc.errors import InputError
from agent_dlc.traces.formats import cloudwatch
from agent_dlc.traces.formats.otlp import hex_id
from agent_dlc.traces.fragment import Fragment
from agent_dlc.traces.values import Json, convert, parsed

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_PAGES = ("data", "items", "runs", "spans", "traces")
_MEMBERS = ("traceID", "traceId", "trace_id", "context", "run_type", "observations", "info")


def members(record: Json) -> list[Any] | None:
    """The records in a page of an API, or in a dump of spans."""
    if "traceID" in record or "info" in record or "steps" in record or "messages" in record:
        return None
    for key in _PAGES:
        if isinstance(listed := record.get(key), list):
            if any(isinstance(item, dict) and not item.keys().isdisjoint(_MEMBERS) for item in listed):
                return listed
            if not listed and not record.keys().isdisjoint(("meta", "next_cursor", "cursors", "total")):
                return []
    return None


def read(record: Json) -> list[Fragment] | None:
    if "start_time" in record:
        if "context.span_id" in record:
            return _sdk_span(_from_row(record))
        if isinstance(context := record.get("context"), dict) and "span_id" in context:
            return _sdk_span(record)
    elif "traceID" in record and "spans" in record:
        processes = as_object(record.get("processes"))
        return [part for one in convert(record["spans"], list[Json], "spans") for part in _jaeger(one, processes)]
    elif "info" in record and isinstance(data := record.get("data"), dict) and "spans" in data:
        if not (spans := convert(data["spans"] or [], list[Json], "data.spans")):
            raise InputError("the MLflow trace has no spans")
        return [part for one in spans for part in _mlflow(one, as_object(record["info"]))]
    return None


def span(
    ids: tuple[Any, Any, Any],
    name: Any,
    times: tuple[Any, Any],
    attributes: Json,
    *,
    error: Any = None,
    scope: Any = None,
    resource: Any = None,
    events: Any = None,
    dropped: Any = None,
) -> list[Fragment]:
    """`ids` are those of the trace, the span and its parent. `error` is None unless it failed."""
    start, end = map(nanoseconds, times)
    attributes = {key: value for key, value in attributes.items() if value is not None}
    flat = {
        **{key: str(value or "") for key, value in zip(("traceId", "spanId", "parentSpanId"), ids, strict=True)},
        "name": str(name or ""),
        "startTimeUnixNano": start,
        "endTimeUnixNano": end,
        "attributes": attributes if end else attributes | {"dlc.span.state": "running"},
        "status": {} if error is None else {"code": "ERROR", "message": str(error)},
        "scope": {"name": scope},
        "resource": {"attributes": as_object(resource)},
        "events": [
            {"name": str(event.get("name") or ""), "attributes": flattened(as_object(event.get("attributes")))}
            for event in _objects(events)
        ],
        "droppedAttributesCount": dropped or 0,
    }
    return [part for part in cloudwatch.read(flat) or () if isinstance(part, Fragment)]


def nanoseconds(time: Any) -> int | None:
    """From ISO text, which is in UTC unless it says otherwise, or from a count since 1970 in any usual unit."""
    if time in (None, "", 0):
        return None
    try:
        if isinstance(count := parsed(time), int | float):
            return int(count * next(10**power for power in (9, 6, 3, 0) if count * 10**power < 10**19))
        moment = datetime.fromisoformat(time)
    except (TypeError, ValueError, OverflowError, StopIteration):
        raise InputError(f"{time!r:.40} is not a time") from None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * 1000


def as_object(value: Any) -> Json:
    """An object, also if it was written as a JSON string, or twice so. Anything else is empty."""
    return inner if isinstance(inner := parsed(parsed(value)), dict) else {}


def as_text(value: Any) -> str | None:
    """Content as instrumentation writes it in an attribute."""
    return value if value is None or isinstance(value, str) else msgspec.json.encode(value).decode()


def prefixed(prefix: str, metadata: Json) -> Json:
    """A vendor's metadata as attributes. Our own keys, such as `dlc.intent`, stay as they are."""
    return {key if key.startswith("dlc.") else prefix + key: value for key, value in metadata.items()}


def flattened(attributes: Json) -> Json:
    """Undoes the nesting that Phoenix gives to dotted keys."""
    return dict(pair for key, value in attributes.items() for pair in _leaves(key, value))


def _leaves(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    if key.endswith(("metadata", ".value", "arguments", ".result", ".args")) or key.startswith(("gen_ai.", "ai.")):
        yield key, as_text(value) if isinstance(value, dict) else value
    elif isinstance(value, dict):
        for inner, item in value.items():
            yield from _leaves(f"{key}.{inner}", item)
    elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        for number, item in enumerate(value):
            yield from _leaves(f"{key}.{number}", item)
    else:
        yield key, value


def _objects(value: Any) -> list[Json]:
    return [item for item in listed if isinstance(item, dict)] if isinstance(listed := parsed(value), list) else []


def _from_row(row: Json) -> Json:
    """A row of Phoenix's dataframe, in which an absent attribute is null or empty."""
    attributes = {
        key.removeprefix("attributes."): parsed(value) if key.endswith(("_messages", ".documents")) else value
        for key, value in row.items()
        if key.startswith("attributes.") and value != ""
    }
    context = {"trace_id": row.get("context.trace_id"), "span_id": row["context.span_id"]}
    return row | {"context": context, "attributes": attributes}


def _sdk_span(record: Json) -> list[Fragment]:
    """The SDK's `to_json()`, a dump of its objects, or a span of Phoenix's API."""
    context, status = record["context"], as_object(record.get("status"))
    attributes = flattened(as_object(record.get("attributes")))
    if kind := record.get("span_kind"):
        # Phoenix gives the kind UNKNOWN to any span that is not OpenInference's.
        if kind != "UNKNOWN":
            attributes.setdefault("openinference.span.kind", kind)
        if metadata := {key[9:]: attributes.pop(key) for key in list(attributes) if key.startswith("metadata.")}:
            attributes["metadata"] = as_text(metadata)
    parent = record.get("parent_id") or as_object(record.get("parent")).get("span_id")
    failed = _is_error(status.get("status_code") or record.get("status_code"))
    return span(
        (_sdk_id(context.get("trace_id"), 32), _sdk_id(context["span_id"], 16), _sdk_id(parent, 16)),
        record.get("name"),
        (record["start_time"], record.get("end_time")),
        attributes,
        error=(status.get("description") or record.get("status_message") or "") if failed else None,
        scope=as_object(record.get("instrumentation_scope")).get("name"),
        resource=as_object(record.get("resource")).get("attributes"),
        events=record.get("events"),
        dropped=record.get("dropped_attributes"),
    )


def _sdk_id(written: Any, digits: int) -> str:
    if not written:
        return ""
    return f"{written:0{digits}x}" if isinstance(written, int) else str(written).removeprefix("0x")


def _is_error(code: Any) -> bool:
    return code == 2 or str(code).upper().endswith("ERROR")


def _jaeger(record: Json, processes: Json) -> list[Fragment]:
    tags = _tags(record.get("tags"))
    process = as_object(record.get("process") or processes.get(str(record.get("processID"))))
    references = [one for one in _objects(record.get("references")) if one.get("traceID") == record.get("traceID")]
    references.sort(key=lambda one: one.get("refType") != "CHILD_OF")
    start, duration = (convert(record.get(key), int, key) * 1000 for key in ("startTime", "duration"))
    failed = tags.pop("error", None) in (True, "true") or _is_error(tags.get("otel.status_code"))
    logs = [_tags(entry.get("fields")) for entry in _objects(record.get("logs"))]
    return span(
        (record.get("traceID"), record.get("spanID"), references[0].get("spanID") if references else None),
        record.get("operationName"),
        (start, start + duration),
        tags,
        error=tags.get("otel.status_description", "") if failed else None,
        scope=tags.get("otel.scope.name") or tags.get("otel.library.name"),
        resource={"service.name": process.get("serviceName")} | _tags(process.get("tags")),
        events=[{"name": fields.pop("event", ""), "attributes": fields} for fields in logs],
        dropped=tags.get("otel.dropped_attributes_count"),
    )


def _tags(listed: Any) -> Json:
    return {str(tag.get("key")): tag.get("value") for tag in _objects(listed)}


def _mlflow(record: Json, info: Json) -> list[Fragment]:
    """MLflow 3 writes protobuf's names and base64 ids. MLflow 2 follows the SDK."""
    attributes = {key: parsed(value) for key, value in as_object(record.get("attributes")).items()}
    # Inputs and outputs stay JSON, as they are over OTLP.
    for key in ("mlflow.spanInputs", "mlflow.spanOutputs", "metadata"):
        if key in attributes:
            attributes[key] = as_text(as_object(record["attributes"])[key])
    metadata = as_object(info.get("trace_metadata") or info.get("request_metadata"))
    own = {key: value for key, value in (metadata | as_object(info.get("tags"))).items() if key.startswith("dlc.")}
    named = {"session.id": metadata.get("mlflow.trace.session"), "user.id": metadata.get("mlflow.trace.user")}
    attributes |= own | {key: value for key, value in named.items() if value}
    if "context" in record:
        return _sdk_span(record | {"attributes": attributes, "start_time": record.get("start_time")})
    status = as_object(record.get("status"))
    return span(
        (hex_id(record.get("trace_id")), hex_id(record.get("span_id")), hex_id(record.get("parent_span_id"))),
        record.get("name"),
        (record.get("start_time_unix_nano"), record.get("end_time_unix_nano")),
        attributes,
        error=(status.get("message") or "") if _is_error(status.get("code")) else None,
        events=record.get("events"),
    )
