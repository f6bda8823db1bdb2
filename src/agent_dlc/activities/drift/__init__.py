"""Drift: what has changed in production, since when, and why."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from agent_dlc.activities.drift.causes import cause_of
from agent_dlc.activities.drift.chart import series
from agent_dlc.activities.drift.detection import on_test_set, shifts
from agent_dlc.activities.drift.exercised import comparable
from agent_dlc.activities.drift.history import History
from agent_dlc.activities.drift.result import Drift, Night
from agent_dlc.activities.project import Project
from agent_dlc.checks import Scorers
from agent_dlc.errors import InputError
from agent_dlc.store.baselines import Accepted, accepted_baselines, released_evaluation, reruns, save_accepted
from agent_dlc.store.nights import night_sums, showing, sum_nights
from agent_dlc.store.workspace import stored_time

__all__ = ["Baseline", "Drift", "Night", "accept", "baseline", "detect", "series"]


class Baseline(msgspec.Struct):
    standard: str
    nights: list[Night]
    changes: list[Drift]
    accepted: list[Accepted]


def detect(project: Project, scorers: Scorers) -> list[Drift]:
    """All the changes that stand now. It opens the store."""
    if not project.workspace.database.exists():
        return []
    standard, settings = scorers.standard.name, project.config.drift
    with project.workspace.write() as con:
        sum_nights(con, scorers)
        sums = comparable(night_sums(con, standard))
        accepted = {one.key: one.since for one in accepted_baselines(con, standard)}
        tests = reruns(con, standard, released_evaluation(con, standard))
    judged = {one.id: not one.check.deterministic for one in scorers.all}
    current = [row for row in sums if row.measure not in ("fail", "error") or row.name in judged]
    history = History(current, stored_time().date())
    standing = shifts(history, standard, settings, accepted)
    examples = {}
    if standing:
        with project.workspace.read() as con:
            examples = showing(con, scorers, {*history.nights[-2:], *(shift.since for shift in standing)})

    found = []
    for shift in standing:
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
    """The nights since each change become its baseline. Without `keys`: every change that stands in production."""
    if not by.strip():
        raise InputError("--by needs a name")
    scorers = project.scorers(folder)
    standing = {one.key: one for one in detect(project, scorers)}
    with project.workspace.read() as con:
        earlier = {one.key for one in accepted_baselines(con, scorers.standard.name)}
    for key in keys:
        if key not in standing and key not in earlier:
            raise InputError(f"no change has the key {key!r}; `dlc baseline show` lists them")
        if key in standing and standing[key].measure == "test_set":
            raise InputError("the test set's baseline is the release: evaluate and release again to renew it")
    chosen = [one for key, one in standing.items() if one.measure != "test_set" and (not keys or key in keys)]
    accepted = [Accepted(one.key, one.since, by.strip(), one.says) for one in chosen]
    if accepted:
        with project.workspace.write() as con:
            save_accepted(con, scorers.standard.name, accepted)
    return accepted
