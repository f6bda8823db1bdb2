"""Drift: what has changed in production, since when, and why."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from agent_dlc.activities.observe import alerts
from agent_dlc.activities.observe.drift.detection import (
    SUMMARY_OF,
    Shift,
    cause_of,
    key_of,
    on_test_set,
    per_intent,
    rules,
    shifts,
)
from agent_dlc.activities.observe.drift.history import (
    ALL,
    RATES,
    DailyHistory,
    DriftCell,
    comparable,
    under_current_names,
)
from agent_dlc.activities.observe.drift.result import Drift, Night, Rate, ThinCell
from agent_dlc.checks import Scorers
from agent_dlc.config.observe import DriftSettings
from agent_dlc.errors import InputError
from agent_dlc.runtime.project import Project
from agent_dlc.stats.change import WINDOW, AlarmRule, changes
from agent_dlc.stats.rates import wilson
from agent_dlc.store.alerts import CHANGE, open_notices, take_over_alerts
from agent_dlc.store.drift import (
    Accepted,
    Sums,
    accepted_baselines,
    daily_sums,
    example_sessions,
    released_evaluation,
    reruns,
    save_accepted,
    top_user,
    update_daily_sums,
)
from agent_dlc.store.renames import FormerNames, former_names, former_standards_of
from agent_dlc.store.workspace import Connection, stored_time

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
        former = FormerNames(former_standards_of(con, standard), {})
        sums = [row for row in _sums(con, standard, former) if intent in (None, row.intent)]
    history = DailyHistory(sums, stored_time().date())
    output, behavior = (_rates(history, axis, rules(project.config.drift)["fail"]) for axis in ("output", "behavior"))
    days, last = [], dict[str, str]()
    for at, (day, sessions) in enumerate(sorted(history.volume.items())):
        now = {kind: name for kind in ("agent", "standard") if (name := _most(history.versions(kind, None, [day])))}
        changed = [kind for kind, name in now.items() if last.get(kind, name) != name]
        last |= now
        versions = now.get("agent"), now.get("standard")
        days.append(Night(day, sessions, output[at], behavior[at], *versions, changed, day == history.today))
    return days


def _most(counts: Counter[str]) -> str | None:
    return max(counts, key=counts.__getitem__, default=None)


def _rates(history: DailyHistory, axis: str, rule: AlarmRule) -> list[Rate | None]:
    column = {day: at for at, day in enumerate(sorted(history.volume))}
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
    thin: list[ThinCell] = []


def _sums(con: Connection, standard: str, former: FormerNames) -> list[Sums]:
    return under_current_names([daily_sums(con, name) for name in (standard, *former.standards)], former.criteria)


def _accepted(con: Connection, standard: str, former: FormerNames) -> list[Accepted]:
    return [one for name in (*former.standards, standard) for one in accepted_baselines(con, name)]


_THIN = 0.1
"""A cell is thin if a week would not show a rise of this much."""


class _Watched:
    """A standard's production under all the names that it and its criteria have had. It updates the store."""

    def __init__(self, project: Project, scorers: Scorers) -> None:
        self.standard = standard = scorers.standard.name
        with project.workspace.write() as con:
            self._former = former_names(con, scorers)
            update_daily_sums(con, scorers, self._former)
            take_over_alerts(con, standard, self._former.standards)
            sums = comparable(_sums(con, standard, self._former))
            self._accepted = {one.key: one.since for one in _accepted(con, standard, self._former)}
            self._alerted = {one.key.removeprefix(CHANGE) for one in open_notices(con, standard)}
            self.reruns = reruns(con, standard, released_evaluation(con, standard))
        ids = {one.id for one in scorers.all}
        current = [row for row in sums if row.measure not in RATES or row.name in ids]
        self.history = DailyHistory(current, stored_time().date())
        cells = {DriftCell(row.measure, row.intent, row.name) for row in current}
        self.accepted = {key_of(standard, cell): since for cell in cells if (since := self._accepted_since(cell))}
        """By each cell's key under today's names."""

    def _keys(self, cell: DriftCell) -> list[str]:
        names = [cell.name]
        if cell.measure in RATES:
            names += [old for old, new in self._former.criteria.items() if new == cell.name]
        standards = self.standard, *self._former.standards
        return [key_of(standard, cell._replace(name=name)) for standard in standards for name in names]

    def open_key(self, cell: DriftCell) -> str | None:
        """An open alert keeps the key under which it was raised."""
        return next((key for key in self._keys(cell) if key in self._alerted), None)

    def _accepted_since(self, cell: DriftCell) -> date | None:
        """Accepting a change across intents covers each intent that has no alert of its own."""
        keys = self._keys(cell) + ([] if self.open_key(cell) else self._keys(cell._replace(intent=ALL)))
        return max((self._accepted[key] for key in keys if key in self._accepted), default=None)

    def open_shifts(self, settings: DriftSettings) -> list[Shift]:
        """A change across intents is left out if one intent shows it, unless it has an alert already."""
        found = shifts(self.history, self.standard, settings, self.accepted)
        shown = {one.cell._replace(intent=ALL) for one in found if one.cell.intent != ALL}
        return [one for one in found if one.cell not in shown or self.open_key(one.cell)]

    def thin_cells(self, settings: DriftSettings) -> list[ThinCell]:
        days, (cells, table) = self.history.days, self.history.table("fail")
        if not table.size:
            return []
        for row, cell in enumerate(cells):
            since = self.accepted.get(key_of(self.standard, cell), date.min)
            table[:, row, np.array([day < since for day in days])] = 0
        found = changes(table[0], table[1], per_intent(rules(settings)["fail"]), weekday=days[0].weekday())
        size, total, _ = table[:, :, -WINDOW:].sum(axis=2)
        daily, rate = size / len(days[-WINDOW:]), total / np.maximum(size, 1e-9)
        return [
            ThinCell(cell.name, cell.intent, float(daily[at]), float(rate[at]), rise if np.isfinite(rise) else None)
            for at, (cell, rise) in enumerate(zip(cells, (found.visible - rate).tolist(), strict=True))
            if size[at] and found.since[at, -1] < 0 and rise > _THIN
        ]


