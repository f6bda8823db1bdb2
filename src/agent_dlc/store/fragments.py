"""Stored spans and content records, in bundles, and the traces among them that await scoring.

Workers make and open the bundles. The process that writes the store only moves their bytes.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import msgspec
import zstandard
from xxhash import xxh3_64_digest, xxh3_128_hexdigest

from agent_dlc.store.workspace import Connection, among, append, listed, stored_time
from agent_dlc.traces import Fragment

Bounds = tuple[datetime | None, datetime | None]

Packed = bytes | str
"""A bundle's bytes, or the one JSON record of a row from before there were bundles."""

_WAITING_SIZE = 100
_DIGEST_BYTES = 8
_FRAGMENTS = msgspec.json.Decoder(list[Fragment])
_OF_TRACES = among("trace", "traces")
_OF_SESSIONS = among("session", "sessions")
_PENDING = f"pending_traces WHERE standard = $standard AND {_OF_TRACES}"


class Bundle(msgspec.Struct, gc=False):
    """The fragments of one trace that were read together, scrubbed and compressed: one row of the store."""

    trace: str
    session: str | None
    packed: bytes
    digests: bytes
    """Of its fragments' ids, in order."""
    latest: int
    """In microseconds since 1970."""

    @property
    def size(self) -> int:
        return len(self.digests) // _DIGEST_BYTES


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


class Bundler:
    """Collects fragments. Each is encoded at once, as its text takes far less memory than its objects."""

    def __init__(self, keys: Sequence[str]) -> None:
        """`keys` are the attributes that name a session."""
        self._keys = keys
        self._traces: defaultdict[str, dict[str, tuple[str | None, int, bytes]]] = defaultdict(dict)

    def add(self, part: Fragment) -> None:
        self._traces[part.trace][part.id] = (part.session_by(self._keys), part.time, part.to_json())

    def bundles(self) -> Iterator[Bundle]:
        """One for each trace, or for each session that it names, since traces find each other by that column."""
        zstd = zstandard.ZstdCompressor(level=1, write_checksum=True)
        for trace, parts in self._traces.items():
            first = min((session for session, _, _ in parts.values() if session is not None), default=None)
            groups: defaultdict[str | None, list[str]] = defaultdict(list)
            for key, (session, _, _) in parts.items():
                groups[first if session is None else session].append(key)
            for session, ids in groups.items():
                packed = zstd.compress(b"[%b]" % b",".join([parts[key][2] for key in ids]))
                digests = b"".join(sorted([xxh3_64_digest(key.encode()) for key in ids]))
                yield Bundle(trace, session, packed, digests, max([parts[key][1] for key in ids]) // 1000)


def unpacked(rows: Iterable[Packed]) -> list[Fragment]:
    """A fragment may be in several bundles. Assembly reads it once."""
    zstd, parts = zstandard.ZstdDecompressor(), []
    for row in rows:
        parts += [Fragment.from_json(row)] if isinstance(row, str) else _FRAGMENTS.decode(zstd.decompress(row))
    return parts


def save_bundles(con: Connection, bundles: Sequence[Bundle]) -> None:
    """Stores those with a fragment that is not stored yet."""
    traces = {"traces": listed({one.trace for one in bundles})}
    # Filter on the small columns first, so that DuckDB does not read the digests of other days.
    ((first,),) = con.execute(f"SELECT min(stored) FROM fragments WHERE {_OF_TRACES}", traces).fetchall()
    query = f"SELECT trace, id, digests FROM fragments WHERE stored >= $first AND {_OF_TRACES}"
    known: defaultdict[str, list[bytes]] = defaultdict(list)
    for trace, key, digests in con.execute(query, traces | {"first": first}).fetchall() if first else ():
        known[trace].append(digests or xxh3_64_digest(key.encode()))
    now, rows = stored_time(), []
    for one in bundles:
        if not (earlier := known[one.trace]) or not _digests(one.digests) <= _digests(b"".join(earlier)):
            earlier.append(one.digests)
            key = xxh3_128_hexdigest(one.digests)
            rows.append((key, one.trace, one.session, now, None, one.packed, one.digests, one.size, one.latest))
    append(con, "fragments", rows)


def _digests(joined: bytes) -> set[int]:
    return set(memoryview(joined).cast("Q"))


def mark_pending(con: Connection, standard: str, traces: Iterable[str], bounds: Bounds = (None, None)) -> None:
    """`traces` may be a `Counter` of their fragments."""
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
    query = f"""SELECT trace, list(DISTINCT session) FILTER (session IS NOT NULL), sum(coalesce(size, 1)),
        min(stored), max(stored) FROM fragments WHERE {_OF_TRACES} GROUP BY trace ORDER BY trace"""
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


def records_of(con: Connection, family: Family) -> dict[str, list[Packed]]:
    """Its fragments, by trace. Filtering by time avoids decompressing the records of other days."""
    query = f"SELECT trace, bundle, record FROM fragments WHERE stored BETWEEN $first AND $last AND {_OF_TRACES}"
    given = {"traces": listed(family.traces), "first": family.first, "last": family.last}
    records: defaultdict[str, list[Packed]] = defaultdict(list)
    for trace, bundle, record in con.execute(query, given).fetchall():
        records[trace].append(bundle or record)
    return records


def traces_naming(con: Connection, text: str) -> Iterator[list[Fragment]]:
    """The fragments of each trace that has the text anywhere."""
    written, zstd = msgspec.json.encode(text)[1:-1], zstandard.ZstdDecompressor()
    traces: set[str] = set()
    con.execute("SELECT trace, bundle, record FROM fragments")
    while rows := con.fetchmany(1000):
        for trace, bundle, record in rows:
            if written in (zstd.decompress(bundle) if bundle else record.encode()):
                traces.add(trace)
    whenever = Family(list(traces), first=datetime.min, last=datetime.max)  # noqa: DTZ901
    return map(unpacked, records_of(con, whenever).values())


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
