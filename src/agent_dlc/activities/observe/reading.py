"""Reading one source, from its cursor or over a window, and counting what `watch` read before."""

import logging
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta

import msgspec

from agent_dlc.activities.observe.batch_writer import BatchWriter
from agent_dlc.activities.observe.batches import ReadBatch, Records, batches
from agent_dlc.activities.observe.pruned import unpruned_bundles
from agent_dlc.activities.observe.quality import Gap
from agent_dlc.adapters.sources import Cursor, ReadFailure, Source, Window
from agent_dlc.adapters.sources.base import Item, ObjectSource
from agent_dlc.errors import ServiceError
from agent_dlc.runtime.durations import duration
from agent_dlc.runtime.hashing import content_hash
from agent_dlc.store.findings import record_new_features
from agent_dlc.store.fragments import has_unassembled, save_bundles
from agent_dlc.store.ingest import (
    Quarantined,
    adopt_watches,
    copied_locations,
    load_cursor,
    save_watch,
    uncopied_locations,
)

log = logging.getLogger(__name__)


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


class _Carried(msgspec.Struct):
    records: Records
    tests: set[str]
    """Hashed: these sessions are not stored, so `prune` could not tell whose they are."""
    quarantined: int
    named: list[Quarantined]
    gaps: list[Gap]
    findings: set[str]
    newest: datetime | None


def _hashed(names: set[str]) -> set[str]:
    return set(map(content_hash, names))


def begin_watch(writer: BatchWriter) -> None:
    """Before anything is read, so that the next full run also counts the sessions of a watch that was stopped."""
    with writer.workspace.write() as con:
        save_watch(con, writer.standard, writer.run)


def end_watch(writer: BatchWriter) -> None:
    own = writer.totals
    gaps = list(own.gaps.values())
    carried = _Carried(own.records, _hashed(own.tests), own.quarantined, own.named, gaps, own.findings, own.newest)
    with writer.workspace.write() as con:
        save_watch(con, writer.standard, writer.run, msgspec.json.encode(carried).decode())


def count_watched(writer: BatchWriter) -> None:
    if not writer.workspace.database.exists():
        return
    with writer.lock(), writer.workspace.write() as con:
        sessions, watches = adopt_watches(con, writer.standard, writer.run)
        if sessions:  # The first full run ends the learning period, even if `watch` has read everything.
            record_new_features(con, writer.standard, writer.run, ())
    totals = writer.totals
    totals.tests = _hashed(totals.tests)
    totals.scored |= sessions
    totals.usable |= sessions
    for one in (msgspec.json.decode(text, type=_Carried) for text in watches):
        totals.records.add(one.records)
        totals.add(one.tests, (), (), (), one.named)
        totals.quarantined += one.quarantined - len(one.named)
        totals.add_gaps(one.gaps)
        totals.findings |= one.findings
        totals.newest = max(filter(None, (totals.newest, one.newest)), default=None)
