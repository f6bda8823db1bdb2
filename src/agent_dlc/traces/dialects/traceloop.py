"""OpenLLMetry, by Traceloop. Its model spans follow the GenAI conventions; the others wrap their input and output."""

from typing import Any

from agent_dlc.traces.dialects import activity, genai, langchain
from agent_dlc.traces.dialects.activity import Activity
from agent_dlc.traces.dialects.content import attribute, value_of
from agent_dlc.traces.dialects.messages import conversation
from agent_dlc.traces.fragment import Fragment, SpanMessage
from agent_dlc.traces.values import parsed

_RETRIEVE = "vector_db_retrieve"
_LANGCHAIN = "opentelemetry.instrumentation.langchain"


def read(span: Fragment, messages: list[SpanMessage]) -> Activity | None:
    attributes = span.attributes
    kind, operation = attributes.get("traceloop.span.kind"), attributes.get("gen_ai.operation.name")
    retrieves = operation == _RETRIEVE or span.name.startswith(_RETRIEVE)
    if not retrieves and kind not in ("workflow", "agent", "tool"):
        return _part_of_graph(span, messages)
    given = value_of(span, "traceloop.entity.input", messages, output=False)
    gave = value_of(span, "traceloop.entity.output", messages, output=True)
    if retrieves:
        retriever = span.name.removeprefix(_RETRIEVE).strip() or _RETRIEVE
        return activity.retrieval(span, retriever, _input(given), _output(gave))
    if kind == "tool":
        name = attributes.get("gen_ai.tool.name") or attributes.get("traceloop.entity.name")
        given = attribute(span, "gen_ai.tool.call.arguments") if given is None else given
        gave = attribute(span, "gen_ai.tool.call.result") if gave is None else gave
        return langchain.tool(span, name or span.name.removesuffix(".tool"), _input(given), _output(gave))
    question = _input(given)
    if isinstance(question, dict) and question.keys() == {"args"} and isinstance(question["args"], list):
        question = question["args"][0]
    run = activity.agent(
        conversation(question, "user") or genai.given(span, []),
        conversation(_output(gave), "assistant") or genai.gave(span, []),
        "chain",
    )
    return langchain.graph(run, question, _output(gave)) if span.scope == _LANGCHAIN else run


def _part_of_graph(span: Fragment, messages: list[SpanMessage]) -> Activity | None:
    attributes = span.attributes
    kind, operation = attributes.get("traceloop.span.kind"), attributes.get("gen_ai.operation.name")
    if kind == "task" and operation in (None, "execute_task"):
        if span.name.endswith(langchain.APPROVAL_NODE) and langchain.is_interrupted(span):
            return langchain.awaiting_approval(_input(value_of(span, "traceloop.entity.input", messages, output=False)))
        return activity.harmless()
    if span.scope != _LANGCHAIN:
        return None
    # A graph's run has two spans, and the content is on the inner one, its workflow.
    wraps = operation == "invoke_agent" and "gen_ai.workflow.nodes" in attributes
    if operation == "goto" or (wraps and not messages and "gen_ai.input.messages" not in attributes):
        return activity.harmless()
    if "traceloop.association.properties.langgraph_node" in attributes and (model := genai.read(span, messages)):
        model.traces_calls = model.kind == "model"
        return model
    return None


def _input(value: Any) -> Any:
    held = parsed(value)
    if not isinstance(held, dict):
        return value
    if "inputs" in held or "input_str" in held:
        # `input_str` is a Python repr, unless the tool takes a plain string.
        return held["inputs"] if held.get("inputs") is not None else held.get("input_str")
    return activity.python_call(held)


def _output(value: Any) -> Any:
    held = parsed(value)
    if isinstance(held, dict) and held.keys() - {"kwargs"} in ({"output"}, {"outputs"}):
        return held.get("output", held.get("outputs"))
    return held if isinstance(held, str) else value
