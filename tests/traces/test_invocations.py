"""Bedrock's model invocation logs."""

import json
import random
from pathlib import Path

import pytest

from agent_dlc.traces import read_paths

AIRLINE = Path(__file__).parents[2] / "standards" / "airline"


def said(role, text):
    return {"role": role, "content": [{"text": text}]}


def talk(booking):
    use = {"toolUseId": booking, "name": "cancel_reservation", "input": {"id": booking}}
    result = {"toolUseId": booking, "content": [{"text": "done"}]}
    return [
        *(said("user", "Hello"), said("assistant", "Hi"), said("user", f"Cancel {booking}")),
        *({"role": "assistant", "content": [{"toolUse": use}]}, {"role": "user", "content": [{"toolResult": result}]}),
        said("assistant", "Cancelled."),
    ]


def logged(name, history, reply, **fields):
    return {
        "schemaType": "ModelInvocationLog",
        "timestamp": "2026-12-01T10:00:00Z",
        "requestId": name,
        "modelId": "nova",
        "input": {"inputBodyJson": {"messages": history}, "inputTokenCount": 10},
        "output": {"outputBodyJson": reply, "outputTokenCount": 1},
    } | fields


def calls(booking, **fields):
    said = talk(booking)
    return [logged(f"{booking}-{at}", said[:at], {"output": {"message": said[at]}}, **fields) for at in (1, 3, 5)]


def write(file, records):
    file.write_text("".join(json.dumps(record) + "\n" for record in records))
    return file


@pytest.fixture
def read(tmp_path):
    return lambda records: list(read_paths([write(tmp_path / "log.json", records)]))


def path(session):
    return [step.text or (step.args, step.result) for step in session.steps]


def expected(booking):
    return ["Hello", "Hi", f"Cancel {booking}", ({"id": booking}, "done"), "Cancelled."]


@pytest.mark.parametrize("seed", range(3))
def test_conversations_that_open_alike_stay_apart_and_count_tokens_once(read, seed):
    records = [*calls("R1"), *calls("R2"), *calls("R3", requestMetadata={"dlc": "judge"})] * 2
    random.Random(seed).shuffle(records)
    sessions = read(records)
    assert sorted(map(path, sessions), key=str) == [expected("R1"), expected("R2")]
    assert {(one.usage.input_tokens, one.usage.output_tokens, *one.missing) for one in sessions} == {(30, 3)}


def test_metadata_joins_a_history_that_drops_its_start_and_a_retry(read):
    records = calls("R1", requestMetadata={"sessionId": "s-1", "user_id": "u"})
    records.insert(2, records[2] | {"requestId": "failed", "errorCode": "ThrottlingException", "output": None})
    del records[3]["input"]["inputBodyJson"]["messages"][:2]
    for second, record in enumerate(records):
        record["timestamp"] = f"2026-12-01T10:00:0{second}Z"
    (session,) = read(records)
    assert (session.session, session.user, path(session), session.ended_by) == ("s-1", "u", expected("R1"), None)
    assert session.usage.input_tokens == 30


def test_a_lost_record_loses_the_tokens_and_no_step(read):
    (session,) = read(calls("R1")[::2])
    assert (path(session), session.usage) == (expected("R1"), None)


@pytest.mark.parametrize("side", ["input", "output"])
def test_a_body_that_was_moved_is_missing(read, side):
    records = calls("R1", requestMetadata={"session_id": "s"})
    records[2][side] = {f"{side}BodyS3Path": "s3://logs/data/x", f"{side}TokenCount": 5}
    (session,) = read(records)
    assert session.missing == ["tools", "args", "results", "text"]


def test_anthropic_bodies_whole_and_streamed(read):
    ask, use = {"role": "user", "content": "Go"}, {"type": "tool_use", "id": "t", "name": "look", "input": {"a": 1}}
    chunks = [{"type": "content_block_start", "index": 0, "content_block": use | {"input": {}}}]
    chunks += [{"index": 0, "delta": {"partial_json": part}} for part in ('{"a"', ": 1}")]
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": "ok"}]}
    history = [ask, {"role": "assistant", "content": [use]}, result]
    (session,) = read(
        [logged("a", [ask], chunks), logged("b", history, {"content": [{"type": "text", "text": "Done"}]})]
    )
    assert (path(session), session.usage.input_tokens) == (["Go", ({"a": 1}, "ok"), "Done"], 20)


def test_a_conversation_over_two_observe_runs_is_one_session(dlc):
    records = calls("R1")
    for number, batch in enumerate([records[1:], records[:1]]):
        dlc("observe", AIRLINE, "--source", write(Path(f"{number}.json"), batch))
    findings = dlc("triage", "list", AIRLINE, "--json").json["findings"]
    assert [(finding["criterion"], finding["sessions"]) for finding in findings] == [("lookup-first", 1)]
