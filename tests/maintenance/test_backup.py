"""Backups, in a folder and in S3."""

import shutil
import threading
import zipfile
from pathlib import Path

import pytest

from agent_dlc.maintenance.archive import pack
from agent_dlc.maintenance.backup import backup
from agent_dlc.runtime.project import Project
from agent_dlc.store import Workspace
from agent_dlc.store.workspace import FORMAT, stored_time
from tests.builders import call, runs, says, user, write_lines


def tables(workspace=".dlc"):
    with Workspace(Path(workspace)).read() as con:
        names = [name for (name,) in con.execute("SELECT table_name FROM duckdb_tables()").fetchall()]
        return {name: sorted(map(repr, con.execute(f"FROM {name}").fetchall())) for name in names}


def execute(sql):
    with Workspace(Path(".dlc")).write() as con:
        con.execute(sql)


@pytest.fixture
def saved(dlc):
    execute("CREATE TABLE pairs AS SELECT 0 AS n")
    return Path(dlc("backup", "backups", "--json").json["backup"])


@pytest.mark.parametrize("place", ["backups", "s3://traces/backups"])
def test_a_restored_workspace_is_the_same_and_its_next_night_doubles_nothing(dlc, decide, aws, place):
    def night():
        observed = dlc("observe", "standard", "--source", "s3://traces/prod/", "--json").json
        fed_back = dlc("feedback", "standard", "--json").json
        return observed["sessions"], len(observed["alerts"]), fed_back["promoted"], fed_back["tickets"]

    assert decide(runs(1, intent="a") + runs(1, intent="b"), intents={"a": {}, "b": {}}).code == 0
    sessions = [{"intent": name, "steps": [user(name), call("wipe"), says()]} for name in "ab"]
    aws.put_object("traces", "prod/1.jsonl", sessions)
    night()
    finding, *_ = (one["id"] for one in dlc("triage", "list", "standard", "--json").json["findings"])
    dlc("triage", "confirm", finding, "--by", "Ana")
    dlc("triage", "missing", finding, "--by", "Ana", "--says", "Ask first.")
    assert night() == (0, 0, 1, 1)
    before, (ticket,) = tables(), Path(".dlc/tickets").iterdir()
    assert all(before[name] for name in ("verdicts", "reviews", "decisions", "cursors"))

    assert dlc("backup", place).code == 0
    shutil.rmtree(".dlc")
    assert dlc("restore", place).code == 0
    assert (tables(), ticket.exists(), Path(".dlc").stat().st_mode & 0o777) == (before, True, 0o700)
    assert night() == (0, 0, 0, 0)
    aws.put_object("traces", "prod/2.jsonl", [*sessions, {"steps": [user(), says()]}])
    assert night() == (1, 0, 0, 0)


def test_a_backup_taken_while_others_write_is_of_one_commit(dlc, saved):
    done = threading.Event()

    def write():
        while not done.is_set():
            execute("INSERT INTO pairs VALUES (1); INSERT INTO pairs VALUES (-1)")

    writer = threading.Thread(target=write)
    writer.start()
    made = [backup(Project.open(), "backups").backup for _ in range(3)]
    done.set()
    writer.join()
    for number, one in enumerate(made):
        assert dlc("restore", one, "--workspace", number).code == 0
        rows = tables(str(number))["pairs"]
        assert rows.count("(1,)") == rows.count("(-1,)")


def test_results_are_never_overwritten(dlc, saved):
    execute("INSERT INTO pairs VALUES (7)")
    assert "already holds results" in dlc("restore", "backups").err
    assert not dlc("restore", "backups", "--if-empty", "--json").json["restored"]
    aside = dlc("restore", "backups", "--replace", "--json").json["set_aside"]
    assert (tables()["pairs"], tables(aside)["pairs"]) == (["(0,)"], ["(0,)", "(7,)"])


def test_a_new_host_starts_empty_only_if_there_is_surely_no_backup(dlc, aws):
    assert dlc("restore", "s3://absent/backups", "--if-empty").code == 3
    assert dlc("restore", "unmounted", "--if-empty").code == 2
    aws.put_object("absent", "other", b"")
    assert dlc("restore", "s3://absent/backups", "--if-empty").code == 0
    assert "nothing to back up" in dlc("backup", "s3://absent/backups").err


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b'"format":1', b'"format":2', "newer release"),
        (b'"sha256":"', b'"sha256":"0', "checksum"),
        (b'"store.duckdb"', b'"../store.duckdb"', "not a path inside"),
    ],
)
def test_a_wrong_backup_restores_nothing(dlc, saved, old, new, cause):
    with zipfile.ZipFile(saved) as whole, zipfile.ZipFile("wrong.zip", "w") as wrong:
        for name in whole.namelist():
            wrong.writestr(name, whole.read(name).replace(old, new) if name == "backup.json" else whole.read(name))
    ran = dlc("restore", "wrong.zip", "--workspace", "new")
    assert (ran.code, cause in ran.err, Path("new/store.duckdb").exists()) == (2, True, False)


def test_a_cut_off_backup_names_the_one_before(dlc, saved):
    newest = Path(dlc("backup", "backups", "--json").json["backup"])
    newest.write_bytes(newest.read_bytes()[:-100])
    ran = dlc("restore", "backups", "--workspace", "new")
    assert (ran.code, "is damaged" in ran.err, saved.name in ran.err) == (2, True, True)


def test_a_backup_of_a_newer_store_is_refused(dlc, saved):
    execute(f"INSERT INTO migrations VALUES ({FORMAT + 1})")
    pack(Path("newer.zip"), {"store.duckdb": Path(".dlc/store.duckdb")}, stored_time())
    assert "Upgrade agent-dlc" in dlc("restore", "newer.zip", "--workspace", "new").err


def test_only_our_backups_expire(dlc, saved):
    old = saved.with_name("dlc-backup-20200101T000000.000000Z.zip")
    theirs = write_lines(saved.with_name("notes-20200101.zip"), [])
    shutil.copy(saved, old)
    assert dlc("backup", "backups", "--json").json["expired"] == []
    Path("dlc.yaml").write_text("retention: 30d")
    assert dlc("backup", "backups", "--json").json["expired"] == [str(old)]
    assert (old.exists(), saved.exists(), theirs.exists()) == (False, True, True)
