"""Housekeeping, as tasks. Each has no result where the project does not ask for it."""

from pathlib import Path

from agent_dlc.activities.release.publishing.sync import send
from agent_dlc.maintenance.backup import BackedUp, backup
from agent_dlc.maintenance.prune import Pruned, prune
from agent_dlc.reports.maintenance import backup_report, pruning_report
from agent_dlc.standard import load_standard
from agent_dlc.store.backup import holds_data
from agent_dlc.tasks.common import ProjectPaths, TaskResult, once, with_retries


@once
def send_back(place: ProjectPaths, standard: Path) -> TaskResult[None]:
    """Observe and Feedback send stops and cases, and only warn if they cannot. Here that fails the run."""
    send(place.open(), load_standard(standard).name)
    return TaskResult("send", None, [])


@with_retries
def apply_retention(place: ProjectPaths) -> TaskResult[Pruned | None]:
    project = place.open()
    if not (project.config.retention and holds_data(project.workspace)):
        return TaskResult("prune", None, [])
    pruned = prune(project)
    return TaskResult("prune", pruned, pruning_report(pruned))


@with_retries
def back_up(place: ProjectPaths) -> TaskResult[BackedUp | None]:
    project = place.open()
    if not (project.storage() and holds_data(project.workspace)):
        return TaskResult("backup", None, [])
    made = backup(project)
    return TaskResult("backup", made, backup_report(made))
