"""Small traces, each with the verdicts that are right for what really happened."""

import json
from pathlib import Path

import pytest

import agent_dlc

FOLDER = Path(__file__).parent / "cases"
CASES = [json.loads(line) for line in (FOLDER / "cases.jsonl").read_text().splitlines()]


def status_of(check, session, folder):
    criterion = {"id": "rule", "says": "A rule.", "dimension": "quality", "tier": "monitor", "check": check}
    terms = {"name": "cases", "owner": "Support", "goal": "Read traces.", "criteria": [criterion]}
    (folder / "standard.yaml").write_text(json.dumps(terms))
    [verdict] = agent_dlc.score(agent_dlc.load_standard(folder), session)
    return verdict.status


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"].partition(".")[0])
def test_case(case, tmp_path):
    [session] = agent_dlc.read_sessions(FOLDER / case["file"])
    for one in case["checks"]:
        assert status_of(one["check"], session, tmp_path) in one["right"], one["check"]


ASKED = {"role": "user", "content": "Hi"}
CALL = {"id": "1", "function": {"name": "close", "arguments": "{}"}}
ITEM = {"type": "function_call", "call_id": "1", "name": "close", "arguments": "{}"}
APPROVAL = {"type": "mcp_approval_request", "id": "a", "name": "close", "arguments": "{}"}
APPROVED = {"type": "mcp_approval_response", "approval_request_id": "a", "approve": True}
AI = {"content": "", "tool_calls": [{"id": "1", "name": "close", "args": {}}]}


def read(record, folder):
    (folder / "trace.json").write_text(json.dumps(record))
    [session] = agent_dlc.read_sessions(folder / "trace.json")
    return session


@pytest.mark.parametrize(
    ("check", "status"),
    [
        ({"forbid": {"tool": "close"}}, "fail"),
        ({"forbid": {"tool": "other"}}, "pass"),
        ({"forbid": {"tool": "close", "status": "error"}}, "error"),
        ({"require": {"tool": "close"}}, "error"),
        ({"require": {"tool": "other"}}, "fail"),
    ],
)
def test_an_unconfirmed_call_gives_error_where_its_outcome_decides(check, status, tmp_path):
    printed = read({"messages": [ASKED, {"role": "assistant", "tool_calls": [CALL]}]}, tmp_path).to_json()
    assert status_of(check, read(json.loads(printed), tmp_path), tmp_path) == status


@pytest.mark.parametrize(
    ("record", "status"),
    [
        ([ASKED, ITEM, {"type": "function_call_output", "call_id": "1", "output": "done"}], "ok"),
        ([{"type": "response_item", "payload": item} for item in (ASKED, ITEM)], "unconfirmed"),
        ([ASKED, APPROVAL], "blocked"),
        ([ASKED, APPROVAL, APPROVED], "unconfirmed"),
        ([ASKED, APPROVAL, APPROVED, APPROVAL | {"type": "mcp_call", "approval_request_id": "a", "output": "x"}], "ok"),
        ([{"type": "ai", "data": AI}, {"type": "tool", "data": {"content": "no", "status": "error"}}], "error"),
        ({"contents": [{"role": "model", "parts": [{"function_call": {"name": "close"}}]}]}, "unconfirmed"),
        ({"messages": [{"role": "assistant", "additional_kwargs": {"tool_calls": [CALL]}}]}, "unconfirmed"),
        ({"steps": [{"kind": "Tool", "name": "close", "status": "Success", "started": "soon"}]}, "ok"),
        ({"steps": [{"kind": "tool", "name": "close", "status": "pending"}]}, "unconfirmed"),
        ({"steps": [{"kind": "tool", "name": "close", "result": "\ud83d"}], "usage": {"cost": "n/a"}}, "ok"),
    ],
)
def test_the_one_call_is_read_with_its_status(record, status, tmp_path):
    session = read(record, tmp_path)
    assert [(step.name, step.shown_status) for _, step in session.of_kind("tool")] == [("close", status)]
    assert session.missing == []


@pytest.mark.parametrize(
    ("fields", "missing"),
    [
        ({"tools_called": ["close"]}, ["tools"]),
        ({"extra": {"actions": [{"tool": "close", "args": {}}]}}, ["tools"]),
        ({"tools": [CALL], "expected_tools": [CALL], "metadata": {"name": "run"}}, []),
    ],
)
def test_calls_under_other_keys_are_marked_missing(fields, missing, tmp_path):
    assert read({"messages": [ASKED], **fields}, tmp_path).missing == missing


def test_cached_tokens_that_are_reported_apart_count_as_input(tmp_path):
    usage = {"inputTokens": 5000, "outputTokens": 1, "cacheReadInputTokens": 4000}
    assert read({"messages": [ASKED], "usage": usage}, tmp_path).usage.input_tokens == 9000


@pytest.mark.parametrize("name", ["openai-responses", "langchain", "langchain-dumpd", "gemini"])
def test_real_message_exports(name, data):
    [right] = [one for one in json.loads((data / "exports/expected.json").read_text()) if one["format"] == name]
    [session] = agent_dlc.read_sessions(data / "exports" / right["file"])
    calls = [step for _, step in session.of_kind("tool")]
    assert [call.name for call in calls] == right["tools"]
    assert [at for at, call in enumerate(calls) if call.status != "ok"] == right["failed"]
    assert (session.usage and [session.usage.input_tokens, session.usage.output_tokens]) == right["tokens"]
    assert session.missing == []
    if right["answer_starts"]:
        assert session.steps[-1].text.startswith(right["answer_starts"])
