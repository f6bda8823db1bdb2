"""The change-point method, in seeded simulation."""

import gzip
import json
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from agent_dlc.activities.observe.drift.detection import rules
from agent_dlc.config.observe import DriftSettings
from agent_dlc.stats.change import AlarmRule, across, changes, rise_p

RULE = AlarmRule(0.1, 0.03)


def open_since(rates):
    size = np.full((1, len(rates)), 200)
    return changes(size, size * np.array(rates), RULE, sharing=40).since[0].tolist()


@pytest.fixture(scope="module")
def benchmark():
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "drift.py")))


def test_it_keeps_its_budget_on_uneven_traffic(benchmark):
    assert benchmark.false_months(benchmark.TRAFFIC["all together, 500 a day"], 28, seed=1) <= 0.15


@pytest.mark.parametrize("traffic", ["rho 0.01, 50 a day", "an outage on the second day"])
def test_a_tripled_rate_is_found_within_a_week(benchmark, traffic):
    assert np.median(benchmark.days_to_find(benchmark.TRAFFIC[traffic], 0.15, 14, seed=1, days=8)) <= 7


@pytest.mark.parametrize(("measure", "share", "factor"), [("mean_cost", 0.02, 100), ("latency_p95", 0.1, 5)])
def test_a_change_in_the_tail_of_an_amount_is_found(benchmark, measure, share, factor):
    assert np.median(benchmark.amounts(measure, 500, 0.5, 1, 1, share, factor)) <= 3


@pytest.mark.parametrize("weekday", range(7))
def test_no_weekend_is_an_alarm_and_a_rise_to_its_rate_on_other_days_is(weekday):
    rates = np.where((weekday + np.arange(28)) % 7 >= 5, 0.09, 0.05)
    rates[21:] += 0.05
    size = np.full((10, 28), 5000)
    since = changes(size, size * rates, RULE, weekday=weekday).since
    assert (since[:, :21] == -1).all()
    assert (since[:, -1] == 21).all()


def test_a_far_worse_weekend_is_learned_once_it_recurs():
    assert open_since(([0.05] * 5 + [0.4] * 2) * 4)[14:] == [-1] * 14


def test_an_open_change_has_its_current_level():
    size = np.full((1, 40), 200)
    found = changes(size, size * np.array([0.05] * 14 + [0.15] * 24 + [0.9] * 2), RULE)
    assert found.since[0, -1] == 14
    assert found.step[0] == 38
    assert found.after[0] == pytest.approx(0.9)


def test_a_fall_that_outlasts_an_accepted_baseline_replaces_it():
    size = np.full((1, 20), 60)
    found = changes(size, size * np.array([0.3] * 4 + [0.05] * 12 + [0.3] * 4), RULE, accepted=True)
    assert found.since[0, -1] == 16
    assert found.baseline[0, -1] == pytest.approx(0.05)


def test_a_fall_in_an_amount_that_is_still_being_learned_replaces_its_baseline():
    size, level = np.full((1, 20), 60), np.log([2] * 4 + [1] * 12 + [2] * 4)
    found = changes(size, size * level, AlarmRule(0.002, 0.14, 7), size * (level**2 + 0.09), accepted=True)
    assert found.since[0, -1] == 16
    assert found.baseline[0, -1] == pytest.approx(0)


@pytest.mark.parametrize(("users", "since"), [(3, 20), (60, -1)])
def test_a_recovery_needs_enough_users(users, since):
    size = np.array([[60] * 23 + [users] * 3])
    assert changes(size, size * np.array([0.05] * 20 + [0.45] * 3 + [0] * 3), RULE).since[0, -1] == since


def test_a_thin_cell_shows_only_a_larger_change():
    size = np.array([[3] * 14, [500] * 14])
    thin, busy = changes(size, size * 0.05, RULE).visible
    assert thin > 0.3
    assert 0.08 <= busy < 0.15


def test_more_traffic_of_a_hard_intent_is_no_rise_across_intents():
    size = np.array([[900, 100], [100, 900]])
    adjusted, failed = across(size, size * np.array([[0.02], [0.3]]), ["polite", "polite"])
    assert failed[0] / adjusted[0] == pytest.approx([0.16, 0.16])


@pytest.fixture(scope="module")
def airline(data):
    files = sorted((data / "more-runs" / "airline").glob("*.json.gz"))
    runs = [json.loads(gzip.decompress(file.read_bytes()))["simulations"] for file in files]
    return [[(run.get("reward_info") or {}).get("reward") != 1 for run in model] for model in runs]


def alarmed(runs, a_day):
    """Deals each run once, in order."""
    failed = np.array(runs[: len(runs) // a_day * a_day]).reshape(1, -1, a_day).sum(axis=2)
    return changes(np.full(failed.shape, a_day), failed, rules(DriftSettings())["fail"]).since[0]


def test_a_steady_mix_of_real_models_stays_quiet(airline):
    dice = np.random.default_rng(1)
    months = [alarmed(dice.permutation(np.concatenate(airline)), 12).max() >= 0 for _ in range(30)]
    assert np.mean(months) <= 0.1


def test_a_switch_from_the_best_real_model_to_the_worst_is_found(airline):
    dice = np.random.default_rng(1)
    best, worst = min(airline, key=np.mean), max(airline, key=np.mean)
    found = [alarmed([*dice.permutation(best), *dice.permutation(worst)], 5)[-1] >= 0 for _ in range(30)]
    assert np.mean(found) >= 0.9


def test_a_change_stands_until_it_ends_and_stays_out_of_the_baseline():
    rates = [0.05] * 14 + [0.4] * 70 + [0.05] * 3 + [0.4]
    assert open_since(rates) == [-1] * 14 + [14] * 70 + [-1] * 3 + [87]


def test_a_lasting_change_that_begins_on_the_first_weekend_is_found():
    assert open_since([0.05] * 5 + [0.3] * 7)[-1] in (5, 6, 7)


def test_an_improvement_raises_nothing_and_losing_it_does():
    assert open_since([0.3] * 14 + [0.05] * 7 + [0.3] * 2)[20::2] == [-1, 21]


def test_a_rise_on_the_test_set_counts_each_run():
    broken, fixed = ([False] * 4, [True] * 4), ([True] * 4, [False] * 4)
    assert rise_p([broken, broken]) == pytest.approx(1 / 70**2)
    assert rise_p([fixed]) == pytest.approx(1)
