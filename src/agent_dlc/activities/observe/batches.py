"""Sorts what a source gives into batches, and accounts for every record."""

import hashlib
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain, islice
from typing import NamedTuple, TypeVar

import msgspec

from agent_dlc.activities.observe.results import result_in
from agent_dlc.activities.observe.scoring import score_ahead
from agent_dlc.adapters.sources import Mark, ReadFailure, Window
from agent_dlc.adapters.sources.base import Gzipped, Item
from agent_dlc.runtime.workers import WorkerContext, Workers
from agent_dlc.store.fragments import Bundle, Bundler
from agent_dlc.store.ingest import Copy, Held, Quarantined
from agent_dlc.store.sessions import LateOutcome, Observed
from agent_dlc.traces import Fragment, Record, Session, Unreadable, read_record
from agent_dlc.traces.fragment import is_credential
from agent_dlc.traces.names import TraceSettings
from agent_dlc.traces.records import Block, size_of, unblocked
from agent_dlc.traces.secrets import credential_spans, scrubbed
from agent_dlc.traces.session import TEST_ID

T = TypeVar("T")

FRAGMENTS_A_BATCH = 60_000
STEPS_A_BATCH = 50_000
RECORDS_A_BATCH = 5000
RECORDS_A_CHUNK = 1000
"""Of those that a source gives already decoded."""
BYTES_A_CHUNK = 128 * 2**20
SESSIONS_A_CHUNK = 500
"""A worker inflates an object up to these, which bounds its memory and its result. The rest goes in blocks."""
_MEMBER = re.compile(r" \(item \d+\)$")
_NAMES = re.compile(r'"([\w.\- ]{1,200})\\*"')


class Records(msgspec.Struct):
    """`read` is always the sum of the others."""

    read: int = 0
    used: int = 0
    noise: int = 0
    """Says nothing about a production session in the window."""
    quarantined: int = 0

    def add(self, other: "Records") -> None:
        for count in self.__struct_fields__:
            setattr(self, count, getattr(self, count) + getattr(other, count))


@dataclass
class ReadBatch:
    """What was read from a source. It is stored in one transaction, with its cursor marks."""

    source: str | None = None
    window: Window = field(default_factory=Window)
    sessions: list[Session] = field(default_factory=list)
    origins: list[int | None] = field(default_factory=list)
    """For each session, the number of its record, unless that is counted as quarantined already."""
    scored: dict[str, Observed] = field(default_factory=dict)
    """What a worker made of each session. It holds only if the store has nothing to add to that session."""
    bundles: list[Bundle] = field(default_factory=list)
    results: list[LateOutcome] = field(default_factory=list)
    held: list[Held] = field(default_factory=list)
    lifted: list[str] = field(default_factory=list)
    """Ids that leave the quarantine, unless they are held again."""
    marks: dict[str, str | None] = field(default_factory=dict)
    failures: list[ReadFailure] = field(default_factory=list)
    tests: set[str] = field(default_factory=set)
    records: Records = field(default_factory=Records)
    load: float = 0
    """How much of a full batch it is."""

    def add(self, other: "ReadBatch") -> None:
        self.origins += [origin and origin + self.records.read for origin in other.origins]
        for name in ("sessions", "bundles", "results", "held", "lifted", "failures"):
            getattr(self, name).extend(getattr(other, name))
        self.marks |= other.marks
        self.tests |= other.tests
        self.scored |= other.scored
        self.records.add(other.records)
        self.load += other.load


