"""Runs that were made earlier: those in files, and those of a stored evaluation."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from agent_dlc.activities.evaluate.outcomes import Join
from agent_dlc.activities.evaluate.runs import score_run
from agent_dlc.activities.evaluate.users import starts_at_failure
from agent_dlc.checks import Scorers
from agent_dlc.errors import InputError
from agent_dlc.runtime.workers import WorkerContext, Workers
from agent_dlc.standard import Example, Standard
from agent_dlc.store import Workspace
from agent_dlc.store.evaluations import Evaluation, Run, find_evaluation, latest_evaluation, sessions_of
from agent_dlc.traces import Fragment, Session, Unreadable, assemble, trace_files
from agent_dlc.traces.paths import contents, no_sessions, packed_files
from agent_dlc.traces.records import Packed, size_of

log = logging.getLogger(__name__)


def stored_sessions(workspace: Workspace, standard: Standard, name: str) -> tuple[Evaluation, list[Session]]:
    with workspace.read() as con:
        evaluation = latest_evaluation(con, standard.name) if name == "latest" else find_evaluation(con, name)
        if evaluation is None:
            raise InputError(f"this workspace has no evaluation of {standard.name} to score again")
        sessions = sessions_of(con, evaluation.id)
    if not evaluation.live:
        return evaluation, sessions
    current = [session for session in sessions if _answers(session, standard.examples.get(session.example or ""))]
    if not current:
        raise InputError(f"no run of evaluation {evaluation.id} is of an example that {standard.name} has now")
    if len(current) < len(sessions):
        log.warning("left out %d runs whose example has been changed or removed", len(sessions) - len(current))
    return evaluation, current


def _answers(session: Session, example: Example | None) -> bool:
    """Whether the agent was asked what the example asks now. A run that broke off has only the first turns."""
    if example is None or session.user != example.user:
        return False
    asked = tuple(step.text for _, step in session.of_kind("user"))
    if example.history is not None or session.given:
        start = example.turns_in_history + 1
        versions = (session.simulation and session.simulation.version, example.simulate and example.simulate.version)
        if versions[0] != versions[1]:
            return False
        if starts_at_failure(example, session):
            return (
                session.steps[: session.given] == example.history_steps and asked[:start] == example.user_turns[:start]
            )
        turns = example.user_turns[: len(asked)] if session.ended_by else example.user_turns
        return not session.given and asked[: len(turns)] == turns
    if example.simulate or session.simulation:
        played = session.simulation and session.simulation.version
        same_user = example.simulate is not None and played == example.simulate.version
        return (same_user and asked[:1] == example.user_turns) or (not asked and bool(session.ended_by))
    return asked == (example.user_turns[: len(asked)] if session.ended_by else example.user_turns)


@dataclass
class ScoredRuns:
    runs: list[Run] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    agents: set[str | None] = field(default_factory=set)
    """The agent versions that the runs name."""
    fragments: list[Fragment] = field(default_factory=list)

    @classmethod
    def of(cls, scorers: Scorers, join: Join, items: Iterable[Session | Fragment | Unreadable]) -> "ScoredRuns":
        scored = cls()
        for item in items:
            if isinstance(item, Session):
                scored.agents.add(item.agent_version)
                scored.runs.append(score_run(scorers, join(item)))
            elif isinstance(item, Fragment):
                scored.fragments.append(item)
            else:
                scored.unreadable.append(str(item))
        return scored

    def add(self, other: "ScoredRuns") -> None:
        self.runs += other.runs
        self.unreadable += other.unreadable
        self.agents |= other.agents
        self.fragments += other.fragments


def score_recorded(workers: Workers, paths: Sequence[Path], join: Join) -> ScoredRuns:
    scored, context = ScoredRuns(), workers.context
    for path in {path.resolve(): path for path in paths}.values():
        if path.is_dir() and context.scorers.standard.folder.resolve().is_relative_to(path.resolve()):
            raise InputError(
                f"{path} holds the standard, whose audit cases would be taken for the agent's runs: name the runs' own "
                "file or folder"
            )
        found = ScoredRuns()
        for part in workers.map(partial(_score, join), packed_files(trace_files([path])), size_of):
            found.add(part)
        fragments, found.fragments = found.fragments, []
        found.add(ScoredRuns.of(context.scorers, join, assemble(fragments, context.config.traces)))
        if not found.runs:
            raise no_sessions(path, found.unreadable)
        scored.add(found)
    return scored


def _score(join: Join, context: WorkerContext, packed: Packed) -> ScoredRuns:
    return ScoredRuns.of(context.scorers, join, contents([packed]))
