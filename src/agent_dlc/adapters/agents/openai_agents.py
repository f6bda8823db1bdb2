"""An agent of the OpenAI Agents SDK: its runs, its replayed tools and its guard."""

import asyncio
import copy
import inspect
import logging
import re
import weakref
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

import agents
from agents.tracing import get_trace_provider
from agents.tracing.processors import default_processor
from msgspec.structs import replace

from agent_dlc.adapters.agents.base import Call, Conversation, Reply
from agent_dlc.adapters.agents.history import as_text, exchanges
from agent_dlc.adapters.agents.replay import Replay, ToolError
from agent_dlc.adapters.agents.transcript import NOT_APPROVED, Transcript, uses
from agent_dlc.errors import ServiceError
from agent_dlc.traces import Step, Usage
from agent_dlc.traces.calls import says_declined
from agent_dlc.traces.values import arguments

log = logging.getLogger(__name__)

_NO_CALLS = ("reasoning", "compaction", "mcp_list_tools", "tool_search_call", "tool_search_output")
_NOT_RUN = ("Multiple handoffs detected",)
"""How the SDK starts the result of a call that it left out."""
_TIMED_OUT = re.compile(r"Tool '.+' timed out after ")
_UNKNOWN_PAST = "Tool execution was not approved: the run was resumed without its earlier steps. Make the call again."
_MOST_WAITING = 1000


class Run(Conversation):
    def __init__(self, agent: Any) -> None:
        self._agent = agent
        self._items: list[Any] | None = None
        self._turn = _Turn(Transcript())

    async def answer(self, call: Call) -> Reply:
        self._turn = _Turn(Transcript.after(call.context.get("history") or []))
        async with AsyncExitStack() as servers:
            await _connect(self._agent, servers)
            return await self._answer(call, self._turn)

    async def _answer(self, call: Call, turn: "_Turn") -> Reply:
        history, replay = call.context.get("history") or [], call.context.get("replay")
        if self._items is None:
            self._items = list(_items(history))
            if replay and replay["calls"] is not None:
                self._agent = _copied(self._agent, lambda tool: _replayed(tool, replay))
            else:
                self._agent = _copied(self._agent, lambda tool: _noting_failures(tool, lambda _: self._turn.transcript))
        # The SDK uploads traces to OpenAI unless it is told not to.
        uploads = default_processor() in get_trace_provider().get_processors()
        options = {"hooks": turn, "run_config": agents.RunConfig(tracing_disabled=uploads, group_id=call.session)}
        given = [*self._items, {"role": "user", "content": call.text}]
        result = await agents.Runner.run(self._agent, given, context=call.context.get("state"), **options)
        while result.interruptions:
            state = result.to_state()
            for held in result.interruptions:
                state.reject(held, rejection_message=NOT_APPROVED)
            result = await agents.Runner.run(self._agent, state, **options)
        turn.read_results(item.to_input_item() for item in result.new_items if item.type.endswith("output_item"))
        self._agent, self._items = result.last_agent, result.to_input_list(mode="normalized")
        return turn.transcript.reply(result.final_output, turn.usages)

    def so_far(self) -> list[Step]:
        return self._turn.transcript.steps


def replaces_tools(agent: Any) -> bool:
    return all(
        # A subclass or a stored prompt may bring tools that are not listed.
        one is not None
        and (type(one) is agents.Agent or getattr(one, "dlc_original", None) is agents.Agent)
        and not one.prompt
        and all(isinstance(tool, agents.FunctionTool) for tool in one.tools)
        for one in _reachable(agent)
    )


def guarded(agent: Any, guard: Any) -> Any:
    """A copy of the agent and of those that it hands off to."""
    runs = _Runs()

    def check(data: Any) -> Any:
        call = data.context
        steps = runs.showing(call)
        if steps is None:
            return agents.ToolGuardrailFunctionOutput.reject_content(_UNKNOWN_PAST)
        answer = guard.check(steps, call.tool_name, call.tool_arguments or {})
        if answer.allowed:
            return agents.ToolGuardrailFunctionOutput.allow()
        return agents.ToolGuardrailFunctionOutput.reject_content(answer.reason)

    def with_check(tool: Any) -> Any:
        own = tool.tool_input_guardrails or ()
        tool.tool_input_guardrails = [agents.ToolInputGuardrail(check, "agent-dlc"), *own]
        return _noting_failures(tool, runs.of)

    for one in filter(None, _reachable(agent)):
        for tool in one.tools:
            if not isinstance(tool, agents.FunctionTool) or _runs_agent(tool):
                log.warning("the guard does not see the calls that %s makes for %s", tool.name, one.name)
    return _copied(agent, with_check, lambda hooks: _Watcher(hooks, runs))


