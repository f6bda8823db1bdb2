"""The Sessions page, which finds any production session."""

from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Query
from fastapi.responses import Response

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
