"""Production's rates are of the sessions that could have broken the rule."""

from datetime import date, timedelta
from pathlib import Path

import pytest

from agent_dlc.activities.observe.drift.history import comparable
from agent_dlc.adapters.notifiers.metrics import put_rates
from agent_dlc.config.services import MetricSettings
from agent_dlc.stats import Exercised, Tally
from agent_dlc.stats.change import WINDOW
from agent_dlc.store import Workspace
from agent_dlc.store.drift import Sums
from tests.builders import AUDIT, NO_WIPE, SOLVED, call, criterion, runs, says, user, write_lines, write_standard
from tests.production import alerts, stored
from tests.web.test_views import TODAY, state, words

ORDER = {"before": {"first": {"tool": "look"}, "then": {"tool": "refund"}}}
LOOK_FIRST = criterion("look-first", ORDER, "gate", threshold=0.9)


def sessions(ago=1, kept=0, broke=0, idle=0, **more):
    paths = [("look", "refund")] * kept + [("refund",)] * broke + [()] * idle
    started = {} if ago is None else {"started": (TODAY - timedelta(days=ago)).isoformat()}
    return [
        {"session": f"s-{ago}-{at}", "steps": [user(), *map(call, path), says()], **started, **more}
        for at, path in enumerate(paths)
    ]


def nights(days, **counts):
    return [one for ago in days for one in sessions(ago, **counts)]


@pytest.fixture
def observe(dlc):
    write_standard([NO_WIPE, LOOK_FIRST])
    return lambda records, *flags: dlc("observe", "standard", "--source", write_lines("prod.jsonl", records), *flags)


def as_the_first_release_stored_it():
    with Workspace(Path(".dlc")).write() as con:
        con.execute("UPDATE verdicts SET exercised = NULL, check_revision = 1")
        con.execute("UPDATE nights SET stamp = stamp[2:]")
        con.execute("DELETE FROM night_sums WHERE regexp_matches(measure, 'exercise|user_')")


def test_the_json_has_both_rates(observe):
    criteria = observe(sessions(kept=1, broke=7, idle=92), "--json").json["criteria"]
    assert criteria["look-first"]["rate"] == 0.93
    assert criteria["look-first"]["exercised"].items() >= {"pass": 1, "fail": 7, "error": 0, "rate": 0.125}.items()
    assert criteria["no-wipe"]["exercised"]["pass"] == 100


def test_the_report_the_overview_the_views_and_a_backtest_lead_with_it(dlc, observe, web):
    said = words(observe(sessions(kept=1, broke=7, idle=92)).out)
    assert "look-first: 1 of 8; 92 sessions did not exercise it" in said
    assert "93" not in said.partition("finding")[0]
    page = web(Path("standard")).get("/")
    assert "1 of 8 92 sessions did not exercise it" in words(page.text)
    assert state(page)[0] == "bad"
    query = "SELECT criterion, count_if(exercised) FROM analysis.verdicts GROUP BY ALL ORDER BY ALL"
    assert stored(query) == [("look-first", 8), ("no-wipe", 100)]
    assert "would fail 7 sessions of 8; 92 sessions did not exercise it" in words(dlc("backtest", "standard").out)
    trial = dlc("backtest", "standard", "--json").json["criteria"]["look-first"]
    assert trial["exercised"]["total"] == {"pass": 1, "fail": 7, "error": 0}
    assert trial["total"]["pass"] == 93


@pytest.mark.parametrize("kept", [0, 1])
def test_the_overview_names_a_gate_that_never_came_up(observe, web, kept):
    observe(sessions(kept=kept, idle=5))
    assert ("no session exercised look-first" in state(web(Path("standard")).get("/"))[1]) == (not kept)


def test_metrics_have_both_rates(aws):
    tally = Tally(93, 7, 0, 0, 0.93, None, Exercised(1, 7, 0, 0.125, None))
    put_rates(MetricSettings(namespace="N"), "s", 100, {"c": tally})
    for name, value in {"PassRate": 93, "Scored": 100, "ExercisedPassRate": 12.5, "Exercised": 8}.items():
        [point] = aws.client("cloudwatch").get_metric_statistics(
            Namespace="N",
            MetricName=name,
            Dimensions=[{"Name": "Standard", "Value": "s"}, {"Name": "Criterion", "Value": "c"}],
            StartTime=TODAY,
            EndTime=TODAY + timedelta(days=2),
            Period=86400,
            Statistics=["Sum"],
        )["Datapoints"]
        assert point["Sum"] == value


