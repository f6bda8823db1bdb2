"""A compiled LangGraph graph whose state has `messages`. Each run has a copy, and the user's graph is not changed."""

import asyncio
import copy
import inspect
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from typing import Any

import msgspec
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, convert_to_messages
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.pregel._read import ChannelRead
from langgraph.types import Command

from agent_dlc.adapters.agents.base import Call, Conversation, Reply
from agent_dlc.adapters.agents.history import as_text, exchanges, refusal
from agent_dlc.adapters.agents.replay import Replay, ToolError
from agent_dlc.errors import InputError, ServiceError
from agent_dlc.traces import Step, Usage
from agent_dlc.traces.calls import decline, issued, settle
from agent_dlc.traces.values import parsed

Intercept = Callable[[Any, Any], Any]
"""From a ToolNode and its request to the message that stands in for the call, or None to let it run."""

_YES = re.compile(r"(?i)\W*(yes|approved?|ok|okay)\W*")


def replaces_tools(graph: Any) -> bool:
    """Only for what `create_agent` builds without middleware or provider tools. Any other node may act by itself."""

    def is_known(node: Any) -> bool:
        if type(node) is ToolNode:
            return not (node._wrap_tool_call or node._awrap_tool_call)
        if getattr(getattr(node, "func", None), "__module__", None) != "langchain.agents.factory":
            return False
        held = inspect.getclosurevars(node.func).nonlocals
        # A tool given as a dictionary runs at the model's provider.
        at_provider = any(isinstance(tool, dict) for tool in held.get("default_tools", [{}]))
        return not (at_provider or held.get("wrap_model_call_handler", True) or hasattr(held.get("model"), "bound"))

    return all(map(is_known, _nodes(graph)))


def guarded(graph: Any, guard: Any) -> Any:
    if not any(isinstance(node, ToolNode) for node in _nodes(graph)):
        raise InputError("the graph has no ToolNode to guard. Call `Guard.check` where it runs its tools")

    def refuse(node: Any, request: Any) -> Any:
        state, call, key = request.state, request.tool_call, node._messages_key
        # A `Send` may give the node one call alone, without the rest of its message or what came before.
        steps, calls = _steps(_in_graph(request.runtime.config, key))
        if call["id"] not in calls:
            held = state if isinstance(state, list) else state[key] if isinstance(state, dict) else getattr(state, key)
            steps, calls = _steps(convert_to_messages(held))
        user = request.runtime.config.get("configurable", {}).get("user")
        reason = refusal(guard, steps, calls.get(call["id"]), call["name"], call["args"], user)
        return reason and _result(call, reason, failed=True)

    return _intercepted(graph, refuse)


class Run(Conversation):
    def __init__(self, graph: Any) -> None:
        if "messages" not in graph.channels:
            raise ServiceError("the graph's state has no `messages`. Name a function of (text, context) that calls it")
        # Test runs stay out of the team's own checkpointer, and no trial is answered from a cache.
        saver = graph.checkpointer and InMemorySaver(serde=getattr(graph.checkpointer, "serde", None))
        self._graph = graph.copy({"checkpointer": saver or None, "cache": None})
        self._is_sync = any(_is_sync_only(one) for node in _nodes(graph) for one in _middleware(node))
        self._is_remote = any(type(node).__name__ == "RemoteGraph" for node in _nodes(graph))
        self._turn: _Turn | None = None

    async def answer(self, call: Call) -> Reply:
        replay: Any = call.context.get("replay")
        last = self._turn
        replaying = replay is not None and replay["calls"] is not None
        if replaying and not last:
            self._graph = _intercepted(self._graph, _replayed(replay))
        history = call.context.get("history") or []
        earlier = last.messages if last else _messages(history)
        first = max((step.get("message") or 0 for step in history), default=0) + 1
        turn = self._turn = _Turn(first, earlier, last, replaying)
        remembers = last and self._graph.checkpointer
        given: Any = {"messages": [*([] if remembers else earlier), HumanMessage(call.text)]}
        if last and remembers and last.interrupts:
            given = Command(resume={one.id: _resumed(one.value, call.text) for one in last.interrupts})
        known = {"thread_id": call.session, "user": call.context.get("user"), "replay": replay}
        config = {"configurable": known, "callbacks": [turn]}
        try:
            await self._stream(given, config, turn)
        finally:
            if turn.unreplayable:
                raise ServiceError(f"{turn.unreplayable} is not called by a ToolNode of the graph, so has no replay")
        return turn.reply(hidden=self._is_remote)

    def so_far(self) -> list[Step]:
        return self._turn.steps() if self._turn else []

    async def _stream(self, given: Any, config: Any, turn: "_Turn") -> None:
        options = {"stream_mode": "values", "subgraphs": True}

        def stream() -> None:
            for part in self._graph.stream(given, config, **options):
                turn.read(*part)

        if self._is_sync:
            await asyncio.to_thread(stream)
        else:
            async for part in self._graph.astream(given, config, **options):
                turn.read(*part)


