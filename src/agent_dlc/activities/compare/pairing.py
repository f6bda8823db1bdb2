"""The comparison itself. It needs no store."""

from collections.abc import Collection, Sequence
from statistics import fmean

from agent_dlc.activities.build import changes
from agent_dlc.activities.compare.common import Trials, common_criteria, common_examples, warnings
from agent_dlc.activities.compare.parting import parting
from agent_dlc.activities.compare.result import Change, Compared, Comparison, Flip, Side
from agent_dlc.activities.evaluate.grid import grid_of
from agent_dlc.activities.evaluate.spend import cost_of, latency_of
from agent_dlc.activities.exits import Exit
from agent_dlc.standard.schema import Axis
from agent_dlc.stats import Tally
from agent_dlc.stats.paired import ALPHA, Pair, difference, examples_needed, holm, paired_interval, paired_p
from agent_dlc.store.evaluations import Run
from agent_dlc.traces import Session


def compare_runs(first: Side, second: Side) -> Comparison:
    trials, examples_left_out = common_examples(first, second)
    names, criteria_left_out = common_criteria(first, second)
    criteria = {name: _change(trials, [name], len(names)) for name in names}
    for name, change in criteria.items():
        before, after = (Tally.of([run.verdicts[name] for run in one[at]] for one in trials.values()) for at in (0, 1))
        change.exercised = before.exercised, after.exercised
        change.unexercised = before.unexercised, after.unexercised
    adjusted = holm({name: change.p for name, change in criteria.items() if change.examples})
    for name, p in adjusted.items():
        _conclude(criteria[name], p)
    changed = changes(first.build, second.build) if first.build and second.build else {}
    missed = {name for _, name in _unmet(second) - _unmet(first)}
    worse = any(change.verdict == "worse" for change in criteria.values())
    return Comparison(
        first=_compared(first, trials),
        second=_compared(second, trials),
        examples=len(trials),
        criteria=criteria,
        output=_axis("output", second, trials, adjusted),
        behavior=_axis("behavior", second, trials, adjusted),
        newly_unmet=[name for name in names if name in missed],
        changed=changed,
        criteria_left_out=criteria_left_out,
        examples_left_out=examples_left_out,
        warnings=list(warnings(first, second, changed, criteria)),
        exit_code=Exit.NOT_MET if worse else Exit.MET if adjusted else Exit.COULD_NOT_TELL,
    )


def _compared(side: Side, trials: Trials) -> Compared:
    evaluation, common = side.evaluation, [run for run in side.runs if run.example in trials]
    spend = latency_of(common), cost_of(common, evaluation.scoring_cost)
    return Compared(evaluation.id, evaluation.standard, evaluation.versions, len(side.runs), *spend)


def _unmet(side: Side) -> set[tuple[str, str]]:
    intents = grid_of(side.terms, side.evaluation, side.runs).intents if side.runs else {}
    return {(at, name) for at, one in intents.items() for name, cell in one.criteria.items() if cell.state == "unmet"}


def _axis(axis: Axis, side: Side, trials: Trials, adjusted: dict[str, float]) -> Change:
    """An axis is called only once one of its criteria is, so that it adds no chance of a false call."""
    blocking = [one.id for one in side.terms.criteria if one.blocking and one.id in adjusted]
    names = [name for name in blocking if side.evaluation.axes[name] == axis]
    if not names:
        return Change()
    change = _change(trials, names, len(adjusted), idle="pass")
    _conclude(change, max(change.p, min(adjusted[name] for name in names)))
    return change


def _conclude(change: Change, adjusted_p: float) -> None:
    change.adjusted_p = adjusted_p
    if change.delta and adjusted_p <= ALPHA:
        change.verdict, change.more_examples = "better" if change.delta > 0 else "worse", None


def _change(trials: Trials, criteria: Collection[str], tests: int, idle: str = "na") -> Change:
    """`idle` is the status of a run to which none of the criteria applies. It passes an axis."""
    pairs: dict[str, Pair] = {}
    flips, errors = [], (0, 0)
    for example, sides in trials.items():
        before, after = ([_status(run, criteria) or idle for run in runs] for runs in sides)
        errors = errors[0] + before.count("error"), errors[1] + after.count("error")
        pair = _counts(before), _counts(after)
        if pair[0][1] and pair[1][1]:
            pairs[example] = pair
            if moved := difference(pair):
                was, now = ("fail", "pass") if moved > 0 else ("pass", "fail")
                flips.append(_flip(example, pair, sides[0][before.index(was)], sides[1][after.index(now)]))
    if not (paired := list(pairs.values())):
        return Change(errors=errors)
    flips.sort(key=lambda flip: -abs(difference(pairs[flip.example])))
    needed = examples_needed(paired, tests)
    return Change(
        examples=len(paired),
        first=fmean(passes / runs for (passes, runs), _ in paired),
        second=fmean(passes / runs for _, (passes, runs) in paired),
        delta=round(fmean(map(difference, paired)), 12) or 0.0,
        interval=paired_interval(paired),
        p=paired_p(paired),
        more_examples=needed and max(1, needed - len(paired)),
        errors=errors,
        fixed=[flip for flip in flips if difference(pairs[flip.example]) > 0],
        broken=[flip for flip in flips if difference(pairs[flip.example]) < 0],
    )


def _status(run: Run, criteria: Collection[str]) -> str | None:
    """An error outranks a failure: otherwise errors would remove only a side's passes, and make it look worse."""
    statuses = {run.verdicts[name].status for name in criteria}
    return next((status for status in ("error", "fail", "pass") if status in statuses), None)


def _counts(statuses: Sequence[str]) -> tuple[int, int]:
    return statuses.count("pass"), statuses.count("pass") + statuses.count("fail")


def _flip(example: str, pair: Pair, first: Run, second: Run) -> Flip:
    if not first.record or not second.record:
        return Flip(example, *pair)
    return Flip(example, *pair, parting(Session.from_json(first.record), Session.from_json(second.record)))
