"""Observe: read production, score what is new, and group its failures into findings."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

from agent_dlc.activities.observe.alerts import deliver, drift_message
from agent_dlc.activities.observe.batch_writer import BatchWriter
from agent_dlc.activities.observe.batches import RECORDS_A_BATCH, Batch
from agent_dlc.activities.observe.drift import detect
from agent_dlc.activities.observe.drift.result import Drift
from agent_dlc.activities.observe.observation import Observation, conclude
from agent_dlc.activities.observe.pending import assemble_pending
from agent_dlc.activities.observe.quality import inspect_night
from agent_dlc.activities.observe.reading import begin_watch, count_watched, end_watch, read_source
from agent_dlc.activities.observe.rescoring import rescore_stored
from agent_dlc.activities.observe.results import read_results
from agent_dlc.activities.observe.sampling import judge_sample
from agent_dlc.adapters.notifiers.metrics import put_rates
from agent_dlc.adapters.sources import Source, Window, open_source
from agent_dlc.errors import InputError, ServiceError
from agent_dlc.runtime.durations import duration
from agent_dlc.runtime.gc_tuning import infrequent_gc
from agent_dlc.runtime.project import Project
from agent_dlc.store.ingest import last_arrival

__all__ = ["Observation", "checked_window", "observe", "watch"]

log = logging.getLogger(__name__)


@infrequent_gc()
def observe(
    project: Project,
    folder: Path,
    sources: Sequence[str] = (),
    since: str | None = None,
    until: str | None = None,
    sample: float = 1.0,
    *,
    outcomes: Path | None = None,
    rescore: bool = False,
) -> Observation:
    """Without `sources`, reads those of `dlc.yaml`, unless it is given outcomes or asked to score again.

    `sample` limits model judges only: checks see every session.
    """
    reads = bool(sources or since or until) or not (outcomes or rescore)
    window = checked_window(project, sources, since, until, sample, reads=reads)
    ledger = BatchWriter(project, project.scorers(folder))
    results = read_results(outcomes) if outcomes else []
    opened = _open(project, sources) if reads else {}

    for at in range(0, len(results), RECORDS_A_BATCH):
        with ledger.turn():
            ledger.add(Batch(results=results[at : at + RECORDS_A_BATCH], insist=True))
    _read(ledger, opened.values(), window)
    if rescore:
        rescore_stored(ledger)
    if night := reads and window.is_open:
        count_watched(ledger)
    judge_sample(ledger, sample)

    totals = ledger.totals
    seen = len(totals.usable | totals.unsettled)
    silent = reads and (_is_silent(ledger, list(opened)) if window.is_open else not seen)
    if reads and (totals.scored or silent):
        totals.add_gaps(inspect_night(seen, totals.newest, project.config.quality))
    covered = None if night else totals.usable | totals.unsettled
    observation = conclude(ledger, window, no_data=silent, drifts=_drifts(project, ledger), covered=covered)
    deliver(project, ledger.standard)
    if night:
        _put_metrics(project, observation)
    return observation


@infrequent_gc()
def watch(project: Project, folder: Path, sources: Sequence[str] = ()) -> Observation:
    """Reads what is new, and alerts on hard constraints and stop conditions. The next night counts what it read."""
    window = checked_window(project, sources, None, None, 1)
    ledger, opened = BatchWriter(project, project.scorers(folder)), _open(project, sources)
    begin_watch(ledger)
    _read(ledger, opened.values(), window)
    end_watch(ledger)
    observation = conclude(ledger, window, watching=True)
    deliver(project, ledger.standard)

    rollouts = [one.limited_rollout for one in ledger.scorers.standard.terms.intents.values()]
    stops = {name for rollout in rollouts if rollout for name in rollout.stop_if}
    watched = [
        one.id
        for one in ledger.scorers.all
        if one.check.deterministic and (one.criterion.tier == "hard" or one.id in stops)
    ]
    observation.criteria = {name: observation.criteria[name] for name in watched}
    observation.findings = [one for one in observation.findings if one.criterion in watched]
    observation.corrected = {}
    return observation


def _read(ledger: BatchWriter, sources: Iterable[Source], window: Window) -> None:
    with closing(ledger.workers):
        for source in sources:
            read_source(ledger, source, window)
        assemble_pending(ledger)


def _drifts(project: Project, ledger: BatchWriter) -> list[tuple[Drift, str]]:
    if not (drifts := detect(project, ledger.scorers)):
        return []
    masker = project.masker()
    return [(one, drift_message(one, masker)) for one in drifts]


def _put_metrics(project: Project, night: Observation) -> None:
    if settings := project.config.alerts.metrics:
        try:
            put_rates(settings, night.standard, night.sessions, night.criteria)
        except (InputError, ServiceError) as error:
            log.warning("the night's metrics were not sent: %s", error)


def checked_window(
    project: Project, sources: Sequence[str], since: str | None, until: str | None, sample: float, *, reads: bool = True
) -> Window:
    """Refuses the mistakes that show without reading a source."""
    if not 0 <= sample <= 1:
        raise InputError(f"--sample is a share from 0 to 1, not {sample:g}")
    if reads and not (sources or project.config.sources):
        raise InputError("nothing to observe: give --source, or list `sources` in dlc.yaml")
    return Window.of(since, until)


def _open(project: Project, uris: Sequence[str]) -> dict[str, Source]:
    root = Path() if uris else project.root
    return {source.name: source for source in (open_source(uri, root) for uri in uris or project.config.sources or ())}


def _is_silent(ledger: BatchWriter, sources: Sequence[str]) -> bool:
    with ledger.workspace.read() as con:
        last = last_arrival(con, ledger.standard, sources)
    return last is None or ledger.run - last > duration(ledger.config.observe.silence)
