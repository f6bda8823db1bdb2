"""An evaluation's failures, the runs of one example, or one session."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from agent_dlc.activities.evaluate.inspect import InspectedRun, Inspection, Problem
from agent_dlc.render.blocks import Block, Heading, Report, Table, Text, Tone, clipped, counted
from agent_dlc.render.session import claims_report, places, session_report

_CAUSES = {"wrong_choice": "wrong choice", "tool_failed": "tool failed", "broke_off": "broke off", None: ""}
_TONES: dict[str, Tone] = {"pass": "good", "fail": "bad", "error": "unsure", "na": "quiet"}
_ROWS = 15


def inspection_report(inspection: Inspection) -> Report:
    return list({"failures": _failures, "example": _example, "session": _session}[inspection.view](inspection))


def _failures(inspection: Inspection) -> Iterator[Block]:
    runs, selection = inspection.runs, inspection.selection
    what = "passed on output and failed on behavior" if selection.output_passed else "have a failure or an error"
    within = f" ({selection.criterion})" if selection.criterion else ""
    title = f"Evaluation {inspection.evaluation} of {inspection.standard}"
    yield Heading(f"{title}: {len(runs):,} of {counted(inspection.total, 'run')} {what}{within}")
    if not runs:
        return
    if inspection.output_passed_behavior_failed and not selection.output_passed:
        hidden = counted(inspection.output_passed_behavior_failed, "run")
        yield Text(f"Output passed, behavior failed: {hidden} (--output-passed shows them)", "strong")
    yield Table(["criterion", "tier", "failed", "errors", "cause", "first reason"], list(_by_criterion(inspection)))
    if broken := Counter(name for run in runs for name in run.tool_errors):
        yield Text(f"Tools that returned an error in these runs: {_tallied(broken, 5)}")
    grouped: dict[tuple[str, str], list[InspectedRun]] = {}
    for run in runs:
        grouped.setdefault(_identifier(run), []).append(run)
    worst = sorted(grouped.items(), key=lambda item: _severity(inspection, item[1]), reverse=True)
    shown = worst if selection.criterion or selection.output_passed else worst[:_ROWS]
    rows = [
        [name, group[0].intent, _trials(group), _tallied(Counter(p.criterion for run in group for p in run.problems))]
        for (_, name), group in shown
    ]
    yield Table([" or ".join(sorted({kind for kind, _ in grouped})), "intent", "trials", "criteria"], rows)
    if len(shown) < len(worst):
        yield Text(f"And {len(worst) - len(shown):,} more: --criterion ID shows all that fail one criterion.", "quiet")
    yield _next(inspection, *worst[0][0])


def _by_criterion(inspection: Inspection) -> Iterator[list[Text | str]]:
    for name, rule in inspection.criteria.items():
        if problems := [one for run in inspection.runs for one in run.problems if one.criterion == name]:
            statuses = Counter(one.status for one in problems)
            counts = [Text(f"{statuses[s]:,}", _TONES[s] if statuses[s] else "quiet") for s in ("fail", "error")]
            causes = _tallied(Counter(_CAUSES[one.cause] for one in problems if one.cause))
            yield [Text(name, "strong"), rule.tier, *counts, causes, clipped(problems[0].reason, 70)]


def _severity(inspection: Inspection, runs: Sequence[InspectedRun]) -> list[int]:
    tiers = Counter(inspection.criteria[one.criterion].tier for run in runs for one in run.problems)
    return [tiers["hard"], tiers["gate"], tiers["monitor"]]


def _example(inspection: Inspection) -> Iterator[Block]:
    runs = inspection.runs
    troubled = [run for run in runs if run.problems]
    kind, name = _identifier(runs[0])
    title = f"{kind.capitalize()} {name}, intent {runs[0].intent}"
    yield Heading(f"{title}: {len(troubled)} of {counted(len(runs), 'run')} have a failure or an error")
    rows: list[list[Text | str]] = []
    for run in runs:
        axes = [Text(status, _TONES[status]) for status in (run.output, run.behavior)]
        rows.append([run.session if run.trial is None else str(run.trial), *axes, Text(_path(run), "quiet")])
        rows += [["", "", "", _problem(one, _steps(one.steps))] for one in run.problems]
    yield Table(["trial", "output", "behavior", "path, and what went wrong"], rows)
    first = (troubled or runs)[0]
    if first.example is None or first.trial is None or sum(run.trial == first.trial for run in runs) > 1:
        yield _next(inspection, "session", first.session)
    else:
        yield _next(inspection, "example", first.example, "--trial", str(first.trial))


def _session(inspection: Inspection) -> Iterator[Block]:
    (run,), session = inspection.runs, inspection.session
    assert session is not None
    trial = "" if run.trial is None else f", trial {run.trial}"
    name = "A run with no example" if run.example is None else f"Example {run.example}"
    yield Heading(f"{name}{trial}: output {run.output}, behavior {run.behavior}")
    for one in run.problems:
        yield _problem(one, places(session, one.steps))
        yield Text(f"  {inspection.criteria[one.criterion].tier}: {inspection.criteria[one.criterion].says}", "quiet")
        yield from claims_report(one.details) or (Text(f"  {clipped(line, 300)}", "quiet") for line in _evidence(one))
    if failed := [index for index, step in session.of_kind("tool") if step.failed]:
        yield Text(f"Tools that returned an error: {_tallied(Counter(run.tool_errors))}{places(session, failed)}")
    yield from session_report(session, [index for one in run.problems for index in one.steps])


def _evidence(problem: Problem) -> Iterator[str]:
    """A judge's score and details, a line for each item."""
    if problem.score is not None:
        yield f"score: {problem.score:.2f}"
    for name, value in (problem.details or {}).items():
        items = value if isinstance(value, list) else [value]
        for item in items[:_ROWS]:
            parts = [f"{key} {part}" for key, part in item.items()] if isinstance(item, dict) else [str(item)]
            yield f"{name}: {'; '.join(parts)}"
        if len(items) > _ROWS:
            yield f"{name}: {len(items) - _ROWS:,} more, which --json shows"