def detect(project: Project, scorers: Scorers) -> list[Drift]:
    """All open drifts. It opens the store."""
    if not project.workspace.database.exists():
        return []
    watched, settings = _Watched(project, scorers), project.config.drift
    found = []
    if open_shifts := watched.open_shifts(settings):
        with project.workspace.read() as con:
            days = {*watched.history.active[-2:], *(shift.level_since for shift in open_shifts)}
            examples = example_sessions(con, scorers, days)
            found = [_describe(con, scorers, watched, shift, examples) for shift in open_shifts]
    untold = {one.id for one in scorers.all} - {one.criterion for one in found if one.cause == "dependency"}
    return found + [one for one in on_test_set(watched.standard, watched.reruns, settings) if one.criterion in untold]


def _describe(
    con: Connection,
    scorers: Scorers,
    watched: _Watched,
    shift: Shift,
    examples: Mapping[tuple[str, str, str], list[str]],
) -> Drift:
    measure, intent, name = shift.cell
    history, criterion = watched.history, name if measure in RATES else None
    judged = any(one.id == criterion and not one.check.deterministic for one in scorers.all)
    cause, why = cause_of(history, shift.cell, shift.level_since, watched.reruns, judged=judged)
    if cause == "unknown":
        cause, why = cause_of(history, shift.cell, shift.since, watched.reruns, judged=judged)
    cell = DriftCell(SUMMARY_OF.get(measure, measure), intent, name)
    sessions, one_user = examples.get(cell, []), None
    if cell.measure in (*RATES, "cost", "tokens"):
        top = top_user(con, scorers, cell, [day for day in history.active if day >= shift.level_since][-WINDOW:])
        if top and top.share > 1 / 2:
            one_user = round(top.share, 9)
            why += f"; one user accounts for {one_user:.0%} of it"
            # Alerts leave the workspace, and a session's id may be made from its user's.
            sessions = [one for one in sessions if top.user not in one]
    return Drift(
        key=watched.open_key(shift.cell) or shift.key,
        kind="error" if measure == "error" else "drift",
        criterion=criterion,
        measure=measure,
        intent=None if intent == ALL else intent,
        since=shift.since,
        before=round(shift.before, 9),
        after=round(shift.after, 9),
        cause=cause,
        says=f"{shift.words}; {why}.",
        sessions=sessions,
        level_since=shift.level_since,
        one_user=one_user,
        recovered=shift.recovered,
    )


def baseline(project: Project, folder: Path) -> Baseline:
    scorers = project.scorers(folder)
    name, found = scorers.standard.name, detect(project, scorers)
    with project.workspace.read() as con:
        accepted = _accepted(con, name, former_names(con, scorers))
    thin = _Watched(project, scorers).thin_cells(project.config.drift) if project.workspace.database.exists() else []
    return Baseline(name, series(project, name), found, accepted, thin)


def accept(project: Project, folder: Path, by: str, keys: Sequence[str] = ()) -> list[Accepted]:
    """Makes the days since each change its new baseline, and clears its alert. Without `keys`, accepts them all."""
    if not by.strip():
        raise InputError("--by needs a name")
    scorers = project.scorers(folder)
    open_changes = {one.key: one for one in detect(project, scorers)}
    with project.workspace.read() as con:
        earlier = {one.key for one in _accepted(con, scorers.standard.name, former_names(con, scorers))}
    for key in keys:
        if key not in open_changes and key not in earlier:
            raise InputError(f"no change has the key {key!r}; `dlc baseline show` lists them")
        if key in open_changes and open_changes[key].measure == "test_set":
            raise InputError("the test set's baseline is the release: evaluate and release again to renew it")
    chosen = [one for key, one in open_changes.items() if one.measure != "test_set" and (not keys or key in keys)]
    accepted = [Accepted(one.key, one.level_since or one.since, by.strip(), one.says) for one in chosen]
    if accepted:
        with project.workspace.write() as con:
            save_accepted(con, scorers.standard.name, accepted)
            alerts.clear_drifts(con, project.config.alerts, scorers.standard.name, [one.key for one in accepted])
        alerts.deliver(project, scorers.standard.name)
    return accepted
