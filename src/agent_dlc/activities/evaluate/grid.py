"""An evaluation's figures: intents by criteria, and the two axes."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Literal

import msgspec

from agent_dlc.activities.exits import Exit
from agent_dlc.checks import Verdict
from agent_dlc.standard import Criterion, Terms
from agent_dlc.stats import Exercised, Tally, interval, pass_k
from agent_dlc.store.evaluations import Evaluation, Run

State = Literal["met", "unmet", "inconclusive", "na", "monitored"]
Trials = Sequence[Sequence[Run]]
"""Runs, grouped by example."""


class Cell(Tally):
    state: State


class IntentResult(msgspec.Struct):
    runs: int
    criteria: dict[str, Cell]


class AxisResult(msgspec.Struct):
    passed: int = msgspec.field(name="pass")
    rate: float
    interval: tuple[float, float] | None
    pass_k: dict[str, float]


class Grid(msgspec.Struct):
    runs: int
    examples: int
    output_passed_behavior_failed: int
    criteria: dict[str, Cell]
    intents: dict[str, IntentResult]
    output: AxisResult
    behavior: AxisResult
    overall: AxisResult
    always_failing: list[str]
    """Examples that fail on every run."""
    short_of_runs: list[str]
    """Golden and regression examples with fewer than k runs."""

    def states(self) -> set[State]:
        return {cell.state for intent in self.intents.values() for cell in intent.criteria.values()}


def grid_of(terms: Terms, evaluation: Evaluation, runs: Sequence[Run]) -> Grid:
    grouped: defaultdict[str | int, list[Run]] = defaultdict(list)
    for number, run in enumerate(runs):
        grouped[number if run.example is None else run.example].append(run)
    trials = list(grouped.values())
    blocking = [criterion.id for criterion in terms.criteria if criterion.blocking]
    output, behavior = ([id for id in blocking if evaluation.axes[id] == axis] for axis in ("output", "behavior"))
    intents = {}
    for name in dict.fromkeys([*terms.intent_names, *sorted({run.intent for run in runs})]):
        within = [group for group in trials if group[0].intent == name]
        intents[name] = IntentResult(sum(map(len, within)), _cells(terms, within))
    return Grid(
        runs=len(runs),
        examples=len(trials),
        output_passed_behavior_failed=sum(passes(run, output) and fails(run, behavior) for run in runs),
        criteria=_cells(terms, trials),
        intents=intents,
        output=_axis(terms, trials, output),
        behavior=_axis(terms, trials, behavior),
        overall=_axis(terms, trials, blocking),
        always_failing=[
            name
            for name, group in grouped.items()
            if isinstance(name, str) and all(fails(run, blocking) for run in group)
        ],
        short_of_runs=[
            name for name in evaluation.examples if _distinct(grouped.get(name, ())) < terms.runs_per_example
        ],
    )


def exit_of(terms: Terms, evaluation: Evaluation, grid: Grid) -> Exit:
    if "unmet" in grid.states():
        return Exit.NOT_MET
    gaps = never_scored(terms, grid) or any(not intent.runs for intent in grid.intents.values())
    # A filter leaves gaps on purpose, but something must have been judged.
    excused = evaluation.filtered and "met" in grid.states()
    unknown = "inconclusive" in grid.states() or evaluation.unreadable or grid.short_of_runs or (gaps and not excused)
    return Exit.COULD_NOT_TELL if unknown else Exit.MET


def never_scored(terms: Terms, grid: Grid) -> list[str]:
    return [
        criterion.id for criterion in terms.criteria if criterion.blocking and not grid.criteria[criterion.id].scored
    ]


def passes(run: Run, criteria: Collection[str]) -> bool:
    return all(run.verdicts[criterion].status in ("pass", "na") for criterion in criteria)


def fails(run: Run, criteria: Collection[str]) -> bool:
    return any(run.verdicts[criterion].status == "fail" for criterion in criteria)


def _distinct(runs: Sequence[Run]) -> int:
    """Two exports of one trial of one session are not two of the k runs."""
    return len({number if run.trial is None else (run.session, run.trial) for number, run in enumerate(runs)})


def _cells(terms: Terms, trials: Trials) -> dict[str, Cell]:
    cells = {}
    for criterion in terms.criteria:
        verdicts = [[run.verdicts[criterion.id] for run in group] for group in trials]
        tally = Tally.of(verdicts)
        cells[criterion.id] = Cell(**msgspec.structs.asdict(tally), state=_state(criterion, tally.exercised, verdicts))
    return cells


def _state(criterion: Criterion, tally: Exercised, verdicts: Sequence[Sequence[Verdict]]) -> State:
    """Met with errors counted as failures; unmet even with errors counted as passes; else inconclusive."""
    if not tally.scored:
        return "na"
    if not criterion.blocking:
        return "monitored"
    if _reaches(criterion, tally):
        return "met"
    hopeful = Exercised.of(
        [["fail" if one.status == "fail" else "pass" for one in group if one.exercised] for group in verdicts]
    )
    return "inconclusive" if _reaches(criterion, hopeful) else "unmet"


def _reaches(criterion: Criterion, tally: Exercised) -> bool:
    assert tally.rate is not None
    assert tally.interval is not None
    if criterion.tier == "hard":
        return tally.passed == tally.scored
    return (tally.interval[0] if criterion.gate_on == "lower_bound" else tally.rate) >= (criterion.threshold or 0)


def _axis(terms: Terms, trials: Trials, criteria: Collection[str]) -> AxisResult:
    counts = [(sum(passes(run, criteria) for run in group), len(group)) for group in trials]
    passed = sum(count for count, _ in counts)
    most = min(max(map(len, trials)), max(terms.runs_per_example, 10))
    curve = {str(k): pass_k(counts, k) for k in range(1, most + 1)}
    return AxisResult(passed, passed / sum(map(len, trials)), interval(counts), curve)
