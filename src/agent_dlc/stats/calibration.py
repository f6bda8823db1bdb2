"""A judge against labels, and rates corrected for its known errors. A pass is the positive class."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise
from random import Random
from statistics import NormalDist, quantiles

import msgspec

from agent_dlc.stats.rates import wilson

Span = tuple[float, float]
Scored = tuple[bool, float | None]
"""Whether the label is a pass, and the judge's score if it gave one."""

_DRAWS = 4000
_LEAST_SIGNAL = 0.1
"""The minimum of TPR + TNR - 1 (Youden's J). Below it, a correction would multiply every error by more than ten."""

_METRICS = ("tpr", "tnr", "kappa", "balanced_accuracy", "f1")


class Confusion(msgspec.Struct, frozen=True):
    """Counts of verdicts. One that is neither a pass nor a failure is untold, and never agrees with its label."""

    true_pass: int = 0
    false_fail: int = 0
    untold_pass: int = 0
    true_fail: int = 0
    false_pass: int = 0
    untold_fail: int = 0

    @classmethod
    def of(cls, pairs: Iterable[tuple[bool, str]]) -> "Confusion":
        """Takes whether each label is a pass, with the verdict's status."""
        counts = Counter((good, status if status in ("pass", "fail") else "") for good, status in pairs)
        cells = [(True, "pass"), (True, "fail"), (True, ""), (False, "fail"), (False, "pass"), (False, "")]
        return cls(*(counts[cell] for cell in cells))

    @property
    def good(self) -> int:
        return self.true_pass + self.false_fail + self.untold_pass

    @property
    def bad(self) -> int:
        return self.true_fail + self.false_pass + self.untold_fail

    @property
    def untold(self) -> int:
        return self.untold_pass + self.untold_fail


class Agreement(msgspec.Struct, kw_only=True):
    """A metric is None where the labels lack a class that it needs."""

    tpr: float | None = None
    tnr: float | None = None
    kappa: float | None = None
    balanced_accuracy: float | None = None
    f1: float | None = None
    """Of the pass class."""
    intervals: dict[str, Span] = {}
    labels: dict[str, int]
    confusion: Confusion


def agreement(counts: Confusion, repeats: int = 1) -> Agreement:
    """Repeats are pooled, but the label stays the unit: asking again narrows no interval."""
    result = Agreement(labels={"pass": counts.good // repeats, "fail": counts.bad // repeats}, confusion=counts)
    cells = (counts.true_pass, counts.good - counts.true_pass, counts.true_fail, counts.bad - counts.true_fail)
    if counts.good and counts.bad:
        result.tpr, result.tnr, result.kappa, result.balanced_accuracy, result.f1 = _metrics(*cells)
        # Jeffreys' half a count in each cell: a plain bootstrap of 10 right in 10 would give a zero-width interval.
        random = Random(0)
        draws = [_metrics(*(random.gammavariate(cell / repeats + 0.5, 1) for cell in cells)) for _ in range(_DRAWS)]
        for name, values in zip(_METRICS, zip(*draws, strict=True), strict=True):
            result.intervals[name] = _span(values, getattr(result, name))
    for name, right, total in (("tpr", counts.true_pass, counts.good), ("tnr", counts.true_fail, counts.bad)):
        if total:
            setattr(result, name, right / total)
            result.intervals[name] = wilson(right / total, total / repeats)
    return result


def _metrics(tp: float, fn: float, tn: float, fp: float) -> tuple[float, float, float, float, float]:
    tpr, tnr = tp / (tp + fn), tn / (tn + fp)
    kappa = 2 * (tp * tn - fn * fp) / ((tp + fp) * (fp + tn) + (tp + fn) * (fn + tn))  # Cohen 1960
    return tpr, tnr, kappa, (tpr + tnr) / 2, 2 * tp / (2 * tp + fp + fn)


def _span(draws: Sequence[float], estimate: float) -> Span:
    cuts = quantiles(draws, n=40)
    return min(cuts[0], estimate), max(cuts[-1], estimate)


def status_at(score: float | None, threshold: float) -> str:
    return "error" if score is None else "pass" if score > threshold else "fail"


class HeldOut(msgspec.Struct):
    threshold: float
    chosen_on: int
    agreement: Agreement
    """On the labels that had no part in the choice."""


def held_out(rows: Sequence[Scored]) -> HeldOut | None:
    """The threshold of best balanced accuracy on every second row of each class, measured on the others."""
    good, bad = ([row for row in rows if row[0] == label] for label in (True, False))
    tuning, rest = good[::2] + bad[::2], good[1::2] + bad[1::2]
    if min(len(good), len(bad)) < 4:
        return None
    gains = {True: -len(bad[::2]), False: len(good[::2])}  # In whole numbers, so that ties are exact.
    ranked = sorted((score, gains[label]) for label, score in tuning if score is not None)
    levels = [(score, sum(gain for _, gain in same)) for score, same in groupby(ranked, key=lambda row: row[0])]
    total, choices = 0, []
    for (below, gain), (above, _) in pairwise(levels):
        total += gain
        choices.append((total, (below + above) / 2))
    if not choices:
        return None
    _, threshold = max(choices)  # Ties go to the strictest.
    counts = Confusion.of((label, status_at(score, threshold)) for label, score in rest)
    return HeldOut(threshold, len(tuning), agreement(counts))


def corrected(observed: float, interval: Span, counts: Confusion, repeats: int = 1) -> tuple[float, Span] | None:
    """Rogan and Gladen's rate (1978), from an observed one with its Wilson interval. None for a judge near chance.

    Untold labels are left out here: an error during calibration must not raise later production rates.
    """
    good, bad = counts.true_pass + counts.false_fail, counts.true_fail + counts.false_pass
    if not good or not bad or counts.true_pass / good + counts.true_fail / bad - 1 < _LEAST_SIGNAL:
        return None
    rates = (observed, counts.true_pass / good, counts.true_fail / bad)
    sizes = (_size(observed, interval), good / repeats, bad / repeats)
    random = Random(0)
    shapes = [(rate * size + 0.5, (1 - rate) * size + 0.5) for rate, size in zip(rates, sizes, strict=True)]
    draws = [[random.betavariate(*shape) for shape in shapes] for _ in range(_DRAWS)]
    usable = [_rogan_gladen(seen, tpr, tnr) for seen, tpr, tnr in draws if tpr + tnr > 1]
    if len(usable) < 0.975 * _DRAWS:
        return None
    rate = _rogan_gladen(*rates)
    return rate, _span(usable, rate)


def _rogan_gladen(observed: float, tpr: float, tnr: float) -> float:
    return min(1.0, max(0.0, (observed + tnr - 1) / (tpr + tnr - 1)))


def _size(rate: float, interval: Span) -> float:
    """The effective sample size at which Wilson's interval is this one."""
    bound = max(interval, key=lambda end: abs(end - rate))
    return NormalDist().inv_cdf(0.975) ** 2 * bound * (1 - bound) / (rate - bound) ** 2
