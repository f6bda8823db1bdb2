"""File locks between processes and threads. The system releases one when its holder dies.

They are `flock` locks, as in every release, so that two releases can use one workspace. Lock files are never deleted.
"""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any


@contextmanager
def file_lock(path: Path, *, shared: bool = False) -> Iterator[None]:
    """Waits for the lock. Many may hold it `shared`, or one alone. It is not reentrant."""
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield


def try_lock(file: IO[Any]) -> bool:
    """Locks an open file until it is closed. Returns False at once if someone else holds the lock."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