class _Turn(BaseCallbackHandler):  # type: ignore[misc]
    """Callbacks show each model and tool call in order, at any depth. The state shows which words reached the user."""

    raise_error = run_inline = True

    def __init__(self, first: int, earlier: list[Any], last: "_Turn | None", replaying: bool) -> None:
        self.messages = earlier
        self.interrupts: list[Any] = []
        self.paused: dict[str, Step] = {}
        self.unreplayable: str | None = None
        self._replaying, self._numbers, self._lock = replaying, count(first), threading.RLock()
        paused = last.paused if last else {}
        self._calls: dict[str, Step] = {key: issued(call.name, call.args) for key, call in paused.items()}
        self._earlier_calls: set[str] = {*last._earlier_calls, *last._calls} if last else set()
        self._earlier_calls |= {one.tool_call_id for one in earlier if isinstance(one, ToolMessage)}
        self._steps = list(self._calls.values())
        self._kept: set[int] = set()
        """A model's reply counts only if it reaches the state or is acted on. A router's, for one, does neither."""
        self._replies: dict[Any, list[Step]] = {}
        self._old: set[Any] | None = None
        self._running: dict[Any, Step] = {}
        self._usages: list[Usage] = []
        self._structured: Any = None
        self._hidden = False

    def on_llm_end(self, response: Any, **_: Any) -> None:
        message = getattr(response.generations[0][0], "message", None)
        with self._lock:
            self._usages.append(_usage(message))
            if isinstance(message, AIMessage):
                self._add(message.id, message)

    def on_tool_start(self, serialized: Any, text: str, *, run_id: Any, inputs: Any = None, **more: Any) -> None:
        name, args = serialized["name"], text if inputs is None else inputs
        if self._replaying:
            self.unreplayable = name
            raise ToolError(f"{name} may not run in a replay")
        with self._lock:
            call = issued(name, args)
            key = more.get("tool_call_id")
            asked = [self._calls[key]] if key in self._calls else [s for s in self._steps if s.args == call.args]
            if found := next((s for s in asked if s.name == name and s.unconfirmed and not s.started), None):
                found.args, call = call.args, found
            else:
                self._steps.append(call)
            call.started, self._running[run_id] = datetime.now(UTC), call
            self._kept.add(id(call))

    def on_tool_end(self, output: Any, *, run_id: Any, **_: Any) -> None:
        call = self._ended(run_id)
        if isinstance(output, Command):
            told = [one for one in _held(output.update) if isinstance(one, ToolMessage)]
            output = told[-1] if told else None
        if isinstance(output, ToolMessage):
            _settle(call, output)
        else:
            settle(call, _plain(output))

    def on_tool_error(self, error: BaseException, *, run_id: Any, **_: Any) -> None:
        call = self._ended(run_id)
        # A tool that pauses may have run in part, so it stays unconfirmed.
        if not isinstance(error, GraphInterrupt):
            settle(call, str(error), failed=not isinstance(error, ParentCommand))

    def read(self, namespace: tuple[str, ...], state: Any) -> None:
        messages = _held(state)
        keyed = {message.id or (namespace, at): message for at, message in enumerate(messages)}
        with self._lock:
            if self._old is None:
                self._old = set(keyed)
            for key, message in keyed.items():
                if key in self._old:
                    continue
                if isinstance(message, AIMessage) and not namespace:
                    self._show(key, message)
                elif isinstance(message, ToolMessage):
                    self._old.add(key)
                    self._answered(message)
            if not namespace and isinstance(state, dict):
                self.messages = messages or self.messages
                self.interrupts += state.get("__interrupt__", ())
                self._structured = state.get("structured_response", self._structured)

    def steps(self) -> list[Step]:
        with self._lock:
            return [copy.copy(s) for s in self._steps if id(s) in self._kept and (s.kind == "tool" or s.text)]

    def reply(self, *, hidden: bool) -> Reply:
        if self.interrupts:
            self.paused = {key: call for key, call in self._calls.items() if call.unconfirmed}
            for call in self.paused.values():
                if not call.started:
                    decline(call)
        steps = self.steps() + [Step("assistant", as_text(_plain(one.value))) for one in self.interrupts]
        if self._structured is not None and not (steps and steps[-1].kind == "assistant"):
            steps.append(Step("assistant", as_text(_plain(self._structured))))
        return Reply(steps, ["tools"]) if hidden or self._hidden else Reply(steps, usage=Usage.total(self._usages))

    def _add(self, key: Any, message: Any) -> list[Step]:
        steps, calls = _said(message, next(self._numbers))
        self._replies[key] = steps
        self._steps += steps
        self._calls |= calls
        # The provider ran these, and reports them in a form of its own.
        self._hidden |= any(block["type"].startswith("server_tool") for block in message.content_blocks)
        return steps

    def _show(self, key: Any, message: Any) -> None:
        if key not in self._replies:
            # A node may have rebuilt the model's message, whose calls we then have already.
            asked = [self._calls.get(call["id"]) for call in message.tool_calls]
            known = [call for call in asked if call and not self._is_shown(call)]
            if asked and len(known) == len(asked):
                words = next(steps[0] for steps in self._replies.values() if any(s is known[0] for s in steps))
                self._replies[key] = [words, *known]
            else:
                self._add(key, message)
        self._replies[key][0].text = str(message.text)
        self._kept.update(map(id, self._replies[key]))

    def _is_shown(self, call: Step) -> bool:
        words = [steps[0] for steps in self._replies.values() if any(step is call for step in steps)]
        return not words or id(words[0]) in self._kept

    def _answered(self, message: Any) -> None:
        call = self._calls.get(message.tool_call_id)
        # The result of a call that we never saw, as from a sub-agent that does not share our callbacks.
        self._hidden |= not call and message.tool_call_id not in self._earlier_calls
        if not call or call.started or not call.unconfirmed:
            return
        if str(message.text).startswith("Returning structured response:"):  # How the model answers, and no tool.
            self._steps = [step for step in self._steps if step is not call]
        self._kept.add(id(_settle(call, message)))

    def _ended(self, run_id: Any) -> Step:
        call = self._running.pop(run_id)
        call.ended = datetime.now(UTC)
        return call


