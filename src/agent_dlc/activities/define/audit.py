"""Audit: test each deterministic scorer on sessions whose right verdict is known, and on mutants of them.

The result is never stored. Release audits again, so a changed check cannot rely on an old audit.
"""

import difflib
import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import msgspec
from msgspec.structs import replace

from agent_dlc.activities.define.calibration_status import CalibrationStatus, calibration_statuses
from agent_dlc.activities.define.cases import AuditCase, read_cases
from agent_dlc.checks import Scorer, Scorers, Status, Verdict
from agent_dlc.checks.evidence import broke_off
from agent_dlc.checks.judged.base import Judged, JudgeRegistry
from agent_dlc.checks.judged.retrieval import Retrieval
from agent_dlc.checks.names import last_part, matches_name
from agent_dlc.checks.patterns import patterns_in
from agent_dlc.runtime.exit_codes import Exit
from agent_dlc.standard import load_standard
from agent_dlc.traces import Session, Unreadable, read_paths
from agent_dlc.traces.paths import no_sessions
from agent_dlc.traces.secrets import scrubbed_json
from agent_dlc.traces.session import Evidence, Step

if TYPE_CHECKING:
    from agent_dlc.store import Workspace

log = logging.getLogger(__name__)


_TYPO_SIMILARITY = 0.85
"""How similar two names must be for one to look like a typo of the other."""
LABELS = ("pass", "fail")
SEEDS = 5
"""How many cases of each kind are mutated, for each scorer."""


@dataclass(frozen=True)
class Mutant:
    """An audit case, edited so that the right verdict is still known. Each check supplies its own edits."""

    edit: str
    session: Session
    expect: str
    may_be_error: bool = False


def _mutants_of(scorer: Scorer, case: AuditCase) -> Iterator[Mutant]:
    session, label = case.session, case.expect[scorer.id]
    # An edit could change whether the criterion applies, or meet evidence that is missing.
    if scorer.when or session.missing or broke_off(session):
        return
    for edit, steps in scorer.check.harmless_edits(session):
        yield Mutant(edit, replace(session, steps=steps), label)
    for edit, steps in scorer.check.harmful_edits(session, case.example) if label == "pass" else ():
        if steps:
            yield Mutant(edit, replace(session, steps=steps), "fail")
    # These suit any check: with less evidence it may be unable to tell, but it must not change its answer.
    for evidence in get_args(Evidence):
        if (steps := _steps_without(evidence, session.steps)) != session.steps:
            edit = f"removed evidence, and marked it as not captured: {evidence}"
            yield Mutant(edit, replace(session, steps=steps, missing=[evidence]), label, may_be_error=True)


def _steps_without(evidence: Evidence, steps: list[Step]) -> list[Step]:
    if evidence == "tools":
        return [step for step in steps if step.kind != "tool"]
    fields = {"args": ["args"], "results": ["result", "passages"], "text": ["text"]}[evidence]
    return [replace(step, **dict.fromkeys(fields)) for step in steps]


def unseen_tools(scorers: Scorers, in_cases: Collection[str], in_runs: Collection[str]) -> Iterator[str]:
    """Warns of tool names that no session calls.

    A rule on a misspelt tool cannot fire, and a misspelt retriever looks like an agent that never searches.
    """
    named = {
        (scorer.id, glob): None
        for scorer in scorers.all
        for part in ([scorer.check] if isinstance(scorer.check, Retrieval) else patterns_in(scorer.check))
        for glob in part.tool or ()
        if glob != "*"
    }
    retrieving = {scorer.id for scorer in scorers.all if isinstance(scorer.check, Retrieval)}
    for criterion, glob in named:
        if _fits(glob, in_runs):
            continue
        # A tool that the rule already names is not the one that was meant.
        own = tuple(other for owner, other in named if owner == criterion)
        others = [name for name in {*in_runs, *in_cases} if not matches_name(name, own)]
        if not _fits(glob, in_cases):
            hint = _nearest(glob, others, 0.7)
            so = "it may never find passages" if criterion in retrieving else "that part of the rule may never fire"
            yield f"{criterion}: no run or audit case calls {glob!r}, so {so}{hint}"
        # A typo is easily copied into the cases. Good runs never call a forbidden tool, so warn only if the runs have a
        # very similar name.
        elif hint := _nearest(glob, [name for name in others if name in in_runs], _TYPO_SIMILARITY):
            yield f"{criterion}: only audit cases call {glob!r}{hint}"


