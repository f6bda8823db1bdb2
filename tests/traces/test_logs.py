import json

import pytest

from agent_dlc.traces import Unreadable, read_paths
from agent_dlc.traces.refusals import summarised

ASKED, SAID = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def read(folder, text):
    (file := folder / "log.jsonl").write_text(text)
    return list(read_paths([file]))


@pytest.mark.parametrize("text", [lines(ASKED, SAID), lines([ASKED, SAID]), json.dumps([ASKED, SAID], indent=2)])
def test_entries_are_one_conversation(tmp_path, text):
    (session,) = read(tmp_path, text)
    assert [step.text for step in session.steps] == ["Hi", "Hello"]


def test_each_list_is_a_conversation(tmp_path):
    assert len({session.session for session in read(tmp_path, lines([ASKED, SAID], [ASKED, SAID, ASKED]))}) == 2


def test_a_large_log_is_not_cut(tmp_path):
    (session,) = read(tmp_path, lines(*[ASKED | {"content": "x" * 200_000}] * 10))
    assert len(session.steps) == 10


def test_copies_of_a_log_have_one_id(tmp_path):
    (copy := tmp_path / "copy").mkdir()
    assert read(tmp_path, lines(ASKED, SAID))[0].session == read(copy, lines(ASKED, SAID))[0].session


def test_logs_that_only_open_alike_have_their_own_ids(tmp_path):
    assert read(tmp_path, lines(ASKED, ASKED))[0].session != read(tmp_path, lines(ASKED, SAID))[0].session


@pytest.mark.parametrize("before", [0, 1])
def test_a_damaged_line_is_named_and_marks_evidence(tmp_path, before):
    damage, session = read(tmp_path, lines(*[ASKED] * before) + '{"rol\n' + lines(SAID))
    assert isinstance(damage, Unreadable)
    assert damage.where.endswith(f":{before + 1}")
    assert "tools" in session.missing


def test_a_session_among_entries_stays_apart(tmp_path):
    assert len(read(tmp_path, lines(ASKED, {"messages": [ASKED]}, SAID))) == 2


@pytest.mark.parametrize(
    ("text", "says", "records"),
    [
        ("a,b\n1,2\n3,4\n", "CSV, and not a known trace format (3 records)", 3),
        ("<!DOCTYPE html>\n<p>Sign in</p>\n", "HTML", 2),
        ("[INFO] started\nstopped\n", "plain text", 2),
        ("%PDF-1.7\nx\ny\n", "a PDF", 1),
        (lines({"a": 1}, {"a": 2}), "(its keys: 'a'); 2 JSON records", 2),
    ],
)
def test_a_refused_file_gets_one_message(tmp_path, text, says, records):
    (message,) = summarised(items := read(tmp_path, text))
    assert says in message
    assert len(items) == records


def test_each_damaged_line_keeps_its_message(tmp_path):
    assert len(summarised(read(tmp_path, '{"a\n{"b\n'))) == 2
