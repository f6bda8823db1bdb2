"""Narrow reads for pages, and the views that analysts export."""

from collections.abc import Iterable
from datetime import UTC, date, datetime
from pathlib import Path
from typing import NamedTuple

import msgspec

from agent_dlc.checks.scoring import UNJUDGED
from agent_dlc.store.alerts import Notice
from agent_dlc.store.decisions import Decision, stops_of
from agent_dlc.store.drift import Sums
from agent_dlc.store.workspace import Connection, among, listed
from agent_dlc.traces import Session

# Read from the verdicts, as only an Observe run updates the daily sums, and watch scores sessions in between.
# A session that is still going on counts once it has raised a hard alert.
_DATED = """alerted AS (SELECT DISTINCT session, criterion FROM alerts WHERE standard = $standard AND kind = 'hard'),
dated AS (
    SELECT session, intent, weight, settled, day FROM observed JOIN (
        SELECT session, coalesce(arg_max(started, revision), min(stored))::DATE AS day FROM sessions GROUP BY session
    ) USING (session) WHERE standard = $standard AND (settled OR session IN (SELECT session FROM alerted))
)"""


def scored_days(con: Connection, standard: str) -> list[date]:
    query = f"WITH {_DATED} SELECT DISTINCT day FROM dated ORDER BY day"
    return [day for (day,) in con.execute(query, {"standard": standard}).fetchall()]


def verdict_sums(con: Connection, standard: str, first: date, last: date, judged: Iterable[str] = ()) -> list[Sums]:
    """The verdicts of `judged` criteria are weighted to cover the sessions that were not sampled."""
    query = f"""WITH {_DATED}, chosen AS (FROM dated WHERE day BETWEEN $first AND $last),
        scored AS (
            SELECT day, intent, criterion, status, exercised,
                if({among("criterion", "judged")}, if(reason = $unjudged, 0, coalesce(chosen.weight, 0)), 1) AS weight
            FROM chosen JOIN verdicts USING (session) LEFT JOIN alerted USING (session, criterion)
            WHERE standard = $standard AND superseded IS NULL
                AND (settled OR status = 'fail' AND alerted.session IS NOT NULL)
        ), measured(day, measure, intent, name, weight, value) AS (
            SELECT day, 'fail', intent, criterion, weight, (status = 'fail')::DOUBLE
                FROM scored WHERE status IN ('pass', 'fail')
            UNION ALL SELECT day, 'error', intent, criterion, weight, (status = 'error')::DOUBLE
                FROM scored WHERE status <> 'na'
            UNION ALL SELECT day, 'unexercised', intent, criterion, weight, 1
                FROM scored WHERE status = 'pass' AND NOT exercised
            UNION ALL SELECT day, 'intent_mix', intent, '', 1, 1 FROM chosen
        ) SELECT day, measure, intent, name, count(*), sum(weight), sum(weight ** 2), sum(weight * value),
            sum(weight * value ** 2) FROM measured WHERE weight > 0 GROUP BY ALL"""
    given = {"standard": standard, "first": first, "last": last, "judged": listed(judged), "unjudged": UNJUDGED.reason}
    return [Sums(*row) for row in con.execute(query, given).fetchall()]


def observed_until(con: Connection, standard: str) -> datetime | None:
    """The start of the latest Observe run that read all that was new, and scored it."""
    query = """SELECT max(started) FROM observe_runs
        WHERE standard = ? AND kind = 'observe' AND outcome IN ('completed', 'alerted')"""
    started: datetime | None = con.execute(query, [standard]).fetchall()[0][0]
    return started


def open_alert_counts(con: Connection) -> dict[str, int]:
    return dict(con.execute("SELECT standard, count(*) FROM notices GROUP BY standard").fetchall())


def last_used_version(con: Connection, standard: str) -> str | None:
    """The version of a standard that last scored production, else the one last stored."""
    query = """SELECT coalesce((SELECT arg_max(standard_version, scored) FROM observed WHERE standard = $1),
        (SELECT arg_max(version, saved) FROM standards WHERE name = $1))"""
    version: str | None = con.execute(query, [standard]).fetchall()[0][0]
    return version


def last_run_times(con: Connection, standard: str | None) -> dict[str, datetime]:
    """By evaluation, the latest first: the order of `latest` and `previous`. Scoring the same runs again counts."""
    rows = con.execute("SELECT id, last_run FROM evaluations WHERE standard = ? ORDER BY last_run DESC", [standard])
    return {name: at.replace(tzinfo=UTC) for name, at in rows.fetchall()}


class StopCause(NamedTuple):
    since: datetime
    why: str


def stop_causes(con: Connection, decision: Decision) -> dict[str, StopCause | None]:
    """By stopped intent. The cause is that of the stop's alert, so it is None where this workspace has none open."""
    rows = con.execute("SELECT key, seen, notice FROM notices WHERE standard = ?", [decision.standard]).fetchall()
    alerts = {
        key: StopCause(seen.replace(tzinfo=UTC), msgspec.json.decode(notice, type=Notice).says)
        for key, seen, notice in rows
    }
    causes: dict[str, StopCause | None] = {}
    for stop in stops_of(con, decision.standard):
        if stop.intent in decision.intents and stop.holds_for(decision.id, decision.versions.agent):
            causes[stop.intent] = causes.get(stop.intent) or alerts.get(f"stop:{stop.decision}:{stop.intent}")
    return causes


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
