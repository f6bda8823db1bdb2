"""Drift's alerts, through the commands that a team runs."""

import sys
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from agent_dlc.store import Workspace
from tests.activities.observe.test_alerts import hook, told  # noqa: F401
from tests.activities.observe.test_drift import STANDARD, TODAY, night, steady
from tests.builders import write_lines

pytestmark = pytest.mark.usefixtures("hook")


@pytest.fixture
def sent(request):
    return lambda kind="drift": [one for one in request.getfixturevalue("hook") if one["kind"] == kind]


@pytest.fixture
def observe(dlc):
    Path("desk").mkdir()
    edit()

    def run(sessions=(), *flags):
        if sessions:
            write_lines(f"prod/{len(list(Path().glob('prod/*')))}.jsonl", sessions)
        return dlc("observe", "desk", "--source", "prod", "--json", *flags)

    return run


@pytest.fixture
def show(dlc):
    return lambda: dlc("baseline", "show", "desk", "--json").json


def edit(*changes):
    text = STANDARD
    for old, new in changes:
        text = text.replace(old, new)
    Path("desk/standard.yaml").write_text(text)


def drifts(ran):
    return [(one["measure"], one["intent"]) for one in ran.json["alerts"] if one["kind"] == "drift"]


def days(agos, *args, **more):
    return [one for ago in agos for one in night(ago, *args, **more)]


def retries(ago, count, **more):
    return [
        one | {"session": f"zelda-{ago}-{at}", "user": "zelda"}
        for at, one in enumerate(night(ago, count, count, **more))
    ]


def set_clock(monkeypatch, now):
    class SameInstances(type):
        def __instancecheck__(cls, value):
            return isinstance(value, datetime)

    class Clock(datetime, metaclass=SameInstances):
        @staticmethod
        def now(tz=None):
            return now.astimezone(tz)

    parts = ("agent_dlc.activities.observe", "agent_dlc.store.workspace", "agent_dlc.adapters.sources")
    for name, module in list(sys.modules.items()):
        if name.startswith(parts) and isinstance(vars(module).get("datetime"), type):
            monkeypatch.setattr(module, "datetime", Clock)


def test_day_after_day_with_a_day_missed(observe, dlc, sent, monkeypatch):
    alerted = {}
    for ago in range(14, 0, -1):
        set_clock(monkeypatch, TODAY - timedelta(days=ago - 1, hours=-2))
        if ago == 8:
            write_lines("prod/missed.jsonl", night(ago))
            continue
        if ago == 2:
            assert dlc("baseline", "accept", "desk", "--by", "Ana").code == 0
            assert told(sent()) == [("drift", "open"), ("drift", "cleared")]
        alerted[ago] = drifts(observe(night(ago, 2 if ago > 4 else 24)))
    assert {ago: found for ago, found in alerted.items() if found} == {4: [("fail", "easy")]}
    assert dlc("alerts", "list", "desk", "--json").json["alerts"] == []


def test_retries_count_once_also_after_pruning(observe, dlc, show):
    assert drifts(observe(steady() + days((3, 2, 1)) + retries(2, 30) + retries(1, 30))) == []
    assert dlc("prune", "--user", "zelda").code == 0
    late = [one | {"session": f"late-{at}"} for at, one in enumerate(days((2, 1), 0, 1))]
    assert drifts(observe(late)) == []


def test_one_users_retries_move_no_mix(observe):
    usual = days(range(14, 0, -1)) + days(range(14, 0, -1), intent="hard")
    call = {"kind": "tool", "name": "escalate", "args": {}, "result": "ok"}
    assert drifts(observe(usual + [one | {"steps": [call, *one["steps"]]} for one in retries(1, 150)])) == []


def test_a_recovery_and_a_new_rise_in_one_run_are_a_new_alert(observe, sent):
    observe(days(range(24, 10, -1)) + days((10, 9, 8), 20))
    assert drifts(observe(days(range(7, 3, -1)) + days((3, 2), 20))) == [("fail", "easy")]
    assert drifts(observe(night(1, 20))) == []
    assert told(sent()) == [("drift", "open"), ("drift", "cleared"), ("drift", "open")]
    assert len({one["id"] for one in sent()}) == 3


def test_an_accepted_change_that_is_fixed_and_comes_back_is_found(observe, dlc):
    observe(days(range(30, 20, -1), 3, 60) + days(range(20, 16, -1), 18, 60))
    dlc("baseline", "accept", "desk", "--by", "Ana")
    (alert,) = observe(days(range(16, 4, -1), 3, 60) + days(range(4, 0, -1), 18, 60)).json["alerts"]
    assert alert["before"] == pytest.approx(0.05)


def test_a_pruned_day_that_is_summed_again_keeps_its_sums(observe, dlc, show):
    observe(steady(usage={"cost": 0.01}) + retries(5, 9, usage={"cost": 0.02}))
    dlc("prune", "--user", "zelda")
    query = "SELECT night, measure, name, sessions, round(total, 6) FROM night_sums ORDER BY ALL"
    with Workspace(Path(".dlc")).write() as con:
        before = con.execute(query).fetchall()
        con.execute("UPDATE nights SET stamp = ''")
    show()
    with Workspace(Path(".dlc")).read() as con:
        assert con.execute(query).fetchall() == before


