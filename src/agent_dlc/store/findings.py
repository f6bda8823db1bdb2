"""Findings: production sessions that share a cause. Leads are findings that no criterion failed."""

from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import msgspec

from agent_dlc.errors import InputError
from agent_dlc.runtime.hashing import content_hash
from agent_dlc.standard import Standard
from agent_dlc.store.sessions import load_observed
from agent_dlc.store.tombstones import PRUNED
from agent_dlc.store.workspace import Connection, among, append, listed, stored_time

_DECIDED = f"""SELECT * FROM (
        SELECT f.id, f.criterion, r.action, r.number, r.created
        FROM standing_reviews r JOIN findings f ON f.id = r.finding WHERE {among("f.id", "findings")}
        QUALIFY r.number = max(r.number) OVER (PARTITION BY f.id)
    ) WHERE number NOT IN (SELECT review FROM reopenings)"""

_LATER = "SELECT session, added FROM finding_sessions WHERE finding = $finding AND added > $decided"

# A fix shows as a new version of the agent, or as an evaluation in which the finding's case passed every run.
_AFTER_A_FIX = f"""WITH known AS (
        SELECT DISTINCT agent_version FROM sessions WHERE stored <= $decided AND agent_version IS NOT NULL
    ), passed AS (
        SELECT e.created FROM evaluations e JOIN runs r ON r.evaluation = e.id
        JOIN run_verdicts v ON (v.evaluation, v.run) = (r.evaluation, r.run)
        WHERE e.standard = $standard AND e.created > $decided AND v.criterion = $criterion
        AND r.example IN (SELECT id FROM promotions WHERE finding = $finding)
        GROUP BY e.id, e.created HAVING bool_and(v.status = 'pass' AND v.exercised IS NOT false)
    )
    SELECT session FROM ({_LATER}) JOIN sessions USING (session)
    WHERE (agent_version IS NOT NULL AND agent_version NOT IN (FROM known))
    OR coalesce(started, added) > (SELECT min(created) FROM passed) ORDER BY added, session LIMIT 1"""

# Scoring again replaces the same scorer's verdicts with later ones, so the earliest scorer is never new.
_UNDER_A_NEW_SCORER = f"""WITH theirs AS (FROM verdicts WHERE standard = $standard AND criterion = $criterion)
    SELECT session FROM ({_LATER}) JOIN theirs USING (session) WHERE superseded IS NULL
    AND scorer NOT IN (SELECT DISTINCT scorer FROM theirs WHERE scored <= $decided)
    AND scorer <> (SELECT arg_min(scorer, scored) FROM theirs) ORDER BY added, session LIMIT 1"""


def reopen(con: Connection, standard: str, grown: Collection[str]) -> None:
    """Reopens those of these findings whose new sessions the last decision does not account for."""
    if not grown:
        return
    for finding, criterion, action, review, decided in con.execute(_DECIDED, {"findings": listed(grown)}).fetchall():
        values = {"finding": finding, "decided": decided}
        if criterion is None:
            query = f"{_LATER} ORDER BY added, session LIMIT 1"
        else:
            query = _UNDER_A_NEW_SCORER if action == "dismiss" else _AFTER_A_FIX
            values |= {"standard": standard, "criterion": criterion}
        for session, *_ in con.execute(query, values).fetchall():
            con.execute("INSERT INTO reopenings VALUES (?, ?, ?)", [review, finding, session])


def reopened_reviews(con: Connection) -> set[int]:
    """The numbers of the decisions after which their finding came back."""
    return {review for (review,) in con.execute("SELECT review FROM reopenings").fetchall()}


def reopened_by(con: Connection, finding: str) -> list[str]:
    """The session that last reopened it, if that is still one of its own."""
    query = """SELECT session FROM reopenings SEMI JOIN finding_sessions USING (finding, session)
        WHERE finding = ? ORDER BY review DESC LIMIT 1"""
    return [session for (session,) in con.execute(query, [finding]).fetchall()]


