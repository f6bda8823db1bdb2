"""An evaluation's metrics: intents by criteria, the two axes, and what its runs leave untested."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal

import msgspec

from agent_dlc.checks import Verdict
from agent_dlc.runtime.exit_codes import Exit
from agent_dlc.standard import Criterion, Terms
from agent_dlc.stats import Exercised, Tally, interval, pass_k
from agent_dlc.store.evaluations import Evaluation, Run

Examples = Mapping[str | int, Sequence[Run]]
"""Runs by their example. One with no example stands alone, under its number."""


def failed_cases(terms: Terms, evaluation: Evaluation, examples: Examples) -> dict[str, list[str]]:
    """For each criterion, the regression cases that must pass it on every run, and failed it."""
    failed: dict[str, list[str]] = {}
    for name, _, criteria in _cases(terms, evaluation, examples):
        for criterion in criteria:
            if any(run.verdicts[criterion].status == "fail" for run in examples[name]):
                failed[criterion] = sorted({*failed.get(criterion, ()), name})
    return failed


def untested_rules(terms: Terms, evaluation: Evaluation, intent: str, examples: Examples) -> Iterator[str]:
    """Why these runs of one intent cannot release it, even if none of them failed."""
    runs = [run for group in examples.values() for run in group]
    blocking = [criterion for criterion in terms.criteria if criterion.blocking]
    idle = [one for one in blocking if not any(run.verdicts[one.id].exercised for run in runs)]
    if len(idle) == len(blocking):
        yield "none of its runs exercised a hard constraint or gate: add one that covers it, or examples that do"
    else:
        for gate in idle:
            if gate.tier == "gate" and intent in (gate.intents or ()):
                yield f"none of its runs exercised the gate {gate.id}: add an example that does"
    yield from dict.fromkeys(wrong for name, wrong in evaluation.misspelt.items() if name in examples)


def untested_cases(terms: Terms, evaluation: Evaluation, examples: Examples) -> Iterator[str]:
    """The regression cases that may have passed only because the agent never reached the step that they test."""
    for name, origin, criteria in _cases(terms, evaluation, examples):
        if reason := _case_untested(origin, criteria, examples[name]):
            yield f"the regression case {name} {reason}"


def _cases(terms: Terms, evaluation: Evaluation, examples: Examples) -> Iterator[tuple[str, str, list[str]]]:
    """Each regression case, each blocking criterion that it came from, and the criteria that can test it."""
    for name, case in evaluation.cases.items():
        for origin in case.criteria if name in examples else ():
            if (criterion := terms.criterion(origin)) is None:
                # It may only have been renamed, so the case must pass whichever that is.
                yield name, origin, [one.id for one in terms.criteria if one.blocking]
            elif criterion.blocking:
                yield name, origin, [origin, *case.instead]


def _case_untested(origin: str, criteria: Sequence[str], runs: Sequence[Run]) -> str | None:
    if refused := sum(run.caveat == "replay_refused" for run in runs):
        return (
            f"did not exercise {origin}: {refused} of its {len(runs)} runs made a call that has no recorded "
            "result. Add that result to the case's `replay.calls`"
        )
    for name in criteria:
        if errors := sum(run.verdicts[name].status == "error" for run in runs):
            return f"could not be scored by {name} on {errors} of its {len(runs)} runs"
    if waiting := sum(run.caveat == "unanswered" for run in runs):
        return (
            f"did not exercise {origin}: {waiting} of its {len(runs)} runs made no call, and ended on a question. "
            "Answer it in the case's `simulate`, or say what should happen instead in its `expect`"
        )
    if idle := sum(not any(run.verdicts[name].exercised for name in criteria) for run in runs):
        return (
            f"did not exercise {origin} on {idle} of its {len(runs)} runs. Add the `turns` that lead to the "
            "call, or say what should happen instead, under a key of its `expect` that a hard constraint or gate reads"
        )
    return None


State = Literal["met", "unmet", "inconclusive", "na", "monitored"]
Trials = Sequence[Sequence[Run]]
"""Runs, grouped by example."""


class Cell(Tally):
    state: State


class IntentResult(msgspec.Struct):
    """One intent's results. If there are golden examples, only runs of the test set count."""

    runs: int
    criteria: dict[str, Cell]
    failed_cases: dict[str, list[str]]
    """For each criterion, the regression cases that had to pass it and did not."""
    untested: list[str]
    """Why the intent cannot be released even if nothing failed."""
    untested_cases: int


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
    other_input: list[str]
    """Examples with a run in which the user asked something else."""
    outside_test_set: int
    """Runs that hard constraints are judged on, and gates are not."""
    unfinished: int
    """Runs that broke off or are empty."""

    def states(self) -> set[State]:
        return {cell.state for intent in self.intents.values() for cell in intent.criteria.values()}


