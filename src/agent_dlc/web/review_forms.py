"""The handlers of the review forms. They call the same activities as the command line."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query
from fastapi.responses import RedirectResponse, Response
from pydantic import BaseModel, Json, field_validator
from ruamel.yaml import YAML

from agent_dlc.activities.define.backtest import backtest_draft
from agent_dlc.activities.feedback import review as reviewing
from agent_dlc.activities.feedback.queue import finding_on, show, study
from agent_dlc.activities.feedback.ticket_content import draft_criterion
from agent_dlc.adapters.trackers.markdown import MarkdownTracker
from agent_dlc.errors import InputError, ServiceError
from agent_dlc.files.text import read_text
from agent_dlc.standard import load_standard
from agent_dlc.store.reviews import ticket_post
from agent_dlc.web import triage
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
    session: str | None = None
    revision: int | None = None
    sessions: int | None = None
    """Sent by the button that dismisses them all: how many the page showed."""
    again: bool = False
    """Sent by the button that drafts again."""

    @field_validator("words")
    @classmethod
    def _as_typed(cls, words: str) -> str:
        return words.replace("\r\n", "\n").strip()


@router.post("/findings/{name}")
def act(visit: Visit, wanted: Filtered, name: str, sent: Annotated[ReviewForm, Form()]) -> Response:
    return _act(visit, wanted, name, sent.model_copy(update={"action": "draft"}) if sent.again else sent)


@router.post("/sessions/{name:path}")
def report(visit: Visit, wanted: Filtered, name: str, sent: Annotated[ReviewForm, Form()]) -> Response:
    """A draft or a note needs a finding, so this opens one on the session."""
    standard = study(visit.project, name, wanted.standard).terms.name
    queue_of(visit, standard)  # Refuses a standard that is not served.
    if sent.action not in ("draft", "note"):
        raise InputError(f"{name!r} is a session, and {sent.action} needs a finding")
    if not sent.words:
        raise InputError(_NEEDS_WORDS[sent.action])
    return _act(visit, wanted, finding_on(visit.project, standard, name), sent.model_copy(update={"session": name}))


def _act(visit: Visitor, wanted: Filter, name: str, sent: ReviewForm) -> Response:
    shown = show(visit.project, name, sent.session)
    finding, wanted = entry_of(shown).id, wanted.within(visit, shown.standard)
    queue = queue_of(visit, shown.standard)
    following = wanted.after(queue, finding)
    reply = FormResult("missing" if sent.action == "draft" else sent.action, sent.words, sent.seen, days=sent.days)
    try:
        if sent.action in _NEEDS_WORDS and not sent.words:
            raise InputError(_NEEDS_WORDS[sent.action])
        if sent.action == "draft":
            standard = load_standard(visit.standards[shown.standard])
            reply.draft = draft_criterion(visit.project, standard, finding, sent.words, sent.session)
            if reply.draft.backtest:
                (criterion,) = YAML(typ="safe").load(reply.draft.yaml)
                reply.backtest = backtest_draft(visit.project, standard, criterion, _BACKTESTED)
            return finding_page(visit, wanted, shown, reply)
        saw = reviewing.Shown(finding, sent.seen, sent.session, sent.revision, sent.sessions)
        (reviewed,) = reviewing.act(visit.project, sent.action, [saw], visit.who, sent.words, sent.days)
    except reviewing.Conflict as conflict:
        shown = show(visit.project, finding, sent.session)
        if isinstance(conflict, reviewing.Changed):
            reply.problem = f"The evidence changed: {conflict}." + " Your words are kept below." * bool(sent.words)
        reply.meanwhile = [one for one in shown.reviews if one.number > sent.seen]
        reply.seen, reply.status = None, 409
        return finding_page(visit, wanted, shown, reply)
    except (InputError, ServiceError) as error:
        reply.problem, reply.status = str(error), 400 if isinstance(error, InputError) else 503
        return finding_page(visit, wanted, shown, reply)
    done = f"{finding}.{reviewed.review.number}"
    if warnings := reviewed.warnings + ["That was recorded already, so nothing changed."] * (not reviewed.recorded):
        return finding_page(visit, wanted, show(visit.project, finding), FormResult(warnings=warnings, done=done))
    stays = sent.action in _STAYS or reviewed.state == "open"
    if sent.action == "assign" and finding in (one.id for one in wanted.of(queue)):
        # It may have left the filter, and then has no place from which to go on.
        stays = finding in (one.id for one in wanted.of(queue_of(visit, shown.standard)))
    to = finding if stays or not queue.findings + queue.leads else following and following.id
    # After any action but a dismissal, the reviewer is still reading the same session.
    same = to == finding and sent.action in ("missing", "note", "assign") and sent.session
    return RedirectResponse(
        wanted.url(f"/findings/{to}" if to else "/queue", done=done, session=same and sent.session), 303
    )


class SeveralForm(BaseModel):
    action: Literal["confirm", "dismiss", "fine", "defer", "assign"]
    shown: list[Json[reviewing.Shown]]
    words: str = ""
    days: int = 7


@router.get("/decide")
def several(visit: Visit, wanted: Filtered, finding: Annotated[list[str] | None, Query()] = None) -> Response:
    """The findings that were ticked in the queue, each with its example, and one form for all."""
    return _several_page(visit, wanted, finding or [], FormResult())


@router.post("/decide")
def act_on_several(visit: Visit, wanted: Filtered, sent: Annotated[SeveralForm, Form()]) -> Response:
    names, words = [one.finding for one in sent.shown], sent.words.replace("\r\n", "\n").strip()
    for standard in {show(visit.project, name).standard for name in names}:
        queue_of(visit, standard)  # Refuses a standard that is not served.
    try:
        if sent.action in _NEEDS_WORDS and not words:
            raise InputError(_NEEDS_WORDS[sent.action])
        done = reviewing.act(visit.project, sent.action, sent.shown, visit.who, words, sent.days)
    except InputError as error:
        status = 409 if isinstance(error, reviewing.Conflict) else 400
        reply = FormResult(sent.action, words, problem=str(error), status=status, days=sent.days)
        return _several_page(visit, wanted, names, reply)
    reply = FormResult(warnings=[warning for one in done for warning in one.warnings])
    return _several_page(visit, wanted, names, reply, done)


def _several_page(
    visit: Visitor, wanted: Filter, names: list[str], reply: FormResult, done: list[reviewing.Reviewed] | None = None
) -> Response:
    with visit.project.workspace.held():
        details = [show(visit.project, name) for name in dict.fromkeys(names)]
    for standard in {one.standard for one in details}:
        queue_of(visit, standard)
    entries = [entry_of(one) for one in details]
    context = {"details": details, "entries": entries, "reply": reply, "done": done}
    return visit.page("triage/several.html", reply.status, words=triage, wanted=wanted, **context)


@router.get("/tickets/{name}")
def ticket(visit: Visit, name: str) -> Response:
    """A ticket that is a file in the workspace."""
    with visit.project.workspace.read() as con:
        post = ticket_post(con, name)
    if post is None or post.tracker != MarkdownTracker.name or post.standard not in visit.standards:
        raise InputError(f"this workspace has no ticket file {name!r}")
    text = read_text(visit.project.workspace.folder / "tickets" / f"{post.id}.md")
    return visit.page("triage/ticket.html", post=post, text=text)
