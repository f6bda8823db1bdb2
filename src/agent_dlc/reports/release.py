"""What Release reports: a decision, a bundle, what was published, and a summary for a pull request."""

from collections.abc import Sequence

import msgspec

from agent_dlc.activities.evaluate.result import result_of
from agent_dlc.activities.release.bundle import Verification
from agent_dlc.activities.release.bundle.baseline import AgainstBaseline
from agent_dlc.activities.release.bundle.export import Bundled
from agent_dlc.activities.release.publishing.publish import Published
from agent_dlc.activities.release.publishing.pull import Pull, Pulled
from agent_dlc.activities.release.publishing.sync import PULLED, PulledCases
from agent_dlc.render.blocks import Bullets, Heading, Report, Table, Text, Tone, clipped, counted
from agent_dlc.render.markdown import to_markdown
from agent_dlc.reports.define import versions_line
from agent_dlc.reports.evaluation import evaluation_report
from agent_dlc.standard import Terms
from agent_dlc.store.decisions import Decision, IntentDecision, NotTested
from agent_dlc.store.evaluations import Evaluation, Run

_TONES: dict[str, Tone] = {"release": "good", "blocked": "bad"}

_BASELINE_TONES: dict[str, Tone] = {"no regression": "good", "regression": "bad"}
_MOST_PROBLEMS = 30


def decision_report(decision: Decision, *, versions: bool = True) -> Report:
    rows: list[list[Text | str]] = [
        [name, Text(intent.decision, _TONES.get(intent.decision, "unsure")), _route(intent)]
        for name, intent in decision.intents.items()
    ]
    attempts = [
        f"earlier attempt on the same versions: evaluation {attempt.evaluation}, {attempt.result}"
        for attempt in decision.attempts
    ]
    return [
        Heading(
            f"Decision on {decision.standard}, evaluation {decision.evaluation}: {decision.decision}",
            _TONES.get(decision.decision, "unsure"),
        ),
        Bullets(decision.reasons),
        Table(["intent", "decision", "traffic"], rows),
        Bullets([*attempts, *(clipped(note, 300) for note in decision.notes)]),
        *_not_tested(decision.not_tested),
        *([versions_line(msgspec.structs.asdict(decision.versions))] if versions else []),
    ]


def _not_tested(gaps: NotTested) -> Report:
    lines = [f"no run exercised the hard constraint {name}" for name in gaps.hard_constraints]
    lines += [f"no check reads the key {key} of `expect`" for key in gaps.expect]
    return [Heading("Not tested", "unsure"), Bullets(lines)] if lines else []


def _route(intent: IntentDecision) -> str:
    if not intent.traffic:
        return f"all to {intent.fallback}" if intent.fallback else "none"
    rest = f", the rest to {intent.fallback}" if intent.fallback else ""
    return "; ".join([f"{100 * intent.traffic:g}% to this version{rest}", *intent.safeguards])


def verification_report(result: Verification, *, pinned: bool) -> Report:
    if not result.versions:
        problems = result.problems[:_MOST_PROBLEMS]
        more = [f"and {left} more"] if (left := len(result.problems) - len(problems)) else []
        return [Heading("The bundle does not verify", "bad"), Bullets([*problems, *more, *result.notes])]
    caveat = "This shows that the bundle agrees with itself. To show that it is the one you were sent, add --expect"
    return [
        Heading(f"The bundle verifies. Its decision on {result.standard}: {result.decision}", "good"),
        Text(f"{counted(result.runs or 0, 'run')} scored again, to the same verdicts and decision"),
        Bullets([*result.notes, "Its digest is the one expected" if pinned else caveat]),
        Text(result.digest, "quiet"),
        versions_line(msgspec.structs.asdict(result.versions)),
    ]


def baseline_report(against: AgainstBaseline) -> Report:
    comparison = against.comparison
    fell = [
        f"{name} fell by {-100 * change.delta:.1f} points, which may be chance"
        for name, change in comparison.criteria.items()
        if change.verdict == "unclear" and change.delta and change.delta < 0
    ]
    title = f"Against the baseline, evaluation {comparison.first.evaluation}: {against.result}"
    return [Heading(title, _BASELINE_TONES.get(against.result, "unsure")), Bullets([*against.reasons, *fell])]


def bundle_report(decision: Decision) -> Report:
    if not isinstance(decision, Bundled):
        return []
    return [
        Text(f"The evidence is in {decision.bundle['path']}. Its digest:"),
        Text(decision.bundle["digest"], "quiet"),
    ]


def published_report(result: Published) -> Report:
    what = f"{result.name}, decision {result.decision}"
    lines = [f"Release: {result.release}", f"Manifest: {result.manifest}", f"On a host: {result.folder}"]
    lines += [f"To go back: --rollback {result.previous}"] if result.previous else []
    report: Report = [Heading(f"Published {what}" if result.changed else f"Already published: {what}", "good")]
    return [*report, Bullets(lines), *stopped_report(result.stopped)]


def stopped_report(intents: Sequence[str]) -> Report:
    advice = Text("To lift it, release a changed agent, or evaluate and release again and add --restart")
    return [*_stopped(intents), advice] if intents else []


def pull_report(result: Pull) -> Report:
    blocks = [block for one in result.standards for block in pulled_report(one)]
    return blocks or [Heading(f"Nothing is published in {result.storage}", "unsure")]


def pulled_report(one: Pulled) -> Report:
    if one.error:
        kept = f"The last good release stays in force, in {one.folder}" if one.folder else "No release of it is here"
        return [Heading(f"{one.name} was not pulled: {one.error}", "bad"), Text(kept)]
    heading = Heading(f"{one.name}: decision {one.decision}, {'installed' if one.changed else 'unchanged'}", "good")
    return [heading, Text(one.folder or "", "quiet"), *_stopped(one.stopped)]


def cases_report(result: PulledCases) -> Report:
    title = f"Added {counted(len(result.added), 'case')} to {result.standard}" if result.added else "No new case"
    report: Report = [Heading(title, "good")]
    if result.added:
        report += [Bullets(result.added), Text(f"Commit {', '.join(result.files)} and {PULLED}")]
    if result.removed:
        report.append(Text(f"Left out, as they were removed here: {', '.join(result.removed)}", "quiet"))
    if result.withdrawn:
        report.append(Text(f"Withdrawn on the host, and still here: {', '.join(result.withdrawn)}", "unsure"))
    return report


def _stopped(intents: Sequence[str]) -> Report:
    return [Text(f"The rollout stays stopped, with no traffic, for: {', '.join(intents)}", "unsure")] if intents else []


def summary_markdown(
    terms: Terms,
    evaluation: Evaluation,
    runs: Sequence[Run],
    decision: Decision | None = None,
    baseline: AgainstBaseline | None = None,
) -> str:
    """What sets the exit code comes first."""
    return to_markdown(
        [
            *(baseline_report(baseline) if baseline else ()),
            *(decision_report(decision, versions=False) if decision else ()),
            *evaluation_report(result_of(terms, evaluation, runs)),
        ]
    )
