"""Release: decide, intent by intent, on one evaluation, and record the decision."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from agent_dlc.activities.build import fingerprint
from agent_dlc.activities.define import unapproved_data
from agent_dlc.activities.evaluate import RECORDED, engine_version
from agent_dlc.activities.evaluate.grid import Grid, exit_of, grid_of
from agent_dlc.activities.exits import Exit
from agent_dlc.activities.project import Project
from agent_dlc.activities.release.goalposts import eased_after_failing, moved_goalposts
from agent_dlc.activities.release.manifest import released_manifest, write_manifest
from agent_dlc.activities.release.obstacles import obstacles
from agent_dlc.activities.release.table import decide
from agent_dlc.checks import Scorers
from agent_dlc.errors import InputError
from agent_dlc.hashing import content_hash
from agent_dlc.standard import Terms
from agent_dlc.store import Connection
from agent_dlc.store.builds import builds
from agent_dlc.store.decisions import Attempt, Decision, save_decision
from agent_dlc.store.evaluations import Evaluation, Run, evaluations, find_evaluation, latest_evaluation, runs_of
from agent_dlc.store.standards import terms_of
from agent_dlc.store.stops import with_stops

__all__ = ["Decided", "Decision", "Grounds", "decide_and_record", "decision_of"]

_RESULTS = {Exit.MET: "met", Exit.NOT_MET: "not met", Exit.COULD_NOT_TELL: "inconclusive"}


class Grounds(msgspec.Struct):
    """What a decision rests on that only the workspace and the project know."""

    agent: str
    """The agent's version at the time of the decision."""
    moved_goalposts: list[str] = []
    attempts: list[Attempt] = []
    notes: list[str] = []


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
    """Default: the standard's latest evaluation."""
    scorers = project.scorers(folder)
    name = scorers.standard.name
    with project.workspace.read() as con:
        chosen = latest_evaluation(con, name) if evaluation is None else find_evaluation(con, evaluation)
        if chosen is None:
            raise InputError(f"this workspace has no evaluation of {name}: run `dlc evaluate {folder}` first")
        if chosen.standard != name:
            raise InputError(f"evaluation {chosen.id} is of the standard {chosen.standard}, not {name}")
        terms, runs = terms_of(con, chosen.versions.standard), runs_of(con, chosen.id)
        moved = list(moved_goalposts(con, terms, chosen, runs))
        eased = [] if moved else list(eased_after_failing(con, terms, chosen))
        stored = evaluations(con, name)
        position = [other.id for other in stored].index(chosen.id)
        attempts = list(_attempts(con, terms, chosen, stored[:position]))
        passed_over = [
            f"a later evaluation of the same versions, {later.evaluation}, did not meet the standard"
            for later in _attempts(con, terms, chosen, stored[position + 1 :])
            if later.result == _RESULTS[Exit.NOT_MET]
        ]
        built = [build.version for build in builds(con)]
    grounds = Grounds(_current_agent(project, chosen, built), moved, attempts, [*eased, *passed_over])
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
    doubts = [*obstacles(scorers, evaluation, grounds.agent), *grounds.moved_goalposts]
    outcome, reasons, intents = decide(terms, evaluation, grid, doubts)
    return Decision(
        id=content_hash([evaluation.id, outcome, intents])[:12],
        decision=outcome,
        standard=terms.name,
        evaluation=evaluation.id,
        versions=evaluation.versions,
        reasons=reasons,
        intents=intents,
        attempts=grounds.attempts,
        notes=[*grounds.notes, *_notes(terms, evaluation, grid), *unapproved_data(scorers)],
    )


def _current_agent(project: Project, chosen: Evaluation, built: list[str]) -> str:
    if chosen.versions.agent not in built:
        return chosen.versions.agent  # Runs recorded elsewhere name an agent that we cannot fingerprint.
    return fingerprint(project).version if project.config.agent or project.config.parts else built[-1]


def _attempts(con: Connection, terms: Terms, chosen: Evaluation, others: Sequence[Evaluation]) -> Iterator[Attempt]:
    """Running again until it passes, or picking the run that passed, is visible in the decision."""
    for other in others:
        old, new = other.versions, chosen.versions
        same_agent = old.agent == new.agent or (old.agent.startswith(RECORDED) and new.agent.startswith(RECORDED))
        if same_agent and (old.standard, old.test_set, old.scorers) == (new.standard, new.test_set, new.scorers):
            grid = grid_of(terms, other, runs_of(con, other.id))
            yield Attempt(other.id, grid.runs, _RESULTS[exit_of(terms, other, grid)])


def _notes(terms: Terms, evaluation: Evaluation, grid: Grid) -> Iterator[str]:
    for name, intent in grid.intents.items():
        if intent.runs and not any(intent.criteria[one.id].scored for one in terms.criteria if one.blocking):
            yield f"no hard constraint or gate applies to the intent {name}, so nothing tested it"
    if grid.always_failing:
        yield f"examples that fail every run: {', '.join(grid.always_failing)}"
    if evaluation.engine != engine_version():
        yield "another release of agent-dlc scored these runs"
