"""Findings that come back after a reviewer decided about them."""

from collections.abc import Collection

from agent_dlc.store.workspace import Connection, among, listed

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


def came_back_with(con: Connection, finding: str) -> list[str]:
    """The session that last reopened it, if that is still one of its own."""
    query = """SELECT session FROM reopenings SEMI JOIN finding_sessions USING (finding, session)
        WHERE finding = ? ORDER BY review DESC LIMIT 1"""
    return [session for (session,) in con.execute(query, [finding]).fetchall()]
