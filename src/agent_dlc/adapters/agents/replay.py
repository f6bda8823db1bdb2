"""A regression case's recorded tool results, served in place of the real tools."""

import copy
import logging
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from threading import Lock
from typing import Any

from agent_dlc.adapters.agents.base import Context
from agent_dlc.adapters.agents.history import as_text
from agent_dlc.standard.examples import Recording
from agent_dlc.traces import Step

log = logging.getLogger(__name__)


class ToolError(Exception):
    """The recorded call failed, or there is no such call on record."""


class Replay(Context):
    """One run's `context.replay`: `time`, `calls`, and `call` to serve them. As data, it is plain JSON."""

    def __init__(self, case: str, recording: Recording) -> None:
        super().__init__({"time": None, "calls": None} | recording.written())
        self._case, self._recording = case, recording
        self.refused: set[str] = set()
        """The tools for which some call had no recorded result."""
        self._served: Counter[int] = Counter()

    def skip(self, history: Iterable[Step]) -> None:
        """Counts these calls as served, so that the same call again gets the result that came next."""
        for step in history:
            if step.kind == "tool" and step.status != "blocked" and (same := self._recording.of(step.name, step.args)):
                self._served[same[0]] += 1

    def call(self, tool: str, args: Any = None) -> Any:
        """The result of the same call. Equal calls get their results in order, and the last one from then on."""
        same = self._recording.of(tool, args)
        if not same:
            self.refused.add(tool)
            log.warning("%s has no recorded result for a call of %s; add one to its `replay`", self._case, tool)
            raise ToolError(f"no result is recorded for this call of {tool}")
        with _COUNTING:
            recorded = (self._recording.calls or ())[same[min(self._served[same[0]], len(same) - 1)]]
            self._served[same[0]] += 1
        if recorded.status == "error":
            raise ToolError(as_text(recorded.result))
        return copy.deepcopy(recorded.result)


_COUNTING = Lock()


class ReplayHook:
    """For Strands: `Agent(hooks=[ReplayHook(context.replay)])`. With nothing to replay, it does nothing."""

    def __init__(self, replay: Replay | None) -> None:
        self.replay = replay

    def register_hooks(self, registry: Any, **_: Any) -> None:
        from strands.hooks import BeforeToolCallEvent

        # Last, so that no other hook can put the real tool back.
        registry.add_callback(BeforeToolCallEvent, self._swap, order=sys.maxsize)

    def _swap(self, event: Any) -> None:
        replay, real = self.replay, event.selected_tool
        if replay is None or replay["calls"] is None or is_structured_output(real):
            return

        def serve(use: Any) -> tuple[str, str]:
            try:
                return "success", as_text(replay.call(use["name"], use["input"]))
            except ToolError as error:
                return "error", str(error)

        replace_tool(event, serve)


def replace_tool(event: Any, answer: Callable[[Any], tuple[str, str]]) -> None:
    """Strands runs `answer`, which gives a status and a text, in place of the tool that it was about to call."""
    from strands.tools.tools import PythonAgentTool

    def serve(use: Any, /, **_: Any) -> Any:
        status, text = answer(use)
        return {"toolUseId": use["toolUseId"], "status": status, "content": [{"text": text}]}

    name, real = event.tool_use["name"], event.selected_tool
    spec: Any = real.tool_spec if real else {"name": name, "description": name, "inputSchema": {"json": {}}}
    stand_in: Any = serve
    event.selected_tool = PythonAgentTool(name, spec, stand_in)


def is_structured_output(tool: object) -> bool:
    """It is how a Strands model answers, and acts on nothing."""
    return type(tool).__module__.startswith("strands.") and type(tool).__name__ == "StructuredOutputTool"