class _Turn(agents.RunHooks):
    """Steps are read as they happen, since a handoff may filter the history and a run may break off."""

    def __init__(self, transcript: Transcript) -> None:
        self.transcript = transcript
        self.usages: list[Usage] = []

    async def on_llm_start(self, context: Any, agent: Any, system_prompt: Any, input_items: list[Any]) -> None:
        self.read_results(input_items)

    async def on_llm_end(self, context: Any, agent: Any, response: Any) -> None:
        _read(self.transcript, response.to_input_items())
        used, model = response.usage, getattr(agent.model, "model", agent.model)
        cached = used.input_tokens_details.cached_tokens
        usage = Usage.of_call(used.input_tokens, used.output_tokens, cached)
        # The SDK counts zero where the provider reported nothing.
        self.usages.append(replace(usage, model=str(model) if model else None) if used.input_tokens else Usage())

    async def on_tool_start(self, context: Any, agent: Any, tool: Any) -> None:
        if not isinstance(tool, agents.FunctionTool) or _runs_agent(tool):
            self.transcript.hides_calls = True

    def read_results(self, items: Iterable[Any]) -> None:
        _read_results(self.transcript, items)


class _Runs:
    """The steps of a guarded agent's runs."""

    def __init__(self) -> None:
        self._running: dict[int, Transcript] = {}
        self._waiting: OrderedDict[tuple[str, str, str], Transcript | None] = OrderedDict()
        """By call, for a run that is resumed after an approval, with a new context. None if two runs made the call."""

    def of(self, context: Any) -> Transcript:
        # A tool is given a context of its own, which shares only the usage with its run's.
        if (key := id(context.usage)) not in self._running:
            self._running[key] = Transcript()
            weakref.finalize(context.usage, self._running.pop, key, None)
        return self._running[key]

    def responded(self, context: Any, items: list[Any]) -> None:
        _read(self.of(context), items)
        for item in items:
            if item.get("type") == "function_call":
                key = item["call_id"], item["name"], item["arguments"]
                self._waiting[key] = None if key in self._waiting else self.of(context)
        while len(self._waiting) > _MOST_WAITING:
            self._waiting.popitem(last=False)

    def showing(self, call: Any) -> list[Step] | None:
        earlier = self._waiting.pop((call.tool_call_id, call.tool_name, call.tool_arguments), None)
        steps = self.of(call).showing(call.tool_call_id)
        return earlier.showing(call.tool_call_id) if steps is None and earlier else steps


class _Watcher(agents.AgentHooks):
    """Keeps each run's steps for the guard, as a tool is not shown the history. The agent's own hooks still run."""

    def __init__(self, hooks: Any, runs: _Runs) -> None:
        self._hooks, self._runs = hooks or agents.AgentHooks(), runs
        for name in dir(agents.lifecycle.AgentHooksBase):
            if name.startswith("on_") and name not in vars(_Watcher):
                setattr(self, name, getattr(self._hooks, name))

    async def on_llm_start(self, context: Any, agent: Any, system_prompt: Any, input_items: list[Any]) -> None:
        transcript = self._runs.of(context)
        (_read_results if transcript.steps else _read)(transcript, input_items)
        await self._hooks.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: Any, agent: Any, response: Any) -> None:
        self._runs.responded(context, response.to_input_items())
        await self._hooks.on_llm_end(context, agent, response)


def _read(transcript: Transcript, items: Iterable[Any]) -> None:
    transcript.next_message()
    for item in items:
        kind = item.get("type", "message")
        if kind == "message":
            if item["role"] in ("user", "assistant"):
                transcript.say(item["role"], _text(item["content"]))
        elif kind == "function_call":
            transcript.issue(item["call_id"], item["name"], item["arguments"])
        elif kind == "function_call_output":
            _read_results(transcript, [item])
            transcript.next_message()
        elif kind not in _NO_CALLS:
            # A hosted or built-in tool. Its item says little about what it did.
            transcript.hides_calls = True
            if kind.endswith("_call"):
                name, args = item.get("name") or kind.removesuffix("_call"), item.get("arguments") or item.get("action")
                transcript.issue(item.get("id"), name, args or {})
                if item.get("status") in ("completed", "failed") and "call_id" not in item:
                    transcript.settle(item.get("id"), item.get("output"), failed=item["status"] == "failed")


def _read_results(transcript: Transcript, items: Iterable[Any]) -> None:
    # Where an id is used again, the last result is the open call's.
    for call, output in {i["call_id"]: i["output"] for i in items if i.get("type") == "function_call_output"}.items():
        text = _text(output)
        if text.startswith(_NOT_RUN):
            transcript.decline(call, text)
        else:
            transcript.settle(call, text, failed=True if _TIMED_OUT.match(text) else None)


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part.get("text") or part.get("refusal") or "" for part in content)
    return as_text(content)


