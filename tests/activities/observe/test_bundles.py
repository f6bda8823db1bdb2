"""Spans travel as compressed objects, and are stored as bundles."""

import gzip
import json
from pathlib import Path

import pytest

from agent_dlc.activities.observe import batches
from agent_dlc.store import Workspace
from agent_dlc.traces import jsontext
from tests.builders import NO_WIPE, call, says, user, write_standard
from tests.production import turn

SPANS = [span for n in range(30) for span in turn(f"s{n}", f"t{n}", "look", "wipe" if n % 3 else "look")]
WHOLE = [{"session": f"w{n}", "steps": [user(), call("look"), says()]} for n in range(30)]


def zipped(records):
    return gzip.compress("".join(json.dumps(record) + "\n" for record in records).encode())


def stored(query):
    with Workspace(Path(".dlc")).read() as con:
        return con.execute(query).fetchall()


@pytest.fixture
def observe(dlc):
    write_standard([NO_WIPE])
    Path("logs").mkdir()

    def run(**files):
        for name, data in files.items():
            Path(f"logs/{name}.gz").write_bytes(data)
        return dlc("observe", "standard", "--source", "logs", "--json").json

    return run


def test_a_trace_of_an_object_is_one_row(observe):
    observe(a=zipped(SPANS))
    assert stored("SELECT count(*), sum(size) FROM fragments") == [(30, len(SPANS))]


def test_spans_that_are_stored_are_not_stored_again_in_another_grouping(observe):
    observe(a=zipped(SPANS[::2]), b=zipped(SPANS[1::2]))
    observe(c=zipped(SPANS))
    assert stored("SELECT sum(size) FROM fragments") == [(len(SPANS),)]


def test_a_span_in_two_bundles_is_one_step(observe):
    spans = turn("s", "t", "look", "wipe", "pay")
    observe(a=zipped(spans[:-1]), b=zipped(spans[1:]))
    [(record,)] = stored("SELECT record FROM sessions")
    assert [step["name"] for step in json.loads(record)["steps"] if step["kind"] == "tool"] == ["look", "wipe", "pay"]


@pytest.mark.parametrize("limit", ["BYTES_A_CHUNK", "SESSIONS_A_CHUNK", "FRAGMENTS_A_BATCH"])
def test_the_rest_of_a_large_object_is_read_once(observe, monkeypatch, limit):
    monkeypatch.setattr(jsontext, "FIRST_BYTES", 1000)
    monkeypatch.setattr(jsontext, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(batches, limit, 3)
    result = observe(a=zipped([*WHOLE, *SPANS]))
    assert result["records"]["read"] == len(WHOLE) + len(SPANS)
    assert result["sessions"] == 60


@pytest.mark.parametrize("most", [1, batches.BYTES_A_CHUNK], ids=["in blocks", "whole"])
def test_a_damaged_object_is_not_marked_as_read(observe, monkeypatch, most):
    monkeypatch.setattr(batches, "BYTES_A_CHUNK", most)
    observe(a=zipped(SPANS)[:-20], b=zipped(WHOLE))
    assert [Path(key).name for (key,) in stored("SELECT key FROM cursors")] == ["b.gz"]
