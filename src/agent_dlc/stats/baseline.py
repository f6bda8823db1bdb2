"""What a daily metric usually does: its level, its pattern over the week, and how much its days differ.

A quasi-likelihood baseline without its outlying days (Farrington et al. 1996; Noufaily et al. 2013). A day of n trials
has the variance V(mean) * (1/n + rho) (Williams 1982). Cells share rho as far as they agree (Smyth 2004), and their
weekday effects likewise (DerSimonian and Laird 1986). Arrays are by cell and day, after any leading axes.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

TINY = 1e-9
TERMS = np.column_stack([np.arange(7) >= 5, np.eye(7)])
"""For each weekday from Monday, the effects that apply: the weekend's, and the day's own."""
_EFFECTS = np.array([0.4] + [0.1] * 7) ** 2
"""Their variance before any is seen, in log odds or for amounts in logarithms."""
USUAL_RHO, _USUAL_FREEDOM = 0.01, 4
"""What is assumed of rho before any day is seen, and how many days that is worth."""
_OUTLYING = 4
"""In robust standard deviations. A lower limit would cut the tail off ordinary days, and understate rho."""


class Baseline(NamedTuple):
    """One value for each cell; the last three have one for each of `TERMS`."""

    days: Array
    level: Array
    size: Array
    """How many independent trials the level is worth."""
    unit: Array
    """The variance of one trial over V(mean): 1 for a rate. For an amount V is 1, and this is its variance."""
    rho: Array
    freedom: Array
    """The degrees of freedom of rho."""
    shares: Array
    """Of the days that the level rests on."""
    effects: Array
    errors: Array
    """The variance of each effect's estimate, over V(mean)."""


def fit(size: Array, total: Array, squares: Array | None, weekdays: Array, rho: Array) -> Baseline:
    """Days that are to be left out have size 0. `rho` is the previous estimate, which weights the days."""
    days = (size > 0).sum(-1)
    mean = total / np.maximum(size, TINY)
    if squares is None:
        stable, noise = 2 * np.arcsin(np.sqrt(np.clip((total + 3 / 8) / (size + 3 / 4), 0, 1))), np.ones(1)
    else:
        stable, noise = mean, _unit(size, total, squares)[..., None]
    size = size * ~_outlying(stable, noise / np.maximum(size, TINY) + 0.004, size > 0, weekdays)
    unit = np.ones(days.shape) if squares is None else _unit(size, total, squares)

    def weighted(rho: Array) -> tuple[Array, Array, Array]:
        weight = size / (unit[..., None] + size * rho[..., None])
        worth = np.maximum(weight.sum(-1, keepdims=True), TINY)
        return weight, worth, (weight * mean).sum(-1, keepdims=True) / worth

    # Rho comes from like days: weekend or not, and with four weeks each weekday. Shrunken effects would understate it.
    weight, worth, level = weighted(rho)
    kind = weekdays if len(weekdays) >= 28 else weekdays >= 5
    alike = kind[:, None] == np.unique(kind)
    count = (size > 0) @ alike.astype(float)
    fitted = ((weight * mean) @ alike / np.maximum(weight @ alike, TINY)) @ alike.T
    spread = np.sqrt(np.maximum(level * (1 - level), TINY**2)) if squares is None else np.ones_like(level)
    residual = (mean - fitted) / spread
    # With few events a residual says little: the variance of its square is 2 + 1 / events.
    events = size * (spread**2 if squares is None else 1 / unit[..., None])
    trust = 2 * events / (2 * events + 1)
    left = (count - 1).clip(0).sum(-1) / np.maximum(count.sum(-1), 1)
    together = _correlation(residual * np.sqrt(weight) * trust)
    rho, freedom = _dispersion(residual**2, unit[..., None] / np.maximum(size, TINY), trust, left, rho, together)

    weight, worth, level = weighted(rho)
    terms = TERMS[weekdays]
    residual, shares = (mean - level) / spread, weight @ terms / worth
    prior = _EFFECTS * spread**2
    effects, errors = np.zeros(shares.shape), np.zeros(shares.shape)
    for part in (slice(0, 1), slice(1, None)):
        balance = shares[..., part] * (1 - shares[..., part])
        precision = worth * balance * (balance > TINY) * (spread > 2 * TINY)
        estimate = (weight * residual) @ terms[:, part] / np.maximum(precision, TINY)
        effects[..., part], errors[..., part] = _shrunk(estimate, precision, prior[..., part], together)
        residual = residual - effects[..., part] @ terms[:, part].T
        residual += (effects[..., part] * shares[..., part]).sum(-1, keepdims=True)
    return Baseline(days, level[..., 0], worth[..., 0], unit, rho, freedom, shares, effects * spread, errors)


def _unit(size: Array, total: Array, squares: Array) -> Array:
    within = (squares - total**2 / np.maximum(size, TINY)).clip(0) * (size > 0)
    unit: Array = np.maximum(within.sum(-1) / np.maximum((size - 1).clip(0).sum(-1), 1), 1e-4)
    return unit


