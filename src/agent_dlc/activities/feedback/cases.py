"""A golden example or an audit case, made of any production session and written to the standard's folder."""

import csv
import io
import os
import re
import tempfile
from pathlib import Path
from typing import Any, Literal

import msgspec
from ruamel.yaml import YAML

from agent_dlc.activities.release.bundle.layout import INDEX
from agent_dlc.checks import Scorers
from agent_dlc.errors import InputError
from agent_dlc.files.documents import read_json_lines
from agent_dlc.files.text import write_text
from agent_dlc.runtime.hashing import content_hash
from agent_dlc.runtime.project import Project
from agent_dlc.standard import Example, Standard, load_standard
from agent_dlc.standard.examples import golden_entries, golden_files
from agent_dlc.standard.loading import add_lines
from agent_dlc.store.sessions import Observed
from agent_dlc.store.tombstones import PRUNED

AUDIT = "audit/sessions.jsonl"


def add_golden_example(project: Project, folder: Path, observed: Observed) -> str:
    """Returns what to tell the reviewer."""
    session, name = project.masker().session(observed.session), _name(observed)
    if not session.said_by("user") or "text" in session.missing:
        raise InputError("an example needs all that the user said, and this session's text was not captured")
    with project.workspace.write():  # Its lock keeps two reviewers from writing the file at once.
        standard = _editable(project, folder)
        record = {
            "id": name,
            "turns": [text.strip() for _, text in session.said_by("user")],
            "intent": observed.intent if observed.intent in standard.terms.intents else None,
            "user": session.user,
        }
        record = {key: value for key, value in record.items() if value}
        if name in standard.examples:
            return f"This session is already the golden example {name}."
        path = next(iter(golden_files(standard.folder)), standard.folder / "golden.yaml")
        _add_example(standard, path, record)
    return (
        f"Added the golden example {name} to {path.name}, masked. Write its `expect` there, if a check needs one. "
        "The golden set has changed, so the standard needs approval again before a release."
    )


def add_audit_case(
    project: Project, folder: Path, observed: Observed, criterion: str, expect: Literal["pass", "fail"], by: str
) -> str:
    """Returns what to tell the reviewer."""
    session, name = project.masker().session(observed.session), f"{_name(observed)}-{criterion}"
    judges = project.judges()
    with project.workspace.write():
        standard = _editable(project, folder)
        scorer = next((one for one in Scorers.of(standard, judges).all if one.id == criterion), None)
        if scorer is None:
            raise InputError(f"the standard has no criterion {criterion!r}")
        if not scorer.check.deterministic:
            raise InputError(f"{criterion} is scored by a judge, which is calibrated on labels and has no audit cases")
        path = _writable(standard.folder / AUDIT)
        for line in read_json_lines(path) if path.exists() else ():
            if isinstance(line.data, dict) and line.data.get("id") == name:
                if line.data.get("expect") != {criterion: expect}:
                    raise InputError(f"{AUDIT} has this session with another verdict; edit its line {line.line}")
                return f"This session is already the audit case {name}."
        record = msgspec.json.decode(session.to_json())
        add_lines(path, {name: record | {"id": name, "expect": {criterion: expect}, "origin": {"reviewer": by}}})
    said = f"Added the audit case {name} to {AUDIT}, masked."
    if (status := scorer.verdict(session, None).status) != expect:
        said += f" The scorer says {status} of the masked session, so it fails its audit until one of them is fixed."
    return said


def _name(observed: Observed) -> str:
    """The same for a session each time. The session's own id may identify its user."""
    if observed.session.session.startswith(PRUNED):
        raise InputError("this session's content was pruned")
    return "session-" + content_hash(observed.session.session)[:10]


def _editable(project: Project, folder: Path) -> Standard:
    standard = load_standard(folder)
    real = standard.folder.resolve()
    if real.is_relative_to(project.workspace.folder.resolve() / "published") or (real.parent / INDEX).is_file():
        raise InputError(
            f"{folder} is a published standard, which cannot be changed here. Add the case in the standard's repository"
        )
    return standard


def _writable(path: Path) -> Path:
    """The file behind any link. The mode counts too, since `os.access` lets root write anything."""
    path = path.resolve()
    for part in (path, next(parent for parent in path.parents if parent.exists())):
        if part.exists() and not (os.access(part, os.W_OK) and part.stat().st_mode & 0o222):
            raise InputError(f"{part} is read-only. Add the case where the standard can be edited")
    return path


def _add_example(standard: Standard, path: Path, record: dict[str, Any]) -> None:
    """The file is replaced only if the new text reads as the old examples and this one."""
    target = _writable(path)
    try:
        before = target.read_bytes().decode() if target.exists() else ""
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not UTF-8, so nothing can be added to it; save it as UTF-8") from None
    newline = "\r\n" if "\r\n" in before else "\n"
    before += newline if before.lstrip("\ufeff") and not before.endswith("\n") else ""
    if path.suffix.lower() == ".jsonl":
        after = before + msgspec.json.encode(record).decode() + newline
    else:
        after = (_with_row if path.suffix.lower() in (".csv", ".tsv") else _with_item)(before, record, newline)
    with tempfile.TemporaryDirectory() as draft:
        write_text(Path(draft, path.name), after)
        try:
            read = [entry.parse(Example) for entry in golden_entries(Path(draft))]
        except InputError:
            read = []
    if read != [*standard.golden, Example.model_validate(record)]:
        example = msgspec.json.encode(record).decode()
        raise InputError(f"{path.name} is too large or laid out in a way that this cannot add to. Add this: {example}")
    write_text(target, after)


def _with_item(text: str, record: dict[str, Any], newline: str) -> str:
    """Appends to the text, since writing the parsed YAML again would change its layout."""
    opening = re.search(r"^\ufeff?( *)([-\[])(?!--)", text, re.MULTILINE)
    if opening and opening[2] == "[":
        head, _, tail = text.rpartition("]")
        comma = "" if head.rstrip().endswith(("[", ",")) else ","
        return f"{head.rstrip()}{comma}{newline}  {msgspec.json.encode(record).decode()}{newline}]{tail}"
    item = io.StringIO()
    YAML().dump([record], item)
    indent = opening[1] if opening else ""
    return text + "".join(indent + line + newline for line in item.getvalue().rstrip("\n").split("\n"))


def _with_row(text: str, record: dict[str, Any], newline: str) -> str:
    """Earlier rows keep their cells, and gain empty ones for the columns that the sheet lacks."""
    mark, text = "\ufeff" * text.startswith("\ufeff"), text.lstrip("\ufeff")
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    header, *rows = [*csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)] or [[]]
    # As JSON, a turn that starts with = is no formula to a spreadsheet.
    cells = record | {"turns": msgspec.json.encode(record["turns"]).decode()}
    names = [name.strip().lower() for name in header]
    new = [name for name in cells if name not in names]
    out = io.StringIO()
    writer = csv.writer(out, delimiter=delimiter, lineterminator=newline)
    if new:
        writer.writerows([header + new, *(row and row + [""] * len(new) for row in rows)])
    else:
        out.write(text)
    writer.writerow([cells.get(name, "") for name in names + new])
    return mark + out.getvalue()
