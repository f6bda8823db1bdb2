"""The result of a run of Observe."""

from collections.abc import Collection, Sequence

import msgspec

from agent_dlc.activities.define.calibration_status import Corrected, corrections
from agent_dlc.activities.observe.alerts import new_drifts, new_stops, notices_of, record
from agent_dlc.activities.observe.batch_writer import BatchWriter
from agent_dlc.activities.observe.batches import Records
from agent_dlc.activities.observe.drift.result import Drift
from agent_dlc.activities.observe.judge import tally
from agent_dlc.activities.observe.quality import Gap
from agent_dlc.adapters.sources import ReadFailure, Window
from agent_dlc.runtime.exit_codes import Exit
from agent_dlc.stats import Tally
from agent_dlc.store.alerts import Alert, findings_to_report, take_alerts
from agent_dlc.store.findings import Finding, list_findings, save_folder
from agent_dlc.store.fragments import count_waiting
from agent_dlc.store.ingest import Quarantined
from agent_dlc.store.production import run_counts
from agent_dlc.store.sessions import outdated, read_earlier, stale


class Observation(msgspec.Struct):
    """What one run added."""

    standard: str
    versions: dict[str, str]
    window: Window
    records: Records
    sessions: int
    """Newly scored: those not seen before, those that grew, and those scored under changed criteria."""
    already_scored: int
    test_sessions: int
    unsettled: int
    """Sessions that await their full scoring, from this run or an earlier one."""
    outdated: int
    """Stored sessions whose verdicts are of earlier criteria, or stale."""
    quarantined: int
    quarantine: list[Quarantined]
    """The first few of those."""
    unread: list[ReadFailure]
    gaps: list[Gap]
    criteria: dict[str, Tally]
    corrected: dict[str, Corrected]
    """The rates of judged criteria, allowing for each judge's known errors."""
    tiers: dict[str, str]
    alerts: list[Alert]
    findings: list[Finding]
    """Those that gained a session."""
    stale: int = 0
    """Stored sessions with a verdict by an earlier revision of a check, or of the span readers."""
    refusals: list[str] = []
    """Why records were quarantined, with one message for a file in an unknown format."""
    unexplained: int = 0
    """Quarantined records beyond those messages."""

    @property
    def exit_code(self) -> Exit:
        if any(alert.kind in ("hard", "drift", "stop") for alert in self.alerts):
            return Exit.NOT_MET
        return Exit.COULD_NOT_TELL if self.alerts or self.unread else Exit.MET


def conclude(
    writer: BatchWriter,
    window: Window,
    *,
    no_data: bool = False,
    drifts: Sequence[tuple[Drift, str]] | None = None,
    watching: bool = False,
    covered: Collection[str] | None = (),
) -> Observation:
    """The alerts in it now count as reported. What a watch raised on the `covered` sessions is among them."""
    workspace, scorers, totals = writer.workspace, writer.scorers, writer.totals
    stores = workspace.database.exists() or bool(no_data and writer.config.alerts.channels)
    with workspace.write() if stores else workspace.read() as con:
        save_folder(con, scorers.standard)
        totals.findings |= findings_to_report(con, writer.standard)
        counts = run_counts(con, writer.standard, writer.run)
        criteria = {
            one.id: tally([row for row in counts if row.criterion == one.id], sampled=not one.check.deterministic)
            for one in scorers.all
        }
        changed = set(outdated(con, writer.standard, writer.basis))
        misread = set(read_earlier(con, writer.standard)) - changed
        stale_sessions = len(misread.union(stale(con, writer.standard, writer.basis, scorers.all)))
        observation = Observation(
            standard=writer.standard,
            versions={"standard": scorers.standard.version, "scorers": scorers.version},
            window=window,
            records=totals.records,
            sessions=len(totals.scored),
            already_scored=len(totals.usable - totals.scored),
            test_sessions=len(totals.tests),
            unsettled=count_waiting(con, writer.standard),
            outdated=len(changed) + stale_sessions,
            stale=stale_sessions,
            quarantined=totals.quarantined,
            quarantine=totals.named,
            refusals=totals.refusals.messages(),
            unexplained=totals.quarantined - totals.refusals.records,
            unread=totals.failures,
            gaps=list(totals.gaps.values()),
            criteria=criteria,
            corrected=corrections(scorers, criteria),
            tiers={scorer.id: scorer.criterion.tier for scorer in scorers.all},
            alerts=[
                *take_alerts(con, writer.standard, watching=watching, covered=covered),
                *[Alert("no_data")] * no_data,
            ],
            findings=[finding for finding in list_findings(con, writer.standard) if finding.id in totals.findings],
        )
        if drifts is not None:
            observation.alerts += new_drifts(con, writer.config.alerts, writer.standard, drifts)
        observation.alerts += new_stops(con, workspace, writer.config.alerts, writer.standard)
        raised = list(notices_of(observation.alerts, observation.findings, scorers.standard.terms.intents))
        record(con, writer.config.alerts, writer.standard, raised, scored=not watching and bool(totals.scored))
    return observation
