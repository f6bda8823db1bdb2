"""Our own format: `{"steps": [...]}`. Its other fields serve the chat formats too."""

from typing import Any, get_args

from msgspec.structs import fields as fields_of

from agent_dlc.errors import InputError
from agent_dlc.runtime.hashing import content_hash
from agent_dlc.runtime.limits import SESSION_STEPS
from agent_dlc.traces.calls import status_named
from agent_dlc.traces.session import HASHED_ID, TEST_ID, Evidence, Session, Step, Usage
from agent_dlc.traces.values import Json, arguments, as_id, convert, zoned

_FIELDS = tuple(field for field in Session.__struct_fields__ if field != "steps")
_IDS = ("session", "example", "user", "intent", "agent_version")
_CACHED = (
    "prompt_tokens_details.cached_tokens",
    "input_tokens_details.cached_tokens",
    "cached_input_tokens",
    "input_token_details.cache_read",
    "cachedContentTokenCount",
    "cached_content_token_count",
)
_KINDS = {kind: kind for kind in ("user", "assistant", "tool", "system")}
_KINDS |= {"human": "user", "ai": "assistant", "agent": "assistant", "model": "assistant", "developer": "system"}
_KINDS |= dict.fromkeys(("tool_call", "tool_use", "function", "function_call"), "tool")
_TYPES: dict[type, Json] = {
    shape: {field.name: field.type for field in fields_of(shape)} for shape in (Session, Step, Usage)
}


def read(record: Json) -> list[Session] | None:
    # A chat log may have a count under `steps`.
    if "steps" not in record or ("messages" in record and not isinstance(record["steps"], list)):
        return None
    try:
        return [session_with(steps_from_records(record["steps"]), record)]
    except InputError:
        if not isinstance(record["steps"], list):
            raise
    lost: set[Evidence] = set()
    labels: dict[str, int] = {}
    plain = [step for one in record["steps"] if (step := _plain_step(one, lost, labels)) is not None]
    if not plain:
        return [session_from_record(record)]
    session = session_with(steps_from_records(plain), record)
    session.missing = sorted({*session.missing, *lost})
    return [session]


def _plain_step(record: Any, lost: set[Evidence], labels: dict[str, int]) -> Any:
    """The step with its odd fields read for what they plainly mean, or left out. None if its kind is not plain."""
    if not isinstance(record, dict) or "kind" not in record:
        return record
    if (kind := _KINDS.get(str(record["kind"]).strip().lower())) is None:
        lost.update(("tools", "text"))
        return None
    step = record | {"kind": kind} | {key: as_id(record[key]) for key in ("text", "name") if key in record}
    if (word := step.get("status")) is not None:
        step["status"] = status_named(word) if kind == "tool" else None
        if kind == "tool" and step["status"] is None:
            step["unconfirmed"] = True
    if isinstance(passages := step.get("passages"), list):
        step["passages"] = [_passage(passage) for passage in passages]
    for key in _odd_fields(step, Step):
        if key == "message":  # Without it, calls that were issued together would seem to be in order.
            step[key] = labels.setdefault(str(step[key]), -1 - len(labels))
        elif key == "unconfirmed":
            step[key] = True
        elif key != "kind":
            del step[key]
            if key in ("text", "passages"):
                lost.add("text" if key == "text" else "results")
    return step


def _odd_fields(record: Json, shape: type) -> list[str]:
    odd = []
    for key, value in record.items():
        if value is not None and key in _TYPES[shape]:
            try:
                convert(value, _TYPES[shape][key])
            except InputError:
                odd.append(key)
    return odd


