"""One call to a tracker's API. It is never repeated here, and each failure says whether it may have had an effect."""

import base64
import os
import re
import time
from dataclasses import dataclass
from functools import cached_property
from ssl import SSLContext
from typing import TypeVar

import httpx
import msgspec

from agent_dlc.adapters.trackers.base import TrackerError
from agent_dlc.render.blocks import clipped

T = TypeVar("T")

_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, httpx.InvalidURL)


@dataclass(frozen=True)
class Api:
    service: str
    url: str
    token_env: str
    timeout: float
    headers: dict[str, str]
    user: str | None = None
    """With it the token is a password, and without it a bearer token."""

    def call(self, method: str, path: str, body: object = None) -> httpx.Response:
        token = os.environ.get(self.token_env, "").strip()
        if not re.fullmatch(r"[!-~]+", token):
            raise TrackerError(f"{self.service} needs a token in the variable {self.token_env}", refused=True)
        secret = base64.b64encode(f"{self.user}:{token}".encode()).decode() if self.user else token
        scheme = "Basic" if self.user else "Bearer"
        headers = {**self.headers, "User-Agent": "agent-dlc", "Authorization": f"{scheme} {secret}"}
        try:
            reply = httpx.request(
                method, self.url + path, json=body, headers=headers, timeout=self.timeout, verify=self._certificates
            )
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            said = f"no reply from {self.service} at {self.url} ({type(error).__name__})"
            raise TrackerError(said, refused=isinstance(error, _NEVER_SENT)) from None
        if reply.is_success:
            return reply
        status = reply.status_code
        detail = clipped(reply.text.replace(secret, "***").replace(token, "***"), 300)
        if 300 <= status < 400:  # To follow it would hand over the token, or turn a POST into a GET.
            detail = "it has moved; correct `tracker` in dlc.yaml"
        raise TrackerError(
            f"{self.service} answered {status} to {method} {path.partition('?')[0]}: {detail}",
            refused=status < 500 and status != 408,
            isolated=status in (400, 404, 410, 413, 422),
            wait=_wait(reply),
        )

    def read(self, reply: httpx.Response, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(reply.content, type=shape)
        except ValueError:
            raise TrackerError(f"the reply from {self.url} is not one of {self.service}'s API") from None

    @cached_property
    def _certificates(self) -> SSLContext:
        return httpx.create_ssl_context()


def _wait(reply: httpx.Response) -> float | None:
    """None unless it is a rate limit."""
    if reply.status_code not in (403, 429):
        return None
    after, reset = reply.headers.get("retry-after", ""), reply.headers.get("x-ratelimit-reset", "")
    if after.isdecimal():
        return float(after)
    if reply.headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(float(reset) - time.time(), 1)
    return 60 if reply.status_code == 429 or "rate limit" in reply.text.lower() else None
