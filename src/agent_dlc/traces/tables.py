"""The rows of CSV and Parquet files, in which Langfuse, LangSmith and Phoenix export their spans."""

import csv
import io
import shutil
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import Any

import msgspec

from agent_dlc.runtime.limits import RECORD_BYTES
from agent_dlc.traces.jsontext import Record
from agent_dlc.traces.session import Unreadable
from agent_dlc.traces.values import decode

PARQUET = b"PAR1"
_HEADERS = (
    {"id", "trace_id"},
    {"id", "traceId"},
    {"id", "run_type"},
    {"id", "dotted_order"},
    {"id", "timestamp", "project_id"},
    {"context.span_id"},
)
_IN_MEMORY = 16 * 2**20
_BATCH = 256
_ENCODER = msgspec.json.Encoder(decimal_format="number")


class Unopened(Exception):
    """The file as a whole cannot be read."""


def is_csv(head: bytes) -> bool:
    """Whether it starts with the header of an export. Other tables are no traces."""
    line = head[:8192].partition(b"\n")[0].decode("utf-8-sig", "replace")
    columns = {name.strip('"\r') for name in line.split(",")}
    return not line.lstrip().startswith(("{", "[")) and any(header <= columns for header in _HEADERS)


def csv_rows(stream: io.BufferedReader, name: str) -> Iterator[Record | Unreadable]:
    csv.field_size_limit(max(csv.field_size_limit(), RECORD_BYTES.value))
    rows = csv.reader(io.TextIOWrapper(stream, "utf-8-sig", "replace", newline=""), strict=True)
    header: list[str] = []
    while True:
        where = f"{name}:{rows.line_num + 1}"
        try:
            row = next(rows)
        except StopIteration:
            return
        except csv.Error as error:
            yield Unreadable(where, f"not valid CSV ({error})")
            continue
        if not header:
            header = row
        elif len(row) == len(header):
            cells = (None if cell in ("", "null", "\\N") else cell for cell in row)
            yield Record(where, dict(zip(header, cells, strict=True)))
        elif row:
            yield Unreadable(where, f"the row has {len(row)} fields, and the header {len(header)}")


def parquet_rows(stream: io.BufferedReader, name: str) -> Iterator[Record]:
    """Raises Unopened."""
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise Unopened("reading Parquet needs pyarrow: pip install 'agent-dlc[parquet]'") from None
    # Its index is at the end, so it cannot be streamed.
    with SpooledTemporaryFile(_IN_MEMORY) as copy:
        shutil.copyfileobj(stream, copy)
        try:
            batches = pyarrow.parquet.ParquetFile(copy).iter_batches(_BATCH)
            rows = (row for batch in batches for row in batch.to_pylist(maps_as_pydicts="lossy"))
            for number, row in enumerate(rows, 1):
                yield Record(f"{name} (row {number})", {key: _plain(value) for key, value in row.items()})
        except (pyarrow.ArrowException, OSError, ValueError, TypeError, OverflowError) as error:
            raise Unopened(f"the Parquet file is damaged ({error})") from None


def _plain(value: Any) -> Any:
    """As JSON would have it."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if value is None or isinstance(value, str | int):
        return value
    return value.isoformat() if hasattr(value, "isoformat") else decode(_ENCODER.encode(value))
