"""The drift detector in seeded simulation, at the default settings: python benchmarks/drift.py [MONTHS [SEED]]

Each month is a product of its own, with a starting weekday of its own. The constants were chosen on seeds under 100.
"""

import sys
from dataclasses import dataclass

import numpy as np

from agent_dlc.activities.observe.drift.detection import overall, per_intent, rules
from agent_dlc.config.observe import DriftSettings
from agent_dlc.stats.change import MONTH, across, changes

LEARNING, CRITERIA = 14, 8
RULES = rules(DriftSettings())


@dataclass(frozen=True)
class Traffic:
    users: int = 50
    cells: int = 40
    rho: float = 0
    common: bool = False
    """Whether a day's wobble is the same in every cell."""
    weekend: float = 0.05
    retries: bool = False
    burst: bool = False
    named: bool = True
    """Whether sessions have a user id."""
    missing: float = 0
    growth: float = 1
    outage: bool = False

    def draw(self, dice, months, days, weekday, rise=None):
        """Sizes and failures. With `rise`, the first tenth of the cells fail at that rate after the learning days."""
        shape = months, self.cells, days
        rate = np.broadcast_to(np.where((weekday + np.arange(days)) % 7 >= 5, self.weekend, 0.05), shape).copy()
        if rise:
            rate[:, : self.risen, LEARNING:] += rise - 0.05
        if self.rho:
            worth = 1 / self.rho - 1
            wobbled = dice.beta(rate * worth, (1 - rate) * worth)
            rate = np.where(rate == rate[:, -1:], wobbled[:, -1:], wobbled) if self.common else wobbled
        if self.outage:
            rate[..., 1] = 0.9
        size = np.broadcast_to(self.users * self.growth ** (np.arange(days) / (LEARNING + MONTH - 1)), shape)
        size = size.round().astype(int) * (dice.random((months, 1, days)) >= self.missing)
        failed = dice.binomial(size, rate)
        # Every retry fails, which is the worst case. With a user id, all of a user's sessions count as one.
        again = dice.poisson(2 * failed) * (self.retries and not self.named)
        if self.burst:
            again[np.arange(months), -1, dice.integers(LEARNING, days, months)] += 1 if self.named else 16
        return (size + again).astype(float), (failed + again).astype(float)

    @property
    def risen(self):
        return max(1, self.cells // 10)


TOGETHER = {"rho": 0.01, "weekend": 0.09, "retries": True, "burst": True}
TRAFFIC = {
    "plain, 50 a day": Traffic(),
    "rho 0.01, 50 a day": Traffic(rho=0.01),
    "rho 0.01, 500 a day": Traffic(500, rho=0.01),
    "weekends at 9%, 500 a day": Traffic(500, weekend=0.09),
    "users retry twice": Traffic(retries=True),
    "one user retries 15 times": Traffic(burst=True),
    "all together, 50 a day": Traffic(**TOGETHER),
    "all together, 500 a day": Traffic(500, **TOGETHER),
    "rho 0.03, 50 a day": Traffic(rho=0.03),
    "rho 0.01, 5,000 a day": Traffic(5000, rho=0.01),
    "rho 0.01, a day in seven missing": Traffic(rho=0.01, missing=1 / 7),
    "rho 0.01, tenfold growth": Traffic(rho=0.01, growth=10),
    "all together, rho 0.03, 5,000 a day, missing days, growth": Traffic(
        5000, **TOGETHER | {"rho": 0.03}, missing=1 / 7, growth=10
    ),
    "an outage on the second day": Traffic(outage=True),
    "rho 0.01 common to all cells, 500 a day": Traffic(500, rho=0.01, common=True),
    "one cell, all together, 500 a day": Traffic(500, 1, **TOGETHER),
    "two cells, rho 0.01, 50 a day": Traffic(cells=2, rho=0.01),
    "no user ids: users retry twice": Traffic(retries=True, named=False),
    "no user ids: one user retries 15 times": Traffic(burst=True, named=False),
}


def _weeks(months):
    return [(weekday, count) for weekday in range(7) if (count := len(range(weekday, months, 7)))]


def false_months(traffic, months, seed):
    """The share with an alarm on failures, in a cell or for a criterion across intents."""
    dice, alarms = np.random.default_rng(seed), []
    for weekday, count in _weeks(months):
        size, failed = traffic.draw(dice, count, LEARNING + MONTH, weekday)
        since = [changes(size, failed, per_intent(RULES["fail"]), weekday=weekday).since]
        if traffic.cells > CRITERIA:
            pooled = across(size, failed, [cell % CRITERIA for cell in range(traffic.cells)])
            since.append(changes(*pooled, overall(RULES["fail"]), weekday=weekday).since)
        alarms += list((np.concatenate(since, axis=1)[..., LEARNING:] >= 0).any(axis=(1, 2)))
    return float(np.mean(alarms))


def _delays(since, size):
    """In days with sessions."""
    raised = since[..., LEARNING:] >= 0
    return np.where(raised, (size[..., LEARNING:] > 0).cumsum(-1), np.inf).min(-1).ravel()


def days_to_find(traffic, rise, months, seed, days=12):
    dice, delays = np.random.default_rng(seed), []
    for weekday, count in _weeks(months):
        size, failed = traffic.draw(dice, count, LEARNING + days, weekday, rise)
        since = changes(size, failed, per_intent(RULES["fail"]), weekday=weekday).since
        delays += list(_delays(since[:, : traffic.risen], size[:, : traffic.risen]))
    return np.array(delays)


def summary(measure, values):
    """A day's level on the log scale, and its variance times the number of sessions, as `store.drift` has them."""
    if measure == "mean_cost":
        return np.log(values.mean(-1)), values.var(-1) / values.mean(-1) ** 2
    below, level, above = np.quantile(np.log(values), [0.91, 0.95, 0.99], axis=-1)
    return level, 0.95 * 0.05 * ((above - below) / 0.08) ** 2


def amounts(measure, sessions, sigma, months, seed, share=0, factor=1):
    """Days to an alarm in 5 intents with log-normal amounts, 30% higher at weekends, and 5% of daily wobble.

    After the learning days, `share` of the sessions take `factor` times as much.
    """
    dice, delays, days = np.random.default_rng(seed), [], np.arange(LEARNING + MONTH)
    for weekday, count in _weeks(months):
        values = dice.lognormal(dice.normal(0, 0.05, (count, 5, len(days), 1)), sigma, (count, 5, len(days), sessions))
        values *= np.where((weekday + days) % 7 >= 5, 1.3, 1)[:, None]
        values *= np.where((dice.random(values.shape) < share) & (days >= LEARNING)[:, None], factor, 1)
        size = np.full(values.shape[:-1], float(sessions))
        level, variance = summary(measure, values)
        total, squares = size * level, size * (level**2 + variance)
        delays.append(_delays(changes(size, total, RULES[measure], squares, weekday=weekday).since, size))
    return np.concatenate(delays).reshape(months, 5)


def main(months=280, seed=2026):
    print("| Traffic | Months with a false alarm | Median days to find 15% | 30% found within two days |")
    for at, (name, traffic) in enumerate(TRAFFIC.items()):
        own, trials = [seed, at], months // 2 if traffic.cells >= 10 else months * 2
        false = false_months(traffic, months, [*own, 0])
        median = np.median(days_to_find(traffic, 0.15, trials, [*own, 1]))
        quick = np.mean(days_to_find(traffic, 0.30, trials, [*own, 2], days=5) <= 2)
        print(f"| {name} | {false:.1%} | {f'{median:g}' if median <= 12 else 'over 12'} | {quick:.0%} |", flush=True)
    print("| Amount | Months with a false alarm | Median days to find the change |")
    for measure, share, factor in (("mean_cost", 0.02, 100), ("latency_p95", 0.1, 5)):
        for sessions, sigma in ((50, 0.5), (500, 0.5), (50, 1.5), (500, 1.5)):
            false = np.isfinite(amounts(measure, sessions, sigma, months, seed)).any(axis=1).mean()
            median = np.median(amounts(measure, sessions, sigma, months // 5, seed + 1, share, factor))
            name = f"{measure}, {share:.0%} take {factor} times more, {sessions} a day, sigma {sigma}"
            print(f"| {name} | {false:.1%} | {median:g} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
