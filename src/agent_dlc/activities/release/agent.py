"""Whether an evaluation is of the agent as it stands, and what else the workspace knows against that agent."""

import re
from collections.abc import Iterator, Sequence

from agent_dlc.activities.build import current_version, fingerprint
from agent_dlc.activities.evaluate import RECORDED
from agent_dlc.activities.evaluate.runs import score_run
from agent_dlc.activities.project import Project
from agent_dlc.checks import Scorer, Scorers
from agent_dlc.store import Connection
from agent_dlc.store.builds import builds
from agent_dlc.store.evaluations import Evaluation, Run, evaluations, failed_runs, forerunners, runs_of, sharing_runs
from agent_dlc.store.retention import GONE
from agent_dlc.store.standards import terms_of
from agent_dlc.traces import Session
from agent_dlc.traces.session import HASHED_ID

_BUILD = re.compile(r"[0-9a-f]{16}")
_NAME_IT = "give the runs an `agent_version`, or a remote agent a new `agent.version` in dlc.yaml"


def agent_now(con: Connection, project: Project, evaluation: Evaluation) -> str:
    """Runs recorded elsewhere may name an agent that we cannot fingerprint. That name is then its version."""
    named, built = evaluation.versions.agent, [build.version for build in builds(con)]
    configured = bool(project.config.agent or project.config.parts)
    if named not in built and not (configured and _BUILD.fullmatch(named)):
        return named
    return fingerprint(project).version if configured else built[-1]


def other_agent(con: Connection, project: Project, evaluation: Evaluation) -> Iterator[str]:
    """Why recorded runs may not be of the project's agent."""
    now, named = current_version(con, project), evaluation.versions.agent
    if evaluation.live or now is None or named == now:
        return
    declared = project.config.agent.version if project.config.agent else None
    if declared and named != declared and not named.startswith(RECORDED):
        yield f"the runs are of the agent version {named}, and dlc.yaml names {declared}: record runs of that one"
    elif any(one.project_agent not in (None, now) for one in (evaluation, *sharing_runs(con, evaluation.id))):
        yield (
            "the agent changed after these runs were first scored: record new runs of it. "
            f"Runs that are of this version can say so with `agent_version: {now}`"
        )
    elif evaluation.project_agent is None and _built_since(con, evaluation):
        yield "an agent was built after the evaluation: run `dlc evaluate` on runs of that agent"


def _built_since(con: Connection, evaluation: Evaluation) -> bool:
    # The first release did not store the project's agent, so there only the order of events tells.
    return bool(evaluation.revisions) or bool(builds(con, after=evaluation.id))


def earlier_failures(con: Connection, scorers: Scorers, evaluation: Evaluation, runs: Sequence[Run]) -> Iterator[str]:
    """A hard failure stands until the agent or that scorer changes, however often the agent is run again."""
    others = {one.id: one for one in (*forerunners(con, evaluation.id), *evaluations(con, evaluation.standard))}
    others.pop(evaluation.id)
    for scorer in (one for one in scorers.all if one.criterion.tier == "hard"):
        for name, sessions in failed_runs(con, list(others), [scorer.version, scorer.version_without_data]).items():
            if _same_agent(con, others[name], evaluation, runs) and any(
                _still_fails(scorers, scorer, session) for session in sessions
            ):
                yield (
                    f"the hard constraint {scorer.id} failed in evaluation {name}, of the same agent: fix the agent. "
                    f"If it has changed, {_NAME_IT}"
                )
                break


def failure_before(con: Connection, evaluation: Evaluation) -> Iterator[str]:
    """Any edit makes a new agent version, so the decision says what the one before it broke."""
    earlier = [one for one in forerunners(con, evaluation.id) if one.versions.agent != evaluation.versions.agent]
    for other in (one for one in earlier if one.versions.agent == earlier[-1].versions.agent):
        hard = {one.id for one in terms_of(con, other.versions.standard).criteria if one.tier == "hard"}
        runs = runs_of(con, other.id)
        if broken := sorted(name for name in hard if any(run.verdicts[name].status == "fail" for run in runs)):
            yield f"the agent version before this one broke {', '.join(broken)}, in evaluation {other.id}"
            return


def _same_agent(con: Connection, other: Evaluation, evaluation: Evaluation, runs: Sequence[Run]) -> bool:
    ours, theirs = _versions(evaluation), _versions(other)
    # A label on recorded runs does not show that the project's agent has changed since it was seen to fail.
    if ours & theirs or (other.live and other.versions.agent == evaluation.project_agent):
        return True
    if not evaluation.versions.agent.startswith(RECORDED):
        return False
    # Leaving out the run that failed, or running only that one again, makes no other agent.
    known = {run.fingerprint for run in runs_of(con, other.id)}
    return any(run.fingerprint in known and not run.session.startswith(HASHED_ID) for run in runs)


def _versions(evaluation: Evaluation) -> set[str]:
    """The names that its agent goes by. Runs that name none are taken to be of the project's agent."""
    names = {evaluation.versions.agent, *evaluation.agents}
    return {name or evaluation.project_agent or evaluation.versions.agent for name in names}


def _still_fails(scorers: Scorers, scorer: Scorer, session: Session) -> bool:
    """Not if the check has since been corrected, or the criterion's intents, or what the example expects."""
    return session.fault == GONE or score_run(scorers, session).verdicts[scorer.id].status == "fail"
