"""Spans of Strands Agents, with their content in events (unified layout) or in content records (split)."""

import re
from collections.abc import Iterator
from typing import Any

from agent_dlc.errors import InputError
from agent_dlc.traces.blocks import Content, read_content, unwrap
from agent_dlc.traces.dialects import activity, genai
from agent_dlc.traces.dialects.activity import Activity
from agent_dlc.traces.dialects.content import attribute
from agent_dlc.traces.dialects.messages import Request, message, shown
from agent_dlc.traces.fragment import Fragment, SpanMessage
from agent_dlc.traces.values import parsed

_INTERRUPTED = re.compile(r"v1:(?:before_)?tool_call:([^'\"]+):[0-9a-f-]{36}")
"""An interrupt's id holds that of its call."""
_CANCELLED = ("Tool cancelled by hook", "tool cancelled by user", "Tool execution cancelled")
_RAISED = ("Error", "Unknown tool", "Validation failed")


def read(span: Fragment, messages: list[SpanMessage]) -> Activity | None:
    attributes = span.attributes
    system = attributes.get("gen_ai.system") or attributes.get("gen_ai.provider.name")
    if system != "strands-agents" and not span.scope.startswith("strands"):
        return None
    match attributes.get("gen_ai.operation.name") or span.name.partition(" ")[0]:
        case "invoke_agent" | "invoke_graph" | "invoke_swarm":
            return _agent(span, messages)
        case "chat":
            if _is_semconv(span, messages):
                return activity.model(genai.gave(span, messages))
            if (reply := _content(_output(span, messages))) is None:
                return Activity(kind="model")
            requests = [Request(str(call_id), call.name, call.args) for call_id, call in reply.calls]
            return Activity(kind="model", said=reply.text or "", asked_for=requests)
        case "execute_tool":
            return _tool(span, messages)
        case "execute_event_loop_cycle":
            return Activity(kind="cycle", reported=list(_results(span, messages)))
        case "memory.search" | "memory.add" | "memory.inject" | "memory.extract":
            return Activity(kind="link", side=True, housekeeping=True)
    return None


def _agent(span: Fragment, messages: list[SpanMessage]) -> Activity:
    if _is_semconv(span, messages):
        given = genai.given(span, messages)
        whole = activity.agent(given, genai.gave(span, messages))
        question, answer = whole.question, _answer(whole.said)
        resumes = attribute(span, "gen_ai.input.messages") == "[]"
    else:
        content = _content(_input(span, messages, "user"))
        question, answer = (content.text or "") if content else None, _answer(_output(span, messages))
        # Even a redacted message has its event.
        names = {event.name for event in span.events}
        resumes = "gen_ai.choice" in names and "gen_ai.user.message" not in names and question is None
    agent = Activity(kind="agent", question=question, said=answer, traces_calls=True, resumes=resumes)
    agent.speaks_alone = span.name.startswith("invoke_agent")
    if answer and answer.startswith("[{'id': 'v1:"):
        agent.said = None
        agent.reported = [
            activity.declined(activity.unconfirmed(Request(call_id, activity.UNNAMED)), paused=True)
            for call_id in dict.fromkeys(_INTERRUPTED.findall(answer))
        ]
    return agent


def _results(span: Fragment, messages: list[SpanMessage]) -> Iterator[Activity]:
    """A cycle's copy of its results. A call that a hook cancels gets no span, only a failure in the hook's words."""
    moved = (record.content.get("tool.result") for record in messages if isinstance(record.content, dict))
    if isinstance(blocks := parsed(attribute(span, "tool.result") or next(filter(None, moved), None)), list):
        results = message({"content": blocks}, "user").results
    elif sum("gen_ai.input.messages" in event.attributes for event in span.events) > 1:
        # The first event is history. These results have no status.
        results = [result for said in genai.given(span, messages) for result in said.results]
    else:
        return
    for result in results:
        found = activity.unconfirmed(Request(str(result.call_id), activity.UNNAMED), result.value)
        if result.failed is not False and result.value in _CANCELLED:
            yield activity.declined(found, result.value)
            continue
        found.missing = {"tools"}
        # A hook's own words look the same as those of a tool that ran and lost its span, so neither is assumed.
        if result.failed is not False and not str(result.value).startswith(_RAISED):
            found.call = None
        yield found


def _tool(span: Fragment, messages: list[SpanMessage]) -> Activity | None:
    attributes = span.attributes
    name = attributes.get("gen_ai.tool.name") or span.name.partition(" ")[2]
    if not name:
        return None
    if _is_semconv(span, messages):
        found = genai.tool(span, name, messages)
    else:
        args = attributes.get("gen_ai.tool.call.arguments", _input(span, messages, "tool"))
        result = attributes.get("gen_ai.tool.call.result", _output(span, messages))
        # Older releases leave the span's own status OK when the tool fails.
        found = activity.tool(span, name, args, result, failed=attributes.get("gen_ai.tool.status") == "error")
    if found.call and found.call.result == f"Successfully validated {name} structured output":
        return activity.output(found.call_id)
    if found.call and found.call.status == "error" and found.call.result in _CANCELLED:
        return activity.declined(found, found.call.result)
    # A tool that interrupts the agent ends its span with no status.
    found.may_pause = bool(found.call and found.call.result is None and "gen_ai.tool.status" not in attributes)
    return found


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
