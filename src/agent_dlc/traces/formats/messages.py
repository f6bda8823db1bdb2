"""OpenAI Responses items, LangChain messages and Gemini contents, rewritten as chat messages."""

from typing import Any

from agent_dlc.traces.values import Json, arguments

UNKNOWN: Json = {"role": "assistant", "unread": True}
"""Stands for an item that we cannot read, which may hold a call or words."""

_LANGCHAIN = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool", "function": "function"}
_CALLS = frozenset({"function_call", "custom_tool_call", "local_shell_call", "shell_call", "computer_call"})
_CALLS |= {"apply_patch_call"}
_HOSTED = frozenset({"web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call"})
_HOSTED |= {"mcp_call"}
_HARMLESS = frozenset({"reasoning", "mcp_list_tools", "mcp_approval_response", "ghost_snapshot", "remove"})
_CODEX = frozenset({"response_item", "session_meta", "event_msg", "turn_context", "compacted"})
_ITEMS = _CALLS | _HOSTED | {f"{kind}_output" for kind in _CALLS} | {"mcp_approval_request"}
_CODEX_CONTEXT = ("<environment_context>", "<user_instructions>", "# AGENTS.md instructions")


def is_entry(entry: Json) -> bool:
    if "role" in entry:
        return True
    if not isinstance(kind := entry.get("type"), str):
        return False
    if kind in _LANGCHAIN:
        return "data" in entry or ("content" in entry and "additional_kwargs" in entry) or kind in ("human", "ai")
    if kind == "constructor":
        return "lc" in entry and "Message" in str(entry.get("id"))
    return kind in _ITEMS or (kind in _CODEX and "payload" in entry)


def as_chat(entries: list[Any]) -> list[Any]:
    if all(isinstance(one, dict) and "role" in one and "parts" not in one for one in entries):
        return entries
    items = [item for entry in entries for item in _unwrapped(entry)]
    answers = [item for item in items if isinstance(item, dict) and item.get("approval_request_id")]
    ran = {str(item["approval_request_id"]) for item in answers if item.get("type") == "mcp_call"}
    approved = {str(item["approval_request_id"]) for item in answers if item.get("approve") is True}
    chat: list[Any] = []
    for item in items:
        kind = str(item.get("type", "")) if isinstance(item, dict) else ""
        if kind in _CALLS:
            _issue(chat, item)
        elif kind == "mcp_approval_request":
            if str(item.get("id")) not in ran:
                chat.append({"role": "assistant", "tool_calls": [_call(item)]})
                if str(item.get("id")) not in approved:
                    chat.append({"role": "tool", "tool_call_id": item.get("id"), "status": "blocked"})
        elif kind not in _HARMLESS:
            chat += _messages(item, kind) if isinstance(item, dict) else [item]
    return chat


def codex_fields(entries: list[Json]) -> Json:
    """The session's fields that a Codex log records. Its token counts are running totals."""
    fields: Json = {}
    for entry in entries:
        match entry:
            case {"type": "session_meta", "payload": {"id": str(name)}}:
                fields.setdefault("session", name)
            case {"type": "event_msg", "payload": {"info": {"total_token_usage": dict(used)}}}:
                fields["usage"] = used
    return fields


def _unwrapped(entry: Any) -> list[Any]:
    match entry:
        case {"type": "response_item", "payload": {"role": "user", "content": [{"text": str(text)}, *_]}} if (
            text.startswith(_CODEX_CONTEXT)
        ):
            return []
        case {"type": str(kind), "payload": payload} if kind in _CODEX:
            return [payload] if kind == "response_item" else []
        case {"type": "constructor", "id": [*_, str(name)], "kwargs": dict(fields)}:
            return [fields | {"type": name}]
        case {"type": str(kind), "data": dict(fields)} if "content" in fields:
            return [fields | {"type": kind}]
    return [entry]


def _issue(chat: list[Any], item: Json) -> None:
    """Calls that follow a reply, or each other, with no result between them were issued together."""
    last = chat[-1] if chat and isinstance(chat[-1], dict) else {}
    if last.get("role") == "assistant" and isinstance(calls := last.get("tool_calls") or [], list):
        chat[-1] = last | {"tool_calls": [*calls, _call(item)]}
    else:
        chat.append({"role": "assistant", "tool_calls": [_call(item)]})


def _call(item: Json) -> Json:
    args = next((item[key] for key in ("arguments", "action", "operation") if item.get(key) is not None), None)
    if args is None:
        args = {key: item[key] for key in ("input", "code", "queries") if item.get(key) is not None} or None
    name = item.get("name") or item["type"].removesuffix("_call")
    return {"id": item.get("call_id") or item.get("id"), "name": name, "arguments": args}


def _messages(item: Json, kind: str) -> list[Json]:
    if kind in _HOSTED:
        call = _call(item)
        result = next((item[key] for key in ("error", "output", "outputs", "results") if item.get(key)), None)
        status = "error" if item.get("error") else item.get("status") or ("unknown" if result is None else "ok")
        answer = {"role": "tool", "tool_call_id": call["id"], "content": result, "status": status}
        return [{"role": "assistant", "tool_calls": [call]}, answer]
    if kind in _ITEMS:
        answer = {"role": "tool", "tool_call_id": item.get("call_id") or item.get("id"), "content": item.get("output")}
        return [answer | {"status": item.get("status")}]
    if role := _LANGCHAIN.get(kind.removesuffix("Chunk").removesuffix("Message").lower()):
        return [item | {"role": role}]
    parts = item.get("parts")
    if isinstance(parts, list) and not item.get("content") and not any(_is_typed(part) for part in parts):
        return _gemini(item.get("role"), parts)
    return [item if "role" in item else UNKNOWN]


def _is_typed(part: Any) -> bool:
    return isinstance(part, dict) and "type" in part


def _gemini(role: Any, parts: list[Any]) -> list[Json]:
    blocks = [block for part in parts for block in _blocks(part)]
    return [
        {
            "role": {"model": "assistant", "assistant": "assistant", "system": "system"}.get(str(role), "user"),
            "content": blocks,
        }
    ]


def _blocks(part: Any) -> list[Any]:
    if not isinstance(part, dict):
        return [part]
    match {key.replace("_", "").lower(): value for key, value in part.items() if value is not None}:
        case {"functioncall": dict(call)}:
            return [
                {"type": "tool_use", "id": call.get("id"), "name": call.get("name"), "input": call.get("args") or {}}
            ]
        case {"functionresponse": dict(answer)}:
            value = arguments(answer.get("response"))
            failed = isinstance(value, dict) and bool(value.get("error"))
            result = {"type": "tool_result", "tool_use_id": answer.get("id"), "name": answer.get("name")}
            if answer.get("willContinue") or answer.get("will_continue"):
                result["status"] = "in_progress"
            return [result | {"content": value, "is_error": failed}]
        case {"executablecode": dict(code)}:
            return [{"type": "tool_use", "name": "code_execution", "input": code}]
        case {"codeexecutionresult": dict(ran)}:
            failed = ran.get("outcome") != "OUTCOME_OK"
            return [{"type": "tool_result", "name": "code_execution", "content": ran.get("output"), "is_error": failed}]
        case {"thought": True} | {"inlinedata": _} | {"filedata": _}:
            return []
        case {"text": str(text)}:
            return [text]
        case rest:
            return [{"type": "unknown"}] if rest.keys() - {"thoughtsignature"} else []
