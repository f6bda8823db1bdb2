"""The calls of a sample, with their ids and where each id was seen before."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from agent_dlc.activities.define.discover.profile import words_of
from agent_dlc.checks.values import parsed
from agent_dlc.traces import Session

_ID_WORDS = frozenset({"id", "uuid", "number", "ref", "reference", "sku", "iban", "email", "path", "file", "filename"})
_ID_SHAPE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?!\d{4}-\d\d)#?[\w-]{4,64}")
# A key with digits or an address in it is data, which must not reach a rule.
_FIELD = re.compile(r"[A-Za-z_]+\d?")
_DEPTH, _MOST_ITEMS, _MOST_CALLS = 4, 100, 200


@dataclass
class Call:
    session: int
    tool: str
    ok: bool
    args: dict[str, list[Any]]
    """The values at each path."""
    result: dict[str, list[Any]]
    earlier: list["Call"]
    """The calls that had succeeded."""
    returned: set[Any] = field(init=False)

    def __post_init__(self) -> None:
        self.returned = {value for values in self.result.values() for value in values} - {None}


def calls_by_tool(sample: list[Session]) -> dict[str, list[Call]]:
    found = defaultdict(list)
    for number, session in enumerate(sample):
        earlier: list[Call] = []
        for _, step in list(session.of_kind("tool"))[:_MOST_CALLS]:
            if step.name and step.status != "blocked":
                call = Call(number, step.name, step.status == "ok", _flat(step.args), _flat(step.result), earlier)
                found[step.name].append(call)
                earlier = [*earlier, call] if call.ok else earlier
    return dict(sorted(found.items()))


def leaf(path: str) -> str:
    """The field's own name, which is the same for `item_ids` and `items.*.item_id`."""
    return re.sub(r"(?<=[_a-z])([iI]d)s$", r"\1", path.replace(".*", "").rpartition(".")[2])


def id_paths(calls: list[Call]) -> list[str]:
    """The arguments that name a record, by what they are called or by how their values look."""
    return [
        path
        for path, values in values_by_path(calls).items()
        if len(values) >= 0.15 * len(calls)
        and all(isinstance(value, str | int) and not isinstance(value, bool) for value in values)
        and (
            (_ID_WORDS.intersection(words_of(leaf(path))[-1:]) and any(len(str(value)) > 2 for value in values))
            or words_of(leaf(path))[-1:] == ["id"]
            or sum(bool(_ID_SHAPE.fullmatch(str(value))) for value in values) >= 0.8 * len(values)
        )
    ]


def values_by_path(calls: list[Call]) -> dict[str, list[Any]]:
    values: defaultdict[str, list[Any]] = defaultdict(list)
    for call in calls:
        for path, some in call.args.items():
            values[path] += [value for value in some if value is not None]
    return {path: some for path, some in sorted(values.items()) if some}


def _flat(data: Any) -> dict[str, list[Any]]:
    values = defaultdict(list)
    for path, value in _scalars(parsed(data), ()):
        values[path].append(value)
    return dict(values)


def _scalars(data: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    if isinstance(data, dict | list):
        pairs = data.items() if isinstance(data, dict) else (("*", item) for item in data)
        for key, item in list(pairs)[:_MOST_ITEMS] if len(path) < _DEPTH else ():
            yield from _scalars(item, (*path, key if _FIELD.fullmatch(str(key)) else "*"))
    elif path and isinstance(data, str | int | float | None) and data != "":
        yield ".".join(path).removesuffix(".*"), data