@dataclass
class AssembledBatch:
    """What was assembled from pending traces. It is stored in one transaction, after which they are not pending."""

    traces: list[str] = field(default_factory=list)
    sessions: list[Session] = field(default_factory=list)
    scored: dict[str, Observed] = field(default_factory=dict)
    unsettled: list[Session] = field(default_factory=list)
    waiting: dict[str, datetime] = field(default_factory=dict)
    """For a trace of each of those, when to look again."""
    gone: set[str] = field(default_factory=set)
    """Traces that stood as sessions of their own until their session's id arrived."""
    renamed: dict[str, str] = field(default_factory=dict)
    held: list[Held] = field(default_factory=list)
    tests: set[str] = field(default_factory=set)

    def add(self, other: "AssembledBatch") -> None:
        for name in ("traces", "sessions", "unsettled", "held"):
            getattr(self, name).extend(getattr(other, name))
        for name in ("scored", "waiting", "gone", "renamed", "tests"):
            getattr(self, name).update(getattr(other, name))


class BatchBuilder:
    """Sorts records into one batch."""

    def __init__(self, source: str | None, window: Window, names: TraceSettings) -> None:
        self.batch, self._bundler = ReadBatch(source, window), Bundler(names.attributes.session)

    def take(self, record: Record | Unreadable) -> None:
        batch = self.batch
        batch.records.read += 1
        whole = record if isinstance(record, Unreadable) else result_in(record)
        used = broken = False
        before = len(batch.sessions)
        for item in read_record(record) if whole is None and isinstance(record, Record) else (whole,):
            if isinstance(item, Fragment):
                self._bundler.add(item)
                batch.load += 1 / FRAGMENTS_A_BATCH
                used = True
            elif isinstance(item, Session) and item.session.startswith(TEST_ID):
                batch.tests.add(item.session)
            elif isinstance(item, Session) and batch.window.holds(item):
                batch.sessions.append(item)
                batch.load += max(1 / RECORDS_A_BATCH, len(item.steps) / STEPS_A_BATCH)
                used = True
            elif isinstance(item, LateOutcome):
                batch.results.append(item)
                batch.load += 1 / RECORDS_A_BATCH
                used = True
            elif isinstance(item, Unreadable):
                # A member of a collection is not kept, as the copy would be of them all.
                copy = _copy(record) if isinstance(record, Record) and item.where == record.where else None
                batch.held.append(Held(Quarantined(item.where, scrubbed(item.reason)), batch.source, copy))
                batch.load += 1 / RECORDS_A_BATCH
                broken = True
        if len(batch.sessions) > before:
            batch.origins += [None if broken else batch.records.read] * (len(batch.sessions) - before)
        if broken:
            batch.records.quarantined += 1
        elif used:
            batch.records.used += 1
        else:
            batch.records.noise += 1

    def finish(self) -> ReadBatch:
        self.batch.bundles = list(self._bundler.bundles())
        return self.batch


def batches(
    workers: Workers,
    items: Iterable[Item],
    source: str,
    window: Window,
    held: Mapping[str, list[str]],
    copied: Mapping[str, list[Copy]] | None = None,
) -> Iterator[ReadBatch]:
    """A cursor mark is stored with the records before it.

    `held` maps locations to quarantined ids, which are released if their location can now be read.
    Those in `copied` go only if the same record is read again, as the copy may be all that is left of a rotated file.
    """
    ids: defaultdict[str, list[str]] = defaultdict(list)
    for place, found in held.items():
        # A member of a collection is read with the whole.
        for key in {place, _MEMBER.sub("", place)}:
            ids[key] += found
    batch, unfinished = ReadBatch(source, window), set[str]()
    for part in _parts(workers, items, _Origin(source, window, ids, copied or {}), unfinished):
        if batch.load >= 1 and part.records.read:
            yield batch
            batch = ReadBatch(source, window)
        part.marks = {key: value for key, value in part.marks.items() if key not in unfinished}
        batch.add(part)
    yield batch


class _Origin(NamedTuple):
    source: str
    window: Window
    held: Mapping[str, list[str]]
    copied: Mapping[str, list[Copy]]

    def within(self, name: str) -> "_Origin":
        """A block is sent to a worker, so it carries only the quarantine locations of its own file."""
        return self._replace(held=_starting(self.held, name), copied=_starting(self.copied, name))


def _starting(places: Mapping[str, T], name: str) -> Mapping[str, T]:
    return {place: value for place, value in places.items() if place.startswith(name)}


