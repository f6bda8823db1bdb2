"""What Backup and Restore did."""

from agent_dlc.activities.backup import BackedUp, Restored
from agent_dlc.render.blocks import Heading, Report, Text, counted


def backup_report(made: BackedUp) -> Report:
    expiry = (
        f"Deleted {len(made.expired)} older than {made.retention}."
        if made.retention
        else "None expires without a `retention` period in dlc.yaml."
    )
    return [
        Heading(f"Backed up {made.bytes / 1e6:,.1f} MB", "good"),
        Text(made.backup),
        Text(f"The destination has {counted(made.kept, 'backup')}. {expiry}"),
    ]


def restore_report(done: Restored) -> Report:
    if not done.restored:
        return [Text(f"Nothing was restored: {done.reason}")]
    report: Report = [
        Heading(f"Restored the workspace as it was at {done.created:%Y-%m-%d %H:%M} UTC", "good"),
        Text(f"From {done.backup}"),
        Text(f"To {done.workspace}"),
    ]
    for standard, intents in done.stopped.items():
        report.append(Text(f"The rollout of {standard} stays stopped for: {', '.join(intents)}", "unsure"))
    if done.set_aside:
        report.append(Text(f"What it held is in {done.set_aside}. Delete that once you no longer need it.", "unsure"))
    return report
