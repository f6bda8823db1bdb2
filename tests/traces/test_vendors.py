"""The spans and exports of Langfuse, LangSmith, MLflow, Jaeger and Vercel's AI SDK."""

import csv
import gzip
import io
import json
import sys
from datetime import UTC, datetime
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from agent_dlc.adapters.sources.s3 import partition_of
from agent_dlc.traces.paths import read_paths
from tests.builders import criterion, write_lines, write_standard

ASKS = {"role": "assistant", "content": "", "tool_calls": [{"id": "c1", "name": "refund", "args": {"order": 7}}]}
ANSWERS = {"role": "assistant", "content": "Refunded."}
QUESTION = {"messages": [{"role": "user", "content": "Refund 7."}]}


def at(second):
    return f"2026-05-29 13:46:{second:02}.963000"


def langfuse(**call):
    """The rows of `traces` and of `observations`."""

    def row(id, type, name, second, given, gave, **more):
        return {
            "id": id,
            "trace_id": "t",
            "project_id": "p",
            "type": type,
            "name": name,
            "parent_observation_id": "",
            "start_time": at(second),
            "end_time": at(second + 1),
            "level": "DEFAULT",
            "status_message": "",
            "input": json.dumps(given),
            "output": json.dumps(gave),
            "usage_details": {"total": 0},
            **more,
        }

    usage = {"input": 10, "input_cached_tokens": 5, "output": 2, "output_reasoning_tokens": 1, "total": 99}
    trace = {"id": "t", "timestamp": at(0), "project_id": "p", "session_id": "s", "user_id": "u"}
    return [trace | {"input": json.dumps(QUESTION), "output": "Refunded."}], [
        row("a", "GENERATION", "chat", 1, QUESTION, ASKS, usage_details=usage),
        row("b", "TOOL", "refund", 3, {"order": 7}, "done") | call,
        row("c", "GENERATION", "chat", 5, QUESTION, ANSWERS, usage_details=usage),
    ]


def langsmith(**call):
    def run(id, kind, name, start, end, inputs, outputs):
        return {
            "id": id,
            "trace_id": "r",
            "parent_run_id": None if id == "r" else "r",
            "name": name,
            "run_type": kind,
            "start_time": at(start),
            "end_time": at(end),
            "status": "success",
            "error": None,
            "session_id": "p",
            "inputs": json.dumps(inputs),
            "outputs": json.dumps(outputs),
            "prompt_tokens": 15,
            "completion_tokens": 3,
            "extra": json.dumps({"metadata": {"thread_id": "s", "user_id": "u"}}),
        }

    return [
        run("r", "chain", "desk", 0, 9, QUESTION, {"output": "Refunded."}),
        run("a", "llm", "chat", 1, 2, QUESTION, {"choices": [{"message": ASKS}]}),
        run("b", "tool", "refund", 3, 4, {"order": 7}, {"output": "done"}) | call,
        run("c", "llm", "chat", 5, 6, QUESTION, {"choices": [{"message": ANSWERS}]}),
    ]


def packed(rows, suffix):
    if suffix.endswith(".gz"):
        return gzip.compress(packed(rows, suffix.removesuffix(".gz")))
    if suffix == "json":
        return json.dumps(rows).encode()
    if suffix == "jsonl":
        return "".join(json.dumps(row) + "\n" for row in rows).encode()
    if suffix == "csv":
        writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL)
        writer.writerow(rows[0])
        writer.writerows([json.dumps(v) if isinstance(v, dict) else v for v in row.values()] for row in rows)
        return text.getvalue().encode()
    columns = {key: [row[key] for row in rows] for key in rows[0]}
    for key, values in columns.items():
        if "time" in key:
            columns[key] = list(map(datetime.fromisoformat, values))
        elif key == "usage_details":
            columns[key] = pyarrow.array(values, pyarrow.map_(pyarrow.string(), pyarrow.uint64()))
    pyarrow.parquet.write_table(pyarrow.table(columns), file := io.BytesIO())
    return file.getvalue()


def export(vendor, suffix):
    """The objects of an export, by key."""
    if vendor == "langsmith":
        day = "out/export_id=e/tenant_id=t/session_id=p/runs/year=2026/month=5/day=29"
        return {f"{day}/data.{suffix}": packed(langsmith(), suffix)}
    traces, rows = langfuse()
    score = {"id": "x", "trace_id": "t", "project_id": "p", "timestamp": at(9), "value": 1, "data_type": "NUMERIC"}
    return {
        f"out/p/traces/2026-05-29T13-00-00.{suffix}": packed(traces, suffix),
        f"out/p/observations/2026-05-29T13-00-00.{suffix}": packed(rows[:2], suffix),
        f"out/p/observations/2026-05-29T14-00-00.{suffix}": packed(rows[1:], suffix),
        f"out/p/scores/2026-05-29T13-00-00.{suffix}": packed([score], suffix),
        "out/p/scores/2026-05-29T14-00-00.json": b"[]",
        "out/p/manifests/2026-05-29T13-00-00.json": b'{"files": []}',
    }


