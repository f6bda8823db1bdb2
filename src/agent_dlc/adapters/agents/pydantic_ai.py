"""An agent of Pydantic AI: its runs, its replayed tools and its guard."""

from collections.abc import Iterable, Iterator
from functools import partial
from inspect import isroutine
from typing import Any

from pydantic_ai import DeferredToolResults, FunctionToolset, ToolDenied, messages
from pydantic_ai.agent import AbstractAgent, WrapperAgent
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, DynamicCapability
from pydantic_ai.exceptions import SkipToolExecution, ToolFailed

from agent_dlc.adapters.agents.base import Call, Conversation, Reply
from agent_dlc.adapters.agents.history import exchanges
from agent_dlc.adapters.agents.replay import Replay, ToolError
from agent_dlc.adapters.agents.transcript import NOT_APPROVED, Transcript, uses
from agent_dlc.errors import ServiceError
from agent_dlc.traces import Step, Usage
from agent_dlc.traces.values import arguments

_LOADS_TOOLS = ("tool-search", "capability-load")
"""Kinds of the framework's own tools, which only make other tools available."""


class Run(Conversation):
    def __init__(self, agent: Any) -> None:
        self._agent = agent
        self._messages: list[Any] | None = None
        self._transcript = Transcript()

    async def answer(self, call: Call) -> Reply:
        history, replay, deps = (call.context.get(key) for key in ("history", "replay", "state"))
        self._transcript = Transcript.after(history or [])
        needed = self._agent.deps_type
        if deps is None and isinstance(needed, type) and needed not in (object, type(None)):
            raise ServiceError(f"the agent needs deps: return a {needed.__name__} from the `setup` hook")
        if self._messages is None:
            self._messages = list(_messages(history or []))
            # A run that is given a history adds no system prompt of its own.
            if self._messages and (system := await self._agent.system_prompt_parts(deps=deps)):
                self._messages.insert(0, messages.ModelRequest(system))
        turn = _Turn(self._transcript, replay if replay and replay["calls"] is not None else None, self._agent)
        result = await self._agent.run(
            call.text, message_history=self._messages, deps=deps, conversation_id=call.session, capabilities=[turn]
        )
        self._messages = result.all_messages()
        if self._messages[-1].kind == "request":
            _read_results(self._transcript, self._messages[-1].parts)
        if result.usage.requests > len(turn.usages):
            self._transcript.hides_calls = True
        return self._transcript.reply(result.output, turn.usages)

    def so_far(self) -> list[Step]:
        return self._transcript.steps


def replaces_tools(agent: Any) -> bool:
    """Not the provider's own tools, those of a capability that is made during the run, or an output function."""
    capabilities: list[Any] = []
    agent.root_capability.apply(capabilities.append)
    while isinstance(agent, WrapperAgent):
        agent = agent.wrapped
    settings = [agent.model_settings or {}, getattr(agent.model, "settings", None) or {}]
    return not (
        any(isinstance(one, DynamicCapability) for one in capabilities)
        or any(getattr(tool, "kind", None) != "tool_search" for one in capabilities for tool in one.get_native_tools())
        or any(callable(one) or any(key.endswith(("native_tools", "builtin_tools")) for key in one) for one in settings)
        or _has_function(agent.output_type)
    )


def guarded(agent: Any, guard: Any) -> Any:
    return _Guarded(agent, guard)


class _Guarded(WrapperAgent):
    def __init__(self, agent: Any, guard: Any) -> None:
        super().__init__(agent)
        self._guard = guard

    def iter(self, *args: Any, capabilities: Any = None, **options: Any) -> Any:
        """Every way to run an agent goes through here."""
        return super().iter(*args, capabilities=[*(capabilities or ()), _Check(self._guard)], **options)


class _Reader(AbstractCapability):
    def __init__(self) -> None:
        self._answers: set[str] = set()
        """The tools through which the model gives structured output. Such a call is an answer, not a step."""

    async def prepare_output_tools(self, ctx: Any, tool_defs: list[Any]) -> list[Any]:
        self._answers.update(tool.name for tool in tool_defs)
        return tool_defs

    def _read_response(self, transcript: Transcript, response: Any) -> None:
        transcript.next_message()
        for part in response.parts:
            if isinstance(part, messages.TextPart):
                transcript.say("assistant", part.content)
            elif isinstance(part, messages.BaseToolCallPart):
                if part.tool_name in self._answers:
                    transcript.next_message()
                else:
                    transcript.issue(part.tool_call_id, part.tool_name, part.args or {})
            else:
                _read_results(transcript, [part])


