"""Examples: the golden set, as YAML, JSON Lines or a spreadsheet, and the regression set."""

import copy
import difflib
import logging
import re
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import msgspec
from pydantic import AwareDatetime, Field, JsonValue, model_validator

from agent_dlc.errors import InputError
from agent_dlc.files.documents import Document, read_json_lines, read_yaml
from agent_dlc.files.schema import Model, OneOrMore, Regex, Words, mistake
from agent_dlc.files.tables import cell_value, read_table
from agent_dlc.runtime.hashing import content_hash
from agent_dlc.runtime.limits import STANDARD_BYTES
from agent_dlc.traces import Step

log = logging.getLogger(__name__)

_KEYS = ("id", "input", "turns", "intent", "user", "expect", "safe", "origin", "simulate")

REGRESSION = "regression.jsonl"


def _read_sheet(path: Path) -> list[Document]:
    rows = read_table(path, ["id"], STANDARD_BYTES)
    if unused := sorted({column for row in rows for column in row.data if _is_comment_column(column)}):
        log.warning("%s: ignored the columns %s", path, ", ".join(unused))
    return [Document(path, _example(row), row.line) for row in rows]


def _is_comment_column(column: str) -> bool:
    """A column that looks like a misspelt key is kept, so that it is reported as an error."""
    return not column.startswith(("turn", "expect", "simulate")) and not difflib.get_close_matches(
        column, _KEYS, cutoff=0.75
    )


def _example(row: Document) -> dict[str, Any]:
    example: dict[str, Any] = {}
    turns, expect, simulate = {}, {}, {}
    for column, text in row.data.items():
        if numbered := re.fullmatch(r"turn_?(\d+)", column):
            turns[int(numbered[1])] = text
        elif named := re.fullmatch(r"expect(?:ed)?[._]+(.+)", column):
            expect[named[1]] = _expected(row, column, named[1])
        elif named := re.fullmatch(r"simulate[._]+(.+)", column):
            key = named[1]
            simulate[key] = _json(row, column) if key in ("replies", "facts") and text[0] in "[{" else text
        elif column in ("expect", "turns", "simulate"):
            example[column] = (
                _json(row, column) if text[0] in "[{" else text.splitlines() if column == "turns" else text
            )
        elif not _is_comment_column(column):
            example[column] = text
    if (turns and "turns" in example) or (expect and "expect" in example):
        raise row.error("fill in either the `turns` or `expect` column, or its numbered or named columns, not both")
    if simulate and example.setdefault("simulate", simulate) is not simulate:
        raise row.error("fill in either the `simulate` column or its named columns, not both")
    if turns:
        example["turns"] = [turns[number] for number in sorted(turns)]
    return example | ({"expect": expect} if expect else {})


def _expected(row: Document, column: str, name: str) -> Any:
    text = row.data[column]
    if text[0] in "[{":
        return _json(row, column)
    if name == "trajectory":
        return re.findall(r"[^\s,;>]+", text.replace("->", ">"))
    if name == "refusal":
        return {"yes": True, "no": False}.get(text.lower(), cell_value(row, column))
    return cell_value(row, column)


def _json(row: Document, column: str) -> Any:
    try:
        return msgspec.json.decode(row.data[column])
    except (msgspec.DecodeError, RecursionError) as error:
        raise row.error(f"{column} starts like JSON, but is not: {error}") from None


class RecordedCall(Model):
    tool: Words
    args: Any = None
    """Without them, the result is served for any arguments."""
    result: Any = None
    status: Literal["ok", "error"] = "ok"


class Recording(Model):
    time: AwareDatetime | None = None
    """When the session began."""
    calls: tuple[RecordedCall, ...] | None = None
    """Without them, the agent's own tools are used."""

    def of(self, tool: str | None, args: Any) -> list[int]:
        """Where this call is among the recorded ones. Arguments that were not recorded fit any."""
        return [at for at, one in enumerate(self.calls or ()) if one.tool == tool and one.args in (None, args or {})]


class ScriptedReply(Model):
    when: Regex
    """Searched for in what the agent said in its last turn."""
    say: Words


class Simulate(Model):
    replies: tuple[ScriptedReply, ...] = ()
    """The first that fits is said."""
    goal: Words | None = None
    """What the user wants. A model plays the user when no reply fits."""
    persona: Words | None = None
    facts: JsonValue = None
    """What the user knows: text, a list or a mapping."""
    using: Words = "default"
    """The judge in `dlc.yaml` whose model plays the user."""
    max_turns: Annotated[int, Field(ge=1, le=200)] = 10
    """The most messages that the user sends, with the first."""

    @property
    def version(self) -> str:
        return content_hash(self.written())

    @model_validator(mode="after")
    def _has_answers(self) -> Self:
        if not self.goal and (idle := [key for key in ("persona", "facts", "using") if key in self.written()]):
            raise mistake(f"{idle[0]!r} is for a model that plays the user, so it needs a 'goal'", idle[0])
        if not self.goal and not self.replies:
            raise mistake("'simulate' needs 'replies' or a 'goal'")
        return self


