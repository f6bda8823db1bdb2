"""The queue page, and the button that runs Feedback on the reviewed findings."""

from math import ceil

from fastapi import APIRouter
from fastapi.responses import Response

from agent_dlc.activities.feedback import Feedback, feedback
from agent_dlc.activities.feedback.queue import Queue, queue_under
from agent_dlc.errors import InputError
from agent_dlc.web import triage
from agent_dlc.web.triage import Filter, Filtered, receipt
from agent_dlc.web.visit import Visit, Visitor

PAGE = 50

router = APIRouter()


@router.get("/queue")
def queue(visit: Visit, wanted: Filtered, page: int = 1, done: str = "") -> Response:
    return _page(visit, wanted, page, done)


@router.post("/queue")
def run_feedback(visit: Visit, wanted: Filtered) -> Response:
    """Feedback is idempotent, so the result is shown without a redirect."""
    if visit.folder is None:
        raise InputError("nothing has been observed in this workspace yet")
    return _page(visit, wanted, fed=feedback(visit.project, visit.folder))


def _page(visit: Visitor, wanted: Filter, page: int = 1, done: str = "", fed: Feedback | None = None) -> Response:
    whole = queue_under(visit.project, visit.terms(visit.standard), reviewed=True) if visit.standard else Queue("", [])
    entries = wanted.of(whole)
    pages = max(1, ceil(len(entries) / PAGE))
    page = min(max(page, 1), pages)
    return visit.page(
        "triage/queue.html",
        words=triage,
        wanted=wanted.within(visit, whole.standard),
        every=[*whole.findings, *whole.leads],
        entries=entries[(page - 1) * PAGE : page * PAGE],
        matching=len(entries),
        page=page,
        pages=pages,
        receipt=receipt(visit, done),
        fed=fed,
    )
