"""The ingest stage: what one source has that is new goes into the store."""

import logging
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta

import msgspec

from agent_dlc.activities.observe.batch_writer import BatchWriter
from agent_dlc.activities.observe.batches import ReadBatch, batches
from agent_dlc.activities.observe.pruned import unpruned_bundles
from agent_dlc.activities.observe.run import Run
from agent_dlc.adapters.sources import Cursor, ReadFailure, Source, Window
from agent_dlc.adapters.sources.base import Item, ObjectSource
from agent_dlc.errors import ServiceError
from agent_dlc.runtime.durations import duration
from agent_dlc.store.fragments import has_unassembled, save_bundles
from agent_dlc.store.ingest import (
    copied_locations,
    load_cursor,
    uncopied_locations,
)

log = logging.getLogger(__name__)


class Ingested(msgspec.Struct):
    records: int
    quarantined: int


def ingest_source(run: Run, source: Source) -> Ingested:
    """What could not be read is added to `run.totals.failures`, after all that could be read is stored."""
    records = run.totals.records
    read, quarantined = records.read, records.quarantined
    read_source(run.writer, source, run.window)
    return Ingested(records.read - read, records.quarantined - quarantined)


def read_source(writer: BatchWriter, source: Source, window: Window) -> None:
    """A window is a backfill: it neither uses the cursor nor moves it, and counts as no arrival."""
    with writer.workspace.read() as con:
        cursor = load_cursor(con, writer.standard, source.name) if window.is_open else {}
        held = uncopied_locations(con, writer.standard, source.name)
        copied = copied_locations(con, writer.standard, source.name)
        # A stopped run may have moved the cursor past spans that it had yet to assemble.
        waits = cursor and has_unassembled(con, writer.standard)
    if waits:
        writer.heard.add(source.name)
    wide = _widened(window, duration(writer.config.observe.margin))
    asked, kept = (window, Window()) if source.applies_window else (wide, window)
    source = source.compressed() if isinstance(source, ObjectSource) else source
    found = spans = False
    for batch in batches(writer.workers, items_of(source, asked, cursor), source.name, kept, held, copied):
        found, spans = found or bool(batch.records.read or batch.failures), spans or bool(batch.bundles)
        if not window.is_open:
            batch.marks.clear()
        elif batch.sessions or batch.bundles:
            writer.heard.add(source.name)
        store(writer, batch)
    if not (found or cursor):
        log.warning("%s has no records%s", source.name, "" if window.is_open else " in the window")
    if spans and source.applies_window:
        for since, until in ((wide.since, window.since), (window.until, wide.until)):
            if since and until and since < until:
                margin = items_of(source, Window(since, until), {})
                _keep_spans(writer, batches(writer.workers, margin, source.name, Window(), {}))


def store(writer: BatchWriter, batch: ReadBatch) -> None:
    writer.totals.failures += [one for one in batch.failures if one not in writer.totals.failures]
    if batch.records.read or (batch.marks and writer.workspace.database.exists()):
        with writer.lock():
            writer.store_read(batch)


def items_of(source: Source, window: Window, cursor: Cursor) -> Iterator[Item]:
    try:
        yield from source.read(window, cursor)
    except ServiceError as error:
        yield ReadFailure(source.name, str(error))


def _keep_spans(writer: BatchWriter, margin: Iterable[ReadBatch]) -> None:
    """Spans just outside the window complete its sessions. They bring in no session of their own."""
    for batch in margin:
        store(writer, ReadBatch(failures=batch.failures))
        if batch.bundles:
            with writer.lock(), writer.workspace.write() as con:
                save_bundles(con, unpruned_bundles(con, batch.bundles, writer.config.traces))


def _widened(window: Window, margin: timedelta) -> Window:
    first, now = datetime.min.replace(tzinfo=UTC), datetime.now(UTC)
    since = window.since and window.since - min(margin, window.since - first)
    until = window.until and (window.until + margin if window.until < now else window.until)
    return Window(since, until, window.watch)
