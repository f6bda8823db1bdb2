"""Carries the counts of `watch` runs over to the next full run."""

from datetime import datetime

import msgspec

from agent_dlc.activities.observe.batch_writer import BatchWriter
from agent_dlc.activities.observe.batches import Records
from agent_dlc.activities.observe.quality import Gap
from agent_dlc.runtime.hashing import content_hash
from agent_dlc.store.findings import record_new_features
from agent_dlc.store.ingest import (
    Quarantined,
    adopt_watches,
    save_watch,
)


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
