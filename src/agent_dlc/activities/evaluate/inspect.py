"""Inspect: from an evaluation's failures, to the runs of one example, to one session."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from agent_dlc.activities.evaluate.grid import fails, passes
from agent_dlc.checks import Scorer, Verdict
from agent_dlc.checks.base import Status
from agent_dlc.checks.evidence import broke_off
from agent_dlc.checks.registry import read_check
from agent_dlc.errors import InputError
from agent_dlc.files.documents import Document
from agent_dlc.files.schema import did_you_mean
from agent_dlc.runtime.project import Project
from agent_dlc.standard import Criterion, Terms
from agent_dlc.standard.schema import Axis, Tier
from agent_dlc.store.evaluations import Evaluation, Run, named_evaluation, runs_with_records
from agent_dlc.store.versions import terms_of
from agent_dlc.traces import Session

# Whether the agent chose the wrong calls or a tool returned an error. The two need different fixes.

Cause = Literal["wrong_choice", "tool_failed", "broke_off"]

_OF_STEPS = {"forbid", "require", "every", "at_most", "before"}
"""Checks that can be scored again from the stored terms alone."""


def cause_of(criterion: Criterion, verdict: Verdict, session: Session) -> Cause | None:
    """None where the failure is not about calls, or its cause cannot be told."""
    if broke_off(session) and not verdict.steps:
        return "broke_off"
    at_calls = any(step.kind == "tool" for index, step in enumerate(session.steps) if index in verdict.steps)
    required = criterion.check.get("require")
    demands_call = "trajectory" in criterion.check or (required and not {"user", "assistant"} & set(required))
    if verdict.status != "fail" or not (at_calls or demands_call):
        return None
    if not any(step.failed for step in session.steps):
        return "wrong_choice"
    return _had_the_tools_worked(criterion, session) if _OF_STEPS & criterion.check.keys() else None


def _had_the_tools_worked(criterion: Criterion, session: Session) -> Cause | None:
    """Scores the session as if every tool had succeeded.

    A step's status alone cannot tell the cause: a forbidden call that also returned an error is still a wrong choice.
    """
    try:
        scorer = Scorer(criterion, read_check(Document(Path(), criterion.check), Path()))
    except InputError:
        return None
    if scorer.verdict(session, None).status != "fail":
        return None
    without_errors = [replace(step, status="ok", result=None) if step.failed else step for step in session.steps]
    causes: dict[str, Cause] = {"pass": "tool_failed", "fail": "wrong_choice"}
    return causes.get(scorer.verdict(replace(session, steps=without_errors), None).status)


@dataclass(frozen=True)
class RunFilter:
    example: str | None = None
    trial: int | None = None
    session: str | None = None
    criterion: str | None = None
    output_passed: bool = False
    """Only runs whose output passed and whose behavior failed."""


class Problem(msgspec.Struct):
    criterion: str
    status: Status
    reason: str
    steps: tuple[int, ...]
    cause: Cause | None
    score: float | None = None
    details: dict[str, Any] | None = None


class InspectedRun(msgspec.Struct):
    session: str
    example: str | None
    trial: int | None
    intent: str
    output: Status
    behavior: Status
    problems: list[Problem]
    path: list[str]
    """The tools that it called, in order."""
    tool_errors: list[str]
    """Those that returned an error, whether or not a criterion minds."""


class CriterionSummary(msgspec.Struct):
    says: str
    tier: Tier
    axis: Axis


class Inspection(msgspec.Struct):
    evaluation: str
    standard: str
    view: Literal["failures", "example", "session"]
    selection: RunFilter
    total: int
    """How many runs the evaluation has."""
    output_passed_behavior_failed: int
    criteria: dict[str, CriterionSummary]
    runs: list[InspectedRun]
    """Those with a problem or, for an example or a session, all of them."""
    session: Session | None


def inspect(project: Project, name: str, selection: RunFilter) -> Inspection:
    with project.workspace.read() as con:
        evaluation = named_evaluation(con, name)
        terms, runs = terms_of(con, evaluation.versions.standard), runs_with_records(con, evaluation.id)
    _known("criterion", selection.criterion, evaluation.axes)
    criteria = [one for one in terms.criteria if selection.criterion in (None, one.id)]
    axes = _blocking(terms, evaluation, "output"), _blocking(terms, evaluation, "behavior")
    hidden = {id(run) for run in runs if passes(run, axes[0]) and fails(run, axes[1])}
    chosen = [run for run in _selected(runs, selection) if id(run) in hidden or not selection.output_passed]
    inspected = [_inspected(run, criteria, *axes) for run in chosen]
    named = selection.example is not None or selection.session is not None
    single = named and len(chosen) == 1
    return Inspection(
        evaluation=evaluation.id,
        standard=evaluation.standard,
        view="session" if single else "example" if named and chosen else "failures",
        selection=selection,
        total=len(runs),
        output_passed_behavior_failed=len(hidden),
        criteria={one.id: CriterionSummary(one.says, one.tier, evaluation.axes[one.id]) for one in criteria},
        runs=[run for run in inspected if named or run.problems],
        session=Session.from_json(chosen[0].record) if single else None,
    )


def _selected(runs: Sequence[Run], selection: RunFilter) -> list[Run]:
    chosen = list(runs)
    if selection.example is not None:
        _known("example", selection.example, {run.example for run in runs if run.example is not None})
        chosen = sorted((run for run in chosen if run.example == selection.example), key=lambda run: run.trial or 0)
    if (start := selection.session) is not None:
        starting = [run for run in chosen if run.session.startswith(start)]
        chosen = [run for run in starting if run.session == start] or starting
        if (found := len({run.session for run in chosen})) != 1:
            raise InputError(f"{'several sessions start' if found else 'no session here starts'} with {start!r}")
    if selection.trial is not None:
        trials = sorted({run.trial for run in chosen if run.trial is not None})
        if selection.trial not in trials:
            known = f"the trials are {', '.join(map(str, trials))}" if trials else "these runs name none; use --session"
            raise InputError(f"no trial {selection.trial}: {known}")
        chosen = [run for run in chosen if run.trial == selection.trial]
    return chosen


def _known(kind: str, name: str | None, names: Collection[str]) -> None:
    if name is not None and name not in names:
        hint = did_you_mean(name, sorted(names)) if names else "its runs name none, so use --session"
        raise InputError(f"this evaluation has no {kind} {name!r}; {hint}")


def _blocking(terms: Terms, evaluation: Evaluation, axis: Axis) -> list[str]:
    return [one.id for one in terms.criteria if one.blocking and evaluation.axes[one.id] == axis]


def _inspected(run: Run, criteria: Iterable[Criterion], output: list[str], behavior: list[str]) -> InspectedRun:
    session = Session.from_json(run.record)
    calls = [step for _, step in session.of_kind("tool")]
    problems = [
        Problem(
            one.id,
            verdict.status,
            verdict.reason,
            verdict.steps,
            cause_of(one, verdict, session),
            verdict.score,
            verdict.details,
        )
        for one in criteria
        if (verdict := run.verdicts[one.id]).status in ("fail", "error")
    ]
    return InspectedRun(
        *(run.session, run.example, run.trial, run.intent, _status(run, output), _status(run, behavior), problems),
        path=[step.name or "?" for step in calls],
        tool_errors=[step.name or "?" for step in calls if step.failed],
    )


def _status(run: Run, criteria: Collection[str]) -> Status:
    return "na" if not criteria else "fail" if fails(run, criteria) else "pass" if passes(run, criteria) else "error"
