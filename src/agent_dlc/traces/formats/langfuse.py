"""Langfuse's traces and observations, from its UI, API, SDK or S3 export, as the spans that its SDK would send."""

from typing import Any

from agent_dlc.traces.formats.exported import as_object, as_text, prefixed, span
from agent_dlc.traces.fragment import Fragment
from agent_dlc.traces.values import Json, convert, parsed

_TRACE_FIELDS = {"bookmarked", "public", "htmlPath", "html_path", "session_id", "sessionId"}


def read(record: Json) -> list[Fragment] | None:
    if isinstance(listed := record.get("observations"), list):
        trace = record["trace"] if isinstance(record.get("trace"), dict) else record
        if "id" not in trace or "timestamp" not in trace:
            return None
        trace = _fields(trace)
        # A list of traces has only the ids of their observations.
        observations = convert([one for one in listed if not isinstance(one, str)], list[Json], "observations")
        parts = [part for one in observations for part in _observation({"traceid": trace.get("id")} | _fields(one))]
        return _trace(trace) + parts
    if "id" not in record:
        return None
    if "traceId" in record or "trace_id" in record:
        if "type" in record and ("startTime" in record or "start_time" in record):
            return _observation(_fields(record))
        is_score = "value" in record and ("dataType" in record or "data_type" in record)
        return [] if is_score else None
    is_trace = "projectId" in record or "project_id" in record or "bookmarked" in record
    if is_trace and "timestamp" in record and not _TRACE_FIELDS.isdisjoint(record):
        return _trace(_fields(record))
    return None


def _fields(record: Json) -> Json:
    """The same keys for camelCase and snake_case. In an export, an unset field is empty."""
    return {key.replace("_", "").lower(): value for key, value in record.items() if value not in (None, "")}


def _trace(row: Json) -> list[Fragment]:
    ids, time = (row.get("id"), f"trace-{row.get('id')}", None), row.get("timestamp")
    return _span(row | {"type": "trace"}, ids, (time, time), {})


def _observation(row: Json) -> list[Fragment]:
    usage = as_object(row.get("usagedetails")) or as_object(row.get("usage"))
    attributes = {
        "langfuse.observation.usage_details": as_text(usage) if usage else None,
        "langfuse.observation.model.name": row.get("model") or row.get("providedmodelname"),
        "langfuse.observation.level": row.get("level"),
        "langfuse.observation.status_message": row.get("statusmessage"),
        "llm.finish_reason": as_object(row.get("modelparameters")).get("finishReason"),
    }
    start = row.get("starttime")
    end = row.get("endtime", start if row.get("type") == "EVENT" else None)
    return _span(row, (row.get("traceid"), row.get("id"), row.get("parentobservationid")), (start, end), attributes)


def _span(row: Json, ids: tuple[Any, Any, Any], times: tuple[Any, Any], attributes: Json) -> list[Fragment]:
    metadata = dict(as_object(row.get("metadata")))
    original, resource, scope = (_taken(metadata, key) for key in ("attributes", "resourceAttributes", "scope"))
    attributes |= {
        "langfuse.observation.type": str(row.get("type", "span")).lower(),
        "langfuse.observation.input": _content(row.get("input")),
        "langfuse.observation.output": _content(row.get("output")),
        "session.id": row.get("sessionid"),
        "user.id": row.get("userid"),
    }
    given = {key: value for key, value in attributes.items() if value is not None}
    return span(
        ids,
        row.get("name"),
        times,
        original | prefixed("langfuse.observation.metadata.", metadata) | given,
        error=row.get("statusmessage", "") if row.get("level") == "ERROR" else None,
        scope=scope.get("name"),
        resource=resource,
    )


def _taken(metadata: Json, key: str) -> Json:
    """Removes a part of the original span from the metadata, where it is an object or has dotted keys."""
    dotted = [name for name in metadata if name.startswith(f"{key}.")]
    return as_object(metadata.pop(key, None)) | {name[len(key) + 1 :]: metadata.pop(name) for name in dotted}


def _content(value: Any) -> str | None:
    return as_text(inner if isinstance(inner := parsed(value), str) else value)
