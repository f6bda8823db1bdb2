"""Two evaluations compared, and the history of an agent's versions."""

import math
from collections.abc import Iterator

from agent_dlc.activities.evaluate.compare import Compared, Comparison, Flip, RateChange, StepLocation
from agent_dlc.activities.evaluate.history import AgentHistory, AgentVersion, Evaluated
from agent_dlc.render.blocks import Block, Bullets, Heading, Report, Table, Text, Tone, clipped, counted
from agent_dlc.reports.evaluation import percent
from agent_dlc.runtime.exit_codes import Exit
from agent_dlc.stats import Exercised
from agent_dlc.store.evaluations import Versions

_TONES: dict[str, Tone] = {"better": "good", "worse": "bad", "unclear": "plain"}
_FLIPS, _NAMES = 2, 10

_RESULT_TONES: dict[str, Tone] = {"met": "good", "release": "good", "not met": "bad", "blocked": "bad"}
_HEADER = ["evaluation", "standard", "runs", "output", "behavior", "result", "decision", ""]


def comparison_report(comparison: Comparison) -> Report:
    first, second = comparison.first, comparison.second
    report: Report = [
        _headline(comparison),
        Text(
            f"{counted(comparison.examples, 'example')} in common; {counted(first.runs, 'run')} of agent "
            f"{first.versions.agent}, then {second.runs:,} of {second.versions.agent}"
        ),
        *(Text(f"Changed {part}: {clipped(', '.join(what))}") for part, what in comparison.changed.items()),
    ]
    if comparison.exit_code != Exit.COULD_NOT_TELL:
        report += _exercised(comparison)
        axes = {"output axis": comparison.output, "behavior axis": comparison.behavior}
        rows = [_row(Text(name, "strong"), change) for name, change in axes.items() if change.examples]
        rows += [_row(Text(name), change) for name, change in comparison.criteria.items()]
        report.append(Table(["", "first", "second", "points (95%)", "up/down", "adj. p", "verdict"], rows))
    report += _cost_table(first, second)
    if notes := [*comparison.warnings, *_left_out(comparison)]:
        report += [Heading("Warnings", "unsure"), Bullets(notes)]
    if needs := list(_needs(comparison)):
        report += [Heading("To settle what is unclear, if the difference is as large as it looks"), Bullets(needs)]
    for name, change in sorted(comparison.criteria.items(), key=lambda item: item[1].adjusted_p):
        report += _flips(name, change)
    return report


def _headline(comparison: Comparison) -> Heading:
    title = f"From {comparison.first.evaluation} to {comparison.second.evaluation}"
    if comparison.exit_code == Exit.COULD_NOT_TELL:
        return Heading(f"{title}: nothing can be compared", "unsure")
    named = {
        verdict: names
        for verdict in ("worse", "better")
        if (names := [name for name, change in comparison.criteria.items() if change.verdict == verdict])
    }
    said = "; ".join(f"{verdict} on {', '.join(names)}" for verdict, names in named.items())
    if unmet := [name for name in comparison.newly_unmet if name not in named.get("worse", ())]:
        said = f"{said or 'unclear'}, but the standard is newly NOT met on {', '.join(unmet)}"
        return Heading(f"{title}: {said}", "bad")
    return Heading(f"{title}: {said or 'unclear on every criterion'}", _TONES[next(iter(named))] if named else "unsure")


def _exercised(comparison: Comparison) -> Iterator[Block]:
    """The paired test is on all runs, where a rule that seldom comes up looks better than it is."""
    rows: list[list[Text | str]] = []
    for name, change in comparison.criteria.items():
        if change.exercised and any(change.unexercised):
            sides = zip(change.exercised, change.unexercised, strict=True)
            rows.append([name, *(_passed(side, idle) for side, idle in sides)])
    if rows:
        yield Table(["passed, where exercised", "first", "second"], rows)
        yield Text("Over all runs:", "quiet")


def _passed(tested: Exercised, idle: int) -> str:
    return f"{tested.passed:,} of {tested.scored:,}" + f"; {counted(idle, 'run')} did not exercise it" * bool(idle)


def _row(name: Text, change: RateChange) -> list[Text | str]:
    if change.first is None or change.second is None or change.delta is None or change.interval is None:
        return [name, "-", "-", "", "", "", Text("no pairs", "unsure")]
    low, high = math.floor(100 * change.interval[0]), math.ceil(100 * change.interval[1])
    return [
        name,
        percent(change.first),
        percent(change.second),
        f"{100 * change.delta:+.1f} ({low:+} to {high:+})",
        f"{len(change.fixed)}/{len(change.broken)} of {change.examples}",
        f"{change.adjusted_p:.2g}",
        Text(change.verdict, _TONES[change.verdict]),
    ]


def _cost_table(first: Compared, second: Compared) -> Iterator[Block]:
    sides = _cost_and_latency(first), _cost_and_latency(second)
    if rows := [[Text(name), *(Text(side.get(name, "-")) for side in sides)] for name in sides[0] | sides[1]]:
        yield Table(["not tested for chance", "first", "second"], rows)


