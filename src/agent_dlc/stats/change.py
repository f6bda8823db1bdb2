"""Detecting when a daily metric changed, within a budget of false alarms.

The self-starting change-point model of Hawkins, Qiu and Kang (2003), window-limited as in Lai (1995): each day, every
recent day is tried as the first of a change, by the likelihood ratio of the days from it against the steady ones
before it. A day's result depends on no later day. Every array has one row per cell (one time series).
"""

from collections.abc import Iterable
from dataclasses import dataclass
from math import comb
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

WINDOW = 28
"""How many days back a change may begin."""
MONTH = 30
_ALARMS = 0.35
"""A steady cell's daily chance of an alarm is at most this times exp(-threshold). benchmarks/drift.py checks it."""
_SIZE, _SUM, _SQUARES, _DAYS, _BETWEEN = range(5)


@dataclass(frozen=True)
class AlarmRule:
    false_alarms: float
    """Allowed per month, over all the cells."""
    smallest: float
    learning: int = 3
    """The fewest days in a baseline."""
    either_way: bool = False
    """Otherwise only a rise is an alarm, and a lasting fall becomes the baseline."""


@dataclass(frozen=True)
class Changes:
    since: Array
    """For each cell and day, the first day of the change that was open then, or -1."""
    baseline: Array
    """For each cell and day, the mean that it was compared with, or NaN."""
    after: Array
    """For each cell, the mean since the change that is still open at the end."""


def changes(
    size: Array, total: Array, rule: AlarmRule, squares: Array | None = None, sharing: int | None = None
) -> Changes:
    """`size` and `total` are by cell and day: trials and events, or with `squares` a count and a sum of values.

    `sharing` cells share the budget. By default they are those that have had an event so far.
    """
    cells, days = size.shape
    is_rate = squares is None
    parts = [size, total, total if squares is None else squares, size > 0, total**2 / np.maximum(size, 1e-9)]
    sums = np.zeros((5, cells, days + 1))
    sums[:, :, 1:] = np.cumsum(np.stack(parts), axis=2)
    rows = np.arange(cells)
    left_out = np.zeros((5, cells))  # Days that are no part of the baseline.
    first, since = np.zeros(cells, int), np.full(cells, -1)
    direction = np.ones(cells)
    found = Changes(np.full((cells, days), -1), np.full((cells, days), np.nan), np.full(cells, np.nan))

    for day in range(days):
        tried = np.arange(max(0, day - WINDOW + 1), day + 1)
        active = sharing or max(1, int(np.count_nonzero(sums[_SQUARES, :, day + 1])))
        threshold = max(3.0, np.log(_ALARMS * MONTH * active * (1 + rule.either_way) / rule.false_alarms))
        is_open = since >= 0
        at_change = sums[:, rows, np.maximum(since, 0)]
        # The end of an open change is detected with the same test.
        before = sums[:, :, tried] - np.where(is_open, at_change, left_out)[:, :, None]
        after = sums[:, :, day + 1, None] - sums[:, :, tried]
        possible = (tried >= np.maximum(first, since + 1)[:, None]) & (size[:, tried] > 0) & (before[_DAYS] > 0.5)
        evidence = np.where(possible, _ratio(before, after, is_rate), 0)
        shift = _mean(after) - _mean(before)

        learned = ~is_open[:, None] & (before[_DAYS] > rule.learning - 0.5) & (np.abs(shift) >= rule.smallest)
        steady = np.where(learned, evidence / _dispersion(before), 0)
        raised, start = _best(steady * (rule.either_way | (shift > 0)), threshold)
        # A lucky stretch must not become the baseline, or the usual rate would then be an alarm.
        improved, better = _best(steady * (shift < 0), threshold + 3)
        improved &= ~raised & (after[_DAYS, rows, better] > rule.learning - 0.5)

        base = _mean(at_change - left_out)
        gap = direction[:, None] * (_mean(after) - base[:, None])
        back = is_open[:, None] & (gap < np.minimum(rule.smallest, -direction[:, None] * shift))
        ended, end = _best(evidence * back, threshold * 2 / 3)
        faded = direction * (_mean(sums[:, :, day + 1] - at_change) - base) < rule.smallest / 2
        cleared = is_open & (ended | faded)
        resumed = np.where(ended, tried[end], day + 1)

        left_out += cleared * (sums[:, rows, resumed] - at_change)
        left_out = np.where(improved, sums[:, rows, tried[better]], left_out)
        first = np.select([cleared, improved], [resumed, tried[better]], first)
        since = np.select([cleared, raised], [-1, tried[start]], since)
        direction = np.where(raised, np.sign(shift[rows, start]), direction)

        held = sums[:, rows, np.where(since >= 0, since, day)] - left_out
        found.since[:, day] = since
        found.baseline[:, day] = np.where(held[_DAYS] > rule.learning - 0.5, _mean(held), np.nan)
    found.after[:] = np.where(since >= 0, _mean(sums[:, :, -1] - sums[:, rows, since]), np.nan)
    return found


def rise_p(examples: Iterable[tuple[list[bool], list[bool]]]) -> float:
    """Each example's failures before and after. The exact, one-sided Cochran-Mantel-Haenszel test.

    It asks whether these very examples changed, so unlike a comparison of two agents it can count each run.
    """
    chances, observed = np.ones(1), 0
    for before, after in examples:
        failures, runs, drawn = sum(before) + sum(after), len(before) + len(after), len(after)
        ways = [comb(failures, n) * comb(runs - failures, drawn - n) / comb(runs, drawn) for n in range(drawn + 1)]
        chances, observed = np.convolve(chances, ways), observed + sum(after)
    return min(1.0, float(chances[observed:].sum()))


def _best(evidence: Array, threshold: float) -> tuple[Array, Array]:
    return evidence.max(axis=1) >= threshold, evidence.argmax(axis=1)


def _mean(sums: Array) -> Array:
    mean: Array = sums[_SUM] / np.maximum(sums[_SIZE], 1e-9)
    return mean


def _spread(sums: Array) -> Array:
    """The sum of squared distances from the mean."""
    spread: Array = np.maximum(sums[_SQUARES] - sums[_SUM] * _mean(sums), 1e-6)
    return spread


def _ratio(before: Array, after: Array, is_rate: bool) -> Array:
    """The log likelihood ratio of two means against one: binomial for rates, normal for values."""
    both = before + after
    if is_rate:
        ratio: Array = _likelihood(before) + _likelihood(after) - _likelihood(both)
    else:
        ratio = np.maximum(both[_SIZE] - 3, 0) / 2 * np.log(_spread(both) / (_spread(before) + _spread(after)))
    return ratio


def _likelihood(sums: Array) -> Array:
    rate = np.clip(_mean(sums), 1e-12, 1 - 1e-12)
    likelihood: Array = sums[_SIZE] * (rate * np.log(rate) + (1 - rate) * np.log1p(-rate))
    return likelihood


def _dispersion(sums: Array) -> Array:
    """How much more the days differ than their sizes explain: Pearson's factor, less one standard error."""
    freedom = np.maximum(sums[_DAYS] - 1, 1)
    factor = (sums[_BETWEEN] - sums[_SUM] * _mean(sums)) * sums[_SIZE] / _spread(sums) / freedom
    dispersion: Array = np.maximum(1, factor - np.sqrt(2 / freedom))
    return dispersion
