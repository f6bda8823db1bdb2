"""Findings: production sessions that share a cause. Leads are findings that no criterion failed."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime
from functools import cache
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
        AND (r.action = 'confirm' OR NOT r.alone)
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


Kind = Literal[
    "failure",
    "reviewer",
    "negative_feedback",
    "exception",
    "rejected_write",
    "loop",
    "new_tool",
    "unknown_intent",
    "new_path",
    "spot_check",
]
"""In the order of the queue."""
KINDS: tuple[Kind, ...] = get_args(Kind)
CAUGHT = KINDS[:2]
"""By a criterion or a reviewer. The others are leads."""
_FAILURES = KINDS[:1]
DISCOVERED: tuple[Kind, ...] = ("exception", "rejected_write", "loop")
"""The leads that are learnt from a sample of production."""


class Cause(msgspec.Struct, frozen=True):
    """Why a session is in a finding. Failures group by criterion and `named`, and leads by intent and tool."""

    criterion: str | None
    intent: str
    tool: str | None
    kind: Kind = "failure"
    session: str | None = None
    """For a finding that is about one session."""
    named: str = ""
    """The cause that the check named."""


class ProposedRule(msgspec.Struct):
    """A rule that the agent nearly always follows and the standard lacks. It is stored as its lead's cause."""

    says: str
    check: dict[str, Any]
    dimension: str
    applies: int
    broken: int

    @property
    def held(self) -> str:
        return f"held in {self.applies - self.broken:,} of {self.applies:,} sessions"


class Discovered(NamedTuple):
    """A lead that one run found in its sample."""

    kind: Kind
    tool: str | None
    sessions: dict[str, tuple[str, str | None]]
    """The intent and offending tool of each."""
    rule: ProposedRule | None = None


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
    """That of most of its sessions."""
    cause: str | None
    """The false clause or the offending tool. Of a lead, the tool or move that is new."""
    opened: datetime
    last_seen: datetime
    sessions: int
    intents: list[str] = []
    """Those of its sessions, the most frequent first."""
    tools: list[str] = []
    """The first offending tool of each of its sessions, likewise."""
    proposal: ProposedRule | None = None
    """Of an `exception` lead: the rule that its sessions broke."""


class _Under(NamedTuple):
    """What a finding records of its standard."""

    name: str
    version: str
    folder: Path


def _facet(value: str) -> str:
    return f"""(SELECT list(value ORDER BY n DESC, value) FROM (
        SELECT {value} AS value, count(*) AS n FROM finding_sessions m WHERE m.finding = f.id GROUP BY 1
    ) WHERE value IS NOT NULL)"""


# A session stored with no intent of its own is in a finding that has just one intent and one tool.
_SELECT = f"""SELECT f.*, (SELECT count(*) FROM finding_sessions m WHERE m.finding = f.id) AS size,
    {_facet("coalesce(m.intent, f.intent)")}, {_facet("if(m.intent IS NULL, f.cause, m.tool)")} FROM findings f"""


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
        append(con, "finding_sessions", [(finding, session, stored_time(), observed.intent, None)])
    return _finding(con.execute(f"{_SELECT} WHERE id = ?", [finding]).fetchall()[0])


def regroup(
    con: Connection,
    standard: Standard,
    sessions: Collection[str],
    causes: Iterable[tuple[Cause, str]],
    kinds: Collection[Kind] = _FAILURES,
) -> set[str]:
    """Replaces these sessions' causes of these kinds. Returns the findings that gained a session."""
    theirs = f"""{among("session", "sessions")}
        AND finding IN (SELECT id FROM findings WHERE standard = $standard AND {among("kind", "kinds")})"""
    rows = con.execute(
        f"DELETE FROM finding_sessions WHERE {theirs} RETURNING finding, session, added",
        {"sessions": listed(sessions), "standard": standard.name, "kinds": listed(kinds)},
    ).fetchall()
    added = {(finding, session): time for finding, session, time in rows}
    wanted, now = _memberships(con, standard, list(causes), added), stored_time()
    append(con, "finding_sessions", ((*member, added.get(member, now), *wanted[member]) for member in sorted(wanted)))
    return {finding for finding, _ in wanted.keys() - added.keys()}


def join(con: Connection, standard: Standard, causes: list[tuple[Cause, str]]) -> None:
    """Puts each session in its cause's finding, and takes it out of none."""
    if wanted := _memberships(con, standard, causes):
        query = f"SELECT finding, session FROM finding_sessions WHERE {among('finding', 'findings')}"
        known = con.execute(query, {"findings": listed({finding for finding, _ in wanted})}).fetchall()
        now = stored_time()
        append(con, "finding_sessions", ((*member, now, *wanted[member]) for member in sorted(wanted.keys() - known)))


def save_folder(con: Connection, standard: Standard) -> None:
    folder = str(standard.folder.resolve())
    con.execute("UPDATE findings SET folder = $1 WHERE standard = $2 AND folder <> $1", [folder, standard.name])


