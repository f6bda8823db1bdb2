"""Narrow reads for pages, and the views that analysts export."""

from datetime import UTC, date, datetime
from pathlib import Path

import msgspec

from agent_dlc.store.decisions import Decision
from agent_dlc.store.drift import Sums
from agent_dlc.store.workspace import Connection
from agent_dlc.traces import Session


def verdict_sums(con: Connection, standard: str, first: date, last: date) -> list[Sums]:
    query = """SELECT * EXCLUDE (standard) FROM night_sums
        WHERE standard = ? AND night BETWEEN ? AND ? AND measure IN ('fail', 'error', 'unexercised', 'intent_mix')"""
    return [Sums(*row) for row in con.execute(query, [standard, first, last]).fetchall()]


def run_session(con: Connection, evaluation: str, number: int) -> Session:
    ((record,),) = con.execute(
        "SELECT record FROM runs WHERE evaluation = ? AND run = ?", [evaluation, number]
    ).fetchall()
    return Session.from_json(record)


def dated_decisions(con: Connection, standard: str | None) -> list[tuple[datetime, Decision]]:
    """Newest first."""
    rows = con.execute("SELECT created, record FROM decisions WHERE standard = ? ORDER BY created DESC", [standard])
    return [(at.replace(tzinfo=UTC), msgspec.json.decode(record, type=Decision)) for at, record in rows.fetchall()]


def standard_versions(con: Connection, name: str) -> list[str]:
    """Those that something was scored under, newest first."""
    rows = con.execute("SELECT version FROM standards WHERE name = ? ORDER BY rowid DESC", [name]).fetchall()
    return [version for (version,) in rows]


TEXT = ("user_id", "record", "reason", "details", "args", "words")
"""The columns that can hold what a user said, or who they are."""


def views(con: Connection) -> list[str]:
    query = "SELECT view_name FROM duckdb_views() WHERE schema_name = 'analysis' ORDER BY 1"
    return [name for (name,) in con.execute(query).fetchall()]


def write_view(con: Connection, view: str, path: Path, *, text: bool) -> int:
    """Returns the number of rows."""
    columns = "*" if text else f"COLUMNS(lambda name: name NOT IN {TEXT})"
    query = f"COPY (SELECT {columns} FROM analysis.{view}) TO ? (FORMAT parquet, COMPRESSION zstd)"
    return int(con.execute(query, [str(path.absolute())]).fetchall()[0][0])
