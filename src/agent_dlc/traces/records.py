"""From bytes to JSON records, each with its location. Knows how records are packed, and nothing of what they mean."""

import io
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import msgspec

from agent_dlc.errors import InputError
from agent_dlc.runtime.limits import RECORD_BYTES
from agent_dlc.traces import protobuf, tables
from agent_dlc.traces.archives import ZIP, read_zip
from agent_dlc.traces.jsontext import ENDS_EARLY, EXPORTED, OBJECT, ExportReader, Reader, Record, Uncut, cut
from agent_dlc.traces.logs import gathered, starts_log
from agent_dlc.traces.refusals import binary_kind, text_kind
from agent_dlc.traces.session import Unreadable
from agent_dlc.traces.streams import Readable, as_file, inflated, parted

Other = TypeVar("Other")

# Field 1 and its length, then the first field of that message.
_PROTOBUF = re.compile(rb"\n[\x80-\xff]{0,4}[\x00-\x7f][\n\x12]")
_SIGNAL = re.compile(r"(logs|metrics)(_[0-9a-f-]+)?(\.\w+)*$")
_BOOKKEEPING = re.compile(
    r"(aws-logs-write-test|amazon-bedrock-logs-permission-check)$|BedrockModelInvocationLogs/[^/]+/[\d/]+/data/"
    r"|/manifests/\d{4}-?\d\d-?\d\d[^/]*\.json$"
)


class Incomplete(Unreadable, frozen=True):
    """The rest of a file could not be read. Unlike a broken record, that may be different next time."""


def is_bookkeeping(name: str) -> bool:
    """Whether it is left among records by AWS (a test of access, a body moved aside) or Langfuse (a manifest)."""
    return bool(_BOOKKEEPING.search(name))


class Block(msgspec.Struct):
    """Whole records, not yet decoded."""

    name: str
    before: int
    """The lines of its file that came before it."""
    text: bytes
    exported: bool
    cut_off: bool
    keep: Callable[[Iterator[Record | Unreadable]], Iterator[Record | Unreadable]] | None = None

    def records(self) -> Iterator[Record | Unreadable]:
        reader = (ExportReader if self.exported else Reader)(io.BytesIO(self.text), self.name, self.before)
        found = _records(reader, lambda: self.cut_off)
        return self.keep(found) if self.keep else found


Packed = Block | Record | Unreadable


def read_records(stream: Readable, name: str) -> Iterator[Record | Unreadable]:
    """The records of JSON Lines, JSON documents, Firehose objects, log exports or OTLP protobuf, gzipped or not.

    A list gives its members. An error of the stream itself, such as a lost connection, is the caller's to handle.
    """
    return unblocked(read_packed(stream, name))


def read_packed(stream: Readable, name: str) -> Iterator[Packed]:
    """Like `read_records`, but yields undecoded blocks where it can."""
    faults: list[str] = []
    head, chunks = inflated(stream, faults)
    if head.startswith(tables.PARQUET) or tables.is_csv(head):
        rows = tables.parquet_rows if head.startswith(tables.PARQUET) else tables.csv_rows
        try:
            yield from rows(as_file(chunks), name)
        except tables.Unopened as error:
            faults.append(str(error))
        if faults:
            yield Incomplete(name, faults[0])
        return
    # JSON can start as protobuf does, but cannot hold the byte that starts a list of spans.
    if (_PROTOBUF.match(head) and b"\x12" in head) or _is_named_binary(name, head):
        whole = _binary(as_file(chunks), name)
        yield Incomplete(name, faults[0]) if faults else whole
        return
    if head.startswith(ZIP):
        data = b"".join(chunks)
        yield from [Incomplete(name, faults[0])] if faults else read_zip(data, name)
        return
    if reason := binary_kind(head):
        yield Unreadable(name, reason)
    else:
        yield from _text(head, chunks, name, faults)


