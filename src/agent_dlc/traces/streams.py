"""Unwrapping a file's text: gzip, once or twice, and records that were concatenated without a separator."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any, Protocol

from agent_dlc.runtime.limits import OBJECT_BYTES

GZIP = b"\x1f\x8b"
BUFFER = 2**18
_LAYERS = 3
_HEAD = 2**16
_ENVELOPE = re.compile(rb'\s*\{\s*"(messageType|logEvents|owner|logGroup)"')
# This cannot occur inside valid JSON: the quote would end a string, and no letter may follow one.
_JOINT = re.compile(rb'\}(?=\{"[A-Za-z_])')


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


def inflated(stream: Readable, faults: list[str]) -> tuple[bytes, Iterator[bytes]]:
    """The first bytes, and all of them in blocks. These end early, with a note in `faults`, at damage or the limit."""
    head, blocks = _peek(_blocks(stream, faults))
    for _ in range(_LAYERS):
        if head.startswith(GZIP):
            head, blocks = _peek(_blocks(gzip.GzipFile(fileobj=as_file(blocks)), faults))
    return head, blocks


def parted(head: bytes, blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Gives a line to each record of an object that Firehose wrote, which can be one line of any length."""
    if not (_ENVELOPE.match(head) or (b"\n" not in head[:_HEAD] and _JOINT.search(head, 0, _HEAD))):
        yield from blocks
        return
    held = b""
    for block in blocks:
        text = _JOINT.sub(b"}\n", held + block)
        yield text[:-3]
        held = text[-3:]
    yield held


def as_file(blocks: Iterator[bytes]) -> io.BufferedReader:
    return io.BufferedReader(_Raw(blocks), BUFFER)


def _blocks(stream: Readable, faults: list[str]) -> Iterator[bytes]:
    left = OBJECT_BYTES.value
    try:
        # Unlike `read`, `read1` hands over what it has inflated before it meets the damage.
        for block in iter(partial(getattr(stream, "read1", stream.read), BUFFER), b""):
            yield block[:left]
            if (left := left - len(block)) < 0:
                faults.append(OBJECT_BYTES.refusal)
                return
    except EOFError:
        faults.append("the gzip data is cut off")
    except (gzip.BadGzipFile, zlib.error) as error:
        faults.append(f"the gzip data is damaged ({error})")


def _peek(blocks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    head = b""
    for block in blocks:
        if len(head := head + block) >= _HEAD:
            break
    return head, chain([head], blocks)


class _Raw(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = filter(None, blocks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size
