"""Compare: did the second evaluation do better than the first, on the examples and criteria that they share?"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from statistics import fmean
from typing import Literal

import msgspec

from agent_dlc.activities.build import changes
from agent_dlc.activities.evaluate.grid import grid_of
from agent_dlc.activities.evaluate.result import Cost, Latency, cost_of, latency_of
from agent_dlc.checks.base import Check
from agent_dlc.checks.evidence import Scene
from agent_dlc.checks.registry import CHECKS
from agent_dlc.render.blocks import clipped, counted
from agent_dlc.runtime.exit_codes import Exit
from agent_dlc.runtime.project import Project
from agent_dlc.standard import Terms
from agent_dlc.standard.schema import Axis
from agent_dlc.stats import Exercised, Tally
from agent_dlc.stats.paired import ALPHA, Pair, difference, examples_needed, holm, paired_interval, paired_p
from agent_dlc.store import Connection
from agent_dlc.store.evaluations import Evaluation, Run, Versions, named_evaluation, runs_with_records, scorer_versions
from agent_dlc.store.versions import Build, builds, terms_of
from agent_dlc.traces import Session, Step
from agent_dlc.traces.values import as_text

_WIDTH = 400

_ONLY_FIRST, _ONLY_SECOND = "only in the first", "only in the second"


class StepLocation(msgspec.Struct):
    session: str
    trial: int | None
    turn: int | None
    step: int | None
    """None where this run has no further step of the kind."""
    did: str


class Divergence(msgspec.Struct):
    first: StepLocation
    second: StepLocation


def _first_divergence(first: Session, second: Session) -> Divergence | None:
    """Where two runs first differ, if they do. Wording varies on most runs, so it counts only if all calls agree."""
    for path, nothing in ((_calls, "no further call"), (_speech, "no further message")):
        for (one, did), (other, does) in zip_longest(path(first), path(second), fillvalue=(None, nothing)):
            if did != does:
                return Divergence(_location(first, one, did), _location(second, other, does))
    return None


def _calls(session: Session) -> list[tuple[int, str]]:
    scene = Scene(session, None)
    return [
        (index, _call(step, 1 + sum(other.kind == "tool" for other in scene.company(index))))
        for index, step in session.of_kind("tool")
    ]


def _call(step: Step, together: int) -> str:
    args = as_text(msgspec.to_builtins(step.args, order="deterministic")) if step.args else ""
    marks = f"[{step.shown_status}] " if step.status != "ok" else ""
    marks += f"[1 of {together} at once] " * (together > 1)
    return f"{marks}{step.name}({args})"


def _speech(session: Session) -> list[tuple[int, str]]:
    return [(index, f'"{text}"') for index, text in session.said_by("assistant")]


def _location(session: Session, step: int | None, did: str) -> StepLocation:
    turn = None if step is None else session.turn_of(step)
    return StepLocation(session.session, session.trial, turn, step, clipped(did, _WIDTH))


Finding = Literal["better", "worse", "unclear"]


@dataclass(frozen=True)
class Side:
    """One of the two evaluations that are compared."""

    terms: Terms
    evaluation: Evaluation
    runs: Sequence[Run]
    """If the runs include their sessions, the comparison says where their steps first differ."""
    scorers: Mapping[str, str] | None = None
    """Each criterion's scorer version. Without them, a check that reads a file is common only if no scorer changed."""
    build: Build | None = None


class Flip(msgspec.Struct):
    """An example whose pass rate changed."""

    example: str
    first: tuple[int, int]
    """Passes, and runs that passed or failed."""
    second: tuple[int, int]
    parting: Divergence | None = None