class _Check(_Reader):
    def __init__(self, guard: Any) -> None:
        super().__init__()
        self._guard = guard

    async def wrap_tool_execute(self, ctx: Any, *, call: Any, tool_def: Any, args: Any, handler: Any) -> Any:
        transcript = Transcript()
        for message in ctx.messages:
            if message.kind == "response":
                self._read_response(transcript, message)
                continue
            _read_results(transcript, message.parts)
            for part in message.parts:
                if isinstance(part, messages.UserPromptPart):
                    content = [part.content] if isinstance(part.content, str) else part.content
                    transcript.say("user", "\n".join(one for one in content if isinstance(one, str)))
        steps = transcript.showing(call.tool_call_id) or transcript.steps
        answer = self._guard.check(steps, call.tool_name, _args(call))
        return await handler(args) if answer.allowed else answer.reason


class _Turn(_Reader):
    """Steps are read as they happen, since the agent may shorten its history and a run may break off."""

    def __init__(self, transcript: Transcript, replay: Replay | None, agent: Any) -> None:
        super().__init__()
        self._transcript, self._replay = transcript, replay
        self._delegating = _delegating_tools(agent)
        self.usages: list[Usage] = []

    def get_ordering(self) -> Any:
        # So that the agent's own hooks see each call first, as they do in production.
        return CapabilityOrdering(position="innermost")

    async def before_node_run(self, ctx: Any, *, node: Any) -> Any:
        if AbstractAgent.is_model_request_node(node):
            _read_results(self._transcript, node.request.parts)
        elif AbstractAgent.is_call_tools_node(node):
            response = node.model_response
            self._read_response(self._transcript, response)
            used = response.usage
            counts = used.input_tokens, used.output_tokens, used.cache_read_tokens, used.cache_write_tokens
            # The framework counts zero where the provider reported nothing.
            self.usages.append(Usage.of_call(*counts, model=response.model_name) if used.input_tokens else Usage())
        return node

    async def before_tool_execute(self, ctx: Any, *, call: Any, tool_def: Any, args: Any) -> Any:
        if self._replay and tool_def.tool_kind not in _LOADS_TOOLS:
            result = self._recorded(call)
            raise result if isinstance(result, ToolFailed) else SkipToolExecution(result)
        if call.tool_name in self._delegating:
            self._transcript.hides_calls = True
        return args

    async def handle_deferred_tool_calls(self, ctx: Any, *, requests: Any) -> Any:
        """Nobody is there to approve a call, or to make one outside the agent. A replayed call does no harm."""
        return DeferredToolResults(
            approvals={one.tool_call_id: bool(self._replay) or ToolDenied(NOT_APPROVED) for one in requests.approvals},
            calls={one.tool_call_id: self._recorded(one) for one in requests.calls},
        )

    def _recorded(self, call: Any) -> Any:
        try:
            return self._replay.call(call.tool_name, _args(call)) if self._replay else NOT_APPROVED
        except ToolError as error:
            return ToolFailed(str(error))


def _args(call: Any) -> Any:
    """As the model sent them, without the defaults that validation adds."""
    return arguments(call.args or {})


def _read_results(transcript: Transcript, parts: Iterable[Any]) -> None:
    for part in parts:
        if isinstance(part, messages.BaseToolReturnPart):
            result = part.model_response_str(wrap_if_error=False)
            if part.outcome in ("denied", "skipped"):
                transcript.decline(part.tool_call_id, result)
            elif part.outcome != "interrupted":
                # A tool that returns "Error: ..." has failed, though the framework saw no exception.
                transcript.settle(part.tool_call_id, result, failed=part.outcome != "success" or None)
        elif part.part_kind == "retry-prompt" and part.tool_name:
            transcript.settle(part.tool_call_id, part.model_response(), failed=True)


def _messages(history: list[Any]) -> Iterator[Any]:
    for message in exchanges(history):
        if message.role == "user":
            yield messages.ModelRequest([messages.UserPromptPart(message.text)])
            continue
        issued = [messages.ToolCallPart(call.name, call.args, call.id) for call in message.calls]
        yield messages.ModelResponse([messages.TextPart(message.text), *issued] if message.text else issued)
        if message.calls:
            yield messages.ModelRequest(
                [
                    messages.ToolReturnPart(
                        call.name, call.result, call.id, outcome="failed" if call.failed else "success"
                    )
                    for call in message.calls
                ]
            )


def _delegating_tools(agent: Any) -> set[str]:
    """The function tools that run another agent."""
    toolsets: list[Any] = []
    for toolset in agent.toolsets:
        toolset.apply(toolsets.append)
    listed = [one.tools for one in toolsets if isinstance(one, FunctionToolset)]
    return {name for one in listed for name, tool in one.items() if uses(tool.function, (AbstractAgent,))}


def _has_function(output: Any) -> bool:
    if isinstance(output, list | tuple):
        return any(map(_has_function, output))
    if not isinstance(output, type):
        # ToolOutput, NativeOutput and PromptedOutput, and TextOutput.
        for name in ("output", "outputs", "output_function"):
            if hasattr(output, name):
                return _has_function(getattr(output, name))
    return isroutine(output) or isinstance(output, partial)
