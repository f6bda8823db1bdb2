"""Pass rates, their intervals, and pass^k."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from math import comb, sqrt
from statistics import NormalDist
from typing import Protocol

import msgspec

Counts = Sequence[tuple[int, int]]
"""For each example: how many runs passed, and how many there were."""

_Z = NormalDist().inv_cdf(0.975)


class Counted(Protocol):
    """What a tally reads of a verdict."""

    @property
    def status(self) -> str: ...

    @property
    def exercised(self) -> bool: ...


class Exercised(msgspec.Struct):
    """Verdicts on the runs that could have broken a rule. The rate counts `error` as not passed."""

    passed: int = msgspec.field(name="pass")
    fail: int
    error: int
    rate: float | None
    interval: tuple[float, float] | None

    @property
    def scored(self) -> int:
        return self.passed + self.fail + self.error

    @classmethod
    def of(cls, statuses_by_example: Sequence[Sequence[str]]) -> "Exercised":
        """Takes the statuses of each example's runs, with no `na` among them."""
        totals = Counter(chain.from_iterable(statuses_by_example))
        counts = [(statuses.count("pass"), len(statuses)) for statuses in statuses_by_example if statuses]
        rate = totals["pass"] / totals.total() if counts else None
        return cls(totals["pass"], totals["fail"], totals["error"], rate, interval(counts))


class Tally(msgspec.Struct):
    """One criterion's verdicts. The rate leaves out `na`, and counts `error` as not passed."""

    passed: int = msgspec.field(name="pass")
    fail: int
    error: int
    na: int
    rate: float | None
    interval: tuple[float, float] | None
    exercised: Exercised
    """Without the runs that passed because the rule never came up. Gates are judged on these."""

    @property
    def scored(self) -> int:
        return self.passed + self.fail + self.error

    @property
    def unexercised(self) -> int:
        return self.scored - self.exercised.scored

    @classmethod
    def of(cls, verdicts_by_example: Iterable[Sequence[Counted]]) -> "Tally":
        """Takes the verdicts on each example's runs. A production session is an example with one run."""
        examples = list(verdicts_by_example)
        scored = [[one.status for one in runs if one.status != "na"] for runs in examples]
        tested = [[one.status for one in runs if one.exercised] for runs in examples]
        every = Exercised.of(scored)
        na = sum(map(len, examples)) - every.scored
        return cls(every.passed, every.fail, every.error, na, every.rate, every.interval, Exercised.of(tested))


def interval(counts: Counts) -> tuple[float, float] | None:
    """Wilson's 95% interval (1927), at the effective sample size of Korn and Graubard (1998)."""
    if not counts:
        return None
    rate = sum(passed for passed, _ in counts) / sum(runs for _, runs in counts)
    return wilson(rate, _effective_size(counts, rate))


def wilson(rate: float, size: float) -> tuple[float, float]:
    centre = (rate + _Z**2 / (2 * size)) / (1 + _Z**2 / size)
    half = _Z * sqrt(rate * (1 - rate) / size + _Z**2 / (4 * size**2)) / (1 + _Z**2 / size)
    return (centre - half if rate > 0 else 0.0, centre + half if rate < 1 else 1.0)


def _effective_size(counts: Counts, rate: float) -> float:
    """Between the size if each example's runs always agree, and the size if they are independent."""
    examples, total = len(counts), sum(runs for _, runs in counts)
    least = total**2 / sum(runs**2 for _, runs in counts)
    if examples in (1, total) or rate in (0, 1):
        return least
    spread = sum((passed - rate * runs) ** 2 for passed, runs in counts) / total**2 * examples / (examples - 1)
    # A sample that missed the few always-failing examples shows too little spread, so add one such example.
    spread += (max(rate, 1 - rate) / examples) ** 2
    size = min(total, rate * (1 - rate) / spread) * (_Z / student(examples - 1)) ** 2
    return max(least, size)


def student(degrees: int) -> float:
    """The 97.5% point of t. Past 200 degrees Fisher's expansion is within 1e-6, and avoids importing SciPy."""
    if degrees > 200:
        return _Z + (_Z**3 + _Z) / (4 * degrees) + (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / (96 * degrees**2)
    from scipy.special import stdtrit

    return float(stdtrit(degrees, 0.975))


def pass_k(counts: Counts, k: int) -> float:
    """The chance that k runs of an example all pass (Yao et al. 2024), over the examples that have k runs."""
    chances = [comb(passed, k) / comb(runs, k) for passed, runs in counts if runs >= k]
    return sum(chances) / len(chances)
