"""Sessions kept in a temporary file, so that a source is read once and any number of sessions fits in memory."""

import os
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import blake2b
from tempfile import TemporaryFile
from typing import IO

from agent_dlc.traces import Session


class Spool:
    """Can be iterated again and again. A session that is given twice counts once."""

    def __init__(self, file: IO[bytes], sessions: Iterable[Session]) -> None:
        self._file, self._ends = file, array("q", [0])
        self._places: dict[str, int] = {}
        seen = set()
        for session in sessions:
            record = session.to_json()
            if (digest := blake2b(record, digest_size=12).digest()) not in seen:
                seen.add(digest)
                self._places[session.session] = len(self)
                self._ends.append(self._ends[-1] + file.write(record))
        file.flush()

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __iter__(self) -> Iterator[Session]:
        return map(self._at, range(len(self)))

    def named(self, session: str) -> Session:
        return self._at(self._places[session])

    def _at(self, place: int) -> Session:
        start, end = self._ends[place : place + 2]
        return Session.from_json(os.pread(self._file.fileno(), end - start, start))


@contextmanager
def spooled(sessions: Iterable[Session]) -> Iterator[Spool]:
    with TemporaryFile() as file:
        yield Spool(file, sessions)
