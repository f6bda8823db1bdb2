"""Spans of Strands Agents, with their content in events (unified layout) or in content records (split)."""

from typing import Any

from agent_dlc.errors import InputError
from agent_dlc.traces.blocks import Content, read_content, unwrap
from agent_dlc.traces.dialects import activity, genai
from agent_dlc.traces.dialects.activity import Activity
from agent_dlc.traces.dialects.content import attribute
from agent_dlc.traces.dialects.messages import Request, shown
from agent_dlc.traces.fragment import Fragment, SpanMessage
from agent_dlc.traces.values import parsed


def read(span: Fragment, messages: list[SpanMessage]) -> Activity | None:
    attributes = span.attributes
    system = attributes.get("gen_ai.system") or attributes.get("gen_ai.provider.name")
    if system != "strands-agents" and not span.scope.startswith("strands"):
        return None
    match attributes.get("gen_ai.operation.name") or span.name.partition(" ")[0]:
        case "invoke_agent" | "invoke_graph" | "invoke_swarm":
            if _is_semconv(span, messages):
                agent = activity.agent(genai.given(span, messages), genai.gave(span, messages))
                return Activity(kind="agent", question=agent.question, said=_answer(agent.said), traces_calls=True)
            question = _content(_input(span, messages, "user"))
            answer = _answer(_output(span, messages))
            asked = (question.text or "") if question else None
            return Activity(kind="agent", question=asked, said=answer, traces_calls=True)
        case "chat":
            if _is_semconv(span, messages):
                return activity.model(genai.gave(span, messages))
            if (reply := _content(_output(span, messages))) is None:
                return Activity(kind="model")
            requests = [Request(str(call_id), call.name) for call_id, call in reply.calls]
            return Activity(kind="model", said=reply.text or "", asked_for=requests)
        case "execute_tool":
            return _tool(span, messages)
        case "execute_event_loop_cycle":
            return Activity(kind="cycle")
    return None


def _tool(span: Fragment, messages: list[SpanMessage]) -> Activity | None:
    attributes = span.attributes
    name = attributes.get("gen_ai.tool.name") or span.name.partition(" ")[2]
    if not name:
        return None
    if _is_semconv(span, messages):
        return genai.tool(span, name, messages)
    args = attributes.get("gen_ai.tool.call.arguments", _input(span, messages, "tool"))
    result = attributes.get("gen_ai.tool.call.result", _output(span, messages))
    # Older releases leave the span's own status OK when the tool fails.
    return activity.tool(span, name, args, result, failed=attributes.get("gen_ai.tool.status") == "error")


def _is_semconv(span: Fragment, messages: list[SpanMessage]) -> bool:
    """Whether it opted in to the GenAI conventions. Its own replies reach a content record as objects."""
    if attribute(span, "gen_ai.input.messages") or attribute(span, "gen_ai.output.messages"):
        return True
    return bool(messages) and not any(isinstance(message.content, dict) for message in messages)


def _input(span: Fragment, messages: list[SpanMessage], role: str) -> Any:
    """The last input of this role: earlier ones are history."""
    found = [message.content for message in messages if not message.output and message.role == role]
    found += [event.attributes for event in span.events if event.name == f"gen_ai.{role}.message"]
    if not found:
        return None
    return shown(found[-1].get("content") if isinstance(found[-1], dict) else found[-1])


def _output(span: Fragment, messages: list[SpanMessage]) -> Any:
    """The new reply, which is under `message`. An output under `content` is an earlier one."""
    found = [message.content for message in messages if message.output]
    found += [event.attributes for event in span.events if event.name == "gen_ai.choice"]
    replies = [content["message"] for content in found if isinstance(content, dict) and "message" in content]
    return shown(replies[-1]) if replies else None


def _content(value: Any) -> Content | None:
    """Converse blocks written as a JSON string, or plain text."""
    if value is None:
        return None
    blocks = parsed(value)
    try:
        content = read_content(blocks if isinstance(blocks, list) else value)
    except InputError:
        return None
    return None if content.unknown or content.text != shown(content.text) else content


def _answer(value: Any) -> str | None:
    """An agent's answer is plain text, even when it looks like JSON. Strands ends it with a line break."""
    blocks = parsed(value)
    text = unwrap(blocks) if isinstance(blocks, list) else None
    if isinstance(text, str):
        return text
    return value.removesuffix("\n") if isinstance(value, str) else None
