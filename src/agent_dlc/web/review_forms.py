"""The handlers of the review forms. They call the same activities as the command line."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form
from fastapi.responses import RedirectResponse, Response
from pydantic import BaseModel, field_validator
from ruamel.yaml import YAML

from agent_dlc.activities.define.backtest import backtest_draft
from agent_dlc.activities.feedback import review as reviewing
from agent_dlc.activities.feedback.queue import finding_on, show, study
from agent_dlc.activities.feedback.ticket_content import draft_criterion
from agent_dlc.errors import InputError, ServiceError
from agent_dlc.standard import load_standard
from agent_dlc.web.findings import FormResult, entry_of, finding_page, queue_of
from agent_dlc.web.triage import Filter, Filtered
from agent_dlc.web.visit import Visit, Visitor

_BACKTESTED = 2000
_STAYS = ("assign", "note", "undo")
_NEEDS_WORDS = {
    "draft": "Write what the agent should always, or never, do.",
    "missing": "Write what the agent should always, or never, do.",
    "dismiss": "Write why the agent did nothing wrong.",
    "note": "Write the note first.",
}

router = APIRouter()


class ReviewForm(BaseModel):
    action: Literal["confirm", "draft", "missing", "dismiss", "fine", "defer", "assign", "note", "undo"]
    seen: int
    words: str = ""
    days: int = 7

    @field_validator("words")
    @classmethod
    def _as_typed(cls, words: str) -> str:
        return words.replace("\r\n", "\n").strip()


@router.post("/findings/{name}")
def act(visit: Visit, wanted: Filtered, name: str, sent: Annotated[ReviewForm, Form()]) -> Response:
    return _act(visit, wanted, name, sent)


@router.post("/sessions/{name:path}")
def report(visit: Visit, wanted: Filtered, name: str, sent: Annotated[ReviewForm, Form()]) -> Response:
    """A draft or a note needs a finding, so this opens one on the session."""
    standard = study(visit.project, name, wanted.standard).terms.name
    queue_of(visit, standard)  # Refuses a standard that is not served.
    if sent.action not in ("draft", "note"):
        raise InputError(f"{name!r} is a session, and {sent.action} needs a finding")
    if not sent.words:
        raise InputError(_NEEDS_WORDS[sent.action])
    return _act(visit, wanted, finding_on(visit.project, standard, name), sent)


def _act(visit: Visitor, wanted: Filter, name: str, sent: ReviewForm) -> Response:
    shown = show(visit.project, name)
    finding, wanted = entry_of(shown).id, wanted.within(visit, shown.standard)
    queue = queue_of(visit, shown.standard)
    following = wanted.after(queue, finding)
    reply = FormResult("missing" if sent.action == "draft" else sent.action, sent.words, sent.seen)
    try:
        if sent.action in _NEEDS_WORDS and not sent.words:
            raise InputError(_NEEDS_WORDS[sent.action])
        if sent.action == "draft":
            standard = load_standard(visit.standards[shown.standard])
            reply.draft = draft_criterion(visit.project, standard, finding, sent.words)
            (criterion,) = YAML(typ="safe").load(reply.draft.yaml)
            reply.backtest = backtest_draft(visit.project, standard, criterion, _BACKTESTED)
            return finding_page(visit, wanted, shown, reply)
        reviewed = _record(visit, finding, sent)
    except reviewing.Conflict:
        shown = show(visit.project, finding)
        reply.meanwhile = [one for one in shown.reviews if one.number > sent.seen]
        reply.seen, reply.status = None, 409
        return finding_page(visit, wanted, shown, reply)
    except (InputError, ServiceError) as error:
        reply.problem, reply.status = str(error), 400 if isinstance(error, InputError) else 503
        return finding_page(visit, wanted, shown, reply)
    done = f"{finding}.{reviewed.review.number}"
    if warnings := reviewed.warnings + ["That was recorded already, so nothing changed."] * (not reviewed.recorded):
        return finding_page(visit, wanted, show(visit.project, finding), FormResult(warnings=warnings, done=done))
    to = finding if sent.action in _STAYS or not queue.findings + queue.leads else following and following.id
    return RedirectResponse(wanted.url(f"/findings/{to}" if to else "/queue", done=done), 303)


def _record(visit: Visitor, finding: str, sent: ReviewForm) -> reviewing.Reviewed:
    project, who, seen = visit.project, visit.who, sent.seen
    if sent.action == "defer":
        return reviewing.defer(project, finding, who, sent.days, seen=seen)
    if sent.action in ("fine", "undo"):
        return (reviewing.fine if sent.action == "fine" else reviewing.undo)(project, finding, who, seen=seen)
    worded = (reviewing.confirm, reviewing.missing, reviewing.dismiss, reviewing.assign, reviewing.note)
    return {one.__name__: one for one in worded}[sent.action](project, finding, who, sent.words, seen=seen)
