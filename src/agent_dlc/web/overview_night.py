"""A night of production: the grid of intents by criteria, and its state in one sentence."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from agent_dlc.activities.drift.exercised import exercised_only
from agent_dlc.activities.evaluate.grid import State
from agent_dlc.checks import Scorer, Scorers
from agent_dlc.render.blocks import Text, counted
from agent_dlc.standard import Criterion
from agent_dlc.stats.rates import wilson
from agent_dlc.store.nights import Sums
from agent_dlc.store.notices import Notice


@dataclass(frozen=True)
class Square:
    """The sessions that exercised a criterion. The rate is an estimate where a judge saw only a sample."""

    state: State
    rate: float | None
    scored: int
    passed: int | None
    """None for an estimate."""
    error: int
    unexercised: int = 0


@dataclass(frozen=True)
class NightGrid:
    first: date
    last: date
    sessions: Counter[str]
    """By intent."""
    intents: list[str]
    scorers: list[Scorer]
    """Those that apply to production."""
    squares: dict[tuple[str, str], Square]
    """By criterion and intent."""

    def criteria(self, state: State) -> list[str]:
        found = {name for (name, _), square in self.squares.items() if square.state == state}
        return [one.id for one in self.scorers if one.id in found]

    @property
    def unexercised(self) -> list[str]:
        """Blocking criteria that passed only because they never came up."""
        tested = {name for (name, _), square in self.squares.items() if square.scored}
        idle = set(self.criteria("na")) - tested
        return [one.id for one in self.scorers if one.criterion.blocking and one.id in idle]

    @property
    def unscored(self) -> list[str]:
        """Blocking criteria with no verdict, though sessions of their intents came and no `when` excuses it."""
        scored = {name for name, _ in self.squares}
        due = (one.criterion for one in self.scorers if one.criterion.blocking and not one.criterion.when)
        return [one.id for one in due if one.id not in scored and self.sessions.keys() & (one.intents or self.sessions)]


def last_night(nights: Sequence[date], today: date) -> tuple[date, date] | None:
    """Yesterday with what there is of today, as a run in the small hours reads both. Failing those, the latest."""
    past = [night for night in nights if night <= today]
    recent = [night for night in past if night >= today - timedelta(days=1)] or past[-1:] or nights[:1]
    return (recent[0], recent[-1]) if recent else None


def night_grid(scorers: Scorers, first: date, last: date, sums: Sequence[Sums]) -> NightGrid:
    sessions: Counter[str] = Counter()
    cells: defaultdict[tuple[str, str], list[Sums]] = defaultdict(list)
    for row in sums:
        if row.measure == "intent_mix":
            sessions[row.intent] += row.sessions
        else:
            cells[row.name, row.intent].append(row)
    observed = [one for one in scorers.all if "observe" in one.applies]
    criteria = {one.id: one.criterion for one in observed}
    intents = list(dict.fromkeys([*scorers.standard.terms.intent_names, *sorted(sessions)]))
    squares = {key: _square(criteria[key[0]], rows) for key, rows in cells.items() if key[0] in criteria}
    return NightGrid(first, last, sessions, intents, observed, squares)


def _square(criterion: Criterion, rows: Sequence[Sums]) -> Square:
    """The sums of `error` are over every scored session, and those of `fail` over the ones that could be told."""
    tested = list(exercised_only(rows))
    every, told = ([row for row in tested if row.measure == measure] for measure in ("error", "fail"))
    idle = sum(row.sessions for row in rows if row.measure == "unexercised")
    if not every:
        return Square("na", None, 0, 0, 0, idle)
    scored, weight = sum(row.sessions for row in every), sum(row.weight for row in every)
    size = weight**2 / sum(row.weight_squares for row in every)
    failed, errors = sum(row.total for row in told), sum(row.total for row in every)
    rate, hopeful = (max(weight - lost, 0) / weight for lost in (failed + errors, failed))

    def reaches(share: float) -> bool:
        if criterion.tier == "hard":
            return share == 1
        return (wilson(share, size)[0] if criterion.gate_on == "lower_bound" else share) >= (criterion.threshold or 0)

    state: State = "met" if reaches(rate) else "inconclusive" if reaches(hopeful) else "unmet"
    passed = round(rate * scored) if weight == scored else None
    untold = scored - sum(row.sessions for row in told)
    return Square(state if criterion.blocking else "monitored", rate, scored, passed, untold, idle)


def sentence(grid: NightGrid | None, alerts: Sequence[Notice], today: date, *, chosen: bool = False) -> Text:
    """Green only where something was checked, all of it held, and no alert stands. A `chosen` night may be old."""
    standing = f"{counted(len(alerts), 'alert')} {'is' if len(alerts) == 1 else 'are'} open"
    also, critical = f"; {standing}." if alerts else ".", any(one.severity == "critical" for one in alerts)
    if grid is None:
        return Text(f"No production session has been scored yet{also}", "bad" if critical else "unsure")
    if not chosen and not 0 <= (today - grid.last).days <= 1:
        said = f"No session of last night has been scored: the latest are of {grid.last}{also}"
        return Text(said, "bad" if critical else "unsure")
    start = f"{f'On {grid.last}' if chosen else 'Last night'}, in {counted(grid.sessions.total(), 'session')},"
    if unmet := grid.criteria("unmet"):
        return Text(f"{start} the agent did not meet {_some(unmet)}{also}", "bad")
    if untold := [*grid.criteria("inconclusive"), *grid.unscored]:
        return Text(f"{start} {_some(untold)} could not be told{also}", "bad" if critical else "unsure")
    if not grid.criteria("met"):
        return Text(f"{start} no hard constraint or gate was checked{also}", "bad" if critical else "unsure")
    held = f"{start} the agent met every hard constraint and gate that was checked"
    if grid.unexercised:
        held += f" (no session exercised {_some(grid.unexercised)})"
    return Text(f"{held}, but {standing}.", "bad" if critical else "unsure") if alerts else Text(f"{held}.", "good")


def _some(names: Sequence[str]) -> str:
    shown = [*names[:3], f"{len(names) - 3} more"] if len(names) > 4 else list(names)
    return " and ".join(filter(None, (", ".join(shown[:-1]), shown[-1])))