def _median(values: Array, present: Array) -> Array:
    ordered, count = np.sort(np.where(present, values, np.inf)), present.sum(-1, keepdims=True)
    low, high = (np.take_along_axis(ordered, at, -1) for at in (np.maximum(count - 1, 0) // 2, count // 2))
    return np.where(count > 0, (low + high) / 2, 0)


def _outlying(values: Array, noise: Array, present: Array, weekdays: Array) -> Array:
    """Days far from the median, and also from the same weekday of other weeks: what recurs is no outlier."""
    away = values - _median(values, present)
    scale = (1.4826 * _median(np.abs(away) / np.sqrt(noise), present)) ** 2
    varied = np.maximum((scale > 0).sum(-2, keepdims=True), 1)
    limit = _OUTLYING * np.sqrt(noise * np.maximum(np.maximum(scale, 1), scale.sum(-2, keepdims=True) / varied))
    same = (weekdays[:, None] == weekdays) - np.eye(len(weekdays))
    peers = present @ same
    recurs = np.sign(away) * ((away * present) @ same) / np.maximum(peers, 1) > np.abs(away) / 3
    # A first weekend has nothing to be compared with yet.
    outlying: Array = (np.abs(away) > limit) & np.where(peers > 0, ~recurs, weekdays < 5)
    return outlying


def _correlation(residual: Array) -> Array:
    """The mean correlation between cells. Cells that move together are worth fewer than their number."""
    length = np.sqrt((residual**2).sum(-1, keepdims=True))
    cells = (length > TINY).sum(-2, keepdims=True)
    summed = ((residual / np.maximum(length, TINY)).sum(-2, keepdims=True) ** 2).sum(-1, keepdims=True)
    correlation: Array = np.clip((summed - cells) / np.maximum(cells * (cells - 1), 1), 0, 1)
    return correlation


def _shrunk(estimate: Array, precision: Array, prior: Array, together: Array) -> tuple[Array, Array]:
    """Each cell's effect, drawn towards what the cells show together, and the variance of that."""
    weight = np.maximum(precision.sum(-2, keepdims=True), TINY)
    others = np.maximum((precision > 0).sum(-2, keepdims=True) - 1, 0)
    common = (precision * estimate).sum(-2, keepdims=True) / weight
    scatter = (precision * (estimate - common) ** 2).sum(-2, keepdims=True)
    between = np.maximum(scatter - others - 2 * np.sqrt(2 * others), 0) / weight
    error = (1 + others * together) / weight
    prior = np.maximum(prior, common**2 - 4 * error)
    kept = prior / (prior + error)
    # A cell that is plainly unlike the rest keeps its own effect.
    between = np.maximum(between, (estimate - kept * common) ** 2 - 9 / np.maximum(precision, TINY**2))
    pulled = 1 / (1 + between * precision)
    return pulled * kept * common + (1 - pulled) * estimate, pulled * between + pulled**2 * kept * error


def _dispersion(
    squared: Array, noise: Array, trust: Array, left: Array, rho: Array, together: Array
) -> tuple[Array, Array]:
    """Each cell's rho and its degrees of freedom. `left` is the share of the days that the fit has not used up."""

    def over_cells(values: Array) -> Array:
        return values.sum(-1, keepdims=True)  # type: ignore[no-any-return]

    own_freedom = trust.sum(-1) * left
    counted = np.maximum(over_cells(own_freedom), TINY)
    cells = np.maximum(counted**2 / np.maximum(over_cells(own_freedom**2), TINY), 1)
    shared_freedom = counted / (1 + (cells - 1) * together[..., 0] ** 2)
    weight = trust * (left > 0)[..., None] / (noise + (over_cells(rho * own_freedom) / counted)[..., None]) ** 2
    excess = (weight * (squared - noise * left[..., None])).sum(-1)
    shared = np.maximum(over_cells(excess) / np.maximum(over_cells(weight.sum(-1) * left), TINY), 0)
    shared = (shared * shared_freedom + USUAL_RHO * _USUAL_FREEDOM) / (shared_freedom + _USUAL_FREEDOM)
    shared_freedom = shared_freedom + _USUAL_FREEDOM

    # How far each cell is from the shared rho, and whether the cells differ by more than chance and skew explain.
    expected = noise + shared[..., None]
    ratio = np.where(own_freedom > 0.5, (trust * squared / expected).sum(-1) / np.maximum(own_freedom, TINY), 1)
    scatter = over_cells(own_freedom * (ratio - 1) ** 2) - 2 * (cells + 2 * np.sqrt(2 * cells))
    prior_freedom = 2 / np.maximum(scatter / counted, 1e-4)
    own = own_freedom / (own_freedom + prior_freedom)
    # A cell far above the rest is not drawn all the way down (Phipson et al. 2016).
    factor = np.maximum(1 + own * (ratio - 1), ratio / (1 + 3 * np.sqrt(2 / np.maximum(own_freedom, TINY))))
    typical = trust.sum(-1) / np.maximum((trust / expected).sum(-1), TINY)
    freedom = np.minimum(shared_freedom, own_freedom + np.maximum(prior_freedom, _USUAL_FREEDOM))
    return np.maximum(shared + (factor - 1) * typical, 1e-6), freedom
