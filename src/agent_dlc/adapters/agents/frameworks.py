"""Which adapter an agent object needs. No SDK is imported to find out, and an adapter only when it is used."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, Protocol, cast

from agent_dlc.adapters.agents.base import Conversation

FRAMEWORKS = {
    # The package and name of the agent's class, or of a base class: the adapter's module.
    ("langgraph", "Pregel"): "langgraph",
    ("agents", "Agent"): "openai_agents",
    ("pydantic_ai", "AbstractAgent"): "pydantic_ai",
    ("strands", "Agent"): "strands",
}
KINDS = "a compiled LangGraph graph, or an Agent of the OpenAI Agents SDK, Pydantic AI or Strands"


class Framework(Protocol):
    """What each adapter's module has."""

    Run: Callable[[Any], Conversation]
    """Made from the agent for each run. Runs may go at once, on the same agent."""

    def replaces_tools(self, agent: Any) -> bool:
        """Whether it is certain that a replayed run reaches none of the agent's real tools."""

    def guarded(self, agent: Any, guard: Any) -> Any:
        """The agent, with each call put to the guard before it runs."""


def adapter_name(agent: object) -> str | None:
    classes = ((kind.__module__.partition(".")[0], kind.__name__) for kind in type(agent).__mro__)
    return next((FRAMEWORKS[kind] for kind in classes if kind in FRAMEWORKS), None)


def framework_of(agent: object) -> Framework | None:
    name = adapter_name(agent)
    return cast(Framework, import_module(f"{__package__}.{name}")) if name else None
