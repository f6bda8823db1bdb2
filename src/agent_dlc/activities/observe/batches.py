"""Sorts what a source gives into batches, and accounts for every record."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import msgspec

from agent_dlc.activities.observe.results import joined, result_in
from agent_dlc.activities.observe.scoring import score
from agent_dlc.adapters.sources import Mark, ReadFailure, Window
from agent_dlc.adapters.sources.base import Item
from agent_dlc.runtime.workers import WorkerContext, Workers
from agent_dlc.store.fragments import Row, row_of
from agent_dlc.store.ingest import Copy, Held, Quarantined
from agent_dlc.store.sessions import LateOutcome, Observed, Revision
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
class Batch:
    """What is stored in one transaction."""

    source: str | None = None
    window: Window = field(default_factory=Window)
    sessions: list[Session] = field(default_factory=list)
    origins: list[int | None] = field(default_factory=list)
    """For each session of a source, the number of its record, unless that is counted as quarantined already."""
    fragments: list[Row] = field(default_factory=list)
    results: list[LateOutcome] = field(default_factory=list)
    insist: bool = False
    """Whether the results stand even if they were given before, and overruled since."""
    again: Sequence[str] = ()
    """Stored sessions to score, if that is due."""
    held: list[Held] = field(default_factory=list)
    lifted: list[str] = field(default_factory=list)
    """Ids that leave the quarantine, unless they are held again."""
    marks: dict[str, str | None] = field(default_factory=dict)
    failures: list[ReadFailure] = field(default_factory=list)
    tests: set[str] = field(default_factory=set)
    records: Records = field(default_factory=Records)
    steps: int = 0
    scored: dict[str, Observed] = field(default_factory=dict)
    """What a worker made of each session. It holds only if the store has nothing to add to that session."""

    @property
    def is_full(self) -> bool:
        whole = len(self.sessions) + len(self.results) + len(self.held)
        return len(self.fragments) >= FRAGMENTS_A_BATCH or self.steps >= STEPS_A_BATCH or whole >= RECORDS_A_BATCH

    def add(self, other: "Batch") -> None:
        self.origins += [origin and origin + self.records.read for origin in other.origins]
        for name in ("sessions", "fragments", "results", "held", "lifted", "failures"):
            getattr(self, name).extend(getattr(other, name))
        self.marks |= other.marks
        self.tests |= other.tests
        self.scored |= other.scored
        self.records.add(other.records)
        self.steps += other.steps

    def score(self, context: WorkerContext) -> None:
        revisions = (Revision(joined(session, (), context.config.prices), 0, "") for session in self.sessions)
        self.scored = {one.session.session: score(context.scorers, one) for one in revisions}

    def take(self, record: Record | Unreadable, names: TraceSettings) -> None:
        self.records.read += 1
        whole = record if isinstance(record, Unreadable) else result_in(record)
        used = broken = False
        before = len(self.sessions)
        for item in read_record(record) if whole is None and isinstance(record, Record) else (whole,):
            if isinstance(item, Fragment):
                self.fragments.append(row_of(item, names.attributes.session))
                used = True
            elif isinstance(item, Session) and item.session.startswith(TEST_ID):
                self.tests.add(item.session)
            elif isinstance(item, Session) and self.window.holds(item):
                self.sessions.append(item)
                self.steps += len(item.steps)
                used = True
            elif isinstance(item, LateOutcome):
                self.results.append(item)
                used = True
            elif isinstance(item, Unreadable):
                # A member of a collection is not kept, as the copy would be of them all.
                copy = _copy(record) if isinstance(record, Record) and item.where == record.where else None
                self.held.append(Held(Quarantined(item.where, scrubbed(item.reason)), self.source, copy))
                broken = True
        if len(self.sessions) > before:
            self.origins += [None if broken else self.records.read] * (len(self.sessions) - before)
        if broken:
            self.records.quarantined += 1
        elif used:
            self.records.used += 1
        else:
            self.records.noise += 1


def batches(
    workers: Workers,
    items: Iterable[Item],
    source: str,
    window: Window,
    held: Mapping[str, list[str]],
    copied: Mapping[str, list[Copy]] | None = None,
) -> Iterator[Batch]:
    """A cursor mark is stored with the records before it.

    `held` maps locations to quarantined ids, which are released if their location can now be read.
    Those in `copied` go only if the same record is read again, as the copy may be all that is left of a rotated file.
    """
    ids: defaultdict[str, list[str]] = defaultdict(list)
    for place, found in held.items():
        # A member of a collection is read with the whole.
        for key in {place, _MEMBER.sub("", place)}:
            ids[key] += found
    chunks = (_RecordChunk(item, source, window, _within(ids, item), _within(copied or {}, item)) for item in items)
    batch = Batch(source, window)
    for parts in workers.map(_batches_of_chunk, chunks, lambda chunk: size_of(chunk.item)):
        for part in parts:
            if batch.is_full and part.records.read:
                yield batch
                batch = Batch(source, window)
            batch.add(part)
    yield batch


class _RecordChunk(NamedTuple):
    item: Item
    source: str
    window: Window
    held: Mapping[str, list[str]]
    copied: Mapping[str, list[Copy]]


def _within(places: Mapping[str, T], item: Item) -> Mapping[str, T]:
    """A block is sent to a worker, so it carries only the quarantine locations of its own file."""
    if not isinstance(item, Block):
        return places
    return {place: value for place, value in places.items() if place.startswith(item.name)}


def _batches_of_chunk(context: WorkerContext, chunk: _RecordChunk) -> list[Batch]:
    parts = [batch := Batch(chunk.source, chunk.window)]
    for item in unblocked([chunk.item]):
        if isinstance(item, Mark):
            batch.marks[item.key] = item.value
        elif isinstance(item, ReadFailure):
            batch.failures.append(item)
        else:
            if batch.is_full:
                parts.append(batch := Batch(chunk.source, chunk.window))
            batch.take(item, context.config.traces)
            batch.lifted += chunk.held.get(item.where, ())
            if chunk.held and isinstance(item, Record):
                batch.lifted += [key for place in item.also for key in chunk.held.get(place, ())]
            if item.where in chunk.copied and isinstance(item, Record):
                digest = hashlib.sha256(msgspec.json.encode(item.value)).hexdigest()
                batch.lifted += [key for key, copy in chunk.copied[item.where] if copy == digest]
    # Blocks are scored in the workers. Other records are scored by the writer, which can skip stored sessions.
    for part in parts if isinstance(chunk.item, Block) else ():
        part.score(context)
    return parts


def _copy(record: Record) -> str | None:
    """None for one that may hold a credential: what is not understood cannot be cleaned."""
    text = msgspec.json.encode(record.value).decode()
    return None if any(map(is_credential, _NAMES.findall(text))) or any(credential_spans(text)) else text
