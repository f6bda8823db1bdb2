"""What a team's agent imports, to replay a regression case or to be guarded in production."""

from typing import Any, TypeVar, cast

import agent_dlc
from agent_dlc.adapters.agents.frameworks import KINDS, framework_of
from agent_dlc.adapters.agents.replay import ReplayHook, ToolError
from agent_dlc.errors import InputError

__all__ = ["ReplayHook", "ToolError", "guarded"]

T = TypeVar("T")


def guarded(agent: T, standard: Any) -> T:
    """The agent, refusing each call that would break a hard constraint. Use the agent that is returned.

    `standard` is a standard's folder, a loaded standard or a `Guard`.
    """
    framework = framework_of(agent)
    if not framework:
        raise InputError(f"only {KINDS} can be guarded, not {type(agent).__name__}")
    guard = standard if isinstance(standard, agent_dlc.Guard) else agent_dlc.Guard(standard)
    return cast(T, framework.guarded(agent, guard))
