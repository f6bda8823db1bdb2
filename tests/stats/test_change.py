"""The change-point method, in seeded simulation."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from agent_dlc.stats.change import AlarmRule, changes, rise_p

RULE = AlarmRule(0.1, 0.03)


def open_since(rates):
    size = np.full((1, len(rates)), 200)
    return changes(size, size * np.array(rates), RULE, sharing=40).since[0].tolist()


def test_it_keeps_its_budget_and_is_still_quick():
    benchmark = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "drift.py"))
    found = benchmark["figures"](benchmark["detector"], 40)
    assert found["months with a false alarm"] <= 0.1
    assert found["median nights to find 15%"] <= 4
    assert found["30% found on the first night"] >= 0.75
    assert found["months with an alarm on a weekend swing"] == 0


def test_a_change_stands_until_it_ends_and_stays_out_of_the_baseline():
    rates = [0.05] * 5 + [0.3] * 40 + [0.05] * 3 + [0.2]
    assert open_since(rates) == [-1] * 5 + [5] * 40 + [-1] * 3 + [48]


def test_an_improvement_raises_nothing_and_losing_it_does():
    assert open_since([0.3] * 14 + [0.05] * 7 + [0.2]) == [-1] * 21 + [21]


def test_a_rise_on_the_test_set_counts_each_run():
    broken, fixed = ([False] * 4, [True] * 4), ([True] * 4, [False] * 4)
    assert rise_p([broken, broken]) == pytest.approx(1 / 70**2)
    assert rise_p([fixed]) == pytest.approx(1)
