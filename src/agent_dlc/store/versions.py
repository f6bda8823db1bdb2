"""The versions of standards and agents that the workspace has seen."""

from pathlib import Path
from typing import Any

import msgspec

from agent_dlc.standard import Standard, Terms
from agent_dlc.store.workspace import Connection, stored_time


def save_standard(con: Connection, standard: Standard) -> None:
    terms = standard.terms.model_dump_json(by_alias=True, exclude_defaults=True)
    row = [standard.version, standard.name, terms, str(standard.folder.absolute()), stored_time()]
    con.execute("INSERT OR IGNORE INTO standards VALUES (?, ?, ?, ?, ?)", row)


def terms_of(con: Connection, version: str) -> Terms:
    rows = con.execute("SELECT terms FROM standards WHERE version = ?", [version]).fetchall()
    return Terms.model_validate_json(rows[0][0])


def versions_starting(con: Connection, prefix: str) -> list[str]:
    return [
        version
        for (version,) in con.execute(
            "FROM standards SELECT version WHERE starts_with(version, ?)", [prefix]
        ).fetchall()
    ]


def latest_other_version(con: Connection, name: str, version: str) -> str | None:
    query = "SELECT version FROM standards WHERE name = ? AND version <> ? ORDER BY saved DESC LIMIT 1"
    return next((other for (other,) in con.execute(query, [name, version]).fetchall()), None)


def standard_folders(con: Connection) -> dict[str, Path]:
    """By name, the latest first. Each has its latest folder that still exists, if any does."""
    query = """SELECT standard, folder FROM (
            SELECT standard, folder, last_seen AS seen FROM findings
            UNION ALL SELECT standard, unnest(folders), last_run FROM evaluations
            UNION ALL SELECT name, folder, saved FROM standards)
        GROUP BY ALL ORDER BY max(seen) DESC, standard, folder"""
    folders: dict[str, Path] = {}
    for name, folder in con.execute(query).fetchall():
        if name not in folders or not folders[name].is_dir():
            folders[name] = Path(folder)
    return folders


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
