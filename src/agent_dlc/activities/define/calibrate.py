"""Calibration: how far a judge agrees with labels, from a table of its scores or by asking it."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import asdict

from agent_dlc.activities.define.calibration_status import judged, shortfalls
from agent_dlc.activities.define.cases import Label, labels_version, read_labels
from agent_dlc.checks import Scorer, Scorers, Verdict
from agent_dlc.checks.judged.base import Judged
from agent_dlc.errors import InputError
from agent_dlc.files.documents import Document
from agent_dlc.files.schema import did_you_mean
from agent_dlc.files.tables import cell_value, read_table
from agent_dlc.runtime.exit_codes import Exit
from agent_dlc.runtime.hashing import content_hash
from agent_dlc.runtime.limits import OBJECT_BYTES
from agent_dlc.standard import Standard
from agent_dlc.standard.approval import CalibrationRecord, LabelCounts, read_records, save_record
from agent_dlc.standard.schema import CalibrationThresholds
from agent_dlc.stats.calibration import Agreement, Confusion, HeldOut, Span, agreement, held_out, status_at

if TYPE_CHECKING:  # `dlc define` prints calibrations, and should not wait for DuckDB to load.
    from agent_dlc.runtime.project import Project

log = logging.getLogger(__name__)

_PASSES = ("pass", "passed", "true", "yes", "y", "1")
_FAILS = ("fail", "failed", "false", "no", "n", "0")
_NO_SCORE = ("", "-", "error", "na", "n/a", "#n/a", "nan", "none", "null")


@dataclass(frozen=True)
class Judgement:
    """One label, and what the judge made of it in each repeat."""

    id: str
    good: bool
    statuses: list[str]
    score: float | None
    reason: str = ""


class Disagreement(msgspec.Struct):
    id: str
    label: str
    verdicts: list[str]
    score: float | None
    reason: str


class Calibration(Agreement, kw_only=True):
    repeats: int
    spread: dict[str, Span]
    """The lowest and highest TPR and TNR of a single repeat."""
    unstable: int
    """Labels whose verdict changed between repeats."""
    held_out: HeldOut | None
    disagreements: list[Disagreement]
    """False passes first."""
    notes: list[str]


def calibration_of(rows: Sequence[Judgement], enough: int) -> Calibration:
    """`enough` is how many labels of each class it takes to say anything."""
    repeats = len(rows[0].statuses)
    pooled = agreement(Confusion.of((row.good, status) for row in rows for status in row.statuses), repeats)
    each = [Confusion.of((row.good, row.statuses[repeat]) for row in rows) for repeat in range(repeats)]
    rates = {
        "tpr": [one.true_pass / one.good for one in each if one.good],
        "tnr": [one.true_fail / one.bad for one in each if one.bad],
    }
    has_scores = all(row.score is not None for row in rows if row.statuses[0] in ("pass", "fail"))
    wrong = [
        Disagreement(row.id, label, row.statuses, row.score, row.reason)
        for row in rows
        if set(row.statuses) != {label := "pass" if row.good else "fail"}
    ]
    notes = [
        f"only {count} of the labels say {label}, too few to rely on: it takes {enough} of each class"
        if count
        else f"no label says {label}, and one class alone cannot show whether a judge tells the two apart"
        for label, count in pooled.labels.items()
        if count < enough
    ]
    if untold := pooled.confusion.untold:
        notes.append(f"{untold} of the verdicts were neither pass nor fail, and count as disagreements")
    return Calibration(
        **msgspec.structs.asdict(pooled),
        repeats=repeats,
        spread={name: (min(values), max(values)) for name, values in rates.items() if values and repeats > 1},
        unstable=sum(len(set(row.statuses)) > 1 for row in rows),
        held_out=held_out([(row.good, row.score) for row in rows]) if has_scores else None,
        disagreements=sorted(wrong, key=lambda one: (one.label != "fail", "pass" not in one.verdicts, one.id)),
        notes=notes,
    )


def calibrate_table(path: Path, threshold: float) -> Calibration:
    """Calibrates from a table of labels and judge scores. A score above the threshold is a pass."""
    if not math.isfinite(threshold):
        raise InputError(f"--threshold must be a number, not {threshold}")
    table = read_table(path, ["label", "judge_score"], OBJECT_BYTES)
    rows: dict[str, Judgement] = {}
    for row in table:
        if "label" in row.data:
            name, score = row.data.get("id", f"line {row.line}"), _score(row)
            if name in rows:
                raise row.error(f"the id {name!r} is used twice; give each labelled item one row")
            rows[name] = Judgement(name, _is_pass(row), [status_at(score, threshold)], score)
    if not rows:
        raise InputError(f"{path} has no row with a label")
    # By hash, so that sorting the sheet does not move a row to the other split.
    result = calibration_of([rows[name] for name in sorted(rows, key=content_hash)], CalibrationThresholds().labels)
    if unlabelled := len(table) - len(rows):
        result.notes.append(f"{unlabelled} of the rows have no label, and were left out")
    scores = [row.score for row in rows.values() if row.score is not None]
    if scores and not min(scores) <= threshold < max(scores):
        result.notes.append(
            f"the scores run from {min(scores):g} to {max(scores):g}, "
            f"so a threshold of {threshold:g} gives them all the same verdict"
        )
    return result


def _is_pass(row: Document) -> bool:
    word = str(cell_value(row, "label")).lower()
    if word not in (*_PASSES, *_FAILS):
        raise row.error(f"label is {row.data['label']!r}; write pass or fail, true or false, yes or no, or 1 or 0")
    return word in _PASSES


def _score(row: Document) -> float | None:
    if row.data.get("judge_score", "").lower() in _NO_SCORE:
        return None
    score = cell_value(row, "judge_score")
    if isinstance(score, str) or not math.isfinite(score):
        raise row.error(f"judge_score is {row.data['judge_score']!r}; write a number, or nothing if the judge failed")
    return float(score)


class JudgeCalibration(Calibration, kw_only=True):
    judge: str
    labelled_by: dict[str, int]
    blocking: bool
    meets_bar: bool
    shortfalls: list[str]
    recorded: bool
    """False if only the judge's errors kept it below the thresholds. The earlier record then stays in use."""


