"""Every layout gives what the plain files give, from S3, from a folder and from CloudWatch."""

import gzip
import io
import json
from pathlib import Path

import pytest

from agent_dlc.adapters.sources import ReadFailure, Window, open_source
from agent_dlc.config.observe import SourceSettings
from agent_dlc.traces import Fragment, Record, Unreadable, assemble, read_paths, read_record, read_records
from agent_dlc.traces.records import unblocked

FOLDERS = [
    "strands-failed-tool",
    "strands-bedrock",
    "langgraph-traceloop",
    "strands-otlp",
    "adk-tempo",
    "openai-agents-genai",
    "openai-agents-openinference",
    "claude-sdk-openinference",
]


def envelope(lines, kind="DATA_MESSAGE"):
    events = [{"id": str(number), "timestamp": 1, "message": line} for number, line in enumerate(lines)]
    return json.dumps({"messageType": kind, "logGroup": "aws/spans", "logEvents": events}).encode()


def envelopes(lines):
    return [envelope(['{"health": 1}'], "CONTROL_MESSAGE"), envelope(["plain", *lines[:1]]), envelope(lines[1:])]


def layouts(lines):
    members = b"".join(map(gzip.compress, envelopes(lines)))
    export = "".join(f"2026-12-01T10:00:00.000Z {line}\n" for line in ["Traceback:\n  [more] of it", *lines])
    return {
        "firehose": {"2026/12/01/10/to-s3-1-2026-12-01-10-00-00-ab": members},
        "twice": {"2026/12/01/10/a.gz": gzip.compress(members)},
        "inflated": {"2026/12/01/10/a": b"".join(envelopes(lines))},
        "joined": {"2026/12/01/10/a": "".join(lines).encode()},
        "export": {"task/stream/000000.gz": gzip.compress(export.encode()), "aws-logs-write-test": b"Permission Check"},
        "lines": {"a.jsonl": "\n".join(lines[::2]).encode(), "b.jsonl": "\n".join(lines[1::2]).encode()},
    }


def sessions_of(source):
    items = list(unblocked(open_source(source, Path()).read(Window(), {})))
    found = [part for item in items if isinstance(item, Record) for part in read_record(item)]
    assert not [item for item in items + found if isinstance(item, ReadFailure | Unreadable)]
    return list(assemble(part for part in found if isinstance(part, Fragment)))


def put(aws, layout, objects):
    for key, content in objects.items():
        aws.put_object("traces", f"{layout}/{key}", content)
        Path(layout, key).parent.mkdir(parents=True, exist_ok=True)
        Path(layout, key).write_bytes(content)


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", FOLDERS)
def test_a_recording_reads_alike_by_every_route(aws, data, name):
    folder = data / "traces" / name
    expected = list(read_paths([folder]))
    assert expected
    by_file = {file.name: list(read_records(io.BytesIO(file.read_bytes()), file.name)) for file in folder.iterdir()}
    lines = [json.dumps(record.value) for records in by_file.values() for record in records]
    for layout, objects in layouts(lines).items():
        put(aws, layout, objects)
        assert sessions_of(f"s3://traces/{layout}/") == list(read_paths([Path(layout)])) == expected, layout
    assert sessions_of(aws.put_logs("unified", lines)) == expected
    if spans := by_file.pop("spans.jsonl", None):
        aws.put_logs("aws/spans", [record.value for record in spans])
        rest = [record.value for records in by_file.values() for record in records]
        uri = aws.put_logs("/aws/bedrock-agentcore/runtimes/agent-ABCDE12345-DEFAULT", rest)
        assert sessions_of(uri if rest else "cloudwatch://aws/spans") == expected


def test_the_collectors_files_are_known_by_content(aws):
    from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
    from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    traces, logs, metrics = TracesData(), LogsData(), MetricsData()
    for number, service in enumerate(["ours", "theirs"], 1):
        group = traces.resource_spans.add()
        group.resource.attributes.add(key="service.name").value.string_value = service
        span = group.scope_spans.add().spans.add(trace_id=bytes([number]) * 16, span_id=b"s" * 8, name="execute_tool x")
        span.start_time_unix_nano, span.end_time_unix_nano = 1, 2
        for key, value in {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": service}.items():
            span.attributes.add(key=key).value.string_value = value
    logs.resource_logs.add().scope_logs.add().log_records.add(time_unix_nano=1).body.string_value = "started"
    metrics.resource_metrics.add().scope_metrics.add().metrics.add(name="calls")
    files = {
        "traces_1": gzip.compress(traces.SerializeToString()),
        "logs_2.binpb": logs.SerializeToString(),
        "metrics_3.binpb": metrics.SerializeToString(),
        "metrics_4.json": b'\n{\n"resourceMetrics": []}',
    }
    put(aws, "otel", {f"year=2026/month=12/day=01/hour=10/minute=00/{name}": body for name, body in files.items()})
    both = sessions_of("s3://traces/otel")
    assert [step.name for session in both for step in session.steps] == ["ours", "theirs"]
    assert list(read_paths([Path("otel")])) == both
    assert sessions_of(SourceSettings(uri="s3://traces/otel", service=["ours"])) == both[:1]


def test_the_limit_on_a_record_is_not_one_on_a_firehose_object(monkeypatch):
    monkeypatch.setenv("DLC_LIMIT_RECORD_BYTES", "1000")
    values = [{"n": number, "text": '}{"messageType": }{'} for number in range(5000)]
    joined = b"".join(envelope([json.dumps(value)]) for value in values)
    assert [record.value for record in read_records(io.BytesIO(gzip.compress(joined)), "a")] == values
