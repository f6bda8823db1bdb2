"""`agent_dlc.define`."""

import logging
from pathlib import Path

from msgspec.structs import asdict

from agent_dlc.activities import define as activity
from agent_dlc.api.arguments import StrPath, open_project, public_errors
from agent_dlc.api.results import Displayed
from agent_dlc.render.blocks import Report
from agent_dlc.reports.define import definition_report
from agent_dlc.runtime.exit_codes import Exit

log = logging.getLogger(__name__)


class DefineResult(Displayed, activity.Definition):
    """The keys of `dlc define --json`, as attributes."""

    @property
    def exit_code(self) -> int:
        return Exit.MET

    def _report(self) -> Report:
        return definition_report(self)

    def __repr__(self) -> str:
        return self._short_repr("name", "approved", "exit_code")


@public_errors()
def define(standard: StrPath, *, workspace: StrPath | None = None, config: StrPath | None = None) -> DefineResult:
    """Validates a standard, and gives its versions and approvals."""
    definition = activity.define(Path(standard))
    if definition.calibrations:  # Only judged criteria need the settings, which are slow to import.
        definition = activity.define(Path(standard), open_project(workspace, config).judges())
    for warning in definition.warnings:
        log.warning("%s", warning)
    return DefineResult(**asdict(definition))
