"""Production sessions, their revisions, their late outcomes, and how each was scored."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Any

import msgspec

from agent_dlc.checks import Scorer, Scorers
from agent_dlc.checks.base import Verdict
from agent_dlc.runtime.hashing import content_hash
from agent_dlc.store.tombstones import PRUNED
from agent_dlc.store.verdicts import VERDICT, verdict_from, verdict_row
from agent_dlc.store.workspace import Connection, among, append, listed, stored_time
from agent_dlc.traces import Session
from agent_dlc.traces.assemble import READER_REVISION

_THESE = among("session", "sessions")
_THEIRS = f"standard = $standard AND {_THESE}"


class Revision(msgspec.Struct):
    session: Session
    number: int
    fingerprint: str


class Observed(msgspec.Struct):
    """A production session as it was last scored."""

    session: Session
    revision: int
    intent: str
    standard_version: str
    verdicts: dict[str, Verdict]
    """By criterion."""
    settled: bool = True
    weight: float | None = None
    """The sampling weight of its judges' verdicts: 0 if it was left out, None until the sample is drawn."""


def load_observed(con: Connection, standard: str, session: str) -> Observed | None:
    return next(iter(_load(con, "standard = $standard AND session = $session", standard, session=session)), None)


def load_all_observed(con: Connection, standard: str, sessions: Collection[str]) -> list[Observed]:
    return _load(con, _THEIRS, standard, sessions=listed(sessions))


def _load(con: Connection, which: str, standard: str, **values: object) -> list[Observed]:
    values["standard"] = standard
    rows = con.execute(
        f"""SELECT session, record, revision, intent, standard_version, settled, weight
        FROM observed JOIN sessions USING (session, revision) WHERE {which} ORDER BY session""",
        values,
    ).fetchall()
    found = {
        session: Observed(Session.from_json(record), revision, intent, version, {}, settled, weight)
        for session, record, revision, intent, version, settled, weight in rows
    }
    query = f"SELECT session, criterion, {VERDICT} FROM verdicts WHERE {which} AND superseded IS NULL ORDER BY rowid"
    for session, criterion, *row in con.execute(query, values).fetchall() if found else ():
        found[session].verdicts[criterion] = verdict_from(*row)
    return list(found.values())


def load_revisions(con: Connection, sessions: Collection[str]) -> dict[str, list[Revision]]:
    """Each stored session's revisions, oldest first."""
    these = {"sessions": listed(sessions)}
    # Filter on the small columns first, so that DuckDB does not decompress the records of earlier days.
    ((first,),) = con.execute(f"SELECT min(stored) FROM sessions WHERE {_THESE}", these).fetchall()
    query = f"""SELECT session, record, revision, fingerprint FROM sessions
        WHERE stored >= $first AND {_THESE} ORDER BY revision"""
    revisions: dict[str, list[Revision]] = {}
    for session, record, number, fingerprint in con.execute(query, these | {"first": first}).fetchall():
        revisions.setdefault(session, []).append(Revision(Session.from_json(record), number, fingerprint))
    return revisions


def sessions_reusing_ids(con: Connection, sessions: Collection[str]) -> set[str]:
    """The stored ids of the form ID~HASH, of other conversations that reused one of these."""
    query = f"SELECT session FROM sessions WHERE contains(session, '~') AND {among('session[:-10]', 'sessions')}"
    return {session for (session,) in con.execute(query, {"sessions": listed(sessions)}).fetchall()}


def save_revisions(con: Connection, revisions: Iterable[Revision], *, assembled: bool) -> None:
    now = stored_time()
    rows = []
    for revision in revisions:
        session = revision.session
        started = session.started and stored_time(session.started)
        key = (session.session, revision.number, revision.fingerprint)
        record = session.to_json().decode()
        rows.append((*key, assembled, started, now, session.user, session.agent_version, record, READER_REVISION))
    append(con, "sessions", rows)


def scored_revisions(
    con: Connection, standard: str, bases: Collection[str], sessions: Collection[str]
) -> dict[str, int]:
    """For each of these sessions that was last scored on one of these bases, the revision that was."""
    query = f"SELECT session, revision FROM observed WHERE {_THEIRS} AND {among('basis', 'bases')} AND settled"
    return dict(
        con.execute(query, {"standard": standard, "sessions": listed(sessions), "bases": listed(bases)}).fetchall()
    )


def settled_among(con: Connection, standard: str, sessions: Collection[str]) -> set[str]:
    query = f"SELECT session FROM observed WHERE {_THEIRS} AND settled"
    rows = con.execute(query, {"standard": standard, "sessions": listed(sessions)}).fetchall()
    return {session for (session,) in rows}


def outdated(con: Connection, standard: str, basis: str) -> list[str]:
    """The sessions that were last scored on another basis."""
    query = "SELECT session FROM observed WHERE standard = ? AND basis <> ? AND settled"
    return [session for (session,) in con.execute(query, [standard, basis]).fetchall()]


