"""Observe and Feedback, as tasks."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from agent_dlc.activities.evaluate import EvaluationResult
from agent_dlc.activities.feedback import Feedback, feedback
from agent_dlc.activities.observe import Observation, observe, watch
from agent_dlc.activities.observe.rerun import rerun_baseline
from agent_dlc.render.blocks import Heading
from agent_dlc.reports.feedback import feedback_report
from agent_dlc.reports.observe import observation_report
from agent_dlc.runtime.exit_codes import Exit
from agent_dlc.tasks.cluster import cluster_context
from agent_dlc.tasks.common import WITHHELD, ProjectPaths, TaskResult, once, with_retries
from agent_dlc.tasks.events import emit_alerts, emit_rates

_OBSERVED = {Exit.MET: "Completed", Exit.NOT_MET: "Alerted", Exit.COULD_NOT_TELL: "Inconclusive"}


@with_retries
def observe_production(
    paths: ProjectPaths, standard: Path, sources: Sequence[str], since: str | None, until: str | None, sample: float
) -> TaskResult[Observation]:
    with cluster_context(paths.open()) as project:
        observation = observe(project, standard, sources, since, until, sample)
    emit_rates(observation)
    return _observed("observe", observation)


@with_retries
def watch_production(paths: ProjectPaths, standard: Path, sources: Sequence[str]) -> TaskResult[Observation]:
    return _observed("watch", watch(paths.open(), standard, sources))


@once
def rerun_test_set(paths: ProjectPaths, standard: Path) -> TaskResult[EvaluationResult | None]:
    """Its result does not set the flow's state: Observe raises an alert if the rates have changed."""
    result = rerun_baseline(paths.open(), standard)
    if result is None:
        return TaskResult("rerun", None, [])
    return TaskResult("rerun", result, [Heading(f"The test set was run again: evaluation {result.evaluation}")])


def _observed(activity: str, observation: Observation) -> TaskResult[Observation]:
    emit_alerts(observation)
    code = observation.exit_code
    # Why a record was quarantined may quote it.
    withheld = [replace(item, reason=WITHHELD) for item in observation.quarantine]
    public = observation_report(replace(observation, quarantine=withheld))
    return TaskResult(activity, observation, observation_report(observation), code, _OBSERVED[code], public)


@with_retries
def feed_back(paths: ProjectPaths, standard: Path) -> TaskResult[Feedback]:
    added = feedback(paths.open(), standard)
    return TaskResult("feedback", added, feedback_report(added), added.exit_code, _OBSERVED[added.exit_code])
