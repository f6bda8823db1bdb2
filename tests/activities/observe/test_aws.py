"""Observe on CloudWatch Logs and S3, through boto3."""

import gzip
import json

import pytest

from agent_dlc.store.sessions import load_observed
from agent_dlc.traces import read_paths
from tests.fixtures.aws import RUNTIME_GROUP
from tests.production import AIRLINE, CANCEL, LOOKUP, findings, session, stored, turn, write

RECORDED_GROUP = "/aws/bedrock-agentcore/runtimes/agent-ABCDE12345-DEFAULT"


@pytest.fixture
def observe(dlc):
    return lambda *uris, args=(): dlc("observe", AIRLINE, *(f"--source={uri}" for uri in uris), "--json", *args)


@pytest.mark.parametrize("layout", ["split", "unified", "both named", "renamed", "content late"])
def test_a_real_recording_reads_as_its_files_do(aws, data, observe, layout):
    folder = data / "traces" / "strands-failed-tool"
    spans, runtime = ((folder / name).read_text().splitlines() for name in ("spans.jsonl", "runtime.jsonl"))
    group = RUNTIME_GROUP if layout == "renamed" else RECORDED_GROUP
    shared = aws.put_logs(group if layout == "unified" else "aws/spans", spans, stream="spans")
    if layout == "content late":
        assert observe(aws.put_logs(group)).code == 3
    uris = [aws.put_logs(group, ["plain output", *runtime]), *[shared] * (layout == "both named")]

    ran = observe(*uris)
    assert (ran.code, ran.json["sessions"], ran.json["quarantined"]) == (0, 1, 0)
    (expected,) = read_paths([folder])
    assert stored(lambda con: load_observed(con, "airline", expected.session)).session == expected
    assert [(step.name, step.status) for _, step in expected.of_kind("tool")] == [("code_interpreter", "error")]
    count = stored("SELECT count(*), count(DISTINCT id) FROM fragments")
    again = observe(*uris)
    assert (again.code, again.json["sessions"], again.json["alerts"]) == (0, 0, [])
    assert stored("SELECT count(DISTINCT id), count(*) FROM fragments") == count


def test_a_runtime_group_brings_only_its_own_spans(aws, observe):
    def of(service, spans):
        return [span | {"resource": {"attributes": {"service.name": service}}} for span in spans]

    ours, theirs = of("shop.DEFAULT", turn("ours", "t1", LOOKUP)), of("shop.STAGING", turn("theirs", "t2", CANCEL))
    aws.put_logs("aws/spans", [*ours, *theirs, '{"broken": "shop.STAGING', '{"broken": "shop.DEFAULT", '])
    ran = observe(aws.put_logs(RUNTIME_GROUP))
    assert ran.json["quarantined"] == 1
    assert stored("SELECT session FROM observed") == [("ours",)]


def test_cloudwatch_is_filtered_by_log_time(aws, observe):
    aws.put_logs("app", [session("old", LOOKUP)], stream="old", hours_ago=48)
    uri = aws.put_logs("app", [session("new", LOOKUP, started="2020-01-01T00:00:00Z")], hours_ago=1)
    assert observe(uri, args=["--until", "3d"]).code == 3
    observe(uri, args=["--since", "24h"])
    assert stored("SELECT session FROM observed") == [("new",)]
    assert observe(uri).json["sessions"] == 1


def test_the_airline_runs_on_s3(aws, data, observe):
    runs = json.loads(gzip.decompress((data / "tau-bench" / "gpt-4o-airline.json.gz").read_bytes()))
    aws.put_object("traces", "airline/a.jsonl.gz", runs[:120])
    aws.put_object("traces", "airline/b/c.jsonl", runs[100:])
    aws.put_object("traces", "other/d.jsonl", [session("other", CANCEL)])
    ran = observe("s3://traces/airline/")
    assert (ran.code, ran.json["sessions"], ran.json["quarantined"]) == (1, 200, 0)
    for criterion, failed in {"lookup-first": 31, "no-talk-while-calling": 61}.items():
        assert ran.json["criteria"][criterion]["fail"] == failed
        assert sum(len(sessions) for cause, sessions in findings().items() if cause[0] == criterion) == failed
    again = observe("s3://traces/airline/")
    assert (again.code, again.json["sessions"], again.json["alerts"]) == (0, 0, [])


def test_a_cut_off_object_is_named_and_the_rest_is_scored(aws, observe):
    aws.put_object("traces", "cut.gz", gzip.compress(json.dumps(session("a")).encode())[:30])
    aws.put_object("traces", "whole.jsonl", [session("b", LOOKUP)])
    ran = observe("s3://traces")
    assert (ran.code, ran.json["sessions"], ran.json["quarantined"]) == (3, 1, 0)
    assert "s3://traces/cut.gz:1: the gzip data is cut off" in ran.err


@pytest.mark.parametrize(
    ("uri", "unset", "message"),
    [
        ("s3://absent/x", ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "no AWS credentials"),
        ("cloudwatch://absent", ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "no AWS credentials"),
        ("cloudwatch://absent", ("AWS_DEFAULT_REGION", "AWS_REGION"), "no AWS region"),
    ],
)
def test_a_source_that_fails_is_named_and_the_others_are_scored(aws, observe, monkeypatch, uri, unset, message):
    for name in unset:
        monkeypatch.delenv(name, raising=False)
    ran = observe(write([session("a")]), uri)
    assert ran.code == 3
    assert ran.json["sessions"] == 1
    assert message in ran.err


def test_watch_leaves_a_late_record_to_observe(aws, observe, dlc):
    observe(uri := aws.put_logs("app", [session("first", LOOKUP)], hours_ago=2))
    aws.put_logs("app", [session("late", CANCEL)], stream="late", hours_ago=1)
    assert dlc("watch", AIRLINE, f"--source={uri}", "--json").json["sessions"] == 0
    assert observe(uri).json["criteria"]["lookup-first"]["fail"] == 1
