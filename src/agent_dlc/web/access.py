"""Who may use the app and from where, and the headers of every response."""

import hmac
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network
from urllib.parse import parse_qs, quote, urlsplit

from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response

from agent_dlc.errors import InputError

TOKEN_VARIABLE = "DLC_TOKEN"
_SHORTEST_TOKEN = 16
_LOOPBACK = ("localhost", "127.0.0.1", "::1")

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
_OPEN = ("/sign-in", "/health")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True)
class Access:
    address: str = "127.0.0.1"
    hosts: tuple[str, ...] = ()
    """The host names that requests may use, besides its address and loopback."""
    token: str | None = field(default=None, repr=False)
    proxy_header: str | None = None
    """The header in which a trusted proxy names the reviewer."""
    proxies: tuple[str, ...] = ()
    local_user: str = "local"
    """The reviewer's name where there is no sign-in, until they give another."""
    _key: bytes = field(default_factory=lambda: secrets.token_bytes(32), repr=False)

    def __post_init__(self) -> None:
        if self.token is not None and len(self.token) < _SHORTEST_TOKEN:
            raise InputError(f"{TOKEN_VARIABLE} must have at least {_SHORTEST_TOKEN} characters")
        if bool(self.proxy_header) != bool(self.proxies):
            raise InputError("give --proxy-header and --proxy together: the header, and the addresses that may set it")
        try:
            [ip_network(proxy) for proxy in self.proxies]
        except ValueError as error:
            raise InputError(f"--proxy: {error}") from None
        # A name other than loopback's means that something forwards other people's requests here.
        exposed = next((host for host in (self.address, *self.hosts) if not is_loopback(host)), None)
        if exposed is not None and not (self.token or self.proxy_header):
            raise InputError(
                f"{exposed!r} is not loopback, so sign-in is needed: set {TOKEN_VARIABLE}, or name a trusted --proxy"
            )

    def knows_host(self, request: Request) -> bool:
        """Guards against DNS rebinding, by which another site's page could read this one."""
        try:
            name = urlsplit(f"//{request.headers.get('host', '')}").hostname
        except ValueError:
            return False
        return name in (*_LOOPBACK, self.address, *(host.lower() for host in self.hosts))

    def who(self, request: Request) -> str | None:
        """None if they have not signed in."""
        if (
            self.proxy_header
            and self._from_proxy(request)
            and (name := request.headers.get(self.proxy_header, "").strip())
        ):
            return name
        if self.proxy_header and not self.token:
            return None
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self.accepts(given):
            return "token"
        encoded, _, signature = request.cookies.get("dlc_reviewer", "").partition(".")
        if matches(signature, self._sign(f"reviewer {encoded}")):
            return bytes.fromhex(encoded).decode()
        return None if self.token else self.local_user

    def accepts(self, token: str) -> bool:
        return self.token is not None and matches(token, self.token)

    def cookie_for(self, name: str) -> str:
        encoded = name.encode().hex()
        return f"{encoded}.{self._sign(f'reviewer {encoded}')}"

    def csrf_for(self, browser: str) -> str:
        return self._sign(f"csrf {browser}")

    def _sign(self, text: str) -> str:
        return hmac.new(self._key, text.encode(errors="replace"), "sha256").hexdigest()

    def _from_proxy(self, request: Request) -> bool:
        try:
            peer = ip_address(request.client.host if request.client else "")
        except ValueError:
            return False
        return any(peer in ip_network(proxy) for proxy in self.proxies)


def matches(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode(errors="replace"))


async def guard(request: Request, page: Callable[[Request], Awaitable[Response]]) -> Response:
    access: Access = request.app.state.access
    browser = request.cookies.get("dlc_browser") or secrets.token_hex(16)
    request.state.csrf, request.state.who = access.csrf_for(browser), access.who(request)
    response = await _refusal(request, access) or await page(request)
    response.headers.update(HEADERS)
    if "dlc_browser" not in request.cookies:
        response.set_cookie("dlc_browser", browser, httponly=True, samesite="lax")
    return response


async def _refusal(request: Request, access: Access) -> Response | None:
    if not access.knows_host(request):
        return PlainTextResponse("Unknown host. To serve another name, start dlc serve with --allow-host.", 400)
    path = request.url.path
    if request.state.who is None and path not in _OPEN and not path.startswith("/static/"):
        if not access.token or request.method != "GET":
            return PlainTextResponse("Sign in first.", 401)
        return RedirectResponse(f"/sign-in?to={quote(f'{path}?{request.url.query}'.rstrip('?'), safe='')}", 303)
    return None if request.method in ("GET", "HEAD") else await _forgery(request)


async def _forgery(request: Request) -> Response | None:
    origin = request.headers.get("origin")
    if origin is not None and urlsplit(origin).netloc != request.headers["host"]:
        return PlainTextResponse("This request came from another site.", 403)
    length = request.headers.get("content-length", "")
    if not length.isdecimal() or int(length) > LARGEST_FORM:
        return PlainTextResponse(f"A form may have at most {LARGEST_FORM:,} bytes, and must state its length.", 413)
    given = parse_qs((await request.body()).decode(errors="replace")).get("csrf", [""])[0]
    if not matches(given, request.state.csrf):
        return PlainTextResponse("This form is out of date. Go back, reload the page, and send it again.", 403)
    return None
