"""`agent_dlc.build`."""

from msgspec.structs import asdict

from agent_dlc.activities import build as activity
from agent_dlc.api.arguments import StrPath, open_project, public_errors
from agent_dlc.api.results import Displayed
from agent_dlc.render.blocks import Report
from agent_dlc.reports.build import build_report
from agent_dlc.runtime.exit_codes import Exit
from agent_dlc.store.versions import Build


class BuildResult(Displayed, Build):
    """The keys of `dlc build --json`, as attributes."""

    @property
    def exit_code(self) -> int:
        return Exit.MET

    def _report(self) -> Report:
        return build_report(self)

    def __repr__(self) -> str:
        return self._short_repr("version", "parent", "exit_code")


@public_errors()
def build(*, workspace: StrPath | None = None, config: StrPath | None = None) -> BuildResult:
    """Records the agent's version."""
    return BuildResult(**asdict(activity.build(open_project(workspace, config))))
