"""CPU time of one guard check, for every call of some recorded airline runs. The target is a median under 1 ms."""

import argparse
import statistics
import time
from pathlib import Path

import msgspec

import agent_dlc


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--standard", type=Path, default=Path(__file__).parent.parent / "standards" / "airline")
    asked = parser.parse_args()
    guard = agent_dlc.Guard(asked.standard)
    took: dict[str, list[float]] = {"Step objects": [], "dicts": []}
    for session in agent_dlc.read_sessions(asked.runs):
        for form, steps in zip(took, (session.steps, msgspec.to_builtins(session.steps)), strict=True):
            for index, call in session.of_kind("tool"):
                start = time.process_time()
                guard.check(steps[:index], call.name or "", call.args)
                took[form].append(1000 * (time.process_time() - start))
    for form, times in took.items():
        median, slow = statistics.median(times), statistics.quantiles(times, n=100)[-1]
        print(f"{form}: {len(times):,} checks of {len(guard.applied)} rules, median {median:.2f} ms, p99 {slow:.2f} ms")


if __name__ == "__main__":
    main()
