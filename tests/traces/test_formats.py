import json
import pickle
from datetime import UTC
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_dlc.errors import InputError
from agent_dlc.traces import Record, Session, Step, Unreadable, Usage, read_record, session_from_record
from agent_dlc.traces.formats import ENVELOPES, FORMATS, Noise, cloudwatch


def one(record):
    (item,) = read_record(Record("here", record))
    return item


def calls(*pairs, text=None):
    listed = [{"id": call_id, "function": {"name": name, "arguments": ""}} for call_id, name in pairs]
    return {"role": "assistant", "content": text, "tool_calls": listed}


def result(call_id, content):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def test_own_records_are_read_as_people_write_them():
    tools = [{"kind": "tool", "name": "t", **more} for more in ({"args": '{"a": 1}'}, {"args": '{"a'}, {})]
    record = {"example": 12, "started": "2026-12-01T10:00:00", "expect": {}, "steps": [{"kind": "system"}, *tools]}
    session = session_from_record(record)
    assert (session.example, session.started.tzinfo) == ("12", UTC)
    assert [step.args for step in session.steps] == [{"a": 1}, '{"a', None]
    assert session.session.startswith("sha-")
    assert session.session == session_from_record(dict(reversed(record.items()))).session


@pytest.mark.parametrize(
    "step",
    [
        {"kind": "tool"},
        {"kind": "call", "name": "t"},
        {"kind": "tool", "name": "t", "status": "failed"},
        {"kind": "assistant", "tool_calls": [{"name": "t"}]},
        {"kind": "assistant", "content": "a secret"},
    ],
)
def test_a_step_that_could_be_misread_is_refused(step):
    with pytest.raises(InputError, match=r"steps\[0\]"):
        session_from_record({"steps": [step]})


def test_a_reused_id_pairs_each_result_with_its_call():
    messages = [calls(("1", "a")), calls(("1", "b"), ("1", "c"), text="Hm"), result("1", "B"), result("1", "Error: C")]
    assert one({"messages": messages}).steps == [
        Step("tool", name="a", args={}, status="error", message=0, unconfirmed=True),
        Step("assistant", "Hm", message=1),
        Step("tool", name="b", args={}, result="B", message=1),
        Step("tool", name="c", args={}, result="Error: C", status="error", message=1),
    ]


@pytest.mark.parametrize(
    ("call", "answer"),
    [
        (
            {"function_call": {"name": "t", "arguments": '{"a": 1}'}},
            {"role": "function", "name": "t", "content": "Error"},
        ),
        (
            {"content": [{"type": "tool_use", "id": "1", "name": "t", "input": {"a": 1}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "Error"}]},
        ),
        (
            {"content": [{"toolUse": {"toolUseId": "1", "name": "t", "input": {"a": 1}}}]},
            {
                "role": "user",
                "content": [{"toolResult": {"toolUseId": "1", "status": "error", "content": [{"text": "Error"}]}}],
            },
        ),
    ],
)
def test_every_chat_form_gives_the_same_call(call, answer):
    session = one({"messages": [{"role": "assistant", **call}, answer]})
    assert session.steps == [Step("tool", name="t", args={"a": 1}, result="Error", status="error", message=0)]
    assert not session.missing


@pytest.mark.parametrize("message", [{"role": "assistant", "content": [{"type": "new_call"}]}, result("9", "done")])
def test_a_call_that_may_be_lost_is_admitted(message):
    assert one({"messages": [{"role": "user", "content": "Hi"}, message]}).missing == ["tools"]


def test_calls_written_in_text_are_not_taken_for_a_chat_without_calls():
    assert isinstance(one({"trajectory_format": "x", "messages": [{"role": "user", "content": "Hi"}]}), Unreadable)


def test_tau2_leaves_out_the_simulated_user():
    used = {"usage": {"prompt_tokens": 5, "completion_tokens": 1}}
    messages = [
        {"role": "user", "tool_calls": [{"id": "1", "name": "reboot", "arguments": {}}], **used},
        result("1", "ok") | {"requestor": "user"},
        {"role": "assistant", "tool_calls": [{"id": "2", "name": "find", "arguments": {}}], **used},
        {"role": "tool", "id": "2", "content": "no", "error": True},
    ]
    run = {"task_id": 3, "reward_info": {"reward": 0}, "termination_reason": "agent_error", "messages": messages}
    session = one({"simulations": [run]})
    assert [(step.name, step.status) for step in session.steps] == [("find", "error")]
    assert (session.usage, session.ended_by, session.outcome) == (Usage(5, 1), "error", {"reward": 0})


