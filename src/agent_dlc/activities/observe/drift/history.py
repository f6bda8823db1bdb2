"""The daily sums of the sessions that exercised each criterion, as tables of cells by days."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from itertools import pairwise
from operator import add, itemgetter
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from agent_dlc.stats.change import WINDOW, Array, across
from agent_dlc.store.drift import Sums

RATES = ("fail", "error")
"""The measures of a criterion."""
_Cell = tuple[str, str]
"""An intent and a criterion."""


def exercised_only(sums: Sequence[Sums]) -> Iterator[Sums]:
    """Takes the unexercised sessions out of the sums of `fail` and `error`, to whose totals they add nothing."""
    idle = {(row.night, row.intent, row.name): row for row in sums if row.measure == "unexercised"}
    for row in sums:
        if row.measure not in RATES or not (less := idle.get((row.night, row.intent, row.name))):
            yield row
        elif row.sessions > less.sessions:
            yield row._replace(
                sessions=row.sessions - less.sessions,
                weight=row.weight - less.weight,
                weight_squares=row.weight_squares - less.weight_squares,
            )


def comparable(sums: Sequence[Sums]) -> list[Sums]:
    """The sums with `fail` and `error` by user, over the sessions that exercised the criterion.

    Old verdicts do not say whether they were exercised, and a rate over all sessions is no baseline for one over the
    exercised. A cell with such days is watched over all its sessions, until it has enough other days to drop them.
    """
    known = {(row.night, row.intent, row.name): row.sessions for row in sums if row.measure == "exercise_known"}
    narrowed = {(row.intent, row.name) for row in sums if row.measure == "unexercised"}
    old: defaultdict[_Cell, set[date]] = defaultdict(set)
    new: defaultdict[_Cell, set[date]] = defaultdict(set)
    for row in sums:
        if row.measure == "error" and (cell := (row.intent, row.name)) in narrowed:
            (new if known.get((row.night, *cell)) == row.sessions else old)[cell].add(row.night)
    waiting = {cell for cell in old if len(new[cell]) < WINDOW}

    kept = []
    for row in sums:
        cell, (prefix, _, measure) = (row.intent, row.name), row.measure.rpartition("_")
        if measure not in RATES:
            kept.append(row)
        elif prefix == "all_user" if cell in waiting else prefix == "user" and row.night not in old.get(cell, ()):
            kept.append(row._replace(measure=measure))
    return kept


def under_current_names(by_standard: Sequence[Sequence[Sums]], renamed: Mapping[str, str]) -> list[Sums]:
    """Joins the sums under a standard's names, the current one first. A day comes from the name that saw most of it."""
    volumes = [_volume(sums) for sums in by_standard]
    source = {day: max(volumes, key=itemgetter(day)) for volume in volumes for day in volume}
    joined: dict[tuple[date, str, str, str], list[Any]] = {}
    for sums, volume in zip(by_standard, volumes, strict=True):
        for row in (one for one in sums if source.get(one.night) is volume):
            name = row.name
            if row.measure == "scorer":
                version, _, criterion = name.partition(" ")
                name = f"{version} {renamed.get(criterion, criterion)}"
            elif row.measure.endswith((*RATES, "unexercised", "exercise_known")):
                name = renamed.get(name, name)
            key = row.night, row.measure, row.intent, name
            joined[key] = list(map(add, joined.get(key, [0] * 5), row[4:]))
    return [Sums(*key, *values) for key, values in joined.items()]


def _volume(sums: Sequence[Sums]) -> Counter[date]:
    volume: Counter[date] = Counter()
    for row in sums:
        if row.measure == "intent_mix":
            volume[row.night] += row.sessions
    return volume


def _calendar(days: Sequence[date]) -> list[date]:
    """Every day from the first to the last. A long gap, as after a date in 1970, is shortened by whole weeks."""
    calendar = list(days[:1])
    for last, day in pairwise(days):
        gap = (day - last).days
        calendar += [day - timedelta(back) for back in reversed(range(min(gap, 2 * WINDOW + gap % 7)))]
    return calendar


FULL = 0.8
"""Today counts once it has this share of a usual day's sessions."""


class DriftCell(NamedTuple):
    measure: str
    intent: str
    name: str


ALL = ""
"""The intent of a cell that stands for all intents."""


def across_intents(cells: Sequence[DriftCell], table: Array) -> tuple[list[DriftCell], Array]:
    """A row for each criterion that has several intents, adjusted for their mix."""
    intents = Counter(cell.name for cell in cells)
    rows = [at for at, cell in enumerate(cells) if intents[cell.name] > 1]
    names = [cells[at].name for at in rows]
    size, total = across(table[0, rows], table[1, rows], names)
    return [DriftCell("fail", ALL, name) for name in dict.fromkeys(names)], np.stack([size, total, total])


class DailyHistory:
    def __init__(self, sums: Sequence[Sums], today: date) -> None:
        self.volume = _volume(sums)
        self._rows: defaultdict[str, list[Sums]] = defaultdict(list)
        for row in sums:
            self._rows[row.measure].append(row)
        self.today = today
        usual = [count for day, count in sorted(self.volume.items()) if day < today][-14:]
        early = bool(usual) and self.volume[today] < FULL * median(usual)
        self.active = sorted(day for day in self.volume if day < today or (day == today and not early))
        """The days that count and have sessions."""
        self.days = _calendar(self.active)
        """The columns of the tables: calendar days, so one with no sessions has size 0."""

    def rows(self, measure: str) -> list[Sums]:
        return self._rows[measure]

    def table(self, measure: str) -> tuple[list[DriftCell], Array]:
        """The cells, and three tables: sizes, totals and squares. Weighted sessions count at Kish's effective size."""
        column = {day: at for at, day in enumerate(self.days)}
        rows = self.rows(measure)
        if measure in ("intent_mix", "tool_mix"):
            # A day that was pruned before its tools were summed by user has only the sums by session.
            by_user = self.rows(f"user_{measure}")
            covered = {row.night for row in by_user}
            rows = by_user + [row for row in rows if row.night not in covered]
        cells = sorted({DriftCell(measure, row.intent, row.name) for row in rows})
        place = {cell: at for at, cell in enumerate(cells)}
        table = np.zeros((3, len(cells), len(column)))
        for row in rows:
            if row.night in column:
                sums = np.array([row.weight, row.total, row.squares]) * row.weight / row.weight_squares
                table[:, place[DriftCell(measure, row.intent, row.name)], column[row.night]] = sums
        if measure == "intent_mix":
            table[0] = table[1].sum(axis=0)
        elif measure == "tool_mix":
            table[0] = table[1, [place[cell._replace(name="")] for cell in cells]]
        if measure not in RATES and self.today in column:
            # Mixes, cost and latency follow the time of day, so only a whole day is like the others.
            table[:, :, column[self.today]] = 0
        return cells, table

    def versions(self, measure: str, intent: str | None, days: Sequence[date]) -> Counter[str]:
        """How many sessions had each."""
        counts: Counter[str] = Counter()
        these = set(days)
        for row in self.rows(measure):
            if row.night in these and intent in (None, ALL, row.intent):
                counts[row.name] += row.sessions
        return counts
