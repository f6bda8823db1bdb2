"""The JSON objects in a text, and cutting a text between them. Corruption loses only the record that it is in."""

import io
import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import msgspec

from agent_dlc.runtime.limits import NESTING, RECORD_BYTES
from agent_dlc.traces.session import Unreadable
from agent_dlc.traces.streams import BUFFER
from agent_dlc.traces.values import NOT_JSON, decode, too_deep

EXPORTED = re.compile(rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z ")
"""How each event starts in an export of CloudWatch Logs."""
OBJECT = re.compile(rb'\s*\{\s*"')
# A list, a tau2 result file or an Inspect log: the limit on a record holds for its members, not for the whole.
_COLLECTION = re.compile(
    rb'\s*(\[|\{\s*("timestamp":\s*"[^"]*",\s*)?"(info|tasks|simulations)"\s*:'
    rb'|\{\s*"version":\s*\d+,\s*"status":\s*"\w+",\s*"eval"\s*:)'
)
_FILLER = re.compile(r"[\s,\ufeff]*")
_ESCAPED_BYTE = re.compile("[\udc80-\udcff\0]")
_HALF, _HALF_ESCAPED = re.compile("[\ud800-\udfff]"), re.compile(r"\\u[dD][89a-fA-F]")
_SCANNER = json.JSONDecoder()
ENDS_EARLY = "not valid JSON: it ends in the middle of a record"

FIRST_BYTES, BLOCK_BYTES = 2**17, 2**20
"""The first block is small, for callers that only look at how a file starts."""

# No document has an object right after another, so a reader starts afresh here whatever came before.
_BETWEEN = re.compile(rb"\}\r?\n(?=\{)")
_BETWEEN_EVENTS = re.compile(rb"\}\r?\n(?=" + EXPORTED.pattern + rb'\{")')


class Record(msgspec.Struct):
    where: str
    value: Any
    also: tuple[str, ...] = ()
    """Where the rest of it is, if it was gathered from the entries of a log."""


class Reader:
    def __init__(self, lines: io.BufferedIOBase, name: str, before: int = 0) -> None:
        self.number = before
        self._lines, self._name = lines, name
        self._size, self._depth = RECORD_BYTES.value, NESTING.value

    def records(self) -> Iterator[Record | Unreadable]:
        line = self._next_line()
        while line:
            first = self.number
            try:
                value = decode(line) if len(line) <= self._size else None
            except NOT_JSON:
                value = None
            if isinstance(value, dict):
                where = f"{self._name}:{first}"
                yield Unreadable(where, NESTING.refusal) if too_deep(value, self._depth) else Record(where, value)
                line = self._next_line()
                continue
            passage, line = self._gather(line)
            if passage is None:
                yield Unreadable(f"{self._name}:{first}", RECORD_BYTES.refusal)
            else:
                yield from self._scan(passage, first)

    def _next_line(self) -> bytes:
        """One line. Of a line that is too long to be a record, only enough to show that."""
        line = self._lines.readline(self._size + 8)
        self.number += bool(line)
        if len(line) == self._size + 8 and not line.endswith(b"\n"):
            if _COLLECTION.match(line.removeprefix(BOM_UTF8)):
                line += self._lines.readline()
            else:
                while (rest := self._lines.readline(BUFFER)) and not rest.endswith(b"\n"):
                    pass
        return line.removeprefix(BOM_UTF8)

    def _gather(self, line: bytes) -> tuple[str | None, bytes]:
        """The text from this line to the next record (None if too long), and that record's first line."""
        passage = bytearray(line)
        last = line.rstrip()[-1:]
        fits = self._fits(passage)
        opens = line.lstrip().startswith((b"{", b"["))
        previous = self.number
        while (line := self._next_line()) and opens:
            bare = line.strip()
            # Within a document an object always follows one of these, so any other starts a new record.
            if bare.startswith(b"{") and last not in (b"[", b",", b":"):
                break
            if len(line) > self._size and not _COLLECTION.match(passage):
                break
            last = bare[-1:] or last
            if fits:
                # A line that an export's reader skipped still counts in the line numbers of messages.
                passage += b"\n" * (self.number - previous - 1) + line
                previous = self.number
                fits = self._fits(passage)
        return passage.decode(errors="surrogateescape") if fits else None, line

    def _fits(self, passage: bytearray) -> bool:
        return len(passage) <= self._size + len(b"\r\n") or bool(_COLLECTION.match(passage))

    def _scan(self, text: str, line: int) -> Iterator[Record | Unreadable]:
        """The slow path: values over several lines, several on a line, lists, NaN, and damage."""
        at = counted = 0
        member: int | None = None
        damaged = False
        while (at := _skip(text, at)) < len(text):
            line += text.count("\n", counted, at)
            counted = at
            if text[at] == "[" and member is None and text.startswith(("{", "]"), _skip(text, at + 1)):
                member, at = 0, at + 1
            elif text[at] == "]" and member is not None:
                member, at = None, at + 1
            else:
                member = None if member is None else member + 1
                item, end = self._value(text, at, f"{self._name}:{line}" + (f" (item {member})" if member else ""))
                damaged = end is None
                at = end or _resume(text, at)
                yield item
        if member is not None and not damaged:
            yield Unreadable(f"{self._name}:{line}", ENDS_EARLY)

    def _value(self, text: str, at: int, where: str) -> tuple[Record | Unreadable, int | None]:
        try:
            value, end = _SCANNER.raw_decode(text, at)
        except RecursionError:
            return Unreadable(where, NESTING.refusal), None
        except ValueError as error:
            return Unreadable(where, _why(text, at, error)), None
        if not isinstance(value, dict):
            return Unreadable(where, "not a JSON object"), None
        if too_deep(value, self._depth):
            return Unreadable(where, NESTING.refusal), end
        if _HALF_ESCAPED.search(text, at, end) and not _ESCAPED_BYTE.search(text, at, end):
            # A text that was cut in the middle of an emoji loses only that character.
            value = json.loads(_HALF.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
        try:
            # Written out and read again, so that it is what the fast path would give: NaN becomes null.
            written = msgspec.json.encode(value)
            value = decode(written)
        except ValueError:
            return Unreadable(where, "not valid UTF-8 text"), end
        if len(written) > self._size and "simulations" not in value and not ("eval" in value and "samples" in value):
            return Unreadable(where, RECORD_BYTES.refusal), end
        return Record(where, value), end


def _skip(text: str, at: int) -> int:
    filler = _FILLER.match(text, at)
    return filler.end() if filler else at


def _resume(text: str, at: int) -> int:
    """Where to go on after a broken value: the next line that is no part of it, going by indentation."""
    before = text[text.rfind("\n", 0, at) + 1 : at]
    indent = len(before) - len(before.lstrip())
    following = re.compile(rf"\n[ \t]{{0,{indent}}}(?=[^\s}}\]])").search(text, at)
    return following.end() if following else len(text)


def _why(text: str, at: int, error: ValueError) -> str:
    if _ESCAPED_BYTE.search(text, at, at + 4):
        return "not valid UTF-8 text"
    if not isinstance(error, json.JSONDecodeError):
        return "not valid JSON: a number is too long"
    if text[at] in "{[" and (error.msg.startswith("Unterminated") or not text[error.pos :].strip()):
        return ENDS_EARLY
    below = text.count("\n", at, error.pos)
    return f"not valid JSON at column {error.colno}" + (f", {below} lines below" if below else "")


class ExportReader(Reader):
    """Each event has a time in front, and goes on until the next. Plain text is what an agent prints."""

    _in_text = False

    def _next_line(self) -> bytes:
        while line := super()._next_line():
            if stamp := EXPORTED.match(line):
                line = line[stamp.end() :]
                self._in_text = not (OBJECT.match(line) or line.strip() == b"{")
            if not self._in_text or line.startswith(b'{"'):
                break
        return line


class Cut(NamedTuple):
    text: bytes
    is_last: bool


class Uncut(NamedTuple):
    """The rest of a text in which no record ends within the limit on one. It can only be streamed."""

    chunks: Iterator[bytes]


def cut(chunks: Iterator[bytes], *, exported: bool) -> Iterator[Cut | Uncut]:
    """A record boundary that spans two chunks is skipped in favour of the next."""
    between, most = _BETWEEN_EVENTS if exported else _BETWEEN, BLOCK_BYTES + RECORD_BYTES.value
    held: list[bytes] = []
    size, wanted = 0, FIRST_BYTES
    for chunk in chunks:
        while found := between.search(chunk, max(0, wanted - size)):
            yield Cut(b"".join([*held, chunk[: found.end()]]), is_last=False)
            chunk, held, size, wanted = chunk[found.end() :], [], 0, BLOCK_BYTES
        held.append(chunk)
        if (size := size + len(chunk)) > most:
            yield Uncut(chain(held, chunks))
            return
    yield Cut(b"".join(held), is_last=True)
