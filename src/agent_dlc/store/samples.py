"""The sample for model judges, and the counts of one run's verdicts."""

from datetime import datetime
from typing import NamedTuple

from agent_dlc.store.workspace import Connection, stored_time

_AWAITING = "standard = $standard AND basis = $basis AND awaits_judges"


class Counts(NamedTuple):
    """How many `examples` have just these verdicts on a criterion, at this weight."""

    criterion: str
    weight: float | None
    passed: int
    fail: int
    error: int
    na: int
    unexercised: int
    """Among the passes."""
    examples: int


def draw_sample(con: Connection, standard: str, basis: str, rate: float, floor: int) -> None:
    """Of each intent: those whose draw is under the rate, and at least the `floor` with the lowest draws."""
    con.execute(
        f"""UPDATE observed SET weight = drawn.weight, awaits_judges = drawn.weight > 0 FROM (
            SELECT session, CASE WHEN picked THEN count(*) OVER peers / count_if(picked) OVER peers ELSE 0 END AS weight
            FROM (
                SELECT session, intent,
                    draw < $rate OR row_number() OVER (PARTITION BY intent ORDER BY draw) <= $floor AS picked
                FROM observed WHERE {_AWAITING} AND weight IS NULL
            ) WINDOW peers AS (PARTITION BY intent)
        ) drawn WHERE standard = $standard AND observed.session = drawn.session""",
        {"standard": standard, "basis": basis, "rate": rate, "floor": floor},
    )


def awaiting_judges(con: Connection, standard: str, basis: str, limit: int) -> list[str]:
    query = f"SELECT session FROM observed WHERE {_AWAITING} AND weight > 0 ORDER BY draw LIMIT $limit"
    rows = con.execute(query, {"standard": standard, "basis": basis, "limit": limit}).fetchall()
    return [session for (session,) in rows]


def run_counts(con: Connection, standard: str, run: datetime) -> list[Counts]:
    """A production session is an example of its own, unless it names one."""
    statuses = ", ".join(f"count_if(status = '{status}') AS n_{status}" for status in ("pass", "fail", "error", "na"))
    rows = con.execute(
        f"""SELECT *, count(*) FROM (
            SELECT criterion, weight, {statuses}, count(*) FILTER (status = 'pass' AND NOT exercised) AS n_unexercised
            FROM observed o JOIN verdicts v USING (standard, session)
            WHERE standard = $standard AND o.scored = $run AND v.scored = $run AND superseded IS NULL
            GROUP BY criterion, weight, coalesce(example, session)
        ) GROUP BY criterion, weight, n_pass, n_fail, n_error, n_na, n_unexercised ORDER BY ALL""",
        {"standard": standard, "run": stored_time(run)},
    ).fetchall()
    return [Counts(*row) for row in rows]
