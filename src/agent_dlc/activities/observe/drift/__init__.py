"""Drift: what has changed in production, since when, and why."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from agent_dlc.activities.observe.drift.detection import cause_of, on_test_set, rules, shifts
from agent_dlc.activities.observe.drift.history import DailyHistory, comparable
from agent_dlc.activities.observe.drift.result import Drift, Night, Rate
from agent_dlc.checks import Scorers
from agent_dlc.errors import InputError
from agent_dlc.runtime.project import Project
from agent_dlc.stats.change import AlarmRule, changes
from agent_dlc.stats.rates import wilson
from agent_dlc.store.drift import (
    Accepted,
    accepted_baselines,
    daily_sums,
    example_sessions,
    released_evaluation,
    reruns,
    save_accepted,
    update_daily_sums,
)
from agent_dlc.store.workspace import stored_time

if TYPE_CHECKING:
    from agent_dlc.activities.observe.run import Run

__all__ = ["Baseline", "Drift", "Night", "accept", "baseline", "detect", "detect_drift", "series"]


class DriftDetected(msgspec.Struct):
    open_drifts: int


def detect_drift(run: "Run") -> DriftDetected:
    """The drift stage. The notify stage alerts on what it finds."""
    run.drifts = detect(run.project, run.scorers)
    return DriftDetected(len(run.drifts))


def series(project: Project, standard: str, intent: str | None = None) -> list[Night]:
    """Pass rates, oldest first, as of the last `detect`. It only reads."""
    with project.workspace.read() as con:
        sums = [row for row in daily_sums(con, standard) if intent in (None, row.intent)]
    history = DailyHistory(sums, stored_time().date())
    output, behavior = (_rates(history, axis, rules(project.config.drift)["fail"]) for axis in ("output", "behavior"))
    nights, last = [], dict[str, str]()
    for at, (night, sessions) in enumerate(sorted(history.volume.items())):
        now = {kind: name for kind in ("agent", "standard") if (name := _most(history.versions(kind, None, [night])))}
        changed = [kind for kind, name in now.items() if last.get(kind, name) != name]
        last |= now
        versions = now.get("agent"), now.get("standard")
        nights.append(Night(night, sessions, output[at], behavior[at], *versions, changed, night == history.today))
    return nights


def _most(counts: Counter[str]) -> str | None:
    return max(counts, key=counts.__getitem__, default=None)


def _rates(history: DailyHistory, axis: str, rule: AlarmRule) -> list[Rate | None]:
    column = {night: at for at, night in enumerate(sorted(history.volume))}
    table = np.zeros((4, len(column)))
    for row in history.rows("axis"):
        if row.name == axis:
            table[:, column[row.night]] += row.sessions, row.weight, row.weight_squares, row.total
    sessions, weight, squares, passed = table
    size, rate = weight**2 / np.maximum(squares, 1), np.minimum(passed / np.maximum(weight, 1), 1)
    baseline = 1 - changes(size[None], (size * (1 - rate))[None], rule).baseline[0]
    return [
        Rate(int(count), one, wilson(one, effective), None if np.isnan(base) else base) if count else None
        for count, one, effective, base in np.stack([sessions, rate, size, baseline], axis=1).tolist()
    ]


class Baseline(msgspec.Struct):
    standard: str
    nights: list[Night]
    changes: list[Drift]
    accepted: list[Accepted]


def detect(project: Project, scorers: Scorers) -> list[Drift]:
    """All open drifts. It opens the store."""
    if not project.workspace.database.exists():
        return []
    standard, settings = scorers.standard.name, project.config.drift
    with project.workspace.write() as con:
        update_daily_sums(con, scorers)
        sums = comparable(daily_sums(con, standard))
        accepted = {one.key: one.since for one in accepted_baselines(con, standard)}
        tests = reruns(con, standard, released_evaluation(con, standard))
    judged = {one.id: not one.check.deterministic for one in scorers.all}
    current = [row for row in sums if row.measure not in ("fail", "error") or row.name in judged]
    history = DailyHistory(current, stored_time().date())
    open_changes = shifts(history, standard, settings, accepted)
    examples = {}
    if open_changes:
        with project.workspace.read() as con:
            examples = example_sessions(con, scorers, {*history.active[-2:], *(shift.since for shift in open_changes)})

    found = []
    for shift in open_changes:
        measure, intent, name = shift.cell
        criterion = name if measure in ("fail", "error") else None
        cause, why = cause_of(history, shift.cell, shift.since, tests, judged=judged.get(criterion or "", False))
        found.append(
            Drift(
                key=shift.key,
                kind="error" if measure == "error" else "drift",
                criterion=criterion,
                measure=measure,
                intent=intent,
                since=shift.since,
                before=round(shift.before, 9),
                after=round(shift.after, 9),
                cause=cause,
                says=f"{shift.words}; {why}.",
                sessions=examples.get(shift.cell, []),
            )
        )
    told = {one.criterion for one in found if one.cause == "dependency"}
    return found + [one for one in on_test_set(standard, tests, settings) if one.criterion in judged.keys() - told]


def baseline(project: Project, folder: Path) -> Baseline:
    scorers = project.scorers(folder)
    name, found = scorers.standard.name, detect(project, scorers)
    with project.workspace.read() as con:
        accepted = accepted_baselines(con, name)
    return Baseline(name, series(project, name), found, accepted)


def accept(project: Project, folder: Path, by: str, keys: Sequence[str] = ()) -> list[Accepted]:
    """Makes the days since each change its new baseline. Without `keys`, accepts every open drift in production."""
    if not by.strip():
        raise InputError("--by needs a name")
    scorers = project.scorers(folder)
    open_changes = {one.key: one for one in detect(project, scorers)}
    with project.workspace.read() as con:
        earlier = {one.key for one in accepted_baselines(con, scorers.standard.name)}
    for key in keys:
        if key not in open_changes and key not in earlier:
            raise InputError(f"no change has the key {key!r}; `dlc baseline show` lists them")
        if key in open_changes and open_changes[key].measure == "test_set":
            raise InputError("the test set's baseline is the release: evaluate and release again to renew it")
    chosen = [one for key, one in open_changes.items() if one.measure != "test_set" and (not keys or key in keys)]
    accepted = [Accepted(one.key, one.since, by.strip(), one.says) for one in chosen]
    if accepted:
        with project.workspace.write() as con:
            save_accepted(con, scorers.standard.name, accepted)
    return accepted
