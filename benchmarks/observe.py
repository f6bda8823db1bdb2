"""What `dlc observe` and `dlc watch` cost in CPU, time, memory and disk.

B is the CPU time of `gzip` and `json.loads` on the same files. The cost of a further span is the difference between a
large and a small input, which leaves out fixed costs. Each figure is the median of runs that alternate.
"""

import argparse
import gzip
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil
from measuring import DLC, Measured, measure
from tenacity import retry, stop_after_delay, wait_fixed
from traffic import Traffic, write_standard

from agent_dlc.activities.observe import observe
from agent_dlc.runtime.project import Project

ROWS = ("agentcore", "openinference", "dask", "watch", "memory", "disk", "days")


class Sizes(NamedTuple):
    spans: int
    """Of the large input. The small one has a tenth."""
    repeats: int
    most_spans: int
    days: int


FULL, QUICK = Sizes(200_000, 3, 1_000_000, 90), Sizes(20_000, 1, 50_000, 3)


def baseline(source: Path) -> float:
    began = time.process_time()
    for file in source.iterdir():
        with gzip.open(file) as lines:
            for line in lines:
                json.loads(line)
    return time.process_time() - began


def new_workspace(folder: Path) -> Path:
    return Path(tempfile.mkdtemp(dir=folder))


def run(command: str, folder: Path, source: Path, workspace: Path, sessions: int | None = None) -> Measured:
    took = measure([DLC, command, folder, "--source", source, "--workspace", workspace, "--json"], folder)
    scored = json.loads(took.output)["sessions"]
    assert scored == sessions or (sessions is None and scored), f"{scored} sessions were scored"
    return took


