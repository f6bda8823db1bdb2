"""Each way in which the pipeline can fail raises an alert, which then clears by itself."""

import bz2
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from agent_dlc.activities.observe.health import recorded
from agent_dlc.runtime.project import Project
from tests.activities.observe.test_alerts import hook, told, traffic  # noqa: F401
from tests.builders import NO_WIPE, says, user, write_lines, write_standard

OPENED_AND_CLEARED = [("pipeline", "open"), ("pipeline", "cleared")]
CHANNEL = "alerts: {channels: {all: {type: webhook, env: HOOK}}, %s}\n"
MISTYPED = [
    "{expect: expect_column_values_to_not_be_nul, args: {column: user}}",
    "{expect: expect_column_values_to_not_be_null, args: {column: usr}}",
]


@pytest.fixture
def sent(hook):  # noqa: F811
    write_standard([NO_WIPE])
    return hook


@pytest.fixture
def run(dlc, sent):
    return lambda command, *more: dlc(command, "standard", "--source", "prod", *more, "--json")


def configure(text, alerts=""):
    Path("dlc.yaml").write_text(CHANNEL % alerts + text)


def problems(ran):
    return [one["key"].removeprefix("pipeline:") for one in ran.json["alerts"] if one["kind"] == "pipeline"]


def junk(name, count):
    write_lines(f"prod/{name}.jsonl", [{name: number} for number in range(count)])


def hours_ago(hours):
    return (datetime.now(UTC) - timedelta(hours=hours)).isoformat()


@pytest.mark.parametrize(("status", "code"), [(403, "AccessDenied"), (503, "SlowDown")])
def test_a_failed_source_alerts_and_the_night_is_not_finished(run, sent, aws, strict_aws, monkeypatch, status, code):
    def metrics():
        return {one["MetricName"] for one in aws.client("cloudwatch").list_metrics(Namespace="N")["Metrics"]}

    configure("", "metrics: {namespace: N}")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    aws.put_object("traces", "a.jsonl", [])
    refusal = (status, f"<Error><Code>{code}</Code></Error>".encode())
    strict_aws.answer = lambda request: refusal if request.path.startswith("/traces") else None
    traffic("a", "look")
    ran = run("observe", "--source", "s3://traces")
    assert ran.code == 3
    assert ran.json["sessions"] == 1
    assert problems(ran) == ["source:s3://traces"]
    assert metrics() & {"Sessions", "NightFinished"} == {"Sessions"}
    strict_aws.answer = lambda request: None
    assert run("observe", "--source", "s3://traces").code == 0
    assert "NightFinished" in metrics()
    assert told(sent) == OPENED_AND_CLEARED


def test_a_missing_source_does_not_stop_the_hard_alerts(dlc, sent):
    configure("sources: [gone, prod]")
    traffic("a", "wipe")
    ran = dlc("watch", "standard", "--json")
    assert ran.code == 1
    assert problems(ran) == ["source:gone"]


def test_the_quarantine_alert_stands_until_good_records_are_read(run, sent):
    traffic("a", "look")
    junk("junk", 999)
    assert run("observe").code == 3
    assert problems(run("watch")) == ["quarantine"]
    assert problems(run("observe")) == ["quarantine"]
    traffic("b", "look", 3)
    assert run("observe").code == 0
    assert told(sent) == OPENED_AND_CLEARED


@pytest.mark.parametrize(
    ("command", "good", "bad", "settings", "code"),
    [
        ("observe", 95, 5, "", 0),
        ("observe", 94, 6, "", 3),
        ("observe", 94, 6, "max_quarantined: 0.1", 0),
        ("watch", 2, 1, "", 0),
        ("watch", 2, 5, "", 3),
    ],
)
def test_the_share_that_may_be_quarantined(run, command, good, bad, settings, code):
    configure(f"quality: {{{settings}}}")
    traffic("a", "look", good)
    junk("junk", bad)
    assert run(command).code == code


@pytest.mark.parametrize(
    ("settings", "first", "subject"),
    [
        ("min_sessions: 2", {}, "volume"),
        ("max_age: 6h", {"started": hours_ago(7)}, "freshness"),
        ("", {"started": hours_ago(-48)}, "clock"),
        (
            "expectations: [{expect: expect_column_values_to_not_be_null, args: {column: user}}]",
            {},
            "expectation:expect_column_values_to_not_be_null(user)",
        ),
    ],
)
def test_a_missed_quality_check_alerts_until_it_is_met(run, sent, settings, first, subject):
    configure(f"quality: {{{settings}}}")
    traffic("a", "look", **first)
    assert run("observe").code == 3
    assert problems(run("observe")) == [subject]
    traffic("b", "look", 2, started=hours_ago(1), user="u")
    assert run("observe").code == 0
    assert told(sent) == OPENED_AND_CLEARED