def _held(state: Any) -> list[Any]:
    held = (state.get("messages") if isinstance(state, dict) else getattr(state, "messages", None)) or []
    # A sub-agent may keep anything under that name.
    with suppress(ValueError, NotImplementedError):
        return list(convert_to_messages(held if isinstance(held, list) else [held]))
    return []


def _in_graph(config: Any, key: str) -> list[Any]:
    """The messages in the graph's own state. A node's input may have a key that the state lacks."""
    with suppress(KeyError):
        return _held({"messages": ChannelRead.do_read(config, select=key)})
    return []


def _plain(value: Any) -> Any:
    def plain(one: Any) -> Any:
        return one.model_dump(mode="json") if hasattr(one, "model_dump") else str(one)

    return msgspec.to_builtins(value, enc_hook=plain)


def _said(message: Any, number: int) -> tuple[list[Step], dict[str, Step]]:
    """Its text, which may be empty, then its calls; and the calls by id."""
    asked = [*message.tool_calls, *(call for call in message.invalid_tool_calls if call["name"])]
    calls = [msgspec.structs.replace(issued(call["name"], call["args"]), message=number) for call in asked]
    by_id = {call["id"]: step for call, step in zip(asked, calls, strict=True)}
    return [Step("assistant", str(message.text), message=number), *calls], by_id


def _settle(call: Step, message: Any) -> Step:
    # `success` is only the default, which a node that catches an error often leaves.
    return settle(call, str(message.text) or _plain(message.content), failed=message.status == "error" or None)


def _steps(messages: list[Any]) -> tuple[list[Step], dict[str, Step]]:
    steps: list[Step] = []
    calls: dict[str, Step] = {}
    for number, message in enumerate(messages):
        if isinstance(message, HumanMessage):
            steps.append(Step("user", str(message.text)))
        elif isinstance(message, AIMessage):
            said, asked = _said(message, number)
            steps += said if said[0].text else said[1:]
            calls |= asked
        elif isinstance(message, ToolMessage) and message.tool_call_id in calls:
            _settle(calls[message.tool_call_id], message)
    return steps, calls


