"""How far each source has been read, and what could not be scored."""

from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime

import msgspec

from agent_dlc.runtime.hashing import content_hash
from agent_dlc.store.workspace import Connection, among, append, listed, stored_time


def load_cursor(con: Connection, standard: str, source: str) -> dict[str, str]:
    query = "SELECT key, value FROM cursors WHERE standard = ? AND source = ?"
    return dict(con.execute(query, [standard, source]).fetchall())


def move_cursor(con: Connection, standard: str, source: str, marks: Mapping[str, str | None]) -> None:
    con.execute(
        f"DELETE FROM cursors WHERE standard = $standard AND source = $source AND {among('key', 'keys')}",
        {"standard": standard, "source": source, "keys": listed(marks)},
    )
    append(con, "cursors", ((standard, source, key, value) for key, value in marks.items() if value is not None))


def save_arrival(con: Connection, standard: str, sources: Collection[str], *, new: bool) -> None:
    """Sessions that were known already count only the first time that a source gives any."""
    otherwise = "UPDATE SET arrived = excluded.arrived" if new else "NOTHING"
    for source in sources:
        con.execute(
            f"INSERT INTO arrivals VALUES (?, ?, ?) ON CONFLICT DO {otherwise}", [standard, source, stored_time()]
        )


def last_arrival(con: Connection, standard: str, sources: Collection[str]) -> datetime | None:
    query = f"SELECT max(arrived) FROM arrivals WHERE standard = $standard AND {among('source', 'sources')}"
    time: datetime | None = con.execute(query, {"standard": standard, "sources": listed(sources)}).fetchall()[0][0]
    return time and time.replace(tzinfo=UTC)


_WATCHED = "standard = $standard AND scored IN (SELECT run FROM watches WHERE standard = $standard)"


def save_watch(con: Connection, standard: str, run: datetime, totals: str | None = None) -> None:
    con.execute("INSERT INTO watches VALUES (?, ?, ?)", [standard, stored_time(run), totals])


def adopt_watches(con: Connection, standard: str, run: datetime) -> tuple[set[str], list[str]]:
    """Credits the watch runs' verdicts to this run. Returns their sessions, and each watch run's totals."""
    ours = {"standard": standard}
    sessions = con.execute(f"SELECT session FROM observed WHERE {_WATCHED}", ours).fetchall()
    for table in ("observed", "verdicts") if sessions else ():
        con.execute(f"UPDATE {table} SET scored = $run WHERE {_WATCHED}", ours | {"run": stored_time(run)})
    rows = con.execute("DELETE FROM watches WHERE standard = $standard RETURNING totals", ours).fetchall()
    return {session for (session,) in sessions}, [totals for (totals,) in rows if totals]


def drop_pruned_records(con: Connection) -> None:
    """A watch's totals name some of the records that it held back. Only those still in quarantine stay."""
    held = set(con.execute("SELECT place, reason, session FROM quarantine").fetchall())
    for row, text in con.execute("SELECT rowid, totals FROM watches WHERE totals IS NOT NULL").fetchall():
        totals = msgspec.json.decode(text)
        kept = [one for one in totals["named"] if (one["where"], one["reason"], one["session"]) in held]
        if kept != totals["named"]:
            pruned = msgspec.json.encode(totals | {"named": kept}).decode()
            con.execute("UPDATE watches SET totals = ? WHERE rowid = ?", [pruned, row])


Copy = tuple[str, str]
"""An id in the quarantine, and the SHA-256 of its record."""


class Quarantined(msgspec.Struct, frozen=True):
    where: str
    reason: str
    session: str | None = None
    """None for a record that could not be read."""


class Held(msgspec.Struct, frozen=True):
    item: Quarantined
    source: str | None = None
    record: str | None = None
    """None if it has to be read from its source again, or rebuilt from its fragments."""

    @property
    def id(self) -> str:
        return content_hash([self.item, self.record])


def quarantine(con: Connection, standard: str, items: Iterable[Held]) -> list[Quarantined]:
    """Returns the items that were not in quarantine before."""
    new = {held.id: held for held in items}
    query = f"SELECT id FROM quarantine WHERE standard = $standard AND {among('id', 'ids')}"
    for (known,) in con.execute(query, {"standard": standard, "ids": listed(new)}).fetchall():
        del new[known]
    now = stored_time()
    rows = (
        (standard, key, *msgspec.structs.astuple(one.item), now, one.source, one.record) for key, one in new.items()
    )
    append(con, "quarantine", rows)
    return [held.item for held in new.values()]


def list_quarantine(con: Connection, standard: str) -> list[Quarantined]:
    query = "SELECT place, reason, session FROM quarantine WHERE standard = ? ORDER BY stored, rowid"
    return [Quarantined(*row) for row in con.execute(query, [standard]).fetchall()]


def has_quarantine(con: Connection, standard: str) -> bool:
    return bool(con.execute("SELECT 1 FROM quarantine WHERE standard = ? LIMIT 1", [standard]).fetchall())


def held_ids(con: Connection, standard: str) -> list[str]:
    query = "SELECT id FROM quarantine WHERE standard = ? ORDER BY stored, rowid"
    return [key for (key,) in con.execute(query, [standard]).fetchall()]


def load_held(con: Connection, standard: str, ids: Collection[str]) -> list[Held]:
    query = f"""SELECT place, reason, session, source, record FROM quarantine
        WHERE standard = $standard AND {among("id", "ids")} ORDER BY stored, rowid"""
    rows = con.execute(query, {"standard": standard, "ids": listed(ids)}).fetchall()
    return [Held(Quarantined(*row[:3]), *row[3:]) for row in rows]


def uncopied_locations(con: Connection, standard: str, source: str) -> dict[str, list[str]]:
    """Where this source had records of which no copy is kept, and their ids in the quarantine."""
    query = "SELECT place, list(id) FROM quarantine WHERE standard = ? AND source = ? AND record IS NULL GROUP BY place"
    return dict(con.execute(query, [standard, source]).fetchall())


def copied_locations(con: Connection, standard: str, source: str) -> dict[str, list[Copy]]:
    """Where this source had the unreadable records of which a copy is kept."""
    query = """SELECT place, list((id, sha256(record))) FROM quarantine
        WHERE standard = ? AND source = ? AND record IS NOT NULL AND session IS NULL GROUP BY place"""
    return dict(con.execute(query, [standard, source]).fetchall())


def remove_from_quarantine(con: Connection, standard: str, sessions: Collection[str], ids: Collection[str]) -> None:
    query = f"""DELETE FROM quarantine
        WHERE standard = $standard AND ({among("session", "sessions")} OR {among("id", "ids")})"""
    con.execute(query, {"standard": standard, "sessions": listed(sessions), "ids": listed(ids)})
