"""Where tickets go."""

from pathlib import Path

from agent_dlc.adapters.trackers.base import TicketMessage, TicketReference, Tracker, TrackerError
from agent_dlc.adapters.trackers.markdown import MarkdownTracker
from agent_dlc.config.services import TrackerSettings

__all__ = ["TicketMessage", "TicketReference", "Tracker", "TrackerError", "tracker_for"]


def tracker_for(settings: TrackerSettings | None, folder: Path) -> Tracker:
    """With no settings, Markdown files in the folder. The others load httpx, so they are imported late."""
    if settings and settings.github:
        from agent_dlc.adapters.trackers.github import GitHubTracker

        return GitHubTracker(settings.github)
    if settings and settings.jira:
        from agent_dlc.adapters.trackers.jira import JiraTracker

        return JiraTracker(settings.jira)
    return MarkdownTracker(folder)
