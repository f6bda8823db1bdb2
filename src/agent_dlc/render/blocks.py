"""What a report is made of. All text is plain: the renderers escape it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Tone = Literal["plain", "good", "bad", "unsure", "quiet", "strong"]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@dataclass(frozen=True)
class Text:
    """A line, or a table's cell."""

    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Heading:
    text: str
    tone: Tone = "strong"


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Text | str]]


Block = Text | Heading | Bullets | Table
Report = list[Block]


def printable(text: str) -> str:
    """With control characters made visible, so that a trace cannot send escape sequences to a terminal."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def cell(value: Text | str) -> Text:
    return value if isinstance(value, Text) else Text(value)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def clipped(text: str, width: int = 160) -> str:
    """On one line."""
    line = " ".join(text.split())
    return line if len(line) <= width else line[: width - 1] + "…"
