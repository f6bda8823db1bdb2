"""Fragments, and the traces among them that await scoring."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import msgspec

from agent_dlc.store.workspace import Connection, among, append, listed, stored_time
from agent_dlc.traces import Fragment

Bounds = tuple[datetime | None, datetime | None]

_WAITING_SIZE = 100
_OF_TRACES = among("trace", "traces")
_OF_SESSIONS = among("session", "sessions")
_PENDING = f"pending_traces WHERE standard = $standard AND {_OF_TRACES}"


class Row(msgspec.Struct, gc=False):
    """A fragment as it is stored."""

    id: str
    trace: str
    session: str | None
    record: str


@dataclass
class Family:
    """Traces that share sessions, and so can be assembled only together."""

    traces: list[str] = field(default_factory=list)
    sessions: list[str] = field(default_factory=list)
    size: int = 0
    """Its fragments."""
    first: datetime = datetime.max  # noqa: DTZ901
    last: datetime = datetime.min  # noqa: DTZ901
    """When they were stored."""

    def add(self, other: "Family") -> None:
        self.traces += other.traces
        self.sessions += other.sessions
        self.size += other.size
        self.first, self.last = min(self.first, other.first), max(self.last, other.last)


def row_of(fragment: Fragment, keys: Sequence[str]) -> Row:
    """`keys` are the attributes that name a session."""
    return Row(fragment.id, fragment.trace, fragment.session_by(keys), fragment.to_json().decode())


def save_fragments(con: Connection, rows: Iterable[Row]) -> None:
    """Stores the fragments that are not stored yet."""
    new = {row.id: row for row in rows}
    traces = {"traces": listed({row.trace for row in new.values()})}
    # Filter on the small columns first, so that DuckDB does not decompress the ids of other days.
    ((first,),) = con.execute(f"SELECT min(stored) FROM fragments WHERE {_OF_TRACES}", traces).fetchall()
    query = f"SELECT id FROM fragments WHERE stored >= $first AND {_OF_TRACES}"
    for (known,) in con.execute(query, traces | {"first": first}).fetchall() if first else ():
        new.pop(known, None)
    now = stored_time()
    append(con, "fragments", ((row.id, row.trace, row.session, now, row.record) for row in new.values()))


def mark_pending(con: Connection, standard: str, traces: Iterable[str], bounds: Bounds = (None, None)) -> None:
    since, until = (time and stored_time(time) for time in bounds)
    append(
        con, "pending_traces", ((standard, trace, since, until, size, None) for trace, size in Counter(traces).items())
    )


def pending_traces(con: Connection, standard: str, now: datetime, limit: int) -> list[str]:
    """Traces that are due, about `limit` fragments in all. They are in the order read, so are close on disk."""
    query = """SELECT trace FROM pending_traces WHERE standard = ? AND (due IS NULL OR due <= ?)
        GROUP BY trace QUALIFY sum(sum(size)) OVER (ORDER BY min(rowid)) - sum(size) < ? ORDER BY min(rowid)"""
    return [trace for (trace,) in con.execute(query, [standard, stored_time(now), limit]).fetchall()]


def has_unassembled(con: Connection, standard: str) -> bool:
    return bool(con.execute("FROM pending_traces WHERE standard = ? AND due IS NULL LIMIT 1", [standard]).fetchall())


def traces_of(con: Connection, sessions: Collection[str]) -> set[str]:
    query = f"SELECT DISTINCT trace FROM fragments WHERE {_OF_SESSIONS} OR {among('trace', 'sessions')}"
    return {trace for (trace,) in con.execute(query, {"sessions": listed(sessions)}).fetchall()}


def families_of(con: Connection, traces: Sequence[str]) -> list[Family]:
    """These traces with all that share a session with them, in the order of the first of each family."""
    query = f"""SELECT DISTINCT trace FROM fragments
        WHERE session IN (SELECT session FROM fragments WHERE {_OF_TRACES})"""
    more, known = set(traces), set(traces)
    while more := {trace for (trace,) in con.execute(query, {"traces": listed(more)}).fetchall()} - known:
        known |= more
    query = f"""SELECT trace, list(DISTINCT session) FILTER (session IS NOT NULL), count(*), min(stored), max(stored)
        FROM fragments WHERE {_OF_TRACES} GROUP BY trace ORDER BY trace"""
    alone = {trace: Family([trace]) for trace in traces}
    sharing: defaultdict[str, list[str]] = defaultdict(list)
    for trace, names, *more_of_it in con.execute(query, {"traces": listed(known)}).fetchall():
        alone[trace] = Family([trace], names or [], *more_of_it)
        for name in names or ():
            sharing[name].append(trace)
    families = []
    for start in traces:
        family, queue = Family(), [start]
        for trace in queue:
            if member := alone.pop(trace, None):
                family.add(member)
                queue += [other for name in member.sessions for other in sharing.pop(name, ())]
        families += [family] if family.traces else []
    return families


def records_of(con: Connection, family: Family) -> dict[str, list[str]]:
    """Its fragments, by trace. Filtering by time avoids decompressing the records of other days."""
    query = f"SELECT trace, record FROM fragments WHERE stored BETWEEN $first AND $last AND {_OF_TRACES}"
    given = {"traces": listed(family.traces), "first": family.first, "last": family.last}
    records: defaultdict[str, list[str]] = defaultdict(list)
    for trace, record in con.execute(query, given).fetchall():
        records[trace].append(record)
    return records


def pending_bounds(con: Connection, standard: str, traces: Collection[str]) -> list[tuple[str, Bounds]]:
    """The windows under which these traces were read."""
    query = f"SELECT DISTINCT trace, since, until FROM {_PENDING}"
    rows = con.execute(query, {"standard": standard, "traces": listed(traces)}).fetchall()
    return [(trace, (_zoned(since), _zoned(until))) for trace, since, until in rows]


def settle_traces(con: Connection, standard: str, traces: Collection[str], waiting: Mapping[str, datetime]) -> None:
    """They are no longer pending, except those that wait until a given time."""
    con.execute(f"DELETE FROM {_PENDING}", {"standard": standard, "traces": listed(traces)})
    append(
        con,
        "pending_traces",
        ((standard, trace, None, None, _WAITING_SIZE, stored_time(due)) for trace, due in waiting.items()),
    )


def count_waiting(con: Connection, standard: str) -> int:
    """Sessions that have yet to settle. Each waits through one of its traces."""
    query = "SELECT count(DISTINCT trace) FROM pending_traces WHERE standard = ? AND due IS NOT NULL"
    return int(con.execute(query, [standard]).fetchall()[0][0])


def _zoned(time: datetime | None) -> datetime | None:
    return time and time.replace(tzinfo=UTC)
