"""Messages as instrumentation writes them: the GenAI conventions, OpenAI, Anthropic, Converse, Gemini."""

import re
from typing import Any, NamedTuple

import msgspec

from agent_dlc.traces import calls
from agent_dlc.traces.blocks import NOT_CALLS, ToolResult, unwrap
from agent_dlc.traces.session import Step
from agent_dlc.traces.values import Json, parsed

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "aimessagechunk": "assistant"}
_TYPES = ("human", "ai", "tool", "system", "AIMessageChunk", "function_call", "function_call_output", "reasoning")
_HOLDERS = ("inputs", "outputs", "messages", "contents", "choices", "generations", "message")
_WORDS = ("input", "question", "query", "prompt", "task", "output", "answer", "result", "response", "text")
_MEDIA = NOT_CALLS | {"blob", "uri", "inline_data", "file_data", "thought_signature", "mcp_list_tools"}
_MEDIA |= {
    "binary",
    "image-url",
    "audio-url",
    "video-url",
    "document-url",
    "interrupt_response",
    "mcp_approval_response",
}
_HOSTED = ("server_tool_call", "server_tool_use", "mcp_tool_use", "mcp_call", "mcp_approval_request")
# The instrumentation of OpenAI Agents writes a reply that has no words as Python objects.
_OBJECT = re.compile(r"\bResponse(Function\w+|\w+ToolCall|ReasoningItem)\(")
_OBJECT_CALL = re.compile(r"call_id='([^']*)', name='([^']*)'")


class Request(NamedTuple):
    """A call that a model issued. With neither id nor name, it stands for one or more that were not recorded."""

    id: str | None = None
    name: str | None = None
    args: Any = None


class Said(msgspec.Struct):
    role: str
    text: str | None = None
    requests: list[Request] = []
    results: list[ToolResult] = []
    hosted: list[tuple[str | None, Step]] = []
    """The calls that the model's provider took on itself, each after its id."""

    @property
    def is_question(self) -> bool:
        return self.role == "user" and not self.results


def shown(value: Any) -> Any:
    return None if value in ("[REDACTED]", "__REDACTED__") else value


def question_in(messages: list[Said]) -> str | None:
    return next((said.text for said in reversed(messages) if said.is_question), None)


def conversation(value: Any, role: str) -> list[Said]:
    """The messages in a value, however it is wrapped. Anything else is one message of this role."""
    if shown(value) is None:
        return []
    inner = parsed(value)
    if found := messages_in(inner, role):
        return found
    if isinstance(inner, list) and inner and all(isinstance(part, dict) for part in inner):
        said = message({"content": inner}, role)
        if Request() not in said.requests:
            return [said]
    if isinstance(inner, dict):
        keys = _WORDS[:5] if role == "user" else _WORDS[5:]
        value = next((inner[key] for key in keys if isinstance(inner.get(key), str)), value)
    elif isinstance(inner, str):
        value = inner
    return [Said(role, shown(value) if isinstance(value, str) else msgspec.json.encode(value).decode())]


def messages_in(value: Any, role: str) -> list[Said]:
    if isinstance(value, list):
        if len(value) == 2 and value[0] in ("user", "human", "assistant", "ai", "system"):
            return [message({"role": value[0], "content": value[1]}, role)]
        return [said for item in value for said in messages_in(item, role)]
    if not isinstance(value, dict):
        return []
    for key in ("kwargs", "data"):
        if ("lc" in value or value.get("type") in _TYPES) and isinstance(value.get(key), dict):
            return [message({"type": value.get("type")} | value[key], role)] if "content" in value[key] else []
    if value.get("type") in _TYPES + _HOSTED or (
        "role" in value and not value.keys().isdisjoint(("content", "parts", "tool_calls"))
    ):
        return [message(value, role)]
    if isinstance(words := value.get("messages"), str):
        return [Said(role, words)]
    return next((found for key in _HOLDERS if key in value and (found := messages_in(value[key], role))), [])


