"""The nightly sums of each criterion, narrowed to the sessions that exercised it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date

from agent_dlc.stats.change import WINDOW
from agent_dlc.store.nights import Sums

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
