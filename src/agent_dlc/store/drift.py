"""Production summed by day, and the baselines that drift is measured against."""

from collections.abc import Collection, Iterable
from datetime import date
from typing import NamedTuple

import msgspec

from agent_dlc.checks import Scorers
from agent_dlc.checks.scoring import UNJUDGED
from agent_dlc.runtime.hashing import content_hash
from agent_dlc.store.decisions import live_decision
from agent_dlc.store.tombstones import PRUNED
from agent_dlc.store.workspace import Connection, among, append, listed, stored_time

# A session with no time of its own stays with the run that first read it, however often it is scored again.
_DATED = """dated AS (
    SELECT o.*, coalesce(started, first)::DATE AS night, first FROM observed o JOIN (
        SELECT session, arg_max(started, revision) AS started, min(stored) AS first FROM sessions GROUP BY session
    ) USING (session) WHERE standard = $standard AND settled
)"""

# One row a session and thing measured. A judge's verdict is weighted to cover the sessions not sampled.
_VALUES = f"""{_DATED},
chosen AS MATERIALIZED (SELECT * FROM dated WHERE {among("night::VARCHAR", "nights")}),
facts AS MATERIALIZED (
    SELECT chosen.*, agent_version, json_extract_string(record, [
        '$.usage.cost', '$.usage.input_tokens', '$.usage.output_tokens', '$.usage.seconds', '$.ended', '$.missing'
    ]) AS f, started, json_extract_string(record, '$.steps[*].name') AS tools,
    list_concat(json_extract_string(record, '$.steps[*].started'), json_extract_string(record, '$.steps[*].ended'))
        ::TIMESTAMPTZ[] AS times
    FROM chosen JOIN sessions USING (session, revision) WHERE stored >= $first
),
scored AS MATERIALIZED (
    SELECT night, intent, session, criterion, status, exercised,
        if(check_revision = 1, scorer, scorer || '.' || check_revision) AS scorer,
        if({among("criterion", "judged")}, if(reason = $unjudged, 0, coalesce(chosen.weight, 0)), 1) AS weight
    FROM chosen JOIN verdicts v USING (standard, session)
    WHERE superseded IS NULL AND v.scored >= $first
),
axes AS (
    SELECT *, CASE WHEN {among("criterion", "output")} THEN 'output'
        WHEN {among("criterion", "behavior")} THEN 'behavior' END AS axis FROM scored
),
measured(night, intent, session, measure, name, weight, value) AS (
    SELECT night, intent, session, 'fail', criterion, weight, (status = 'fail')::DOUBLE
        FROM scored WHERE status IN ('pass', 'fail')
    UNION ALL SELECT night, intent, session, 'error', criterion, weight, (status = 'error')::DOUBLE
        FROM scored WHERE status <> 'na'
    UNION ALL SELECT night, intent, session, 'unexercised', criterion, weight, 1
        FROM scored WHERE status = 'pass' AND NOT exercised
    UNION ALL SELECT night, intent, session, 'exercise_known', criterion, weight, 1
        FROM scored WHERE status <> 'na' AND exercised IS NOT NULL
    UNION ALL SELECT night, intent, session, 'axis', axis,
        if(min(weight) = 0, 0, max(weight)), bool_and(status IN ('pass', 'na'))::DOUBLE
        FROM axes WHERE axis IS NOT NULL GROUP BY night, intent, session, axis HAVING bool_or(status <> 'na')
    UNION ALL SELECT night, intent, session, 'scorer', scorer || ' ' || criterion, 1, 1 FROM scored
    UNION ALL SELECT night, intent, session, 'intent_mix', '', 1, 1 FROM facts
    UNION ALL SELECT night, intent, session, 'agent', agent_version, 1, 1 FROM facts
    UNION ALL SELECT night, intent, session, 'standard', standard_version, 1, 1 FROM facts
    UNION ALL SELECT night, intent, session, 'basis', basis, 1, 1 FROM facts
    UNION ALL SELECT night, intent, session, 'tool_mix', unnest(list_distinct(list_append(tools, ''))), 1, 1
        FROM facts WHERE NOT contains(coalesce(f[6], ''), 'tools')
    UNION ALL SELECT night, intent, session, 'cost', '', 1, ln(greatest(f[1]::DOUBLE, 1e-6))
        FROM facts WHERE f[1] IS NOT NULL
    UNION ALL SELECT night, intent, session, 'tokens', '', 1, ln(greatest(f[2]::DOUBLE + f[3]::DOUBLE, 1))
        FROM facts WHERE f[1] IS NULL AND f[2] IS NOT NULL AND f[3] IS NOT NULL
    UNION ALL SELECT night, intent, session, 'latency', '', 1, ln(greatest(seconds, 0.01)) FROM (
        SELECT *, coalesce(f[4]::DOUBLE, epoch(greatest(f[5]::TIMESTAMPTZ, list_max(times)))
            - least(epoch(started), epoch(list_min(times)))) AS seconds FROM facts
    ) WHERE seconds IS NOT NULL
)"""


class Sums(NamedTuple):
    """Of one measure, over a day's sessions of one intent. Cost, tokens and latency are summed as logarithms."""

    night: date
    measure: str
    intent: str
    name: str
    """For `tool_mix`, the empty name counts the sessions whose tools are known."""
    sessions: int
    weight: float
    weight_squares: float
    total: float
    squares: float


