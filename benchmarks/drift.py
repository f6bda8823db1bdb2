"""The drift detector beside a plain nightly test, in seeded simulation: python benchmarks/drift.py [MONTHS]"""

import sys

import numpy as np

from agent_dlc.activities.observe.drift.detection import rules
from agent_dlc.config.observe import DriftSettings
from agent_dlc.stats.change import MONTH, changes

CELLS, LEARNING = 40, 14


def detector(size, failures):
    return changes(size, failures, rules(DriftSettings())["fail"], sharing=CELLS).since[:, LEARNING:] >= 0


def plain(size, failures):
    """Each night against the first 14, by a one-sided test of two proportions at p < 0.05."""
    n0, x0 = (table[:, :LEARNING].sum(axis=1, keepdims=True) for table in (size, failures))
    n, x = size[:, LEARNING:], failures[:, LEARNING:]
    pooled = (x0 + x) / (n0 + n)
    return x / n - x0 / n0 > 1.645 * np.sqrt(pooled * (1 - pooled) * (1 / n + 1 / n0))


def figures(method, months, seed=1):
    dice = np.random.default_rng(seed)

    def alarms(cells, rates, sessions=50):
        size = np.full((cells, len(rates)), sessions)
        return method(size, dice.binomial(size, rates))

    def false_months(count, rates, sessions=50):
        return float(np.mean([alarms(CELLS, rates, sessions).any() for _ in range(count)]))

    def delays(rate):
        raised = alarms(10 * months, [0.05] * LEARNING + [rate] * 14)
        return np.where(raised.any(axis=1), raised.argmax(axis=1) + 1, np.inf)

    weekends = [0.06 if night % 7 > 4 else 0.05 for night in range(LEARNING + MONTH)]
    return {
        "months with a false alarm": false_months(months, [0.05] * (LEARNING + MONTH)),
        "median nights to find 10%": float(np.median(delays(0.10))),
        "median nights to find 15%": float(np.median(delays(0.15))),
        "30% found on the first night": float(np.mean(delays(0.30) == 1)),
        "months with an alarm on a weekend swing": false_months(months // 10, weekends, 5000),
    }


if __name__ == "__main__":
    for each in (detector, plain):
        print(each.__name__, figures(each, int(sys.argv[1]) if sys.argv[1:] else 300))
