"""`dlc observe` on AgentCore records in gzip files: its speed, how it grows with the input, and with the nights."""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

from measuring import DLC, Measured, measure
from traffic import Traffic, write_standard

from agent_dlc.activities.observe import observe
from agent_dlc.runtime.project import Project


def once(folder: Path, traffic: Traffic, spans: int) -> Measured:
    written, workspace = traffic.write(source := folder / str(spans), spans), folder / f"workspace-{spans}"
    took = measure([DLC, "observe", folder, "--source", source, "--workspace", workspace, "--json"])
    assert json.loads(took.output)["sessions"] == written // traffic.spans
    print(f"{written:9,} spans {took.seconds:6.1f} s {written / took.seconds:7,.0f} a second {took.megabytes:5.0f} MB")
    return took


def nights(folder: Path, traffic: Traffic, count: int, spans: int) -> None:
    """In this process, so that the time of its imports hides no growth."""
    times = []
    for night in range(-1, count + 3):
        workspace = "warm-up" if night < 0 else "nights"
        traffic.write(source := folder / f"{workspace}-source", spans, days_later=night)
        began = time.perf_counter()
        assert observe(Project.open(folder / workspace), folder, [str(source)]).sessions
        times.append(time.perf_counter() - began)
    first, last = statistics.median(times[1:4]), statistics.median(times[-3:])
    print(f"A night of {spans:,} spans: {first:.2f} s at first, {last:.2f} s after {count}, {last / first:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recorded", type=Path, help="a folder with one session's spans and content records")
    parser.add_argument("--spans", type=int, default=1_000_000)
    parser.add_argument("--nights", type=int, default=90)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        write_standard(folder := Path(scratch))
        traffic = Traffic(asked.recorded)
        small, large = (once(folder, traffic, spans) for spans in (asked.spans // 10, asked.spans))
        slower, larger = large.seconds / small.seconds, large.megabytes / small.megabytes
        print(f"10x the input: {slower:.1f}x the time, {larger:.2f}x the memory")
        nights(folder, traffic, asked.nights, 6000)


if __name__ == "__main__":
    main()
