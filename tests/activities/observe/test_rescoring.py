"""A fix to a check reaches the verdicts that are stored."""

import pytest

from agent_dlc.checks.base import PASS, fail
from agent_dlc.checks.steps import Forbid
from agent_dlc.traces import calls
from tests.builders import AUDIT, NO_WIPE, SOLVED, call, criterion, says, user, write_lines, write_standard
from tests.production import AIRLINE, CANCEL, LOOKUP, stored, turn, write


def session(name, *tools):
    return {"session": name, "user": name, "steps": [user(), *map(call, tools), says()]}


@pytest.fixture
def observe_with_a_fault(dlc, monkeypatch):
    """The revision before missed a call that was not the first."""

    def faulty(self, session, example):
        return fail("wiped", [1], "wipe") if session.steps[1].name == "wipe" else PASS

    def run(*more):
        folder = write_standard([NO_WIPE, SOLVED, *more], audit=AUDIT)
        dlc("approve", folder, "--by", "owner")
        records = [session("seen", "wipe", "wipe"), session("missed", "look", "wipe"), session("fine", "look")]
        with monkeypatch.context() as old:
            old.setattr(Forbid, "revision", Forbid.revision - 1)
            old.setattr(Forbid, "score", faulty)
            return dlc("observe", folder, "--source", write_lines("prod.jsonl", records), "--json").json

    return run


def test_stale_verdicts_are_named_until_they_are_scored_again(dlc, observe_with_a_fault):
    assert observe_with_a_fault()["stale"] == 0
    again = ("observe", "standard", "--source", "prod.jsonl")
    assert dlc(*again, "--json").json.items() >= {"sessions": 0, "stale": 3, "outdated": 3}.items()
    assert ": 3 sessions. To score again: dlc observe STANDARD --rescore" in " ".join(dlc(*again).out.split())
    rescored = dlc("observe", "standard", "--rescore", "--json").json
    assert rescored.items() >= {"sessions": 3, "stale": 0, "outdated": 0}.items()
    assert rescored["criteria"]["no-wipe"]["fail"] == 2
    assert [one["examples"] for one in rescored["alerts"]] == [["missed"]]
    assert dlc("observe", "standard", "--rescore", "--json").json.items() >= {"sessions": 0, "alerts": []}.items()
    assert dlc("define", "standard", "--json").json["approved"]


@pytest.mark.parametrize("review", [("confirm",), ("dismiss", "--why", "It is a drill.")])
def test_findings_keep_their_ids_and_reviews(dlc, observe_with_a_fault, review):
    [finding] = [one["id"] for one in observe_with_a_fault()["findings"] if one["criterion"]]
    assert dlc("triage", review[0], finding, "--by", "ann", *review[1:]).code == 0
    rescored = dlc("observe", "standard", "--rescore", "--json").json
    assert [(one["id"], one["sessions"]) for one in rescored["findings"] if one["criterion"]] == [(finding, 2)]
    assert [one["action"] for one in dlc("triage", "show", finding, "--json").json["reviews"]] == [review[0]]
    assert stored("FROM reopenings") == []


def test_no_judge_is_asked_again(dlc, judge, observe_with_a_fault):
    judge.configure(config={"observe": {"floor": 0}})
    judge.answer = lambda asked: {"reasoning": "Kind.", "steps": [], "verdict": "pass"}
    observe_with_a_fault(criterion("polite", {"judge": "The answer is polite."}, "monitor"))
    query = "SELECT session, status FROM analysis.verdicts WHERE criterion = 'polite' ORDER BY ALL"
    before, asked = stored(query), len(judge.asked)
    assert {status for _, status in before} == {"pass"}
    assert dlc("observe", "standard", "--rescore", "--sample", "0", "--json").json["sessions"] == 3
    assert stored(query) == before
    assert len(judge.asked) == asked


def test_a_pruned_session_keeps_its_verdicts_and_is_not_counted_as_stale(dlc, observe_with_a_fault):
    observe_with_a_fault()
    dlc("prune", "--user", "seen")
    assert dlc("observe", "standard", "--rescore", "--json").json.items() >= {"sessions": 2, "stale": 0}.items()
    assert stored("SELECT count(*) FROM analysis.verdicts WHERE status = 'fail'") == [(2,)]


@pytest.fixture
def observe(dlc):
    return lambda source, *flags: dlc("observe", AIRLINE, "--source", source, "--json", *flags)


@pytest.fixture
def earlier_reader(observe, monkeypatch):
    """Stores spans as a reader did that took every call for declined. Gives the source."""
    source = write(turn("s", "t1", CANCEL, LOOKUP))
    with monkeypatch.context() as old:
        old.setattr("agent_dlc.store.sessions.READER_REVISION", 1)
        old.setattr(calls, "says_declined", lambda result: True)
        observe(source)
    assert statuses() == ["pass"]
    return source


def statuses():
    return [status for (status,) in stored("SELECT status FROM analysis.verdicts WHERE criterion = 'lookup-first'")]


def test_a_verdict_changes_when_its_spans_are_read_again(observe, earlier_reader):
    observe(earlier_reader, "--rescore")
    assert statuses() == ["fail"]


def test_reading_a_source_again_after_an_upgrade_doubles_nothing(observe, earlier_reader):
    observe(earlier_reader, "--rescore")
    counts = "SELECT (SELECT count(*) FROM sessions), (SELECT count(*) FROM fragments), (SELECT count(*) FROM verdicts)"
    before = stored(counts)
    assert observe(write(turn("s", "t1", CANCEL, LOOKUP), "copy.jsonl")).json["alerts"] == []
    assert stored(counts) == before


def test_a_session_that_can_no_longer_be_read_keeps_no_pass(observe, earlier_reader, monkeypatch):
    monkeypatch.setenv("DLC_LIMIT_SESSION_STEPS", "2")
    observe(earlier_reader, "--rescore")
    assert statuses() == ["error"]
