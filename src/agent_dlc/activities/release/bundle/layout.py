"""A bundle's files, and the index that lists their hashes."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from agent_dlc.activities.release import Decision, Grounds
from agent_dlc.checks import Verdict
from agent_dlc.errors import InputError, refuse_newer_format
from agent_dlc.files.documents import read_json_lines
from agent_dlc.runtime.limits import OBJECT_BYTES
from agent_dlc.standard import Example, Standard, Terms, load_standard
from agent_dlc.store.evaluations import Caveat, Evaluation, Run
from agent_dlc.traces import Session

FORMAT = 1
INDEX, STANDARD, PROMOTED, RUNS, VERDICTS = "bundle.json", "standard", "promoted.jsonl", "runs.jsonl", "verdicts.jsonl"
EVALUATION, GROUNDS, DECISION, MANIFEST = "evaluation.json", "grounds.json", "decision.json", "manifest.json"

T = TypeVar("T")


class DamagedError(InputError):
    """A file of a bundle is not what the format asks for."""


class _Format(msgspec.Struct):
    format: int


class Index(_Format):
    masked: bool
    files: dict[str, str]
    """The SHA-256 of every other file."""


class VerdictLine(msgspec.Struct):
    """A line of the verdicts. Line n is about line n of the runs."""

    session: str
    example: str | None
    trial: int | None
    intent: str
    verdicts: dict[str, Verdict]
    caveat: Caveat | None = None


@dataclass(frozen=True)
class BundleContents:
    """What a bundle states. Reading it runs none of its code."""

    standard: Standard
    evaluation: Evaluation
    runs: list[Run]
    sessions: list[Session]
    grounds: Grounds
    decision: Decision


def read_index(bundle: Path) -> Index:
    if not (bundle / INDEX).is_file():
        kind = DamagedError if (bundle / DECISION).is_file() else InputError
        raise kind(f"{bundle} has no {INDEX}. A bundle is a folder that `dlc release --bundle` wrote")
    refuse_newer_format(str(bundle), read_json(bundle, INDEX, _Format).format, FORMAT)
    return read_json(bundle, INDEX, Index)


def read_contents(bundle: Path) -> BundleContents:
    promoted = [line.parse(Example) for line in read_json_lines(bundle / PROMOTED)]
    sessions, scored = _read_lines(bundle, RUNS, Session), _read_lines(bundle, VERDICTS, VerdictLine)
    if len(sessions) != len(scored) or not sessions:
        raise DamagedError(f"{RUNS} has {len(sessions)} runs, and {VERDICTS} has {len(scored)}")
    runs = [Run(fingerprint="", **msgspec.structs.asdict(line)) for line in scored]
    return BundleContents(
        load_standard(bundle / STANDARD).with_cases(promoted),
        read_json(bundle, EVALUATION, Evaluation),
        runs,
        sessions,
        read_json(bundle, GROUNDS, Grounds),
        read_json(bundle, DECISION, Decision),
    )


def sha256(path: Path) -> str:
    # Git changes line ends on checkout, and a baseline is kept in git.
    return hashlib.sha256(_bytes(path).replace(b"\r\n", b"\n")).hexdigest()


def hashes(bundle: Path) -> dict[str, str]:
    """Of what is really there. A link or a device is never opened."""
    return {
        name: sha256(path) if path.is_file() and not path.is_symlink() else ""
        for path in sorted(bundle.rglob("*"))
        if (path.is_symlink() or not path.is_dir()) and (name := path.relative_to(bundle).as_posix()) != INDEX
    }


def changed_files(bundle: Path, index: Index) -> Iterator[str]:
    found = hashes(bundle)
    for name in sorted(found.keys() | index.files.keys()):
        if name not in found:
            yield f"{name} was removed"
        elif name not in index.files:
            yield f"{name} was added"
        elif not found[name] or found[name] != index.files[name]:
            yield f"{name} was edited"


def runs_code(terms: Terms) -> bool:
    """Told from the YAML alone, and at any depth, because loading a Python check already runs it."""

    def names_python(value: Any) -> bool:
        if isinstance(value, dict):
            return any(str(key).strip().lower() == "python" or names_python(item) for key, item in value.items())
        return isinstance(value, list) and any(map(names_python, value))

    matches = any(intent.match and intent.match.python for intent in terms.intents.values())
    return matches or any(names_python(criterion.check) for criterion in terms.criteria)


def read_json(bundle: Path, name: str, kind: type[T]) -> T:
    return _decode(_bytes(bundle / name), kind, name)


def _read_lines(bundle: Path, name: str, kind: type[T]) -> list[T]:
    lines = _bytes(bundle / name).splitlines()
    return [_decode(line, kind, f"{name}:{number}") for number, line in enumerate(lines, 1)]


def _decode(content: bytes, kind: type[T], where: str) -> T:
    try:
        return msgspec.json.decode(content, type=kind)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise DamagedError(f"{where} cannot be read: {error}") from None


def _bytes(path: Path) -> bytes:
    if not path.is_file():
        raise DamagedError(f"{path.name} was removed")
    if path.stat().st_size > OBJECT_BYTES.value:
        raise InputError(f"{path} is {OBJECT_BYTES.refusal}")
    return path.read_bytes()