def usage_from(record: Json) -> Usage:
    """Usage in our own words or a provider's. A figure that cannot be read is unknown."""

    def count(*paths: str) -> int | None:
        for path in paths:
            outer, _, inner = path.partition(".")
            value = record.get(outer)
            if inner:
                value = value.get(inner) if isinstance(value, dict) else None
            if value is not None:
                return None if _odd_fields({"input_tokens": value}, Usage) else convert(value, int)
        return None

    odd = _odd_fields(record, Usage)
    usage = convert({key: value for key, value in record.items() if key not in odd}, Usage)
    if record.keys() <= _TYPES[Usage].keys():
        return usage
    read = count("cache_read_input_tokens", "cacheReadInputTokens")
    written = count("cache_creation_input_tokens", "cacheWriteInputTokens")
    # Gateways copy Anthropic's cache counts beside a `prompt_tokens` that includes them.
    apart = bool(read or written) and "prompt_tokens" not in record
    call = Usage.of_call(
        count("input_tokens", "prompt_tokens", "inputTokens", "promptTokenCount", "prompt_token_count"),
        count("output_tokens", "completion_tokens", "outputTokens", "candidatesTokenCount", "candidates_token_count"),
        read or count("cache_read_tokens", *_CACHED),
        written or count("cache_write_tokens", "input_token_details.cache_creation"),
        cache_apart=apart,
        reasoning_apart=count("thoughtsTokenCount", "thoughts_token_count"),
        total=count("total_tokens", "totalTokens", "totalTokenCount", "total_token_count"),
        model=usage.model,
    )
    call.cost, call.seconds = usage.cost, usage.seconds
    return call


def session_from_record(record: Json) -> Session:
    """A session from a record in our own format. Raises InputError."""
    if not isinstance(record, dict) or "steps" not in record:
        raise InputError("a session is an object with `steps`")
    return session_with(steps_from_records(record["steps"]), record)


def steps_from_records(records: list[Any]) -> list[Step]:
    """Steps from their records in our own format. Raises InputError."""
    if not isinstance(records, list):
        raise InputError("`steps` must be a list")
    if len(records) > SESSION_STEPS.value:
        raise InputError(SESSION_STEPS.refusal)
    return [
        _step(record, f"steps[{index}]")
        for index, record in enumerate(records)
        if not (isinstance(record, dict) and record.get("kind") == "system")
    ]


def session_with(steps: list[Step], record: Json) -> Session:
    """These steps, with the session's fields as the record gives them."""
    fields = {key: value for key in _FIELDS if (value := record.get(key)) is not None}
    fields |= {key: as_id(fields[key]) for key in _IDS if key in fields}
    if not str(fields.get("session")).startswith(TEST_ID):
        fields.pop("given", None)  # Only an evaluation's own run may keep steps from being scored.
    usage = fields.pop("usage", None)
    try:
        session = convert(fields | {"steps": []}, Session)
    except InputError:
        for key in _odd_fields(fields, Session):
            odd = fields.pop(key)
            # To drop either of these would make the run look more complete than its record says.
            if key == "missing" and odd:
                fields[key] = [odd] if odd in get_args(Evidence) else list(get_args(Evidence))
            elif key == "ended_by":
                fields[key] = str(odd)
        session = convert(fields | {"steps": []}, Session)
    session.usage = usage_from(usage) if isinstance(usage, dict) else usage if isinstance(usage, Usage) else None
    session.steps = steps
    session.started, session.ended = zoned(session.started), zoned(session.ended)
    session.session = session.session or HASHED_ID + content_hash(record)
    return session


def _step(record: Any, path: str) -> Step:
    if isinstance(record, dict):
        # Ignoring these would hide a call, or words, from the checks.
        if record.get("tool_calls"):
            raise InputError(f"{path}: write each call as a step of kind `tool`, not under `tool_calls`")
        if "content" in record and "text" not in record and record.get("kind") != "tool":
            raise InputError(f"{path}: write what was said under `text`, not `content`")
        record = {key: value for key, value in record.items() if value is not None}
        if record.get("error") or record.get("is_error"):
            record.setdefault("status", "error")
        if isinstance(passages := record.get("passages"), list):
            record["passages"] = [_passage(passage) for passage in passages]
    step = convert(record, Step, path)
    if step.kind == "tool" and not step.name:
        raise InputError(f"{path}: a tool step needs a `name`")
    if step.unconfirmed:
        step.status = "error"
    step.args = arguments(step.args)
    step.started, step.ended = zoned(step.started), zoned(step.ended)
    return step


def _passage(passage: Any) -> Any:
    if isinstance(passage, dict):
        return passage | {"id": as_id(passage.get("id"))}
    return {"text": passage}
