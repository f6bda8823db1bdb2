"""Inspect's `.eval` logs: zip files with a member for each sample."""

import copy
import io
import zipfile
import zlib
from collections.abc import Iterator

import zstandard

from agent_dlc.runtime.limits import OBJECT_BYTES, RECORD_BYTES
from agent_dlc.traces.jsontext import Reader, Record
from agent_dlc.traces.session import Unreadable

ZIP = b"PK\x03\x04"
_ZSTANDARD = 93
_HEADERS = ("header.json", "_journal/start.json")
_DAMAGE = (zipfile.BadZipFile, zlib.error, zstandard.ZstdError, EOFError, RuntimeError, OSError, ValueError)


def read_zip(data: bytes, name: str) -> Iterator[Record | Unreadable]:
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
    except _DAMAGE:
        yield Unreadable(name, "it looks like a zip file that is cut off or damaged")
        return
    # A sample that was run again is written again under the same name, and the last one counts.
    members = {member.filename: member for member in archive.infolist()}
    samples = [member for key, member in members.items() if key.startswith("samples/") and key.endswith(".json")]
    header = next((members[key] for key in _HEADERS if key in members), None)
    if header is None:
        yield Unreadable(name, "it looks like a zip file, and not an Inspect log: unpack it, and name the folder")
    elif sum(member.file_size for member in samples) > OBJECT_BYTES.value:
        yield Unreadable(name, OBJECT_BYTES.refusal)
    elif not samples:
        yield Unreadable(name, "an Inspect log with no samples")
    elif isinstance(head := _member(archive, header, name), Unreadable):
        yield head
    else:
        for number, member in enumerate(samples, 1):
            item = _member(archive, member, f"{name} (item {number})")
            if isinstance(item, Record):
                item.value = {"eval": head.value.get("eval"), "sample": item.value}
            yield item


def _member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, where: str) -> Record | Unreadable:
    if member.file_size > RECORD_BYTES.value:
        return Unreadable(where, RECORD_BYTES.refusal)
    try:
        text = _inflated(archive, member)
    except _DAMAGE as error:
        return Unreadable(where, f"{member.filename} is damaged ({error})")
    item = next(Reader(io.BytesIO(text), where).records(), Unreadable(where, f"{member.filename} is empty"))
    return Record(where, item.value) if isinstance(item, Record) else Unreadable(where, item.reason)


def _inflated(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    if member.compress_type != _ZSTANDARD:
        with archive.open(member) as stream:
            return stream.read(member.file_size)
    # `zipfile` knows Zstandard only from Python 3.14, so it is asked for the bytes as they are stored.
    stored = copy.copy(member)
    stored.compress_type, stored.file_size = zipfile.ZIP_STORED, member.compress_size
    del stored.CRC
    with zstandard.ZstdDecompressor().stream_reader(archive.read(stored), read_across_frames=True) as reader:
        text = reader.read(member.file_size)
    if zlib.crc32(text) != member.CRC:
        raise zipfile.BadZipFile("its checksum is wrong")
    return text
