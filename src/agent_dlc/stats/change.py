"""Detecting when a daily metric changed, within a budget of false alarms.

A window-limited likelihood-ratio scan (Lai 1995), self-starting as in Hawkins, Qiu and Kang (2003): each day, every
recent day is tried as the first of a change, against the baseline of the days before it (see `baseline`). A day's
result depends on no later day. Arrays have one row per cell (one time series) and one column per calendar day. Leading
axes, if any, hold separate products, for simulation.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from math import comb

import numpy as np

from agent_dlc.stats.baseline import TERMS, TINY, USUAL_RHO, Array, Baseline, fit

__all__ = ["MONTH", "WINDOW", "AlarmRule", "Array", "Changes", "across", "changes", "rise_p"]

WINDOW = 28
"""How many days back a change may begin."""
MONTH = 30
_SPAN = 56
"""How many days back a baseline reaches."""
_ALARMS = 0.35
"""A steady cell's daily chance of an alarm is about this times exp(-threshold). benchmarks/drift.py checks it."""
_HANDICAP = np.array([1.0, -0.5] + [0.0] * 5 + [1.0] * (WINDOW - 7))
"""Added to the threshold, by a change's length in days, so that most of the budget goes to those of 2 to 7."""
_SHORT_FALL, _SHORT_DAYS = 3, 5
"""The evidence and the days that a fall needs once it has outlasted an accepted baseline."""
_RECOVERY = 6
"""A recovery needs enough trials that a true one would be expected to give this log likelihood ratio."""
_SIZE, _TOTAL, _SQUARES, _SIZE_SQUARES, _DAYS = range(5)
_TERMS = slice(5, None)


@dataclass(frozen=True)
class AlarmRule:
    false_alarms: float
    """Allowed per month, over all the cells."""
    smallest: float
    """A difference of rates, or the logarithm of a ratio of amounts."""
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
    """For each cell, the current level of the change that is open at the end: the mean since its last step. Or NaN."""
    step: Array
    """For each cell, the first of the days that `after` is the mean of."""
    visible: Array
    """For each cell, the lowest level that a week of its recent traffic would show as a rise. NaN while it is
    learning, and infinite if no level would."""


