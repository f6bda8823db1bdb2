"""Who may use the app and from where: the settings, the sign-in cookies, and the limit on attempts at the token."""

import hmac
import secrets
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import Response

from agent_dlc.errors import InputError
from agent_dlc.runtime.atomic import atomic_write
from agent_dlc.runtime.locks import file_lock
from agent_dlc.store import Workspace

TOKEN_VARIABLE = "DLC_TOKEN"
_SHORTEST_TOKEN = 16
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_SIGNED_IN_SECONDS = 30 * 86_400
_KEY_BYTES = 32
ATTEMPTS, ATTEMPT_SECONDS = 10, 60


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True)
class Access:
    address: str = "127.0.0.1"
    hosts: tuple[str, ...] = ()
    """The host names that requests may use, besides its address and loopback. Each may have a port."""
    token: str | None = field(default=None, repr=False)
    proxy_header: str | None = None
    """The header in which a trusted proxy names the reviewer."""
    proxies: tuple[str, ...] = ()
    local_user: str = "local"
    """The reviewer's name where there is no sign-in, until they give another."""

    def __post_init__(self) -> None:
        if self.token is not None and len(self.token) < _SHORTEST_TOKEN:
            raise InputError(f"{TOKEN_VARIABLE} must have at least {_SHORTEST_TOKEN} characters")
        if bool(self.proxy_header) != bool(self.proxies):
            raise InputError("give --proxy-header and --proxy together: the header, and the addresses that may set it")
        try:
            [ip_network(proxy) for proxy in self.proxies]
        except ValueError as error:
            raise InputError(f"--proxy: {error}") from None
        if wrong := [host for host in self.hosts if not _host_name(host)]:
            raise InputError(f"--allow-host takes a name such as dlc.example or dlc.example:8443, not {wrong[0]!r}")
        # A name other than loopback's means that something forwards other people's requests here.
        exposed = next((host for host in (self.address, *map(_host_name, self.hosts)) if not is_loopback(host)), None)
        if exposed is not None and not (self.token or self.proxy_header):
            raise InputError(
                f"{exposed!r} is not loopback, so sign-in is needed: set {TOKEN_VARIABLE}, or name a trusted --proxy"
            )

    def knows_host(self, request: Request) -> bool:
        """Guards against DNS rebinding, by which another site's page could read this one."""
        name = _host_name(request.headers.get("host", ""))
        return bool(name) and name in (*_LOOPBACK, self.address, *map(_host_name, self.hosts))

    def knows_origin(self, request: Request) -> bool:
        """A proxy may drop the port from `Host`, so a host that was allowed with its port is our own too."""
        origin = request.headers.get("origin")
        with_port = (host.lower() for host in self.hosts if ":" in host)
        return origin is None or origin.partition("://")[2] in (request.headers["host"], *with_port)

    def named_by_proxy(self, request: Request) -> str:
        try:
            peer = ip_address(_peer(request))
        except ValueError:
            return ""
        if not self.proxy_header or not any(peer in ip_network(proxy) for proxy in self.proxies):
            return ""
        name = request.headers.get(self.proxy_header, "")
        try:
            # Starlette reads every header as Latin-1, and most proxies send UTF-8.
            return name.encode("latin-1").decode().strip()
        except UnicodeError:
            return name.strip()


class TooManyAttempts(Exception):
    """The token was not looked at, so the answer says nothing about it."""