class RateChange(msgspec.Struct, kw_only=True):
    """Second minus first, over the examples with a pass or a fail on both sides. Each example weighs the same."""

    verdict: Finding = "unclear"
    examples: int = 0
    first: float | None = None
    second: float | None = None
    delta: float | None = None
    interval: tuple[float, float] | None = None
    p: float = 1.0
    adjusted_p: float = 1.0
    more_examples: int | None = None
    """How many more an unclear result would need, if the observed difference is the true one."""
    errors: tuple[int, int] = (0, 0)
    """Each side's `error` verdicts, which are left out."""
    fixed: list[Flip] = []
    broken: list[Flip] = []
    exercised: tuple[Exercised, Exercised] | None = None
    """Of a criterion: each side's runs of the common examples that could have broken it."""
    unexercised: tuple[int, int] = (0, 0)


class Compared(msgspec.Struct):
    evaluation: str
    standard: str
    versions: Versions
    runs: int
    latency: Latency | None
    """Like the agent's cost, over the common examples only."""
    cost: Cost


class Comparison(msgspec.Struct, kw_only=True):
    first: Compared
    second: Compared
    examples: int
    """How many are common."""
    criteria: dict[str, RateChange]
    output: RateChange
    behavior: RateChange
    newly_unmet: list[str]
    """Common criteria that some intent misses in the second and not in the first, whatever their verdict."""
    changed: dict[str, list[str]]
    """The parts of the agent that differ, where both versions were built here."""
    criteria_left_out: dict[str, str]
    """Each with the reason."""
    examples_left_out: dict[str, str]
    warnings: list[str]
    exit_code: Exit


Trials = dict[str, tuple[Sequence[Run], Sequence[Run]]]
"""Each common example's runs, first and second."""


def _common_examples(first: Side, second: Side) -> tuple[Trials, dict[str, str]]:
    """The runs of the examples that both sides share, and the reason why each other example is left out."""
    before, after = _by_example(first), _by_example(second)
    trials: Trials = {}
    left_out = {}
    for name in before | after:
        was, now = first.evaluation.examples.get(name), second.evaluation.examples.get(name)
        if name not in before or name not in after:
            left_out[name] = _ONLY_FIRST if name in before else _ONLY_SECOND
        elif was and now and was != now:
            left_out[name] = "content changed"
        else:
            trials[name] = before[name], after[name]
    return trials, left_out


def _common_criteria(first: Side, second: Side) -> tuple[list[str], dict[str, str]]:
    names = dict.fromkeys(criterion.id for side in (second, first) for criterion in side.terms.criteria)
    left_out = {name: why for name in names if (why := _not_common(name, first, second))}
    return [name for name in names if name not in left_out], left_out


def _warnings(
    first: Side, second: Side, changed: Mapping[str, object], criteria: dict[str, RateChange]
) -> Iterator[str]:
    old, new = first.evaluation, second.evaluation
    if old.id == new.id:
        yield "Both sides are the same evaluation"
    elif old.versions.agent == new.versions.agent:
        yield "Both are of the same agent version: a difference is chance, or a change that the version does not record"
    if len(changed) > 1:
        yield f"{len(changed)} parts of the agent changed ({', '.join(changed)}), so which one mattered cannot be told"
    for name in ("standard", "test_set", "scorers"):
        if getattr(old.versions, name) != getattr(new.versions, name):
            yield f"The {name.replace('_', ' ')} changed, so only what is common is compared"
    if old.engine != new.engine:
        yield "Different releases of agent-dlc scored the two sides"
    for name, side in (("first", first), ("second", second)):
        yield from _gaps(name, side)
    for name, change in criteria.items():
        if any(change.errors):
            counts = "{:,} in the first, {:,} in the second".format(*change.errors)
            yield f"{name}: `error` verdicts are no evidence, and are left out ({counts})"
        criterion = second.terms.criterion(name)
        newly = [flip for flip in change.broken if flip.first[0] == flip.first[1]]
        if newly and criterion and criterion.tier == "hard":
            yield f"{name} is a hard constraint, and newly fails on {counted(len(newly), 'example')}: no release"


def _gaps(name: str, side: Side) -> Iterator[str]:
    if unnamed := sum(run.example is None for run in side.runs):
        yield f"The {name} has {counted(unnamed, 'run')} with no example id, which cannot be paired"
    if unreadable := side.evaluation.unreadable:
        yield f"The {name} has {counted(len(unreadable), 'unreadable record')}"
    if side.evaluation.filtered:
        yield f"The {name} is filtered. Examples picked for having failed do better next time by chance alone"


