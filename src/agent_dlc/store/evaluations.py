"""Evaluations, with every run and verdict."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal

import msgspec

from agent_dlc.checks import Verdict
from agent_dlc.errors import InputError
from agent_dlc.standard.schema import Axis
from agent_dlc.store.tombstones import PRUNED
from agent_dlc.store.verdicts import VERDICT, verdict_from, verdict_row
from agent_dlc.store.workspace import Connection, append, stored_time
from agent_dlc.traces import Session

Caveat = Literal["other_input", "no_input", "unfinished", "replay_refused", "simulator_failed", "unanswered"]
"""The user asked something other than the example does; what was asked is not recorded; the run broke off or is
empty; it was refused a recorded result; a case's run made no call, and ended on a question."""


class Versions(msgspec.Struct, frozen=True):
    standard: str
    test_set: str
    scorers: str
    agent: str


class RegressionCase(msgspec.Struct):
    """What a regression case is held to."""

    criteria: list[str]
    """Those that it came from."""
    instead: list[str] = []
    """Blocking criteria that read its `expect`, and so test what it says should happen."""


class Evaluation(msgspec.Struct, kw_only=True):
    id: str
    standard: str
    versions: Versions
    engine: str
    """A hash of the code that read and scored the runs."""
    live: bool
    approved: bool
    """Whether the standard was approved before the evaluation ran."""
    axes: dict[str, Axis]
    examples: dict[str, str]
    """The content hash of each example in the test set."""
    filtered: bool = False
    """Whether only some of the examples were asked for."""
    unreadable: list[str] = []
    scoring_cost: float = 0.0
    judges: dict[str, str] = {}
    """The identity of each judged criterion's judge."""
    methods: dict[str, str] = {}
    """How each was asked, which an upgrade may change."""
    revisions: dict[str, int] = {}
    """Of each criterion's check."""
    cases: dict[str, RegressionCase] = {}
    """The regression cases, by id."""
    misspelt: dict[str, str] = {}
    """For an example, what is wrong with a key of its `expect` that was meant for a blocking criterion."""
    agents: list[str] = []
    """The agent versions that recorded runs name, with "" for none."""
    project_agent: str | None = None
    """The version of the project's own agent when recorded runs were scored."""


class Run(msgspec.Struct):
    session: str
    example: str | None
    trial: int | None
    intent: str
    fingerprint: str
    """The same for the same run in any evaluation."""
    seconds: float | None = None
    cost: float | None = None
    caveat: Caveat | None = None
    verdicts: dict[str, Verdict] = {}
    record: str = ""
    """The session as JSON. `runs_of` leaves it in the store."""


def save_evaluation(
    con: Connection, evaluation: Evaluation, runs: Sequence[Run], scorers: dict[str, str], folder: str
) -> None:
    """Saving a stored evaluation again only marks it as the latest. `scorers` has each criterion's scorer version."""
    now = stored_time()
    # A pruned run that is evaluated again replaces its emptied row.
    pruned = "SELECT 1 FROM runs WHERE evaluation = ? AND starts_with(session, ?) LIMIT 1"
    if restored := con.execute(pruned, [evaluation.id, PRUNED]).fetchall():
        for table in ("runs", "run_verdicts"):
            con.execute(f"DELETE FROM {table} WHERE evaluation = ?", [evaluation.id])
    again = "UPDATE evaluations SET last_run = ?, folders = list_distinct(list_append(folders, ?)) WHERE id = ?"
    if con.execute(again, [now, folder, evaluation.id]).fetchall()[0][0] and not restored:
        return
    record = msgspec.json.encode(evaluation).decode()
    con.execute(
        "INSERT OR IGNORE INTO evaluations VALUES (?, ?, ?, ?, ?, ?)",
        [evaluation.id, evaluation.standard, now, now, [folder], record],
    )
    append(
        con,
        "runs",
        (
            (
                evaluation.id,
                number,
                run.session,
                run.example,
                run.trial,
                run.intent,
                run.fingerprint,
                run.seconds,
                run.cost,
                run.record,
                run.caveat,
            )
            for number, run in enumerate(runs)
        ),
    )
    append(
        con,
        "run_verdicts",
        (
            (evaluation.id, number, criterion, scorers[criterion], *verdict_row(verdict))
            for number, run in enumerate(runs)
            for criterion, verdict in run.verdicts.items()
        ),
    )


def evaluations(con: Connection, standard: str | None = None) -> list[Evaluation]:
    """In the order in which they first ran."""
    query = "SELECT record FROM evaluations WHERE standard = coalesce(?, standard) ORDER BY created"
    return [_decode(record) for (record,) in con.execute(query, [standard]).fetchall()]


def latest_evaluation(con: Connection, standard: str | None = None) -> Evaluation | None:
    query = "SELECT record FROM evaluations WHERE standard = coalesce(?, standard) ORDER BY last_run DESC LIMIT 1"
    return next((_decode(record) for (record,) in con.execute(query, [standard]).fetchall()), None)


