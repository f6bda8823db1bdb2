"""Paired comparison of two pass rates, example by example."""

from collections.abc import Iterable, Mapping, Sequence
from math import ceil, comb, lcm, log2, sqrt
from statistics import NormalDist, fmean

Pair = tuple[tuple[int, int], tuple[int, int]]
"""One example's passes and runs, first and second."""

ALPHA = 0.05
_POWER = 0.8
_FINEST = 120
"""The largest denominator of a difference in the test. Rounding the statistic keeps the test exact."""

_z = NormalDist().inv_cdf


def difference(pair: Pair) -> float:
    (before, first_runs), (after, second_runs) = pair
    return (after * first_runs - before * second_runs) / (first_runs * second_runs)


def paired_interval(pairs: Sequence[Pair]) -> tuple[float, float]:
    """Bonett and Price's 95% interval (2012): Wald's, after adding one example fixed and one broken."""
    padded = [*map(difference, pairs), 1, -1]
    centre = fmean(padded)
    half = _z(1 - ALPHA / 2) * sqrt(fmean((one - centre) ** 2 for one in padded) / len(padded))
    return max(-1.0, centre - half), min(1.0, centre + half)


def paired_p(pairs: Sequence[Pair]) -> float:
    """Fisher's exact sign-flip test, two-sided. On single runs it is McNemar's exact test."""
    scale = min(_FINEST, lcm(*(runs for pair in pairs for _, runs in pair)))
    parts = [round(scale * difference(pair)) for pair in pairs]
    p = _two_sided(sum(parts), ({part: 0.5, -part: 0.5} for part in parts if part))
    if all(first[1] == second[1] for first, second in pairs):
        return p
    # With unequal runs an unchanged agent's differences are skewed, which flipping signs takes for a change.
    return max(p, _two_sided(sum(parts), (_shuffled(pair, scale) for pair in pairs)))


def holm(ps: Mapping[str, float]) -> dict[str, float]:
    """Holm's adjusted p-values (1979)."""
    adjusted, highest = {}, 0.0
    for rank, name in enumerate(sorted(ps, key=ps.__getitem__)):
        adjusted[name] = highest = min(1.0, max(highest, ps[name] * (len(ps) - rank)))
    return adjusted


def examples_needed(pairs: Sequence[Pair], tests: int) -> int | None:
    """How many examples would detect the observed difference with 80% power (Connor 1987). None if there is none."""
    differences = [difference(pair) for pair in pairs]
    delta = abs(fmean(differences))
    if delta < 1e-9:
        return None
    alpha, square = ALPHA / tests, fmean(one**2 for one in differences)
    normal = (_z(1 - alpha / 2) * sqrt(square) + _z(_POWER) * sqrt(max(0.0, square - delta**2))) ** 2 / delta**2
    continuity = square / fmean(map(abs, differences)) / delta
    # However large the changes, the exact test needs this many examples to change.
    fewest = ceil(log2(2 / alpha)) / fmean(one != 0 for one in differences)
    return ceil(max(normal + continuity, fewest))


def _shuffled(pair: Pair, scale: int) -> dict[int, float]:
    """The chance of each difference, if the example's runs were assigned to the two sides at random."""
    (before, first_runs), (after, second_runs) = pair
    passes, chances = before + after, dict[int, float]()
    for dealt in range(max(0, passes - second_runs), min(passes, first_runs) + 1):
        part = round(scale * difference(((dealt, first_runs), (passes - dealt, second_runs))))
        ways = comb(first_runs, dealt) * comb(second_runs, passes - dealt)
        chances[part] = chances.get(part, 0) + ways / comb(first_runs + second_runs, passes)
    return chances


def _two_sided(observed: int, terms: Iterable[dict[int, float]]) -> float:
    """Twice the smaller tail of a sum of independent whole numbers, each given by its values' chances."""
    import numpy as np

    chances, lowest = np.ones(1), 0
    for term in terms:
        least = min(term)
        summed = np.zeros(len(chances) + max(term) - least)
        for value, chance in term.items():
            summed[value - least : value - least + len(chances)] += chance * chances
        chances, lowest = summed, lowest + least
    at = observed - lowest
    return min(1.0, 2 * float(min(chances[: at + 1].sum(), chances[at:].sum())))
