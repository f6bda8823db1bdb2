"""The Sessions page, which finds any production session, and the forms that make a case of one."""

from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Form, Query
from fastapi.responses import Response

from agent_dlc.activities.feedback.cases import add_audit_case, add_golden_example
from agent_dlc.activities.feedback.queue import study
from agent_dlc.errors import InputError
from agent_dlc.store.search import SessionFilter, SessionList, filter_choices, find_sessions
from agent_dlc.web import triage
from agent_dlc.web.visit import Visit

PAGE = 50

router = APIRouter()


@router.get("/sessions")
def sessions(visit: Visit, page: Annotated[int, Query(ge=1, le=1_000_000)] = 1) -> Response:
    asked = {name: visit.request.query_params.get(name, "") for name in SessionFilter.__struct_fields__}
    standard, found, problem = visit.standard or "", SessionList([], False), None
    with visit.project.workspace.read() as con:
        choices = filter_choices(con, standard)
        try:
            found = find_sessions(con, standard, SessionFilter(**asked), PAGE, (page - 1) * PAGE)
        except InputError as error:
            problem = str(error)
    return visit.page(
        "triage/sessions.html",
        400 if problem else 200,
        words=triage,
        wanted=triage.Filter().within(visit, standard),
        asked=asked,
        choices=choices,
        found=found,
        problem=problem,
        page=page,
        first=(page - 1) * PAGE + 1,
        query=urlencode({name: value for name, value in (asked | {"standard": standard}).items() if value}),
    )


@router.post("/cases")
def add_case(
    visit: Visit,
    session: Annotated[str, Form()],
    kind: Annotated[Literal["golden", "pass", "fail"], Form()],
    revision: Annotated[int, Form()],
    criterion: Annotated[str, Form()] = "",
) -> Response:
    """`kind` is golden, or the verdict that an audit case expects."""
    if visit.standard is None or visit.folder is None:
        raise InputError("this workspace has no standard")
    observed, status = study(visit.project, session, visit.standard).observed, 200
    try:
        if observed.revision != revision:
            raise InputError("the session changed while you had it open; read it again")
        if kind == "golden":
            said = add_golden_example(visit.project, visit.folder, observed)
        else:
            said = add_audit_case(visit.project, visit.folder, observed, criterion, kind, visit.who)
    except InputError as error:
        said, status = f"Nothing was added: {error}.", 400
    back = triage.Filter(standard=visit.standard).url(triage.session_path(session))
    return visit.page("triage/case.html", status, said=said, added=status == 200, back=back)
