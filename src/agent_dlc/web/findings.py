"""The pages of a finding and of a production session."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fastapi import APIRouter
from fastapi.responses import RedirectResponse, Response

from agent_dlc.activities.define.backtest import Backtest
from agent_dlc.activities.feedback.queue import (
    FailedCriterion,
    FindingDetail,
    Queue,
    QueueEntry,
    Study,
    dismissal_warning,
    failures,
    passing_run,
    queue_under,
    show,
    study,
)
from agent_dlc.activities.feedback.ticket_content import Draft
from agent_dlc.checks.leak import Leak
from agent_dlc.errors import InputError
from agent_dlc.files.documents import to_yaml
from agent_dlc.store.reviews import Review
from agent_dlc.store.search import SessionFilter, SessionRow, find_sessions, position_in
from agent_dlc.web import triage
from agent_dlc.web.triage import Filter, Filtered, receipt, undoable
from agent_dlc.web.visit import Visit, Visitor

_PAGE = 10

router = APIRouter()


class ShownFailure(NamedTuple):
    failure: FailedCriterion
    marks: dict[int, str]
    """The note to show beside each step, by index."""
    claims: dict[str, Any] | None
    """The details of a retrieval check."""


def faults(studied: Study, only: str | None = None) -> list[ShownFailure]:
    found = []
    for failure in failures(studied.observed.verdicts, studied.terms, only):
        criterion = studied.terms.criterion(failure.criterion)
        check = criterion.check if criterion else {}
        claims = failure.details if "retrieval" in check else None
        found.append(ShownFailure(failure, _marks(failure, is_leak=Leak.key in check), claims))
    return found


def all_marks(found: Sequence[ShownFailure]) -> dict[int, str]:
    said: dict[int, list[str]] = {}
    for fault in found:
        for step, mark in fault.marks.items():
            said.setdefault(step, []).append(mark)
    return {step: " · ".join(dict.fromkeys(marks)) for step, marks in said.items()}


def _marks(failure: FailedCriterion, *, is_leak: bool) -> dict[int, str]:
    if is_leak and failure.steps:
        entered, *left = failure.steps
        return {entered: "The value entered here"} | dict.fromkeys(left, "The value left here")
    return dict.fromkeys(failure.steps, f"Fails: {failure.says or failure.criterion}")


@dataclass
class FormResult:
    """The state of the page after a form was submitted."""

    action: str = ""
    """The form that stays open, with the text that was typed."""
    words: str = ""
    seen: int | None = None
    """Kept as it was sent, until the reviewer has been told what others did since."""
    problem: str | None = None
    meanwhile: list[Review] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    draft: Draft | None = None
    backtest: Backtest | None = None
    done: str = ""
    status: int = 200
    days: int = 7


@router.get("/findings/{name}")
def finding(
    visit: Visit, wanted: Filtered, name: str, *, done: str = "", compare: bool = False, session: str = ""
) -> Response:
    with visit.project.workspace.held():
        shown = show(visit.project, name, session or None)
        if shown.finding is None:
            return RedirectResponse(triage.session_path(name), 303)
        if session and (shown.session is None or shown.session.session != session):  # It has left the finding.
            return RedirectResponse(wanted.within(visit, shown.standard).url(triage.session_path(session)), 303)
        return finding_page(visit, wanted, shown, FormResult(done=done), compare=compare)


@router.get("/sessions/{name:path}")
def session(visit: Visit, wanted: Filtered, name: str, compare: bool = False) -> Response:
    with visit.project.workspace.held():
        studied = study(visit.project, name, wanted.standard)
        standard = studied.terms.name
        queue = queue_of(visit, standard)
        return visit.page(
            "triage/session.html",
            words=triage,
            wanted=wanted.within(visit, standard),
            terms=studied.terms,
            findings=[one for one in (*queue.findings, *queue.leads) if one.id in studied.findings],
            dismissal_warning=dismissal_warning,
            **_evidence(visit, studied, None, compare),
        )


def finding_page(
    visit: Visitor, wanted: Filter, shown: FindingDetail, reply: FormResult, *, compare: bool = False
) -> Response:
    entry, queue = entry_of(shown), queue_of(visit, shown.standard)
    studied = study(visit.project, shown.session.session, shown.standard) if shown.session else None
    listed = [one.id for one in wanted.of(queue)]
    evidence = _evidence(visit, studied, entry.criterion, compare) if studied else {"observed": None, "faults": []}
    if shown.exception:
        evidence["marks"] |= dict.fromkeys(shown.exception.steps, "Breaks the proposed rule")
    return visit.page(
        "triage/finding.html",
        reply.status,
        words=triage,
        wanted=wanted.within(visit, shown.standard),
        shown=shown,
        entry=entry,
        reply=reply,
        seen=entry.seen if reply.seen is None else reply.seen,
        members=_members(visit, shown.standard, entry.id, shown.session.session if shown.session else ""),
        place=(listed.index(entry.id) + 1, len(listed)) if entry.id in listed else None,
        following=wanted.after(queue, entry.id),
        preceding=wanted.after(queue, entry.id, -1),
        receipt=receipt(visit, reply.done),
        undoable=undoable(shown.reviews, visit.who),
        proposed_check=entry.proposal and to_yaml({"check": entry.proposal.check}),
        **evidence,
    )


class Members(NamedTuple):
    """The page of a finding's sessions that has the one shown. They are ordered newest first."""

    rows: list[SessionRow]
    at: int
    total: int
    newer: SessionRow | None
    older: SessionRow | None
    newer_page: SessionRow | None
    older_page: SessionRow | None


def _members(visit: Visitor, standard: str, finding: str, session: str) -> Members:
    with visit.project.workspace.read() as con:
        place, total = position_in(con, standard, finding, session)
        at = place or 0
        first = at - at % _PAGE
        start = max(0, first - 1)
        found = find_sessions(con, standard, SessionFilter(finding=finding), _PAGE + 2, start).sessions
    rows = dict(enumerate(found, start))
    page = found[first - start :][:_PAGE]
    return Members(page, at, total, rows.get(at - 1), rows.get(at + 1), rows.get(first - 1), rows.get(first + _PAGE))


def entry_of(shown: FindingDetail) -> QueueEntry:
    if shown.finding is None:
        raise InputError("that is a session, and this needs a finding")
    return shown.finding


def queue_of(visit: Visitor, standard: str) -> Queue:
    if standard not in visit.standards:
        raise InputError(f"that belongs to the standard {standard}, which this app was not started for")
    visit.standard = standard
    return queue_under(visit.project, visit.terms(standard), reviewed=True)


def _evidence(visit: Visitor, studied: Study, criterion: str | None, compare: bool) -> dict[str, Any]:
    observed, found = studied.observed, faults(studied, criterion)
    compare = compare and bool(found)
    passed = passing_run(visit.project, studied.terms.name, observed, found[0].failure.criterion) if compare else None
    return {"observed": observed, "faults": found, "marks": all_marks(found), "compare": compare, "passed": passed}
