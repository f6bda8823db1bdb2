"""A file or a folder."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import ClassVar

from agent_dlc.adapters.sources.base import (
    Cursor,
    Item,
    Mark,
    ObjectSource,
    ReadFailure,
    Window,
    identity,
    state_of,
)
from agent_dlc.traces import trace_files


class Files(ObjectSource):
    applies_window: ClassVar[bool] = False

    def __init__(self, path: Path, services: Collection[str] = ()) -> None:
        self._files = [file.resolve() if file.is_file() else file for file in trace_files([path])]
        self._services = services
        self.name = identity(str(path.resolve()), services)

    def read(self, window: Window, cursor: Cursor) -> Iterator[Item]:
        for file in self._files:
            try:
                # Taken first, so that what is appended while we read is read next time.
                stat = file.stat()
                state = state_of(stat.st_size, f"{stat.st_mtime_ns}:{stat.st_ctime_ns}")
                if cursor.get(str(file)) == state:
                    continue
                with file.open("rb") as stream:
                    whole = yield from self._items_in(stream, str(file), self._services, (str(file),))
            except OSError as error:
                yield ReadFailure.of(str(file), error)
                continue
            # Under a window, Observe leaves some of its sessions out. A pipe has no state.
            if whole and window.is_open and file.is_file():
                yield Mark(str(file), state)
        yield from (Mark(gone, None) for gone in sorted(cursor.keys() - set(map(str, self._files))))
