"""Bedrock's model invocation logs. A record is one call, with all that was said before it, and is a fragment."""

import re
from datetime import datetime
from typing import Any

import msgspec

from agent_dlc.errors import InputError
from agent_dlc.runtime.hashing import content_hash
from agent_dlc.traces.blocks import read_content
from agent_dlc.traces.formats.chat import session_of
from agent_dlc.traces.fragment import Fragment, SpanMessage
from agent_dlc.traces.values import Json, convert, zoned

SCOPE = "bedrock.invocation"
UNNAMED = "bedrock-"
"""Starts the id of a conversation that its caller did not name."""

_NOT_CONVERSATION = re.compile(r"embed|rerank")
_SESSION = ("sessionid", "session", "conversationid", "threadid")
_FIELDS = {"user": ("userid", "user"), "intent": ("intent",), "agent_version": ("agentversion",)}


class _Input(msgspec.Struct, rename="camel"):
    input_body_json: Any = None
    input_token_count: int | None = None
    cache_read_input_token_count: int | None = None
    cache_write_input_token_count: int | None = None


class _Output(msgspec.Struct, rename="camel"):
    output_body_json: Any = None
    output_token_count: int | None = None


class _InvocationRecord(msgspec.Struct, rename="camel"):
    timestamp: datetime
    request_id: str
    model_id: str = ""
    error_code: str | None = None
    request_metadata: Json | None = None
    input: _Input | None = None
    output: _Output | None = None


def read(record: Json) -> list[Fragment] | None:
    if record.get("schemaType") != "ModelInvocationLog":
        return None
    call = convert(record, _InvocationRecord)
    tags = {re.sub(r"[\W_]", "", key).lower(): str(tag) for key, tag in (call.request_metadata or {}).items() if tag}
    if tags.get("dlc") == "judge" or _NOT_CONVERSATION.search(call.model_id):
        return []
    if not 1970 < call.timestamp.year < 2262:
        raise InputError("a time is out of range")
    sent, received = call.input or _Input(), call.output or _Output()
    history, reply = _history(sent.input_body_json), _reply(received.output_body_json)
    # Validated here, so that a broken message loses only this record and not its whole conversation.
    session_of([*history, *reply], {"session": call.request_id})
    name = _first(tags, _SESSION)
    # Calls that can be one conversation share a trace. Each offers its own id, and the first one's is taken.
    opening = gist(history[0]) if history else call.request_id
    facts = {field: _first(tags, keys) for field, keys in _FIELDS.items()} | {
        "named": bool(name),
        "model": call.model_id,
        "input_tokens": sent.input_token_count,
        "output_tokens": received.output_token_count,
        "cache_read_tokens": sent.cache_read_input_token_count,
        "cache_write_tokens": sent.cache_write_input_token_count,
    }
    fragment = Fragment(
        trace=UNNAMED + content_hash([name] if name else [opening, facts["user"]]),
        span=call.request_id,
        session=name or UNNAMED + call.request_id,
        time=round((zoned(call.timestamp) or call.timestamp).timestamp() * 1000) * 10**6,
        scope=SCOPE,
        error=call.error_code or None,
        attributes={key: value for key, value in facts.items() if value is not None},
        messages=[SpanMessage(side is reply, one["role"], one) for side in (history, reply) for one in side],
    )
    return [fragment.identified()]


def gist(message: Json) -> str:
    """A message's fingerprint. It is the same when the message is sent back with cache points or shortened results."""
    content = read_content(message.get("content"))
    calls = [(call_id, step.name, step.args) for call_id, step in content.calls]
    answered = [message.get("tool_call_id"), *(result.call_id for result in content.results)]
    words = "".join((content.text or "").split())
    return content_hash([message["role"], words, calls, message.get("tool_calls") or None, answered])


def _first(tags: dict[str, str], keys: tuple[str, ...]) -> str | None:
    return next((tags[key] for key in keys if key in tags), None)


def _history(body: Any) -> list[Json]:
    """Empty if the body was moved to S3, was not logged, or is a bare prompt."""
    messages = convert(body.get("messages") or [], list[Json], "messages") if isinstance(body, dict) else []
    return [message for message in messages if message.get("role") not in ("system", "developer")]


def _reply(body: Any) -> list[Json]:
    match body:
        case {"output": {"message": dict(message)}} | {"choices": [{"message": dict(message)}]}:
            return [message | {"role": "assistant"}]
        case {"content": list(blocks)}:
            return [{"role": "assistant", "content": blocks}]
        case list(chunks) if blocks := _streamed(chunks):
            return [{"role": "assistant", "content": blocks}]
    return []


def _streamed(chunks: list[Any]) -> list[Json]:
    """The blocks of a streamed reply, in Anthropic's events or Converse's."""
    calls: dict[int, Json] = {}
    parts: dict[int, list[str]] = {}
    for chunk in chunks:
        match chunk:
            case {"index": int(at), "content_block": {"id": call_id, "name": name}}:
                calls[at] = {"type": "tool_use", "id": call_id, "name": name}
            case {"contentBlockStart": {"contentBlockIndex": int(at), "start": {"toolUse": dict(use)}}}:
                calls[at] = {"type": "tool_use", "id": use.get("toolUseId"), "name": use.get("name")}
            case {"index": int(at), "delta": delta} | {
                "contentBlockDelta": {"contentBlockIndex": int(at), "delta": delta}
            }:
                match delta:
                    case {"text": str(part)} | {"partial_json": str(part)} | {"toolUse": {"input": str(part)}}:
                        parts.setdefault(at, []).append(part)
    texts = {at: "".join(parts.get(at, ())) for at in sorted(calls.keys() | parts.keys())}
    return [calls[at] | {"input": text} if at in calls else {"text": text} for at, text in texts.items()]
