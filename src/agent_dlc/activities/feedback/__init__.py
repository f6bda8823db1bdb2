"""Feedback: turn reviewed findings into regression cases, audit cases and tickets.

`feedback` is here. The other modules:

- queue: what a reviewer reads
- review: what a reviewer does (confirm, dismiss, report a missing criterion, and so on)
- findings: looks up a finding, its state and its example session
- promotion: makes a regression case of a confirmation, and an audit case or label of a dismissal
- tickets, ticket_content: send and write the tickets for missing criteria
- suggest: proposes a check that would catch a finding's sessions
"""

from pathlib import Path
from typing import Any

import msgspec

from agent_dlc.activities.feedback.promotion import Promoter, remove_withdrawn
from agent_dlc.activities.feedback.tickets import sync_tickets
from agent_dlc.activities.release.publishing.sync import send_or_warn
from agent_dlc.checks import Scorers
from agent_dlc.errors import InputError
from agent_dlc.runtime.exit_codes import Exit
from agent_dlc.runtime.project import Project
from agent_dlc.standard import Standard, load_standard
from agent_dlc.standard.examples import REGRESSION
from agent_dlc.standard.loading import add_lines
from agent_dlc.store import Connection
from agent_dlc.store.reviews import Promotion, promoted_cases, promotions, reproduced, withdrawn


class Feedback(msgspec.Struct):
    """What one call added."""

    standard: str
    regression: str
    """The path of `regression.jsonl`."""
    promoted: int = 0
    tickets: int = 0
    cases: list[str] = []
    opened: list[str] = []
    """Where each new ticket is."""
    written: int = 0
    """Cases added to the file, with those that an earlier call could not write."""
    dismissals: list[str] = []
    """The new audit cases and calibration labels."""
    files: list[str] = []
    """Those that gained a line."""
    never_failed: list[str] = []
    """All the regression cases that have not yet failed their criterion in an evaluation here."""
    commented: list[str] = []
    closed: list[str] = []
    pending: list[str] = []
    """The tickets for which the tracker still has something to do."""
    warnings: list[str] = []

    @property
    def exit_code(self) -> Exit:
        return Exit.COULD_NOT_TELL if self.pending else Exit.MET


def feedback(project: Project, folder: Path, out: Path | None = None) -> Feedback:
    """With `out`, every case and label is written to that folder, in place of the standard's."""
    standard = load_standard(folder)
    result = Feedback(standard.name, str((out or standard.folder) / REGRESSION))
    if not project.workspace.database.exists():
        return result
    masker, scorers = project.masker(), Scorers.of(standard, project.judges())
    with project.workspace.write() as con:
        promoter = Promoter(con, scorers, masker, result.cases, result.dismissals, result.warnings)
        promoter.promote()
    # A second transaction, so that a failed file write cannot undo the promotions. Its lock keeps two calls from
    # writing a file at once.
    with project.workspace.write() as con:
        result.warnings += remove_withdrawn(con, standard.name, out or standard.folder, project.workspace.folder)
        standard = standard.without(one.id for one in withdrawn(con, standard.name))
        _write(standard, promotions(con, standard.name), out, result)
        result.never_failed = _never_failed(con, standard.with_cases(promoted_cases(con, standard.name)))
    send_or_warn(project, standard.name)
    tickets = sync_tickets(project, folder)
    result.opened, result.commented, result.closed = tickets.opened, tickets.commented, tickets.closed
    result.pending = tickets.pending
    result.warnings += tickets.warnings
    result.promoted, result.tickets = len(result.cases), len(result.opened)
    return result


def _never_failed(con: Connection, standard: Standard) -> list[str]:
    cases = {case.id: criterion for case in standard.regression if (criterion := case.origin_criterion)}
    failed = reproduced(con, standard.name, cases)
    return [case for case, criterion in cases.items() if (case, criterion) not in failed]


def _write(standard: Standard, promoted: list[Promotion], out: Path | None, result: Feedback) -> None:
    files: dict[str, dict[str, Any]] = {}
    for one in promoted:
        if one.file == REGRESSION:
            wanted = out is not None or one.id not in {example.id for example in standard.golden}
        else:
            # An audit case for a criterion that is gone would make the standard invalid.
            wanted = all(map(standard.terms.criterion, one.record["expect"]))
        if one.stands and wanted:
            files.setdefault(one.file, {})[one.id] = one.record
    for file, records in files.items():
        path = (out or standard.folder) / file
        try:
            added = add_lines(path.resolve(), records)
        except InputError as error:
            if out:
                raise
            kept = "evaluations here run them" if file == REGRESSION else "they count once they are in the folder"
            result.warnings.append(f"{error}. The cases are kept in the workspace, and {kept}; see --out")
            continue
        result.files += [str(path)] if added else []
        result.written += added if file == REGRESSION else 0
