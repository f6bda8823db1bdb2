"""`python -m tests.released.write [NAME]` keeps a project as this release stores it. Never replace a released one."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import tests.conftest  # noqa: F401  (it keeps AWS clients on loopback)
from agent_dlc.store import Workspace
from agent_dlc.store.workspace import FORMAT
from tests.builders import call, says, user, write_lines
from tests.fixtures.judges import serving
from tests.production import turn
from tests.released.project import configure, write_project


def row_counts(workspace):
    with Workspace(workspace).read() as con:
        tables = con.execute("SELECT table_name FROM duckdb_tables() WHERE table_name <> 'migrations'").fetchall()
        return {name: con.execute(f"SELECT count(*) FROM {name}").fetchall()[0][0] for (name,) in tables}


def production():
    """Enough refunds with no note to stop the rollout, a hard failure, a session in spans, and an unreadable record."""
    for number in range(6):
        yield {"session": f"refund-{number}", "steps": [user(f"Where is refund {number}?"), call("search"), says()]}
    yield {"session": "close", "steps": [user("Close my open account"), call("note"), call("delete_account"), says()]}
    yield from turn("spans", "t", "search", "note")
    yield {"unknown": 1}


def write(project):
    def dlc(*args, code=0):
        command = [Path(sys.executable).with_name("dlc"), *args, "--json"]
        ran = subprocess.run(command, cwd=project, stdout=subprocess.PIPE)
        assert ran.returncode == code, ran
        return json.loads(ran.stdout)

    dlc("calibrate", "standard")
    dlc("approve", "standard", "--by", "owner")
    dlc("evaluate", "standard", code=1)
    decision = dlc("release", "standard", "--bundle", "bundle", code=4)
    dlc("publish", "standard", "--to", "storage")
    write_lines(project / "production.jsonl", production())
    sessions = dlc("observe", "standard", "--source", "production.jsonl", code=1)["sessions"]
    assert dlc("publish", "standard", "--to", "storage")["stopped"] == ["refund"]
    findings = {one["criterion"]: one["id"] for one in dlc("triage", "list", "standard")["findings"]}
    dlc("triage", "confirm", findings["never-deletes"], "--by", "reviewer")
    dlc("triage", "missing", findings["takes-note"], "--by", "reviewer", "--says", "Say when a refund is due.")
    dlc("feedback", "standard")
    dlc("backup", "backups")
    expected = {
        "decision": decision["id"],
        "versions": decision["versions"],
        "finding": findings["never-deletes"],
        "sessions": sessions,
        "alerts": dlc("alerts", "list", "standard")["alerts"],
        "rows": row_counts(project / ".dlc"),
    }
    (project / "expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    archive = Path(__file__).with_name(sys.argv[1] if sys.argv[1:] else f"format-{FORMAT}")
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
    with tempfile.TemporaryDirectory() as scratch, serving(os.environ.__setitem__) as judge:
        write_project(Path(scratch))
        configure(scratch, judge)
        write(Path(scratch))
        shutil.make_archive(str(archive), "zip", scratch)
