"""Other processes, here or on a real Dask scheduler, give what one process gives."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from tenacity import retry, stop_after_delay, wait_fixed

from agent_dlc.activities.observe import assemble
from agent_dlc.runtime import workers
from agent_dlc.traces import jsontext
from tests.builders import NO_WIPE, call, criterion, says, user, write_lines, write_standard
from tests.disturbance import facts
from tests.production import turn

# It notes who scores, and kills the first worker that finds the file `die`.
CHECK = """
import os, pathlib, signal
here = pathlib.Path(__file__).parents[1]

def check(session, example):
    print("not JSON")
    scorer = os.getppid()  # A check runs in a child of the process that scores.
    (here / "pids" / str(scorer)).touch()
    if scorer != {test} and (here / "die").exists():
        (here / "die").unlink()
        os.kill(scorer, signal.SIGKILL)
    return True
"""


@pytest.fixture
def outcome(dlc, monkeypatch, tmp_path):
    """Evaluates and observes in a new workspace. Gives the exit codes, the facts and the processes that scored."""
    write_standard([NO_WIPE, criterion("noted", {"python": "noting:check"}, "monitor")])
    Path("standard/noting.py").write_text(CHECK.format(test=os.getpid()))
    whole = [{"session": f"w{n}", "steps": [user(), call("wipe" if n % 7 else "look"), says()]} for n in range(300)]
    spans = [span for n in range(120) for span in turn(f"s{n % 60}", f"t{n}", "wipe" if n % 5 else "look", at=n * 99)]
    write_lines("records.jsonl", [*whole[:150], {"unknown": 1}, *spans, *whole[150:]])
    monkeypatch.setattr(jsontext, "FIRST_BYTES", 5000)
    monkeypatch.setattr(jsontext, "BLOCK_BYTES", 5000)
    monkeypatch.setattr(assemble, "FRAGMENTS_A_CHUNK", 20)
    monkeypatch.setattr(workers, "START_BYTES", 0)

    def run(settings, *prefix):
        subprocess.run(["rm", "-rf", ".dlc", "pids"], check=True)
        Path("pids").mkdir()
        Path("dlc.yaml").write_text(json.dumps({"workers": settings}))
        ran = [
            dlc(*prefix, "evaluate", "standard", "--runs", "records.jsonl", "--json"),
            dlc(*prefix, "observe", "standard", "--source", "records.jsonl", "--json"),
        ]
        return [one.code for one in ran], facts(tmp_path), {int(file.name) for file in Path("pids").iterdir()}

    return run


@pytest.fixture
def cluster(tmp_path):
    """The scheduler's address, and its two workers, which nothing restarts."""
    dask, file = [Path(sys.executable).with_name("dask")], tmp_path / "scheduler.json"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", file]
    commands = [["scheduler", "--port", "0"], *[["worker", "--nthreads", "1", "--no-nanny"]] * 2]
    with ExitStack() as running:
        processes = []
        for command in commands:
            processes.append(running.enter_context(subprocess.Popen([*dask, *command, *local])))
            running.callback(processes[-1].kill)
        address = retry(stop=stop_after_delay(120), wait=wait_fixed(0.2))(
            lambda: json.loads(file.read_text())["address"]
        )()
        from distributed import Client

        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, processes[1:]


def test_local_processes(outcome):
    codes, alone, pids = outcome({"processes": 1})
    assert (codes, len(alone["observed"]), len(alone["runs"]), pids) == ([1, 1], 360, 360, {os.getpid()})
    codes, together, pids = outcome({"processes": 3})
    assert (codes, together, len(pids) > 1) == ([1, 1], alone, True)

    Path("die").touch()
    codes, after, _ = outcome({"processes": 2})
    assert (codes, after["runs"], after["verdicts"]) == ([3, 1], [], alone["verdicts"])


def test_dask_also_when_a_worker_is_killed(outcome, cluster, prefect_server):
    address, processes = cluster
    _, alone, _ = outcome({"processes": 1})
    codes, spread, pids = outcome({"dask": address}, "run")
    assert (codes, spread) == ([1, 1], alone)
    assert pids - {os.getpid()} == {process.pid for process in processes}

    Path("die").touch()
    codes, spread, _ = outcome({"dask": address}, "run")
    assert (codes, spread) == ([1, 1], alone)
    assert sorted(process.poll() or 0 for process in processes) == [-9, 0]