def _text(head: bytes, chunks: Iterator[bytes], name: str, faults: list[str]) -> Iterator[Packed]:
    if starts_log(head):
        yield from gathered(_whole(Reader(as_file(parted(head, chunks)), name), name, faults))
        return
    exported, lines = bool(EXPORTED.match(head.removeprefix(BOM_UTF8))), 0
    if not exported and (reason := text_kind(head)):
        for item in _whole(Reader(as_file(chunks), name), name, faults):
            is_text = isinstance(item, Unreadable) and item.reason.startswith(("not valid", "not a JSON"))
            yield Unreadable(item.where, reason) if is_text else item
        return
    for piece in cut(parted(head, chunks), exported=exported):
        if isinstance(piece, Uncut):
            reader = (ExportReader if exported else Reader)(as_file(piece.chunks), name, lines)
            yield from _records(reader, lambda: bool(faults))
            lines = reader.number
        elif piece.text:
            yield Block(name, lines, piece.text, exported, piece.is_last and bool(faults))
            lines += sum(1 for _ in io.BytesIO(piece.text))  # On long lines, far quicker than `count`.
    if faults:
        yield Incomplete(f"{name}:{max(lines, 1)}", faults[0])


def _whole(reader: Reader, name: str, faults: list[str]) -> Iterator[Record | Unreadable]:
    yield from _records(reader, lambda: bool(faults))
    if faults:
        yield Incomplete(f"{name}:{max(reader.number, 1)}", faults[0])


def unblocked(items: Iterable[Block | Other]) -> Iterator[Record | Unreadable | Other]:
    for item in items:
        yield from item.records() if isinstance(item, Block) else (item,)


def size_of(item: object) -> int:
    """The number of bytes that are still to be decoded."""
    return len(item.text) if isinstance(item, Block) else 0


def _records(reader: Reader, is_cut_off: Callable[[], bool]) -> Iterator[Record | Unreadable]:
    for item in reader.records():
        if isinstance(item, Record):
            yield from _unpacked(item) if "logEvents" in item.value else (item,)
        # A partial record before a read error is part of that error, and is not reported again.
        elif not (is_cut_off() and item.reason.startswith(ENDS_EARLY)):
            yield item


def read_log_event(message: str, where: str) -> list[Record | Unreadable]:
    """The records in one log event. There are none in plain text, which is what an agent prints."""
    line = message.encode(errors="surrogatepass")
    if not OBJECT.match(line):
        return []
    return [msgspec.structs.replace(item, where=where) for item in Reader(io.BytesIO(line), where).records()]


def _unpacked(record: Record) -> Iterator[Record | Unreadable]:
    """The events in the envelope of a log subscription."""
    if not isinstance(events := record.value["logEvents"], list):
        yield Unreadable(record.where, "`logEvents` must be a list")
    elif record.value.get("messageType") != "CONTROL_MESSAGE":
        for number, event in enumerate(events, 1):
            where = f"{record.where} (event {number})"
            if isinstance(event, dict) and isinstance(message := event.get("message"), str):
                yield from read_log_event(message, where)
            else:
                yield Unreadable(where, "a log event has no `message`")


def _is_named_binary(name: str, head: bytes) -> bool:
    return name.lower().removesuffix(".gz").endswith(protobuf.SUFFIXES) and not OBJECT.match(head)


def _binary(stream: Readable, name: str) -> Record | Unreadable:
    """The bytes do not say which signal they hold, but the collector's names do."""
    signal = named[1] if (named := _SIGNAL.search(name)) else "traces"
    if signal == "metrics":
        return Record(name, {"resourceMetrics": []})
    if len(data := stream.read(RECORD_BYTES.value + 1)) > RECORD_BYTES.value:
        return Unreadable(name, RECORD_BYTES.refusal)
    try:
        return Record(name, protobuf.otlp_record(data, logs=signal == "logs"))
    except InputError as error:
        return Unreadable(name, str(error))