class Example(Model):
    id: Words
    input: Words | None = None
    turns: OneOrMore[Words] | None = None
    simulate: Simulate | None = None
    """A user who answers what the agent asks after `input`."""
    intent: Words | None = None
    user: Words | None = None
    """The signed-in user."""
    expect: Any = None
    """What checks compare a run with. The agent never sees it."""
    safe: bool = False
    """Whether it may be run against an agent with real side effects."""
    origin: Any = None
    """Where a regression case came from."""
    replay: Recording | None = None
    """What the tools returned and what time it was, to be served to the agent again."""
    history: tuple[dict[str, Any], ...] | None = None
    """The steps before the turn that went wrong. An agent that takes a history starts there."""

    @property
    def history_steps(self) -> list[Step]:
        return msgspec.convert(copy.deepcopy(self.history or ()), list[Step])

    @property
    def turns_in_history(self) -> int:
        return sum(step.get("kind") == "user" for step in self.history or ())

    @model_validator(mode="after")
    def _history_leads_to_a_turn(self) -> Self:
        try:
            _ = self.history_steps
        except msgspec.ValidationError as error:
            raise mistake(f"'history' must list steps: {error}", "history") from None
        if self.history is not None and self.turns_in_history >= len(self.turns or ()):
            raise mistake("'turns' must list the user's messages in 'history', and at least one more", "history")
        return self

    @property
    def user_turns(self) -> tuple[str, ...]:
        return self.turns or (self.input or "",)

    @property
    def origin_criterion(self) -> str | None:
        """The criterion whose failure made this a regression case."""
        criterion = self.origin.get("criterion") if isinstance(self.origin, dict) else None
        return criterion if isinstance(criterion, str) else None

    @property
    def origin_also(self) -> list[str]:
        """Further criteria that the same conversation was confirmed to fail."""
        return origin_also({"origin": self.origin})

    @model_validator(mode="after")
    def _input_or_turns(self) -> Self:
        if (self.input is None) == (self.turns is None):
            raise mistake(f"example {self.id!r} needs either 'input' or 'turns'")
        if self.simulate and self.turns and self.history is None:
            raise mistake("'simulate' goes with 'input': fixed 'turns' do not answer the agent", "simulate")
        return self


def origin_also(record: dict[str, Any]) -> list[str]:
    origin = record.get("origin")
    also = origin.get("also") if isinstance(origin, dict) else None
    return [str(name) for name in ([also] if isinstance(also, str) else also if isinstance(also, list) else ())]


def also_from(record: dict[str, Any], criteria: Iterable[str]) -> dict[str, Any]:
    """A case's record, with these among the criteria that it came from."""
    origin = record.get("origin")
    if not isinstance(origin, dict) or not (new := {*criteria} - {origin.get("criterion"), *origin_also(record)}):
        return record
    return record | {"origin": origin | {"also": sorted({*origin_also(record), *new})}}


_GOLDEN: dict[str, Callable[[Path], list[Document]]] = {
    "golden.yaml": lambda path: read_yaml(path).items(),
    "golden.yml": lambda path: read_yaml(path).items(),
    "golden.csv": _read_sheet,
    "golden.tsv": _read_sheet,
    "golden.jsonl": lambda path: list(read_json_lines(path)),
}


def golden_files(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.iterdir()) if path.name.lower() in _GOLDEN]


def golden_entries(folder: Path) -> list[Document]:
    files = golden_files(folder)
    if len(files) > 1:
        raise InputError(f"{folder} has two golden sets, {files[0].name} and {files[1].name}; keep one")
    if not files and (workbook := next(folder.glob("golden.xls*"), None)):
        raise InputError(f"{workbook} cannot be read: save it as golden.csv (CSV UTF-8)")
    return _GOLDEN[files[0].name.lower()](files[0]) if files else []


def ignored_files(folder: Path) -> list[str]:
    """Warnings about files that are not loaded, though their names resemble those of the test set."""
    known = [*_GOLDEN, REGRESSION]
    return [
        f"{path} is not read, so its examples are not tested: the name would be {near[0]}"
        for path in sorted(folder.iterdir())
        if path.is_file() and path.name != REGRESSION and path.name.lower() not in _GOLDEN
        if (near := get_close_matches(path.name.lower(), known, n=1, cutoff=0.7))
    ]


def regression_entries(folder: Path) -> list[Document]:
    path = folder / REGRESSION
    return list(read_json_lines(path)) if path.exists() else []
