"""`agent_dlc.feedback`."""

import logging
from pathlib import Path

from msgspec.structs import asdict, replace

from agent_dlc.activities import feedback as activity
from agent_dlc.api.arguments import StrPath, open_project, optional_path, public_errors
from agent_dlc.api.results import Displayed
from agent_dlc.render.blocks import Report
from agent_dlc.reports.feedback import feedback_report

log = logging.getLogger(__name__)


class FeedbackResult(Displayed, activity.Feedback):
    """The keys of `dlc feedback --json`, as attributes."""

    def _report(self) -> Report:
        return feedback_report(replace(self, warnings=[]))  # They have been logged.

    def __repr__(self) -> str:
        return self._short_repr("standard", "promoted", "tickets", "exit_code")


@public_errors()
def feedback(
    standard: StrPath, *, out: StrPath | None = None, workspace: StrPath | None = None, config: StrPath | None = None
) -> FeedbackResult:
    """Turns reviews into regression cases, audit cases and tickets."""
    added = activity.feedback(open_project(workspace, config), Path(standard), optional_path(out))
    for warning in added.warnings:
        log.warning("%s", warning)
    return FeedbackResult(**asdict(added))
