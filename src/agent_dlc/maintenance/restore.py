"""Restore: check a backup apart from the workspace, then move it in."""

import logging
import os
import shutil
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from agent_dlc.activities.release.rollouts import record_stops
from agent_dlc.adapters.storage import ObjectStore, open_object_store
from agent_dlc.errors import InputError, ServiceError
from agent_dlc.maintenance.archive import BACKUPS, REPLACED, STAMP, Backups, is_content, scratch, unpack
from agent_dlc.runtime.locks import try_lock
from agent_dlc.runtime.project import Project
from agent_dlc.store import Workspace
from agent_dlc.store.backup import closed, holds_data, readable_stops, verify, wal_path
from agent_dlc.store.workspace import DamagedStore

log = logging.getLogger(__name__)
_STORE_LOCKS = ("store.lock", "backup.lock")


class Restored(msgspec.Struct):
    restored: bool
    workspace: Path
    backup: str | None = None
    created: datetime | None = None
    set_aside: Path | None = None
    reason: str | None = None
    """Why nothing was restored."""
    stopped: dict[str, list[str]] = {}
    """By standard: the intents that were stopped in the replaced workspace, and stay so."""


def restore(project: Project, source: str | None = None, *, replace: bool = False, if_empty: bool = False) -> Restored:
    """`source` is one backup, or where the newest is to be found. With none, that is the project's storage."""
    workspace = project.workspace
    if replace and if_empty:
        raise InputError("give --replace or --if-empty, but not both")
    if not replace and holds_data(workspace):
        return _occupied(workspace, if_empty)
    objects, keys = _candidates(project, source)
    if not keys:
        reason = f"there is no backup at {source or Backups.at(project, None).uri}"
        if if_empty:
            return Restored(False, workspace.folder, reason=reason)
        raise InputError(reason)
    with scratch(workspace) as folder:
        staged = Workspace(folder / "workspace")
        created = _stage(objects, keys, staged)
        with ExitStack() as locks:
            _keep_activities_out(workspace, locks)
            if not replace and holds_data(workspace):  # A run wrote to it during the download.
                return _occupied(workspace, if_empty)
            stopped = _keep_stops(workspace, staged)
            with closed(workspace):
                aside = _set_aside(workspace)
                _move_in(staged, workspace)
    return Restored(True, workspace.folder, objects.uri(keys[-1]), created, aside, stopped=stopped)


def _keep_stops(workspace: Workspace, staged: Workspace) -> dict[str, list[str]]:
    """A backup from before a rollout was stopped must not give it traffic again."""
    if (stops := readable_stops(workspace)) is None:
        log.warning(
            "the replaced store cannot be read, so a rollout that was stopped after the backup has traffic again in "
            "the workspace's manifests. `dlc pull` brings back the stops that reached the storage"
        )
        return {}
    with staged.write() as con:
        stopped = {name: record_stops(con, staged, name, theirs) for name, theirs in stops.items()}
    return {name: intents for name, intents in stopped.items() if intents}


def _occupied(workspace: Workspace, if_empty: bool) -> Restored:
    reason = f"{workspace.folder} already holds results"
    if if_empty:
        return Restored(False, workspace.folder, reason=reason)
    raise InputError(f"{reason}. Restore to another --workspace, or give --replace to set them aside")


def _candidates(project: Project, source: str | None) -> tuple[ObjectStore, list[str]]:
    """Oldest first."""
    if source and (file := Path(source).expanduser()).is_file():
        return open_object_store(str(file.parent)), [file.name]
    backups = Backups.at(project, source)
    if source and "://" in source and source.endswith(".zip") and source.count("/") > 2:
        parent, _, name = source.rpartition("/")
        objects = open_object_store(parent)
        if named := [entry.key for entry in objects.entries() if entry.key == name]:
            return objects, named
    if source and not backups.times():  # It may be a project's storage.
        backups = Backups(backups.objects, BACKUPS)
    return backups.objects, [backups.key(time) for time in backups.times()]


def _stage(objects: ObjectStore, keys: list[str], staged: Workspace) -> datetime:
    archive, called = staged.folder.with_suffix(".zip"), objects.uri(keys[-1])
    objects.download(keys[-1], archive)
    try:
        contents = unpack(archive, staged.create(), called)
        if staged.database.name not in contents.files:
            raise InputError(f"{called} has no store in it")
        try:
            with staged.write():  # Brings it to this release's format.
                pass
            verify(staged)
        except DamagedStore as error:
            detail = error.detail.replace(f"{staged.folder}/", "")
            raise InputError(f"the store in {called} is damaged ({detail})") from None
        except (InputError, ServiceError) as error:
            raise InputError(str(error).replace(str(staged.folder), f"in {called}")) from None
    except InputError as error:
        # Never fall back to an older backup: it lacks reviews and stopped rollouts that the newest has.
        earlier = f". The backup before it is {objects.uri(keys[-2])}; name it to restore it" if keys[1:] else ""
        raise InputError(f"{error}. Nothing was restored{earlier}") from None
    os.sync()
    return contents.created


def _keep_activities_out(workspace: Workspace, locks: ExitStack) -> None:
    """Takes every activity's lock. A running one would write state from the old store into the new."""
    for path in (*workspace.folder.glob("*.lock"), *workspace.folder.glob("running/*.jsonl")):
        if path.name not in _STORE_LOCKS and not try_lock(locks.enter_context(path.open("a"))):
            raise ServiceError(f"a run is using the workspace ({path.name}); restore when it has ended")


def _set_aside(workspace: Workspace) -> Path | None:
    """The store leaves first and the new one comes last, so a store is never beside another's files."""
    old = [path for path in workspace.folder.iterdir() if is_content(path.name)]
    if not old:
        return None
    aside = Workspace(workspace.folder / REPLACED / f"{datetime.now(UTC):{STAMP}}")
    aside.create()
    with suppress(FileNotFoundError):  # Wherever a kill leaves the store, its log is beside it.
        shutil.copyfile(wal_path(workspace), wal_path(aside))
    for path in sorted(old, key=lambda path: path != workspace.database):
        path.replace(aside.folder / path.name)
    return aside.folder


def _move_in(staged: Workspace, workspace: Workspace) -> None:
    workspace.folder.chmod(0o700)
    for path in sorted(staged.folder.iterdir(), key=lambda path: path == staged.database):
        if is_content(path.name) or path.name == ".gitignore":
            path.replace(workspace.folder / path.name)
