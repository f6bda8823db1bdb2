"""Release: decide, intent by intent, on one evaluation, and record the decision.

`decide_and_record` is here. The other modules:

- preconditions: why an evaluation cannot be released, whatever its pass rates
- table: the decision rules
- manifest: the decision as a traffic router reads it
- rollouts: stops a limited rollout that does badly in production
- bundle: exports a decision with its evidence, and verifies it
- publishing: moves a release through the object store to a host
"""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from agent_dlc.activities.define import unapproved_data
from agent_dlc.activities.evaluate import RECORDED, engine_version
from agent_dlc.activities.evaluate.grid import Grid, exit_of, grid_of
from agent_dlc.activities.evaluate.runs import outdated, scored_again
from agent_dlc.activities.release.manifest import released_manifest, write_manifest
from agent_dlc.activities.release.preconditions import (
    agent_now,
    earlier_failures,
    failure_before,
    other_agent,
    relaxed_after_failing,
    relaxed_criteria,
    staleness,
    unmet_preconditions,
)
from agent_dlc.activities.release.table import decide
from agent_dlc.checks import Scorers
from agent_dlc.checks.expectations import unread_expectations
from agent_dlc.errors import InputError
from agent_dlc.runtime.exit_codes import Exit
from agent_dlc.runtime.hashing import content_hash
from agent_dlc.runtime.project import Project
from agent_dlc.standard import Standard, Terms
from agent_dlc.standard.examples import ignored_files
from agent_dlc.store import Connection
from agent_dlc.store.decisions import Attempt, Decision, NotTested, save_decision, with_stops
from agent_dlc.store.evaluations import (
    Evaluation,
    Run,
    evaluations,
    find_evaluation,
    latest_evaluation,
    runs_of,
    sessions_of,
)
from agent_dlc.store.retention import GONE
from agent_dlc.store.reviews import active_reviews, promotions
from agent_dlc.store.versions import terms_of

__all__ = ["Decided", "Decision", "Grounds", "decide_and_record", "decision_of", "up_to_date"]

_RESULTS = {Exit.MET: "met", Exit.NOT_MET: "not met", Exit.COULD_NOT_TELL: "inconclusive"}


class Grounds(msgspec.Struct):
    """What a decision rests on that only the workspace and the project know."""

    agent: str
    """The agent's version at the time of the decision."""
    relaxed_criteria: list[str] = msgspec.field(default_factory=list, name="moved_goalposts")
    attempts: list[Attempt] = []
    notes: list[str] = []
    other_agent: list[str] = []
    """Why recorded runs may not be of that agent."""
    hard_failures: list[str] = []
    """In other evaluations of the same agent."""


@dataclass(frozen=True)
class Decided:
    """A decision, with all that it was made from. `terms` are those that the evaluation ran under."""

    scorers: Scorers
    terms: Terms
    evaluation: Evaluation
    runs: list[Run]
    grounds: Grounds
    decision: Decision


def decide_and_record(project: Project, folder: Path, evaluation: str | None = None) -> Decided:
    """Decides on `evaluation`, by default the standard's latest, and stores the decision."""
    scorers = project.scorers(folder)
    name = scorers.standard.name
    with project.workspace.read() as con:
        chosen = latest_evaluation(con, name) if evaluation is None else find_evaluation(con, evaluation)
        if chosen is None:
            raise InputError(f"this workspace has no evaluation of {name}: run `dlc evaluate {folder}` first")
        if chosen.standard != name:
            raise InputError(f"evaluation {chosen.id} is of the standard {chosen.standard}, not {name}")
        terms, corrected = terms_of(con, chosen.versions.standard), outdated(scorers, chosen)
        other = list(other_agent(con, project, chosen))
        chosen, runs = up_to_date(con, scorers, chosen)
        moved = list(relaxed_criteria(con, terms, chosen, runs))
        eased = [] if moved else list(relaxed_after_failing(con, terms, chosen))
        stored = evaluations(con, name)
        position = [other.id for other in stored].index(chosen.id)
        attempts = list(_attempts(con, scorers, terms, chosen, stored[:position]))
        passed_over = [
            f"a later evaluation of the same versions, {later.evaluation}, did not meet the standard"
            for later in _attempts(con, scorers, terms, chosen, stored[position + 1 :])
            if later.result == _RESULTS[Exit.NOT_MET]
        ]
        notes = [*eased, *passed_over, *failure_before(con, chosen), *_not_promoted(con, scorers.standard)]
        notes += ignored_files(scorers.standard.folder)
        if again := sorted({*corrected} - {*outdated(scorers, chosen)}):
            notes.append(
                f"the runs were scored again, as the check of {', '.join(again)} has been corrected. "
                f"`dlc evaluate {folder} --rescore {chosen.id}` stores the new verdicts"
            )
        failures = list(earlier_failures(con, scorers, chosen, runs))
        grounds = Grounds(agent_now(con, project, chosen), moved, attempts, notes, other, failures)
    decision = decision_of(scorers, terms, chosen, runs, grounds)
    with project.workspace.write() as con:
        save_decision(con, decision)
        if decision.ships:
            write_manifest(released_manifest(project.workspace, name), terms, with_stops(con, decision))
    return Decided(scorers, terms, chosen, runs, grounds, decision)