def grid_of(terms: Terms, evaluation: Evaluation, runs: Sequence[Run]) -> Grid:
    grouped = _by_example(runs)
    trials = list(grouped.values())
    of_test_set = [run for run in runs if run.example in evaluation.examples and run.caveat != "other_input"]
    tested = _by_example(of_test_set)
    # Without golden examples, gates are judged on all the given runs, not only on the regression cases.
    golden = bool(evaluation.examples.keys() - evaluation.cases.keys())
    gated = tested if golden else _by_example([run for run in runs if run.caveat != "other_input"])
    blocking = [criterion.id for criterion in terms.criteria if criterion.blocking]
    output, behavior = ([id for id in blocking if evaluation.axes[id] == axis] for axis in ("output", "behavior"))
    names = dict.fromkeys([*terms.intent_names, *sorted({group[0].intent for group in gated.values()})])
    intents = {name: _intent(terms, evaluation, name, gated, tested) for name in names}
    criteria, not_gated = _cells(terms, trials), len(runs) - sum(map(len, gated.values()))
    if not_gated:
        for name, cell in _cells(terms, list(gated.values())).items():
            if (criterion := terms.criterion(name)) and criterion.tier == "gate":
                criteria[name].state = cell.state
    return Grid(
        runs=len(runs),
        examples=len(trials),
        output_passed_behavior_failed=sum(passes(run, output) and fails(run, behavior) for run in runs),
        criteria=criteria,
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
            name for name in evaluation.examples if _counted(tested.get(name, ()), blocking) < terms.runs_per_example
        ],
        other_input=sorted({run.example for run in runs if run.example and run.caveat == "other_input"}),
        outside_test_set=not_gated,
        unfinished=sum(run.caveat == "unfinished" for run in runs),
    )


def exit_of(terms: Terms, evaluation: Evaluation, grid: Grid) -> Exit:
    hard = {grid.criteria[one.id].state for one in terms.criteria if one.tier == "hard"}
    if "unmet" in hard | grid.states():
        return Exit.NOT_MET
    intents = grid.intents.values()
    if any(criterion.blocking for criterion in terms.criteria):
        gaps = bool(never_exercised(terms, grid)) or any(not one.runs or one.untested for one in intents)
    else:
        gaps = grid.unfinished > 0 or "monitored" not in grid.states() or any(not one.runs for one in intents)
    # A filter leaves gaps on purpose. Still, some criterion must be met, and each chosen regression case tested.
    excused = evaluation.filtered and "met" in grid.states() and not any(one.untested_cases for one in intents)
    unknown = "inconclusive" in hard | grid.states() or evaluation.unreadable or grid.short_of_runs
    return Exit.COULD_NOT_TELL if unknown or (gaps and not excused) else Exit.MET


def never_exercised(terms: Terms, grid: Grid) -> list[str]:
    """Gates that no run exercised, and hard constraints that applied to none."""

    def counted(criterion: Criterion, cell: Cell) -> int:
        return cell.scored if criterion.tier == "hard" else cell.exercised.scored

    return [
        one.id
        for one in terms.criteria
        if one.blocking and not any(counted(one, intent.criteria[one.id]) for intent in grid.intents.values())
    ]


def passes(run: Run, criteria: Collection[str]) -> bool:
    return all(run.verdicts[criterion].status in ("pass", "na") for criterion in criteria)


def fails(run: Run, criteria: Collection[str]) -> bool:
    return any(run.verdicts[criterion].status == "fail" for criterion in criteria)


def _by_example(runs: Sequence[Run]) -> Examples:
    grouped: defaultdict[str | int, list[Run]] = defaultdict(list)
    for number, run in enumerate(runs):
        grouped[number if run.example is None else run.example].append(run)
    return dict(grouped)


def _counted(runs: Sequence[Run], blocking: Collection[str]) -> int:
    """How many runs count towards k. Copies count once, and a run that broke off yet passed does not count.

    Nor does one that the simulated user spoilt.
    """
    runs = [run for run in runs if run.caveat != "simulator_failed"]
    return len({(run.session, run.trial) for run in runs if run.caveat != "unfinished" or not passes(run, blocking)})


def _intent(terms: Terms, evaluation: Evaluation, name: str, gated: Examples, tested: Examples) -> IntentResult:
    own, examples = ({key: runs for key, runs in some.items() if runs[0].intent == name} for some in (gated, tested))
    cells = _cells(terms, list(own.values()))
    if examples and len(examples) < len(own):
        # Other runs cannot make up for what the regression cases miss.
        for criterion, cell in _cells(terms, list(examples.values())).items():
            if cell.state in ("unmet", "inconclusive") and cells[criterion].state == "met":
                cells[criterion] = cell
    failed = failed_cases(terms, evaluation, examples)
    for criterion in failed:
        cells[criterion].state = "unmet"
    cases = list(untested_cases(terms, evaluation, examples))
    lacking = [*untested_rules(terms, evaluation, name, own), *cases] if own else []
    return IntentResult(sum(map(len, own.values())), cells, failed, lacking, len(cases))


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
    best_case = Exercised.of(
        [["fail" if one.status == "fail" else "pass" for one in group if one.exercised] for group in verdicts]
    )
    return "inconclusive" if _reaches(criterion, best_case) else "unmet"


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
