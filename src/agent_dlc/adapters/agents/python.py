"""An agent in this process: a function, sync or async, or a Strands agent."""

import inspect
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from opentelemetry import context as otel_context
from opentelemetry.baggage import set_baggage
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from agent_dlc.adapters.agents import strands
from agent_dlc.adapters.agents.base import Adapter, AgentFault, Call, Reply
from agent_dlc.adapters.agents.deadline import SharedLoop, disown_workers, timed_out, within
from agent_dlc.errors import InputError, ServiceError

_NOT_THE_AGENTS = ("NoCredentialsError", "NoRegionError", "TokenRetrievalError", "ModelThrottledException")
"""What boto3 and Strands raise when the model is out of reach. Tools may have run, so the turn is not retried."""


def python_agent(name: str, target: Callable[..., Any], timeout: float) -> Adapter:
    if strands.is_agent(target):
        return _SharedObject(strands.Shared(name, target), timeout)
    if _is_function(target):
        return _Function(lambda call: target(call.text, call.context), timeout)
    if _takes(target, 0):
        return _Factory(strands.Made(name, target), timeout)
    raise InputError(f"{name} must take (text, context), be a Strands Agent, or take nothing and return one")


def is_strands(target: Callable[..., Any]) -> bool:
    """An Agent, or a factory. One that returns anything else is refused before it is asked a question."""
    return strands.is_agent(target) or (not _is_function(target) and _takes(target, 0))


def _is_function(target: Callable[..., Any]) -> bool:
    return _takes(target, 2) and not strands.is_factory(target)


def _takes(function: Callable[..., Any], arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*range(arguments))
    except (TypeError, ValueError):
        return False
    return True


class _Function(Adapter):
    def __init__(self, function: Callable[[Call], Any], timeout: float) -> None:
        self._function, self._timeout = function, timeout
        self._loop = SharedLoop()

    def invoke(self, call: Call) -> Reply:
        deadline = time.monotonic() + self._timeout
        with _in_trace(call), _crashes():
            returned = within(self._timeout, lambda: self._function(call))
            if inspect.isawaitable(returned):
                returned = self._loop.run(returned, deadline - time.monotonic(), timed_out(self._timeout))
        return Reply.of(returned)

    def close(self) -> None:
        self._loop.close()
        disown_workers()


class _Factory(_Function):
    def __init__(self, agents: strands.Made, timeout: float) -> None:
        super().__init__(agents.answer, timeout)
        self._agents = agents

    def end(self, session: str) -> None:
        self._agents.forget(session)


class _SharedObject(_Function):
    def __init__(self, agent: strands.Shared, timeout: float) -> None:
        super().__init__(agent.answer, timeout)
        self._agent = agent

    def invoke(self, call: Call) -> Reply:
        # Waiting for the object is not the agent's time, so it is outside the timeout and the run's seconds.
        with self._agent.turn:
            began = time.monotonic()
            reply = super().invoke(call)
            reply.seconds = time.monotonic() - began
            return reply

    def end(self, session: str) -> None:
        self._agent.forget(session)


@contextmanager
def _in_trace(call: Call) -> Iterator[None]:
    parent = TraceContextTextMapPropagator().extract(call.carrier)
    token = otel_context.attach(set_baggage("session.id", call.session, parent))
    try:
        yield
    finally:
        otel_context.detach(token)


@contextmanager
def _crashes() -> Iterator[None]:
    try:
        yield
    except (AgentFault, ServiceError, KeyboardInterrupt):
        raise
    except BaseException as crash:
        message = f"{type(crash).__name__}: {crash}"
        if type(crash).__name__ in _NOT_THE_AGENTS:
            raise ServiceError(message) from crash
        raise AgentFault("crash", message) from crash
