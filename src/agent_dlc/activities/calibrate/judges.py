"""Calibration of a standard's judged criteria, by asking each judge about the labelled sessions."""

import logging
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec.structs import asdict

from agent_dlc.activities.calibrate.labels import Label, labels_version, read_labels
from agent_dlc.activities.calibrate.result import Calibration, Judgement, calibration_of
from agent_dlc.activities.calibrate.standing import judged, shortfalls
from agent_dlc.activities.exits import Exit
from agent_dlc.activities.project import Project
from agent_dlc.checks import Scorer, Scorers, Verdict
from agent_dlc.checks.judged.base import Judged
from agent_dlc.errors import InputError
from agent_dlc.files.schema import did_you_mean
from agent_dlc.standard import Standard
from agent_dlc.standard.calibration import Counts, Record, read_records, save_record
from agent_dlc.stats.calibration import Confusion

log = logging.getLogger(__name__)


class JudgeCalibration(Calibration, kw_only=True):
    judge: str
    labelled_by: dict[str, int]
    blocking: bool
    meets_bar: bool
    shortfalls: list[str]
    recorded: bool
    """False when the judge's faults alone kept it from the bar. The earlier record then stands."""


class Calibrations(msgspec.Struct):
    standard: str
    criteria: dict[str, JudgeCalibration]
    unlabelled: list[str]
    """Judged criteria that no label names."""
    exit_code: Exit


def calibrate(project: Project, folder: Path, criterion: str | None = None, repeats: int = 1) -> Calibrations:
    """Without `criterion`, every judged one that has labels, and only those that block set the exit code."""
    scorers = project.scorers(folder, fresh=True)
    standard, chosen = scorers.standard, _chosen(scorers, criterion)
    labels = read_labels(standard)
    read_records(standard)  # A broken file is named before any judge is paid.
    ready = [(scorer, check) for scorer, check in chosen if labels[scorer.id]]
    if not ready:
        names = " or ".join(scorer.id for scorer, _ in chosen)
        raise InputError(f"no session in {standard.folder / 'labels'}/*.jsonl has a label for {names}")
    for scorer, check in ready:
        if scorer.judge is None:
            raise InputError(f"{scorer.id} needs a judge named {check.using!r} under `judges` in dlc.yaml")
    results = {}
    at_once = scorers.panel.concurrency if scorers.panel else 1
    for scorer, check in ready:
        rounds = [_ask(scorer, labels[scorer.id], at_once) for _ in range(repeats)]
        results[scorer.id] = _conclude(standard, scorer, check, labels[scorer.id], rounds)
    counted = [results.get(scorer.id) for scorer, _ in chosen if criterion or scorer.criterion.blocking]
    if any(one and one.recorded and not one.meets_bar for one in counted):
        code = Exit.NOT_MET
    else:
        code = Exit.MET if all(counted) and all(one.recorded for one in results.values()) else Exit.COULD_NOT_TELL
    return Calibrations(standard.name, results, [one.id for one, _ in chosen if one.id not in results], code)


def _chosen(scorers: Scorers, criterion: str | None) -> list[tuple[Scorer, Judged]]:
    pairs = judged(scorers)
    if not pairs:
        raise InputError(f"no criterion of {scorers.standard.name} uses a judge; `dlc audit` tests the other checks")
    if chosen := [(scorer, check) for scorer, check in pairs if criterion in (None, scorer.id)]:
        return chosen
    raise InputError(f"no judged criterion is named {criterion!r}; {did_you_mean(criterion, [s.id for s, _ in pairs])}")


def _ask(scorer: Scorer, labels: list[Label], at_once: int) -> list[Verdict]:
    log.info("Judging %s on %d labelled sessions", scorer.id, len(labels))
    with ThreadPoolExecutor(at_once) as pool:
        return list(pool.map(lambda label: scorer.verdict(label.case.session, label.case.example), labels))


def _conclude(
    standard: Standard, scorer: Scorer, check: Judged, labels: list[Label], rounds: list[list[Verdict]]
) -> JudgeCalibration:
    rows = [_row(scorer.id, label, verdicts) for label, *verdicts in zip(labels, *rounds, strict=True)]
    bar, repeats = scorer.criterion.calibration, len(rounds)
    found = calibration_of(rows, bar.labels)
    if flagged := sum(label.drawn == "flagged" for label in labels):
        found.notes.append(f"{flagged} of the labels are of flagged sessions, which biases the rates: add random ones")
    short = list(shortfalls(found.confusion, repeats, bar))
    at_best = Confusion.of(
        (row.good, ("pass" if row.good else "fail") if status == "error" else status)
        for row in rows
        for status in row.statuses
    )
    answered = any(status != "error" for row in rows for status in row.statuses)
    result = JudgeCalibration(
        **asdict(found),
        judge=scorer.judge.identity if scorer.judge else "",
        labelled_by=dict(sorted(Counter(label.by for label in labels).items())),
        blocking=scorer.criterion.blocking,
        meets_bar=not short,
        shortfalls=short,
        recorded=answered and (not short or any(shortfalls(at_best, repeats, bar))),
    )
    if result.recorded:
        record = Record(
            criterion=scorer.id,
            at=datetime.now(UTC).replace(microsecond=0),
            scorer=scorer.version,
            method=check.method,
            judge=result.judge,
            request=scorer.request_version,
            labels=labels_version(scorer.id, labels),
            labelled_by=result.labelled_by,
            repeats=repeats,
            counts=Counts(**asdict(found.confusion)),
        )
        save_record(standard, record)
    return result


def _row(criterion: str, label: Label, verdicts: list[Verdict]) -> Judgement:
    expected = label.case.expect[criterion]
    reason = next((verdict.reason for verdict in verdicts if verdict.status != expected), "")
    return Judgement(label.case.where, expected == "pass", [one.status for one in verdicts], verdicts[0].score, reason)
