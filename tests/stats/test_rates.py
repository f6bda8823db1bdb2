import numpy as np
import pytest
from scipy.special import stdtrit

from agent_dlc.checks import Verdict
from agent_dlc.stats import Tally, interval, pass_k
from agent_dlc.stats.rates import student


def test_thirty_passes_of_thirty():
    assert interval([(1, 1)] * 30) == (pytest.approx(0.886, abs=0.001), 1)


def test_repeating_the_same_result_does_not_narrow_the_interval():
    assert interval([(5, 5)] * 24 + [(0, 5)] * 6) == pytest.approx(interval([(1, 1)] * 24 + [(0, 1)] * 6))


def test_errors_are_in_the_denominator_and_na_is_not():
    tally = Tally.of([[Verdict("pass"), *[Verdict("error")] * 3], [Verdict("na")]])
    assert (tally.rate, tally.scored, tally.na) == (0.25, 4, 1)
    assert Tally.of([[Verdict("na")]]).rate is None


def test_pass_k():
    assert pass_k([(4, 4), (2, 4), (0, 4)], 2) == pytest.approx((1 + 1 / 6) / 3)


@pytest.mark.parametrize("rate", [0.5, 0.8, 0.95])
@pytest.mark.parametrize("correlation", [0.05, 0.4, 0.8])
@pytest.mark.parametrize(("examples", "k"), [(20, 3), (30, 5), (50, 4)])
def test_intervals_cover_on_correlated_runs(rate, correlation, examples, k):
    random, weight = np.random.default_rng(1), 1 / correlation - 1
    passes = random.binomial(k, random.beta(rate * weight, (1 - rate) * weight, (1500, examples)))
    bounds = [interval([(count, k) for count in row]) for row in passes.tolist()]
    assert np.mean([low <= rate <= high for low, high in bounds]) >= 0.93


@pytest.mark.parametrize("degrees", [1, 200, 201, 5000])
def test_the_point_of_t_is_scipys(degrees):
    assert student(degrees) == pytest.approx(stdtrit(degrees, 0.975), abs=1e-6)


def test_runs_that_did_not_exercise_a_rule_are_left_out_of_its_exercised_rate():
    tally = Tally.of([[Verdict("pass", exercised=False)] * 6, [Verdict("pass"), Verdict("fail")], [Verdict("na")]])
    assert tally.rate == 7 / 8
    assert tally.exercised.rate == 1 / 2
    assert tally.unexercised == 6
