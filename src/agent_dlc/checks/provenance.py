"""`sourced`: whether a value came whole from the user or from an earlier result, or was made up.

This is the strict matcher. `spelling` has the loose one, for `leak`.
"""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal

from agent_dlc.checks.base import CannotTell
from agent_dlc.checks.evidence import NO_TEXT, NO_TOOLS, Scene, arguments
from agent_dlc.checks.spelling import LETTER, date_spellings, iso_date, plain, scalars
from agent_dlc.checks.values import ascii_punctuation, check_names, values_at

Source = Literal["user", "tools"]

_WORD = rf"[\d{LETTER}]"
_CURRENCY = r"(?:[$€£¥₹]|usd|eur|gbp|chf|inr|jpy)"
_UNIT = (
    r"(?:usd|eur|gbp|chf|inr|jpy|st|nd|rd|th|[ap]m|[kmgt]i?b|[km]g|[kcm]m|m[ls]|oz|"
    r"(?:lb|pc|hr|min|sec|second|minute|hour|day|night|week|month|year|dollar|euro|seat|pack|person|star)s?)"
)
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?")
_DIGITS = re.compile(r"\d+(?:[.,']\d+)*")
_SPACED_DIGITS = re.compile(r"(?<![\d.,])(?<!\d )\d{1,3}(?: \d{3})+(?:[.,]\d+)?(?! ?\d)")
_PHONE = re.compile(r"\+?[\d ()\-]+|\d{3}\.\d{3}\.\d{4}")
_PHONE_DIGITS = 9
"""From this length on, digits name the same phone, card or account however they are grouped."""
_CONTEXT = 16
"""How many characters on each side of a match decide whether it is part of something longer."""

# Each `_LEFT` is searched for in the text before a match, and each `_RIGHT` is matched on the text after it.
_JOINED_LEFT = re.compile(rf"{_WORD}(?:_*|[-.@+])\Z")
_JOINED_RIGHT = re.compile(rf"(?:_*|[-.@+]){_WORD}")
_DATE_LEFT, _DATE_RIGHT = re.compile(r"\d[:/]\Z"), re.compile(r"[:/]\d")
_PATH_LEFT, _PATH_RIGHT = re.compile(rf"(?:{_WORD}|[\s~]|\.\.|^)[/\\]\Z"), re.compile(rf"[/\\][._*]*{_WORD}")
_LABEL_LEFT = re.compile(rf"(?<!{_WORD})(?:{_CURRENCY}|n[or]\.)\Z")
_MINUS_LEFT = re.compile(rf"(?<![\w)%-])-{_CURRENCY}?\Z")
_UNIT_RIGHT = re.compile(rf"-?{_UNIT}(?![-_]?{_WORD})")
_TIME_RIGHT = re.compile(r"t\d\d:\d\d")


def gives(text: str, value: str | int | float) -> bool:
    """Whether a `searchable` text has the value, and not as part of a longer id, path, address, date or number."""
    text, (written, number) = ascii_punctuation(text), _normalised(str(value))
    if number is not None:
        if number in _numbers(text):
            return True
        if not written.isdecimal() or len(written) < _PHONE_DIGITS:
            return False
    pattern, at = _pattern(written), 0
    while found := pattern.search(text, at):
        if not _is_part(written, *_around(found)):
            return True
        at = found.start() + 1
    return False


@lru_cache(maxsize=256)
def _normalised(value: str) -> tuple[str, Decimal | None]:
    """A value as it is searched for in each source in turn, and its number if it is one."""
    written = ascii_punctuation(plain(value)).strip()
    return written, Decimal(written) if _PLAIN_NUMBER.fullmatch(written) else None


def _around(found: re.Match[str]) -> tuple[str, str]:
    start, end = found.span()
    return found.string[max(0, start - _CONTEXT) : start], found.string[end : end + _CONTEXT]


@lru_cache(maxsize=4096)
def _pattern(written: str) -> re.Pattern[str]:
    """The ways to write a value that cannot mean another."""
    if day := iso_date(written):
        return re.compile("|".join(date_spellings(day)))
    digits = re.sub(r"\D", "", written)
    if len(digits) >= _PHONE_DIGITS and _PHONE.fullmatch(written) and not written.startswith("-"):
        dotted = rf"|{digits[:3]}\.{digits[3:6]}\.{digits[6:]}" if len(digits) == 10 else ""
        return re.compile(r"(?:\+\d{1,3}-)?" + "[ ()-]{0,2}".join(digits) + dotted)
    if " " not in written and re.search(r"[@/\\]", written):
        return re.compile(re.escape(written.rstrip("/") or written))
    parts = re.split(r"(\d+|[^\W\d_]+)", written.removeprefix("#").rstrip(".!?") or written)
    for at in range(2, len(parts) - 1, 2):
        parts[at] = _separator(*parts[at - 1 : at + 2], in_id=bool(digits))
    parts[0] = re.escape(parts[0])
    if len(parts) > 1:
        parts[-1] = re.escape(parts[-1])
    return re.compile("".join(parts) or "(?!)")


def _separator(left: str, between: str, right: str, *, in_id: bool) -> str:
    """What may stand between two words of a value. People type A-10 as A10, and card_7 as card 7."""
    if between in ("", "-", " ") and left.isdecimal() != right.isdecimal():
        return r"(?:-|[.,]?\s+)?" if between == " " else "[- ]?"
    if re.fullmatch(r"[.,]?\s+", between):
        return r"\s+" if between.isspace() and left.isdecimal() else r"[.,]?\s+"
    if between in ("-", "_") and in_id:
        return f"[{between} ]"
    return r"\s+".join(map(re.escape, re.split(r"\s+", between)))


