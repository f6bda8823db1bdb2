"""What stored calibrations say: whether a judge may block, and its corrected production rate. No judge is called."""

import logging
import shlex
from collections.abc import Iterator, Mapping
from typing import Literal

import msgspec

from agent_dlc.activities.define.cases import Label, labels_version, read_labels
from agent_dlc.checks import Scorer, Scorers
from agent_dlc.checks.judged.base import Judged
from agent_dlc.errors import InputError
from agent_dlc.standard import Standard
from agent_dlc.standard.approval import CalibrationRecord, read_records
from agent_dlc.standard.schema import CalibrationThresholds
from agent_dlc.stats import Tally
from agent_dlc.stats.calibration import Confusion, Span, corrected

log = logging.getLogger(__name__)


class CalibrationStatus(msgspec.Struct):
    state: Literal["calibrated", "below_bar", "void", "missing"]
    says: str
    """The evidence for the calibration or, if it is not calibrated, what is wrong and how to fix it."""
    judge: str | None = None
    confusion: Confusion | None = None
    """Given only while the record is current."""
    repeats: int = 1
    flagged: int = 0
    """How many labels are of sessions that were drawn because they had been flagged."""


def judged(scorers: Scorers) -> list[tuple[Scorer, Judged]]:
    return [(scorer, scorer.check) for scorer in scorers.all if isinstance(scorer.check, Judged)]


def calibration_statuses(
    scorers: Scorers, judges: Mapping[str, str] | None = None, methods: Mapping[str, str] | None = None
) -> dict[str, CalibrationStatus]:
    """`judges` and `methods` are those that an evaluation used, by criterion. Default: the scorers' own."""
    if not (pairs := judged(scorers)):
        return {}
    records, labels = read_records(scorers.standard), read_labels(scorers.standard)
    found = {}
    for scorer, check in pairs:
        judge = scorers.judges.get(scorer.id) if judges is None else judges.get(scorer.id, "none")
        method = (methods or {}).get(scorer.id, check.method)
        found[scorer.id] = _status_of(
            scorers.standard, scorer, method, judge, records.get(scorer.id), labels[scorer.id]
        )
    return found


def shortfalls(counts: Confusion, repeats: int, thresholds: CalibrationThresholds) -> Iterator[str]:
    for label, name, right, total, least in (
        ("pass", "true-positive", counts.true_pass, counts.good, thresholds.tpr),
        ("fail", "true-negative", counts.true_fail, counts.bad, thresholds.tnr),
    ):
        if total // repeats < thresholds.labels:
            yield f"it has {total // repeats} of the {thresholds.labels} {label} labels that it needs"
        elif right / total < least:
            yield f"its {name} rate is {right / total:.3f}, and it needs {least:g}"


def _status_of(
    standard: Standard,
    scorer: Scorer,
    method: str,
    judge: str | None,
    record: CalibrationRecord | None,
    labels: list[Label],
) -> CalibrationStatus:
    run = f"run `dlc calibrate {shlex.quote(str(standard.folder))} --criterion {shlex.quote(scorer.id)}`"
    if record is None:
        return CalibrationStatus(
            "missing", f"it has no calibration: {'' if labels else 'add sessions to labels/, and '}{run}"
        )
    same_judge = scorer.judge is not None and scorer.judge.identity == record.judge
    changes = {
        "its check changed": not scorer.has_version(record.scorer),
        "another release of agent-dlc put the question another way": record.method != method,
        "the judge's settings changed": same_judge and record.request not in (None, scorer.request_version),
        "its labels changed": record.labels != labels_version(scorer.id, labels),
        f"it is of the judge {record.judge}, not {judge}": judge not in (None, record.judge),
    }
    if changed := [change for change, holds in changes.items() if holds]:
        fix = run if judge in (None, record.judge) else f"calibrate and evaluate with the same judge; {run}"
        return CalibrationStatus("void", f"its calibration is void, as {' and '.join(changed)}: {fix}", record.judge)
    counts, flagged = Confusion(**record.counts.model_dump()), sum(label.drawn == "flagged" for label in labels)
    if short := "; ".join(shortfalls(counts, record.repeats, scorer.criterion.calibration)):
        says = f"{short}: fix the labels, the check or the judge, and {run}"
        return CalibrationStatus("below_bar", says, record.judge, counts, record.repeats, flagged)
    says = (
        f"TPR {counts.true_pass / counts.good:.3f} and TNR {counts.true_fail / counts.bad:.3f} for {record.judge}, "
        f"on {len(labels)} labels by {', '.join(record.labelled_by)}"
    )
    return CalibrationStatus("calibrated", says, record.judge, counts, record.repeats, flagged)


class Corrected(msgspec.Struct):
    rate: float | None = None
    interval: Span | None = None
    note: str = ""
    """Why there is no rate, or why to doubt it."""


def corrections(scorers: Scorers, tallies: Mapping[str, Tally]) -> dict[str, Corrected]:
    """Pass rates corrected for the judge's errors, for each judged criterion that passed or failed a session."""
    try:
        found = calibration_statuses(scorers)
    except InputError as unreadable:
        # A broken label file must not stop an Observe run from sending its alerts.
        log.warning("no rate was corrected: %s", unreadable)
        return {}
    return {name: _correct(tally, one) for name, one in found.items() if (tally := tallies[name]).passed + tally.fail}


def _correct(tally: Tally, status: CalibrationStatus) -> Corrected:
    counts = status.confusion
    if counts is None or tally.rate is None or tally.interval is None:
        return Corrected(note=status.says)
    if status.flagged * status.repeats == counts.good + counts.bad:
        return Corrected(note="every label is of a flagged session, so they do not show the judge's errors")
    if not (found := corrected(tally.rate, tally.interval, counts, status.repeats)):
        return Corrected(note="its labels do not show the judge to be clearly better than chance")
    return Corrected(*found, "some labels are of flagged sessions, which biases it" if status.flagged else "")