def _cost_and_latency(side: Compared) -> dict[str, str]:
    metrics = {}
    if side.cost.per_run is not None:
        metrics["cost a run"] = f"{side.cost.per_run:,.4f} ({counted(side.cost.runs, 'run')})"
    if took := side.latency:
        metrics["latency p50"] = f"{took.p50:,.3f} s ({counted(took.runs, 'run')})"
        metrics["latency p95"] = f"{took.p95:,.3f} s"
    return metrics


def _left_out(comparison: Comparison) -> Iterator[str]:
    for kind, reasons in (("Criteria", comparison.criteria_left_out), ("Examples", comparison.examples_left_out)):
        for reason in dict.fromkeys(reasons.values()):
            yield f"{kind} left out ({reason}): {_some([name for name, why in reasons.items() if why == reason])}"


def _needs(comparison: Comparison) -> Iterator[str]:
    for name, change in comparison.criteria.items():
        if change.more_examples:
            yield f"{name}: about {counted(int(float(f'{change.more_examples:.2g}')), 'more example')}"


def _flips(name: str, change: RateChange) -> Iterator[Block]:
    groups = {way: flips for way, flips in (("down", change.broken), ("up", change.fixed)) if flips}
    if not groups:
        return
    listed = (f"{way} on {_some([flip.example for flip in flips])}" for way, flips in groups.items())
    yield Heading(f"{name}: {'; '.join(listed)}")
    rows = [row for flips in groups.values() for flip in flips[:_FLIPS] for row in _flip(flip)]
    yield Table(["example", "", "passed", "first difference"], rows)


def _flip(flip: Flip) -> list[list[Text | str]]:
    places = [_location(flip.parting.first), _location(flip.parting.second)] if flip.parting else ["-", ""]
    return [
        [example, Text(side, "quiet"), Text(f"{passes}/{runs}", "good" if passes == runs else "bad"), place]
        for example, side, (passes, runs), place in zip(
            (flip.example, ""), ("first", "second"), (flip.first, flip.second), places, strict=True
        )
    ]


def _location(place: StepLocation) -> str:
    at = [("trial", place.trial), ("turn", place.turn), ("step", place.step)]
    where = ", ".join(f"{name} {number}" for name, number in at if number is not None)
    return clipped(f"{where}: {place.did}" if where else place.did, 130)


def _some(names: list[str]) -> str:
    return ", ".join(names[:_NAMES]) + (f" and {len(names) - _NAMES:,} more" if len(names) > _NAMES else "")


def history_report(history: AgentHistory) -> Report:
    if not history.versions:
        return [Text("No agent version yet: `dlc build` or `dlc evaluate STANDARD` records one.")]
    moved = _changed_versions(history)
    report: Report = []
    seen: set[str] = set()
    for version in history.versions:
        report += _version(version, again=version.version in seen)
        seen.add(version.version)
        rows = [_version_row(one, moved[one.evaluation]) for one in version.evaluations]
        report.append(Table(_HEADER, rows) if rows else Text("Not evaluated", "unsure"))
    return report


def _version(version: AgentVersion, again: bool) -> Iterator[Block]:
    commit = version.commit and f"commit {version.commit[:10]}" + " with edits" * version.commit.endswith("-dirty")
    when = f"{version.created:%Y-%m-%d %H:%M} UTC"
    facts = [f"Agent {version.version}", when, commit, again and "an earlier version"]
    yield Heading(", ".join(fact for fact in facts if fact))
    if not version.parent:
        yield Text("The first version" if version.built else "Known only from recorded runs", "quiet")
    for part, what in version.changed.items():
        yield Text(f"Changed {part}: {clipped(', '.join(what))}", "unsure" if len(version.changed) > 1 else "plain")


def _changed_versions(history: AgentHistory) -> dict[str, list[str]]:
    """For each evaluation, what else changed since the last of its standard: its rates are then not like for like."""
    moved = {}
    last: dict[str, Versions] = {}
    for one in sorted((one for version in history.versions for one in version.evaluations), key=lambda e: e.created):
        before, last[one.standard] = last.get(one.standard, one.versions), one.versions
        names = ("standard", "test_set", "scorers")
        moved[one.evaluation] = [name for name in names if getattr(before, name) != getattr(one.versions, name)]
    return moved


def _version_row(one: Evaluated, moved: list[str]) -> list[Text | str]:
    notes = [*(["filtered"] if one.filtered else []), *(f"new {name.replace('_', ' ')}" for name in moved)]
    decided = (
        Text(", then ".join(one.decisions), _RESULT_TONES.get(one.decisions[-1], "unsure")) if one.decisions else "-"
    )
    return [
        one.evaluation,
        one.standard,
        f"{one.runs:,}",
        *("-" if rate is None else percent(rate) for rate in (one.output, one.behavior)),
        Text(one.result, _RESULT_TONES.get(one.result, "unsure")),
        decided,
        Text(", ".join(notes), "unsure"),
    ]