class SignIns:
    """Signed cookies. Their key is kept in the workspace, so they outlast a restart."""

    def __init__(self, access: Access, workspace: Workspace) -> None:
        self.access, self._workspace = access, workspace
        # Backups leave out names that start with a dot. Whoever has the key can sign in.
        self._folder = workspace.folder / ".sign-in"
        self._key = secrets.token_bytes(_KEY_BYTES)
        self._failures: deque[tuple[float, str]] = deque()
        self._lock = threading.Lock()
        if workspace.folder.is_dir():  # Else the first sign-in stores it, so that looking creates no workspace.
            self._store_key()

    def _store_key(self) -> None:
        """A key that is already stored is taken instead."""
        self._workspace.create()
        self._folder.mkdir(mode=0o700, exist_ok=True)
        key = self._folder / "key"
        with file_lock(self._folder / "key.lock"):
            if not key.exists() or key.stat().st_size != _KEY_BYTES:
                with atomic_write(key, mode=0o600) as file:
                    file.write(self._key)
            self._key = key.read_bytes()

    def cookie(self, purpose: str) -> str:
        """Its name. A browser sends a host's cookies to all of its ports, so each app needs names of its own."""
        token = self.access.token if purpose == "reviewer" else ""
        return f"dlc_{purpose}_{self._sign(f'cookie {self._folder.resolve()} {token}')[:12]}"

    def remember(self, request: Request, response: Response, purpose: str, value: str) -> None:
        headers = request.headers
        secure = headers.get("origin", "").startswith("https:") or headers.get("x-forwarded-proto") == "https"
        response.set_cookie(
            self.cookie(purpose), value, _SIGNED_IN_SECONDS, httponly=True, samesite="lax", secure=secure
        )

    def who(self, request: Request) -> str | None:
        """None if they have not signed in."""
        access = self.access
        if named := access.named_by_proxy(request):
            return named
        if access.proxy_header and not access.token:
            return None
        if name := self.signed_in_as(request):
            return name
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if access.token and scheme.lower() == "bearer" and self.accepts(request, given):
            return "token"
        return None if access.token else access.local_user

    def signed_in_as(self, request: Request) -> str | None:
        """The name in a cookie that is ours, and has neither expired nor been signed out."""
        content, _, signature = request.cookies.get(self.cookie("reviewer"), "").rpartition(".")
        if not matches(signature, self._signature(content)):
            return None
        name, expires, nonce = content.split(".")
        ended = int(expires) < time.time() or (self._folder / f"signed-out-{nonce}").exists()
        return None if ended else bytes.fromhex(name).decode()

    def sign_in(self, request: Request, response: Response, name: str) -> None:
        self._store_key()
        content = f"{name.encode().hex()}.{int(time.time()) + _SIGNED_IN_SECONDS}.{secrets.token_hex(16)}"
        self.remember(request, response, "reviewer", f"{content}.{self._signature(content)}")

    def sign_out(self, request: Request, response: Response) -> None:
        """Also ends any copy of the cookie."""
        if self.signed_in_as(request):
            nonce = request.cookies[self.cookie("reviewer")].split(".")[2]
            (self._folder / f"signed-out-{nonce}").touch()
        response.delete_cookie(self.cookie("reviewer"))

    def accepts(self, request: Request, token: str) -> bool:
        """Wrong attempts are counted by address. A signed-in reviewer's requests never get here."""
        now, peer = time.monotonic(), _peer(request)
        with self._lock:
            while self._failures and self._failures[0][0] <= now - ATTEMPT_SECONDS:
                self._failures.popleft()
            if sum(address == peer for _, address in self._failures) >= ATTEMPTS:
                raise TooManyAttempts("Too many wrong tokens came from this address. Wait a minute, and try again.")
            right = self.access.token is not None and matches(token, self.access.token)
            if not right:
                self._failures.append((now, peer))
            return right

    def csrf_for(self, browser: str) -> str:
        return self._sign(f"csrf {browser}")

    def _signature(self, content: str) -> str:
        """It covers the token, so that a new token signs everyone out."""
        return self._sign(f"reviewer {self._sign(f'token {self.access.token}')} {content}")

    def _sign(self, text: str) -> str:
        return hmac.new(self._key, text.encode(errors="replace"), "sha256").hexdigest()


def matches(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode(errors="replace"))


def _peer(request: Request) -> str:
    return request.client.host if request.client else ""


def _host_name(host: str) -> str:
    """Without its port. Empty if it is no host."""
    bare_ipv6 = host.count(":") > 1 and "[" not in host
    try:
        return "" if "/" in host else urlsplit(f"//[{host}]" if bare_ipv6 else f"//{host}").hostname or ""
    except ValueError:
        return ""
