"""The test set's re-run and Feedback, as tasks."""

from pathlib import Path

from agent_dlc.activities.evaluate import EvaluationResult
from agent_dlc.activities.feedback import Feedback, feedback
from agent_dlc.activities.observe.rerun import rerun_baseline
from agent_dlc.render.blocks import Heading
from agent_dlc.reports.feedback import feedback_report
from agent_dlc.tasks.common import STATES, ProjectPaths, TaskResult, once, with_retries


@once
def rerun_test_set(paths: ProjectPaths, standard: Path) -> TaskResult[EvaluationResult | None]:
    """Its result does not set the flow's state: Observe raises an alert if the rates have changed."""
    result = rerun_baseline(paths.open(), standard)
    if result is None:
        return TaskResult("rerun", None, [])
    return TaskResult("rerun", result, [Heading(f"The test set was run again: evaluation {result.evaluation}")])


@with_retries
def feed_back(paths: ProjectPaths, standard: Path) -> TaskResult[Feedback]:
    added = feedback(paths.open(), standard)
    return TaskResult("feedback", added, feedback_report(added), added.exit_code, STATES[added.exit_code])
