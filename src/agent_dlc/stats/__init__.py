"""Statistics. The example is the unit throughout, because the runs of one example are correlated."""

from agent_dlc.stats.rates import Exercised, Tally, interval, pass_k

__all__ = ["Exercised", "Tally", "interval", "pass_k"]
