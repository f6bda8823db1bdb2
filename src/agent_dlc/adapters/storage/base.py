"""The interface of an object store. A key is a relative path with `/`, and every write is atomic."""

from datetime import datetime
from pathlib import Path
from typing import NamedTuple, Protocol

from agent_dlc.errors import ServiceError


class ObjectInfo(NamedTuple):
    key: str
    size: int
    modified: datetime


class Stored(NamedTuple):
    content: bytes
    tag: str
    """The version of this content (an ETag), to pass to `ObjectStore.swap`."""


class Changed(ServiceError):
    """Someone else wrote the key since it was read."""


class ObjectStore(Protocol):
    def uri(self, key: str = "") -> str: ...

    def entries(self, folder: str = "") -> list[ObjectInfo]:
        """All that is under a folder, at any depth, in the order of the keys."""

    def read(self, key: str) -> Stored | None: ...

    def swap(self, key: str, content: bytes, tag: str | None) -> None:
        """Writes only if the key still has this tag, or with None does not exist. Else raises `Changed`."""

    def upload(self, file: Path, key: str) -> None: ...

    def download(self, key: str, file: Path) -> None: ...

    def delete(self, key: str) -> None: ...