def test_future_dates_hide_nothing(observe):
    future = [one for ago in range(-31, -1) for one in night(ago, 0, 1)] + night(-400, 0, 30)
    assert drifts(observe(steady() + days((2, 1), 20) + future)) == [("fail", "easy")]


@pytest.mark.parametrize("change", [("id: polite", "id: courteous"), ("name: desk", "name: helpdesk")], ids=str)
def test_a_new_name_keeps_the_history_and_the_open_alert(observe, dlc, show, sent, change):
    observe(steady() + days((3, 2), 20))
    (before,) = show()["changes"]
    edit(change)
    assert drifts(observe(night(1, 20))) == []
    assert drifts(observe((), "--rescore")) == []
    assert [(one["key"], one["since"]) for one in show()["changes"]] == [(before["key"], before["since"])]
    assert told(sent()) == [("drift", "open")]
    dlc("baseline", "accept", "desk", before["key"], "--by", "Ana")
    assert show()["changes"] == []


@pytest.mark.parametrize("change", [("id: polite", "id: courteous"), ("name: desk", "name: helpdesk")], ids=str)
def test_a_new_name_alerts_on_new_hard_failures_alone(observe, change):
    hard = ("tier: gate, threshold: 0.5", "tier: hard")
    edit(hard)
    assert observe(night(2)).code == 1
    edit(hard, change)
    assert observe(night(1, 0), "--rescore").json["alerts"] == []
    assert [one["sessions"] for one in observe(night(0, 1)).json["alerts"]] == [1]


@pytest.mark.parametrize("first_release", [False, True])
def test_an_open_alert_is_kept_current_and_sent_again_when_much_worse(observe, dlc, sent, web, first_release):
    observe(days(range(22, 9, -1), 2, 100) + days(range(9, 2, -1), 11, 100))
    if first_release:
        with Workspace(Path(".dlc")).write() as con:
            con.execute("""UPDATE notices SET notice = json_merge_patch(notice, '{"sent_at_size": null}')""")
    else:
        ran = observe(night(2, 19, 100))
        assert drifts(ran) == []
        assert [one["after"] for one in ran.json["still_open"]] == [0.12]
        assert "to 12.0%" in web(Path("desk")).get("/").text
    assert drifts(observe(night(1, 90, 100, agent_version="v2"))) == [("fail", "easy")]
    first, second = sent()
    assert "to 11.0%" in first["says"]
    assert "to 90.0%" in second["says"]
    assert "a new agent version; example sessions: easy-1-" in second["says"]
    assert first["id"] != second["id"]
    dlc("baseline", "accept", "desk", "--by", "Ana")
    assert drifts(observe(night(0, 90, 100))) == []


def test_one_user_is_mentioned_but_not_named(observe, sent):
    observe(steady() + days((2, 1), 20) + retries(1, 60))
    (message,) = sent()
    assert "one user accounts for 60% of it" in message["says"]
    assert "zelda" not in str(message)


@pytest.mark.parametrize(("usage", "every", "measure"), [("cost", 50, "mean_cost"), ("seconds", 12, "latency_p95")])
def test_a_few_costly_or_slow_sessions_are_found(observe, usage, every, measure):
    def traffic(agos, factor):
        return [
            one | {"usage": {usage: (1 + at % 7 / 10) * (1 if at % every else factor)}}
            for at, one in enumerate(days(agos, 5, 100))
        ]

    ran = observe(traffic(range(24, 10, -1), 1) + traffic(range(10, 0, -1), 100 if usage == "cost" else 4))
    assert drifts(ran) == [(measure, "easy")]


def test_a_rise_spread_over_thin_intents_is_one_alert(observe, dlc, show):
    intents = [f"i{at}" for at in range(12)]
    edit(("easy: {}, hard: {}", ", ".join(f"{one}: {{}}" for one in intents)))

    def traffic(agos, every):
        return [
            one
            for ago in agos
            for at, name in enumerate(intents)
            for one in night(ago, (ago + at) % every == 0, 4, name)
        ]

    assert drifts(observe(traffic(range(18, 4, -1), 6))) == []
    assert all(0.1 < one["visible_rise"] < 1 for one in show()["thin"])
    assert "polite in i3: 4.0 users a day" in dlc("baseline", "show", "desk").out
    assert drifts(observe(traffic(range(4, 0, -1), 1))) == [("fail", None)]


def test_a_change_that_one_intent_shows_is_not_raised_across_intents(observe, dlc, show):
    ran = observe(steady() + days(range(12, 0, -1), intent="hard") + days((3, 2, 1), 30))
    assert drifts(ran) == [("fail", "easy")]
    dlc("baseline", "accept", "desk", "--by", "Ana")
    assert show()["changes"] == []


def test_sums_of_the_first_release_are_rebuilt_under_former_names_too(observe, show):
    observe(steady() + days((3, 2), 20))
    with Workspace(Path(".dlc")).write() as con:
        con.execute("UPDATE nights SET stamp = stamp[2:]")
        con.execute("DELETE FROM night_sums WHERE contains(measure, 'user_')")
    edit(("id: polite", "id: courteous"), ("name: desk", "name: helpdesk"))
    Path("prod/0.jsonl").write_text("")
    assert drifts(observe(night(1, 20))) == []
    found = show()
    assert [one["key"] for one in found["changes"]] == ["4d4fb59d5102"]  # As the first release made it.
    assert found["nights"][0]["output"]["rate"] == 0.95