def read(records):
    (session,) = read_paths([write_lines("trace.jsonl", records)])
    return session


def statuses(session):
    return [step.status for step in session.steps if step.kind == "tool"]


@pytest.mark.parametrize("vendor", ["langfuse", "langsmith"])
@pytest.mark.parametrize("suffix", ["json", "jsonl", "jsonl.gz", "csv", "csv.gz", "parquet"])
def test_an_export_in_a_folder_is_one_whole_session(vendor, suffix):
    for key, content in export(vendor, suffix).items():
        Path(key).parent.mkdir(parents=True, exist_ok=True)
        Path(key).write_bytes(content)
    (session,) = read_paths([Path("out")])
    assert session.session == "s"
    assert session.user == "u"
    assert not session.missing
    assert [step.text or step.name for step in session.steps] == ["Refund 7.", "refund", "Refunded."]
    assert session.steps[1].args == {"order": 7}
    assert statuses(session) == ["ok"]
    assert session.usage.input_tokens == 30
    assert session.usage.output_tokens == 6


@pytest.mark.parametrize(("vendor", "suffix"), [("langfuse", "csv.gz"), ("langsmith", "parquet")])
def test_an_export_in_s3_is_observed_once(dlc, aws, vendor, suffix):
    write_standard([criterion("no-refund", {"forbid": {"tool": "refund"}})])
    for key, content in export(vendor, suffix).items():
        aws.put_object("traces", key, content)
    first = dlc("observe", "standard", "--source", "s3://traces/out/", "--json")
    assert first.json["sessions"] == 1
    assert first.json["quarantined"] == 0
    assert first.json["criteria"]["no-refund"]["fail"] == 1
    assert len(dlc("triage", "list", "standard", "--json").json["findings"]) == 1
    assert dlc("observe", "standard", "--source", "s3://traces/out/", "--json").json["sessions"] == 0


@pytest.mark.parametrize(
    ("call", "status"),
    [
        ({"level": "ERROR", "status_message": "no such order"}, "error"),
        ({"output": json.dumps({"content": [], "isError": True})}, "error"),
        ({"end_time": "", "output": ""}, "error"),
        ({"status_message": "(Interrupt(value='Approve?'),)", "output": ""}, "blocked"),
        ({"output": "User rejected the tool call"}, "blocked"),
        ({"type": "SPAN"}, "ok"),
        ({"type": "SPAN", "level": "ERROR"}, "error"),
    ],
)
def test_what_became_of_a_call_in_langfuse(call, status):
    traces, rows = langfuse(**call)
    assert statuses(read(traces + rows)) == [status]


@pytest.mark.parametrize(
    ("call", "status"),
    [
        ({"status": "error", "outputs": None}, "error"),
        ({"status": "pending", "end_time": None, "outputs": None}, "error"),
        ({"error": "GraphInterrupt((Interrupt(value='Approve?'),))", "outputs": None}, "blocked"),
        ({"run_type": "TOOL"}, "ok"),
    ],
)
def test_what_became_of_a_call_in_langsmith(call, status):
    assert statuses(read([{"items": langsmith(**call), "next_cursor": None}])) == [status]


def test_a_call_is_not_ok_if_the_export_left_out_how_it_ended():
    runs = [{key: run[key] for key in run.keys() - {"status", "error", "outputs"}} for run in langsmith()]
    assert statuses(read(runs)) == ["error"]


@pytest.mark.parametrize(("patched", "status"), [(True, "ok"), (False, "error")])
def test_a_posted_call_needs_its_patch(patched, status):
    *others, call, last = langsmith()
    patch = {"id": "b", "trace_id": "r", "dotted_order": "20260529T134600963000Zr.20260529T134603963000Zb"}
    patch |= {key: call.pop(key) for key in ("end_time", "outputs", "status")}
    assert statuses(read([{"patch": [patch] * patched, "post": [*others, call, last]}])) == [status]


@pytest.mark.parametrize("kept", [[], [0], [0, 2]])
def test_a_langfuse_trace_without_its_call_lacks_tools(kept):
    traces, rows = langfuse()
    assert "tools" in read(traces + [rows[number] for number in kept]).missing


@pytest.mark.parametrize("original", [{"gen_ai.tool.name": "wipe"}, {"traceloop.span.kind": "tool"}])
def test_a_plain_span_is_a_call_if_its_original_attributes_say_so(original):
    traces, rows = langfuse(type="SPAN", name="wipe", metadata={"attributes": original})
    assert "wipe" in [step.name for step in read(traces + rows).steps]


