"""What the conformance scenarios do not reach: hosted calls, spans between turns, and pauses without content."""

from json import dumps

import pytest

from agent_dlc.traces import assemble
from tests.conformance import compare
from tests.conformance.record import RECORDINGS, load
from tests.traces.test_dialects import fragments, parts, span

ADK = {"gcp.vertex.agent.event_id": "e"}
STRANDS = {"gen_ai.system": "strands-agents"}
ARGS = {"account": 41}


def operation(name, kind, parent, start, end, attributes=(), **more):
    return span(name, parent, start, end, {"gen_ai.operation.name": kind} | dict(attributes), **more)


def turn(*reply, tool=None):
    said = {"gen_ai.output.messages": dumps([{"role": "assistant", "parts": reply}])}
    asked = {"gen_ai.input.messages": parts("user", "Close it")}
    spans = [operation("agent", "invoke_agent", None, 1, 9, asked), operation("model", "chat", "agent", 2, 3, said)]
    return spans + (
        [operation("tool", "execute_tool", "agent", 4, 5, {"gen_ai.tool.name": "close"} | tool)] if tool else []
    )


def read(spans):
    [session] = assemble(fragments(spans))
    return session


def calls(session):
    return [(s.name, s.args, "unconfirmed" if s.unconfirmed else s.status) for s in session.steps if s.kind == "tool"]


WORDS = {"type": "text", "content": "Done"}
CALL = {"id": "h", "name": "close", "arguments": ARGS}
SERVER = {"type": "server_tool_call", "id": "h", "name": "close", "server_tool_call": {"type": "mcp"} | ARGS}


def server_result(**result):
    return {"type": "server_tool_call_response", "id": "h", "server_tool_call_response": result}


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ([SERVER, server_result(output="closed")], "ok"),
        ([SERVER, server_result(error="no")], "error"),
        ([SERVER], "unconfirmed"),
        ([CALL | {"type": "tool_call", "builtin": True}, {"type": "tool_call_response", "id": "h", "result": 1}], "ok"),
        ([CALL | {"type": "mcp_call", "output": "closed"}], "ok"),
        ([CALL | {"type": "mcp_call", "error": "no"}], "error"),
        ([CALL | {"type": "mcp_approval_request"}], "blocked"),
    ],
)
def test_a_hosted_call_is_a_step(reply, status):
    session = read(turn(*reply, WORDS))
    assert calls(session) == [("close", ARGS, status)]
    assert "tools" not in session.missing


def test_a_hosted_call_that_hides_its_tool_is_missing():
    assert "tools" in read(turn(SERVER | {"name": "mcp"}, WORDS)).missing


def test_a_text_part_without_content_is_not_an_empty_answer():
    assert "text" in read(turn({"type": "text"})).missing


def test_a_reply_of_one_call_has_no_words():
    session = read(turn(CALL | {"type": "tool_call"}, tool={"gen_ai.tool.call.id": "h"}))
    assert [step.kind for step in session.steps] == ["user", "tool"]


@pytest.mark.parametrize(("kind", "attributes"), [("create_agent", {}), ("memory.extract", STRANDS)])
def test_a_trace_between_turns_is_no_session(kind, attributes):
    assert read([*turn(WORDS), operation("x", kind, None, 10, 11, attributes, traceId="other")]).missing == []


def test_a_memory_search_hides_nothing():
    assert read([*turn(WORDS), operation("x", "memory.search", "agent", 1, 2, STRANDS)]).missing == []


def test_a_deferred_call_is_blocked():
    deferred = {"gen_ai.tool.call.id": "h", "pydantic_ai.tool.deferral.name": "CallDeferred"}
    assert calls(read(turn(CALL | {"type": "tool_call"}, tool=deferred)))[0][2] == "blocked"


def test_adk_without_content_needs_a_further_reply_to_confirm_a_call():
    spans = turn(CALL | {"type": "tool_call"}, tool=ADK | {"gen_ai.tool.call.id": "h"})
    assert calls(read(spans))[0][2] == "unconfirmed"
    assert calls(read([*spans, operation("next", "generate_content", "agent", 6, 7, ADK)]))[0][2] == "ok"


@pytest.mark.parametrize("framework", ["strands", "pydantic-ai", "adk"])
@pytest.mark.parametrize("scenario", ["sub-agent", "guard model"])
def test_a_lost_span_does_not_put_unseen_words_in_the_session(framework, scenario):
    recorded = load(RECORDINGS / f"{framework}.json.gz")[scenario]
    whole = compare.fragments(recorded["otlp"])
    for lost in whole:
        [session] = assemble([part for part in whole if part is not lost])
        assert "text" not in compare.unmarked(session, recorded["oracle"]), lost.name


def test_a_cut_response_of_adk_confirms_nothing():
    cut = ADK | {"gen_ai.tool.call.id": "h", "gen_ai.tool.call.result": '{"error": "This tool call req'}
    assert calls(read(turn(CALL | {"type": "tool_call"}, tool=cut)))[0][2] == "unconfirmed"


@pytest.mark.parametrize(("words", "is_blocked"), [("Card declined", False), ("tool cancelled by user", True)])
def test_a_failure_of_strands_with_no_span_is_blocked_only_in_strands_own_words(words, is_blocked):
    blocks = [{"toolResult": {"toolUseId": "h", "status": "error", "content": [{"text": words}]}}]
    cycle = operation("cycle", "execute_event_loop_cycle", "agent", 2, 8, STRANDS | {"tool.result": dumps(blocks)})
    session = read([*turn(CALL | {"type": "tool_call"}), cycle])
    assert calls(session) == [("close", ARGS, "blocked")] * is_blocked
    assert ("tools" not in session.missing) is is_blocked
