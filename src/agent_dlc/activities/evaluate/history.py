"""History: the lineage of agent versions, with the evaluations and decisions of each."""

from bisect import bisect_right
from datetime import datetime

import msgspec

from agent_dlc.activities.evaluate.grid import exit_of, grid_of
from agent_dlc.runtime.exit_codes import Exit
from agent_dlc.runtime.project import Project
from agent_dlc.store import Connection
from agent_dlc.store.decisions import Outcome, decisions
from agent_dlc.store.evaluations import Evaluation, Versions, build_times, evaluation_times, evaluations, runs_of
from agent_dlc.store.versions import builds, terms_of

_RESULTS = {Exit.MET: "met", Exit.NOT_MET: "not met", Exit.COULD_NOT_TELL: "inconclusive"}


class Evaluated(msgspec.Struct):
    evaluation: str
    standard: str
    versions: Versions
    created: datetime
    filtered: bool
    runs: int
    output: float | None
    """The axis's pass rate. None if it has no blocking criterion."""
    behavior: float | None
    result: str
    decisions: list[Outcome]
    """Oldest first."""


class AgentVersion(msgspec.Struct):
    version: str
    created: datetime
    built: bool
    """False for an agent that is known only from its recorded runs."""
    commit: str | None = None
    parent: str | None = None
    changed: dict[str, list[str]] = {}
    evaluations: list[Evaluated] = []


class AgentHistory(msgspec.Struct):
    versions: list[AgentVersion]
    """Oldest first. A version that came back appears again."""


def history(project: Project) -> AgentHistory:
    with project.workspace.read() as con:
        versions = [
            AgentVersion(build.version, created, True, build.commit, build.parent, build.changed)
            for build, created in zip(builds(con), build_times(con), strict=True)
        ]
        times, decided = evaluation_times(con), decisions(con)
        for evaluation in evaluations(con):
            outcomes = [one.decision for one in decided if one.evaluation == evaluation.id]
            evaluated = _evaluated(con, evaluation, times[evaluation.id], outcomes)
            _owner(versions, evaluated).evaluations.append(evaluated)
    return AgentHistory(sorted(versions, key=lambda version: version.created))


def _owner(versions: list[AgentVersion], evaluated: Evaluated) -> AgentVersion:
    """The version's last appearance before the evaluation. One that was never built is added."""
    same = [one for one in versions if one.version == evaluated.versions.agent]
    if not same:
        versions.append(AgentVersion(evaluated.versions.agent, evaluated.created, built=False))
        return versions[-1]
    return same[max(0, bisect_right(same, evaluated.created, key=lambda one: one.created) - 1)]


def _evaluated(con: Connection, evaluation: Evaluation, created: datetime, outcomes: list[Outcome]) -> Evaluated:
    terms = terms_of(con, evaluation.versions.standard)
    grid = grid_of(terms, evaluation, runs_of(con, evaluation.id))
    judged = {evaluation.axes[one.id] for one in terms.criteria if one.blocking}
    return Evaluated(
        evaluation=evaluation.id,
        standard=evaluation.standard,
        versions=evaluation.versions,
        created=created,
        filtered=evaluation.filtered,
        runs=grid.runs,
        output=grid.output.rate if "output" in judged else None,
        behavior=grid.behavior.rate if "behavior" in judged else None,
        result=_RESULTS[exit_of(terms, evaluation, grid)],
        decisions=outcomes,
    )
