"""A standard's folder: reading it, its versions, and adding cases to its files."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from agent_dlc.errors import InputError
from agent_dlc.files.code import sources_hash
from agent_dlc.files.documents import Document, read_json_lines, read_yaml
from agent_dlc.files.schema import did_you_mean
from agent_dlc.files.text import write_text
from agent_dlc.runtime.hashing import content_hash
from agent_dlc.runtime.limits import STANDARD_BYTES
from agent_dlc.standard.examples import Example, also_from, golden_entries, origin_also, regression_entries
from agent_dlc.standard.schema import UNKNOWN, MatchCode, Terms


@dataclass(frozen=True)
class Standard:
    folder: Path
    source: Document
    terms: Terms
    golden: tuple[Example, ...]
    regression: tuple[Example, ...]
    withdrawn: frozenset[str] = frozenset()
    """The ids of cases and labels that may still be in the folder, though their review was taken back."""

    @property
    def name(self) -> str:
        return self.terms.name

    @cached_property
    def examples(self) -> dict[str, Example]:
        """The test set: golden and regression examples, by id."""
        return {example.id: example for example in (*self.golden, *self.regression)}

    @cached_property
    def version(self) -> str:
        terms = self.terms.written()
        terms["criteria"] = {criterion["id"]: criterion for criterion in terms["criteria"]}
        # The first `match` that fits decides a run's intent, so this one order of keys has a meaning.
        terms["match_order"] = [name for name, intent in self.terms.intents.items() if intent.match]
        return content_hash(terms | {"match_code": self.match_code} if self.match_code else terms)

    @property
    def match_code(self) -> dict[str, list[str]]:
        """The hashes of the code and data of each intent that matches by a Python function."""
        located = {name: one.match.code for name, one in self.terms.intents.items() if one.match}
        return {name: [code.sources, code.data] for name, code in located.items() if code}

    @cached_property
    def test_set_version(self) -> str:
        return examples_version(self.examples.values())

    def without(self, withdrawn: Iterable[str]) -> "Standard":
        ids = frozenset(withdrawn)
        return replace(self, regression=tuple(case for case in self.regression if case.id not in ids), withdrawn=ids)

    def with_cases(self, cases: Iterable[Example]) -> "Standard":
        """With the regression cases that the folder lacks, and the further criteria that its own came from."""
        regression = {case.id: case for case in self.regression}
        for case in cases:
            if ours := regression.get(case.id):
                regression[case.id] = ours.model_copy(update=also_from({"origin": ours.origin}, case.origin_also))
            elif case.id not in self.examples:
                regression[case.id] = case
        return replace(self, regression=tuple(regression.values()))


def examples_version(examples: Iterable[Example]) -> str:
    return content_hash({example.id: example.written() for example in examples})


def load_standard(folder: Path) -> Standard:
    if folder.name == "standard.yaml":
        folder = folder.parent
    if folder.is_symlink():
        folder = (
            folder.resolve()
        )  # Resolved once, since `dlc pull` may point the link elsewhere between two of its files.
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder. A standard is a folder with a standard.yaml in it")
    source = read_yaml(folder / "standard.yaml")
    if source.data is None:
        raise source.error("the file is empty")
    terms = source.parse(Terms)
    _locate_functions(terms, source, folder.absolute())
    seen: dict[str, Document] = {}
    golden = tuple(_example(entry, seen, terms) for entry in golden_entries(folder))
    # A regression case may outlive its intent, and then gets one by `match`.
    regression = tuple(_example(entry, seen) for entry in regression_entries(folder))
    return Standard(folder, source, terms, golden, regression)


def _locate_functions(terms: Terms, source: Document, folder: Path) -> None:
    """Runs none of their code, since a bundle is read before it is trusted."""
    for name, intent in terms.intents.items():
        if intent.match and intent.match.python:
            from agent_dlc.standard.data_files import DataFiles  # Late, as it imports this module.

            try:
                hashes = sources_hash(intent.match.python, folder), content_hash(DataFiles(folder, {}).hashes())
            except InputError as absent:
                raise source.part("intents", name, "match", "python").error(str(absent)) from None
            intent.match.locate(MatchCode(folder, *hashes))


def _example(entry: Document, seen: dict[str, Document], terms: Terms | None = None) -> Example:
    example = entry.parse(Example)
    first = seen.setdefault(example.id, entry)
    if first is not entry:
        raise entry.error(f"the id {example.id!r} is already used at {first.path.name}:{first.line}")
    if terms and terms.intents and example.intent:
        names = [*terms.intent_names, UNKNOWN]
        if example.intent.casefold() not in map(str.casefold, names):
            raise entry.part("intent").error(
                f"unknown intent {example.intent!r}; {did_you_mean(example.intent, names)}"
            )
    return example


def ids_in(path: Path) -> set[str]:
    there = (line.data for line in read_json_lines(path)) if path.exists() else ()
    return {str(data.get("id")) for data in there if isinstance(data, dict)}


def add_lines(path: Path, records: dict[str, Any]) -> int:
    """Adds the cases that the file lacks. Other lines are kept, unless a case came from a further criterion."""
    ids = ids_in(path)
    lines = [msgspec.json.encode(record) for name, record in records.items() if name not in ids]
    content = before = path.read_bytes() if path.exists() else b""
    if further := {name: also for name, record in records.items() if name in ids and (also := origin_also(record))}:
        content = re.sub(rb"\{[^\r\n]*\}", lambda line: _with_origins(line[0], further), content)
    if lines:
        newline = b"\r\n" if b"\r\n" in content else b"\n"
        if content and not content.endswith(b"\n"):
            content += newline
        content += newline.join(lines) + newline
    if content != before:
        if len(content) > STANDARD_BYTES.value:
            raise InputError(f"{path} would be {STANDARD_BYTES.refusal}")
        write_text(path, content.decode())
    return len(lines)


def _with_origins(line: bytes, further: dict[str, list[str]]) -> bytes:
    record = json.loads(line)
    updated = also_from(record, further.get(str(record.get("id")), ()))
    return line if updated is record else msgspec.json.encode(updated)