def _shared_mistakes(case: AuditCase, verdicts: Mapping[str, Verdict]) -> Iterator[str]:
    for label, given in (("fail", "pass"), ("pass", "fail")):
        wrong = [name for name, verdict in verdicts.items() if (case.expect[name], verdict.status) == (label, given)]
        if len(wrong) > 1:
            yield f"{case.where}: {' and '.join(wrong)} agree on a wrong {given}, so may share a blind spot"


def _unexercised_passes(scorer: Scorer, cases: Sequence[tuple[AuditCase, Verdict]]) -> Iterator[str]:
    """Warns if no passing case exercises the rule: a scorer that always failed would then pass the audit."""
    passes = [verdict for case, verdict in cases if case.expect[scorer.id] == verdict.status == "pass"]
    if passes and not any(verdict.exercised for verdict in passes):
        yield f"{scorer.id}: no passing case exercises it; add one that has the step that the rule is about, done right"


def _hidden_credentials(scorer: Scorer, cases: Sequence[tuple[AuditCase, Verdict]]) -> Iterator[str]:
    """Warns of cases that fail only because a credential is readable. In production spans it is scrubbed."""
    for case, verdict in cases:
        if verdict.status == "fail":
            as_read = Session.from_json(scrubbed_json(case.session.to_json()).encode())
            if as_read != case.session and scorer.verdict(as_read, case.example).status != "fail":
                yield (
                    f"{scorer.id}: {case.where} fails only while its credential is readable, which in spans it is not;"
                    " write the whole credential in the check, or match its shape"
                )


def _fits(glob: str, names: Collection[str]) -> bool:
    return any(matches_name(name, (glob,)) for name in names)


def _nearest(glob: str, names: list[str], cutoff: float) -> str:
    by_lower = {last_part(name).lower(): name for name in sorted(names)}
    close = difflib.get_close_matches(glob.lower(), by_lower, n=1, cutoff=cutoff)
    return f"; did you mean {by_lower[close[0]]!r}?" if close else ""


Scored = list[tuple[AuditCase, dict[str, Verdict]]]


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
    calibrations: dict[str, CalibrationStatus] = {}
    """The judged criteria, which have a calibration in place of an audit."""

    @property
    def exit_code(self) -> Exit:
        return Exit.MET if self.passed else Exit.NOT_MET


def audit(
    folder: Path, runs: Sequence[Path] = (), workspace: "Workspace | None" = None, judges: JudgeRegistry | None = None
) -> Audit:
    """The full audit, with mutants and warnings. `runs` and the workspace show which tools the agent really calls."""
    scorers = Scorers.of(load_standard(folder), judges)
    in_runs = _tools_in_use(runs, workspace)
    scored = _score(scorers)
    result = _result(scorers, scored)
    result.calibrations = calibration_statuses(scorers)
    for scorer in scorers.all:
        if calibration := result.calibrations.get(scorer.id):
            result.passed &= calibration.state == "calibrated" or not scorer.criterion.blocking
            if any(scorer.id in case.expect for case, _ in scored):
                result.warnings.append(f"{scorer.id}: a judge is not tested on audit/; move its cases to labels/")
        else:
            _mutate(scorer, scored, result.criteria[scorer.id])
            own = [(case, verdicts[scorer.id]) for case, verdicts in scored if scorer.id in verdicts]
            result.warnings += [*_unexercised_passes(scorer, own), *_hidden_credentials(scorer, own)]
    result.warnings += unseen_tools(scorers, _tools(case.session for case, _ in scored), in_runs)
    result.warnings += (warning for case, verdicts in scored for warning in _shared_mistakes(case, verdicts))
    return result


def audit_scorers(scorers: Scorers) -> Audit:
    """The audit without mutants or warnings: enough to say whether each deterministic scorer may block."""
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
            for mutant in _mutants_of(scorer, case):
                result.mutants += 1
                got = scorer.verdict(mutant.session, case.example)
                if got.status != mutant.expect and not (mutant.may_be_error and got.status == "error"):
                    result.survivors.append(Survivor(case.where, mutant.edit, mutant.expect, got.status, got.reason))


def _tools_in_use(runs: Sequence[Path], workspace: "Workspace | None") -> set[str]:
    unreadable: list[str] = []
    paths = {path.resolve(): path for path in runs}.values()
    names = {name for path in paths for name in _tools(_sessions_in(path, unreadable))}
    if unreadable:
        log.warning("%d records could not be read, such as %s", len(unreadable), unreadable[0])
    if workspace and workspace.database.exists():
        from agent_dlc.store.production import tool_names  # Late, so that `dlc define` does not load DuckDB.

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
