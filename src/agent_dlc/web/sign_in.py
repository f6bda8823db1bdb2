"""Signing in and out, and the guard that every request passes. A form that it refuses keeps its words."""

import secrets
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated
from urllib.parse import parse_qsl, quote

from fastapi import APIRouter, Form, Request
from fastapi.responses import PlainTextResponse, RedirectResponse, Response

from agent_dlc.web.access import ATTEMPT_SECONDS, TooManyAttempts, matches
from agent_dlc.web.visit import Visit, Visitor

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; form-action 'self'; "
        "base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
LARGEST_FORM = 2**17
_OPEN = ("/sign-in", "/sign-out", "/health")
_KEPT = "kept."
"""Starts the name of each field that the sign-in form carries for another form."""
_STALE = "This form was out of date, so nothing was recorded."
_NO_NAME = "The proxy in front of this app did not say who you are. Open the app through it, and sign in there."

Fields = Sequence[tuple[str, str]]

router = APIRouter()


@router.get("/health")
def health() -> Response:
    return PlainTextResponse("ok")


@router.get("/sign-in")
def form(visit: Visit, to: str = "/") -> Response:
    return _form(visit, to)


@router.post("/sign-in")
async def sign_in(
    visit: Visit,
    name: Annotated[str, Form()] = "",
    token: Annotated[str, Form()] = "",
    to: Annotated[str, Form()] = "/",
) -> Response:
    request, sign_ins, name = visit.request, visit.sign_ins, name.strip()
    kept = _kept([(key, str(value)) for key, value in (await request.form()).multi_items()])
    try:
        if (sign_ins.access.token or sign_ins.access.proxy_header) and not sign_ins.accepts(request, token):
            return _form(visit, to, "That is not the token.", 401, kept, name)
    except TooManyAttempts as error:
        return _form(visit, to, str(error), 429, kept, name)
    if not 0 < len(name) <= 100:
        return _form(visit, to, "Give your name, in at most 100 characters.", 400, kept, name)
    request.state.who = name
    says = "You are signed in. What you sent before is not recorded yet."
    response = _send_again(visit, to, kept, says, 200) if kept else RedirectResponse(_local(to), 303)
    sign_ins.sign_in(request, response, name)
    return response


@router.post("/sign-out")
def sign_out(visit: Visit) -> Response:
    response = RedirectResponse("/sign-in", 303)
    visit.sign_ins.sign_out(visit.request, response)
    return response


async def guard(request: Request, page: Callable[[Request], Awaitable[Response]]) -> Response:
    visit = Visitor(request)
    known = request.cookies.get(visit.sign_ins.cookie("browser"))
    browser = known or secrets.token_hex(16)
    request.state.csrf, request.state.who = visit.sign_ins.csrf_for(browser), None
    response = await _refusal(visit) or await page(request)
    response.headers.update(HEADERS)
    if response.status_code == 429:
        response.headers["Retry-After"] = str(ATTEMPT_SECONDS)
    if not known:
        visit.sign_ins.remember(request, response, "browser", browser)
    return response


async def _refusal(visit: Visitor) -> Response | None:
    request, access = visit.request, visit.sign_ins.access
    if not access.knows_host(request):
        return _problem(visit, "Unknown host. To serve another name, start dlc serve with --allow-host.", 400)
    try:
        request.state.who = visit.sign_ins.who(request)
    except TooManyAttempts as error:
        return _problem(visit, str(error), 429)
    path = request.scope["path"]
    here = f"{quote(path)}?{request.scope['query_string'].decode('latin-1')}".removesuffix("?")
    signed_out = request.state.who is None and path not in _OPEN and not path.startswith("/static/")
    if request.method not in ("GET", "HEAD"):
        return await _form_refusal(visit, here, signed_out)
    if signed_out and access.token:
        return RedirectResponse(f"/sign-in?to={quote(here, safe='')}", 303)
    return _problem(visit, _NO_NAME, 401) if signed_out else None


async def _form_refusal(visit: Visitor, here: str, signed_out: bool) -> Response | None:
    request, access = visit.request, visit.sign_ins.access
    if not access.knows_origin(request):
        return _problem(visit, "This request came from another site.", 403)
    length = request.headers.get("content-length", "")
    if not length.isdecimal() or int(length) > LARGEST_FORM:
        return _problem(visit, f"A form may have at most {LARGEST_FORM:,} bytes, and must state its length.", 413)
    sent = parse_qsl((await request.body()).decode(errors="replace"), keep_blank_values=True)
    named, fields = dict(sent), [(key, value) for key, value in sent if key != "csrf"]
    if signed_out and access.token:
        return _form(visit, here, "Sign in first. Your words are kept.", 401, fields)
    if signed_out:
        return _send_again(visit, here, fields, f"{_NO_NAME} Use another tab, and then come back to this one.", 401)
    if matches(named.get("csrf", ""), request.state.csrf):
        return None
    if request.scope["path"] == "/sign-in":
        return _form(visit, named.get("to", "/"), _STALE, 403, _kept(sent), named.get("name", ""))
    return _send_again(visit, here, fields, _STALE, 403)


def _kept(sent: Fields) -> Fields:
    return [(key.removeprefix(_KEPT), value) for key, value in sent if key.startswith(_KEPT)]


def _local(to: str) -> str:
    # A browser reads //host and /\host as other sites.
    return to if to.startswith("/") and to.isprintable() and to[1:2] not in ("/", "\\") else "/"


def _problem(visit: Visitor, says: str, status: int) -> Response:
    return visit.page("problem.html", status, says=says)


def _send_again(visit: Visitor, to: str, fields: Fields, says: str, status: int) -> Response:
    """The reviewer sees what they sent and sends it themselves, so that signing in decides nothing."""
    return visit.page("send_again.html", status, to=_local(to), fields=fields, says=says)


def _form(
    visit: Visitor, to: str, problem: str | None = None, status: int = 200, kept: Fields = (), name: str = ""
) -> Response:
    access = visit.sign_ins.access
    if access.proxy_header and not access.token:
        says = "The proxy in front of this app signs you in and out." if visit.who else _NO_NAME
        return _problem(visit, says, status)
    carried = [(_KEPT + key, value) for key, value in kept]
    return visit.page(
        "sign_in.html", status, to=to, problem=problem, needs_token=bool(access.token), kept=carried, name=name
    )
