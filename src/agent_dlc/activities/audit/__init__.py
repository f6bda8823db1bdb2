"""The audit: each scorer against sessions whose right verdict is known.

Its result is never stored. Release audits anew, so a changed check cannot lean on an old audit.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import get_args

import msgspec

from agent_dlc.activities.audit.blind_spots import hidden_credentials, idle_passes, shared_mistakes, unseen_tools
from agent_dlc.activities.audit.mutants import mutants_of
from agent_dlc.activities.calibrate.standing import Standing, standings
from agent_dlc.activities.cases import Case, read_cases
from agent_dlc.activities.evaluate.recorded import no_sessions
from agent_dlc.activities.exits import Exit
from agent_dlc.checks import Scorer, Scorers, Status, Verdict
from agent_dlc.checks.judged.base import Judged, Panel
from agent_dlc.standard import load_standard
from agent_dlc.store import Workspace
from agent_dlc.store.tools import tool_names
from agent_dlc.traces import Session, Unreadable, read_paths

__all__ = ["Audit", "ScorerAudit", "audit", "audit_scorers"]

log = logging.getLogger(__name__)

LABELS = ("pass", "fail")
SEEDS = 5
"""How many cases of each kind are mutated, for each scorer."""

Scored = list[tuple[Case, dict[str, Verdict]]]


class Survivor(msgspec.Struct):
    """A mutant that the scorer got wrong."""

    case: str
    edit: str
    expected: str
    got: Status
    reason: str


class ScorerAudit(msgspec.Struct):
    passed: bool
    """Decided by the team's own cases alone."""
    blocking: bool
    cases: dict[str, int]
    """How many cases expect a pass, and how many a failure."""
    problems: list[str]
    confusion: dict[str, dict[str, int]]
    """For each label, how many cases got each verdict."""
    mutants: int = 0
    survivors: list[Survivor] = []


class Audit(msgspec.Struct):
    standard: str
    passed: bool
    """Whether every scorer that can block has passed."""
    criteria: dict[str, ScorerAudit]
    warnings: list[str] = []
    calibrations: dict[str, Standing] = {}
    """The judged criteria, which have a calibration in place of an audit."""

    @property
    def exit_code(self) -> Exit:
        return Exit.MET if self.passed else Exit.NOT_MET


def audit(
    folder: Path, runs: Sequence[Path] = (), workspace: Workspace | None = None, judges: Panel | None = None
) -> Audit:
    """With mutants and warnings. `runs` and the workspace show which tools the agent really calls."""
    scorers = Scorers.of(load_standard(folder), judges)
    in_runs = _tools_in_use(runs, workspace)
    scored = _score(scorers)
    result = _result(scorers, scored)
    result.calibrations = standings(scorers)
    for scorer in scorers.all:
        if standing := result.calibrations.get(scorer.id):
            result.passed &= standing.state == "calibrated" or not scorer.criterion.blocking
            if any(scorer.id in case.expect for case, _ in scored):
                result.warnings.append(f"{scorer.id}: a judge is not tested on audit/; move its cases to labels/")
        else:
            _mutate(scorer, scored, result.criteria[scorer.id])
            own = [(case, verdicts[scorer.id]) for case, verdicts in scored if scorer.id in verdicts]
            result.warnings += [*idle_passes(scorer, own), *hidden_credentials(scorer, own)]
    result.warnings += unseen_tools(scorers, _tools(case.session for case, _ in scored), in_runs)
    result.warnings += (warning for case, verdicts in scored for warning in shared_mistakes(case, verdicts))
    return result


def audit_scorers(scorers: Scorers) -> Audit:
    """Only what decides whether a scorer with no judge may block."""
    return _result(scorers, _score(scorers))


def _audited(scorers: Scorers) -> list[Scorer]:
    return [scorer for scorer in scorers.all if not isinstance(scorer.check, Judged)]


def _score(scorers: Scorers) -> Scored:
    audited = _audited(scorers)
    return [
        (case, {each.id: each.verdict(case.session, case.example) for each in audited if each.id in case.expect})
        for case in read_cases(scorers.standard)
    ]


def _result(scorers: Scorers, scored: Scored) -> Audit:
    results = {scorer.id: _audit(scorer, scored) for scorer in _audited(scorers)}
    return Audit(scorers.standard.name, all(result.passed for result in results.values() if result.blocking), results)


def _audit(scorer: Scorer, scored: Scored) -> ScorerAudit:
    confusion = {label: dict.fromkeys(get_args(Status), 0) for label in LABELS}
    problems = []
    for case, verdicts in scored:
        if expected := case.expect.get(scorer.id):
            verdict = verdicts[scorer.id]
            confusion[expected][verdict.status] += 1
            if verdict.status != expected:
                why = f" ({verdict.reason})" if verdict.reason else ""
                problems.append(f"{case.where}: expected {expected}, got {verdict.status}{why}")
    counts = {label: sum(row.values()) for label, row in confusion.items()}
    problems += [f"no case in audit/ that should {kind}" for kind, count in counts.items() if not count]
    return ScorerAudit(not problems, scorer.criterion.blocking, counts, problems, confusion)


def _mutate(scorer: Scorer, scored: Scored, result: ScorerAudit) -> None:
    for label in LABELS:
        # The mutants of a case that it got wrong would only repeat that mistake.
        right = [case for case, got in scored if case.expect.get(scorer.id) == label == got[scorer.id].status]
        for case in right[:SEEDS]:
            for mutant in mutants_of(scorer, case):
                result.mutants += 1
                got = scorer.verdict(mutant.session, case.example)
                if got.status != mutant.expect:
                    result.survivors.append(Survivor(case.where, mutant.edit, mutant.expect, got.status, got.reason))


def _tools_in_use(runs: Sequence[Path], workspace: Workspace | None) -> set[str]:
    unreadable: list[str] = []
    paths = {path.resolve(): path for path in runs}.values()
    names = {name for path in paths for name in _tools(_sessions_in(path, unreadable))}
    if unreadable:
        log.warning("%d records could not be read, such as %s", len(unreadable), unreadable[0])
    if workspace and workspace.database.exists():
        with workspace.read() as con:
            names |= tool_names(con)
    return names


def _sessions_in(path: Path, unreadable: list[str]) -> Iterator[Session]:
    found, before = False, len(unreadable)
    for item in read_paths([path]):
        if isinstance(item, Unreadable):
            unreadable.append(str(item))
        else:
            found = True
            yield item
    if not found:
        raise no_sessions(path, unreadable[before:])


def _tools(sessions: Iterable[Session]) -> set[str]:
    return {step.name for session in sessions for _, step in session.of_kind("tool") if step.name}
