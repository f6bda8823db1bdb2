"""Finding and comparing values in arguments, results and outcomes."""

import ast
import contextlib
import math
import re
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import cache, lru_cache, wraps
from itertools import islice
from typing import Any, ParamSpec, TypeVar

import msgspec
import regex

from agent_dlc.checks.base import CannotTell

REGEX_SECONDS = 1.0
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_PUNCTUATION = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u201b\u02bc\u2032", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-")
)
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_SPACES = regex.compile(r"\p{Zs}")
_compiled = cache(regex.compile)
_spent: ContextVar[dict[str, float] | None] = ContextVar("spent", default=None)
"""The CPU time that each regex has used on the session being scored."""
P = ParamSpec("P")
T = TypeVar("T")


def shares_regex_limit(function: Callable[P, T]) -> Callable[P, T]:
    """Within a call, each regex has about `REGEX_SECONDS` for all the texts that it searches."""

    @wraps(function)
    def limited(*args: P.args, **kwargs: P.kwargs) -> T:
        if _spent.get() is not None:
            return function(*args, **kwargs)
        token = _spent.set({})
        try:
            return function(*args, **kwargs)
        finally:
            _spent.reset(token)

    return limited


def search(pattern: str, text: str) -> bool:
    return bool(_matches(pattern, text, 1))


def search_prose(pattern: str, text: str) -> bool:
    """Searches both the raw text, so that a regex can find a special character, and its `as_typed` form."""
    return search(pattern, text) or ((typed := as_typed(text)) != text and search(pattern, typed))


def captures(pattern: str, text: str, group: str) -> list[str]:
    """What a named group caught, in every match."""
    matches = _matches(pattern, text) or _matches(pattern, as_typed(text))
    return [caught for match in matches if (caught := match.groupdict().get(group))]


def group_names(pattern: str) -> list[str]:
    return list(_compiled(pattern).groupindex)


def _matches(pattern: str, text: str, most: int | None = None) -> list[regex.Match[str]]:
    if (spent := _spent.get()) is None:
        spent = {}
    compiled, used = _compiled(pattern), spent.get(pattern, 0.0)
    # Past the limit there is time for some quick searches, so that one slow text does not hide a match in the next.
    if used < 1.5 * REGEX_SECONDS:
        allowed = max(REGEX_SECONDS - used, REGEX_SECONDS / 50)
        start = time.thread_time()
        try:
            found = list(islice(compiled.finditer(text, timeout=allowed), most))
        except TimeoutError:
            spent[pattern] = used + allowed
        else:
            spent[pattern] = used + time.thread_time() - start
            return found
    raise CannotTell(f"the regex {pattern!r} ran for over {REGEX_SECONDS:g} s")


def values_at(value: Any, path: str) -> list[Any]:
    """Every value at a path such as `order.items[0].id`, `items.*.id` or `**.id`."""
    if isinstance(value, dict) and path in value:
        return [value[path]]
    found = [value]
    for key in _keys(path):
        found = [child for parent in found for child in _children(parent, key)]
    return found


def _children(parent: Any, key: str) -> Iterator[Any]:
    parent = parsed(parent)
    if key == "**":
        yield parent
        below = parent.values() if isinstance(parent, dict) else parent if isinstance(parent, list) else ()
        yield from (deeper for child in below for deeper in _children(child, key))
    elif isinstance(parent, dict):
        yield from parent.values() if key == "*" else [parent[key]] if key in parent else []
    elif isinstance(parent, list):
        if key == "*":
            yield from parent
        elif re.fullmatch(r"-?\d+", key):
            yield from parent[int(key) :][:1]
        else:
            yield from (child for item in parent for child in _children(item, key))


@lru_cache(maxsize=1024)
def _fold_name(name: str) -> str:
    """A name without its letter case and separators."""
    return re.sub(r"[_\-. ]", "", name).casefold()


def near_miss(name: str, fields: Any) -> str | None:
    """The key that differs from a name only in case or separators, if the name itself is absent."""
    if not isinstance(fields, dict) or name in fields:
        return None
    folded = _fold_name(name)
    return next((key for key in fields if _fold_name(str(key)) == folded), None)


def misnamed(name: str, found: str) -> CannotTell:
    return CannotTell(f"the rule names {name!r}, but the run has {found!r}, which differs only in case or separators")


def check_names(args: Any, *paths: str, also_named: Iterable[str] = ()) -> None:
    """Raises `CannotTell` if a path misses an argument only by case or separators, and no other path names it."""
    named = {key for path in (*paths, *also_named) for key in (path, *_keys(path))}
    for path in paths:
        if isinstance(args, dict) and path in args:
            continue
        if (other := near_miss(path, args)) and other not in named and not values_at(args, path):
            raise misnamed(path, other)
        found = [args]
        for key in _keys(path):
            for fields in items_of(found):
                if (other := near_miss(key, fields)) and other not in named:
                    raise misnamed(key, other)
            found = [child for parent in found for child in _children(parent, key)]


def items_of(value: Any) -> list[Any]:
    """The items of a list, and of the lists in it. Any other value is its own one item."""
    value = parsed(value)
    return [item for part in value for item in items_of(part)] if isinstance(value, list) else [value]


@lru_cache(maxsize=1024)
def _keys(path: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^.\[\]]+", path))


def parsed(value: Any) -> Any:
    """Tools often return their data as text: JSON, or what Python prints."""
    if not isinstance(value, str) or value.lstrip()[:1] not in ("{", "["):
        return value
    with contextlib.suppress(msgspec.DecodeError, RecursionError, UnicodeError):
        return msgspec.json.decode(value)
    with contextlib.suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return msgspec.json.decode(msgspec.json.encode(ast.literal_eval(value.strip())))
    return value


def ascii_punctuation(text: str) -> str:
    """With typographic quotes and hyphens as a keyboard types them."""
    return text if text.isascii() else text.translate(_PUNCTUATION)


def as_typed(text: str) -> str:
    """With plain quotes, hyphens and spaces, composed accents, and no invisible characters."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", ascii_punctuation(_SPACES.sub(" ", _INVISIBLE.sub("", text))))


def as_number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def as_truth(value: Any) -> bool | None:
    return _TRUTH.get(f"{value:g}" if isinstance(value, float) else str(value).strip().lower())


def same(expected: Any, actual: Any) -> bool:
    """Equal, where a model's "100" or "true" counts as the number or truth value that its tool would take it for."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        return expected.keys() == actual.keys() and all(same(item, actual[key]) for key, item in expected.items())
    if isinstance(expected, list) and isinstance(actual, list):
        return len(expected) == len(actual) and all(map(same, expected, actual))
    if isinstance(expected, bool) or isinstance(actual, bool):
        return as_truth(expected) == as_truth(actual)
    if isinstance(expected, str) != isinstance(actual, str):
        text, other = (expected, actual) if isinstance(expected, str) else (actual, expected)
        return isinstance(other, int | float) and _spells(text, other)
    return bool(expected == actual)


def _spells(text: str, number: float) -> bool:
    # Long ids differ in digits that a float drops.
    return text.strip() == str(number) or (abs(number) < 2**53 and as_number(text) == number)
