"""The OpenTelemetry GenAI conventions: current (lists of messages) and old (events, or numbered attributes)."""

from typing import Any

from agent_dlc.traces.dialects import activity
from agent_dlc.traces.dialects.activity import Activity
from agent_dlc.traces.dialects.content import attribute, indexed, moved, value_of
from agent_dlc.traces.dialects.messages import Said, conversation, message, request
from agent_dlc.traces.fragment import Fragment, SpanMessage
from agent_dlc.traces.values import Json, parsed

_MODELS = ("chat", "text_completion", "generate_content", "completion")
_LINKS = ("unknown", "embeddings", "embedding", "rerank", "guardrail_check", "execute_task")


def read(span: Fragment, messages: list[SpanMessage]) -> Activity | None:
    attributes = span.attributes
    name = attributes.get("gen_ai.tool.name")
    operation = attributes.get("gen_ai.operation.name") or attributes.get("llm.request.type")
    if operation in ("invoke_agent", "invoke_workflow"):
        return activity.agent(given(span, messages), gave(span, messages))
    if operation in _MODELS or (not operation and not name and "gen_ai.request.model" in attributes):
        return activity.model(gave(span, messages), lambda: given(span, messages))
    if operation == "execute_tool" or (name and not operation):
        name = name or span.name.removeprefix("execute_tool").strip()
        return tool(span, name, messages) if name else None
    if operation == "retrieval":
        name = attributes.get("gen_ai.data_source.id") or span.name.removeprefix("retrieval ") or operation
        query = value_of(span, "gen_ai.retrieval.query.text", messages, output=False)
        return activity.retrieval(span, name, query, attribute(span, "gen_ai.retrieval.documents"))
    if operation == "agent_handoff":
        return Activity(kind="handoff", is_handoff=True)
    if operation == "create_agent":
        return Activity(kind="link", housekeeping=True)
    return Activity(kind="link") if operation in _LINKS and not name else None


def tool(span: Fragment, name: Any, messages: list[SpanMessage]) -> Activity:
    args, result = attribute(span, "gen_ai.tool.call.arguments"), attribute(span, "gen_ai.tool.call.result")
    if args is None:
        args = next((call.args for said in given(span, messages) for call in said.requests), None)
    if result is None:
        result = next((done.value for said in gave(span, messages) for done in said.results), None)
    return activity.tool(span, name, args, result, failed=span.attributes.get("gen_ai.tool.status") == "error")


def given(span: Fragment, messages: list[SpanMessage]) -> list[Said]:
    if (value := attribute(span, "gen_ai.input.messages") or attribute(span, "gen_ai.prompt")) is not None:
        return conversation(value, "user")
    events = [
        message(event.attributes | {"role": event.name.split(".")[1]}, "user")
        for event in span.events
        if event.name in ("gen_ai.user.message", "gen_ai.tool.message") and "content" in event.attributes
    ]
    prompts = [_numbered(item, "user") for item in indexed(span.attributes, "gen_ai.prompt") if "content" in item]
    return events or prompts or moved(messages, output=False)


def gave(span: Fragment, messages: list[SpanMessage]) -> list[Said]:
    if (value := attribute(span, "gen_ai.output.messages") or attribute(span, "gen_ai.completion")) is not None:
        return conversation(value, "assistant")
    if choices := [event.attributes for event in span.events if event.name == "gen_ai.choice"]:
        return [said for choice in choices for said in _choice(choice)]
    items = indexed(span.attributes, "gen_ai.completion")
    replies = [_numbered(item, "assistant") for item in items]
    if any("content" in item for item in items):
        return replies
    # A reply of calls alone has no content attribute, but neither has one whose content was not captured.
    captured = bool(messages) or "gen_ai.prompt.0.content" in span.attributes
    for reply in replies:
        reply.text = "" if captured and reply.requests else None
    return replies + moved(messages, output=True)


def _choice(choice: Json) -> list[Said]:
    reply = parsed(choice.get("message"))
    if isinstance(reply, dict) and not reply.keys().isdisjoint(("content", "tool_calls")):
        return [message(reply, "assistant")]
    return conversation(choice.get("message", choice.get("content")), "assistant")


def _numbered(item: Json, role: str) -> Said:
    content = item.get("content")
    blocks = parsed(content)
    is_blocks = isinstance(blocks, list) and blocks and all(isinstance(block, dict) for block in blocks)
    if is_blocks and all("type" in block or block.keys() & {"text", "toolUse", "toolResult"} for block in blocks):
        content = blocks
    said = message(item | {"content": content}, role)
    said.requests = [request(call) for call in indexed(item, "tool_calls")] or said.requests
    return said