@pytest.mark.parametrize("expectation", [*MISTYPED, "{expect: expect_column_to_exist, arg: {column: user}}"])
def test_a_mistyped_expectation_stops_no_hard_alert(run, sent, expectation):
    configure(f"quality: {{expectations: [{expectation}]}}")
    traffic("a", "wipe")
    assert run("watch").code == 1
    assert run("observe").code == 1
    assert "did you mean" in sent[-1]["says"]


def test_watch_does_not_import_great_expectations(sent):
    configure(f"quality: {{min_sessions: 5, expectations: [{MISTYPED[0]}]}}")
    traffic("a", "look")
    code = """import sys, pathlib
from agent_dlc.activities.observe import Project, watch
print(watch(Project.open(), pathlib.Path("standard"), ["prod"]).sessions, "great_expectations" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["1", "False"]


def test_a_crash_alerts_and_sends_the_hard_alerts_found_before_it(run, sent, monkeypatch):
    traffic("a", "wipe")
    with monkeypatch.context() as patch:
        patch.setattr("agent_dlc.activities.observe.notify.conclude", lambda *_, **__: 1 / 0)
        assert run("observe").code == 3
    assert told(sent) == [("hard", "open"), ("pipeline", "open")]
    assert run("observe").code == 1
    assert told(sent[2:]) == [("pipeline", "cleared")]


def test_the_next_run_finds_one_that_was_killed(run, sent):
    traffic("a", "look")
    code = """import os, pathlib
from agent_dlc.activities import observe
observe.score_sessions = lambda *_, **__: os.kill(os.getpid(), 9)
observe.observe(observe.Project.open(), pathlib.Path("standard"), ["prod"])"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == -9
    assert problems(run("watch")) == ["run:observe"]
    runs = run("doctor").json["runs"]
    assert [(one["kind"], one["outcome"]) for one in runs] == [("observe", "killed"), ("watch", "inconclusive")]
    assert run("observe").code == 0
    assert told(sent) == OPENED_AND_CLEARED


def test_a_live_run_is_not_taken_for_a_killed_one(run):
    traffic("a", "look")
    with recorded(Project.open(), Path("standard"), "backfill"):
        assert run("watch").code == 0
        assert run("doctor").json["runs"][0]["outcome"] == "running"


def test_doctor_says_when_each_last_ran(dlc, run):
    traffic("a", "look", 2)
    run("observe")
    said = " ".join(dlc("doctor", "standard").out.split())
    assert "UTC: completed, 2 records read, 2 sessions scored" in said
    assert "watch has no recorded run" in said


def test_a_restored_workspace_repeats_an_alert_under_its_id(dlc, run, sent):
    traffic("a", "look")
    run("observe")
    dlc("backup", "backups")
    traffic("b", "wipe")
    run("observe")
    shutil.rmtree(".dlc")
    assert dlc("restore", "backups").code == 0
    run("observe")
    first, again = sent
    assert again["id"] == first["id"]


def test_a_recurrence_has_a_new_id(run, sent):
    for name, hours in (("a", -48), ("b", 1), ("c", -48)):
        traffic(name, "look", started=hours_ago(hours))
        run("observe")
    assert len({one["id"] for one in sent}) == 3


def test_records_that_are_read_again_do_not_dilute_the_quarantine(run):
    good = [{"session": f"s{n}", "steps": [user(), says()]} for n in range(201)]
    write_lines("prod/a.jsonl", good[:200])
    assert run("observe").code == 0
    write_lines("prod/a.jsonl", good + [{"junk": n} for n in range(6)])
    assert problems(run("observe")) == ["quarantine"]


@pytest.mark.parametrize("command", ["observe", "watch"])
def test_a_source_that_was_read_and_is_gone_is_an_alert(run, command):
    assert run(command).code == 2
    traffic("a", "look")
    run(command)
    shutil.move("prod", "elsewhere")
    assert problems(run(command)) == ["source:prod"]


def test_one_quiet_source_among_live_ones_is_an_alert(run):
    configure("observe: {silence: 1h}")
    write_lines("other/a.jsonl", [{"steps": [user(), says()]}])
    traffic("a", "look")
    assert run("observe", "--source", "other").code == 0
    with Project.open().workspace.write() as con:
        con.execute("UPDATE arrivals SET arrived = arrived - INTERVAL 2 HOUR")
    traffic("b", "look")
    assert problems(run("observe", "--source", "other")) == ["silent:other"]


def test_traces_in_an_unknown_compression_are_not_skipped(run):
    traffic("a", "look")
    Path("prod/b.jsonl.bz2").write_bytes(bz2.compress(Path("prod/a.jsonl").read_bytes()))
    assert problems(run("observe")) == ["quarantine"]


def test_what_a_crashed_run_quarantined_is_reported_by_the_next(run, monkeypatch):
    traffic("a", "look")
    junk("b", 30)
    with monkeypatch.context() as patch:
        patch.setattr("agent_dlc.activities.observe.assemble_sessions", lambda _: 1 / 0)
        assert run("observe").code == 3
    assert problems(run("observe")) == ["quarantine"]
