"""Observe: read production, score what is new, and group its failures into findings.

`observe` and `watch` are here. The other modules, in the order of the work:

- reading, batches, results: read the sources into batches
- pending, revisions, pruned: assemble sessions from spans, and tell new ones from copies and pruned ones
- quality, quarantine: check the data, and hold back what cannot be scored
- scoring, sampling, rescoring, batch_writer: score sessions, and store the verdicts
- leads, drift, rerun, alerts: find what needs attention, and report it
- totals, observation: the result of a run
- doctor: checks the settings and the traces
"""

import logging
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

from agent_dlc.activities.observe.alerts import deliver, drift_message
from agent_dlc.activities.observe.assemble import assemble_sessions
from agent_dlc.activities.observe.batch_writer import BatchWriter
from agent_dlc.activities.observe.drift import detect
from agent_dlc.activities.observe.drift.result import Drift
from agent_dlc.activities.observe.ingest import ingest_source
from agent_dlc.activities.observe.judge import judge_sample
from agent_dlc.activities.observe.observation import Observation, conclude
from agent_dlc.activities.observe.pending import assemble_pending
from agent_dlc.activities.observe.quality import inspect_run
from agent_dlc.activities.observe.reading import begin_watch, count_watched, end_watch, read_source
from agent_dlc.activities.observe.rescoring import rescore_stored
from agent_dlc.activities.observe.results import read_results
from agent_dlc.activities.observe.run import Run
from agent_dlc.activities.observe.score import add_outcomes, score_sessions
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
    run = Run(project, folder, window)
    writer = run.writer
    results = read_results(outcomes) if outcomes else []
    opened = _open(project, sources) if reads else {}

    add_outcomes(run, results)
    _read(run, opened.values(), rescore=rescore)
    if full_run := reads and window.is_open:
        count_watched(writer)
    judge_sample(writer, sample)

    totals = writer.totals
    seen = len(totals.usable | totals.unsettled)
    silent = reads and (_is_silent(writer, list(opened)) if window.is_open else not seen)
    if reads and (totals.scored or silent):
        totals.add_gaps(inspect_run(seen, totals.newest, project.config.quality))
    covered = None if full_run else totals.usable | totals.unsettled
    observation = conclude(writer, window, no_data=silent, drifts=_drifts(project, writer), covered=covered)
    deliver(project, writer.standard)
    if full_run:
        _put_metrics(project, observation)
    return observation


@infrequent_gc()
def watch(project: Project, folder: Path, sources: Sequence[str] = ()) -> Observation:
    """Reads what is new, and alerts on hard constraints and stop conditions. The next full run counts what it read."""
    window = checked_window(project, sources, None, None, 1)
    run, opened = Run(project, folder, window, watching=True), _open(project, sources)
    writer = run.writer
    begin_watch(writer)
    _read(run, opened.values())
    end_watch(writer)
    observation = conclude(writer, window, watching=True)
    deliver(project, writer.standard)

    rollouts = [one.limited_rollout for one in writer.scorers.standard.terms.intents.values()]
    stops = {name for rollout in rollouts if rollout for name in rollout.stop_if}
    watched = [
        one.id
        for one in writer.scorers.all
        if one.check.deterministic and (one.criterion.tier == "hard" or one.id in stops)
    ]
    observation.criteria = {name: observation.criteria[name] for name in watched}
    observation.findings = [one for one in observation.findings if one.criterion in watched]
    observation.corrected = {}
    return observation


def _read(run: Run, sources: Iterable[Source], *, rescore: bool = False) -> None:
    with closing(run):
        for source in sources:
            ingest_source(run, source)
        assemble_sessions(run)
        score_sessions(run, rescore=rescore)


def _drifts(project: Project, writer: BatchWriter) -> list[tuple[Drift, str]]:
    if not (drifts := detect(project, writer.scorers)):
        return []
    masker = project.masker()
    return [(one, drift_message(one, masker)) for one in drifts]


def _put_metrics(project: Project, observation: Observation) -> None:
    if settings := project.config.alerts.metrics:
        try:
            put_rates(settings, observation.standard, observation.sessions, observation.criteria)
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


def _is_silent(writer: BatchWriter, sources: Sequence[str]) -> bool:
    with writer.workspace.read() as con:
        last = last_arrival(con, writer.standard, sources)
    return last is None or writer.run - last > duration(writer.config.observe.silence)
