"""Keeping what was pruned from coming back with a batch."""

import logging
import re
from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from agent_dlc.activities.observe.batches import AssembledBatch, ReadBatch
from agent_dlc.render.blocks import counted
from agent_dlc.store import Connection, Workspace, retention
from agent_dlc.store.fragments import Bundle, unpacked
from agent_dlc.store.ingest import Held
from agent_dlc.store.sessions import LateOutcome
from agent_dlc.store.tombstones import has_pruned, pruned_times
from agent_dlc.store.workspace import stored_time
from agent_dlc.traces import Session, assemble
from agent_dlc.traces.names import TraceSettings

log = logging.getLogger(__name__)
_WORD = re.compile(r"[\w-]+")


def leave_out_of_read(workspace: Workspace, batch: ReadBatch) -> None:
    with workspace.read() as con:
        if not has_pruned(con):
            return
        gone = _pruned(con, batch.sessions)
        traces = pruned_times(con, "trace", (one.trace for one in batch.bundles))
        ended = pruned_times(con, "session", (result.session for result in batch.results))
        batch.held = _still_held(con, batch.held)
    names = _erase_remains(workspace, batch.sessions, gone, spans=False)
    batch.bundles = [one for one in batch.bundles if one.trace not in traces]
    batch.results = [result for result in batch.results if result.session not in ended and result.session not in names]
    batch.sessions = [session for at, session in enumerate(batch.sessions) if at not in gone]
    batch.origins = [origin for at, origin in enumerate(batch.origins) if at not in gone]


def leave_out_of_assembled(workspace: Workspace, batch: AssembledBatch) -> None:
    every = [*batch.sessions, *batch.unsettled]
    with workspace.read() as con:
        if not has_pruned(con):
            return
        gone = _pruned(con, every)
        batch.held = _still_held(con, batch.held)
    _erase_remains(workspace, every, gone, spans=True)
    batch.unsettled = [one for at, one in enumerate(batch.unsettled, len(batch.sessions)) if at not in gone]
    batch.sessions = [one for at, one in enumerate(batch.sessions) if at not in gone]


def unpruned_outcomes(con: Connection, results: Sequence[LateOutcome]) -> list[LateOutcome]:
    ended = pruned_times(con, "session", (result.session for result in results))
    return [result for result in results if result.session not in ended]


def unpruned_bundles(con: Connection, bundles: Sequence[Bundle], names: TraceSettings) -> list[Bundle]:
    """For spans that are stored without being scored."""
    if not has_pruned(con):
        return list(bundles)
    built = [one for one in assemble(unpacked(one.packed for one in bundles), names) if isinstance(one, Session)]
    gone = {built[at].session for at in _pruned(con, built)}
    traces = {one.trace for one in bundles if (one.session or one.trace) in gone}
    traces |= pruned_times(con, "trace", (one.trace for one in bundles)).keys()
    return [one for one in bundles if one.trace not in traces]


def _still_held(con: Connection, held: Sequence[Held]) -> list[Held]:
    """A broken record's user is unknown, so it is still reported, but no copy of it is kept."""
    records = pruned_times(con, "record", (one.id for one in held))
    kept = (one for one in held if one.id not in records)
    return [replace(one, record=None) if one.record and _names_pruned(con, one.record) else one for one in kept]


def _erase_remains(workspace: Workspace, sessions: Sequence[Session], gone: set[int], *, spans: bool) -> set[str]:
    """The user of an outcome or span is known only once its session arrives, when it may already be stored.

    `gone` are positions in `sessions`. Returns the ids that were erased.
    """
    if not gone:
        return set()
    log.info("left out %s that `dlc prune` covers", counted(len(gone), "session"))
    names = {sessions[at].session for at in gone} - {one.session for at, one in enumerate(sessions) if at not in gone}
    with workspace.write() as con:
        retention.erase_results(con, names)
        if spans:
            retention.erase_traces(con, retention.traces_of(con, names))
    return names


def _names_pruned(con: Connection, record: str) -> bool:
    words = {*_WORD.findall(record), *record.split('"')}
    owners = retention.OWNER.findall(record)
    return bool(
        pruned_times(con, "user", words) or pruned_times(con, "session", owners) or pruned_times(con, "trace", owners)
    )


def _pruned(con: Connection, sessions: Sequence[Session]) -> set[int]:
    """One that started after the pruning is new, though its user has returned or its id is used again."""
    by_id = pruned_times(con, "session", (one.session for one in sessions))
    by_user = pruned_times(con, "user", (one.user for one in sessions if one.user))

    def covers(time: datetime | None, session: Session) -> bool:
        return time is not None and (session.started is None or stored_time(session.started) <= time)

    return {
        at
        for at, one in enumerate(sessions)
        if covers(by_id.get(one.session), one) or covers(by_user.get(one.user or ""), one)
    }
