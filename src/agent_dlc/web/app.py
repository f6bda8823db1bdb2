"""The app: its routes, behind access control."""

from collections.abc import Sequence
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from agent_dlc.errors import InputError, ServiceError
from agent_dlc.runtime.project import Project
from agent_dlc.standard import load_standard
from agent_dlc.web import evaluations, findings, overview, queue, releases, review_forms, sessions, sign_in, standard
from agent_dlc.web.access import Access, SignIns
from agent_dlc.web.visit import Visitor

ROUTERS = (
    queue.router,
    sessions.router,
    findings.router,
    review_forms.router,
    overview.router,
    evaluations.router,
    releases.router,
    standard.router,
    sign_in.router,
)


def create_app(project: Project, standards: Sequence[Path] = (), access: Access | None = None) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.project, app.state.sign_ins = project, SignIns(access or Access(), project.workspace)
    app.state.standards = {load_standard(folder).name: folder.absolute() for folder in standards}
    app.middleware("http")(sign_in.guard)
    for router in ROUTERS:
        app.include_router(router)
    app.mount("/static", StaticFiles(packages=[("agent_dlc.web", "static")]))
    for error in (InputError, ServiceError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(error, _problem)
    return app


def _problem(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            status, says = error.status_code, "There is no such page." if error.detail == "Not Found" else error.detail
        case RequestValidationError():
            status, says = 400, "; ".join(f"{one['loc'][-1]}: {one['msg']}" for one in error.errors())
        case InputError():
            status, says = 404 if request.method == "GET" else 400, str(error)
        case ServiceError():
            status, says = 503, str(error)
        case _:
            status, says = 500, "The app ran into a fault of its own. The output of dlc serve has the details."
    response = Visitor(request).page("problem.html", status, says=says)
    response.headers.update(sign_in.HEADERS)  # An unexpected error is handled outside the guard.
    return response