class _Chunk(NamedTuple):
    """One block or compressed object, for a worker, or else items that need no decoding."""

    items: list[Item]
    origin: _Origin

    def size(self) -> int:
        first = self.items[0]
        return first.inflated_size if isinstance(first, Gzipped) else size_of(first)


def _chunks(items: Iterable[Item], origin: _Origin) -> Iterator[_Chunk]:
    """A mark ends a chunk, so that a run which resumes there makes the same bundles."""
    loose: list[Item] = []
    for item in items:
        if not isinstance(item, Block):
            loose.append(item)
        if loose and (isinstance(item, Block | Mark) or len(loose) >= min(RECORDS_A_CHUNK, RECORDS_A_BATCH)):
            yield _Chunk(loose, origin)
            loose = []
        if isinstance(item, Block):
            yield _Chunk([item], origin.within(item.name))
    if loose:
        yield _Chunk(loose, origin)


def _parts(workers: Workers, items: Iterable[Item], origin: _Origin, unfinished: set[str]) -> Iterator[ReadBatch]:
    """In order. `unfinished` gets the keys of marks that a source gave for an object which then proved damaged."""
    sent: deque[Item] = deque()

    def chunks() -> Iterator[_Chunk]:
        for chunk in _chunks(items, origin):
            sent.append(chunk.items[0])
            yield chunk

    for parts, stopped_at in workers.map(_read_chunk, chunks(), _Chunk.size):
        if not isinstance(first := sent.popleft(), Gzipped):
            yield from parts
            continue
        rest = _parts(workers, islice(first.items(), stopped_at, None), origin, unfinished) if stopped_at else ()
        for part in chain(parts, rest):
            if part.failures:
                unfinished.update(first.marks)
            yield part


def _read_chunk(context: WorkerContext, chunk: _Chunk) -> tuple[list[ReadBatch], int | None]:
    """Its batches, and how many of an object's items they cover, if that may not be all."""
    first, (source, window, held, copied) = chunk.items[0], chunk.origin
    parts: list[ReadBatch] = []
    builder, size, stopped_at = BatchBuilder(source, window, context.config.traces), 0, None
    for number, packed in enumerate(first.items() if isinstance(first, Gzipped) else chunk.items):
        is_large = parts or size >= BYTES_A_CHUNK or len(builder.batch.sessions) >= SESSIONS_A_CHUNK
        if is_large and isinstance(first, Gzipped):
            stopped_at = number
            break
        size += size_of(packed)
        for item in unblocked([packed]):
            if isinstance(item, Mark):
                builder.batch.marks[item.key] = item.value
            elif isinstance(item, ReadFailure):
                builder.batch.failures.append(item)
            else:
                if builder.batch.load >= 1:
                    parts.append(builder.finish())
                    builder = BatchBuilder(source, window, context.config.traces)
                builder.take(item)
                if held or copied:
                    builder.batch.lifted += _released_by(item, chunk.origin)
    parts.append(builder.finish())
    # Blocks are scored in the workers. Other records are scored by the writer, which can skip stored sessions.
    for part in parts if isinstance(first, Block) else ():
        part.scored = score_ahead(context, part.sessions)
    return parts, stopped_at


def _released_by(item: Record | Unreadable, origin: _Origin) -> Iterator[str]:
    """The ids in the quarantine that this item takes the place of."""
    yield from origin.held.get(item.where, ())
    if isinstance(item, Record):
        yield from (key for place in item.also for key in origin.held.get(place, ()))
        if item.where in origin.copied:
            digest = hashlib.sha256(msgspec.json.encode(item.value)).hexdigest()
            yield from (key for key, copy in origin.copied[item.where] if copy == digest)


def _copy(record: Record) -> str | None:
    """None for one that may hold a credential: what is not understood cannot be cleaned."""
    text = msgspec.json.encode(record.value).decode()
    return None if any(map(is_credential, _NAMES.findall(text))) or any(credential_spans(text)) else text