def find_evaluation(con: Connection, prefix: str) -> Evaluation:
    rows = con.execute("SELECT record FROM evaluations WHERE starts_with(id, ?)", [prefix]).fetchall()
    if len(rows) != 1 or not prefix:
        raise InputError(
            f"{'several evaluations start with' if rows else 'this workspace has no evaluation'} {prefix!r}"
        )
    return _decode(rows[0][0])


def runs_of(con: Connection, evaluation: str) -> list[Run]:
    query = """SELECT session, example, trial, intent, fingerprint, seconds, cost, caveat FROM runs
        WHERE evaluation = ? ORDER BY run"""
    runs = [Run(*row) for row in con.execute(query, [evaluation]).fetchall()]
    query = f"SELECT run, criterion, {VERDICT} FROM run_verdicts WHERE evaluation = ? ORDER BY rowid"
    for number, criterion, *row in con.execute(query, [evaluation]).fetchall():
        runs[number].verdicts[criterion] = verdict_from(*row)
    return runs


def sessions_of(con: Connection, evaluation: str, example: str | None = None) -> list[Session]:
    """In the order of `runs_of`."""
    query = "SELECT record FROM runs WHERE evaluation = $1 AND ($2 IS NULL OR example = $2) ORDER BY run"
    return [Session.from_json(record) for (record,) in con.execute(query, [evaluation, example]).fetchall()]


def failed_runs(con: Connection, among: Sequence[str], scorers: Sequence[str]) -> dict[str, list[Session]]:
    """The runs of these evaluations that a scorer of one of these versions failed, by evaluation."""
    query = """SELECT evaluation, record FROM runs
        SEMI JOIN (FROM run_verdicts WHERE list_contains(?, scorer) AND status = 'fail') USING (evaluation, run)
        WHERE evaluation IN (SELECT unnest(?::VARCHAR[])) ORDER BY evaluation, run"""
    found: dict[str, list[Session]] = {}
    for evaluation, record in con.execute(query, [list(scorers), list(among)]).fetchall():
        found.setdefault(evaluation, []).append(Session.from_json(record))
    return found


def earlier_evaluations(con: Connection, evaluation: str) -> list[Evaluation]:
    """The earlier evaluations of this one's standard, which is followed through every change of name or of folder."""
    query = """
        WITH RECURSIVE places AS (SELECT DISTINCT standard, unnest(folders) AS folder FROM evaluations),
        names(standard) AS (
            SELECT standard FROM evaluations WHERE id = $1
            UNION
            SELECT other.standard FROM names JOIN places USING (standard) JOIN places other USING (folder)
        )
        SELECT record FROM evaluations JOIN names USING (standard)
        WHERE created < (SELECT created FROM evaluations WHERE id = $1) ORDER BY created
    """
    return [_decode(record) for (record,) in con.execute(query, [evaluation]).fetchall()]


def sharing_runs(con: Connection, evaluation: str) -> list[Evaluation]:
    """The earlier evaluations that scored some run of this one."""
    query = (
        "SELECT DISTINCT evaluation FROM runs WHERE fingerprint IN (SELECT fingerprint FROM runs WHERE evaluation = ?)"
    )
    sharing = {name for (name,) in con.execute(query, [evaluation]).fetchall()}
    return [earlier for earlier in earlier_evaluations(con, evaluation) if earlier.id in sharing]


def _decode(record: str) -> Evaluation:
    return msgspec.json.decode(record, type=Evaluation)


def named_evaluation(con: Connection, name: str) -> Evaluation:
    """By its id or the start of it, or as `latest`, or as `previous`: the one before that, of the same standard."""
    name = name.strip().lower()
    if name not in ("latest", "previous"):
        return find_evaluation(con, name)
    latest = latest_evaluation(con)
    if latest is None:
        raise InputError("this workspace has no evaluation: run `dlc evaluate STANDARD` first")
    if name == "latest":
        return latest
    query = "SELECT id FROM evaluations WHERE standard = ? AND id <> ? ORDER BY last_run DESC LIMIT 1"
    if not (rows := con.execute(query, [latest.standard, latest.id]).fetchall()):
        raise InputError(f"there is no previous evaluation: {latest.id} is the only one of {latest.standard}")
    return find_evaluation(con, rows[0][0])


def runs_with_records(con: Connection, evaluation: str) -> list[Run]:
    runs = runs_of(con, evaluation)
    for number, record in con.execute("SELECT run, record FROM runs WHERE evaluation = ?", [evaluation]).fetchall():
        runs[number].record = record
    return runs


def scorer_versions(con: Connection, evaluation: str) -> dict[str, str]:
    query = "SELECT DISTINCT criterion, scorer FROM run_verdicts WHERE evaluation = ?"
    return dict(con.execute(query, [evaluation]).fetchall())


def build_times(con: Connection) -> list[datetime]:
    """In the order of `builds`."""
    rows = con.execute("SELECT created FROM builds ORDER BY created").fetchall()
    return [created.replace(tzinfo=UTC) for (created,) in rows]


def evaluation_times(con: Connection) -> dict[str, datetime]:
    rows = con.execute("SELECT id, created FROM evaluations").fetchall()
    return {evaluation: created.replace(tzinfo=UTC) for evaluation, created in rows}
