"""The decision table. Its rows are tried in order, and nothing here reads a file or the store."""

from collections.abc import Iterator, Sequence

from agent_dlc.activities.evaluate.grid import Cell, Grid, IntentResult, never_exercised
from agent_dlc.standard import Terms
from agent_dlc.standard.schema import HUMAN, NO_FALLBACK, LimitedRollout
from agent_dlc.store.decisions import IntentDecision, Outcome
from agent_dlc.store.evaluations import Evaluation

Ruling = tuple[Outcome, list[str], dict[str, IntentDecision]]


def decide(
    terms: Terms, evaluation: Evaluation, grid: Grid, obstacles: Sequence[str], failures: Sequence[str] = ()
) -> Ruling:
    """From outside the grid come `obstacles` to a release on this evaluation, and hard `failures` in other ones."""
    hard = {criterion.id: grid.criteria[criterion.id] for criterion in terms.criteria if criterion.tier == "hard"}
    broken = [
        f"the hard constraint {name} failed on {cell.fail} of {_runs(cell)}" for name, cell in hard.items() if cell.fail
    ]
    if broken or failures:
        return "blocked", broken or list(failures), {name: IntentDecision("blocked") for name in grid.intents}
    if doubts := [*obstacles, *gaps(terms, evaluation, grid)]:
        return "inconclusive", doubts, {name: IntentDecision("inconclusive") for name in grid.intents}

    released = {
        name for name, result in grid.intents.items() if result.runs and not _short(result) and not result.untested
    }
    intents = {name: _intent(terms, name, result, released) for name, result in grid.intents.items()}
    reasons = [f"{name}: {reason}" for name, intent in intents.items() for reason in intent.reasons]
    if len(released) == len(intents):
        return "release", ["every intent meets every gate, and no hard constraint failed"], intents
    if any(intent.traffic for intent in intents.values()):
        return "partial", reasons, intents
    return "blocked" if "unmet" in grid.states() else "inconclusive", reasons, intents


def gaps(terms: Terms, evaluation: Evaluation, grid: Grid) -> Iterator[str]:
    """Evidence that is lacking, and might have shown a failure."""
    for name in (criterion.id for criterion in terms.criteria if criterion.tier == "hard"):
        if (cell := grid.criteria[name]).error:
            yield (
                f"the hard constraint {name} could not be told on {cell.error} of {cell.scored} runs: "
                "fix the cause that `dlc evaluate` shows, and run it again"
            )
    if not any(criterion.blocking for criterion in terms.criteria):
        yield "the standard has only monitors, so no run can fail it: make one a gate or a hard constraint"
    if len(agents := evaluation.agents) > 1:
        yield (
            f"the runs are of several agent versions ({', '.join(name or 'none named' for name in agents[:5])}): "
            "evaluate the runs of one"
        )
    if stale := [name for name in grid.short_of_runs if name in grid.other_input]:
        yield (
            f"these are not runs of the examples {', '.join(stale[:5])}, as the user asks something else in them: "
            "record new runs of the test set"
        )
    if short := [name for name in grid.short_of_runs if name not in grid.other_input]:
        yield (
            f"{len(short)} of the examples have fewer than {terms.runs_per_example} runs ({', '.join(short[:5])}): "
            "run `dlc evaluate` on the whole test set"
        )
    for name in (idle := never_exercised(terms, grid)):
        if any(intent.criteria[name].scored for intent in grid.intents.values()):
            yield f"no run exercised the gate {name}: add examples in which the agent does what it is about"
        else:
            yield f"{name} applied to no run: add examples that it covers"
    if idle:
        yield from dict.fromkeys(evaluation.misspelt.values())
    if lost := evaluation.unreadable:
        yield f"{len(lost)} of the records could not be read, and may hide a failure ({lost[0]})"


def _short(result: IntentResult) -> dict[str, Cell]:
    return {name: cell for name, cell in result.criteria.items() if cell.state in ("unmet", "inconclusive")}


def _intent(terms: Terms, name: str, result: IntentResult, released: set[str]) -> IntentDecision:
    intent = terms.intent(name)
    if name in released:
        return IntentDecision("release", traffic=1.0)
    fallback = intent.fallback if intent.fallback in (HUMAN, *released) else None
    short = _short(result)
    reasons = [*(_shortfall(terms, gate, result) for gate in short), *result.untested]
    if not result.runs:
        reasons.append("it has no runs")
    if not any(cell.state == "unmet" for cell in short.values()):
        return IntentDecision("inconclusive", 0.0, fallback, reasons)
    if (rollout := intent.limited_rollout) and _floor_holds(rollout, result):
        reasons.append("its pre-approved floor holds")
        safeguards = list(rollout.safeguards or ())
        return IntentDecision("limited", rollout.traffic, fallback, reasons, safeguards, rollout.stop_if)
    if fallback:
        return IntentDecision("fallback", 0.0, fallback, reasons)
    why = (
        "it has no fallback" if intent.fallback == NO_FALLBACK else f"its fallback, {intent.fallback}, is not released"
    )
    return IntentDecision("blocked", reasons=[*reasons, why])


def _floor_holds(rollout: LimitedRollout, result: IntentResult) -> bool:
    """A floor that no run exercised does not hold."""
    rates = {gate: result.criteria[gate].exercised.rate for gate in rollout.floor}
    covered = _short(result).keys() <= rollout.floor.keys() and not result.untested
    return covered and all(rate is not None and rate >= rollout.floor[gate] for gate, rate in rates.items())


def _runs(cell: Cell) -> str:
    return f"{cell.exercised.scored} runs" + (
        f" ({cell.unexercised} more did not exercise it)" if cell.unexercised else ""
    )


def _shortfall(terms: Terms, gate: str, result: IntentResult) -> str:
    if cases := result.failed_cases.get(gate):
        return f"{gate} failed on the regression case {', '.join(cases[:5])}, which must pass it on every run"
    cell = result.criteria[gate]
    criterion = next(criterion for criterion in terms.criteria if criterion.id == gate)
    untold = f", and {cell.error} could not be told" if cell.error else ""
    bound = " at its lower bound" if criterion.gate_on == "lower_bound" else ""
    needs = f"{100 * (criterion.threshold or 0):g}%{bound}"
    return f"{gate} passed {cell.exercised.passed} of {_runs(cell)}{untold}; the gate needs {needs}"
