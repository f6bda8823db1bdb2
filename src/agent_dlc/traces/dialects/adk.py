"""Google's Agent Development Kit. With capture turned off, it writes `{}` for all content."""

from typing import Any

from agent_dlc.traces.dialects import activity
from agent_dlc.traces.dialects.activity import Activity
from agent_dlc.traces.dialects.messages import message, messages_in
from agent_dlc.traces.fragment import Fragment, SpanMessage
from agent_dlc.traces.values import Json, parsed

_PREFIX = "gcp.vertex.agent."


def read(span: Fragment, messages: list[SpanMessage]) -> Activity | None:
    attributes = span.attributes
    if f"{_PREFIX}tool_call_args" in attributes:
        name = str(attributes.get("gen_ai.tool.name") or span.name.partition(" ")[2] or span.name)
        # Calls issued together get one more span, which repeats their results.
        if name.startswith("(merged"):
            return Activity(kind="link")
        args, result = _held(span, "tool_call_args"), _held(span, "tool_response")
        failed = bool(result.get("error")) or result.get("status") == "error"
        known = bool(args or result)
        given = attributes[f"{_PREFIX}tool_call_args"] if known else None
        return activity.tool(span, name, given, _result(result), failed=failed)
    if f"{_PREFIX}llm_request" in attributes and attributes.get("gen_ai.operation.name") != "execute_tool":
        content = _held(span, "llm_response").get("content")
        reply = [message(content, "assistant")] if isinstance(content, dict) else []
        return activity.model(reply, lambda: messages_in(_held(span, "llm_request"), "user"))
    if span.scope == "gcp.vertex.agent" and span.name.startswith(("invocation", "agent_run")):
        return Activity(kind="agent")
    return None


def _held(span: Fragment, key: str) -> Json:
    value = parsed(span.attributes.get(_PREFIX + key))
    return value if isinstance(value, dict) else {}


def _result(response: Json) -> Any:
    """A value that is no object is put under `result`."""
    return response["result"] if response.keys() == {"result"} else response or None