def update_daily_sums(con: Connection, scorers: Scorers) -> None:
    """Brings the sums up to date. The stamp leaves out a session's id, so that pruning changes no day."""
    standard = scorers.standard.name
    stamps = con.execute(
        f"""WITH {_DATED} SELECT night, $terms || sum(hash(draw, revision, scored, weight, awaits_judges))::VARCHAR
        FROM dated GROUP BY night""",
        {"standard": standard, "terms": content_hash(_terms(scorers))},
    ).fetchall()
    known = con.execute("SELECT night, stamp FROM nights WHERE standard = ?", [standard]).fetchall()
    if not (stale := {night for night, _ in set(stamps) ^ set(known)}):
        return
    these = {"standard": standard, "nights": listed(map(str, stale))}
    for table in ("nights", "night_sums"):
        con.execute(f"DELETE FROM {table} WHERE standard = $standard AND {among('night::VARCHAR', 'nights')}", these)
    append(con, "nights", ((standard, night, stamp) for night, stamp in stamps if night in stale))
    con.execute(
        f"""INSERT INTO night_sums WITH {_VALUES}
        SELECT $standard, night, measure, intent, name, count(*), sum(weight), sum(weight ** 2),
            sum(weight * value), sum(weight * value ** 2)
        FROM measured WHERE weight > 0 AND name IS NOT NULL GROUP BY night, measure, intent, name""",
        _parameters(con, scorers, stale),
    )


def daily_sums(con: Connection, standard: str) -> list[Sums]:
    query = "SELECT * EXCLUDE (standard) FROM night_sums WHERE standard = ? ORDER BY ALL"
    return [Sums(*row) for row in con.execute(query, [standard]).fetchall()]


def example_sessions(
    con: Connection, scorers: Scorers, nights: Collection[date]
) -> dict[tuple[str, str, str], list[str]]:
    """By measure, intent and name: a few sessions of these days that failed, cost most, or used the tool."""
    rows = con.execute(
        f"""WITH {_VALUES} SELECT measure, intent, name, list(session ORDER BY value DESC, night DESC, session)[:3]
        FROM measured WHERE weight > 0 AND NOT starts_with(session, '{PRUNED}')
        AND (measure IN ('cost', 'tokens', 'latency', 'intent_mix', 'tool_mix') OR measure IN ('fail', 'error')
        AND value > 0) GROUP BY measure, intent, name""",
        _parameters(con, scorers, nights),
    ).fetchall()
    return {(measure, intent, name): sessions for measure, intent, name, sessions in rows}


def _terms(scorers: Scorers) -> dict[str, list[str]]:
    blocking = [one for one in scorers.all if one.criterion.blocking]
    axes = {axis: [one.id for one in blocking if one.axis == axis] for axis in ("output", "behavior")}
    return axes | {"judged": [one.id for one in scorers.all if not one.check.deterministic]}


def _parameters(con: Connection, scorers: Scorers, nights: Collection[date]) -> dict[str, object]:
    these = {"standard": scorers.standard.name, "nights": listed(map(str, nights))}
    # Filter on the small columns first, so that DuckDB does not decompress the records of earlier days.
    query = f"WITH {_DATED} SELECT min(least(first, scored)) FROM dated WHERE {among('night::VARCHAR', 'nights')}"
    ((first,),) = con.execute(query, these).fetchall()
    terms = {name: listed(criteria) for name, criteria in _terms(scorers).items()}
    return {**these, **terms, "first": first, "unjudged": UNJUDGED.reason}


class Accepted(msgspec.Struct):
    key: str
    since: date
    by: str
    says: str


class Moved(msgspec.Struct):
    """A criterion's failure rate on the test set, at release and in a re-run."""

    before: float
    after: float
    p: float
    adjusted_p: float


class Rerun(msgspec.Struct):
    night: date
    released: str
    """The evaluation that it was compared with."""
    criteria: dict[str, Moved]


def save_accepted(con: Connection, standard: str, accepted: Iterable[Accepted]) -> None:
    append(con, "baselines", ((standard, one.key, one.since, one.by, one.says, stored_time()) for one in accepted))


def accepted_baselines(con: Connection, standard: str) -> list[Accepted]:
    """Oldest first."""
    query = "SELECT key, since, accepted_by, says FROM baselines WHERE standard = ? ORDER BY created"
    return [Accepted(*row) for row in con.execute(query, [standard]).fetchall()]


def save_rerun(con: Connection, standard: str, rerun: Rerun, result: bytes) -> None:
    append(con, "reruns", [(standard, rerun.night, msgspec.json.encode(rerun).decode(), result.decode())])


def reruns(con: Connection, standard: str, released: str | None) -> list[Rerun]:
    """Those against this evaluation, oldest first."""
    query = "SELECT record FROM reruns WHERE standard = ? AND (record->>'released') = ? ORDER BY night"
    return [msgspec.json.decode(one, type=Rerun) for (one,) in con.execute(query, [standard, released]).fetchall()]


def rerun_result(con: Connection, standard: str, released: str, night: date) -> str | None:
    query = "SELECT result FROM reruns WHERE standard = ? AND (record->>'released') = ? AND night = ?"
    return next((result for (result,) in con.execute(query, [standard, released, night]).fetchall()), None)


def released_evaluation(con: Connection, standard: str) -> str | None:
    decision = live_decision(con, standard)
    return decision.evaluation if decision else None
