"""Narrow reads for pages, whose time must not grow with the store."""

from datetime import UTC, date, datetime

import msgspec

from agent_dlc.store.decisions import Decision
from agent_dlc.store.nights import Sums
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