def changes(
    size: Array,
    total: Array,
    rule: AlarmRule,
    squares: Array | None = None,
    sharing: int | None = None,
    weekday: int = 0,
    accepted: Array | bool = False,
) -> Changes:
    """`size` and `total` are trials and events, or with `squares` a count and sums of logarithms of amounts.

    A trial is a user's day in a cell, and scores the mean of that user's sessions. A missing day has size 0. `weekday`
    is that of the first day, with Monday 0. `sharing` cells share the budget; by default, those with an event so far.
    `accepted` marks the cells whose first days are a change that was accepted as the baseline.
    """
    cells, days = size.shape[:-1], size.shape[-1]
    is_rate = squares is None
    weekdays = (weekday + np.arange(days)) % 7
    daily = np.stack([size, total, total if squares is None else squares, size**2, size > 0], axis=-1)
    sums = np.zeros((*cells, days + 1, 5 + TERMS.shape[1]))
    sums[..., 1:, :] = np.concatenate([daily, size[..., None] * TERMS[weekdays]], axis=-1).cumsum(-2)
    # For each day, the baseline of the days before it. A change cannot then hide by widening its own baseline.
    fits = Baseline(*(np.zeros((*cells, days + 1, *more)) for more in [()] * 6 + [TERMS.shape[1:]] * 3))
    fits.rho[:], fits.freedom[:], fits.unit[:] = USUAL_RHO, 1, 1
    steady, calendar = size > 0, np.arange(days)
    first, since, step, direction = np.zeros(cells, int), np.full(cells, -1), np.zeros(cells, int), np.ones(cells)
    opened, compared = np.full(size.shape, -1), np.full(size.shape, np.nan)
    threshold = np.zeros(cells)

    for day in range(days):
        recent = slice(max(0, day - WINDOW + 1), day + 1)
        tried = calendar[recent]
        active = sharing or np.maximum(1, np.count_nonzero(sums[..., day + 1, _SQUARES], axis=-1, keepdims=True))
        allowed = rule.false_alarms / (MONTH * active * (1 + rule.either_way))
        threshold = np.broadcast_to(np.maximum(3.0, np.log(_ALARMS / allowed)), cells)
        after = sums[..., day + 1, None, :] - sums[..., recent, :]
        before = Baseline(*(one[(*[slice(None)] * len(cells), recent)] for one in fits))
        evidence, shift = _compare(before, after, is_rate)
        is_open = since >= 0
        possible = ~is_open[..., None] & (tried >= first[..., None]) & (size[..., recent] > 0)
        evidence *= possible & (np.abs(shift) >= rule.smallest)
        # A fall that has outlasted an accepted baseline needs less: such changes are often fixed, and left in
        # with the old days it would be taken for dispersion, which hides the next rise.
        outlasted = (after[..., _DAYS] > before.days) & (after[..., _DAYS] >= max(rule.learning, _SHORT_DAYS))
        outlasted &= (before.days >= 3) & (shift < 0) & (evidence >= _SHORT_FALL)
        outlasted &= np.asarray(accepted)[..., None]
        learned = before.days >= rule.learning
        if rule.either_way:
            outlasted &= ~learned  # After that, a fall is an alarm.
        rises = evidence * learned * (rule.either_way | (shift > 0))
        raised = (rises - _HANDICAP[day - tried]).max(-1) >= threshold
        # A lucky stretch must not become the baseline, or the usual rate would then be an alarm.
        falls = evidence * (learned | outlasted) * (shift < 0)
        improved = ~raised & ((falls.max(-1) >= threshold + 3) | _at(outlasted, falls.argmax(-1)))
        improved &= _at(after[..., _DAYS], falls.argmax(-1)) >= rule.learning

        cleared, resumed = np.zeros(cells, bool), np.full(cells, day + 1)
        if is_open.any():
            usual = Baseline(*(one[is_open, since[is_open]] for one in fits))
            step[is_open], stepped, excess = _follow(
                usual, sums[is_open, : day + 2], step[is_open], tried, threshold[is_open] * 2 / 3, is_rate
            )
            back = direction[is_open] * excess < np.where(stepped, rule.smallest, rule.smallest / 2)
            cleared[is_open], resumed[is_open] = back, np.where(back & stepped, step[is_open], day + 1)
        # A change of a day or two may be part of the week's pattern. The fit leaves it out unless it recurs.
        lasted = cleared & (resumed - since > 2)
        steady[lasted] &= (calendar < since[lasted, None]) | (calendar >= resumed[lasted, None])
        steady[improved] &= calendar >= tried[falls.argmax(-1)][improved, None]
        first = np.select([cleared, improved], [resumed, day + 1], first)
        since = np.select([cleared, raised], [-1, tried[rises.argmax(-1)]], since)
        step = np.where(raised, since, step)
        direction = np.where(raised, np.sign(_at(shift, rises.argmax(-1))), direction)

        held = Baseline(*(_at(one, np.where(since >= 0, since, day)) for one in fits))
        opened[..., day] = since
        compared[..., day] = np.where(held.days >= rule.learning, held.level, np.nan)
        latest = held
        if day < _SPAN or day % 7 == 0 or (cleared | improved | (held.days < 7) & steady[..., day]).any():
            span = slice(max(0, day + 1 - _SPAN), day + 1)
            use = steady[..., span] & (since < 0)[..., None]
            amounts = None if squares is None else squares[..., span] * use
            latest = fit(size[..., span] * use, total[..., span] * use, amounts, weekdays[span], held.rho)
        # An open change, or a long silence, keeps the baseline that it had.
        keep = (latest.days < rule.learning) & (held.days >= rule.learning) & ~improved
        for table, new, old in zip(fits, latest, held, strict=True):
            np.moveaxis(table, len(cells), 0)[day + 1] = new
            table[keep, day + 1] = old[keep]

    last = Baseline(*(_at(one, np.full(cells, days)) for one in fits))
    visible = np.where(last.days >= rule.learning, _visible(last, size, rule, threshold, is_rate), np.nan)
    current = np.where(since >= 0, _mean(sums[..., -1, :] - _at(sums, step)), np.nan)
    return Changes(opened, compared, current, step, visible)


def across(size: Array, total: Array, groups: Sequence[Hashable]) -> tuple[Array, Array]:
    """One series of rates for each of `groups` (one name a row), in order of first appearance, adjusted for the mix.

    Indirect standardisation: a trial counts by its cell's rate relative to the group's, over all the days. The rate of
    the result is the observed events over the expected, times the group's usual rate.
    """
    member = np.array([[one == name for one in groups] for name in dict.fromkeys(groups)], float)
    member = member.reshape(len(set(groups)), len(groups))
    trials, events = size.sum(-1, keepdims=True), total.sum(-1, keepdims=True)
    expected = member @ (size * events / np.maximum(trials, TINY))
    usual = (member @ events) / np.maximum(member @ trials, TINY)
    adjusted = np.where(usual > 0, expected / np.maximum(usual, TINY), member @ size)
    return np.maximum(adjusted, member @ total), member @ total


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


def _at(table: Array, day: Array) -> Array:
    """Each cell's entry for a day of its own."""
    entry: Array = table[(*np.indices(day.shape, sparse=True), day)]
    return entry


def _mean(sums: Array) -> Array:
    mean: Array = sums[..., _TOTAL] / np.maximum(sums[..., _SIZE], TINY)
    return mean


def _for_each_start(usual: Baseline) -> Baseline:
    return Baseline(*(np.expand_dims(one, usual.level.ndim) for one in usual))


