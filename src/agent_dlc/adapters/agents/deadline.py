"""Deadlines on users' code, which may never return."""

import asyncio
import concurrent.futures.thread
import contextvars
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from agent_dlc.adapters.agents.base import AgentFault
from agent_dlc.errors import ServiceError

T = TypeVar("T")

_GRACE = 1.0
"""Seconds that a cancelled task has to end."""


def timed_out(seconds: float) -> AgentFault:
    return AgentFault("timeout", f"no answer within {seconds:g} s")


def within(seconds: float, work: Callable[[], T]) -> T:
    """Late work is abandoned, on a daemon thread so that the process can still exit."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    if not wait([future], seconds).done:
        raise timed_out(seconds)
    return future.result()


def disown_workers() -> None:
    """At exit Python waits for every thread pool, even one that abandoned work started. No public call stops that."""
    workers: Any = concurrent.futures.thread._threads_queues
    for worker in list(workers):
        if worker.daemon:
            workers.pop(worker, None)


class SharedLoop:
    """One event loop for all runs, as an agent's async clients belong to the loop that first used them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None

    def run(self, work: Awaitable[T], seconds: float, late: AgentFault) -> T:
        loop, ended = self._running(), Future[T]()
        tasks: list[asyncio.Task[Any] | None] = []

        async def guarded() -> None:
            tasks.append(asyncio.current_task())
            try:
                ended.set_result(await work)
            except BaseException as error:  # SystemExit would otherwise stop the loop for everyone
                ended.set_exception(error)

        handle = asyncio.run_coroutine_threadsafe(guarded(), loop)
        if wait([ended], seconds).done:
            return ended.result()
        handle.cancel()
        if not wait([ended], _GRACE).done and (blocker := asyncio.current_task(loop)):
            with self._lock:
                self._loop = None if self._loop is loop else self._loop
            if blocker not in tasks:
                raise ServiceError("a blocking call in the agent's async code held up the loop that all runs share")
        raise late

    def close(self) -> None:
        if loop := self._loop:
            loop.call_soon_threadsafe(loop.stop)

    def _running(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if not self._loop:
                self._loop = asyncio.new_event_loop()
                # The default pool is small, so a few hung tools would starve every other run.
                self._loop.set_default_executor(ThreadPoolExecutor(1024))
                threading.Thread(target=self._loop.run_forever, daemon=True).start()
            return self._loop
