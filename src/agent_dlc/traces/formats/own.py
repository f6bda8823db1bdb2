"""Our own format: `{"steps": [...]}`. Its other fields serve the chat formats too."""

from typing import Any

from agent_dlc.errors import InputError
from agent_dlc.runtime.hashing import content_hash
from agent_dlc.runtime.limits import SESSION_STEPS
from agent_dlc.traces.session import HASHED_ID, Session, Step
from agent_dlc.traces.values import Json, arguments, as_id, convert, zoned

_FIELDS = tuple(field for field in Session.__struct_fields__ if field != "steps")
_IDS = ("session", "example", "user", "intent", "agent_version")
_USAGE_ALIASES = {"prompt_tokens": "input_tokens", "completion_tokens": "output_tokens"}


def read(record: Json) -> list[Session] | None:
    # A chat log may have a count under `steps`.
    if "steps" not in record or ("messages" in record and not isinstance(record["steps"], list)):
        return None
    return [session_from_record(record)]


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
    if isinstance(usage := fields.get("usage"), dict):
        fields["usage"] = {ours: usage[alias] for alias, ours in _USAGE_ALIASES.items() if alias in usage} | usage
    session = convert(fields | {"steps": []}, Session)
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
