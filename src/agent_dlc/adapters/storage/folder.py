"""A folder as an object store."""

import shutil
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from agent_dlc.adapters.storage.base import Changed, ObjectInfo, Stored
from agent_dlc.errors import InputError
from agent_dlc.runtime.atomic import DRAFT_PREFIX, atomic_write
from agent_dlc.runtime.hashing import digest
from agent_dlc.runtime.locks import file_lock


@dataclass(frozen=True)
class FolderStore:
    folder: Path

    def uri(self, key: str = "") -> str:
        return str(self.folder / key)

    def entries(self, folder: str = "") -> list[ObjectInfo]:
        if not self.folder.is_dir():  # Such as a disk that is not mounted, which must not pass for an empty one.
            raise InputError(f"{self.folder}: no such folder")
        files = (file for file in (self.folder / folder).rglob("*") if file.is_file())
        found = (
            (file.relative_to(self.folder), file.stat()) for file in files if not file.name.startswith(DRAFT_PREFIX)
        )
        return sorted(
            ObjectInfo(key.as_posix(), s.st_size, datetime.fromtimestamp(s.st_mtime, UTC)) for key, s in found
        )

    def read(self, key: str) -> Stored | None:
        try:
            content = (self.folder / key).read_bytes()
        except FileNotFoundError:
            return None
        return Stored(content, digest(content))

    def swap(self, key: str, content: bytes, tag: str | None) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with file_lock(self.folder / f"{DRAFT_PREFIX}lock"):
            stored = self.read(key)
            if (stored.tag if stored else None) != tag:
                raise Changed(f"{self.uri(key)} was changed meanwhile")
            with self._writing(key) as draft:
                draft.write(content)

    def upload(self, file: Path, key: str) -> None:
        with file.open("rb") as source, self._writing(key) as draft:
            shutil.copyfileobj(source, draft)

    def download(self, key: str, file: Path) -> None:
        shutil.copyfile(self.folder / key, file)

    def delete(self, key: str) -> None:
        (self.folder / key).unlink(missing_ok=True)

    def _writing(self, key: str) -> AbstractContextManager[IO[bytes]]:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        target = self.folder / key
        target.parent.mkdir(parents=True, exist_ok=True)
        return atomic_write(target, mode=0o600)
