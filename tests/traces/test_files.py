import gzip
import io
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_dlc.errors import InputError
from agent_dlc.traces import Record, Session, read_log_event, read_paths, read_records

RUNS = [{"session": name, "steps": [{"kind": "user", "text": "café"}]} for name in "abc"]
A, B, C = (json.dumps(run, ensure_ascii=False).encode() + b"\n" for run in RUNS)


def read(content, name="runs.jsonl"):
    Path(name).write_bytes(content)
    return [item.session if isinstance(item, Session) else str(item) for item in read_paths([Path(name)])]


@pytest.mark.parametrize(
    "content",
    [
        A + B + C.strip(),
        b"\xef\xbb\xbf" + (A + b"\n  \n" + B + C).replace(b"\n", b"\r\n"),
        gzip.compress(A) + gzip.compress(B + C),
        A.strip() + B.strip() + C.strip(),
        b"[\n" + b",\n".join(line.strip() for line in (A, B, C)) + b"\n]",
        json.dumps(RUNS).encode(),
        json.dumps(RUNS, indent=2).encode(),
        json.dumps(RUNS, indent=0).encode(),
        "\n".join(json.dumps(run, indent=2) for run in RUNS).encode(),
        A + json.dumps(RUNS[1] | {"outcome": {"reward": float("nan")}}).encode() + b"\n" + C,
    ],
    ids=range(10),
)
def test_every_way_to_save_gives_the_same_sessions(content):
    assert read(content) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("junk", "reason"),
    [
        (b"oops", "not valid JSON"),
        (b'{"steps": [', "not valid JSON"),
        (b'{"steps": [{"kind": "us', "not valid JSON"),
        (b"[INFO] started", "not valid JSON"),
        (b"42", "not a JSON object"),
        (b'{"hello": 1}', "not in a known trace format"),
        (b'{"steps": []}', "no steps"),
        (b'{"steps": [{"kind": "user", "text": "caf\xe9"}]}', "UTF-8"),
        (b'{"a":' * 201 + b"1" + b"}" * 201, "DLC_LIMIT_NESTING"),
        (b'{"a":' * 20_000 + b"1" + b"}" * 20_000, "DLC_LIMIT_NESTING"),
    ],
    ids=range(10),
)
@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_bad_line_is_named_and_the_others_are_read(junk, reason, place):
    lines = [A, B]
    lines.insert(place, junk + b"\n")
    items = read(b"".join(lines))
    problem = items.pop(place)
    assert items == ["a", "b"]
    assert problem.startswith(f"runs.jsonl:{place + 1}: ")
    assert reason in problem


def test_a_cut_off_gzip_keeps_what_came_before():
    *sessions, problem = read(gzip.compress(A + B + C, compresslevel=0)[:-20])
    assert sessions == ["a", "b"]
    assert "cut off" in problem


@pytest.mark.parametrize("cut", [2, 30])
def test_a_cut_off_list_is_reported(cut):
    items = read(json.dumps(RUNS, indent=2).encode()[:-cut])
    assert items[:2] == ["a", "b"]
    assert "not valid JSON" in items[-1]


def test_the_size_limit_holds_for_a_record_and_not_for_a_list(monkeypatch):
    monkeypatch.setenv("DLC_LIMIT_RECORD_BYTES", "100")
    first, problem, last = read(A + B.replace(b"caf", b"x" * 500) + C)
    assert (first, last) == ("a", "c")
    assert problem.startswith("runs.jsonl:2: past the limit of 100")
    assert read(json.dumps(RUNS).encode()) == ["a", "b", "c"]


def test_an_object_is_refused_past_its_inflated_size(monkeypatch):
    monkeypatch.setenv("DLC_LIMIT_OBJECT_BYTES", "1000")
    assert "DLC_LIMIT_OBJECT_BYTES" in read(gzip.compress(A * 1000))[-1]


def test_lines_are_streamed_even_after_a_broken_first_one():
    stream = io.BytesIO(b'{"steps": [\n' + A * 50_000)
    next(item for item in read_records(stream, "big") if isinstance(item, Record))
    assert stream.tell() < len(stream.getvalue()) / 4


def test_a_folder_gives_each_trace_file_once(tmp_path, caplog):
    (tmp_path / "sub").mkdir()
    files = {"a.jsonl": A, "sub/no-suffix": gzip.compress(B), ".hidden": C, "LICENSE": b"MIT", "z.json": b"{"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    first, second, broken = read_paths([tmp_path, Path("a.jsonl")])
    assert (first.session, second.session) == ("a", "b")
    assert broken.where.endswith("z.json:1")
    assert "LICENSE: skipped" in caplog.text


def test_a_missing_path_is_refused_before_anything_is_read(tmp_path):
    with pytest.raises(InputError, match="nowhere: no such file"):
        read_paths([tmp_path, Path("nowhere")])


def test_a_log_event_may_be_plain_output_but_not_broken_json():
    assert read_log_event("Starting up", "e1") == []
    assert read_log_event('{"a": 1}', "e1") == [Record("e1", {"a": 1})]
    assert "not valid JSON" in read_log_event('{"traceId": "1', "e1")[0].reason


LINES = [A, b'{"steps": [\n', b'{"a": {"b": 1}\n', b"[\n", b"]\n", b"text}\r\n", b'{"a":\n', b"{}\n", b"\n", b"{},\n"]


@given(st.lists(st.sampled_from(LINES), max_size=12), st.booleans(), st.sampled_from([20, 10_000]))
def test_where_a_file_is_cut_changes_nothing(lines, exported, most):
    text = b"".join(b"2026-01-01T00:00:00.000Z " * (exported and at % 3 != 2) + one for at, one in enumerate(lines))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DLC_LIMIT_RECORD_BYTES", str(most))
        whole = list(read_records(io.BytesIO(text), "a"))
        patch.setattr("agent_dlc.traces.jsontext.FIRST_BYTES", 1)
        patch.setattr("agent_dlc.traces.jsontext.BLOCK_BYTES", 1)
        assert list(read_records(io.BytesIO(text), "a")) == whole
