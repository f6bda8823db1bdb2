"""The assemble stage: stored spans become sessions. Those that have not settled are held back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

import msgspec

from agent_dlc.activities.observe.batch_writer import BatchWriter
from agent_dlc.activities.observe.batches import AssembledBatch
from agent_dlc.activities.observe.run import Run
from agent_dlc.activities.observe.scoring import score_ahead
from agent_dlc.adapters.sources import Window
from agent_dlc.runtime.durations import duration
from agent_dlc.runtime.workers import WorkerContext
from agent_dlc.store import fragments, sessions
from agent_dlc.store.fragments import Family, Packed, unpacked
from agent_dlc.store.ingest import Held, Quarantined
from agent_dlc.traces import Unreadable, assemble
from agent_dlc.traces.session import TEST_ID

FRAGMENTS_A_CHUNK = 4000
CHUNKS_A_BATCH = 15
BATCHES_A_LOCK = 8
_FRAGMENT_BYTES = 500
"""About what one inflates to."""


@dataclass
class _TraceChunk:
    """Whole families of traces, with all that the store knows of them."""

    windows: dict[str, set[Window]]
    """For each trace, those under which it was read."""
    records: list[Packed]
    size: int
    """Its fragments."""
    stored: set[str]
    """Those of its traces and sessions that are stored as sessions."""


class Assembled(msgspec.Struct):
    sessions: int
    unsettled: int


def assemble_sessions(run: Run) -> Assembled:
    before = len(run.totals.usable)
    assemble_pending(run.writer)
    return Assembled(len(run.totals.usable) - before, len(run.totals.unsettled))


def assemble_pending(writer: BatchWriter) -> None:
    """Each pending trace's session, from all that is stored of it. This includes what a stopped run left."""
    now = datetime.now(UTC)
    while writer.workspace.database.exists():
        with writer.lock():
            with writer.workspace.read() as con:
                most = FRAGMENTS_A_CHUNK * CHUNKS_A_BATCH * BATCHES_A_LOCK
                if not (pending := fragments.pending_traces(con, writer.standard, now, most)):
                    return
                families = fragments.families_of(con, pending)
            groups = list(_grouped(families))
            built = writer.workers.map(partial(_assembled, now), _chunks(writer, groups), _size)
            batch = AssembledBatch()
            for number, some in enumerate(built, 1):
                batch.add(some)
                if number % CHUNKS_A_BATCH == 0 or number == len(groups):
                    writer.store_assembled(batch)
                    batch = AssembledBatch()


def _grouped(families: Sequence[Family]) -> Iterator[Family]:
    group = Family()
    for family in families:
        if group.size >= FRAGMENTS_A_CHUNK:
            yield group
            group = Family()
        group.add(family)
    yield group


def _chunks(writer: BatchWriter, groups: Sequence[Family]) -> Iterator[_TraceChunk]:
    """Read ahead of the writes, which is safe as no write touches another family."""
    for at in range(0, len(groups), CHUNKS_A_BATCH):
        whole, some = Family(), groups[at : at + CHUNKS_A_BATCH]
        for group in some:
            whole.add(group)
        with writer.workspace.read() as con:
            records = fragments.records_of(con, whole)
            stored = sessions.assembled_among(con, [*whole.traces, *whole.sessions])
            bounds = fragments.pending_bounds(con, writer.standard, whole.traces)
        windows: dict[str, set[Window]] = {trace: set() for trace in whole.traces}
        for trace, ends in bounds:
            windows[trace].add(Window(*ends))
        for group in some:
            yield _TraceChunk(
                {trace: windows[trace] for trace in group.traces},
                [record for trace in group.traces for record in records.pop(trace, ())],
                group.size,
                stored & {*group.traces, *group.sessions},
            )


def _size(chunk: _TraceChunk) -> int:
    return chunk.size * _FRAGMENT_BYTES


def _assembled(now: datetime, context: WorkerContext, chunk: _TraceChunk) -> AssembledBatch:
    settle = duration(context.config.observe.settle) if context.config.observe.settle else timedelta()
    parts, keys = unpacked(chunk.records), context.config.traces.attributes.session
    links = {(part.session_by(keys) or part.trace, part.trace) for part in parts}
    traces_of: dict[str, list[str]] = {}
    for name, trace in sorted(links):
        traces_of.setdefault(name, []).append(trace)

    batch, built = AssembledBatch(list(chunk.windows)), set()
    for item in assemble(parts, context.config.traces):
        if isinstance(item, Unreadable):
            name = item.where.removeprefix("session ")
            batch.held.append(Held(Quarantined(item.where, item.reason, name)))
            # What was found in it while it could be read still stands.
            chunk.stored -= {name, *traces_of.get(name, ())}
            continue
        built.add(item.session)
        own = traces_of.get(item.session) or traces_of.get(item.session.rpartition("~")[0], [])
        if item.session.startswith(TEST_ID):
            batch.tests.add(item.session)
        elif own and not any(window.holds(item) for trace in own for window in chunk.windows[trace]):
            continue
        # A time far ahead is a wrong clock, which waiting would not fix.
        elif own and item.ended and abs(now - item.ended) < settle:
            batch.unsettled.append(item)
            batch.waiting[own[0]] = item.ended + settle
        else:
            batch.sessions.append(item)
    batch.gone = (chunk.stored & {*chunk.windows, *traces_of}) - built
    batch.renamed = {trace: name for name, trace in links if trace in batch.gone and name in built}
    batch.scored = score_ahead(context, batch.sessions)
    return batch
