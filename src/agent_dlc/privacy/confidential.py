"""Which values are confidential by a team's `privacy` settings, or because they are credentials."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import regex

from agent_dlc.checks.spelling import scalars
from agent_dlc.checks.values import parsed
from agent_dlc.config.observe import Privacy
from agent_dlc.errors import InputError
from agent_dlc.traces.secrets import LABEL, PASSWORD, credential_spans

_LABELLED = r"""(?<![a-z0-9_])(?:%s)\\?["']?\h?[:=]\h?(?:\\?["'](?<mask>[^"'\\\n]+)|(?<mask>[^\n,;|"'{}\[\]\\]+))"""
_SECONDS = 5


@dataclass(frozen=True)
class Confidential:
    settings: Privacy

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        yield from credential_spans(text)
        for pattern in self._patterns:
            try:
                for found in pattern.finditer(text, timeout=_SECONDS):
                    yield found.span("mask") if found.groupdict().get("mask") else found.span()
            except TimeoutError:
                raise InputError(f"privacy.patterns: {pattern.pattern} took over {_SECONDS} s on one text") from None

    def is_field(self, key: object, value: Any) -> bool:
        """Whether all that is under this key is confidential."""
        name = _folded(str(key))
        if name in self._fields:
            return True
        if not isinstance(value, str | int) or not _names_credential(name):
            return False
        # A plain word, as in `authorization: approved`, is a credential only if it is a password.
        return not str(value).isalpha() or bool(regex.search(PASSWORD, name))

    def in_fields(self, value: Any) -> Iterator[tuple[str, str]]:
        """Each value of a confidential field, with the field's key."""
        value = parsed(value)
        if isinstance(value, dict):
            for key, item in value.items():
                if self.is_field(key, item):
                    yield from ((str(key), str(one)) for one in scalars(item))
                    # Keys with digits in them are data, such as the ids of a customer's cards.
                    keys = item if isinstance(item, dict) else ()
                    yield from ((str(key), str(one)) for one in keys if sum(map(str.isdigit, str(one))) >= 4)
                else:
                    yield from self.in_fields(item)
        elif isinstance(value, list):
            for item in value:
                yield from self.in_fields(item)

    @cached_property
    def _fields(self) -> frozenset[str]:
        # Of a path, as the `leak` check takes one, the last key is enough.
        return frozenset(filter(None, (_folded(name.rpartition(".")[2]) for name in self.settings.fields or ())))

    @cached_property
    def _patterns(self) -> list[regex.Pattern[str]]:
        patterns = [regex.compile(pattern) for pattern in self.settings.patterns or ()]
        labels = "|".join("[_ -]?".join(name) for name in sorted(self._fields))
        return [*patterns, regex.compile(_LABELLED % labels, regex.IGNORECASE)] if labels else patterns


@lru_cache(maxsize=4096)
def _folded(name: str) -> str:
    return "".join(filter(str.isalnum, name)).casefold()


@lru_cache(maxsize=4096)
def _names_credential(name: str) -> bool:
    return bool(regex.search(rf"(?:{LABEL}|^token)$", name))
