"""What reviews led to: promoted cases, and the secret with which they are masked."""

import secrets
from collections import defaultdict
from collections.abc import Collection
from typing import Any

import msgspec

from agent_dlc.standard import Example
from agent_dlc.standard.examples import REGRESSION, also_from
from agent_dlc.store.reviews import Review
from agent_dlc.store.workspace import Connection, among, listed, stored_time
from agent_dlc.traces.session import AGENT_FAULTS


class Promotion(msgspec.Struct, array_like=True):
    """What a review led to: a line of `file` in the standard's folder."""

    review: int
    id: str
    finding: str
    file: str
    stands: bool
    """False once the review has been undone or overruled."""
    record: dict[str, Any]


def promotions(con: Connection, standard: str) -> list[Promotion]:
    """Oldest first."""
    rows = con.execute(
        """WITH kept AS (FROM reviews WHERE number NOT IN (SELECT undoes FROM reviews WHERE undoes IS NOT NULL)),
        dismissals AS (
            SELECT number FROM kept d WHERE action = 'dismiss' AND NOT EXISTS (
                FROM kept c WHERE (c.finding, c.session, c.action) = (d.finding, d.session, 'confirm')
                AND c.number > d.number
            )
        )
        SELECT review, id, finding, file,
            if(file = $2, review IN (SELECT number FROM standing_reviews), review IN (FROM dismissals)), record
        FROM promotions WHERE finding IN (SELECT id FROM findings WHERE standard = $1) ORDER BY review""",
        [standard, REGRESSION],
    ).fetchall()
    found = [msgspec.convert([*row, msgspec.json.decode(record)], Promotion) for *row, record in rows]
    criteria = dict(con.execute("SELECT id, criterion FROM findings WHERE standard = ?", [standard]).fetchall())
    confirmed: defaultdict[str, set[str]] = defaultdict(set)
    for one in found:
        if one.stands and one.file == REGRESSION:
            confirmed[one.id].add(criteria[one.finding])
    # One conversation is one case, however many criteria it was confirmed to fail.
    return [msgspec.structs.replace(one, record=also_from(one.record, confirmed[one.id])) for one in found]


def promoted_cases(con: Connection, standard: str) -> list[Example]:
    """The regression cases that stand, oldest first."""
    records = {one.id: one.record for one in promotions(con, standard) if one.stands and one.file == REGRESSION}
    return [Example.model_validate(record) for record in records.values()]


def save_promotion(con: Connection, review: Review, name: str, file: str, record: dict[str, Any]) -> None:
    values = [review.number, name, review.finding, file, stored_time(), msgspec.json.encode(record).decode()]
    con.execute("INSERT INTO promotions VALUES (?, ?, ?, ?, ?, ?)", values)


def reproduced(con: Connection, standard: str, cases: Collection[str]) -> set[tuple[str, str]]:
    """Each of these cases with each criterion that it has failed in an evaluation. A crash reproduces nothing."""
    query = f"""SELECT DISTINCT example, criterion FROM runs JOIN run_verdicts USING (evaluation, run)
        WHERE {among("example", "cases")} AND status = 'fail'
        AND evaluation IN (SELECT id FROM evaluations WHERE standard = $standard)
        AND (len(steps) > 0 OR NOT {among("coalesce(json_extract_string(record, '$.ended_by'), '')", "faults")})"""
    values = {"standard": standard, "cases": listed(cases), "faults": listed(AGENT_FAULTS)}
    return set(con.execute(query, values).fetchall()) if cases else set()


def masking_secret(con: Connection) -> bytes:
    """Made on first use, so the connection must be one that writes."""
    con.execute("INSERT OR IGNORE INTO secrets VALUES ('masking', ?)", [secrets.token_bytes(32)])
    return bytes(con.execute("SELECT secret FROM secrets WHERE name = 'masking'").fetchall()[0][0])
