"""The time and memory of a whole process."""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

DLC = Path(sys.executable).with_name("dlc")


class Measured(NamedTuple):
    seconds: float
    megabytes: float
    """The peak, over samples, of what the process and its children held together. Shared pages count in each."""
    output: str
    cpu: float
    """Seconds, of the process and its children."""


def _cpu_of_children() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def measure(command: Sequence[object], folder: Path | None = None) -> Measured:
    with tempfile.TemporaryFile("w+") as output:
        began, cpu, peak = time.perf_counter(), _cpu_of_children(), 0
        process = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=output)
        while process.poll() is None:
            with suppress(psutil.Error):
                parent = psutil.Process(process.pid)
                peak = max(peak, sum(one.memory_info().rss for one in (parent, *parent.children(recursive=True))))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.1)
        seconds = time.perf_counter() - began
        output.seek(0)
        return Measured(seconds, peak / 1e6, output.read(), _cpu_of_children() - cpu)
