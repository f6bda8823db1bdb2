"""A backup's file, a zip of the workspace with checksums, and where backups are kept."""

import hashlib
import os
import re
import shutil
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import IO
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import msgspec

from agent_dlc.adapters.storage import ObjectStore, open_object_store
from agent_dlc.errors import InputError, refuse_newer_format
from agent_dlc.runtime.locks import file_lock
from agent_dlc.runtime.project import Project
from agent_dlc.store import Workspace

FORMAT = 1
CONTENTS = "backup.json"
_FILES = "workspace/"


class Member(msgspec.Struct):
    sha256: str
    modified: float
    """Kept because an interrupted evaluation resumes only if its journal is recent."""


class VersionedBackup(msgspec.Struct):
    format: int


class BackupIndex(VersionedBackup):
    created: datetime
    files: dict[str, Member]


def pack(archive: Path, files: Mapping[str, Path], created: datetime) -> None:
    members = {}
    with ZipFile(archive, "w", ZIP_DEFLATED, compresslevel=1) as zipped:
        for name, path in files.items():
            try:
                source = path.open("rb")
            except FileNotFoundError:  # Such as the journal of an evaluation that has just ended.
                continue
            with source, zipped.open(_FILES + name, "w", force_zip64=True) as target:
                members[name] = Member(_copy(source, target), os.fstat(source.fileno()).st_mtime)
        zipped.writestr(CONTENTS, msgspec.json.encode(BackupIndex(FORMAT, created, members)))


def unpack(archive: Path, folder: Path, called: str) -> BackupIndex:
    """Writes only plain files, and only inside the folder."""
    with archive.open("rb") as file:
        try:
            with ZipFile(file) as zipped:
                contents = _contents(zipped.read(CONTENTS), called)
                for name, member in contents.files.items():
                    _extract(zipped, name, member, folder)
        except (BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError, msgspec.DecodeError) as error:
            raise InputError(f"{called} is damaged, or is not a backup: {error}") from None
    return contents


def _contents(listing: bytes, called: str) -> BackupIndex:
    refuse_newer_format(called, msgspec.json.decode(listing, type=VersionedBackup).format, FORMAT)
    return msgspec.json.decode(listing, type=BackupIndex)


def _extract(zipped: ZipFile, name: str, member: Member, folder: Path) -> None:
    relative = PurePosixPath(name)
    if relative.is_absolute() or ".." in relative.parts or not relative.parts:
        raise BadZipFile(f"{name} is not a path inside a workspace")
    if zipped.getinfo(_FILES + name).header_offset < 0:
        raise BadZipFile(f"the start of {name} is missing")
    path = folder / relative
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipped.open(_FILES + name) as source, path.open("wb") as target:
        if _copy(source, target) != member.sha256:
            raise BadZipFile(f"{name} does not match its checksum")
    os.utime(path, (member.modified, member.modified))


def _copy(source: IO[bytes], target: IO[bytes]) -> str:
    """Returns the checksum of what was copied, since the source may be growing."""
    checksum = hashlib.sha256()
    while chunk := source.read(1 << 20):
        checksum.update(chunk)
        target.write(chunk)
    return checksum.hexdigest()


BACKUPS = "backups"
"""The storage's folder of backups."""
REPLACED = "replaced"
"""The workspace's folder of what a restore has set aside."""
STAMP = "%Y%m%dT%H%M%S.%fZ"
_NOT_CONTENT = (REPLACED, "prefect", "observing")
"""`prefect` has the homes of the temporary servers of `dlc run`."""
_NAME = re.compile(r"dlc-backup-(\d{8}T\d{6}\.\d{6}Z)\.zip")


@dataclass(frozen=True)
class Backups:
    objects: ObjectStore
    folder: str = ""

    @classmethod
    def at(cls, project: Project, where: str | None) -> "Backups":
        if where is not None:
            if not where.strip():
                raise InputError("the location of the backups is blank. Give a folder or s3://BUCKET/PREFIX")
            return cls(open_object_store(where))
        if (storage := project.storage()) is None:
            raise InputError("give a folder or s3://BUCKET/PREFIX, or set `storage` in dlc.yaml")
        return cls(storage, BACKUPS)

    @property
    def uri(self) -> str:
        return self.objects.uri(self.folder)

    def key(self, created: datetime) -> str:
        return f"{self.folder}/dlc-backup-{created:{STAMP}}.zip".lstrip("/")

    def times(self) -> list[datetime]:
        """Oldest first. A file that we did not name, or that is in a deeper folder, is not ours."""
        keys = (entry.key.removeprefix(f"{self.folder}/") for entry in self.objects.entries(self.folder))
        stamps = (found[1] for found in map(_NAME.fullmatch, keys) if found)
        return sorted(datetime.strptime(stamp, STAMP).replace(tzinfo=UTC) for stamp in stamps)


def is_content(name: str) -> bool:
    """Whether a top-level name in a workspace is data: not a lock, a draft, scratch or a replaced workspace."""
    return not (name.startswith(".") or name.endswith(".lock") or name in _NOT_CONTENT)


@contextmanager
def scratch(workspace: Workspace) -> Iterator[Path]:
    """A folder as private as the workspace, and on its disk. One backup or restore has it at a time."""
    with file_lock(workspace.create() / "backup.lock"):
        folder = workspace.folder / ".backup"
        shutil.rmtree(folder, ignore_errors=True)  # Left by a killed backup or restore.
        folder.mkdir(mode=0o700)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
