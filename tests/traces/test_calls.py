import json

import pytest

from agent_dlc.traces import Record, read_record
from agent_dlc.traces.calls import issued, settle

ASK = {"role": "user", "content": "Book it"}
USE = {"type": "tool_use", "id": "a", "name": "book", "input": {}}


def read(record):
    return read_record(Record("test", record))[0]


@pytest.mark.parametrize(
    ("result", "outcome"),
    [
        ("patch rejected by user", "blocked"),
        ("aborted by user after 2.0s", "unconfirmed"),
        ("Tool call book with id a was cancelled - another message came in", "unconfirmed"),
        ("Exit code: 2\nOutput:\n", "error"),
        ("Exit code: 0\nOutput:\nExit code: 2", "ok"),
        ('{"output": "", "metadata": {"exit_code": 127}}', "error"),
        ('{"output": "", "metadata": {"exit_code": 0}}', "ok"),
        ({"type": "code_execution_result", "return_code": 3}, "error"),
        ({"result": {"content": [], "isError": True}}, "error"),
        ({"status": "error", "error_message": "full"}, "error"),
        ('{"status": "error", "tool_call_id": "a"}', "error"),
        ({"job": 7, "status": "error"}, "ok"),
    ],
)
def test_a_result_says_how_the_call_ended(result, outcome):
    call = settle(issued("book", {}), result, failed=False)
    assert ("unconfirmed" if call.unconfirmed else call.status) == outcome


def test_a_responses_log_keeps_its_output():
    session = read({"model": "m", "input": [ASK], "output": [{"role": "assistant", "content": "Booked"}]})
    assert session.steps[-1].text == "Booked"


@pytest.mark.parametrize("fields", [{"content": json.dumps([USE])}, {"tool_calls": json.dumps([USE])}])
def test_calls_stored_as_json_text_are_read(fields):
    assert read({"messages": [ASK, {"role": "assistant"} | fields]}).steps[-1].name == "book"


def test_calls_as_python_prints_them_are_missing():
    assert "tools" in read({"messages": [ASK, {"role": "assistant", "content": repr([USE])}]}).missing


def test_tokens_that_only_the_total_shows_are_counted():
    usage = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 900}
    assert read({"messages": [ASK], "usage": usage}).usage.output_tokens == 893


@pytest.mark.parametrize(
    ("answer", "unconfirmed"), [({"response": '{"error": "full"}'}, False), ({"willContinue": True}, True)]
)
def test_a_failed_or_unfinished_gemini_call_is_not_ok(answer, unconfirmed):
    asked = {"role": "model", "parts": [{"functionCall": {"name": "book"}}]}
    answered = {"role": "user", "parts": [{"functionResponse": {"name": "book"} | answer}]}
    call = read({"contents": [asked, answered]}).steps[0]
    assert (call.status, call.unconfirmed) == ("error", unconfirmed)
