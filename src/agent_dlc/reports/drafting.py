"""Backtests, suggested rules, and the difference between two standards."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping

from agent_dlc.activities.define.backtest import Backtest
from agent_dlc.activities.define.diff import Diff, Rescored
from agent_dlc.activities.feedback.suggest import FEW, Suggestions
from agent_dlc.render.blocks import Block, Bullets, Heading, Report, Table, Text, clipped, counted
from agent_dlc.reports.evaluation import percent
from agent_dlc.standard.diff import StandardChange
from agent_dlc.traces.values import as_text

_DAYS = 14


def backtest_report(backtest: Backtest) -> Report:
    skipped = f" ({backtest.pruned:,} pruned ones are left out)" if backtest.pruned else ""
    report: Report = [
        Heading(f"Backtest on {counted(backtest.sessions, 'stored session')} of {backtest.standard}{skipped}")
    ]
    for name, result in backtest.criteria.items() if backtest.sessions else ():
        if result.total["na"] == backtest.sessions:
            report.append(Heading(f"{name} applies to none of them", "quiet"))
            continue
        tested = result.exercised
        if not tested.total.total():
            report.append(Heading(f"{name} is exercised by none of them", "unsure"))
            continue
        idle = result.total["pass"] - tested.total["pass"]
        rest = f" of {tested.total.total():,}; {counted(idle, 'session')} did not exercise it" if idle else ""
        report += [
            Heading(f"{name} would fail {counted(result.total['fail'], 'session')}{rest}"),
            _counts("intent", {one: tested.by_intent.get(one, Counter()) for one in sorted(result.by_intent)}),
            _counts("day", {one: tested.by_day.get(one, Counter()) for one in sorted(result.by_day)[-_DAYS:]}),
            Bullets([f"{one.session}: {clipped(one.reason)}" for one in result.examples]),
        ]
    return report


def _counts(title: str, groups: Mapping[str, Counter[str]]) -> Table:
    rows = []
    for name, counts in groups.items():
        scored = counts.total()
        share = percent(counts["fail"] / scored) if scored else "-"
        rows.append([name, f"{counts['fail']}/{scored}", share, str(counts["error"])])
    return Table([title, "fail", "share", "errors"], rows)


def suggestions_report(found: Suggestions) -> Report:
    sides = f"{counted(found.marked, 'marked session')} from {found.accepted:,} accepted"
    if not found.suggestions:
        about = f' and is about "{clipped(found.says)}"' if found.says else ""
        judged = json.dumps({"judge": {"rubric": found.says or "THE REQUIREMENT", "over": "path"}}, ensure_ascii=False)
        return [
            Heading(f"No rule on steps separates {sides}{about}", "unsure"),
            Text(f"If the fault is in what the agent said, use a judged criterion. check: {judged}"),
        ]
    report: Report = [Heading(f"Rules that separate {sides}")]
    for rank, one in enumerate(found.suggestions, 1):
        report += [
            Heading(f"{rank}. check: {one.yaml}"),
            Text(f"It fails {percent(one.caught)} of the marked, and passes {percent(one.spared)} of the accepted."),
            Text(one.backtest.says, "quiet"),
        ]
    if found.marked < FEW and not found.says:
        report.append(Text("A rule can fit so few sessions by chance. Give the requirement with --says.", "unsure"))
    return report


def diff_report(diff: Diff) -> Report:
    listed = [
        *map(describe, diff.changes),
        *(f"examples {kind}: {', '.join(ids)}" for kind, ids in diff.examples.items()),
    ]
    if not listed:
        return [Heading(f"No difference: both are version {diff.new}")]
    report: Report = [Heading(f"From {diff.old} to {diff.new}"), Bullets(listed)]
    if diff.loosened:
        report += [Heading("Loosened", "bad"), Bullets(diff.loosened)]
    return [*report, *_rescored("The latest evaluation", diff.evaluation), *_rescored("Production", diff.production)]


def describe(change: StandardChange) -> str:
    subject = f"{change.part} {change.name}".strip()
    if change.field is None:
        return f"{subject} was {change.kind}"
    return f"{subject}: {change.field} went from {clipped(as_text(change.old))} to {clipped(as_text(change.new))}"


def _rescored(title: str, runs: Rescored) -> Iterator[Block]:
    if not runs.runs:
        return
    yield Heading(f"{title}: the same {counted(runs.runs, 'run')} under both")
    yield Text(f"{runs.newly_failing:,} newly fail and {runs.newly_passing:,} newly pass, with no change in the agent.")
    if names := sorted(runs.old | runs.new):
        yield Table(
            ["criterion", "failed", "fails now"], [[name, str(runs.old[name]), str(runs.new[name])] for name in names]
        )
