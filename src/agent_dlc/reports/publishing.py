"""What was published, pulled and brought back."""

from collections.abc import Sequence

from agent_dlc.activities.publishing.cases import PULLED, PulledCases
from agent_dlc.activities.publishing.publish import Published
from agent_dlc.activities.publishing.pull import Pull, Pulled
from agent_dlc.render.blocks import Bullets, Heading, Report, Text, counted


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
