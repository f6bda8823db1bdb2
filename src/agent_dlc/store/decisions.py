"""Release decisions. They are only ever added."""

from datetime import datetime
from typing import Literal

import msgspec

from agent_dlc.store.evaluations import Versions
from agent_dlc.store.workspace import Connection, stored_time

Outcome = Literal["release", "partial", "blocked", "inconclusive"]


class IntentDecision(msgspec.Struct):
    decision: Literal["release", "limited", "fallback", "blocked", "inconclusive"]
    traffic: float = 0.0
    """The share of the intent's requests that this version may answer."""
    fallback: str | None = None
    """Where the rest go: `human`, a released intent, or nowhere."""
    reasons: list[str] = []
    safeguards: list[str] = []
    stop_if: dict[str, float] = {}


class Attempt(msgspec.Struct):
    evaluation: str
    runs: int
    result: str


class NotTested(msgspec.Struct):
    """What a decision says nothing about, whatever its outcome."""

    hard_constraints: list[str] = []
    """Those that no run exercised."""
    expect: list[str] = []
    """Keys of the examples' `expect` that no check reads."""


class Decision(msgspec.Struct, kw_only=True):
    id: str = ""
    decision: Outcome
    standard: str
    evaluation: str
    versions: Versions
    reasons: list[str]
    intents: dict[str, IntentDecision]
    attempts: list[Attempt] = []
    """Earlier evaluations of the same versions."""
    notes: list[str] = []
    not_tested: NotTested = msgspec.field(default_factory=NotTested)

    @property
    def ships(self) -> bool:
        return self.decision in ("release", "partial")

    @property
    def exit_code(self) -> int:
        return {"release": 0, "blocked": 1, "inconclusive": 3, "partial": 4}[self.decision]


def save_decision(con: Connection, decision: Decision, at: datetime | None = None) -> None:
    """Unless it only repeats the standard's latest."""
    if [latest.id for latest in decisions(con, decision.standard)[-1:]] != [decision.id]:
        row = [decision.id, decision.standard, decision.evaluation, stored_time(at)]
        con.execute("INSERT INTO decisions VALUES (?, ?, ?, ?, ?)", [*row, msgspec.json.encode(decision).decode()])


def decisions(con: Connection, standard: str | None = None) -> list[Decision]:
    """Oldest first."""
    query = "SELECT record FROM decisions WHERE standard = coalesce(?, standard) ORDER BY created"
    return [msgspec.json.decode(record, type=Decision) for (record,) in con.execute(query, [standard]).fetchall()]


def live_decision(con: Connection, standard: str) -> Decision | None:
    """The one that was pulled, else the latest that gave the agent any traffic."""
    query = """SELECT record FROM decisions WHERE standard = $1 AND (record->>'decision') IN ('release', 'partial')
        ORDER BY id IN (SELECT decision FROM published WHERE standard = $1) DESC, created DESC LIMIT 1"""
    rows = con.execute(query, [standard]).fetchall()
    return msgspec.json.decode(rows[0][0], type=Decision) if rows else None


def save_published(con: Connection, decision: Decision, digest: str, since: datetime) -> None:
    save_decision(con, decision, since)
    row = [decision.standard, decision.id, digest, stored_time(since)]
    con.execute("INSERT OR REPLACE INTO published VALUES (?, ?, ?, ?)", row)


def is_published(con: Connection, standard: str, digest: str, since: datetime) -> bool:
    query = "SELECT 1 FROM published WHERE standard = ? AND digest = ? AND since = ?"
    return bool(con.execute(query, [standard, digest, stored_time(since)]).fetchall())
