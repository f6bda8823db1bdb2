"""Sessions from files and folders."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from agent_dlc.errors import InputError
from agent_dlc.traces import protobuf
from agent_dlc.traces.assemble import assemble
from agent_dlc.traces.formats import Noise, read_record
from agent_dlc.traces.fragment import Fragment
from agent_dlc.traces.jsontext import Record
from agent_dlc.traces.names import TraceSettings
from agent_dlc.traces.records import Packed, is_bookkeeping, read_packed, unblocked
from agent_dlc.traces.refusals import summarised
from agent_dlc.traces.session import Session, Unreadable
from agent_dlc.traces.streams import BUFFER, GZIP
from agent_dlc.traces.tables import is_csv

log = logging.getLogger(__name__)

_TRACE_SUFFIXES = (".json", ".jsonl", ".ndjson", ".parquet", ".gz", ".eval", ".traj", *protobuf.SUFFIXES)
_PACKED = (".br", ".bz2", ".lz4", ".snappy", ".xz", ".zip", ".zst")
_NOTE_SUFFIXES = (".md", ".rst", ".csv", ".tsv", ".yaml", ".yml", ".py", ".html")
_LINES_TO_TELL = 20


def read_paths(paths: Iterable[Path], names: TraceSettings | None = None) -> Iterator[Session | Unreadable]:
    """Every session in these files and folders. Those made of spans come last, as their parts can be anywhere.

    Raises InputError at once if a path does not exist.
    """
    return _sessions(trace_files(paths), names)


def trace_files(paths: Iterable[Path]) -> list[Path]:
    """The files that these paths stand for, each once."""
    files: dict[Path, Path] = {}
    for path in paths:
        try:
            path.stat()
            found = list(_walk(path, set())) if path.is_dir() else [path]
        except FileNotFoundError:
            raise InputError(f"{path}: no such file or folder") from None
        except OSError as error:
            raise InputError(f"{error.filename or path}: {error.strerror}") from None
        for file in found:
            files.setdefault(Path(os.path.realpath(file)), file)
    return list(files.values())


def _sessions(files: list[Path], names: TraceSettings | None) -> Iterator[Session | Unreadable]:
    fragments = []
    for item in contents(packed_files(files)):
        if isinstance(item, Fragment):
            fragments.append(item)
        else:
            yield item
    yield from assemble(fragments, names)


def contents(packed: Iterable[Packed]) -> Iterator[Session | Fragment | Unreadable]:
    for record in unblocked(packed):
        items = read_record(record) if isinstance(record, Record) else (record,)
        yield from (item for item in items if not isinstance(item, Noise))


def read_file(file: Path) -> Iterator[Packed]:
    """Raises OSError."""
    with file.open("rb") as stream:
        yield from read_packed(stream, str(file))


def packed_files(files: Iterable[Path]) -> Iterator[Packed]:
    for file in files:
        try:
            yield from read_file(file)
        except OSError as error:
            yield Unreadable(str(file), error.strerror or str(error))


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith(".") or entry.name == "__MACOSX" or is_bookkeeping(entry.absolute().as_posix()):
            continue
        if entry.is_dir():
            yield from _walk(entry, seen)
        elif _may_be_trace(entry):
            yield entry
        else:
            log.warning("%s: skipped, as it is not a trace file", entry)


def _may_be_trace(file: Path) -> bool:
    """By name where that tells; otherwise by whether it is gzip, or a record comes in its first lines."""
    suffix = file.suffix.lower()
    # Traces that are packed in a way that we cannot read must be counted as unreadable, not skipped.
    if suffix in _TRACE_SUFFIXES or (suffix in _PACKED and Path(file.stem).suffix.lower() in _TRACE_SUFFIXES):
        return True
    if suffix == ".csv" and file.is_file() and os.access(file, os.R_OK):
        with file.open("rb") as stream:
            return is_csv(stream.read(BUFFER))
    if suffix in _NOTE_SUFFIXES or not file.is_file():
        return False
    if not os.access(file, os.R_OK):
        return True
    with file.open("rb") as stream:
        if stream.read(len(GZIP)) == GZIP:
            return True
    return any(isinstance(record, Record) for record in islice(unblocked(packed_files([file])), _LINES_TO_TELL))


def no_sessions(path: Path, unreadable: Sequence[str]) -> InputError:
    return InputError(f"no sessions in {path}" + "".join(f" ({why})" for why in summarised(unreadable)[:1]))
