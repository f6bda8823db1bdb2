"""The demo's chapters, worded from its results."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from agent_dlc.activities.define import Definition
from agent_dlc.activities.drift import Baseline
from agent_dlc.activities.evaluate import Result
from agent_dlc.activities.observe import Observation
from agent_dlc.activities.triage import Entry
from agent_dlc.render.blocks import Bullets, Heading, Report, Table, Text, counted
from agent_dlc.standard import Example
from agent_dlc.store.decisions import Decision
from agent_dlc.traces import Session


def opening(folder: Path, definition: Definition) -> Report:
    return [
        Text(f"A shop assistant, from first version to production, in {folder}/", "strong"),
        Text("The assistant is scripted and seeded: no model is called. Its tool calls and their scoring are real."),
        Heading("1. The standard says what good means"),
        Text(
            f"{counted(len(definition.criteria), 'criterion', 'criteria')} and "
            f"{counted(definition.golden, 'golden example')}, approved by {', '.join(definition.approvals.values())}."
        ),
    ]


def gate(title: str, results: Mapping[str, Any], *preface: str) -> Report:
    result: Result = results["evaluate"]
    decision: Decision = results["release"]
    says = {criterion["id"]: str(criterion["says"]) for criterion in results["define"].criteria}
    rows: list[list[Text | str]] = [
        [
            f"  {name}",
            str(result.terms[name]["tier"]),
            Text(f"{cell.fail} of {cell.exercised.scored}", "bad"),
            says[name],
        ]
        for name, cell in result.criteria.items()
        if cell.state == "unmet"
    ]
    met = sum(cell.state == "met" for cell in result.criteria.values())
    report: Report = [
        Heading(title),
        *map(Text, preface),
        Text(f"{counted(result.runs, 'run')}; {counted(met, 'blocking criterion', 'blocking criteria')} met."),
    ]
    if hidden := result.output_passed_behavior_failed:
        report.append(Text(f"{counted(hidden, 'run')} gave a good answer by a wrong path."))
    if rows:
        report.append(Table(["  not met", "tier", "failed", "the standard says"], rows))
    report.append(Text(f"Decision: {decision.decision}", "bad" if decision.decision == "blocked" else "good"))
    if decision.decision != "partial":
        return [*report, Bullets(decision.reasons)]
    released = [name for name, intent in decision.intents.items() if intent.traffic]
    held = [f"{name} goes to: {intent.fallback}" for name, intent in decision.intents.items() if not intent.traffic]
    return [*report, Bullets([f"released: {', '.join(released)}", *held])]


def production(observed: Observation, findings: Sequence[Entry]) -> Report:
    return [
        Heading("4. Production is scored by the same standard"),
        Text(f"{counted(observed.sessions, 'session')}, {counted(len(findings), 'finding')}."),
        Bullets([f"{each.id}: {each.criterion} failed in {counted(each.sessions, 'session')}" for each in findings]),
    ]


def review(uncovered: Session, requirement: str, cases: Sequence[Example], tickets: Sequence[str]) -> Report:
    calls = ", ".join(step.name or "" for _, step in uncovered.of_kind("tool"))
    return [
        Heading("5. A review feeds it back (the demo plays the reviewer)"),
        Text("A confirmed failure becomes a regression case, masked, which every later version must pass:"),
        Bullets([" / ".join(case.user_turns) for case in cases]),
        Text("One session broke no criterion, and is still wrong:"),
        Bullets([*(f"asked: {text}" for _, text in uncovered.said_by("user")), f"called: {calls}"]),
        Text(f'The standard lacks "{requirement}" That becomes a ticket:'),
        Bullets([os.path.relpath(ticket) for ticket in tickets]),
    ]


def weeks(found: Baseline, changed: int) -> Report:
    rates = [f"{night.output.rate:.0%}" for night in found.nights if night.output and not night.in_progress]
    return [
        Heading("6. Three weeks of nights, and a change that nobody made"),
        Text(f"The demo swapped the model {counted(changed, 'night')} ago. No file of the agent changed."),
        Text(f"Output passed, night by night: {' '.join(rates)}"),
        Text(f"With the test set re-run against the release, {counted(len(found.changes), 'change')} found:"),
        Bullets([change.says for change in found.changes]),
    ]


def closing(steps: Sequence[str], start: str) -> Report:
    return [
        Heading("Try next"),
        Text("See the finding, watch the new regression case fail, then mend the prompt and release version 3:"),
        *(Text(f"  {step}") for step in steps),
        Text(f"For a project of your own: {start}"),
    ]
