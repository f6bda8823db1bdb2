"""An agent in this process: a function, sync or async, or a framework's agent."""

import inspect
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from opentelemetry import context as otel_context
from opentelemetry.baggage import set_baggage
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from agent_dlc.adapters.agents.base import Adapter, AgentFault, Call, Conversation, Reply
from agent_dlc.adapters.agents.deadline import SharedLoop, disown_workers, timed_out, within
from agent_dlc.adapters.agents.frameworks import KINDS, Framework, adapter_name, framework_of
from agent_dlc.errors import InputError, ServiceError

if TYPE_CHECKING:
    from agent_dlc.adapters.agents.strands import Shared

_NOT_THE_AGENTS = (
    *("NoCredentialsError", "NoRegionError", "TokenRetrievalError", "ModelThrottledException"),
    *("APIConnectionError", "RateLimitError"),
)
"""What models' clients raise when the model is out of reach. Tools may have run, so the turn is not retried."""


def python_agent(name: str, target: Any, timeout: float) -> Adapter:
    if adapter_name(target) == "strands":
        # The only one that keeps the conversation in the agent object.
        from agent_dlc.adapters.agents.strands import Shared

        return _SharedObject(Shared(name, target), timeout)
    if adapter_name(target):
        return _Conversations(name, lambda: target, timeout)
    if _is_factory(target):
        return _Conversations(name, target, timeout)
    if _takes(target, 2):
        return _Function(lambda call: target(call.text, call.context), timeout)
    raise InputError(f"{name} must take (text, context), be {KINDS}, or take nothing and return one")


def tools_replaced(name: str, target: Any, timeout: float) -> bool:
    """A factory is called to see what it makes, which is asked no question."""
    if not adapter_name(target) and _is_factory(target):
        with closing(SharedLoop()) as loop:
            try:
                target = _call(target, loop, timeout)
            except AgentFault as fault:
                raise ServiceError(f"{name} made no agent: {fault}") from None
        return _framework(name, target).replaces_tools(target)
    framework = framework_of(target)
    return bool(framework and framework.replaces_tools(target))


def _framework(name: str, made: Any) -> Framework:
    if framework := framework_of(made):
        return framework
    raise ServiceError(f"{name} returned {type(made).__name__}, not {KINDS}")


def _is_factory(target: Any) -> bool:
    """Tells `make(model=None, tools=None)` from `answer(text, context)` and from `answer(*args)`."""
    if not _takes(target, 0):
        return False
    parameters = inspect.signature(target).parameters.values()
    return not _takes(target, 2) or all(parameter.default is not parameter.empty for parameter in parameters)


def _call(function: Callable[[], Any], loop: SharedLoop, timeout: float) -> Any:
    deadline = time.monotonic() + timeout
    with _crashes():
        returned = within(timeout, function)
        if inspect.isawaitable(returned):
            return loop.run(returned, deadline - time.monotonic(), timed_out(timeout))
        return returned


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
        with _in_trace(call):
            returned = _call(lambda: self._function(call), self._loop, self._timeout)
        return returned if isinstance(returned, Reply) else Reply.of(returned)

    def close(self) -> None:
        self._loop.close()
        disown_workers()


class _Conversations(_Function):
    takes_history = True

    def __init__(self, name: str, make: Callable[[], Any], timeout: float) -> None:
        super().__init__(self._answer, timeout)
        self._name, self._make = name, make
        self._runs: dict[str, Conversation] = {}

    def invoke(self, call: Call) -> Reply:
        try:
            return super().invoke(call)
        except AgentFault as fault:
            if not fault.steps and call.session in self._runs:
                fault.steps = self._runs[call.session].so_far()
            raise

    def end(self, session: str) -> None:
        self._runs.pop(session, None)

    def _answer(self, call: Call) -> Any:
        # A factory may block, so it runs here and not on the loop.
        return self._converse(call, None if call.session in self._runs else self._make())

    async def _converse(self, call: Call, made: Any) -> Reply | str:
        if call.session not in self._runs:
            agent = await made if inspect.isawaitable(made) else made
            self._runs[call.session] = _framework(self._name, agent).Run(agent)
        return await self._runs[call.session].answer(call)


class _SharedObject(_Function):
    takes_history = True

    def __init__(self, agent: "Shared", timeout: float) -> None:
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
