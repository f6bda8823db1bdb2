"""Observe on files: scores, revisions, quarantine, findings and alerts."""

from pathlib import Path

import pytest

from agent_dlc.activities.observe import batches
from agent_dlc.adapters.sources.files import Files
from agent_dlc.store.sessions import load_observed
from tests.builders import call, criterion, says, user, write_standard
from tests.production import AIRLINE, CANCEL, LOOKUP, alerts, findings, session, stored, turn, write


@pytest.fixture
def night(dlc):
    return lambda records, *args, standard=AIRLINE: dlc(
        "observe", standard, "--source", write(records), "--json", *args
    )


def test_failures_become_findings_and_alerts_once(night):
    records = [
        session("a", LOOKUP, CANCEL),
        session("b", CANCEL),
        session("c", CANCEL),
        session("d", "book_reservation", asks="Book a seat"),
        session("e", *[LOOKUP] * 16),
        session("dlc-test-1", CANCEL),
    ]
    first = night(records)
    assert (first.code, first.json["sessions"], first.json["test_sessions"]) == (1, 5, 1)
    assert [first.json["criteria"]["lookup-first"][key] for key in ("pass", "fail", "rate")] == [2, 3, 0.4]
    assert first.json["criteria"]["task-solved"]["na"] == 5
    assert alerts(first) == [("hard", "lookup-first", "cancel"), ("hard", "lookup-first", "unknown")]
    assert findings() == {
        ("lookup-first", "cancel", CANCEL): ["b", "c"],
        ("lookup-first", "unknown", "book_reservation"): ["d"],
        ("short-path", "cancel", None): ["e"],
    }
    before = stored("FROM verdicts"), stored("FROM findings")
    again = night(records)
    assert (again.code, again.json["sessions"], again.json["alerts"], again.json["findings"]) == (0, 0, [], [])
    assert (stored("FROM verdicts"), stored("FROM findings")) == before


def test_a_grown_record_is_a_revision_and_an_older_copy_is_not(night):
    assert night([session("a", CANCEL)]).code == 1
    grown = night([session("a", CANCEL, "think"), session("a")])
    assert (grown.code, grown.json["sessions"]) == (0, 1)
    assert night([session("a", CANCEL)]).json["sessions"] == 0
    assert night([session("a", CANCEL, "think", CANCEL)]).code == 1
    assert stored("SELECT session, revision FROM observed") == [("a", 3)]


@pytest.mark.parametrize("order", [1, -1])
def test_a_reused_id_hides_no_failure(night, order):
    records = [session("a", CANCEL), session("a", LOOKUP, "think", asks="Where is my bag?")][::order]
    ran = night(records)
    assert (ran.code, ran.json["sessions"]) == (1, 2)
    assert night(records[::-1]).json["sessions"] == 0


def test_late_spans_rebuild_the_session_and_its_findings_follow(night):
    assert night(turn("s", "t2", CANCEL, at=100)).code == 1
    late = night(turn("s", "t1", LOOKUP))
    assert (late.code, late.json["sessions"], findings()) == (0, 1, {})
    observed = stored(lambda con: load_observed(con, "airline", "s"))
    assert [step.name for _, step in observed.session.of_kind("tool")] == [LOOKUP, CANCEL]
    assert (observed.revision, observed.verdicts["lookup-first"].status) == (2, "pass")


def test_a_hard_constraint_that_cannot_be_checked_is_not_green(dlc):
    ran = dlc("observe", AIRLINE, "--source", write([session("a", missing=["tools"])]))
    assert ran.code == 3
    assert "lookup-first could not be checked in 1 session of the intent cancel, such as a" in ran.out


def test_only_what_cannot_be_scored_is_quarantined_and_only_once(night):
    records = [
        session("good", LOOKUP),
        '{"steps": [oops]}',
        {"what": "else"},
        {"session": "empty", "steps": [], "missing": ["tools"]},
        session("unrun", ended_by="not_run"),
        {"session": "crashed", "steps": [], "ended_by": "crash"},
    ]
    first = night(records)
    assert (first.json["sessions"], first.json["quarantined"]) == (2, 4)
    for named in ("night.jsonl:2", "night.jsonl:3", "empty: none of its steps", "unrun: the agent was never run"):
        assert named in first.err
    assert night(records).json["quarantined"] == 0
    assert night([session("empty", LOOKUP)]).json["sessions"] == 1
    assert stored("SELECT count(*) FROM quarantine") == [(3,)]


