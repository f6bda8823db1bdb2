"""What a team's agent imports to replay a regression case."""

from agent_dlc.adapters.agents.replay import ReplayHook, ToolError

__all__ = ["ReplayHook", "ToolError"]
