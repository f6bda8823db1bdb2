"""What a span stands for, whatever its dialect."""

from collections.abc import Callable
from typing import Any, Literal

import msgspec

from agent_dlc.traces import calls
from agent_dlc.traces.blocks import unwrap
from agent_dlc.traces.dialects.messages import Request, Said, question_in, shown
from agent_dlc.traces.fragment import Fragment
from agent_dlc.traces.session import Evidence, Passage, Step
from agent_dlc.traces.values import arguments, parsed

UNNAMED = "?"
"""The name of a reported call that is known by its id alone. The model's request has the rest."""


class Activity(msgspec.Struct, kw_only=True):
    """None means that the span and its content records do not say."""

    kind: Literal["agent", "chain", "model", "tool", "handoff", "cycle", "link"]
    """A chain is an agent unless it is below one. A cycle holds one model call and the tool calls that it asked for.
    A link only connects other spans, and contains no step."""
    question: str | None = None
    said: str | None = None
    """Empty when the content was recorded and has no words."""
    asked_for: list[Request] = []
    """The tool calls that a model issued."""
    heard: Callable[[], list[Said]] = list
    """A model's input, which is long and seldom needed."""
    replies: "list[Activity]" = []
    """What the model said in this turn, where an agent span has a copy."""
    traces_calls: bool = False
    """The agent or model ran here, in a framework that writes a span for every call."""
    call: Step | None = None
    call_id: str | None = None
    is_handoff: bool = False
    paused: bool = False
    """The call waits for approval. If a later span of the session has the same call, they are one call."""
    parameters: list[str] = []
    """The tool's parameter names, in order, for arguments that were given by position or as a bare string."""
    side: bool = False
    """A router, guardrail or evaluator: nobody saw the words of this model call, or of those below this span."""
    hosted: list[Step] = []
    """Calls that the model's provider ran, which have no span. Make them with `calls`."""
    resumes: bool = False
    """The agent continues a paused turn, with no new message from the user."""
    history: list[Said] = []
    """An agent's input, which shows whether its question is new."""
    missing: set[Evidence] = set()
    """What this span may have held and does not show, as when its content was cut."""
    reported: "list[Activity]" = []
    """Calls as an agent or cycle span tells of them. Each counts only if it has no span of its own."""
    may_pause: bool = False
    """The span looks the same whether the call returned or was held for approval."""
    resumes_unseen: bool = False
    """If the call was held, the run that continues it may write no span at all."""
    kept: list[str] = []
    """The replies in a graph's final state. A model's words that are in none of them were a router's or a guard's."""
    speaks_alone: bool = False
    """The agent delegates only through tools, so any other agent below it is a guard or the like."""
    conversation: str | None = None
    """An agent below this one with another conversation does not talk to the user."""
    housekeeping: bool = False
    """Work between turns, such as making an agent or saving memories. A trace that starts with it is no turn."""


def harmless() -> Activity:
    """A span that is known to hold no call and no words."""
    return Activity(kind="link")


def unconfirmed(request: Request, result: Any = None) -> Activity:
    """A call that has no span."""
    call = calls.issued(request.name, request.args)
    call.result = result
    return Activity(kind="tool", call=call, call_id=request.id)


def output(call_id: Any, said: str | None = None) -> Activity:
    """The tool by which a model hands over structured output. That is its answer, not a call."""
    return Activity(kind="tool", call_id=str(call_id) if call_id else None, said=said)


def declined(activity: Activity, reason: Any = None, *, paused: bool = False) -> Activity:
    """The call of this tool span never ran. It is `paused` if it was held for approval or deferred."""
    if activity.call:
        calls.decline(activity.call, reason)
    activity.paused = paused
    return activity