def json_values(keys, leaves):
    return st.recursive(leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner), max_leaves=12)


values = json_values(st.text(), st.none() | st.integers() | st.text() | st.floats(-1e9, 1e9))
times = st.none() | st.datetimes(timezones=st.just(UTC))
objects = st.dictionaries(st.text(), values, max_size=2)
steps = st.builds(Step, name=st.text(min_size=1), args=st.none() | objects, result=values, text=..., started=times)


@given(st.builds(Session, session=st.text(min_size=1), steps=st.lists(steps, min_size=1), outcome=objects, missing=...))
def test_a_printed_session_reads_back_equal(session):
    assert one(json.loads(session.to_json())) == session


words = st.sampled_from(
    ["role", "content", "tool_calls", "function", "name", "type", "toolUse", "kind", "assistant", "tool", "user", "id"]
)


@given(st.sampled_from(["steps", "messages", "traj"]), json_values(words, st.none() | st.integers() | words))
def test_no_record_makes_a_reader_raise(key, value):
    for part in (value, [value], [{"role": "assistant", "kind": "tool", "content": value, "tool_calls": value}]):
        assert isinstance(one({key: part}), Session | Unreadable)


@pytest.mark.parametrize(
    ("flags", "status"),
    [({"error": "not found"}, "error"), ({"is_error": True}, "error"), ({"error": None, "is_error": False}, "ok")],
)
def test_a_step_that_says_it_failed_did_not_succeed(flags, status):
    session = session_from_record({"steps": [{"kind": "tool", "name": "look", **flags}]})
    assert session.steps[0].status == status
    assert pickle.loads(pickle.dumps(session)).to_json() == session.to_json()


@pytest.mark.parametrize(
    "fields",
    [
        {"trial": 2**63},
        {"usage": {"output_tokens": 3, "cost": "nan"}},
        {"usage": {"output_tokens": 3, "input_tokens": 10**30}},
        {"started": "0001-01-01T00:00:00+01:00"},
        {"ended": "yesterday"},
    ],
)
def test_a_value_that_the_store_cannot_hold_costs_only_its_field(fields):
    record = {"session": "a", "steps": [{"kind": "user"}], "usage": {"output_tokens": 3}}
    assert one(record | fields) == one(record)


@pytest.mark.parametrize(("earlier", "tokens"), [([], 7), ([{"role": "assistant", "content": "Hello"}], None)])
def test_usage_under_a_response_counts_if_it_covers_the_run(earlier, tokens):
    response = {"choices": [{"message": {"content": "Done"}}], "usage": {"prompt_tokens": 7, "completion_tokens": 2}}
    session = one({"messages": [*earlier, {"role": "user", "content": "Hi"}], "response": response})
    assert (session.usage or Usage()).input_tokens == tokens


def test_an_ordinary_log_line_is_noise():
    assert one({"level": "info", "message": "Listening", "port": 80}) == Noise("here")


def test_a_log_line_that_may_hold_a_call_is_not_noise():
    assert isinstance(one({"level": "info", "message": "Ran", "tool": "wipe"}), Unreadable)


@pytest.mark.parametrize("case", json.loads(Path(__file__).with_name("first_ids.json").read_text()))
def test_a_hashed_id_is_what_the_first_release_gave(case):
    assert one(case["record"]).session == case["id"]


@pytest.mark.parametrize("value", ["text", 1, None, {}, [], [{"traceId": "t", "role": "user"}]])
def test_no_other_format_reads_a_record_with_only_the_fields_of_a_span(value):
    records = [dict.fromkeys(cloudwatch.FIELDS, value), *({field: value} for field in cloudwatch.FIELDS)]
    others = [read for read in (*ENVELOPES, *FORMATS) if read is not cloudwatch.read]
    assert {read.__module__ for read in others for record in records if read(record) is not None} == set()