def decision_of(
    scorers: Scorers, terms: Terms, evaluation: Evaluation, runs: Sequence[Run], grounds: Grounds
) -> Decision:
    """Needs no workspace, so that a bundle can be decided again."""
    grid = grid_of(terms, evaluation, runs)
    doubts = [*unmet_preconditions(scorers, evaluation, grounds.agent), *grounds.other_agent, *grounds.relaxed_criteria]
    outcome, reasons, intents = decide(terms, evaluation, grid, doubts, grounds.hard_failures)
    return Decision(
        id=content_hash([evaluation.id, outcome, intents])[:12],
        decision=outcome,
        standard=terms.name,
        evaluation=evaluation.id,
        versions=evaluation.versions,
        reasons=reasons,
        intents=intents,
        attempts=grounds.attempts,
        not_tested=_not_tested(scorers, terms, grid),
        notes=[*grounds.notes, *_notes(terms, evaluation, runs, grid), *unapproved_data(scorers)],
    )


def up_to_date(con: Connection, scorers: Scorers, evaluation: Evaluation) -> tuple[Evaluation, list[Run]]:
    """An evaluation and its runs, scored again if a check has been corrected since, and they are still there."""
    runs = runs_of(con, evaluation.id)
    corrected = outdated(scorers, evaluation) or not evaluation.revisions
    if not corrected or any(staleness(scorers, evaluation, evaluation.versions.agent)):
        return evaluation, runs
    sessions = sessions_of(con, evaluation.id)
    if any(session.fault == GONE for session in sessions):
        return evaluation, runs
    return scored_again(scorers, evaluation, runs, sessions)


def _attempts(
    con: Connection, scorers: Scorers, terms: Terms, chosen: Evaluation, others: Sequence[Evaluation]
) -> Iterator[Attempt]:
    """Other evaluations of the same versions. The decision lists them, so that retrying until a pass is visible."""
    for other in others:
        old, new = other.versions, chosen.versions
        same_agent = old.agent == new.agent or (old.agent.startswith(RECORDED) and new.agent.startswith(RECORDED))
        same_scorers = old.scorers == new.scorers or {old.scorers, new.scorers} <= {*scorers.versions}
        if same_agent and same_scorers and (old.standard, old.test_set) == (new.standard, new.test_set):
            grid = grid_of(terms, other, runs_of(con, other.id))
            yield Attempt(other.id, grid.runs, _RESULTS[exit_of(terms, other, grid)])


def _not_promoted(con: Connection, standard: Standard) -> Iterator[str]:
    folder = shlex.quote(str(standard.folder))
    promoted = {one.review for one in promotions(con, standard.name)}
    for review in active_reviews(con, standard.name):
        if review.action == "confirm" and review.number not in promoted:
            yield f"the confirmed finding {review.finding} is not a regression case yet: run `dlc feedback {folder}`"


def _not_tested(scorers: Scorers, terms: Terms, grid: Grid) -> NotTested:
    hard = [one.id for one in terms.criteria if one.tier == "hard" and not grid.criteria[one.id].exercised.scored]
    return NotTested(hard, list(dict.fromkeys(unread.key for unread in unread_expectations(scorers))))


def _notes(terms: Terms, evaluation: Evaluation, runs: Sequence[Run], grid: Grid) -> Iterator[str]:
    if grid.outside_test_set:
        yield f"{grid.outside_test_set} runs are not of the test set: hard constraints count them, and gates do not"
    if unseen := sum(run.caveat == "no_input" for run in runs):
        yield f"{unseen} runs do not show what the user asked, so only their `example` ties them to the test set"
    for name, case in evaluation.cases.items():
        for origin in (origin for origin in case.criteria if not terms.criterion(origin)):
            yield (
                f"the regression case {name} came from {origin}, which the standard lacks, so it must pass "
                "every hard constraint and gate: set its `origin.criterion`"
            )
    gates = [one.id for one in terms.criteria if one.tier == "gate"]
    for name, intent in grid.intents.items():
        if gates and intent.runs and not any(intent.criteria[gate].exercised.scored for gate in gates):
            yield f"no gate was exercised in the intent {name}, so nothing shows that its answers are right"
    if grid.always_failing:
        yield f"examples that fail every run: {', '.join(grid.always_failing)}"
    if evaluation.engine != engine_version():
        yield "another release of agent-dlc scored these runs"