def _memberships(
    con: Connection, standard: Standard, causes: list[tuple[Cause, str]], before: Iterable[tuple[str, str]] = ()
) -> dict[tuple[str, str], tuple[str, str | None]]:
    """The intent and tool of each finding and session. `before` has the findings that the sessions were in."""
    under = _Under(standard.name, standard.version, standard.folder.resolve())
    older = _grouped_by_tool(con, standard.name) if causes else {}
    stays = {(older[finding].criterion, session): older[finding] for finding, session in before if finding in older}
    known = set(older.values())

    @cache
    def finding_of(cause: Cause, old: Cause | None) -> str:
        # An older finding keeps its sessions, and takes those that no clause tells apart, so that its reviews hold.
        plain = Cause(cause.criterion, cause.intent, cause.tool)
        old = old or (plain if plain in known and cause.named in ("", cause.tool) else None)
        if cause.kind == "failure" and not old:
            key = {"criterion": cause.criterion, "cause": cause.named}
            return _save(con, under, cause.kind, cause.criterion, cause.intent, cause.named or None, key)
        one = old or cause
        return _save(con, under, one.kind, one.criterion, one.intent, one.tool, one.session or _tool_key(one))

    return {
        (finding_of(cause, stays.get((cause.criterion, session))), session): (cause.intent, cause.tool)
        for cause, session in causes
    }


def _grouped_by_tool(con: Connection, standard: str) -> dict[str, Cause]:
    """The failures that were stored with one finding for each intent and tool, by id."""
    query = "SELECT id, criterion, intent, cause FROM findings WHERE standard = ? AND kind = 'failure'"
    found = {finding: Cause(*row) for finding, *row in con.execute(query, [standard]).fetchall()}
    return {finding: one for finding, one in found.items() if finding == _id(standard, "failure", _tool_key(one))}


def _tool_key(cause: Cause) -> dict[str, str | None]:
    return {"criterion": cause.criterion, "intent": cause.intent, "tool": cause.tool}


def _id(standard: str, kind: Kind, key: object) -> str:
    # The prefix keeps an id such as 1e50 from being read as a number.
    return "f-" + content_hash([standard, kind, key])[:10]


def _save(
    con: Connection, standard: _Under, kind: Kind, criterion: str | None, intent: str, tool: str | None, key: object
) -> str:
    finding = _id(standard.name, kind, key)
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
    if finding.kind == "exception" and finding.cause:
        finding.proposal, finding.cause = msgspec.json.decode(finding.cause, type=ProposedRule), None
    finding.intents, finding.tools = finding.intents or [finding.intent], finding.tools or []
    finding.intent = finding.intents[0]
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


def save_discovered(
    con: Connection, standard: Standard, sample: Collection[str], found: Sequence[Discovered], most: int
) -> None:
    """`found` is the best first. A lead is opened only while under `most` of its kind wait for a first review."""
    under = _Under(standard.name, standard.version, standard.folder.resolve())
    keys = [one.rule.check if one.rule else one.tool for one in found]
    leads = {_id(standard.name, one.kind, key): (key, one) for key, one in zip(keys, found, strict=True)}
    query = f"""SELECT kind, id, id IN (SELECT finding FROM reviews), list(session)
        FROM findings JOIN finding_sessions ON finding = id WHERE standard = $standard AND {among("kind", "kinds")}
        GROUP BY kind, id"""
    stored = con.execute(query, {"standard": standard.name, "kinds": listed(DISCOVERED)}).fetchall()
    held: dict[str, set[str]] = {}
    covered: defaultdict[Kind, set[str]] = defaultdict(set)
    waiting: Counter[Kind] = Counter()
    for kind, finding, reviewed, sessions in stored:
        # A reviewed lead keeps its evidence. Another loses what the sample does not bear out.
        wanted = leads[finding][1].sessions if finding in leads else {}
        stale = set() if reviewed else set(sessions).intersection(sample).difference(wanted)
        if stale:
            gone = f"DELETE FROM finding_sessions WHERE finding = $finding AND {among('session', 'sessions')}"
            con.execute(gone, {"finding": finding, "sessions": listed(stale)})
        if kept := set(sessions) - stale:
            held[finding] = kept
            covered[kind] |= kept
            waiting[kind] += not reviewed
    for finding in held.keys() & leads.keys():
        covered[leads[finding][1].kind].update(leads[finding][1].sessions)
    grown, now = set(), stored_time()
    for finding, (key, one) in leads.items():
        if finding not in held:
            if waiting[one.kind] >= most or one.sessions.keys() <= covered[one.kind]:
                continue
            waiting[one.kind] += 1
            covered[one.kind].update(one.sessions)
        if new := sorted(one.sessions.keys() - held.get(finding, set())):
            _save(con, under, one.kind, None, one.sessions[new[0]][0], one.tool, key)
            append(con, "finding_sessions", ((finding, session, now, *one.sessions[session]) for session in new))
            if not one.rule:  # A decision on a proposal is about the rule, and one more exception does not undo it.
                grown.add(finding)
        if one.rule:
            con.execute("UPDATE findings SET cause = ? WHERE id = ?", [msgspec.json.encode(one.rule).decode(), finding])
    reopen(con, standard.name, grown)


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
