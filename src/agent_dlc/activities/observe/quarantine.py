"""The quarantine: what is in it, and giving it another try."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from agent_dlc.activities.observe.assemble import assemble_pending
from agent_dlc.activities.observe.batch_writer import BatchWriter
from agent_dlc.activities.observe.batches import BatchBuilder, batches
from agent_dlc.activities.observe.ingest import items_of, store
from agent_dlc.activities.observe.observation import Observation, conclude
from agent_dlc.activities.observe.run import Run
from agent_dlc.adapters.sources import Mark, ReadFailure, Source, Window, open_source
from agent_dlc.adapters.sources.base import Item
from agent_dlc.errors import InputError, ServiceError
from agent_dlc.runtime.project import Project
from agent_dlc.store.fragments import mark_pending, traces_of
from agent_dlc.store.ingest import Held, Quarantined, held_ids, list_quarantine, load_held, uncopied_locations
from agent_dlc.traces import Record
from agent_dlc.traces.records import unblocked

HELD_A_BATCH = 500
_LINE = re.compile(r"(:\d+)?( \(item \d+\))*$")


def quarantined(project: Project, folder: Path) -> list[Quarantined]:
    standard = project.scorers(folder).standard.name
    with project.workspace.read() as con:
        return list_quarantine(con, standard)


def replay(project: Project, folder: Path) -> Observation:
    """Scores what can now be scored, under today's limits, settings and readers. The rest stays where it is."""
    run = Run(project, folder, Window())
    writer = run.writer
    with closing(writer.workers):
        _replay(project, writer)
    return conclude(run)


def _replay(project: Project, writer: BatchWriter) -> None:
    with project.workspace.read() as con:
        ids = held_ids(con, writer.standard)
    sources: set[str] = set()
    for at in range(0, len(ids), HELD_A_BATCH):
        with project.workspace.read() as con:
            held = load_held(con, writer.standard, ids[at : at + HELD_A_BATCH])
        sources |= {one.source for one in held if one.source and one.record is None}
        _replay_copies(writer, [one for one in held if one.record is not None])
        if built := [one.item.session for one in held if one.item.session and one.record is None]:
            with writer.lock(), project.workspace.write() as con:
                mark_pending(con, writer.standard, traces_of(con, built))
    for name in sorted(sources):
        with project.workspace.read() as con:
            places = uncopied_locations(con, writer.standard, name)
        for batch in batches(writer.workers, _read_again(project, name, set(places)), name, Window(), places):
            store(writer, batch)
    assemble_pending(writer)


def _replay_copies(writer: BatchWriter, held: Sequence[Held]) -> None:
    builder = BatchBuilder(None, Window(), writer.config.traces)
    builder.batch.lifted = [one.id for one in held]
    for one in held:
        builder.batch.source = one.source
        builder.take(Record(one.item.where, msgspec.json.decode(one.record or "")))
    store(writer, builder.finish())


def _read_again(project: Project, name: str, places: set[str]) -> Iterator[Item]:
    try:
        source = _source(project, name)
    except (InputError, ServiceError) as error:
        yield ReadFailure(name, str(error))
        return
    # All of each file, since a fault may have hidden the records after it.
    files = {_LINE.sub("", place) for place in places}
    # An open window would be a first read, which goes back only so far.
    window = Window(datetime.fromtimestamp(0, UTC)) if source.applies_window else Window()
    for item in unblocked(items_of(source, window, {})):
        if isinstance(item, ReadFailure) or (not isinstance(item, Mark) and _LINE.sub("", item.where) in files):
            yield item


def _source(project: Project, name: str) -> Source:
    """As `dlc.yaml` sets it up, if it does: that may name a role or a region."""
    for settings in project.config.sources or ():
        if not isinstance(settings, str) and (source := open_source(settings, project.root)).name == name:
            return source
    return open_source(name, project.root)
