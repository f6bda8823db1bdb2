"""Keeping what was pruned from coming back with a batch."""

import logging
import re
from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from agent_dlc.activities.observe.batches import Batch
from agent_dlc.render.blocks import counted
from agent_dlc.store import Connection, Workspace, retention
from agent_dlc.store.fragments import Row
from agent_dlc.store.tombstones import PRUNED, has_pruned, pruned_times
from agent_dlc.store.workspace import stored_time
from agent_dlc.traces import Fragment, Session, assemble
from agent_dlc.traces.names import TraceSettings

log = logging.getLogger(__name__)
_WORD = re.compile(r"[\w-]+")


def leave_out_pruned(
    workspace: Workspace, batch: Batch, unsettled: Sequence[Session], *, assembled: bool
) -> list[Session]:
    """Takes it out of the batch, and gives the rest of `unsettled`."""
    every = [*batch.sessions, *unsettled]
    with workspace.read() as con:
        gone = _pruned(con, every)
        traces = pruned_times(con, "trace", (part.trace for part in batch.fragments))
        records = pruned_times(con, "record", (held.id for held in batch.held))
        ended = pruned_times(con, "session", (result.session for result in batch.results))
        suspects = batch.held if batch.held and has_pruned(con) else ()
        named = {held.id for held in suspects if held.record and _names_pruned(con, held.record)}
    batch.fragments = [part for part in batch.fragments if part.trace not in traces]
    # A broken record's user is unknown, so it is still reported, but no copy of it is kept.
    batch.held = [
        replace(held, record=None) if held.id in named else held for held in batch.held if held.id not in records
    ]
    batch.results = [result for result in batch.results if result.session not in ended]
    # What is left of a pruned session keeps its verdicts, whatever becomes of the standard.
    batch.again = [name for name in batch.again if not name.startswith(PRUNED)]
    rest = [session for at, session in enumerate(unsettled, len(batch.sessions)) if at not in gone]
    if gone:
        log.info("left out %s that `dlc prune` covers", counted(len(gone), "session"))
        batch.sessions = [session for at, session in enumerate(batch.sessions) if at not in gone]
        batch.origins = [origin for at, origin in enumerate(batch.origins) if at not in gone]
        # The user of a result or fragment is known only once its session arrives, when it may already be stored.
        names = {every[at].session for at in gone} - {one.session for one in (*batch.sessions, *rest)}
        batch.results = [result for result in batch.results if result.session not in names]
        with workspace.write() as con:
            retention.erase_results(con, names)
            if assembled:
                retention.erase_traces(con, retention.traces_of(con, names))
    return rest


def unpruned(con: Connection, fragments: Sequence[Row], names: TraceSettings) -> list[Row]:
    """For spans that are stored without being scored."""
    if not has_pruned(con):
        return list(fragments)
    built = [
        one
        for one in assemble((Fragment.from_json(row.record) for row in fragments), names)
        if isinstance(one, Session)
    ]
    gone = {built[at].session for at in _pruned(con, built)}
    traces = {part.trace for part in fragments if (part.session or part.trace) in gone}
    traces |= pruned_times(con, "trace", (part.trace for part in fragments)).keys()
    return [part for part in fragments if part.trace not in traces]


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
