"""LangChain's objects and LangGraph's runs, as OpenLLMetry and OpenInference both write them."""

from typing import Any

import msgspec

from agent_dlc.traces import calls
from agent_dlc.traces.dialects import activity
from agent_dlc.traces.dialects.activity import UNNAMED, Activity
from agent_dlc.traces.dialects.messages import Request, conversation
from agent_dlc.traces.fragment import Fragment
from agent_dlc.traces.values import arguments, parsed

APPROVAL_NODE = "HumanInTheLoopMiddleware.after_model"


def tool(span: Fragment, name: Any, args: Any, result: Any, call_id: Any = None) -> Activity:
    """A result may come in a ToolMessage, which also has the call's id and status."""
    if isinstance(held := parsed(result), dict):
        held = held.get("kwargs") or held.get("data") or held
        if isinstance(held, dict) and {"content", "tool_call_id"} <= held.keys():
            return activity.tool(span, name, args, held["content"], held["tool_call_id"], held.get("status") == "error")
    call = activity.tool(span, name, args, result, call_id)
    return activity.declined(call, paused=True) if is_interrupted(span) else call


def is_interrupted(span: Fragment) -> bool:
    """LangGraph pauses a run by raising."""
    raised = span.attributes.get("error.type") or (span.exception or {}).get("exception.type")
    return str(raised).endswith(("GraphInterrupt", "NodeInterrupt")) or (span.error or "").startswith("GraphInterrupt")


def graph(run: Activity, given: Any, gave: Any) -> Activity:
    """Adds to a run what a graph's input and final state tell. Other values leave it as it is."""
    command, state = parsed(given), parsed(gave)
    if isinstance(command, dict) and {"resume", "goto"} <= command.keys():
        update = command.get("update")
        added = conversation(update, "user") if isinstance(update, dict) and "messages" in update else []
        run.question = next((said.text for said in reversed(added) if said.is_question), None)
        run.resumes = run.question is None
    if not (isinstance(state, dict) and isinstance(state.get("messages"), list) and run.replies):
        return run
    messages = conversation(state, "assistant")
    if any(said.is_question for said in messages):
        run.kept = [said.text or "" for said in messages if said.role == "assistant"]
    for result in (result for said in messages for result in said.results):
        call = calls.settle(calls.issued(UNNAMED, None), result.value)
        if call.status == "blocked":
            run.reported = [*run.reported, Activity(kind="tool", call=call, call_id=str(result.call_id))]
    # The state keeps the structured response of an earlier turn, so it must be what the last reply gave.
    if (response := state.get("structured_response")) is not None and messages[-1].results:
        told = str(messages[-1].results[-1].value).startswith("Returning structured response")
        for request in run.replies[-1].asked_for:
            if arguments(request.args) == response or (told and request.id == messages[-1].results[-1].call_id):
                run.said = msgspec.json.encode(response).decode()
                run.reported = [*run.reported, activity.output(request.id, run.said)]
    return run


def awaiting_approval(state: Any) -> Activity:
    """The node that stopped for a person's decision. None of the calls of the last reply has run."""
    messages = conversation(state, "assistant")
    requests: list[Request] = messages[-1].requests if messages else []
    held = [activity.declined(activity.unconfirmed(request), paused=True) for request in requests if request.name]
    return Activity(kind="link", reported=held)
