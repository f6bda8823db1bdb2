"""Calls a user's function in a process of its own, since only a process can be stopped whatever it is doing."""

import contextlib
import inspect
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import msgspec
import psutil

from agent_dlc.files.code import load_function, sources_hash
from agent_dlc.runtime.limits import CHECK_BYTES, CHECK_SECONDS

NO_EXAMPLE = ...
"""In place of the example, for a function that may take the session alone."""

_START_SECONDS = 120
_POLL_MILLISECONDS = 20
_STOPS_BEFORE_PAUSE = 5
_PAUSE_SECONDS = 600
_MAIN = "import sys; sys.path[:] = sys.argv[2:]; from agent_dlc.files.isolation import serve; serve(int(sys.argv[1]))"


class NoResult(Exception):
    """The function raised, passed a limit or ended its process. The message says which."""


class _Stopped(Exception):
    """The process cannot be used again."""


@dataclass
class IsolatedCheck:
    """A Python check's function. Its processes are kept between calls, one for each thread that calls at once."""

    target: str
    folder: Path
    code: str
    _idle: list["_Process"] = field(default_factory=list, compare=False)
    _stops: int = field(default=0, compare=False)
    """Consecutive calls that were stopped."""
    _skips: int = field(default=0, compare=False)
    _pause_ends: float = field(default=0, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return IsolatedCheck, (self.target, self.folder, self.code)

    def __call__(self, session: bytes, example: object, args: dict[str, Any]) -> object:
        if self._skips > 0 and time.monotonic() < self._pause_ends:
            self._skips -= 1
            raise NoResult(f"{self.target} was not called: it had to be stopped {self._stops} times in a row")
        seconds, memory, process = CHECK_SECONDS.value, CHECK_BYTES.value, None
        try:
            process = self._process()
            returned, result = process.ask((session, example, args, seconds), seconds, memory)
            # Memory that leaks a little on each call is freed before it costs a verdict.
            if process.growth() > memory // 2:
                process.stop()
            else:
                self._idle.append(process)
        except BaseException as problem:
            if process:
                process.stop()
            if not isinstance(problem, _Stopped):
                raise
            self._stops += 1
            if self._stops >= _STOPS_BEFORE_PAUSE:  # Ever fewer tries: about ten in 100,000 sessions.
                self._skips = 8 ** (self._stops - _STOPS_BEFORE_PAUSE + 1)
                self._pause_ends = time.monotonic() + _PAUSE_SECONDS
            raise NoResult(f"{self.target} {problem}") from None
        self._stops = self._skips = 0
        if not returned:
            raise NoResult(result)
        return result

    def _process(self) -> "_Process":
        with contextlib.suppress(IndexError):
            while not (process := self._idle.pop()).is_usable():
                pass
            return process
        return _Process(self)


class _Process:
    def __init__(self, check: IsolatedCheck) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-u", "-c", _MAIN, str(theirs.fileno()), *map(str, sys.path)]
            self._child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=2, pass_fds=[theirs.fileno()], start_new_session=True
            )
        self._pipe, self._owner = Connection(ours.detach()), os.getpid()
        self.stop = weakref.finalize(self, _kill, self._child, self._pipe, self._owner)
        self._usage, self._baseline = psutil.Process(self._child.pid), 0
        self._replies = select.poll()
        self._replies.register(self._pipe, select.POLLIN)
        try:
            problem = self.ask((check.target, check.folder, check.code), _START_SECONDS, sys.maxsize)
        except _Stopped:
            problem = "its process ended or hung"
        if problem:
            self.stop()
            raise _Stopped(f"could not be loaded: {problem}")
        self._baseline = self.growth()

    def is_usable(self) -> bool:
        return self._owner == os.getpid() and self._child.poll() is None

    def growth(self) -> int:
        """Bytes of memory taken since the function was loaded."""
        try:
            return int(self._usage.memory_info().rss) - self._baseline
        except psutil.NoSuchProcess:
            return 0

    def ask(self, request: object, seconds: int, memory: int) -> Any:
        deadline = time.monotonic() + seconds
        try:
            self._pipe.send(request)
            while not self._replies.poll(_POLL_MILLISECONDS):
                if self.growth() > memory:
                    raise _Stopped(f"went {CHECK_BYTES.refusal}")
                if time.monotonic() > deadline:
                    raise _Stopped(f"ran {CHECK_SECONDS.refusal}")
            return self._pipe.recv()
        except (EOFError, OSError):
            self.stop()
            raise _Stopped(f"ended its process (exit code {self._child.returncode})") from None


def _kill(child: "subprocess.Popen[bytes]", pipe: Connection, owner: int) -> None:
    if owner == os.getpid():  # Not in a fork of the owner.
        if child.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
        child.wait()
    pipe.close()


def serve(descriptor: int) -> None:
    """The child's side: loads the function, then answers calls until the parent closes the pipe."""
    os.set_inheritable(descriptor, False)
    pipe = Connection(descriptor)
    with contextlib.suppress(EOFError, OSError):
        target, folder, code = pipe.recv()
        try:
            function = load_function(target, folder)
            pipe.send(None if sources_hash(target, folder) == code else "it was edited after the standard was read")
        except Exception as error:
            pipe.send(str(error))
        while True:
            session, example, args, seconds = pipe.recv()
            signal.alarm(min(seconds + 30, 2**30))  # Ends a call that hangs after the parent was killed.
            try:
                reply = _pickled(function(_plain(session), *_second_argument(function, example), **args))
            except SystemExit:
                reply = pickle.dumps((False, f"{target} tried to exit"))
            except BaseException as crash:
                name = type(crash).__name__
                reason = str(crash) if name == "CannotTell" else f"the scorer crashed: {name}: {crash}"
                reply = pickle.dumps((False, reason))
            signal.alarm(0)
            pipe.send_bytes(reply)
    os._exit(0)  # Without waiting for threads that the function left.


def _second_argument(function: Callable[..., Any], example: object) -> list[object]:
    if example is not NO_EXAMPLE:
        return [example]
    return [None] if "example" in inspect.signature(function).parameters else []


def _plain(session: bytes) -> dict[str, Any]:
    plain: dict[str, Any] = msgspec.json.decode(session)
    for step in plain["steps"]:
        if step["kind"] == "tool":
            step.setdefault("status", "ok")
    return plain


def _pickled(returned: object) -> bytes:
    try:
        return pickle.dumps((True, returned))
    except (pickle.PicklingError, TypeError, AttributeError):
        return pickle.dumps((True, repr(returned)))