def _problem(problem: Problem, where: str) -> Text:
    mark = "✗" if problem.status == "fail" else "?"
    cause = f" [{_CAUSES[problem.cause]}]" if problem.cause else ""
    return Text(f"{mark} {problem.criterion}{cause}: {clipped(problem.reason, 400)}{where}", _TONES[problem.status])


def _steps(steps: Sequence[int]) -> str:
    return f" (step {steps[0]}{f' and {len(steps) - 1:,} more' if steps[1:] else ''})" if steps else ""


def _path(run: InspectedRun) -> str:
    calls = " → ".join(_times(name, len(list(same))) for name, same in groupby(run.path))
    errors = f"; errors from {_tallied(Counter(run.tool_errors))}" if run.tool_errors else ""
    return clipped(calls or "no tool call recorded", 400) + errors


def _identifier(run: InspectedRun) -> tuple[str, str]:
    return ("session", run.session) if run.example is None else ("example", run.example)


def _trials(runs: Iterable[InspectedRun]) -> str:
    return clipped(", ".join(map(str, sorted(run.trial for run in runs if run.trial is not None))), 30) or "-"


def _tallied(counts: Counter[str], most: int | None = None) -> str:
    shown = counts.most_common(most)
    return ", ".join(_times(name, count) for name, count in shown) + ", …" * (len(shown) < len(counts))


def _times(name: str, count: int) -> str:
    return name if count == 1 else f"{name} ({count:,})"


def _next(inspection: Inspection, option: str, *words: str) -> Text:
    criterion = ["--criterion", inspection.selection.criterion] if inspection.selection.criterion else []
    return Text(f"Next: dlc inspect {shlex.join([inspection.evaluation, f'--{option}', *words, *criterion])}", "quiet")
