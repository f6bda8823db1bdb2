import pytest

from agent_dlc.errors import InputError
from agent_dlc.store import Workspace
from agent_dlc.store import workspace as migrate
from agent_dlc.store.versions import Build, builds, save_build


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "w")


def test_reading_creates_nothing_and_writing_creates_a_private_folder(workspace):
    with workspace.read() as con:
        assert builds(con) == []
    assert not workspace.folder.exists()
    with workspace.write():
        assert workspace.folder.stat().st_mode & 0o777 == 0o700


def test_a_write_that_fails_stores_nothing(workspace):
    def fail():
        with workspace.write() as con:
            save_build(con, Build("v1", {}))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    with workspace.read() as con:
        assert builds(con) == []


def test_an_older_workspace_is_migrated_whole(workspace, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr(migrate, "MIGRATIONS", {1: migrate.MIGRATIONS[1]})
        with workspace.write() as con:
            save_build(con, Build("v1", {}))
    with workspace.read() as con:
        assert (builds(con), migrate.format_of(con, workspace.folder)) == ([Build("v1", {})], migrate.FORMAT)


def test_a_newer_workspace_is_refused(workspace):
    with workspace.write() as con:
        con.execute("INSERT INTO migrations VALUES (9999)")
    for opened in (workspace.read, workspace.write):
        with pytest.raises(InputError, match="from a newer release"), opened():
            pass


def test_reads_share_a_held_connection_only_while_it_is_held(workspace):
    with workspace.write() as con:
        save_build(con, Build("v1", {}))
    with workspace.held(), workspace.read() as first, workspace.read() as second:
        assert first is second
    with workspace.read() as later:
        assert len(builds(later)) == 1
