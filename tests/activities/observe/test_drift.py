"""Drift, from dated sessions to what `dlc baseline` says."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from agent_dlc.activities.observe import observe
from agent_dlc.activities.observe.drift import detect
from agent_dlc.activities.observe.drift.history import DailyHistory
from agent_dlc.runtime.project import Project
from agent_dlc.store.drift import Sums

STANDARD = """
name: desk
owner: Support
goal: Help.
intents: {easy: {}, hard: {}}
criteria:
  - {id: polite, says: Be polite., dimension: domain, tier: gate, threshold: 0.5, check: {answer: {contains: please}}}
"""
TODAY = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)


def night(ago, failing=2, size=40, intent="easy", **more):
    return [
        {
            "session": f"{intent}-{ago}-{at}",
            "intent": intent,
            "started": (TODAY - timedelta(days=ago)).isoformat(),
            "agent_version": "v1",
            "steps": [
                {"kind": "user", "text": "hi"},
                {"kind": "assistant", "text": "no" if at < failing else "please"},
            ],
        }
        | more
        for at in range(size)
    ]


def steady(**more):
    return [one for ago in range(12, 3, -1) for one in night(ago, **more)]


@pytest.fixture
def see():
    folder, logs = Path("desk"), []
    folder.mkdir()
    (folder / "standard.yaml").write_text(STANDARD)

    def run(sessions, workspace=".dlc", standard=folder):
        logs.append(Path(f"log-{len(logs)}.jsonl"))
        logs[-1].write_text("".join(json.dumps(one) + "\n" for one in sessions))
        project = Project.open(Path(workspace))
        observe(project, standard, [str(logs[-1])])
        return detect(project, project.scorers(standard))

    return run


def test_a_new_version_is_found_in_any_order_of_reading_and_can_be_accepted(see, dlc):
    worse = [one for ago in (3, 2, 1) for one in night(ago, 16, agent_version="v2")]
    (found,) = see(steady() + worse)
    assert (found.criterion, found.intent, found.cause) == ("polite", "easy", "agent_version")
    assert (found.since, found.before, found.after) == (TODAY.date() - timedelta(days=3), 0.05, 0.4)
    assert found.sessions == ["easy-1-0", "easy-1-1", "easy-1-10"]
    assert see(worse, "backfilled") == []
    assert see(steady(), "backfilled") == [found]

    last = dlc("baseline", "show", "desk", "--json").json["nights"][-3]
    assert (last["output"]["rate"], last["changed"]) == (0.6, ["agent"])
    assert last["output"]["baseline"] == pytest.approx(0.95)
    assert dlc("baseline", "accept", "desk", "nonsense", "--by", "Ana").code == 2
    assert len(dlc("baseline", "accept", "desk", "--by", "Ana", "--json").json["accepted"]) == 1
    assert "No change is open" in dlc("baseline", "show", "desk").out


def test_a_change_of_mix_is_not_blamed_on_the_agent(see):
    before = steady() + steady(intent="hard", size=10, failing=4)
    after = [one for ago in (3, 2, 1) for one in night(ago, 1, 20) + night(ago, 24, 60, "hard")]
    found = [(one.measure, one.criterion, one.intent, one.cause) for one in see(before + after)]
    assert found == [("intent_mix", None, "hard", "traffic_mix")]


def test_the_first_hours_of_today_raise_nothing_and_no_cause_is_guessed(see):
    assert see(steady() + night(0, 10, 10)) == []
    assert [one.cause for one in see(night(0, 20))] == ["unknown"]


def test_a_changed_scorer_is_named(see):
    see(steady())
    Path("desk/standard.yaml").write_text(STANDARD.replace("contains: please", "contains: thanks"))
    assert [one.cause for one in see(night(1))] == ["standard"]


def test_errors_cost_latency_and_tools(see):
    steps = [{"kind": "user", "text": "hi"}, {"kind": "tool", "name": "search", "args": {}}]
    after = night(1, usage={"cost": 0.02, "seconds": 4}, steps=steps, missing=["text"])
    found = {
        one.measure: (one.kind, one.before, one.after)
        for one in see(steady(usage={"cost": 0.01, "seconds": 2}) + after)
    }
    assert found == {
        "error": ("error", 0, 1),
        "cost": ("drift", 0.01, 0.02),
        "latency": ("drift", 2, 4),
        "tool_mix": ("drift", 0, 1),
    }


def test_the_four_airline_trials_as_four_nights_raise_nothing(see, dlc, data):
    sessions = [json.loads(line) for line in dlc("traces", *(data / "tau-bench").glob("*.json*")).out.splitlines()]
    assert len(sessions) == 200
    airline = Path(__file__).parents[3] / "standards" / "airline"
    for trial in range(4):
        started = (TODAY - timedelta(days=4 - trial)).isoformat()
        assert see([one | {"started": started} for one in sessions if one["trial"] == trial], standard=airline) == []


def test_judged_sessions_count_at_their_weight():
    day = TODAY.date() - timedelta(days=1)
    # One failure that stands for nine sessions, and one pass that stands for itself.
    sums = [Sums(day, "intent_mix", "easy", "", 10, 10, 10, 10, 10), Sums(day, "fail", "easy", "c", 2, 10, 82, 9, 9)]
    size, failures, _ = DailyHistory(sums, TODAY.date()).table("fail")[1].ravel()
    assert (size, failures / size) == pytest.approx((100 / 82, 0.9))
