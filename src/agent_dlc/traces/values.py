"""Small conversions that every format needs."""

import gc
from datetime import UTC, datetime
from typing import Any, TypeVar

import msgspec

from agent_dlc.errors import InputError
from agent_dlc.runtime.limits import NESTING

T = TypeVar("T")
Json = dict[str, Any]

decode = msgspec.json.Decoder().decode
NOT_JSON = (ValueError, RecursionError)
"""What `decode` raises for input that it cannot take."""
ODD_SHAPE = (AttributeError, LookupError, TypeError)
"""What a reader raises on a field of a type that its format never has. That costs one record, not the whole run."""


def convert(value: object, shape: type[T], path: str = "") -> T:
    """Checks a part of a user's record against its type. `path` is where that part sits, for the message."""
    try:
        return msgspec.convert(value, shape, strict=False)
    except msgspec.ValidationError as error:
        problem, _, location = str(error).partition(" - at `$")
        location = (path + location.rstrip("`")).lstrip(".")
        raise InputError(f"{location}: {problem}" if location else problem) from None


def too_deep(value: object, limit: int) -> bool:
    # The collector lists the children of a whole level at C speed; a Python walk would cost more than the parse.
    level = [value]
    for _ in range(limit):
        if not (level := gc.get_referents(*level)):
            return False
    return any(isinstance(item, dict | list) for item in level)


def parsed(value: Any) -> Any:
    """The value that a JSON string holds. Anything else stays as it is."""
    if not isinstance(value, str):
        return value
    try:
        inner = decode(value)
    except NOT_JSON:
        return value
    is_flat = "[" not in value and value.rfind("{") <= 0
    return inner if is_flat or not too_deep(inner, NESTING.value) else value


def arguments(value: Any) -> Any:
    """A call's arguments: an object, even if sent as a JSON string. Other text stays text."""
    inner = parsed(value)
    return inner if isinstance(inner, dict) else value


def as_id(value: Any) -> Any:
    """Ids are text, though people write numbers, and tables turn 12 into 12.0."""
    if type(value) is float and value.is_integer():
        value = int(value)
    return str(value) if type(value) in (int, float) else value


def zoned(time: datetime | None) -> datetime | None:
    return time.replace(tzinfo=UTC) if time and time.tzinfo is None else time


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
