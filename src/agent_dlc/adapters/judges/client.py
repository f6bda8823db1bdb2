"""What calls to a remote judge share: a concurrency limit, back-off, a spending cap and a cache."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential_jitter

from agent_dlc.checks.base import CannotTell
from agent_dlc.config.evaluate import Price, cost_of
from agent_dlc.config.services import JudgeSettings
from agent_dlc.runtime.atomic import atomic_write
from agent_dlc.runtime.hashing import content_hash
from agent_dlc.traces import Usage

T = TypeVar("T")

_LONGEST_WAIT = 60
_MAX_FAILURES = 5
"""After this many calls in a row have used up their attempts, calls are not retried until one succeeds."""
_BACK_OFF = wait_exponential_jitter(max=_LONGEST_WAIT)


class Busy(CannotTell):
    """A temporary failure, which is worth retrying."""

    def __init__(self, message: str, retry_after: str = "") -> None:
        super().__init__(message)
        self.wait = int(retry_after) if retry_after.isdecimal() else None


class Rejected(CannotTell):
    """The service found fault with the request."""


class RateLimitedClient:
    def __init__(self, name: str, settings: JudgeSettings, prices: Mapping[str, Price]) -> None:
        self.timeout, self.spent = settings.timeout, 0.0
        self._name, self._settings, self._prices = name, settings, prices
        self._slots, self._lock = threading.Semaphore(settings.concurrency), threading.Lock()
        self._failures_in_a_row = 0
        self._thread = threading.local()

    def call(self, model: str, send: Callable[[], T]) -> T:
        """`send` makes one attempt, and calls `charge`."""
        attempts = stop_after_attempt(self._settings.attempts if self._failures_in_a_row < _MAX_FAILURES else 1)
        retrying = Retrying(retry=retry_if_exception_type(Busy), stop=attempts, wait=_wait, reraise=True)
        with self._slots:
            self._check_cap(model)
            try:
                reply = retrying(send)
            except Busy:
                self._failures_in_a_row += 1
                raise
        self._failures_in_a_row = 0
        return reply

    def charge(self, model: str, tokens_in: int, tokens_out: int) -> None:
        cost = cost_of(Usage(tokens_in, tokens_out, model=model), self._prices)
        self._thread.cost = None if cost is None else cost + (self.take_thread_cost() or 0)
        with self._lock:
            self.spent += cost or 0

    def take_thread_cost(self) -> float | None:
        """What this thread's calls have cost since it last asked. None if the model has no price."""
        cost: float | None = vars(self._thread).pop("cost", 0.0)
        return cost

    @property
    def at_cap(self) -> bool:
        return self._settings.max_cost is not None and self.spent >= self._settings.max_cost

    def _check_cap(self, model: str) -> None:
        if (cap := self._settings.max_cost) is None:
            return
        if cost_of(Usage(0, 0, model=model), self._prices) is None:
            raise CannotTell(f"the judge {self._name!r} has a max_cost, so `prices` in dlc.yaml must cover {model}")
        if self.at_cap:
            raise CannotTell(f"the judge {self._name!r} has reached its max_cost of {cap:g}")


def _wait(state: RetryCallState) -> float:
    busy = state.outcome.exception() if state.outcome else None
    return min(busy.wait, _LONGEST_WAIT) if isinstance(busy, Busy) and busy.wait is not None else _BACK_OFF(state)


# Replies that were paid for, one file each. Only a usable reply is kept.

Reply = TypeVar("Reply", bound=BaseModel)


class Cache:
    def __init__(self, folder: Callable[[], Path] | None) -> None:
        """`folder` is called when it is first needed. With none, every question is asked anew."""
        self._folder = folder
        self._locks: dict[str, threading.Lock] = {}
        self._failed: dict[str, str] = {}

    def reply(
        self,
        question: object,
        kind: type[Reply],
        ask: Callable[[], Reply],
        usable: Callable[[Reply], bool] | None = None,
    ) -> Reply:
        if self._folder is None:
            return ask()
        key = content_hash(question)
        path = self._folder() / f"{key}.json"
        # Threads that ask the same question at once wait for the first, and share its reply or failure.
        with self._locks.setdefault(key, threading.Lock()):
            if key in self._failed:
                raise CannotTell(self._failed[key])
            with suppress(OSError, ValidationError):
                return kind.model_validate_json(path.read_bytes())
            try:
                reply = ask()
            except CannotTell as failure:
                self._failed[key] = str(failure)
                raise
            if usable and not usable(reply):
                return reply
            # A full disk must not lose a verdict.
            with suppress(OSError):
                path.parent.mkdir(exist_ok=True)
                with atomic_write(path) as file:
                    file.write(reply.model_dump_json(by_alias=True).encode())
            return reply
