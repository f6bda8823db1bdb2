import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_dlc.traces import Fragment, Record, assemble, read_record

COMMON = {"traceId": "t", "scope": {"name": "strands.telemetry.tracer"}}


def span(name, parent, start, end, operation, attributes):
    times = {"startTimeUnixNano": start * 10**9, "endTimeUnixNano": end * 10**9}
    attributes = {"session.id": "s", "gen_ai.operation.name": operation} | attributes
    return COMMON | times | {"spanId": name, "parentSpanId": parent, "attributes": attributes}


def tool(name, start):
    attributes = {"gen_ai.tool.name": name, "gen_ai.tool.call.id": name}
    return span(name, "agent", start, start + 1, "execute_tool", attributes)


USES = [{"text": "One moment"}, *({"toolUse": {"toolUseId": name, "name": name}} for name in ("find", "refund"))]
TURN = [
    (span("agent", "gone", 1, 9, "invoke_agent", {"gen_ai.usage.input_tokens": 999}), "user", "Refund me", "Done\n"),
    (span("m1", "agent", 2, 3, "chat", {"gen_ai.usage.input_tokens": 10}), "user", "Old", json.dumps(USES)),
    (tool("find", 3), "tool", '{"id": 1}', '[{"json": {"ok": true}}]'),
    (tool("refund", 5), "tool", "{}", '[{"text": "sent"}]'),
    (span("m2", "agent", 7, 8, "chat", {"gen_ai.usage.input_tokens": 20}), "user", "Old", '[{"text": "Done"}]'),
]
SPANS = [record for record, *_ in TURN]
CONTENT, UNIFIED = [], []
for record, role, given_, reply in TURN:
    body = {
        "input": {"messages": [{"role": role, "content": {"content": given_}}]},
        "output": {"messages": [{"role": "assistant", "content": {"message": reply}}]},
    }
    CONTENT.append(COMMON | {"spanId": record["spanId"], "timeUnixNano": 1, "body": body})
    events = [
        {"name": f"gen_ai.{role}.message", "attributes": {"content": given_}},
        {"name": "gen_ai.choice", "attributes": {"message": reply}},
    ]
    UNIFIED.append(record | {"events": events})


def fragments(records):
    return [item for record in records for item in read_record(Record("here", record))]


def session_of(records):
    (session,) = assemble(Fragment.from_json(part.to_json()) for part in fragments(records))
    return session


def test_both_layouts_give_the_same_turn():
    session = session_of(UNIFIED)
    assert session == session_of(SPANS + CONTENT)
    assert [(step.text or step.name, step.args, step.result, step.message) for step in session.steps] == [
        ("Refund me", None, None, None),
        ("One moment", None, None, 1),
        ("find", {"id": 1}, {"ok": True}, 1),
        ("refund", {}, "sent", 1),
        ("Done", None, None, 2),
    ]
    assert (session.session, session.missing, session.usage.input_tokens, session.seconds) == ("s", [], 30, 8)


@given(st.permutations((SPANS + CONTENT) * 2))
def test_order_and_copies_change_nothing(records):
    assert session_of(records) == session_of(UNIFIED)


def test_spans_without_content_keep_their_names():
    session = session_of(SPANS)
    assert [step.name for step in session.steps] == ["find", "refund"]
    assert session.missing == ["args", "results", "text"]


@pytest.mark.parametrize(
    "records",
    [
        UNIFIED[:3] + UNIFIED[4:],
        UNIFIED[1:],
        SPANS[:3] + CONTENT[3:4],
        [*UNIFIED, span("x", "agent", 6, 7, "act", {"tool.name": "x"}) | {"scope": {"name": "unheard.of"}}],
        [UNIFIED[0] | {"scope": {}, "attributes": {}}],
    ],
    ids=["tool span lost", "agent span to come", "content alone", "mixed dialects", "unknown dialect"],
)
def test_a_trace_that_may_hide_a_call_says_so(records):
    assert "tools" in session_of(records).missing


def test_a_loop_of_parents_loses_no_call():
    session = session_of([UNIFIED[0] | {"parentSpanId": "m1"}, *UNIFIED[1:]])
    assert [step.name for _, step in session.of_kind("tool")] == ["find", "refund"]


def test_credentials_are_dropped():
    keys = ("aws.auth.account.access_key", "http.request.header.authorization", "app.api_key", "app.session_token")
    (part,) = fragments([span("a", None, 1, 2, "chat", dict.fromkeys(keys, "HUSH") | {"tenant": "acme"})])
    assert b"HUSH" not in part.to_json()
    assert part.attributes["tenant"] == "acme"


def test_content_that_comes_before_any_of_its_spans_proves_nothing():
    assert session_of(CONTENT).missing == ["tools", "args", "results", "text"]


def test_a_span_that_trips_its_dialect_marks_all_evidence_missing(monkeypatch):
    monkeypatch.setattr("agent_dlc.traces.dialects.DIALECTS", (lambda span, _: span.attributes[[]],))
    assert session_of(UNIFIED).missing == ["tools", "args", "results", "text"]
