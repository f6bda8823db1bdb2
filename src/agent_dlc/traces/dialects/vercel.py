"""The spans of Vercel's AI SDK, translated to the GenAI conventions."""

from typing import Any

from agent_dlc.traces.values import Json, parsed

_CALLS = ("ai.generateText", "ai.streamText", "ai.generateObject", "ai.streamObject")
_USAGE = {
    "gen_ai.usage.input_tokens": ("ai.usage.inputTokens", "ai.usage.promptTokens"),
    "gen_ai.usage.output_tokens": ("ai.usage.outputTokens", "ai.usage.completionTokens"),
    "gen_ai.usage.cache_read.input_tokens": (
        "ai.usage.inputTokenDetails.cacheReadTokens",
        "ai.usage.cachedInputTokens",
    ),
    "gen_ai.usage.cache_creation.input_tokens": ("ai.usage.inputTokenDetails.cacheWriteTokens",),
}


def parts(attributes: Json) -> tuple[str, Any, Any, Json] | None:
    """A span's kind, input, output and further attributes. None for an operation that we do not know."""
    operation = str(attributes["ai.operationId"])
    words = attributes.get("ai.response.text", attributes.get("ai.response.object"))
    if operation == "ai.toolCall":
        named = {
            "gen_ai.tool.name": attributes.get("ai.toolCall.name"),
            "gen_ai.tool.call.id": attributes.get("ai.toolCall.id"),
        }
        args = attributes.get("ai.toolCall.args", attributes.get("ai.toolCall.input"))
        return "tool", args, attributes.get("ai.toolCall.result", attributes.get("ai.toolCall.output")), named
    if operation in _CALLS:
        prompt = parsed(attributes.get("ai.prompt"))
        given = (prompt.get("messages") or prompt.get("prompt")) if isinstance(prompt, dict) else None
        gave = None if words is None or attributes.get("ai.response.toolCalls") else [_reply(words, [])]
        return "chain", _messages(given), gave, {}
    if operation.endswith((".doGenerate", ".doStream")):
        more = {
            key: next((attributes[name] for name in names if name in attributes), None) for key, names in _USAGE.items()
        }
        more["gen_ai.request.model"] = attributes.get("ai.model.id")
        more["llm.finish_reason"] = attributes.get("ai.response.finishReason")
        calls = parsed(attributes.get("ai.response.toolCalls", []))
        gave = None if words is None and not calls else [_reply(words, calls if isinstance(calls, list) else [{}])]
        return "model", _messages(parsed(attributes.get("ai.prompt.messages"))), gave, more
    return ("link", None, None, {}) if operation.startswith(("ai.embed", "ai.rerank")) else None


def _reply(words: Any, calls: list[Any]) -> Json:
    listed = [_part((call if isinstance(call, dict) else {}) | {"type": "tool-call"}) for call in calls]
    return {"role": "assistant", "parts": [{"type": "text", "content": words or ""}, *listed]}


def _messages(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    return [
        {"role": one.get("role"), "parts": [part for part in map(_part, one["content"]) if part]}
        if isinstance(one, dict) and isinstance(one.get("content"), list)
        else one
        for one in value
    ]


def _part(part: Any) -> Any:
    match part:
        case {"type": "tool-call"}:
            args = part.get("input", part.get("args"))
            kind = "server_tool_call" if part.get("providerExecuted") else "tool_call"
            return {"type": kind, "id": part.get("toolCallId"), "name": part.get("toolName"), "arguments": args}
        case {"type": "tool-result"}:
            result, failed = part.get("output", part.get("result")), bool(part.get("isError"))
            if isinstance(result, dict) and "output" in part:
                kind = str(result.get("type"))
                failed = kind.startswith("error")
                result = "Tool execution was not approved." if kind == "execution-denied" else result.get("value")
            return {"type": "tool_call_response", "id": part.get("toolCallId"), "response": result, "is_error": failed}
        case {"type": "tool-approval-request" | "tool-approval-response"}:
            return None
    return part
