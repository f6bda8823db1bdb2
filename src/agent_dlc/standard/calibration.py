"""Calibrations, kept in the standard's folder so that a fresh clone needs no judge to reach a decision."""

from datetime import datetime
from typing import Annotated

from pydantic import Field, NonNegativeInt

from agent_dlc.files.documents import read_yaml, to_yaml
from agent_dlc.files.schema import Model, Words
from agent_dlc.files.text import write_text
from agent_dlc.standard.loading import Standard

CALIBRATIONS = "calibrations.yaml"


class Counts(Model):
    """Verdicts against labels, summed over the repeats."""

    true_pass: NonNegativeInt = 0
    false_fail: NonNegativeInt = 0
    untold_pass: NonNegativeInt = 0
    true_fail: NonNegativeInt = 0
    false_pass: NonNegativeInt = 0
    untold_fail: NonNegativeInt = 0


class Record(Model):
    """It holds counts and no ruling, so that it is always measured against the bar as it stands."""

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
    counts: Counts


def read_records(standard: Standard) -> dict[str, Record]:
    path = standard.folder / CALIBRATIONS
    entries = read_yaml(path).items() if path.exists() else []
    return {record.criterion: record for record in (entry.parse(Record) for entry in entries)}


def save_record(standard: Standard, record: Record) -> None:
    """It replaces the criterion's earlier one, unless only the time differs."""
    records = read_records(standard)
    if records.get(record.criterion) and records[record.criterion].model_copy(update={"at": record.at}) == record:
        return
    records[record.criterion] = record
    write_text(standard.folder / CALIBRATIONS, to_yaml([records[name].written() for name in sorted(records)]))
