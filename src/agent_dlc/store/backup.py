"""The store as a file: copying it while it is in use, and putting another in its place."""

import fcntl
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from agent_dlc.errors import InputError, ServiceError
from agent_dlc.runtime.locks import read_write_lock
from agent_dlc.store.decisions import Stop, all_stops
from agent_dlc.store.workspace import DamagedStore, Workspace

_BOOKKEEPING = ("migrations", "secrets", "observe_runs", "notices", "cleared_notices")


def wal_path(workspace: Workspace) -> Path:
    """DuckDB's write-ahead log. After a crash it has commits that the file lacks."""
    return Path(f"{workspace.database}.wal")


@contextmanager
def closed(workspace: Workspace) -> Iterator[None]:
    """Keeps every command, in this process or another, from opening the store during the block."""
    with read_write_lock(workspace.create() / "store.lock", write=True):
        yield


def copy_store(workspace: Workspace, folder: Path) -> Workspace:
    """A consistent copy in one file. Other commands wait only while the bytes are copied."""
    copy = Workspace(folder)
    copy.create()
    with closed(workspace), workspace.database.open("rb") as source, copy.database.open("wb") as target:
        try:
            _keep_writers_out(source.fileno())
        except (BlockingIOError, PermissionError):
            raise ServiceError(f"another program has {workspace.database} open for writing; close it") from None
        shutil.copyfileobj(source, target)
        with suppress(FileNotFoundError):
            shutil.copyfile(wal_path(workspace), wal_path(copy))
    try:
        with copy.write() as con:
            con.execute("CHECKPOINT")
    except DamagedStore as error:
        raise workspace.damaged(error.detail.replace(str(copy.folder), str(workspace.folder))) from None
    return copy


def verify(workspace: Workspace) -> None:
    """Reads every value of every table. DuckDB checks a block only when it reads it, so a damaged file may open."""
    with workspace.read() as con:
        query = "SELECT schema_name, table_name FROM duckdb_tables() WHERE database_name = current_database()"
        for names in con.execute(query).fetchall():
            table = ".".join('"{}"'.format(name.replace('"', '""')) for name in names)
            con.execute(f"SELECT bit_xor(hash(COLUMNS(*))) FROM {table}").fetchall()


def holds_data(workspace: Workspace) -> bool:
    """False for a store that was only ever opened. True for an unreadable one, which may hold anything."""
    if not workspace.database.exists():
        return False
    try:
        with workspace.read() as con:
            names = con.execute("SELECT table_name FROM duckdb_tables() WHERE schema_name = 'main'").fetchall()
            tables = (name.replace('"', '""') for (name,) in names if name not in _BOOKKEEPING)
            return any(con.execute(f'SELECT 1 FROM "{table}" LIMIT 1').fetchall() for table in tables)
    except (InputError, ServiceError, duckdb.Error):
        return True


def readable_stops(workspace: Workspace) -> dict[str, list[Stop]] | None:
    """By standard. None if the store is damaged, which is often why it is being replaced."""
    try:
        with workspace.read() as con:
            return all_stops(con)
    except (InputError, ServiceError, duckdb.Error):
        return None


@retry(retry=retry_if_exception_type(OSError), stop=stop_after_delay(10), wait=wait_fixed(0.2), reraise=True)
def _keep_writers_out(descriptor: int) -> None:
    """Takes DuckDB's own lock (a POSIX record lock, not ours), which a user's DuckDB shell also respects."""
    fcntl.lockf(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