class Calibrations(msgspec.Struct):
    standard: str
    criteria: dict[str, JudgeCalibration]
    unlabelled: list[str]
    """Judged criteria that no label names."""
    exit_code: Exit


def calibrate(project: "Project", folder: Path, criterion: str | None = None, repeats: int = 1) -> Calibrations:
    """Calibrates the judge of `criterion`, or of every judged criterion that has labels.

    In the second case only blocking criteria set the exit code.
    """
    scorers = project.scorers(folder, fresh=True)
    standard, chosen = scorers.standard, _chosen(scorers, criterion)
    labels = read_labels(standard)
    read_records(standard)  # Reports a broken file before any judge call is paid for.
    ready = [(scorer, check) for scorer, check in chosen if labels[scorer.id]]
    if not ready:
        names = " or ".join(scorer.id for scorer, _ in chosen)
        raise InputError(f"no session in {standard.folder / 'labels'}/*.jsonl has a label for {names}")
    for scorer, check in ready:
        if scorer.judge is None:
            raise InputError(f"{scorer.id} needs a judge named {check.using!r} under `judges` in dlc.yaml")
    results = {}
    at_once = scorers.judge_registry.concurrency if scorers.judge_registry else 1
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
    thresholds, repeats = scorer.criterion.calibration, len(rounds)
    found = calibration_of(rows, thresholds.labels)
    if flagged := sum(label.drawn == "flagged" for label in labels):
        found.notes.append(f"{flagged} of the labels are of flagged sessions, which biases the rates: add random ones")
    short = list(shortfalls(found.confusion, repeats, thresholds))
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
        recorded=answered and (not short or any(shortfalls(at_best, repeats, thresholds))),
    )
    if result.recorded:
        record = CalibrationRecord(
            criterion=scorer.id,
            at=datetime.now(UTC).replace(microsecond=0),
            scorer=scorer.version,
            method=check.method,
            judge=result.judge,
            request=scorer.request_version,
            labels=labels_version(scorer.id, labels),
            labelled_by=result.labelled_by,
            repeats=repeats,
            counts=LabelCounts(**asdict(found.confusion)),
        )
        save_record(standard, record)
    return result


def _row(criterion: str, label: Label, verdicts: list[Verdict]) -> Judgement:
    expected = label.case.expect[criterion]
    reason = next((verdict.reason for verdict in verdicts if verdict.status != expected), "")
    return Judgement(label.case.where, expected == "pass", [one.status for one in verdicts], verdicts[0].score, reason)