def stale(con: Connection, standard: str, basis: str, scorers: Iterable[Scorer]) -> list[str]:
    """The sessions on this basis with a verdict by another revision of one of these checks. Pruned ones stay so."""
    current = {one.id: one.revision for one in scorers if "observe" in one.applies}
    rows = con.execute(
        f"""SELECT session FROM observed SEMI JOIN (
            SELECT session FROM verdicts WHERE standard = $standard AND superseded IS NULL
            AND {among("criterion", "criteria")} AND NOT {among("check_revision || ' ' || criterion", "current")}
        ) USING (session)
        WHERE standard = $standard AND basis = $basis AND settled AND NOT starts_with(session, '{PRUNED}')""",
        {
            "standard": standard,
            "basis": basis,
            "criteria": listed(current),
            "current": listed(f"{revision} {name}" for name, revision in current.items()),
        },
    ).fetchall()
    return [session for (session,) in rows]


def read_earlier(con: Connection, standard: str) -> list[str]:
    """The sessions that were scored as an earlier reader assembled them, and whose spans are still stored."""
    query = """SELECT DISTINCT session FROM observed JOIN sessions USING (session, revision)
        SEMI JOIN (SELECT session, fingerprint FROM sessions WHERE assembled AND reader < ?)
        USING (session, fingerprint)
        WHERE standard = ? AND settled AND session IN (SELECT coalesce(session, trace) FROM fragments) ORDER BY 1"""
    return [session for (session,) in con.execute(query, [READER_REVISION, standard]).fetchall()]


def confirm_readings(con: Connection, revisions: Collection[Revision]) -> None:
    """The current reader assembled these again, and they came out as they are stored."""
    if revisions:
        query = f"UPDATE sessions SET reader = $reader WHERE reader < $reader AND {among('fingerprint', 'same')}"
        con.execute(query, {"reader": READER_REVISION, "same": listed(one.fingerprint for one in revisions)})


def assembled_among(con: Connection, sessions: Collection[str]) -> set[str]:
    query = f"SELECT session FROM sessions WHERE {_THESE} AND assembled"
    return {session for (session,) in con.execute(query, {"sessions": listed(sessions)}).fetchall()}


def withdraw(con: Connection, standard: str, sessions: Collection[str]) -> None:
    """These sessions no longer count as they were scored. Their verdicts stay, marked as superseded."""
    theirs = {"standard": standard, "sessions": listed(sessions)}
    con.execute(f"DELETE FROM observed WHERE {_THEIRS}", theirs)
    con.execute(
        f"UPDATE verdicts SET superseded = $now WHERE {_THEIRS} AND superseded IS NULL", theirs | {"now": stored_time()}
    )


def save_observed(con: Connection, scorers: Scorers, basis: str, run: datetime, scored: Sequence[Observed]) -> None:
    """With judges in the standard, a settled session that has no weight is left to await them."""
    standard, now = scorers.standard.name, stored_time(run)
    has_judges = not all(scorer.check.deterministic for scorer in scorers.all)
    withdraw(con, standard, [one.session.session for one in scored])
    con.execute(
        f"""DELETE FROM verdicts WHERE superseded IS NOT NULL AND {_THEIRS}
        AND {among("revision || ' ' || session", "revisions")} AND {among("scorer || criterion", "scorers")}""",
        {
            "standard": standard,
            "sessions": listed(one.session.session for one in scored),
            "revisions": listed(f"{one.revision} {one.session.session}" for one in scored),
            "scorers": listed(scorer.version + scorer.id for scorer in scorers.all),
        },
    )
    observed, verdicts = [], []
    for one in scored:
        key = (standard, one.session.session, one.revision)
        draw = int(content_hash(one.session.session)[:13], 16) / 16**13
        sampling = (draw, one.weight, one.settled and one.weight is None) if has_judges else (draw, 1.0, False)
        observed.append(
            (*key, one.intent, one.standard_version, basis, now, one.session.example, one.settled, *sampling)
        )
        for scorer in scorers.all:
            *verdict, exercised, cause = verdict_row(one.verdicts[scorer.id])
            verdicts.append((*key, scorer.id, scorer.version, *verdict, None, now, exercised, scorer.revision, cause))
    append(con, "observed", observed)
    append(con, "verdicts", verdicts)


class LateOutcome(msgspec.Struct, omit_defaults=True):
    session: str
    outcome: dict[str, Any] = {}
    feedback: Any = None


def load_results(con: Connection, sessions: Collection[str]) -> dict[str, list[LateOutcome]]:
    """Each session's results, oldest first."""
    query = f"SELECT session, record FROM results WHERE {among('session', 'sessions')} ORDER BY position"
    found: dict[str, list[LateOutcome]] = {}
    for session, record in con.execute(query, {"sessions": listed(sessions)}).fetchall():
        found.setdefault(session, []).append(msgspec.json.decode(record, type=LateOutcome))
    return found


def save_results(con: Connection, results: Iterable[tuple[int, LateOutcome]]) -> None:
    """Each result comes with its position among the results of its session."""
    now = stored_time()
    append(con, "results", ((one.session, at, now, msgspec.json.encode(one).decode()) for at, one in results))
