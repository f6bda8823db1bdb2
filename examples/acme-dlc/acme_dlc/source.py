import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from agent_dlc.plugins import Cursor, InputError, Mark, Permission, Record, SourceSettings, Unreadable, Window


class SqliteSource:
    """`sqlite:///PATH`: the table `traces (id INTEGER PRIMARY KEY, body TEXT)`, with a JSON record in each row."""

    applies_window = False

    def __init__(self, location: str, settings: SourceSettings) -> None:
        self.path = Path(location).resolve()
        if not self.path.is_file():
            raise InputError(f"{settings.uri}: no such database")
        self.name = f"sqlite://{self.path}"

    @staticmethod
    def permissions(location: str) -> list[Permission]:
        return []  # A local file needs none.

    def read(self, window: Window, cursor: Cursor) -> Iterator[Record | Unreadable | Mark]:
        last = int(cursor.get("row", 0))
        with closing(sqlite3.connect(self.path)) as database:
            for row, body in database.execute("SELECT id, body FROM traces WHERE id > ? ORDER BY id", [last]):
                last, where = row, f"{self.name} (row {row})"
                try:
                    yield Record(where, json.loads(body))
                except (TypeError, ValueError):
                    yield Unreadable(where, "not JSON")
        # With --since or --until some sessions are left out, so these rows must be read again.
        if window.is_open:
            yield Mark("row", str(last))