def _divergence(rate: Array, other: Array) -> Array:
    """Half the binomial deviance of one trial."""
    divergence: Array = rate * np.log(rate / other) + (1 - rate) * np.log((1 - rate) / (1 - other))
    return divergence


def _compare(usual: Baseline, sums: Array, is_rate: bool) -> tuple[Array, Array]:
    """The log likelihood ratio that the summed days differ from the baseline on such weekdays, and by how much."""
    size, worth = np.maximum(sums[..., _SIZE], TINY), np.maximum(usual.size, TINY)
    unlike = sums[..., _TERMS] / size[..., None] - usual.shares
    expected = usual.level + np.einsum("...t,...t->...", unlike, usual.effects)
    pattern = np.einsum("...t,...t,...t->...", unlike, unlike, usual.errors)
    between = np.maximum(usual.rho * sums[..., _SIZE_SQUARES] / size**2 + pattern, TINY)
    if is_rate:
        seen, expected = np.clip(_mean(sums), TINY, 1 - TINY), np.clip(expected, TINY, 1 - TINY)
        effective = 1 / (1 / size + between)
        common = (effective * seen + worth * expected) / (effective + worth)
        # The beta-binomial's deviance (Lee and Nelder 1996): a scaled binomial one has too light a tail.
        true = (size * seen + common / between) / (size + 1 / between)
        ratio = size * _divergence(seen, true) + _divergence(common, true) / between
        ratio, shift = ratio + worth * _divergence(expected, common), seen - expected
    else:
        shift = _mean(sums) - expected
        # The days' own spread counts where it is wider, so that one huge value is no evidence.
        own = sums[..., _SQUARES] / size - _mean(sums) ** 2
        ratio = shift**2 / 2 / (np.maximum(own, usual.unit) / size + between + 1 / worth)
    # From Student's t to the normal (Wallace 1959), since rho is only estimated.
    evidence = (usual.freedom - 0.5) / 2 * np.log1p(2 * np.maximum(ratio, 0) / usual.freedom)
    # On a few days t would excuse even a total failure. The variance is taken to be at most five times its estimate.
    return np.maximum(evidence, ratio / 5), shift


def _follow(
    usual: Baseline, sums: Array, step: Array, tried: Array, threshold: Array, is_rate: bool
) -> tuple[Array, Array, Array]:
    """For open changes: the day of the last step, whether that is new, and the distance from the baseline since."""
    earlier, later = sums[:, tried] - _at(sums, step)[:, None], sums[:, -1:] - sums[:, tried]
    size = np.maximum(earlier[..., _SIZE], TINY)
    start = _for_each_start(usual)
    start = start._replace(
        level=_mean(earlier) * (size > TINY),
        size=size / (start.unit + start.rho * np.abs(earlier[..., _SIZE_SQUARES]) / size),
        shares=earlier[..., _TERMS].clip(0) / size[..., None],
    )
    possible = (tried > step[:, None]) & (sums[:, tried + 1, _DAYS] > sums[:, tried, _DAYS])
    evidence = np.where(possible, _compare(start, later, is_rate)[0], 0)
    best = evidence.argmax(-1)
    level, since_step = _at(start.level, best), _at(later, best)
    if is_rate:
        per_trial = _divergence(np.clip(usual.level, TINY, 1 - TINY), np.clip(level, TINY, 1 - TINY))
    else:
        per_trial = (level - usual.level) ** 2 / 2 / usual.unit
    # A few lucky trials, as on a holiday, are no recovery.
    towards = (_mean(since_step) - level) * (level - usual.level) < 0
    stepped = (evidence.max(-1) >= threshold) & (~towards | (since_step[:, _SIZE] * per_trial >= _RECOVERY))
    step = np.where(stepped, tried[best], step)
    return step, stepped, _compare(usual, sums[:, -1] - _at(sums, step), is_rate)[1]


def _visible(usual: Baseline, size: Array, rule: AlarmRule, threshold: Array, is_rate: bool) -> Array:
    known = np.maximum(((size > 0).cumsum(-1) > 0).sum(-1), 1)
    week = 7 * (size[..., -WINDOW:].sum(-1) / np.minimum(known, WINDOW))[..., None]
    level, steps = usual.level[..., None], np.linspace(0, 1, 101)
    levels = np.minimum(level + rule.smallest + steps, 1) if is_rate else level + rule.smallest + 5 * steps
    sums = np.zeros((*levels.shape, 5 + TERMS.shape[1]))
    sums[..., _SIZE], sums[..., _TOTAL], sums[..., _SIZE_SQUARES] = week, week * levels, week**2 / 7
    sums[..., _TERMS] = week[..., None] * TERMS.mean(0)
    seen = _compare(_for_each_start(usual), sums, is_rate)[0] >= threshold[..., None]
    lowest: Array = np.where(seen, levels, np.inf).min(-1)
    return lowest
