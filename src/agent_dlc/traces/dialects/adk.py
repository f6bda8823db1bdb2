"""Google's Agent Development Kit. With capture turned off, it writes `{}` for all content."""

from collections.abc import Callable
from typing import Any

from agent_dlc.traces.dialects import activity, genai
from agent_dlc.traces.dialects.activity import Activity
from agent_dlc.traces.dialects.messages import Request, Said, message, messages_in
from agent_dlc.traces.fragment import Fragment, SpanMessage
from agent_dlc.traces.values import Json, parsed

_PREFIX = "gcp.vertex.agent."
_OUTPUT_TOOL = "set_model_response"
_NOT_SPECIFIED = "<not specified>"


def read(span: Fragment, messages: list[SpanMessage]) -> Activity | None:
    attributes = span.attributes
    operation = attributes.get("gen_ai.operation.name")
    is_own = span.scope == "gcp.vertex.agent" or f"{_PREFIX}event_id" in attributes
    if f"{_PREFIX}tool_call_args" in attributes or (is_own and operation == "execute_tool"):
        return _tool(span)
    if f"{_PREFIX}llm_request" in attributes and operation != "execute_tool":
        content = _held(span, "llm_response").get("content")
        reply = [message(content, "assistant")] if isinstance(content, dict) else []
        return _model(reply, lambda: messages_in(_held(span, "llm_request"), "user"))
    if is_own and operation == "generate_content":
        return _model(genai.gave(span, messages), lambda: genai.given(span, messages))
    if span.scope == "gcp.vertex.agent" and span.name.startswith(("invocation", "agent_run")):
        return Activity(kind="agent")
    if span.scope == "gcp.vertex.agent" and (found := genai.read(span, messages)):
        found.conversation = attributes.get("gen_ai.conversation.id")
        return found
    return None


def _model(reply: list[Said], heard: Callable[[], list[Said]]) -> Activity:
    # What other agents did reaches the model as messages of the user.
    model = activity.model(
        reply, lambda: [said for said in heard() if not (said.text or "").startswith("For context:")]
    )
    model.asked_for = [request._replace(id=_call_id(request)) for request in model.asked_for]
    model.traces_calls = True
    return model


def _call_id(request: Request) -> str | None:
    if request.name == _OUTPUT_TOOL:
        return _OUTPUT_TOOL
    # Gemini gives a call no id. The message then gets `NAME_INDEX`, and the tool's span another one.
    name, _, index = (request.id or "").rpartition("_")
    return None if name == request.name and index.isdecimal() else request.id


def _tool(span: Fragment) -> Activity:
    attributes = span.attributes
    name = str(attributes.get("gen_ai.tool.name") or span.name.partition(" ")[2] or span.name)
    # Calls issued together get one more span, which repeats their results.
    if name.startswith("(merged"):
        return activity.harmless()
    args = attributes.get("gen_ai.tool.call.arguments")
    # A response is always an object. Anything else was cut, and may have said that the call waits.
    response = parsed(attributes.get("gen_ai.tool.call.result"))
    response = response if isinstance(response, dict) else _held(span, "tool_response")
    if args is None and (response or _held(span, "tool_call_args")):
        args = attributes.get(f"{_PREFIX}tool_call_args")
    error = response.get("error")
    found = activity.tool(span, name, args, _result(response), failed=bool(error) or response.get("status") == "error")
    if found.call_id == _NOT_SPECIFIED:
        found.call_id = None
    if name == _OUTPUT_TOOL:
        return activity.output(_OUTPUT_TOOL, args if isinstance(args, str) else None)
    if str(error).startswith("This tool call requires confirmation"):
        return activity.declined(found, error, paused=True)
    if error == "This tool call is rejected.":
        return activity.declined(found, error)
    found.traces_calls = True
    found.may_pause = not response or response == {"result": _NOT_SPECIFIED}
    return found


def _held(span: Fragment, key: str) -> Json:
    value = parsed(span.attributes.get(_PREFIX + key))
    return value if isinstance(value, dict) else {}


def _result(response: Json) -> Any:
    """A value that is no object is put under `result`. A null stays there, as None means not captured."""
    return response["result"] if response.keys() == {"result"} and response["result"] is not None else response or None
