"""The daily sums of the sessions that exercised each criterion, as tables of cells by days."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from statistics import median
from typing import NamedTuple

import numpy as np

from agent_dlc.stats.change import WINDOW, Array
from agent_dlc.store.drift import Sums

_Cell = tuple[str, str]
"""An intent and a criterion."""


def exercised_only(sums: Sequence[Sums]) -> Iterator[Sums]:
    """Takes the unexercised sessions out of the sums of `fail` and `error`, to whose totals they add nothing."""
    idle = {(row.night, row.intent, row.name): row for row in sums if row.measure == "unexercised"}
    for row in sums:
        if row.measure not in ("fail", "error") or not (less := idle.get((row.night, row.intent, row.name))):
            yield row
        elif row.sessions > less.sessions:
            yield row._replace(
                sessions=row.sessions - less.sessions,
                weight=row.weight - less.weight,
                weight_squares=row.weight_squares - less.weight_squares,
            )


def comparable(sums: Sequence[Sums]) -> list[Sums]:
    """Like `exercised_only`, where that compares like with like.

    Old verdicts do not say whether they were exercised, and a rate over all sessions is no baseline for one over the
    exercised. A cell with such nights is watched over all its sessions, until it has enough other nights to drop them.
    """
    known = {(row.night, row.intent, row.name): row.sessions for row in sums if row.measure == "exercise_known"}
    narrowed = {(row.intent, row.name) for row in sums if row.measure == "unexercised"}
    old: defaultdict[_Cell, set[date]] = defaultdict(set)
    new: defaultdict[_Cell, set[date]] = defaultdict(set)
    for row in sums:
        if row.measure == "error" and (cell := (row.intent, row.name)) in narrowed:
            (new if known.get((row.night, *cell)) == row.sessions else old)[cell].add(row.night)
    waiting = {cell for cell in old if len(new[cell]) < WINDOW}

    def counts(row: Sums) -> bool:
        cell = row.intent, row.name
        if row.measure == "unexercised":
            return cell not in waiting
        return row.measure not in ("fail", "error") or cell in waiting or row.night not in old.get(cell, ())

    return list(exercised_only([row for row in sums if counts(row)]))


FULL = 0.8
"""Today counts once it has this share of a usual night's sessions."""


class DriftCell(NamedTuple):
    measure: str
    intent: str
    name: str


class DailyHistory:
    def __init__(self, sums: Sequence[Sums], today: date) -> None:
        self.volume: Counter[date] = Counter()
        self._rows: defaultdict[str, list[Sums]] = defaultdict(list)
        for row in sums:
            self._rows[row.measure].append(row)
        for row in self._rows["intent_mix"]:
            self.volume[row.night] += row.sessions
        self.today = today
        usual = [count for night, count in sorted(self.volume.items()) if night < today][-14:]
        early = bool(usual) and self.volume[today] < FULL * median(usual)
        self.nights = sorted(night for night in self.volume if not (early and night == today))

    def rows(self, measure: str) -> list[Sums]:
        return self._rows[measure]

    def table(self, measure: str) -> tuple[list[DriftCell], Array]:
        """The cells, and three tables: sizes, totals and squares. Weighted sessions count at Kish's effective size."""
        column = {night: at for at, night in enumerate(self.nights)}
        cells = sorted({DriftCell(measure, row.intent, row.name) for row in self.rows(measure)})
        place = {cell: at for at, cell in enumerate(cells)}
        table = np.zeros((3, len(cells), len(column)))
        for row in self.rows(measure):
            if row.night in column:
                sums = np.array([row.weight, row.total, row.squares]) * row.weight / row.weight_squares
                table[:, place[DriftCell(measure, row.intent, row.name)], column[row.night]] = sums
        if measure == "intent_mix":
            table[0] = table[1].sum(axis=0)
        elif measure == "tool_mix":
            table[0] = table[1, [place[cell._replace(name="")] for cell in cells]]
        if measure not in ("fail", "error") and self.today in column:
            # Mixes, cost and latency follow the time of day, so only a whole day is like the others.
            table[:, :, column[self.today]] = 0
        return cells, table

    def versions(self, measure: str, intent: str | None, nights: Sequence[date]) -> Counter[str]:
        """How many sessions had each."""
        counts: Counter[str] = Counter()
        these = set(nights)
        for row in self.rows(measure):
            if row.night in these and intent in (None, row.intent):
                counts[row.name] += row.sessions
        return counts
