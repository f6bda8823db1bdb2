"""A conversation of its own for each run of a Strands agent."""

import copy
import logging
import sys
import threading
from typing import Any
from weakref import WeakSet

from agent_dlc.adapters.agents.base import Call, Conversation
from agent_dlc.adapters.agents.history import as_text, exchanges, refusal
from agent_dlc.adapters.agents.replay import Replay, ReplayHook, is_structured_output, replace_tool
from agent_dlc.errors import InputError, ServiceError
from agent_dlc.traces import Step
from agent_dlc.traces.calls import issued, settle

log = logging.getLogger(__name__)


_used: WeakSet[Any] = WeakSet()


def replaces_tools(agent: Any) -> bool:
    return True


def guarded(agent: Any, guard: Any) -> Any:
    from strands.hooks import BeforeToolCallEvent

    def refuse(event: Any) -> None:
        if event.cancel_tool or is_structured_output(event.selected_tool):
            return
        use, (steps, calls) = event.tool_use, _steps(event.agent.messages)
        tool = event.selected_tool.tool_name if event.selected_tool else use["name"]
        user = event.invocation_state.get("user")
        if reason := refusal(guard, steps, calls.get(use["toolUseId"]), tool, use["input"], user):
            # Not `cancel_tool`: the refusal has to show in the trace, as the result of a call.
            replace_tool(event, lambda _: ("error", reason))

    # After every other hook, the replay's too, as they may change the call or its tool.
    agent.hooks.add_callback(BeforeToolCallEvent, refuse, order=2 * sys.maxsize)
    return agent


class Run(Conversation):
    """A new agent, from the user's factory."""

    def __init__(self, agent: Any) -> None:
        if agent in _used:
            raise ServiceError("the function returned the same Agent twice, so runs would share a conversation")
        _used.add(agent)
        self._agent, self._started = agent, False

    async def answer(self, call: Call) -> str:
        if not self._started:
            self._agent.messages += _messages(call)
            if replay := call.context.get("replay"):
                self._agent.hooks.add_hook(ReplayHook(replay))
        self._started = True
        return await _say(self._agent, call)


class Shared:
    """One agent object, which is given each run's conversation in turn."""

    def __init__(self, name: str, agent: Any) -> None:
        if not hasattr(agent, "take_snapshot") or getattr(agent, "_session_manager", None):
            raise InputError(
                f"{name} cannot be given a fresh conversation, as it has a session manager or its Strands has no "
                "snapshots. Name a function that returns a new Agent"
            )
        log.warning("%s is one Agent, so runs take turns. Name a function that returns one to run them at once", name)
        self.turn = threading.Lock()
        self._agent = agent
        self._fresh = self._snapshot()
        self._conversations: dict[str, Any] = {}
        self._busy = False
        self._hook: ReplayHook | None = None

    async def answer(self, call: Call) -> str:
        if self._busy:
            raise ServiceError("the Agent is still busy with a run that timed out")
        self._busy = True
        try:
            self._serve(call.context.get("replay"))
            self._agent.load_snapshot(copy.deepcopy(self._conversations.get(call.session, self._fresh)))
            if call.session not in self._conversations:
                self._agent.messages += _messages(call)
            said = await _say(self._agent, call)
            self._conversations[call.session] = self._snapshot()
            return said
        finally:
            self._busy = False
            self._agent.load_snapshot(copy.deepcopy(self._fresh))

    def forget(self, session: str) -> None:
        self._conversations.pop(session, None)

    def _serve(self, replay: Replay | None) -> None:
        if self._hook:
            self._hook.replay = replay
        elif replay:
            hook = ReplayHook(replay)
            self._agent.hooks.add_hook(hook)
            self._hook = hook

    def _snapshot(self) -> Any:
        return self._agent.take_snapshot(preset="session", include=["system_prompt"])


async def _say(agent: Any, call: Call) -> str:
    state = {key: call.context.get(key) for key in ("session", "user")}
    return str(await agent.invoke_async(call.text, invocation_state=state)).removesuffix("\n")


def _messages(call: Call) -> list[Any]:
    """The given history. Bedrock wants the roles to alternate, so neighbours of one role are joined."""
    messages: list[Any] = []

    def add(role: str, content: list[Any]) -> None:
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += content
        elif content:
            messages.append({"role": role, "content": content})

    for one in exchanges(call.context.get("history") or []):
        uses = [{"toolUse": {"toolUseId": past.id, "name": past.name, "input": past.args}} for past in one.calls]
        add(one.role, [{"text": one.text}] * bool(one.text) + uses)
        for past in one.calls:
            result = {"status": "error" if past.failed else "success", "content": [{"text": past.result}]}
            add("user", [{"toolResult": {"toolUseId": past.id, **result}}])
    return messages


def _steps(messages: list[Any]) -> tuple[list[Step], dict[str, Step]]:
    """And the calls, by id."""
    steps: list[Step] = []
    calls: dict[str, Step] = {}
    for number, message in enumerate(messages):
        for block in message["content"]:
            if use := block.get("toolUse"):
                call = calls[use["toolUseId"]] = issued(use["name"], use["input"])
                call.message = number
                steps.append(call)
            elif (result := block.get("toolResult")) and result["toolUseId"] in calls:
                parts = (as_text(part.get("text", part.get("json", ""))) for part in result["content"])
                settle(calls[result["toolUseId"]], "\n".join(parts), failed=result.get("status") == "error")
            elif block.get("text"):
                steps.append(Step(message["role"], block["text"], message=number))
    return steps, calls