@pytest.mark.parametrize("records", [[], ["junk"], [session("dlc-test-1")]])
def test_nothing_usable_is_no_data(night, records):
    ran = night(records)
    assert ran.code == 3
    assert [kind for kind, *_ in alerts(ran)] == ["no_data", *["pipeline"] * bool(ran.json["quarantined"])]


def test_the_window_goes_by_the_sessions_time(night):
    records = [session(f"d{day}", started=f"2020-01-0{day}T00:00:00Z") for day in (1, 2, 3)]
    records += [session("timeless"), *turn("spans", "t1")]
    night(records, "--since", "2020-01-02", "--until", "2020-01-03")
    assert stored("SELECT session FROM observed ORDER BY 1") == [("d2",), ("timeless",)]
    assert night(records[:3], "--since", "7d").code == 3
    assert night(records).json["sessions"] == 3


def test_a_changed_check_scores_again_and_new_wording_does_not(night, tmp_path):
    records, text = [session("a", CANCEL, "think")], (AIRLINE / "standard.yaml").read_text()
    night(records)
    (tmp_path / "standard.yaml").write_text(text.replace("The agent", "It"))
    assert night(records, standard=tmp_path).json["sessions"] == 0
    (tmp_path / "standard.yaml").write_text(text.replace("count: 15", "count: 1"))
    ran = night(records, standard=tmp_path)
    assert (ran.json["sessions"], ran.json["alerts"], ran.json["criteria"]["short-path"]["fail"]) == (1, [], 1)
    assert stored("SELECT count(*), count(superseded) FROM verdicts") == [(len(ran.json["criteria"]) + 1, 1)]


def test_a_run_that_is_stopped_loses_no_alert(night, monkeypatch):
    records, read = [session("a", CANCEL), session("b", LOOKUP)], Files.read

    def cut_off(self, window, cursor):
        yield from list(read(self, window, cursor))[:2]
        raise OSError("no space left")

    with monkeypatch.context() as patch:
        patch.setattr(batches, "RECORDS_A_BATCH", 1)
        patch.setattr(Files, "read", cut_off)
        assert night(records).code == 3
    ran = night(records)
    assert (ran.code, ran.json["sessions"], alerts(ran)) == (1, 1, [("hard", "lookup-first", "cancel")])


def test_sources_come_from_the_settings(dlc):
    Path("project").mkdir()
    write([session("a", LOOKUP)], "project/logs.jsonl")
    Path("project/dlc.yaml").write_text("sources: [logs.jsonl]\n")
    ran = dlc("observe", AIRLINE, "--config", "project/dlc.yaml")
    assert ran.code == 0
    assert "1 session newly scored" in ran.out


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--source", "absent.jsonl"], "absent.jsonl: no such file"),
        (["--source", "cloudwach://group"], "did you mean 'cloudwatch'"),
        (["--source", "s3://"], "names no bucket"),
        (["--source", "cloudwatch://a b"], "not a log group's name"),
        (["--since", "yesterday"], "is not a time"),
        (["--since", "1h", "--until", "2h"], "is not before"),
        (["--sample", "10"], "from 0 to 1"),
    ],
)
def test_a_mistake_is_named_and_stores_nothing(night, args, message):
    ran = night([session("a")], *args)
    assert (ran.code, message in ran.err, Path(".dlc").exists()) == (2, True, False)


@pytest.mark.parametrize("together", [True, False])
def test_a_copy_without_its_content_withdraws_no_failure(night, together):
    whole, bare = session("a", CANCEL), session("a", CANCEL, missing=["text"])
    for step in bare["steps"]:
        step.pop("text", None)
    for records in [[whole, bare]] if together else [[whole], [bare]]:
        night(records)
    assert findings() == {("lookup-first", "cancel", CANCEL): ["a"]}


@pytest.mark.parametrize("order", [1, -1])
def test_a_longer_record_with_the_same_id_does_not_hide_forbidden_closing_words(night, order):
    standard = write_standard([criterion("quiet", {"answer": {"not_contains": "secret"}})])
    steps = [[user(), says("A secret.")], [user(), call("think"), says("Fine.")]]
    records = [{"session": "a", "steps": one} for one in steps][::order]
    assert alerts(night(records, standard=standard)) == [("hard", "quiet", "default")]
    assert night(records, standard=standard).json["sessions"] == 0