Kind = Literal["failure", "reviewer", "negative_feedback", "new_tool", "unknown_intent", "new_path", "spot_check"]
"""In the order of the queue."""
KINDS: tuple[Kind, ...] = get_args(Kind)
CAUGHT = KINDS[:2]
"""By a criterion or a reviewer. The others are leads."""
_FAILURES = KINDS[:1]


class Cause(msgspec.Struct, frozen=True):
    """What the sessions of a finding have in common."""

    criterion: str | None
    intent: str
    tool: str | None
    kind: Kind = "failure"
    session: str | None = None
    """For a finding that is about one session."""


class Finding(msgspec.Struct):
    id: str
    standard: str
    folder: Path
    """Where the standard was when it last observed production."""
    standard_version: str
    """Under which a session was last put in it."""
    kind: Kind
    criterion: str | None
    intent: str
    cause: str | None
    """The offending tool, or the tool or move that is new."""
    opened: datetime
    last_seen: datetime
    sessions: int


class _Under(NamedTuple):
    """What a finding records of its standard."""

    name: str
    version: str
    folder: Path


_SELECT = "SELECT f.*, (SELECT count(*) FROM finding_sessions m WHERE m.finding = f.id) AS size FROM findings f"


def list_findings(con: Connection, standard: str, kinds: Collection[Kind] = CAUGHT) -> list[Finding]:
    """The largest first. One whose sessions all pass in their latest revision is left out."""
    query = f"""{_SELECT} WHERE standard = $standard AND {among("kind", "kinds")} AND size > 0
        ORDER BY size DESC, criterion, intent, cause, id"""
    return [_finding(row) for row in con.execute(query, {"standard": standard, "kinds": listed(kinds)}).fetchall()]


def load_finding(con: Connection, finding: str) -> Finding | None:
    rows = con.execute(f"{_SELECT} WHERE id = ?", [finding]).fetchall()
    return _finding(rows[0]) if rows else None


def members(con: Connection, finding: str) -> list[str]:
    """The ids of its sessions, in the order in which they joined."""
    query = "SELECT session FROM finding_sessions WHERE finding = ? ORDER BY added, session"
    return [session for (session,) in con.execute(query, [finding]).fetchall()]


def some_members(con: Connection, finding: str, limit: int, *, newest: bool = False) -> list[str]:
    """The first or the last to join. Those that were pruned come after all others."""
    query = f"""SELECT session FROM finding_sessions WHERE finding = ?
        ORDER BY starts_with(session, ?), added {"DESC" if newest else ""}, session LIMIT ?"""
    return [session for (session,) in con.execute(query, [finding, PRUNED, limit]).fetchall()]


def open_finding(con: Connection, standard: str, session: str) -> Finding:
    """A reviewer's finding on one session, whatever its verdicts. Opening it again gives the same one."""
    observed = load_observed(con, standard, session)
    if observed is None:
        raise InputError(f"no session {session!r} has been observed under the standard {standard}")
    folder = next((other.folder for other in list_findings(con, standard, KINDS)), Path.cwd())
    under = _Under(standard, observed.standard_version, folder)
    finding = _save(con, under, "reviewer", None, observed.intent, None, key=session)
    if not members(con, finding):
        append(con, "finding_sessions", [(finding, session, stored_time())])
    return _finding(con.execute(f"{_SELECT} WHERE id = ?", [finding]).fetchall()[0])


def regroup(
    con: Connection,
    standard: Standard,
    sessions: Collection[str],
    causes: Iterable[tuple[Cause, str]],
    kinds: Collection[Kind] = _FAILURES,
) -> set[str]:
    """Replaces these sessions' causes of these kinds. Returns the findings that gained a session."""
    wanted = _memberships(con, standard, list(causes))
    theirs = f"""{among("session", "sessions")}
        AND finding IN (SELECT id FROM findings WHERE standard = $standard AND {among("kind", "kinds")})"""
    rows = con.execute(
        f"DELETE FROM finding_sessions WHERE {theirs} RETURNING finding, session, added",
        {"sessions": listed(sessions), "standard": standard.name, "kinds": listed(kinds)},
    ).fetchall()
    added = {(finding, session): time for finding, session, time in rows}
    now = stored_time()
    append(con, "finding_sessions", ((*member, added.get(member, now)) for member in sorted(wanted)))
    return {finding for finding, _ in wanted - added.keys()}


