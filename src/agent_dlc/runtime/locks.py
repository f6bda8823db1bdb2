"""File locks between processes and threads. The system releases one when its holder dies.

All are `flock` locks underneath, so two releases can use one workspace. None is reentrant, and no lock file is deleted.
"""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from filelock import FileLock, lock_descriptor


def file_lock(path: Path) -> FileLock:
    """Entering it waits until nobody else holds the lock."""
    return FileLock(path, poll_interval=0.01, preserve_lock_file=True, fallback_to_soft=False)


def try_lock(file: IO[Any]) -> bool:
    """Locks an open file until it is closed. Returns False at once if someone else holds the lock."""
    return lock_descriptor(file.fileno(), blocking=False)


@contextmanager
def read_write_lock(path: Path, *, write: bool) -> Iterator[None]:
    """Many readers or one writer. filelock has no shared `flock`, and its polling would keep a writer waiting."""
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX if write else fcntl.LOCK_SH)
        yield
