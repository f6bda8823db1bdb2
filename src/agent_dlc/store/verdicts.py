"""A verdict as the columns that both tables of verdicts have."""

from typing import Any

import msgspec

from agent_dlc.checks import Status, Verdict

VERDICT = "status, reason, steps, score, details, exercised, cause"


def verdict_row(verdict: Verdict) -> tuple[Any, ...]:
    details = None if verdict.details is None else msgspec.json.encode(verdict.details).decode()
    return verdict.status, verdict.reason, list(verdict.steps), verdict.score, details, verdict.exercised, verdict.cause


def verdict_from(
    status: Status,
    reason: str,
    steps: list[int],
    score: float | None,
    details: str | None,
    exercised: bool | None,
    cause: str,
) -> Verdict:
    evidence = None if details is None else msgspec.json.decode(details)
    return Verdict(status, reason, tuple(steps), score, evidence, exercised is not False, cause)
