"""What is joined to a run before it is scored: its outcomes, metrics measured elsewhere, and prices."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from agent_dlc.checks.values import as_number, values_at
from agent_dlc.config.evaluate import EVIDENCE, CloudWatchFigure, Figure, Price, priced
from agent_dlc.errors import InputError, ServiceError
from agent_dlc.files.tables import cell_value, column_name, read_table
from agent_dlc.files.text import read_text
from agent_dlc.runtime.durations import duration
from agent_dlc.runtime.limits import RECORD_BYTES
from agent_dlc.runtime.project import Project
from agent_dlc.store.evaluations import Run
from agent_dlc.traces import Session

log = logging.getLogger(__name__)


def read_metrics(project: Project) -> dict[str, Any]:
    """Reads the external metrics under `figures` in `dlc.yaml`.

    One that cannot be read is None, so that a run's own value of that name cannot replace it.
    """
    values: dict[str, Any] = {}
    sources: dict[str, Any] = {}
    for name, figure in project.config.figures.items():
        try:
            values[name], when = (
                _from_cloudwatch(figure.cloudwatch) if figure.cloudwatch else _from_file(figure, project.root)
            )
            sources[name] = figure.written() | {"measured": when}
        except (InputError, ServiceError) as error:
            log.warning("no figure for %s: %s", name, error)
            values[name], sources[name] = None, figure.written() | {"problem": str(error)}
    return values | {EVIDENCE: sources} if values else {}


def _from_cloudwatch(figure: CloudWatchFigure) -> tuple[float, str]:
    from agent_dlc.adapters.sources.cloudwatch import measure, window_of

    window = window_of(figure)
    return measure(figure, window), str(window)


def _from_file(figure: Figure, root: Path) -> tuple[float, str]:
    path, field = root / (figure.file or ""), figure.field or ()
    text = read_text(path, RECORD_BYTES)
    saved = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    when = f"{saved:%Y-%m-%d %H:%M} UTC"
    if figure.max_age and datetime.now(UTC) - saved > duration(figure.max_age):
        raise InputError(f"{path} was written {when}, over {figure.max_age} ago")
    name = ".".join(field)
    if path.suffix.lower() in (".csv", ".tsv"):
        found = _in_table(path, name, figure.row)
    elif figure.row:
        raise InputError(f"{path}: 'row' is for a .csv or .tsv file")
    else:
        found = _in_json(path, text, field)
    if len(found) != 1:
        raise InputError(f"{path} has {len(found) or 'no'} values of {name!r}, and a figure needs one")
    if (number := as_number(found[0])) is None:
        raise InputError(f"{path}: {name} is {found[0]!r:.80}, not a number")
    return number, when


def _in_json(path: Path, text: str, field: tuple[str, ...]) -> list[Any]:
    try:
        found = [msgspec.json.decode(text)]
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path} is not one JSON document: {error}") from None
    for key in field:
        found = [value for parent in found for value in values_at(parent, key)]
    return found


def _in_table(path: Path, field: str, row: dict[str, str]) -> list[Any]:
    column, wanted = column_name(field), {column_name(key): cell for key, cell in row.items()}
    rows = [
        line
        for line in read_table(path, [column, *wanted])
        if all(line.data.get(key, "") == cell for key, cell in wanted.items())
    ]
    if len(rows) > 1:
        raise InputError(f"{path}: {len(rows)} rows fit; pick one, as with `row: {{Name: Aggregated}}`")
    return [cell_value(line, column) for line in rows if column in line.data]


Key = tuple[str, int | None]


class Outcomes:
    """Results by `example`, and by `trial` too where a row names one."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._rows: dict[Key, dict[str, Any]] = {}
        for row in read_table(path, ["example"]):
            results = {column: cell_value(row, column) for column in row.data if column != "example"}
            trial = results.pop("trial", None)
            if "example" not in row.data:
                log.warning("%s", row.error("skipped a row that names no example"))
            elif not isinstance(trial, int | None):
                raise row.error(f"trial is {trial!r}, not a whole number")
            elif self._rows.setdefault((_example(row.data["example"]), trial), results) != results:
                raise row.error(
                    f"{row.data['example']} has two rows that differ; add a `trial` column to tell them apart"
                )

    def of(self, session: Session) -> dict[str, Any]:
        general, own = _keys(session)
        return self._rows.get(general, {}) | self._rows.get(own, {})

    def warn_of_unused(self, runs: Iterable[Run]) -> None:
        used = {key for run in runs for key in _keys(run)}
        if unused := [example for example, trial in self._rows if (example, trial) not in used]:
            log.warning("%s: %d rows match no run, such as %r", self._path, len(unused), unused[0])


@dataclass(frozen=True)
class Join:
    """Adds outcomes, external metrics and a cost to a session."""

    table: Outcomes | None
    metrics: dict[str, Any]
    prices: Mapping[str, Price]

    def __call__(self, session: Session) -> Session:
        session.outcome = session.outcome | (self.table.of(session) if self.table else {}) | self.metrics
        return priced(session, self.prices)


def _example(name: str) -> str:
    """Spreadsheets and data frames write the id 1 as 1.0."""
    whole, _, fraction = name.partition(".")
    return whole if fraction == "0" and whole.isdecimal() else name


def _keys(run: Session | Run) -> tuple[Key, Key]:
    name = _example(run.example or run.session)
    return (name, None), (name, run.trial)