def _usage(message: Any) -> Usage:
    if not (used := getattr(message, "usage_metadata", None)):
        return Usage()
    cached, about = used.get("input_token_details", {}), message.response_metadata
    counts = used["input_tokens"], used["output_tokens"], cached.get("cache_read"), cached.get("cache_creation")
    return Usage.of_call(*counts, model=about.get("model_name") or about.get("model"))


def _messages(history: list[Any]) -> list[Any]:
    messages = []
    for one in exchanges(history):
        if one.role == "user":
            messages.append(HumanMessage(one.text))
            continue
        calls = [{"id": call.id, "name": call.name, "args": call.args} for call in one.calls]
        messages.append(AIMessage(one.text, tool_calls=calls))
        messages += [_result(call, was.result, failed=was.failed) for call, was in zip(calls, one.calls, strict=True)]
    return messages


def _result(call: Any, text: str, *, failed: bool) -> Any:
    return ToolMessage(text, name=call["name"], tool_call_id=call["id"], status="error" if failed else "success")


def _resumed(asked: Any, text: str) -> Any:
    """The user's words, or the decisions that LangChain's human-in-the-loop middleware expects."""
    if not (isinstance(asked, dict) and "action_requests" in asked):
        return text
    if isinstance(written := parsed(text), dict):
        return written
    return {"decisions": [{"type": "approve" if _YES.fullmatch(text) else "reject"} for _ in asked["action_requests"]]}


def _replayed(replay: Replay) -> Intercept:
    def serve(node: Any, request: Any) -> Any:
        call = request.tool_call
        try:
            return _result(call, as_text(replay.call(call["name"], call["args"])), failed=False)
        except ToolError as error:
            return _result(call, str(error), failed=True)

    return serve


def _nodes(graph: Any) -> Iterator[Any]:
    for name, node in graph.nodes.items():
        if isinstance(node.bound, Pregel):
            yield from _nodes(node.bound)
        elif name != "__start__":
            yield node.bound


def _intercepted(graph: Any, intercept: Intercept) -> Any:
    nodes = dict(graph.nodes)
    for name, node in nodes.items():
        if isinstance(node.bound, Pregel):
            inner = _intercepted(node.bound, intercept)
            nodes[name] = node.copy({"bound": inner, "subgraphs": [inner]})
        elif isinstance(node.bound, ToolNode):
            nodes[name] = node.copy({"bound": _tool_node(node.bound, intercept)})
    return graph.copy({"nodes": nodes})


def _tool_node(original: Any, intercept: Intercept) -> Any:
    """A built graph takes no more middleware. This goes inside any that it has, so sees the call as it would run."""
    node = copy.copy(original)
    node.func, node.afunc = node._func, node._afunc
    # Earlier ones first, so that a guard can refuse a call that a replay would answer.
    node.intercepts = [*getattr(original, "intercepts", ()), intercept]
    run, arun = type(node)._execute_tool_sync, type(node)._execute_tool_async

    def stand_in(request: Any) -> Any:
        return next((message for one in node.intercepts if (message := one(node, request))), None)

    async def execute(request: Any, *rest: Any) -> Any:
        return stand_in(request) or await arun(node, request, *rest)

    node._execute_tool_sync = lambda request, *rest: stand_in(request) or run(node, request, *rest)
    node._execute_tool_async = execute
    return node


def _middleware(node: Any) -> Iterator[Any]:
    """The middleware that `create_agent` put around a node's calls, which only its closures still hold."""
    waiting, seen = [getattr(node, name, None) for name in ("func", "_wrap_tool_call")], set()
    while waiting:
        if id(one := waiting.pop()) in seen:
            continue
        seen.add(id(one))
        if inspect.ismethod(one):
            if hasattr(one.__self__, "awrap_model_call"):
                yield one.__self__
        elif inspect.isfunction(one):
            for cell in one.__closure__ or ():
                with suppress(ValueError):  # An empty cell.
                    waiting.append(cell.cell_contents)
        elif isinstance(one, list | tuple):
            waiting += one


def _is_sync_only(middleware: Any) -> bool:
    """Such middleware fails in an async run. All other sync code works there."""

    def has(method: str) -> bool:
        return not getattr(type(middleware), method).__qualname__.startswith("AgentMiddleware.")

    return any(has(method) and not has(f"a{method}") for method in ("wrap_model_call", "wrap_tool_call"))
