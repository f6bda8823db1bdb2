"""What every stage of one Observe or watch run is given."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from agent_dlc.activities.observe.batch_writer import BatchWriter
from agent_dlc.activities.observe.batches import Records
from agent_dlc.activities.observe.drift.result import Drift
from agent_dlc.activities.observe.health import Health
from agent_dlc.adapters.sources import ReadFailure, Source, Window, open_source
from agent_dlc.config.observe import SourceSettings
from agent_dlc.errors import InputError, ServiceError
from agent_dlc.runtime.project import Project
from agent_dlc.store.observe_runs import RunKind, RunRecord, was_read


class RunSource:
    """One source of a run. It is opened when first needed, so that a retry can get past a refused role."""

    def __init__(self, settings: str | SourceSettings, root: Path) -> None:
        self.uri = settings if isinstance(settings, str) else settings.uri
        self._settings, self._root = settings, root
        self.opened: Source | None = None
        self.failures: list[ReadFailure] = []
        """What the last attempt could not read."""
        self.counts_before: Records | None = None
        """The run's counts before that attempt."""

    def open(self) -> Source:
        self.opened = self.opened or open_source(self._settings, self._root)
        return self.opened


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
        self.sources: list[RunSource] = []
        self.drifts: list[Drift] | None = None
        """None unless the drift stage has finished."""
        self.record: RunRecord | None = None
        self.health = Health(project, self.standard)

    @property
    def kind(self) -> RunKind:
        if self.watching:
            return "watch"
        return "rescore" if not self.sources else "observe" if self.window.is_open else "backfill"

    @property
    def full(self) -> bool:
        """Whether it reads all that is new, and takes it through every stage."""
        return self.kind == "observe"

    def open_sources(self, uris: Sequence[str]) -> None:
        """Those of `dlc.yaml` by default. A mistake is left for ingest to alert on, unless it looks like a typo."""
        wanted: Sequence[str | SourceSettings] = uris or self.config.sources or ()
        distinct: dict[object, RunSource] = {}
        for settings in wanted:
            source = RunSource(settings, Path() if uris else self.project.root)
            try:
                distinct[source.open().name] = source
            except (InputError, ServiceError) as error:
                if isinstance(error, InputError) and (uris or len(wanted) == 1) and not self.has_read(source):
                    raise
                distinct[source] = source
        self.sources = list(distinct.values())

    def has_read(self, source: RunSource) -> bool:
        """Whether an earlier run was given this source. If that is gone, the pipeline is broken, not the command."""
        with self.workspace.read() as con:
            return was_read(con, self.standard, source.uri)

    def close(self) -> None:
        """Ends the worker processes. A later stage starts new ones if it needs them."""
        self.writer.workers.close()
