"""Housekeeping, as tasks. A task's result is None if the project does not configure it."""

from pathlib import Path

from agent_dlc.activities.release.publishing.sync import send
from agent_dlc.maintenance.backup import BackedUp, backup
from agent_dlc.maintenance.prune import Pruned, prune
from agent_dlc.reports.maintenance import backup_report, pruning_report
from agent_dlc.standard import load_standard
from agent_dlc.store.backup import holds_data
from agent_dlc.tasks.common import ProjectPaths, TaskResult, once, with_retries


@once
def send_back(paths: ProjectPaths, standard: Path) -> TaskResult[None]:
    """Uploads stopped rollouts and promoted cases. Observe and Feedback only warn if that fails; this raises."""
    send(paths.open(), load_standard(standard).name)
    return TaskResult("send", None, [])


@with_retries
def apply_retention(paths: ProjectPaths) -> TaskResult[Pruned | None]:
    project = paths.open()
    if not (project.config.retention and holds_data(project.workspace)):
        return TaskResult("prune", None, [])
    pruned = prune(project)
    return TaskResult("prune", pruned, pruning_report(pruned))


@with_retries
def back_up(paths: ProjectPaths) -> TaskResult[BackedUp | None]:
    project = paths.open()
    if not (project.storage() and holds_data(project.workspace)):
        return TaskResult("backup", None, [])
    made = backup(project)
    return TaskResult("backup", made, backup_report(made))
