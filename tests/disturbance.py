"""Runs a command in a process of its own, disturbs it, and says what the workspace then holds."""

import json
import multiprocessing
import os
import random
import resource
import shutil
import signal
import time
from pathlib import Path

from agent_dlc.activities.observe import assemble, batches
from agent_dlc.cli import main
from agent_dlc.store import Workspace
from tests.builders import call, criterion, says, user, write_lines, write_standard
from tests.production import turn

# Forked from a process that has done the imports, so that a kill lands in the work.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload([__name__, "great_expectations", "scipy.stats"])

COMMANDS = {
    "evaluate": ["evaluate", "standard", "--runs", "runs.jsonl"],
    "observe": ["observe", "standard", "--source", "production"],
    "feedback": ["feedback", "standard"],
}


def prepare(folder):
    """Gives, for each command, a project in which it is the next step."""
    dice, start = random.Random(0), folder / "evaluate"
    tools = ["look", "pay", "wipe", "refund"]
    rules = [criterion(f"no-{tool}", {"forbid": {"tool": tool}}) for tool in tools[1:]]
    write_standard(rules, start / "standard")

    def sessions(prefix, count):
        for number in range(count):
            steps = [user(f"Order {number}"), *map(call, dice.choices(tools, [9, 1, 1, 1], k=2)), says()]
            yield {"session": f"{prefix}{number}", "example": str(number), "steps": steps}

    write_lines(start / "runs.jsonl", sessions("run", 1500))
    for part in "ab":
        write_lines(start / f"production/{part}.jsonl", [*sessions(part, 30), {"unknown": part}])
        spans = (turn(f"s{n}", f"{part}{n}", *dice.sample(tools, 2), at=100 * (part == "b")) for n in range(20))
        write_lines(start / f"production/{part}-spans.jsonl", (span for some in spans for span in some))
    shutil.copytree(start, folder / "observe")
    reviewed = shutil.copytree(start, folder / "feedback")
    run(reviewed, COMMANDS["observe"])
    run(reviewed, ["triage", "list", "standard", "--json"])
    for at, finding in enumerate(json.loads((reviewed / "printed").read_text())["findings"][:3]):
        action = ["missing", "--says", f"Rule {at}."] if at else ["confirm"]
        run(reviewed, ["triage", *action, finding["id"], "--by", "Ana"])
    return {name: folder / name for name in COMMANDS}


def start(project, command, most_bytes=None):
    """Returns when the command begins. A file that would grow past `most_bytes` fails as on a full disk."""
    begun = _PROCESSES.Event()
    process = _PROCESSES.Process(target=_command, args=(project, command, dict(os.environ), most_bytes, begun))
    process.start()
    assert begun.wait(120)
    return process


def run(project, command, most_bytes=None):
    """Its exit code, and its seconds."""
    process, began = start(project, command, most_bytes), time.monotonic()
    process.join()
    return process.exitcode, time.monotonic() - began


def kill(project, command, after):
    """Whether it was still running."""
    process = start(project, command)
    process.join(after)
    process.kill()
    process.join()
    return process.exitcode == -signal.SIGKILL


def facts(project):
    """Every table and written file, without the times, the random ids and where the project is."""
    found = {}
    with Workspace(project / ".dlc").read() as con:
        columns = """SELECT table_name, list('"' || column_name || '"') FROM duckdb_columns()
            WHERE schema_name = 'main' AND NOT internal AND data_type NOT IN ('TIMESTAMP', 'UUID', 'BLOB') GROUP BY 1"""
        for table, names in con.execute(columns).fetchall():
            found[table] = sorted(map(repr, con.execute(f"SELECT {', '.join(names)} FROM {table}").fetchall()))
    for pattern in ("standard/*.jsonl", ".dlc/tickets/*"):
        found |= {file.name: file.read_text().splitlines() for file in project.glob(pattern) if file.name[0] != "."}
    # A night's stamp is a hash of times.
    del found["nights"]
    # A disturbed run is recorded, and alerted on, by design.
    del found["observe_runs"]
    for table in ("notices", "cleared_notices"):
        found[table] = [row for row in found[table] if "pipeline:run:" not in row]
    return found


def again(template, project):
    """A fresh copy at the same path, since cursors name their files. Only the workspace and the standard change."""
    if not project.exists():
        shutil.copytree(template, project)
    for name in (".dlc", "standard"):
        shutil.rmtree(project / name, ignore_errors=True)
        if (template / name).exists():
            shutil.copytree(template / name, project / name)
    return project


def _command(project, command, environment, most_bytes, begun):
    os.chdir(project)
    os.environ.update(environment)
    for descriptor, name in ((1, "printed"), (2, "warned")):
        os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor)
    # Many small commits, so that there is a middle to be stopped in.
    batches.RECORDS_A_BATCH, batches.FRAGMENTS_A_BATCH = 20, 40
    assemble.FRAGMENTS_A_CHUNK, assemble.CHUNKS_A_BATCH = 20, 2
    if most_bytes:
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
    begun.set()
    main([str(part) for part in command])


def warned(project):
    return Path(project, "warned").read_text()