def agent(given: list[Said], gave: list[Said], kind: Literal["agent", "chain"] = "agent") -> Activity:
    """An agent's output may be its whole state, in which this turn follows the last question."""
    start = max((at + 1 for at, said in enumerate(gave) if said.is_question), default=0)
    replies = [model([said]) for said in gave[start:] if said.role == "assistant"]
    answer = replies[-1].said if replies and not replies[-1].asked_for else None
    return Activity(kind=kind, question=question_in(given), said=answer, replies=replies, history=given)


def model(gave: list[Said], heard: Callable[[], list[Said]] = list) -> Activity:
    texts = [said.text for said in gave if said.text]
    known = any(said.text is not None for said in gave)
    requests = [request for said in gave for request in said.requests]
    words = "\n".join(texts) if known else None
    hosted = [call for said in gave for _, call in said.hosted]
    # A call whose result is in the same reply was run by the provider.
    for result in (result for said in gave for result in said.results):
        if asked := next((one for one in requests if one.name and one.id and one.id == result.call_id), None):
            requests.remove(asked)
            hosted.append(calls.settle(calls.issued(asked.name, asked.args), result.value, failed=result.failed))
    return Activity(kind="model", said=words, asked_for=requests, heard=heard, hosted=hosted)


def tool(span: Fragment, name: Any, args: Any, result: Any, call_id: Any = None, failed: bool = False) -> Activity:
    args, result = shown(args), shown(result)
    call = calls.issued(str(name) or "unknown", args)
    if isinstance(inner := parsed(result), list):
        result = unwrap(inner)
    failed = failed or span.attributes.get("otel.status_code") == "ERROR"
    if failed or span.error is not None or span.attributes.get("error.type"):
        calls.settle(call, span.error or span.attributes.get("error.type") if result is None else result, failed=True)
    elif (raised := span.exception) is not None and (result is None or not raised.get("recovered")):
        reason = raised.get("exception.message") or raised.get("exception.type")
        calls.settle(call, reason if result is None else result, failed=True)
    elif result is not None or span.time != span.start:
        # A span with no end is stored as ending when it started.
        calls.settle(call, result, failed=False)
    call_id = call_id or span.attributes.get("gen_ai.tool.call.id")
    return Activity(kind="tool", call=call, call_id=str(call_id) if call_id else None)


def retrieval(span: Fragment, name: Any, query: Any, documents: Any) -> Activity:
    query = shown(query.get("query", query) if isinstance(query := arguments(query), dict) else query)
    documents = parsed(documents)
    if isinstance(documents, dict):
        documents = documents.get("documents")
    activity = tool(span, name, query if query is None or isinstance(query, dict) else {"query": query}, None)
    if activity.call and isinstance(documents, list):
        activity.call.passages = passages = [_passage(document) for document in documents]
        if all(passage.text is not None for passage in passages):
            activity.call.result = [passage.text for passage in passages]
    return activity


def _passage(document: Any) -> Passage:
    if not isinstance(document, dict):
        return Passage(shown(str(document)))
    if isinstance(inner := document.get("kwargs"), dict):
        document = inner
    text = shown(next((document[key] for key in ("content", "page_content", "text") if key in document), None))
    name, score = document.get("id"), parsed(document.get("score"))
    return Passage(
        text if isinstance(text, str) else None,
        None if name is None else str(name),
        float(score) if isinstance(score, int | float) and abs(score) < 1e300 else None,
    )


class Positional(dict[str, Any]):
    """Arguments of which those under `args` were given by position, and still need their names."""


def python_call(value: Any) -> Any:
    """The arguments in `{"args": [..], "kwargs": {..}}`. Those given by position have no names, so stay in `args`."""
    held = parsed(value)
    if not (isinstance(held, dict) and isinstance(held.get("args"), list) and isinstance(held.get("kwargs"), dict)):
        return value
    if len(held["args"]) == 1 and isinstance(held["args"][0], dict):
        return held["args"][0] | held["kwargs"]
    return Positional({"args": held["args"]} | held["kwargs"]) if held["args"] else held["kwargs"]
