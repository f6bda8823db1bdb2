"""An index of many values, which finds those that a text may show in one pass over the text.

It only narrows the search: `spelling.shows` decides. So it must offer every value that `shows` would accept.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import accumulate
from typing import Any

from agent_dlc.checks.spelling import LETTER, MONTHS, SUBSCRIBER_DIGITS, forms_of, numbers_in, plain, undisguised

Value = str | int | float

_TOKEN = re.compile(rf"\d+|(?:(?=\w)[{LETTER}])+|[^\W_]")
_MONTH_NUMBERS = {name[:3]: number for number, name in enumerate(MONTHS, 1)}
_DATE_PART = re.compile("|".join([r"\d+", *_MONTH_NUMBERS]))
_DEPTH = 64
"""Of a longer value, only this many characters from its end are indexed."""
_WHOLE, _TAIL = 0, 1
"""Keys in the trie for the values that end at a node: if a word starts there, and in any case."""


class ValueIndex:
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
        forms = forms_of(str(value))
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
        for variant in {text, undisguised(text)}:
            found.update(value for values in self._spelt(variant) for value in values)
        for amount in numbers_in(text) if self._amounts else ():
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
