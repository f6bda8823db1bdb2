"""Approvals and calibrations, kept in the standard's folder so that a fresh clone reaches the same decision."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from pydantic import Field, NonNegativeInt

from agent_dlc.errors import InputError
from agent_dlc.files.documents import read_yaml, to_yaml
from agent_dlc.files.schema import Model, Words, did_you_mean
from agent_dlc.files.text import read_text, write_text
from agent_dlc.runtime.hashing import content_hash
from agent_dlc.standard.loading import Standard, examples_version

APPROVALS = "approvals.yaml"

CALIBRATIONS = "calibrations.yaml"


class Approval(Model):
    role: Annotated[Words, Field(alias="for")]
    by: Words
    at: datetime
    standard: Words
    scorers: Words
    golden: Words
    regression: tuple[str, ...] = ()
    """A hash of each regression case. Adding a case keeps the approval; changing or removing one ends it."""

    def covers(self, standard: Standard, scorers: str) -> bool:
        return (
            (self.standard, self.scorers) == (standard.version, scorers)
            and self.golden == examples_version(standard.golden)
            and set(self.regression) <= set(_case_hashes(standard))
        )


def approvers(standard: Standard) -> list[str]:
    named = (criterion.approver for criterion in standard.terms.criteria if criterion.approver)
    return list(dict.fromkeys([standard.terms.owner, *named]))


def all_approvals(folder: Path) -> list[Approval]:
    """Oldest first."""
    path = folder / APPROVALS
    return [entry.parse(Approval) for entry in read_yaml(path).items()] if path.exists() else []


def current_approvals(standard: Standard, *scorers: str) -> dict[str, Approval]:
    """By role. Only a role's latest approval counts, so going back to older terms needs a new one.

    `scorers` are the version hashes that identify the current scorers.
    """
    latest = {approval.role: approval for approval in all_approvals(standard.folder)}
    return {role: approval for role, approval in latest.items() if any(approval.covers(standard, v) for v in scorers)}


def awaited_approvers(standard: Standard, *scorers: str) -> list[str]:
    given = current_approvals(standard, *scorers)
    return [role for role in approvers(standard) if role not in given]


def record_approval(standard: Standard, scorers: str, by: str, role: str | None) -> Approval:
    if not by.strip():
        raise InputError("--by needs the name of the person who approves")
    roles = {name.casefold(): name for name in approvers(standard)}
    if role is not None and role.casefold() not in roles:
        raise InputError(f"the standard names no approver {role!r}; {did_you_mean(role, roles.values())}")
    approval = Approval.model_validate(
        {
            "for": roles[role.casefold()] if role else standard.terms.owner,
            "by": by.strip(),
            "at": datetime.now(UTC).replace(microsecond=0),
            "standard": standard.version,
            "scorers": scorers,
            "golden": examples_version(standard.golden),
            "regression": _case_hashes(standard),
        }
    )
    earlier = current_approvals(standard, scorers).get(approval.role)
    if earlier and (earlier.by, earlier.regression) == (approval.by, approval.regression):
        return earlier
    path = standard.folder / APPROVALS
    kept = read_text(path).rstrip() + "\n" if path.exists() and read_yaml(path).data else ""
    write_text(path, kept + to_yaml([approval.written()]))
    return approval


def _case_hashes(standard: Standard) -> list[str]:
    return sorted(content_hash(case.written()) for case in standard.regression)


class LabelCounts(Model):
    """Verdicts against labels, summed over the repeats."""

    true_pass: NonNegativeInt = 0
    false_fail: NonNegativeInt = 0
    untold_pass: NonNegativeInt = 0
    true_fail: NonNegativeInt = 0
    false_pass: NonNegativeInt = 0
    untold_fail: NonNegativeInt = 0


class CalibrationRecord(Model):
    """It stores counts and no pass or fail, so that it is always compared with the current thresholds."""

    criterion: Words
    at: datetime
    scorer: Words
    method: Words
    judge: Words
    request: Words | None = None
    """A hash of a language model's request, settings included. The first release recorded none."""
    labels: Words
    """A hash of the labelled sessions."""
    labelled_by: dict[str, int]
    repeats: Annotated[int, Field(ge=1)]
    counts: LabelCounts


def read_records(standard: Standard) -> dict[str, CalibrationRecord]:
    path = standard.folder / CALIBRATIONS
    entries = read_yaml(path).items() if path.exists() else []
    return {record.criterion: record for record in (entry.parse(CalibrationRecord) for entry in entries)}


def save_record(standard: Standard, record: CalibrationRecord) -> None:
    """It replaces the criterion's earlier one, unless only the time differs."""
    records = read_records(standard)
    if records.get(record.criterion) and records[record.criterion].model_copy(update={"at": record.at}) == record:
        return
    records[record.criterion] = record
    write_text(standard.folder / CALIBRATIONS, to_yaml([records[name].written() for name in sorted(records)]))
