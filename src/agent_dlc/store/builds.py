"""Agent versions, in the order in which they were built."""

from typing import Any

import msgspec

from agent_dlc.store.workspace import Connection, stored_time


class PartVersion(msgspec.Struct):
    files: dict[str, str]
    """Each file's content hash."""
    settings: dict[str, Any]


class Build(msgspec.Struct):
    version: str
    parts: dict[str, PartVersion]
    commit: str | None = None
    parent: str | None = None
    changed: dict[str, list[str]] = {}
    """For each part that differs from the parent's, the files and settings that do."""


def save_build(con: Connection, build: Build) -> None:
    con.execute(
        "INSERT INTO builds VALUES (?, ?, ?)", [stored_time(), build.version, msgspec.json.encode(build).decode()]
    )


def builds(con: Connection, after: str | None = None) -> list[Build]:
    """Oldest first. With `after`, only those made since that evaluation first ran."""
    query = """SELECT record FROM builds WHERE created > ALL (SELECT created FROM evaluations WHERE id = ?)
        ORDER BY created"""
    rows = con.execute(query, [after]).fetchall()
    return [msgspec.json.decode(record, type=Build) for (record,) in rows]
