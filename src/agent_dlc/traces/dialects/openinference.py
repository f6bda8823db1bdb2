"""OpenInference, by Arize."""

from typing import Any

from agent_dlc.traces.dialects import activity, langchain
from agent_dlc.traces.dialects.activity import Activity
from agent_dlc.traces.dialects.content import indexed, moved, value_of
from agent_dlc.traces.dialects.messages import Said, conversation, message, messages_in, request, shown
from agent_dlc.traces.fragment import Fragment, SpanMessage
from agent_dlc.traces.values import Json, parsed

_LINKS = ("EMBEDDING", "RERANKER", "GUARDRAIL", "EVALUATOR", "PROMPT")
_LANGCHAIN, _OPENAI_AGENTS = "openinference.instrumentation.langchain", "openinference.instrumentation.openai_agents"


def read(span: Fragment, messages: list[SpanMessage]) -> Activity | None:
    attributes = span.attributes
    if not (kind := str(attributes.get("openinference.span.kind") or "").upper()):
        return None
    given = value_of(span, "input.value", messages, output=False)
    gave = value_of(span, "output.value", messages, output=True)
    match kind:
        case "AGENT" | "CHAIN":
            return _agent(span, given, gave, outermost=kind == "AGENT")
        case "LLM":
            model = activity.model(_reply(span, messages), lambda: _prompt(span, messages))
            model.traces_calls = span.scope == _OPENAI_AGENTS or _in_graph(span)
            return model
        case "TOOL":
            return _tool(span, given, gave)
        case "RETRIEVER":
            documents = [_without(item, "document.") for item in indexed(attributes, "retrieval.documents")]
            return activity.retrieval(span, span.name, given, documents or gave)
    # LangChain's prompt templates and output parsers have no kind of their own.
    return activity.harmless() if kind in _LINKS or (kind == "UNKNOWN" and span.scope == _LANGCHAIN) else None


def _in_graph(span: Fragment) -> bool:
    return "langgraph_node" in str(span.attributes.get("metadata"))


def _agent(span: Fragment, given: Any, gave: Any, *, outermost: bool) -> Activity:
    # A node of a graph is never the whole turn, even while the graph's own span is still to come.
    if _in_graph(span):
        stopped = span.name == langchain.APPROVAL_NODE and gave is None and not span.dropped
        return langchain.awaiting_approval(given) if stopped else activity.harmless()
    agent = activity.agent(conversation(given, "user"), conversation(gave, "assistant"))
    agent.kind = "agent" if outermost else "chain"
    if replies := _blocks_joined(_listed(span, "llm.output_messages", "assistant")):
        agent.replies, agent.traces_calls = replies, True
    return langchain.graph(agent, given, gave) if span.scope == _LANGCHAIN else agent


def _tool(span: Fragment, given: Any, gave: Any) -> Activity:
    attributes = span.attributes
    name = attributes.get("tool.name") or attributes.get("gen_ai.tool.name")
    if not name and span.name.startswith("handoff"):
        handoff = activity.tool(span, span.name, {"from": given, "to": gave}, gave or "")
        handoff.is_handoff = True
        return handoff
    call_id = attributes.get("tool.id") or attributes.get("tool_call.id")
    tool = langchain.tool(span, name or span.name, activity.python_call(given), gave, call_id)
    if tool.call and tool.call.status == "ok" and shown(gave) is None:
        # A call that stops for approval ends like any other, but with no output.
        tool.may_pause = tool.resumes_unseen = span.scope == _OPENAI_AGENTS
        tool.may_pause |= _in_graph(span)
    return tool


def _prompt(span: Fragment, messages: list[SpanMessage]) -> list[Said]:
    listed = _listed(span, "llm.input_messages", "user")
    if any(said.text for said in listed):
        return listed
    return conversation(span.attributes.get("input.value"), "user") or moved(messages, output=False)


def _reply(span: Fragment, messages: list[SpanMessage]) -> list[Said]:
    listed = _listed(span, "llm.output_messages", "assistant")
    if any(said.text for said in listed):
        return listed
    # `output.value` is the provider's whole response. In the split layout the words may lie beside it.
    values = [shown(span.attributes.get("output.value")), *(shown(m.content) for m in messages if m.output)]
    values = [_response(value) for value in values if value is not None]
    if span.attributes.get("output.mime_type") == "application/json" and any(map(_is_broken, values)):
        # What is left of a response that was cut is not the model's words.
        values = []
    found = [Said("assistant", value) for value in values if isinstance(value, str)]
    for value in values:
        if not found and isinstance(value, dict):
            found = messages_in(value, "assistant") or messages_in(value.get("output"), "assistant")
    if requests := [call for said in listed for call in said.requests]:
        text = "\n".join(said.text for said in found if said.text)
        return [Said("assistant", text if values else None, requests)]
    return found[-1:] if all(not said.requests for said in found) else found


def _is_broken(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(('{"', '[{"')) and parsed(value) is value


def _response(value: Any) -> Any:
    """OpenAI Agents puts a Chat Completions message, or a streamed response, in a list. Other lists are words."""
    held = parsed(value)
    if isinstance(held, list) and held and all(isinstance(item, dict) for item in held):
        if all(item.get("object") == "response" and isinstance(item.get("output"), list) for item in held):
            return {"output": [part for item in held for part in item["output"]]}
        if all("role" in item for item in held):
            return {"messages": held}
    return held if isinstance(held, dict) else value


def _listed(span: Fragment, prefix: str, role: str) -> list[Said]:
    messages = []
    for flat in indexed(span.attributes, prefix):
        item = _without(flat, "message.")
        content = item.get("content")
        if content is None:
            content = [_without(part, "message_content.") for part in indexed(item, "contents")]
            content = [part for part in content if part.get("type", "text") == "text"]
            content += [part.get("") for part in indexed(item, "content")]
        said = message(item | {"content": content}, role)
        calls = (_without(_without(call, "tool_call."), "function.") for call in indexed(item, "tool_calls"))
        said.requests = [request(call) for call in calls]
        messages.append(said)
    return messages


def _blocks_joined(blocks: list[Said]) -> list[Activity]:
    """The Claude Agent SDK writes each block as a message. Words that do not end the turn go with the next call."""
    replies, held = [], []
    for block in blocks:
        if block.role == "assistant":
            held.append(block)
        if block.requests:
            replies.append(activity.model(held))
            held = []
    return [*replies, activity.model(held)] if held else replies


def _without(item: Json, prefix: str) -> Json:
    return {key.removeprefix(prefix): value for key, value in item.items()}