def test_a_reply_of_unknown_shape_may_hold_a_call():
    traces, rows = langfuse()
    rows[0]["output"] = json.dumps({"invoked_tools": [{"id": "refund"}]})
    assert "tools" in read([*traces, rows[0]]).missing


def test_a_generation_around_others_is_no_model_call():
    traces, rows = langfuse()
    outer = rows[2] | {"id": "o", "start_time": at(0), "usage_details": {}}
    middle = outer | {"id": "m", "type": "SPAN", "parent_observation_id": "o"}
    session = read([*traces, outer, middle, *(row | {"parent_observation_id": "m"} for row in rows)])
    assert [step.text or step.name for step in session.steps] == ["Refund 7.", "refund", "Refunded."]


def test_a_vercel_call_in_jaeger_fails_by_its_tag():
    tags = {"ai.operationId": "ai.toolCall", "ai.toolCall.name": "refund", "ai.toolCall.args": "{}", "error": True}
    span = {"traceID": "a", "spanID": "b", "operationName": "ai.toolCall", "startTime": 10**15, "duration": 5}
    span["tags"] = [{"key": key, "value": value} for key, value in tags.items()]
    assert statuses(read([{"data": [{"traceID": "a", "spans": [span]}]}])) == ["error"]


def test_a_call_that_vercels_provider_ran_is_a_step():
    calls = [{"toolCallId": "c", "toolName": "search", "input": {"q": "a"}, "providerExecuted": True}]
    attributes = {"ai.operationId": "ai.generateText.doGenerate", "ai.response.toolCalls": json.dumps(calls)}
    span = {"traceId": "a", "spanId": "b", "startTimeUnixNano": 1, "endTimeUnixNano": 2, "attributes": attributes}
    (call,) = [step for step in read([span]).steps if step.kind == "tool"]
    assert call.name == "search"
    assert call.args == {"q": "a"}


def test_mlflow_2_is_read_like_mlflow_3():
    attributes = {"mlflow.spanType": '"TOOL"', "mlflow.spanInputs": '{"order": 7}', "mlflow.spanOutputs": '"done"'}
    span = {"name": "refund", "context": {"trace_id": "0xa", "span_id": "0xb"}, "attributes": attributes}
    span |= {"start_time": 10**18, "end_time": 10**18 + 5, "status_code": "OK"}
    (call,) = read([{"info": {}, "data": {"spans": [span]}}]).steps
    assert call.args == {"order": 7}
    assert call.result == "done"


def test_parquet_without_pyarrow_says_what_to_install(monkeypatch):
    Path("runs.parquet").write_bytes(packed(langsmith(), "parquet"))
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    (refused,) = read_paths([Path("runs.parquet")])
    assert "agent-dlc[parquet]" in refused.reason


def test_a_cut_parquet_file_is_reported():
    Path("runs.parquet").write_bytes(packed(langsmith(), "parquet")[:-20])
    (refused,) = read_paths([Path("runs.parquet")])
    assert "damaged" in refused.reason


def test_a_listing_does_not_skip_unpadded_days_that_are_wanted():
    after = partition_of("runs/year=2026/month=12/day=15/a").skip_to(None, datetime(2026, 12, 10, tzinfo=UTC))
    assert after < "runs/year=2026/month=12/day=2/a"


@pytest.mark.parametrize(("output", "is_blocked"), [({"type": "execution-denied"}, True), ({"type": "text"}, False)])
def test_a_call_that_vercel_held_is_blocked_once_it_is_denied(output, is_blocked):
    def request(second, messages, **reply):
        attributes = {"ai.operationId": "ai.generateText.doGenerate", "ai.prompt.messages": json.dumps(messages)}
        attributes |= {"session.id": "s"} | {f"ai.response.{key}": value for key, value in reply.items()}
        times = {"startTimeUnixNano": 10**18 + second * 10**9, "endTimeUnixNano": 10**18 + second * 10**9 + 5}
        return {"traceId": f"a{second}", "spanId": f"b{second}", "attributes": attributes} | times

    call = {"type": "tool-call", "toolCallId": "c", "toolName": "refund", "input": {"order": 7}}
    asked = {"role": "assistant", "content": [call, {"type": "tool-approval-request", "toolCallId": "c"}]}
    answered = {"role": "tool", "content": [{"type": "tool-result", "toolCallId": "c", "output": output}]}
    first = request(1, QUESTION["messages"], toolCalls=json.dumps([call]))
    session = read([first, request(2, [*QUESTION["messages"], asked, answered], text="I did not refund it.")])
    assert statuses(session) == ["blocked"] * is_blocked
    assert ("tools" not in session.missing) is is_blocked
