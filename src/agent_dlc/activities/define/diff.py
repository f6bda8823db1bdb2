"""Diff: what changed between two versions of a standard, and what each says of the same stored runs."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import msgspec

from agent_dlc.activities.define.backtest import Production
from agent_dlc.checks import Scorers, intent_of
from agent_dlc.errors import InputError
from agent_dlc.files.documents import Document
from agent_dlc.runtime.project import Project
from agent_dlc.standard import Standard, load_standard
from agent_dlc.standard.diff import StandardChange, changes, loosened
from agent_dlc.standard.schema import Activity
from agent_dlc.store.evaluations import latest_evaluation, sessions_of
from agent_dlc.store.versions import latest_other_version, terms_of, versions_starting
from agent_dlc.traces import Session


class Rescored(msgspec.Struct):
    """The runs are the same under both, so every difference here is the standard's, and none the agent's."""

    runs: int = 0
    old: Counter[str] = msgspec.field(default_factory=Counter)
    """How many runs fail each deterministic criterion."""
    new: Counter[str] = msgspec.field(default_factory=Counter)
    newly_failing: int = 0
    newly_passing: int = 0


class Diff(msgspec.Struct):
    old: str
    new: str
    changes: list[StandardChange]
    examples: dict[str, list[str]]
    """Those added, removed and changed. A stored version does not keep its examples."""
    loosened: list[str]
    evaluation: Rescored
    production: Rescored


def diff(project: Project, first: str, second: str | None) -> Diff:
    """Compares two folders or stored versions. Given one folder, it compares with the last other version scored."""
    folders = [load_standard(Path(name)) for name in (first, second) if name and Path(name).exists()]
    beside = folders[-1] if folders else None
    new = _standard(project, second or first, beside)
    old = _standard(project, first if second else _previous(project, new), beside)
    with project.workspace.read() as con:
        latest = latest_evaluation(con, new.name) or latest_evaluation(con, old.name)
        runs = sessions_of(con, latest.id) if latest else []
    before, after = old.examples, new.examples
    examples = {
        "added": [name for name in after if name not in before],
        "removed": [name for name in before if name not in after],
        "changed": [name for name in after if name in before and before[name] != after[name]],
    }
    both = Scorers.of(old), Scorers.of(new)
    return Diff(
        old.version,
        new.version,
        changes(old.terms, new.terms),
        {kind: names for kind, names in examples.items() if names},
        [*loosened(old.terms, new.terms), *(f"the example {name} was removed" for name in examples["removed"])],
        _rescored(both, runs, "evaluate"),
        _rescored(both, (session for session, _ in Production(project.workspace, old.name)), "observe"),
    )


def _previous(project: Project, standard: Standard) -> str:
    with project.workspace.read() as con:
        return latest_other_version(con, standard.name, standard.version) or str(standard.folder)


def _standard(project: Project, name: str, beside: Standard | None) -> Standard:
    """A stored version borrows the examples and files of the folder that it is compared with."""
    if Path(name).exists():
        return load_standard(Path(name))
    with project.workspace.read() as con:
        versions = versions_starting(con, name)
        if len(versions) != 1:
            raise InputError(f"{name!r} is neither a folder nor one version of a standard in this workspace")
        terms = terms_of(con, versions[0])
    source = Document(Path(f"version {versions[0]}"), terms.written())
    return replace(beside, source=source, terms=terms) if beside else Standard(Path(), source, terms, (), ())


def _rescored(both: tuple[Scorers, Scorers], sessions: Iterable[Session], activity: Activity) -> Rescored:
    result = Rescored()
    for session in sessions:
        was, now = (_failed(scorers, session, activity) for scorers in both)
        result.runs += 1
        result.old.update(was)
        result.new.update(now)
        result.newly_failing += bool(now and not was)
        result.newly_passing += bool(was and not now)
    return result


def _failed(scorers: Scorers, session: Session, activity: Activity) -> list[str]:
    standard = scorers.standard
    example = standard.examples.get(session.example or "") if activity == "evaluate" else None
    verdicts = scorers.score(session, example, intent_of(standard.terms, session, example), activity)
    return [criterion for criterion, verdict in verdicts.items() if verdict.status == "fail"]