def _is_part(written: str, left: str, right: str) -> bool:
    """Whether what stands around a match makes it part of something longer."""
    if iso_date(written) and _TIME_RIGHT.match(right):
        right = ""
    if _JOINED_LEFT.search(left) or _JOINED_RIGHT.match(right):
        return True
    if written[0].isdecimal() and (_DATE_LEFT.search(left) or (re.search(r"\d,\Z", left) and written[0] == "0")):
        return True
    if written[-1].isdecimal() and _DATE_RIGHT.match(right):
        return True
    if written.isdecimal() and _MINUS_LEFT.search(left):
        return True
    if "@" in written:
        return bool(re.search(rf"{_WORD}'\Z", left))
    if written[0] == "/":
        return left.endswith(("~", ".")) or bool(_PATH_RIGHT.match(right))
    # An id may be taken from a URL, and so may a host. A folder or a branch is no source of its parts.
    if "/" not in written and "\\" not in written and (re.search(r"\d", written) or left.endswith("://")):
        return False
    return bool(_PATH_LEFT.search(left) or _PATH_RIGHT.match(right))


@lru_cache(maxsize=256)
def _numbers(text: str) -> frozenset[Decimal]:
    """Each number that stands by itself, with its sign."""
    numbers = set()
    for found in (*_DIGITS.finditer(text), *_SPACED_DIGITS.finditer(text)):
        left, right = _around(found)
        negative = _MINUS_LEFT.search(left)
        joined_left = not _LABEL_LEFT.search(left) and (_JOINED_LEFT.search(left) or _DATE_LEFT.search(left))
        joined_right = not _UNIT_RIGHT.match(right) and (_JOINED_RIGHT.match(right) or _DATE_RIGHT.match(right))
        digits = ("0" if re.search(r"(?<![\w.)])\.\Z", left) else "", found[0].replace(" ", "'"))
        if not joined_left and not joined_right:
            readings = _readings(".".join(filter(None, digits)), left, right)
            numbers |= {Decimal(f"-{one}" if negative else one) for one in readings if _PLAIN_NUMBER.fullmatch(one)}
        # In a row of CSV, only the first and the last cell can be part of what stands beside them.
        if _is_list(found[0], left, right):
            cells = found[0].split(",")
            cells[0] = "" if joined_left else f"-{cells[0]}" if negative else cells[0]
            cells[-1] = "" if joined_right else cells[-1]
            numbers |= {Decimal(cell) for cell in cells if _PLAIN_NUMBER.fullmatch(cell)}
    return frozenset(numbers)


def _readings(digits: str, left: str, right: str) -> Iterator[str]:
    """The digits with a decimal point and no grouping. 1,500 is never 1.5, and 1.500 is 1500 only in euros."""
    in_euros = re.match(r" ?(?:€|eur)", right) or re.search(r"(?:€|eur) ?\Z", left)
    if re.fullmatch(r"[1-9]\d{0,2}(?:\.\d{3})+", digits) and (in_euros or digits.count(".") > 1):
        yield digits.replace(".", "")
    elif re.fullmatch(r"(?:\d+|[1-9]\d{0,2}(?:[,']\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d+)?", digits):
        yield re.sub(r"[,']", "", digits)
    elif re.fullmatch(r"(?:\d+|\d{1,3}(?:[.']\d{3})+),\d\d?", digits):
        yield re.sub(r"[.']", "", digits).replace(",", ".")


def _is_list(digits: str, left: str, right: str) -> bool:
    """Whether the commas between these digits separate numbers, rather than group the digits of one."""
    if "," not in digits or re.search(rf"{_CURRENCY} ?-?\Z", left) or re.match(rf" ?{_CURRENCY}(?![a-z])", right):
        return False
    in_row = left.endswith((",", "[")) or re.match(r",[^\s]", right)
    return bool(in_row) or not re.fullmatch(r"[1-9]\d{0,2}(?:(?:,\d{2,3})*,\d{3}(?:\.\d+)?|(?:\.\d{3})+,\d+)", digits)


def is_sourced(scene: Scene, index: int, paths: tuple[str, ...], only: Source | None = None) -> bool:
    """Whether every value at these paths of a call's arguments has a source."""
    args = arguments(scene.session, scene.session.steps[index])
    if unsourced(scene, index, [values_at(args, path) for path in paths], only):
        return False
    check_names(args, *paths)
    return True


def unsourced(scene: Scene, index: int, values: Iterable[Any], only: Source | None = None) -> list[str | int | float]:
    """The texts and numbers in these values that no user message or result gave before this step.

    Raises `CannotTell` if none is surely made up, and some may have come from what was not captured.
    """
    made_up, doubt = [], None
    for value in dict.fromkeys(found for one in values for found in scalars(one)):
        try:
            if not any(_sources(scene, index, value, only)):
                made_up.append(value)
        except CannotTell as unknown:
            doubt = unknown
    if doubt and not made_up:
        raise doubt
    return made_up


def _sources(scene: Scene, index: int, value: str | int | float, only: Source | None) -> Iterator[bool]:
    """Whether each earlier source has the value. Raises `CannotTell` at the end if one was not captured."""
    session, doubt = scene.session, None
    if only != "user" and "tools" in session.missing:
        doubt = NO_TOOLS
    if only != "tools":
        yield str(value) == (session.user or (scene.example.user if scene.example else None))
        for asked in scene.earlier(scene.asked, index):
            yield gives(scene.words(asked, "text"), value)
        doubt = NO_TEXT if "text" in session.missing else doubt
    for call in scene.earlier(scene.succeeded, index) if only != "user" else ():
        try:
            # A result that only repeats its own arguments is no source.
            yield gives(scene.words(call, "result"), value) and not gives(scene.words(call, "args"), value)
        except CannotTell as unknown:
            doubt = str(unknown)
    if doubt:
        raise CannotTell(doubt)