@pytest.mark.parametrize(("kept", "broke", "code"), [(0, 6, 1), (6, 0, 0)])
def test_idle_sessions_do_not_keep_a_rollout_going(dlc, decide, kept, broke, code):
    rollout = {"traffic": 0.05, "floor": {"solved": 0.5}, "stop_if": {"look-first": 0.9}}
    criteria = NO_WIPE, SOLVED, criterion("look-first", ORDER, "monitor")
    decided = decide(
        runs(1, 1, 1, 0, intent="refund"), criteria, AUDIT, intents={"refund": {"limited_rollout": rollout}}
    )
    assert decided.code == 4
    source = write_lines("prod.jsonl", sessions(None, kept, broke, 94, intent="refund"))
    assert dlc("watch", "standard", "--source", source).code == code


def failure_drifts(ran):
    return [one for one in alerts(ran) if one[:2] == ("drift", "look-first")]


@pytest.mark.parametrize(
    ("before", "after", "drifts"),
    [
        ({"kept": 5, "broke": 5, "idle": 50}, {"kept": 30, "broke": 30}, False),
        ({"kept": 54, "broke": 6}, {"broke": 6, "idle": 54}, True),
    ],
    ids=["more sessions exercise it", "all that exercise it fail"],
)
def test_drift_is_in_the_exercised_sessions(observe, before, after, drifts):
    ran = observe(nights(range(4, 9), **before) + nights(range(1, 4), **after), "--json")
    assert bool(failure_drifts(ran)) == drifts


@pytest.mark.parametrize(("broke", "drifts"), [(5, False), (40, True)])
def test_old_verdicts_raise_no_false_alarm_and_hide_no_real_one(dlc, observe, broke, drifts):
    observe(nights(range(4, 18), kept=5, broke=5, idle=50))
    as_the_first_release_stored_it()
    ran = observe(nights(range(1, 4), kept=5, broke=broke, idle=55 - broke), "--json")
    assert bool(failure_drifts(ran)) == drifts
    assert dlc("observe", "standard", "--rescore", "--json").json["sessions"] == 840
    changes = dlc("baseline", "show", "standard", "--json").json["changes"]
    assert [one["before"] for one in changes if one["measure"] == "fail"] == [pytest.approx(0.5, abs=0.01)] * drifts


@pytest.mark.parametrize(("count", "sizes"), [(WINDOW - 1, [10] * WINDOW), (WINDOW, [4] * WINDOW)])
def test_old_nights_are_dropped_once_there_are_enough_new_ones(count, sizes):
    def row(day, measure, size):
        return Sums(date(2026, 1, 1) + timedelta(days=day), measure, "i", "c", size, size, size, 0, 0)

    new = {"error": 10, "exercise_known": 10, "unexercised": 6}
    new |= {"all_user_error": 10, "user_error": 4}
    old = [row(0, measure, 10) for measure in ("error", "all_user_error", "user_error")]
    sums = [*old, *(row(day + 1, *one) for day in range(count) for one in new.items())]
    assert [one.sessions for one in comparable(sums) if one.measure == "error"] == sizes


def test_the_pages_of_an_evaluation_lead_with_it(dlc, web):
    write_standard([NO_WIPE, LOOK_FIRST])
    for counts in ({"idle": 20}, {"kept": 1, "broke": 7, "idle": 12}):
        records = [one | {"example": one["session"]} for one in sessions(**counts)]
        dlc("evaluate", "standard", "--runs", write_lines("runs.jsonl", records))
    client = web(Path("standard"))
    assert "not tested 20 runs did not exercise it" in words(client.get("/evaluations/previous").text)
    dlc("report", "--out", "report.html")
    for page in (client.get("/evaluations/latest").text, Path("report.html").read_text()):
        assert "1 of 8" in words(page)
        assert "12 runs did not exercise it" in words(page)
    assert "1 of 8; 12 runs did not exercise it" in words(client.get("/compare").text)
    change = dlc("compare", "previous", "latest", "--json").json["criteria"]["look-first"]
    assert change["delta"] == -0.35
    assert [side["rate"] for side in change["exercised"]] == [None, 0.125]
    assert stored("SELECT count_if(exercised) FROM analysis.run_verdicts WHERE criterion = 'look-first'") == [(8,)]


def test_the_releases_page_says_what_was_not_tested(decide, web):
    decide(runs(1, 1))
    assert "Not tested" not in web(Path("standard")).get("/releases").text
    patch = '{"not_tested": {"hard_constraints": ["look-first"], "expect": ["<b>refuses"]}}'
    with Workspace(Path(".dlc")).write() as con:
        con.execute("UPDATE decisions SET record = json_merge_patch(record, ?)", [patch])
    said = words(web(Path("standard")).get("/releases").text)
    assert "Not tested No run exercised the hard constraint look-first No check reads <b>refuses" in said