def message(value: Json, role: str) -> Said:
    kind = value.get("type")
    role = str(value.get("role") or (kind if kind in _TYPES else role)).lower()
    said = Said(_ROLES.get(role, role), "")
    content = value.get("parts", value.get("content"))
    if role == "tool" and "parts" not in value:
        failed = value["status"] == "error" if "status" in value else None
        said.results = [ToolResult(value.get("tool_call_id", value.get("id")), unwrap(content), failed)]
        return said
    if role.startswith("function_call") or kind in _HOSTED:
        content = value
    texts = [_read_part(part, said) for part in (content if isinstance(content, list) else [content]) if part]
    said.text = None if any(shown(text) is None for text in texts) else "\n".join(filter(None, texts))
    # LangChain has each call both in the content and in this list.
    if isinstance(listed := parsed(value.get("tool_calls")), list) and listed:
        said.requests = [request(call) for call in listed if isinstance(call, dict)]
    return said


def request(call: Json) -> Request:
    if isinstance(function := call.get("function"), dict):
        call = call | function
    call_id, name = call.get("call_id") or call.get("id") or call.get("toolUseId"), call.get("name")
    args = next((call[key] for key in ("arguments", "args", "input") if key in call), None)
    return Request(str(call_id) if call_id else None, str(name) if name else None, args)


def _read_hosted(part: Json, kind: str, said: Said) -> None:
    details = part.get("server_tool_call")
    call_id, name, args = request(part)
    if isinstance(details, dict):
        # A call to an MCP server may be named "mcp", with the tool's own name among its details.
        name = details.get("name") or details.get("tool_name") or name or details.get("type")
        args = details.get("arguments", {key: value for key, value in details.items() if key != "type"})
    elif str(name).startswith("mcp_server") and isinstance(inner := parsed(args), dict):
        if inner.get("action") == "list_tools":
            return
        name, args = inner.get("tool_name"), inner.get("tool_args")
    if not isinstance(name, str) or name.partition(":")[0] in ("", "mcp", "mcp_server"):
        said.requests.append(Request())
        return
    call = calls.issued(name, args)
    outcome = part | details if isinstance(details, dict) else part
    if "mcp_approval_request" in (kind, outcome.get("type")):
        calls.decline(call)
    elif outcome.get("error") or outcome.get("status") == "failed":
        calls.settle(call, outcome.get("error"), failed=True)
    elif "output" in part:
        calls.settle(call, part["output"], failed=False)
    said.hosted.append((call_id, call))


def _add_result(result: ToolResult, said: Said) -> None:
    call = next((call for call_id, call in said.hosted if call_id == result.call_id and call.unconfirmed), None)
    if call is None:
        said.results.append(result)
    elif result.value is not None:
        inner = result.value if isinstance(result.value, dict) else {}
        failed = inner.get("error") or inner.get("status") == "failed" or str(inner.get("type")).endswith("error")
        calls.settle(call, result.value, failed=True if failed else result.failed)


def _read_part(part: Any, said: Said) -> str | None:
    """Gives the part's words (None if they were not captured), and adds its calls and results to the message."""
    if not isinstance(part, dict):
        if _OBJECT.match(text := str(part)):
            named = [Request(*call) for call in _OBJECT_CALL.findall(text)]
            others = sum(kind != "ReasoningItem" for kind in _OBJECT.findall(text)) - len(named)
            said.requests += named + [Request()] * others
            return ""
        return text
    part = {key: value for key, value in part.items() if value is not None}
    kind = str(part.get("type") or "")
    call = part.get("toolUse") or part.get("function_call")
    result = part.get("toolResult") or part.get("function_response")
    if kind in _HOSTED or (kind == "tool_call" and part.get("builtin")):
        _read_hosted(part, kind, said)
    elif isinstance(call, dict) or kind.endswith(("tool_call", "tool_use", "function_call")):
        said.requests.append(request(call if isinstance(call, dict) else part))
    elif isinstance(result, dict) or kind.endswith(("call_response", "tool_result", "call_output")):
        result = result if isinstance(result, dict) else part
        call_id = next((result[key] for key in ("call_id", "tool_use_id", "toolUseId", "id") if key in result), None)
        value = next((result[key] for key in (kind, "response", "result", "output", "content") if key in result), None)
        failed = result["status"] == "error" if "status" in result else result.get("is_error")
        _add_result(ToolResult(call_id, unwrap(value), failed), said)
    elif part.get("thought") or kind in _MEDIA or kind.startswith("reasoning"):
        pass
    elif kind.endswith("text") or kind == "refusal" or (not kind and "text" in part):
        words = part.get("text", part.get("content", part.get("refusal")))
        return _read_part(words, said) if isinstance(words, str) else None
    elif kind or _MEDIA.isdisjoint(part):
        said.requests.append(Request())
    return ""