def further_span(
    folder: Path, traffic: Traffic, sizes: Sizes, costs: Callable[[Path, int], dict[str, float]], title: str
) -> None:
    """`costs` gives the seconds that it takes to observe a source with so many sessions."""
    small, large = new_workspace(folder), new_workspace(folder)
    few, many = traffic.write(small, sizes.spans // 10), traffic.write(large, sizes.spans)
    rounds = []
    for _ in range(sizes.repeats):
        less = {"B": baseline(small)} | costs(small, few // traffic.spans)
        more = {"B": baseline(large)} | costs(large, many // traffic.spans)
        rounds.append({name: (more[name] - less[name]) / (many - few) * 1e6 for name in more})
    print(f"{title}, each further span (B is {median(one['B'] for one in rounds):.1f} µs)")
    for name in list(rounds[0])[1:]:
        micros, ratios = median(one[name] for one in rounds), [one[name] / one["B"] for one in rounds]
        print(f"  {name:14} {micros:6.1f} µs  {median(ratios):.2f} B ({min(ratios):.2f} to {max(ratios):.2f})")


def on_this_machine(folder: Path, traffic: Traffic, sizes: Sizes, title: str, peers: Path | None = None) -> None:
    def costs(source: Path, sessions: int) -> dict[str, float]:
        took = run("observe", folder, source, new_workspace(folder), sessions)
        found = {"CPU": took.cpu, "wall time": took.seconds}
        if peers:
            mapped = measure([peers, Path(__file__).with_name("peers") / "with_strands_mapper.py", source])
            assert int(mapped.output) == sessions, f"Strands mapped {mapped.output} sessions"
            found |= {"Strands' CPU": mapped.cpu, "Strands' wall": mapped.seconds}
        return found

    further_span(folder, traffic, sizes, costs, title)


@contextmanager
def dask_cluster(folder: Path) -> Iterator[tuple[str, psutil.Process]]:
    """The address and process of a scheduler on loopback, with two workers."""
    dask, file = Path(sys.executable).with_name("dask"), folder / "scheduler.json"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", file]
    with ExitStack() as running:
        processes = []
        for command in [["scheduler", "--port", "0"], *[["worker", "--nthreads", "1", "--no-nanny"]] * 2]:
            process = subprocess.Popen(list(map(str, [dask, *command, *local])), stderr=subprocess.DEVNULL)
            processes.append(running.enter_context(process))
            running.callback(process.kill)
        started = retry(stop=stop_after_delay(120), wait=wait_fixed(0.2))(lambda: json.loads(file.read_text()))
        yield started()["address"], psutil.Process(processes[0].pid)


def on_dask(folder: Path, traffic: Traffic, sizes: Sizes) -> None:
    """This process is the writer, as a flow's task is."""
    from agent_dlc.tasks.cluster import cluster_context

    with dask_cluster(folder) as (address, scheduler):
        (config := folder / "dask.yaml").write_text(json.dumps({"workers": {"dask": address}}))

        def costs(source: Path, sessions: int) -> dict[str, float]:
            with cluster_context(Project.open(new_workspace(folder), config)) as project:
                own, its, began = time.process_time(), sum(scheduler.cpu_times()[:2]), time.perf_counter()
                assert observe(project, folder, [str(source)]).sessions == sessions
                return {
                    "writer CPU": time.process_time() - own,
                    "scheduler CPU": sum(scheduler.cpu_times()[:2]) - its,
                    "wall time": time.perf_counter() - began,
                }

        costs(warm_up := new_workspace(folder), traffic.write(warm_up, 6000) // traffic.spans)
        further_span(folder, traffic, sizes, costs, "AgentCore on Dask")


def watches(folder: Path, traffic: Traffic, repeats: int) -> None:
    traffic.write(source := new_workspace(folder), 6000)
    run("watch", folder, source, workspace := new_workspace(folder))
    idle, busy = [], []
    for _ in range(repeats):
        idle.append(run("watch", folder, source, workspace, 0))
        traffic.write(source, 1)
        busy.append(run("watch", folder, source, workspace, 1))
    print("`watch` with one new session, over one with none")
    for name, field in (("CPU", "cpu"), ("wall time", "seconds")):
        one, none = (median(getattr(took, field) for took in runs) for runs in (busy, idle))
        print(f"  {name:14} {one:.2f} s / {none:.2f} s = {one / none:.2f}x")


def memory(folder: Path, traffic: Traffic, most: int) -> None:
    for spans in (most // 10, most):
        written = traffic.write(source := new_workspace(folder), spans)
        took = run("observe", folder, source, workspace := new_workspace(folder), written // traffic.spans)
        print(
            f"{written:,} spans: {took.megabytes:.0f} MB, {took.cpu:.1f} s of CPU in {took.seconds:.1f} s, "
            f"{written / took.seconds:,.0f} a second, {stored_bytes(workspace) / written:.0f} bytes of disk each"
        )


def stored_bytes(workspace: Path) -> int:
    return sum(file.stat().st_size for file in workspace.glob("store.duckdb*"))


def disk(folder: Path, runs: Path) -> None:
    """On runs that differ, since copies of one session compress far better than real traffic."""
    source = new_workspace(folder)
    for number, file in enumerate(sorted(runs.rglob("*.json.gz"))):
        (source / f"{number}.json.gz").symlink_to(file.resolve())
    sessions = json.loads(run("observe", folder, source, workspace := new_workspace(folder)).output)["sessions"]
    read = sum(len(gzip.decompress(file.read_bytes())) for file in source.iterdir())
    print(
        f"{sessions} distinct runs: {stored_bytes(workspace) / sessions:,.0f} bytes each, of {read // sessions:,} read"
    )


def days(folder: Path, traffic: Traffic, count: int, spans: int) -> None:
    """In this process, so that the time of its imports hides no growth."""
    times = []
    for day in range(-1, count + 3):
        workspace = "warm-up" if day < 0 else "days"
        traffic.write(source := folder / f"{workspace}-source", spans, days_later=day)
        began = time.perf_counter()
        assert observe(Project.open(folder / workspace), folder, [str(source)]).sessions
        times.append(time.perf_counter() - began)
    first, last = median(times[1:4]), median(times[-3:])
    print(f"A day of {spans:,} spans: {first:.2f} s at first, {last:.2f} s after {count}, {last / first:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recorded", type=Path, help="a folder with one AgentCore session's spans and content records")
    parser.add_argument("--openinference", type=Path, help="a folder with one OpenInference session's spans")
    parser.add_argument("--runs", type=Path, help="a folder of distinct runs as .json.gz files, to measure disk on")
    parser.add_argument("--peers", type=Path, help="a Python that has peers/requirements.txt installed")
    parser.add_argument("--only", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--quick", action="store_true", help="small inputs, once each: a rough figure")
    parser.add_argument("--spans", type=int, help="of the input on which a further span is measured")
    asked = parser.parse_args()
    sizes = QUICK if asked.quick else FULL
    sizes = sizes._replace(spans=asked.spans or sizes.spans)
    with tempfile.TemporaryDirectory() as scratch:
        write_standard(folder := Path(scratch))
        traffic = Traffic(asked.recorded, split=True)
        if "agentcore" in asked.only:
            on_this_machine(folder, traffic, sizes, "AgentCore, spans and content in separate files", asked.peers)
        if "openinference" in asked.only and asked.openinference:
            on_this_machine(
                folder, Traffic(asked.openinference), sizes._replace(spans=sizes.spans // 2), "OpenInference"
            )
        if "dask" in asked.only:
            on_dask(folder, traffic, sizes)
        if "watch" in asked.only:
            watches(folder, traffic, sizes.repeats)
        if "memory" in asked.only:
            memory(folder, traffic, sizes.most_spans)
        if "disk" in asked.only and asked.runs:
            disk(folder, asked.runs)
        if "days" in asked.only:
            days(folder, traffic, sizes.days, 6000)


if __name__ == "__main__":
    main()
