"""What a refused file looks like, and one message for all its records."""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterable
from dataclasses import dataclass, field

LOOKS_LIKE = "it looks like "
UNKNOWN_FORMAT = "not in a known trace format"

_BINARY = {
    b"%PDF-": "a PDF",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"SQLite format 3": "an SQLite database",
    b"\x28\xb5\x2f\xfd": "Zstandard data: unpack it, or use gzip",
    b"\xfd7zXZ": "xz data: unpack it, or use gzip",
    b"BZh9": "bzip2 data: unpack it, or use gzip",
    BOM_UTF16_LE: "UTF-16 text: save it as UTF-8",
    BOM_UTF16_BE: "UTF-16 text: save it as UTF-8",
}
_JSON = re.compile(rb'\A\s*(\{|\[\s*([\[\]{"]|\Z))|\{\s*"')
_LINE = re.compile(rb"^\s*[\[{]", re.MULTILINE)
_MESSAGE = re.compile(rf"(.*?)(?::\d+)?(?: \(\w+ \d+\))*: ((?:{LOOKS_LIKE}|{UNKNOWN_FORMAT}).*)", re.DOTALL)


def binary_kind(head: bytes) -> str | None:
    """Why a file that starts so has no lines to read."""
    if head[257:263] in (b"ustar\0", b"ustar "):
        return f"{LOOKS_LIKE}a tar archive: unpack it, and name the folder"
    return next((LOOKS_LIKE + kind for start, kind in _BINARY.items() if head.startswith(start)), None)


def text_kind(head: bytes) -> str | None:
    """Why the lines of a file that starts so are refused. None if it may be JSON."""
    head = head.removeprefix(BOM_UTF8).lstrip()
    if head.startswith(b"<"):
        kind = "HTML" if re.search(rb"(?i)<(!doctype html|html|body)", head[:1000]) else "XML"
    elif _is_table(head) and not _LINE.search(head):
        kind = "CSV"
    elif not head or _JSON.search(head):
        return None
    else:
        kind = "binary data" if b"\0" in head else "plain text"
    return f"{LOOKS_LIKE}{kind}, and not a known trace format"


def _is_table(head: bytes) -> bool:
    if not re.match(rb'"?[\w .]*"?[,;\t]', head):
        return False
    header, *rows = head.split(b"\n", 3)[:3]
    rows = [row for row in rows if row.strip()]
    return bool(rows) and any(0 < header.count(mark) <= min(row.count(mark) for row in rows) for mark in b",;\t")


@dataclass
class Refusals:
    """Messages about unreadable records. A file's records in an unknown format share one; damage keeps its own."""

    most: int | None = None
    _found: dict[str, tuple[str, int]] = field(default_factory=dict)

    def add(self, message: str) -> None:
        refused = _MESSAGE.fullmatch(message)
        key = refused[1] if refused else message
        if key in self._found or self.most is None or len(self._found) < self.most:
            first, count = self._found.get(key, (message, 0))
            self._found[key] = first, count + 1

    @property
    def records(self) -> int:
        return sum(count for _, count in self._found.values())

    def messages(self) -> list[str]:
        return [_message(first, count) for first, count in self._found.values()]


def _message(first: str, count: int) -> str:
    if count == 1 or not (refused := _MESSAGE.fullmatch(first)):
        return first
    if refused[2].startswith(LOOKS_LIKE):
        return f"{refused[1]}: {refused[2]} ({count:,} records)"
    return f"{first}; {count:,} JSON records of this file are in no known format"


def summarised(messages: Iterable[object]) -> list[str]:
    refusals = Refusals()
    for message in messages:
        refusals.add(str(message))
    return refusals.messages()