def _items(history: list[Any]) -> Iterator[dict[str, Any]]:
    for message in exchanges(history):
        if message.text:
            yield {"role": message.role, "content": message.text}
        for call in message.calls:
            yield {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": as_text(call.args)}
        for call in message.calls:
            result = _as_failure(call.result) if call.failed else call.result
            yield {"type": "function_call_output", "call_id": call.id, "output": result}


def _as_failure(text: str) -> str:
    """The SDK has no flag for a failed call."""
    return text if text.startswith("Error") or says_declined(text) else f"Error: {text}"


def _replayed(tool: Any, replay: Replay) -> Any:
    async def serve(context: Any, args: str) -> str:
        try:
            return as_text(replay.call(tool.name, arguments(args or "{}")))
        except ToolError as error:
            return _as_failure(str(error))

    tool.on_invoke_tool, tool.needs_approval, tool.dlc_replayed = serve, False, True
    return tool


def _noting_failures(tool: Any, transcript_of: Callable[[Any], Transcript]) -> Any:
    """A tool's own words for a failure look like any other result."""

    def noting(describe: Any) -> Any:
        async def note(context: Any, error: Exception) -> Any:
            text = describe(context, error)
            text = await text if inspect.isawaitable(text) else text
            transcript_of(context).settle(getattr(context, "tool_call_id", None), text, failed=True)
            return text

        return describe and note

    tool._failure_error_function = noting(tool._failure_error_function)
    tool.timeout_error_function = noting(tool.timeout_error_function)
    return tool


def _runs_agent(tool: Any) -> bool:
    if getattr(tool, "dlc_replayed", False):
        return False
    return bool(tool._is_agent_tool) or uses(getattr(tool, "__wrapped__", None), (agents.Agent, agents.Runner))


def _copied(first: Any, change: Callable[[Any], Any], hooks: Callable[[Any], Any] = lambda hooks: hooks) -> Any:
    """Copies each agent that a run can reach. `change` is given a copy of each function tool, MCP's among them."""
    copies: dict[int, tuple[Any, Any]] = {}

    def agent_copy(agent: Any) -> Any:
        if id(agent) not in copies:
            base: Any = type(agent)

            # A subclass, so that `clone()` keeps the change.
            class Changed(base):
                dlc_original = getattr(base, "dlc_original", base)

                async def get_all_tools(self, run_context: Any) -> list[Any]:
                    tools = await super().get_all_tools(run_context)
                    return [change(copy.copy(t)) if isinstance(t, agents.FunctionTool) else t for t in tools]

            new = copy.copy(agent)
            new.__class__ = Changed
            copies[id(agent)] = agent, new
            new.hooks, new.handoffs = hooks(agent.hooks), [handoff_copy(one) for one in agent.handoffs]
        return copies[id(agent)][1]

    def handoff_copy(handoff: Any) -> Any:
        if not isinstance(handoff, agents.Handoff):
            return agent_copy(handoff)

        async def hand_off(context: Any, args: str) -> Any:
            return agent_copy(await handoff.on_invoke_handoff(context, args))

        new = copy.copy(handoff)
        new.on_invoke_handoff = hand_off
        if target := _target(handoff):
            new._agent_ref = weakref.ref(agent_copy(target))
        return new

    return agent_copy(first)


def _target(handoff: Any) -> Any:
    """None if it is chosen only when the handoff is made."""
    return (handoff._agent_ref and handoff._agent_ref()) if isinstance(handoff, agents.Handoff) else handoff


def _reachable(first: Any) -> list[Any]:
    found = [first]
    for agent in found:
        for target in map(_target, agent.handoffs if agent else ()):
            if not any(target is one for one in found):
                found.append(target)
    return found


async def _connect(agent: Any, servers: AsyncExitStack) -> None:
    for server in (server for one in filter(None, _reachable(agent)) for server in one.mcp_servers):
        await servers.enter_async_context(_connected(server))


@dataclass
class _Connection:
    """An MCP server that the runs in progress share. One task must both open and close it."""

    ready: "asyncio.Future[None]"
    unused: asyncio.Event
    task: "asyncio.Task[None]"
    users: int = 0


_connections: dict[int, _Connection] = {}


@asynccontextmanager
async def _connected(server: Any) -> AsyncIterator[None]:
    """The SDK leaves it to the program to connect MCP servers, and a module that only defines an agent has not."""
    while (open_ := _connections.get(id(server))) and open_.unused.is_set():
        await asyncio.wait([open_.task])
    if not open_:
        if getattr(server, "session", True) is not None:
            yield
            return
        ready, unused = asyncio.get_running_loop().create_future(), asyncio.Event()
        open_ = _connections[id(server)] = _Connection(ready, unused, asyncio.create_task(_hold(server, ready, unused)))
    open_.users += 1
    try:
        await asyncio.shield(open_.ready)
        yield
    finally:
        open_.users -= 1
        if not open_.users:
            open_.unused.set()
            await asyncio.wait([open_.task])


async def _hold(server: Any, ready: "asyncio.Future[None]", unused: asyncio.Event) -> None:
    try:
        async with server:
            ready.set_result(None)
            await unused.wait()
    except Exception as error:
        if not ready.done():
            ready.set_exception(ServiceError(f"could not connect to the MCP server {server.name}: {error}"))
    finally:
        del _connections[id(server)]
