"""A conversation of its own for each run of a Strands agent."""

import copy
import logging
import threading
from typing import Any
from weakref import WeakSet

from agent_dlc.adapters.agents.base import Call, Conversation
from agent_dlc.adapters.agents.replay import Replay, ReplayHook
from agent_dlc.errors import InputError, ServiceError

log = logging.getLogger(__name__)


_used: WeakSet[Any] = WeakSet()


def replaces_tools(agent: Any) -> bool:
    return True


class Run(Conversation):
    """A new agent, from the user's factory."""

    def __init__(self, agent: Any) -> None:
        if agent in _used:
            raise ServiceError("the function returned the same Agent twice, so runs would share a conversation")
        _used.add(agent)
        self._agent, self._started = agent, False

    async def answer(self, call: Call) -> str:
        if not self._started and (replay := call.context.get("replay")):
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