def join(con: Connection, standard: Standard, causes: list[tuple[Cause, str]]) -> None:
    """Puts each session in its cause's finding, and takes it out of none."""
    if wanted := _memberships(con, standard, causes):
        query = f"SELECT finding, session FROM finding_sessions WHERE {among('finding', 'findings')}"
        known = con.execute(query, {"findings": listed({finding for finding, _ in wanted})}).fetchall()
        now = stored_time()
        append(con, "finding_sessions", ((*member, now) for member in sorted(wanted.difference(known))))


def save_folder(con: Connection, standard: Standard) -> None:
    folder = str(standard.folder.resolve())
    con.execute("UPDATE findings SET folder = $1 WHERE standard = $2 AND folder <> $1", [folder, standard.name])


def _memberships(con: Connection, standard: Standard, causes: list[tuple[Cause, str]]) -> set[tuple[str, str]]:
    under = _Under(standard.name, standard.version, standard.folder.resolve())
    ids = {}
    for cause in {cause for cause, _ in causes}:
        key = cause.session or {"criterion": cause.criterion, "intent": cause.intent, "tool": cause.tool}
        ids[cause] = _save(con, under, cause.kind, cause.criterion, cause.intent, cause.tool, key)
    return {(ids[cause], session) for cause, session in causes}


def _save(
    con: Connection, standard: _Under, kind: Kind, criterion: str | None, intent: str, tool: str | None, key: object
) -> str:
    # The prefix keeps an id such as 1e50 from being read as a number.
    finding = "f-" + content_hash([standard.name, kind, key])[:10]
    now, folder = stored_time(), str(standard.folder)
    con.execute(
        """INSERT INTO findings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
        SET folder = excluded.folder, standard_version = excluded.standard_version, last_seen = excluded.last_seen""",
        [finding, standard.name, folder, standard.version, kind, criterion, intent, tool, now, now],
    )
    return finding


def _finding(row: tuple[Any, ...]) -> Finding:
    finding = Finding(*row)
    finding.folder = Path(finding.folder)
    finding.opened, finding.last_seen = finding.opened.replace(tzinfo=UTC), finding.last_seen.replace(tzinfo=UTC)
    return finding


def record_new_features(con: Connection, standard: str, run: datetime, features: Collection[str]) -> set[str]:
    """Stores the features, and returns those that no earlier run saw. During the first day it returns none."""
    now = stored_time(run)
    watching = con.execute("FROM watches WHERE standard = ? AND run = ?", [standard, now]).fetchall()
    features = {*features} if watching else {"", *features}  # The empty feature dates the first run.
    query = "SELECT feature, first FROM seen_features WHERE standard = ?"
    first: dict[str, datetime] = dict(con.execute(query, [standard]).fetchall())
    append(con, "seen_features", ((standard, feature, now) for feature in features - first.keys()))
    if first.get("", now) == now:
        return set()
    return {feature for feature in features if first.get(feature, now) == now}


def spot_checks_since(con: Connection, standard: str, since: datetime) -> dict[str, bool]:
    """Each session that was drawn, and whether a reviewer has touched it."""
    query = """SELECT session, finding IN (SELECT finding FROM reviews) FROM finding_sessions
        WHERE finding IN (SELECT id FROM findings WHERE standard = ? AND kind = 'spot_check' AND opened >= ?)"""
    return dict(con.execute(query, [standard, stored_time(since)]).fetchall())


def leave(con: Connection, standard: str, kinds: Collection[str], sessions: Collection[str]) -> None:
    """Takes these sessions out of the findings of these kinds."""
    if sessions:
        con.execute(
            f"""DELETE FROM finding_sessions WHERE {among("session", "sessions")}
            AND finding IN (SELECT id FROM findings WHERE standard = $standard AND {among("kind", "kinds")})""",
            {"standard": standard, "kinds": listed(kinds), "sessions": listed(sessions)},
        )
