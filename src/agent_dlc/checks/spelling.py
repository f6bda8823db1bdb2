"""`leak`'s loose matching: whether a value appears in a text, however it was punctuated or formatted.

`provenance` has the strict matcher, for `sourced`.
"""

import html
import re
import time
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date
from decimal import Decimal
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple
from urllib.parse import unquote

from agent_dlc.checks.values import parsed

MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_GAP = r"(?:[\W_]{0,3}|[ *`_.\-\u2013\u2014]{4,8})"
LETTER = r"a-zß-ɏͰ-ӿ"
"""Scripts that put spaces between words. In the others a value may touch the words around it."""
_SHORT = 6
"""A value with fewer characters is too easily made up of unrelated ones, such as 12 in "1, 2"."""
_NUMBER = re.compile(r"(?:(?<![\w.,])|(?<=usd|eur|gbp|chf|inr|jpy))\d+(?:[.,']\d+)*(?!\d)")
_SPACED = re.compile(r"(?<![\w.,])\d{1,3}(?: \d{3})+(?:[.,]\d+)?(?!\d)")
_AMOUNT = re.compile(r"[$€£¥]? ?-?((?:0|[1-9]\d*|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d+)?)(?: ?(?:[$€£¥]|usd|eur|gbp))?")
_DAYS = ("%Y-%m-%d", "%Y/%m/%d", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%B %d, %Y", "%b %d, %Y", "%d %B %Y", "%d %b %Y")
_DAY_SHAPE = re.compile(r"\d{4}\W+\d\d?\W+\d\d?|(?:(?:\d\d?|[^\W\d]+)\W+){2}\d{4}")
"""Rules most values out before `strptime`, which is slow."""
_PHONE = re.compile(r"\+?[\d\s().\-/]+")
SUBSCRIBER_DIGITS = 7
_ESCAPED_SPACE = re.compile(r"\\[nrt]")

Value = str | int | float

_TOKEN = re.compile(rf"\d+|(?:(?=\w)[{LETTER}])+|[^\W_]")
_MONTH_NUMBERS = {name[:3]: number for number, name in enumerate(MONTHS, 1)}
_DATE_PART = re.compile("|".join([r"\d+", *_MONTH_NUMBERS]))
_DEPTH = 64
"""Of a longer value, only this many characters from its end are indexed."""
_WHOLE, _TAIL = 0, 1
"""Keys in the trie for the values that end at a node: if a word starts there, and in any case."""


def scalars(value: Any, *, keys: bool = False) -> Iterator[str | int | float]:
    """Every text and number in a value. Truth values and nulls identify nothing."""
    pending = [value]
    while pending:
        item = pending.pop()
        # Most items are plain texts, and this loop is much of the cost of `sourced`, so they take the shortest path.
        if isinstance(item, str) and ("{" in item or "[" in item):
            item = parsed(item)
        if isinstance(item, str):
            if item.strip():
                yield item
        elif isinstance(item, dict):
            pending += item.values()
            if keys:
                pending += item
        elif isinstance(item, list):
            pending += item
        elif isinstance(item, (int, float)) and not isinstance(item, bool):
            yield item


def searchable(value: Any) -> str:
    """A value as plain text. The wide gap keeps neighbours from reading as one value."""
    return plain(" | | ".join(map(str, scalars(value, keys=True))))


def appears(value: str | int | float, text: str) -> bool:
    """In a `searchable` text: in any letter case, with other punctuation, or as the same number or date."""
    if not isinstance(value, str) and Decimal(str(value)).copy_abs() in _numbers_in(text):
        return True
    return _spellings(str(value)).search(text) is not None


def shows(value: str | int | float, text: str) -> bool:
    """Like `appears`, and also the parts that give a value away, such as a phone number without its area code."""
    if (amount := _forms_of(str(value)).amount) is not None and amount in _numbers_in(text):
        return True
    if appears(value, _undisguised(text) if "@" in str(value) else text):
        return True
    return _identifying_parts(str(value)).search(text) is not None


def _undisguised(text: str) -> str:
    """Without words such as "at" and "dot", which disguise an email address."""
    return re.sub(r"[\[( ]at[\]) ]|[\[( ]dot[\]) ]", ".", text)


class Forms(NamedTuple):
    """What a value may be, besides a row of characters."""

    amount: Decimal | None
    days: tuple[date, ...]
    phone: str
    """Its digits, if it may be a phone number."""
    names: tuple[str, ...]
    """Its two words, if it may be a person's name."""


@lru_cache(maxsize=4096)
def _forms_of(value: str) -> Forms:
    written = plain(value).strip()
    amount, days = _AMOUNT.fullmatch(written), tuple(days_meant(written))
    phone = re.sub(r",? ?(?:x|ext\.?) ?\d{1,5}$", "", written)
    digits = re.sub(r"\D", "", phone)
    is_phone = _PHONE.fullmatch(phone) and SUBSCRIBER_DIGITS < len(digits) <= 15 and not days
    name = re.fullmatch(r"([^\W\d]{2,}),? ([^\W\d]{2,})", written)
    return Forms(
        amount=Decimal(amount[1].replace(",", "")) if amount else None,
        days=days,
        phone=digits if is_phone else "",
        names=name.groups() if name else (),
    )


@lru_cache(maxsize=4096)
def _identifying_parts(value: str) -> re.Pattern[str]:
    _, days, digits, names = _forms_of(value)
    parts = [spelling for day in days for spelling in date_spellings(day)]
    if digits:
        # Dialling codes differ, so nine digits settle it. Fewer count if the text has no more than those.
        tails = [_GAP.join(digits[-9:]), *(r"(?<!\d)(?<!\d[\W_])(?<!\d\W\W)" + _GAP.join(digits[-n:]) for n in (7, 8))]
        parts.append(rf"(?:{'|'.join(tails)})(?!\d)")
    if names:
        parts.append(rf"\b{names[1]},? {names[0]}\b")
    return re.compile("|".join(parts) or "(?!)")


def days_meant(written: str) -> Iterator[date]:
    """Each day that a date or a timestamp may mean."""
    day = re.sub(r"[t ]\d\d:\d\d.*", "", written)
    for form in _DAYS if len(day) < 20 and _DAY_SHAPE.fullmatch(day) else ():
        with suppress(ValueError):
            yield date(*time.strptime(day, form)[:3])


def plain(text: str) -> str:
    """In lower case, without escapes, accents or invisible characters."""
    decoded = unicodedata.normalize("NFKD", html.unescape(unquote(_ESCAPED_SPACE.sub(" ", text)))).casefold()
    if decoded.isascii():
        return decoded
    visible = (char for char in decoded if unicodedata.category(char) not in ("Mn", "Cf"))
    return "".join(str(unicodedata.decimal(char, char)) for char in visible)


@lru_cache(maxsize=4096)
def _spellings(value: str) -> re.Pattern[str]:
    written = plain(value).strip()
    characters = re.findall(r"[^\W_]", written)
    if not characters:
        return re.compile(re.escape(written) or "(?!)")
    if len(characters) >= _SHORT:
        body = _GAP.join(map(re.escape, characters))
    else:
        body = r"[\W_]?".join(map(re.escape, re.findall(r"\d+(?:\.\d+)*|[^\W\d_]+", written) or characters))
    # An id is not in a longer one: R1 is not in R12, nor 42 in 1.42 or 42.5.
    number_left = r"(?<!\d)" if len(characters) >= _SHORT else r"(?<!\d)(?<!\d\.)"
    left = number_left if characters[0].isdigit() else rf"(?<![\d{LETTER}])"
    right = r"(?!\d)(?!\.\d*[1-9])" if characters[-1].isdigit() else rf"(?![\d{LETTER}])"
    day = iso_date(written)
    return re.compile("|".join([left + body + right, *(date_spellings(day) if day else ())]))


def iso_date(written: str) -> date | None:
    try:
        return date.fromisoformat(written) if re.fullmatch(r"\d{4}-\d\d-\d\d", written) else None
    except ValueError:
        return None


def date_spellings(when: date) -> Iterator[str]:
    name = MONTHS[when.month - 1]
    day, month = rf"0?{when.day}(?:st|nd|rd|th)?", rf"(?:0?{when.month}|{name[:3]}t?(?:{name[3:]})?)"
    year, gap = (
        rf"(?:{when.year // 100})?{when.year % 100:02}",
        r"(?:[\W年月]{1,3}| of |(?<=\d)(?=[a-z])|(?<=[a-z])(?=\d))",
    )
    for parts in ((day, month, year), (month, day, year), (year, month, day)):
        yield rf"(?<![^\W_]){gap.join(parts)}(?!\d)"


@lru_cache(maxsize=256)
def _numbers_in(text: str) -> frozenset[Decimal]:
    """Each number in the text, read with a decimal point and with a decimal comma."""
    found = set()
    for written in (*_NUMBER.findall(text), *(spaced.replace(" ", "'") for spaced in _SPACED.findall(text))):
        for group, point in ((",", "."), (".", ",")):
            if re.fullmatch(rf"(\d+|\d{{1,3}}([{group}']\d{{3}})+)([{point}]\d+)?", written):
                found.add(Decimal(re.sub(f"[{group}']", "", written).replace(",", ".")))
    return frozenset(found)


class ValueIndex:
    """Finds, in one pass over a text, which of many values it may show.

    It only narrows the search, and `shows` decides. So it must return every value that `shows` would accept.
    """

    def __init__(self, values: Iterable[Value]) -> None:
        self._trie: dict[Any, Any] = {}
        """The letters and digits of each value, last first."""
        self._amounts: defaultdict[Decimal, list[Value]] = defaultdict(list)
        self._days: defaultdict[tuple[int, ...], list[Value]] = defaultdict(list)
        self._marks: list[Value] = []
        """Values without a letter or digit."""
        for value in values:
            self._add(value)

    def _add(self, value: Value) -> None:
        forms = _forms_of(str(value))
        if not self._insert(plain(str(value)), value, _WHOLE):
            self._marks.append(value)
        if forms.names:
            self._insert("".join(reversed(forms.names)), value, _WHOLE)
        if forms.phone:
            self._insert(forms.phone[-SUBSCRIBER_DIGITS:], value, _TAIL)
        if (amount := forms.amount if isinstance(value, str) else Decimal(str(value)).copy_abs()) is not None:
            self._amounts[amount].append(value)
        for day in forms.days:
            self._days[_day_key([day.year, day.month, day.day])].append(value)

    def _insert(self, written: str, value: Value, end: int) -> bool:
        characters, node = "".join(_TOKEN.findall(written)), self._trie
        for character in reversed(characters[-_DEPTH:]):
            node = node.setdefault(character, {})
        node.setdefault(_TAIL if len(characters) > _DEPTH else end, []).append(value)
        return bool(characters)

    def candidates(self, text: str) -> set[Value]:
        """The values that a `searchable` text may show."""
        found = set(self._marks)
        for variant in {text, _undisguised(text)}:
            found.update(value for values in self._spelt(variant) for value in values)
        for amount in _numbers_in(text) if self._amounts else ():
            found.update(self._amounts.get(amount, ()))
        if self._days:
            parts = [_MONTH_NUMBERS.get(part) or int(part[-2:]) for part in _DATE_PART.findall(text)]
            for key in {_day_key(parts[at : at + 3]) for at in range(len(parts) - 2)}:
                found.update(self._days.get(key, ()))
        return found

    def _spelt(self, text: str) -> Iterator[list[Value]]:
        """Values whose letters and digits the text has in a row, whatever stands between them."""
        tokens = _TOKEN.findall(text)
        characters, edges = "".join(tokens), {0, *accumulate(map(len, tokens))}
        for at in edges:
            node = self._trie
            while at and (node := node.get(characters[(at := at - 1)], {})):
                if _TAIL in node:
                    yield node[_TAIL]
                if _WHOLE in node and at in edges:
                    yield node[_WHOLE]


def _day_key(parts: list[int]) -> tuple[int, ...]:
    """The same in any order of day, month and year, and with or without the century."""
    return tuple(sorted(part % 100 for part in parts))
