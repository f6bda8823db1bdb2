"""Whether a call's tool is one that a rule names.

A namespaced name, such as `mcp__crm__delete_account`, is matched by its last part. A name that differs from the rule's
only in case or separators, such as `deleteAccount`, is a near miss: it may be the same tool or another.
"""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import lru_cache

from agent_dlc.checks.base import CannotTell
from agent_dlc.checks.values import search

_NAMESPACE = re.compile(r"(?<=[^_./:])(?:_{2,}|[./:]+)(?=[^./:])")
_WORD_BREAK = re.compile(r"[-_./:\s]+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_PLAIN_NAME = re.compile(r"[\w./: -]+")
_METHODS: dict[str, Callable[[str, str], bool]] = {
    "startsWith": str.startswith,
    "endsWith": str.endswith,
    "contains": str.__contains__,
    "matches": lambda name, pattern: search(pattern, name),
}
_CHARACTER_CLASS = re.compile(r"(\[[^\]]+\])")


def last_part(name: str) -> str:
    return _NAMESPACE.split(name)[-1]


@lru_cache(maxsize=4096)
def matches_name(name: str, globs: tuple[str, ...]) -> bool:
    """Whether the tool is surely one of those named."""
    return any(fnmatchcase(spelling, glob) for glob in globs for spelling in _spellings(name, glob))


@lru_cache(maxsize=4096)
def near_miss(name: str, globs: tuple[str, ...]) -> str | None:
    """The glob that the name would fit but for its case or separators, if it fits none as it is."""
    if matches_name(name, globs):
        return None
    return next((glob for glob in globs if any(_alike(spelling, glob) for spelling in _spellings(name, glob))), None)


@lru_cache(maxsize=4096)
def may_be(name: str, globs: tuple[str, ...]) -> bool:
    return matches_name(name, globs) or near_miss(name, globs) is not None


def is_named(name: str, globs: tuple[str, ...]) -> bool:
    """Like `matches_name`, but a near miss raises `CannotTell`."""
    if glob := near_miss(name, globs):
        raise CannotTell(misspelt(name, glob))
    return matches_name(name, globs)


@lru_cache(maxsize=4096)
def as_written(name: str, texts: tuple[str, ...], tests: tuple[tuple[str, str], ...]) -> tuple[str, str | None]:
    """The name as a condition should see it, and another spelling that it may have meant.

    `texts` are the condition's strings, and `tests` its method calls on a tool's name, such as ("startsWith", "get_").
    """

    def passed(spelling: str) -> set[tuple[str, str]]:
        return {(method, text) for method, text in tests if _METHODS[method](spelling, text)}

    names, last = tuple(filter(_PLAIN_NAME.fullmatch, texts)), last_part(name)
    if passed(name) - passed(last):  # It asks about the namespace.
        return name, None
    if exact := [text for text in names if matches_name(name, (text,))]:
        return max(exact, key=len), None
    return last, near_miss(name, names) or (_snake_case(last) if passed(_snake_case(last)) - passed(last) else None)


def misspelt(name: str, written: str) -> str:
    return f"the tool {name!r} differs from {written!r} only in case or separators; write it as the agent calls it"


def _spellings(name: str, glob: str) -> list[str]:
    """The whole name, its last part, and as many last parts as the glob has.

    No others: `delete*` is not about `mcp__deleted_items__list`.
    """
    starts = [separator.end() for separator in _NAMESPACE.finditer(name)]
    parts = len(_NAMESPACE.split(glob))
    return [name, *(name[starts[-count] :] for count in {1, parts} if count <= len(starts))]


def _alike(name: str, glob: str) -> bool:
    if not re.search(r"[*?[]", glob):
        return _snake_case(name).replace("_", "") == _snake_case(glob).replace("_", "")
    # A glob keeps its word breaks, so that `book_*` is near `bookFlight` and not `bookings`.
    pieces = _CHARACTER_CLASS.split(glob)
    pieces[::2] = map(_snake_case, pieces[::2])
    return fnmatchcase(_snake_case(name), "".join(pieces))


def _snake_case(name: str) -> str:
    return _WORD_BREAK.sub("_", name).casefold()
