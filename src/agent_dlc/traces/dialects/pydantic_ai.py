"""Pydantic AI: the GenAI conventions, with the run's outcome in attributes of its own on the agent span."""

from collections.abc import Iterator

from agent_dlc.traces.dialects import activity, genai
from agent_dlc.traces.dialects.activity import Activity
from agent_dlc.traces.dialects.messages import Said, messages_in
from agent_dlc.traces.fragment import Fragment, SpanMessage
from agent_dlc.traces.values import parsed

_DEFERRALS = ("ApprovalRequired", "CallDeferred")
_NOT_RUN = ("The tool call was denied.", "Tool not executed - ")
_OUTPUT_RESULTS = ("Final result processed.", "Output tool not used - ")


def read(span: Fragment, messages: list[SpanMessage]) -> Activity | None:
    attributes = span.attributes
    if span.scope != "pydantic-ai" and attributes.keys().isdisjoint(
        ("pydantic_ai.all_messages", "pydantic_ai.tool.deferral.name")
    ):
        return None
    if "pydantic_ai.all_messages" in attributes:
        return _run(span)
    if name := attributes.get("gen_ai.tool.name"):
        return _tool(span, name, messages)
    if found := genai.read(span, messages):
        found.traces_calls = found.kind == "model"
        return found
    return activity.harmless() if span.name == "running tools" else None


def _tool(span: Fragment, name: str, messages: list[SpanMessage]) -> Activity:
    attributes = span.attributes
    if "tool_arguments" in attributes:  # Before version 3 of the instrumentation.
        found = activity.tool(span, name, attributes["tool_arguments"], attributes.get("tool_response"))
    else:
        found = genai.tool(span, name, messages)
    raised = [str(event.attributes.get("exception.type")) for event in span.events]
    if "pydantic_ai.tool.deferral.name" in attributes or any(kind.endswith(_DEFERRALS) for kind in raised):
        return activity.declined(found, paused=True)
    return found


def _run(span: Fragment) -> Activity:
    history = messages_in(parsed(span.attributes["pydantic_ai.all_messages"]), "user")
    start = span.attributes.get("pydantic_ai.new_message_index", 0)
    start = start if isinstance(start, int) else 0
    new = history[start:]
    first_reply = next((at for at, said in enumerate(new) if said.role == "assistant"), len(new))
    given = [said for said in new[:first_reply] if said.role == "user" and (said.is_question or said.text)]
    reported = list(_reported(span, history, start))
    output = span.attributes.get("final_result")
    return Activity(
        kind="agent",
        question=given[-1].text if given else None,
        # The output of a paused run is the list of calls that wait.
        said=output if isinstance(output, str) and not any(call.paused for call in reported) else None,
        resumes=not given and any(said.results for said in new[:first_reply]),
        reported=reported,
        speaks_alone=True,
    )


def _reported(span: Fragment, history: list[Said], start: int) -> Iterator[Activity]:
    """The calls that get no span: those that wait, were denied, or only carry the run's structured output."""
    denied = {
        event.attributes.get("gen_ai.tool.call.id")
        for event in span.events
        if event.attributes.get("pydantic_ai.approval.approved") is False
    }
    results = {result.call_id: result.value for said in history[start:] for result in said.results}
    replies = [at for at, said in enumerate(history) if said.role == "assistant"]
    # A resumed run starts with the results for the last reply of the run before.
    for at in [at for at in replies if at < start][-1:] + [at for at in replies if at >= start]:
        for request in history[at].requests:
            result = results.get(request.id)
            if not request.name:
                continue
            if request.name.startswith("final_result") or str(result).startswith(_OUTPUT_RESULTS):
                if at >= start:
                    yield activity.output(request.id)
            elif request.id in denied or str(result).startswith(_NOT_RUN):
                yield activity.declined(activity.unconfirmed(request), result)
            elif request.id in results:
                # It ran outside the agent, or its span was lost.
                yield activity.unconfirmed(request, result)
            elif at == replies[-1] >= start and span.error is None:
                yield activity.declined(activity.unconfirmed(request), paused=True)