def _by_example(side: Side) -> dict[str, list[Run]]:
    grouped: dict[str, list[Run]] = {}
    for run in side.runs:
        if run.example is not None:
            grouped.setdefault(run.example, []).append(run)
    return grouped


def _not_common(name: str, first: Side, second: Side) -> str | None:
    old, new = first.terms.criterion(name), second.terms.criterion(name)
    if old is None or new is None:
        return _ONLY_FIRST if old else _ONLY_SECOND
    if (old.check, old.when) != (new.check, new.when):
        return "scorer changed"
    if first.evaluation.versions.scorers == second.evaluation.versions.scorers:
        return None
    if first.scorers and second.scorers:
        return "scorer changed" if first.scorers[name] != second.scorers[name] else None
    reads_a_file = any(check.key in new.check and check.code is not Check.code for check in CHECKS)
    return "scorer may have changed" if reads_a_file else None


def compare_runs(first: Side, second: Side) -> Comparison:
    """Compares two evaluations that are already loaded, so it needs no store."""
    trials, examples_left_out = _common_examples(first, second)
    names, criteria_left_out = _common_criteria(first, second)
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
        warnings=list(_warnings(first, second, changed, criteria)),
        exit_code=Exit.NOT_MET if worse else Exit.MET if adjusted else Exit.COULD_NOT_TELL,
    )


def _compared(side: Side, trials: Trials) -> Compared:
    evaluation, common = side.evaluation, [run for run in side.runs if run.example in trials]
    spend = latency_of(common), cost_of(common, evaluation.scoring_cost)
    return Compared(evaluation.id, evaluation.standard, evaluation.versions, len(side.runs), *spend)


def _unmet(side: Side) -> set[tuple[str, str]]:
    intents = grid_of(side.terms, side.evaluation, side.runs).intents if side.runs else {}
    return {(at, name) for at, one in intents.items() for name, cell in one.criteria.items() if cell.state == "unmet"}


def _axis(axis: Axis, side: Side, trials: Trials, adjusted: dict[str, float]) -> RateChange:
    """An axis is better or worse only if one of its criteria is, so testing it adds no false positives."""
    blocking = [one.id for one in side.terms.criteria if one.blocking and one.id in adjusted]
    names = [name for name in blocking if side.evaluation.axes[name] == axis]
    if not names:
        return RateChange()
    change = _change(trials, names, len(adjusted), idle="pass")
    _conclude(change, max(change.p, min(adjusted[name] for name in names)))
    return change


def _conclude(change: RateChange, adjusted_p: float) -> None:
    change.adjusted_p = adjusted_p
    if change.delta and adjusted_p <= ALPHA:
        change.verdict, change.more_examples = "better" if change.delta > 0 else "worse", None


def _change(trials: Trials, criteria: Collection[str], tests: int, idle: str = "na") -> RateChange:
    """The paired change in pass rate. `idle` is the status given to a run to which none of the criteria applies."""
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
        return RateChange(errors=errors)
    flips.sort(key=lambda flip: -abs(difference(pairs[flip.example])))
    needed = examples_needed(paired, tests)
    return RateChange(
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
    return Flip(example, *pair, _first_divergence(Session.from_json(first.record), Session.from_json(second.record)))


def compare(project: Project, first: str, second: str) -> Comparison:
    with project.workspace.read() as con:
        sides = _side(con, first), _side(con, second)
    return compare_runs(*sides)


def _side(con: Connection, name: str) -> Side:
    evaluation = named_evaluation(con, name)
    return Side(
        terms_of(con, evaluation.versions.standard),
        evaluation,
        runs_with_records(con, evaluation.id),
        scorer_versions(con, evaluation.id),
        next((build for build in builds(con) if build.version == evaluation.versions.agent), None),
    )
