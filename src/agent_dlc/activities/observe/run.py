"""What every stage of one Observe or watch run is given."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path

from agent_dlc.activities.observe.batch_writer import BatchWriter
from agent_dlc.adapters.sources import Window
from agent_dlc.runtime.project import Project


class Run:
    """Stages hand data to each other through the store. `totals` holds only what the run's report counts."""

    def __init__(self, project: Project, folder: Path, window: Window, *, watching: bool = False) -> None:
        self.project, self.window, self.watching = project, replace(window, watch=watching), watching
        self.workspace, self.config, self.scorers = project.workspace, project.config, project.scorers(folder)
        self.standard = self.scorers.standard.name
        self.writer = BatchWriter(project, self.scorers)
        self.id: datetime = self.writer.run
        """When it started. Its verdicts are stored under this time."""
        self.totals = self.writer.totals

    def close(self) -> None:
        """Ends the worker processes. A later stage starts new ones if it needs them."""
        self.writer.workers.close()
