"""`agent_dlc.observe`."""

from datetime import UTC, date, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import asdict

from agent_dlc.activities import observe as activity
from agent_dlc.api.arguments import Paths, StrPath, one_or_many, open_project, optional_path, public_errors
from agent_dlc.api.results import Displayed, Verdicts, session_verdicts
from agent_dlc.render.blocks import Report
from agent_dlc.reports.observe import observation_report
from agent_dlc.store import Workspace
from agent_dlc.store.production import verdicts_scored_between

if TYPE_CHECKING:
    import pandas


class ObserveResult(Displayed, activity.Observation, dict=True):
    """The keys of `dlc observe --json`, as attributes."""

    def to_frame(self) -> "pandas.DataFrame":
        """The current verdicts that were stored during this call: one row for each session and criterion."""
        workspace: Workspace = vars(self)["_workspace"]
        with public_errors(), workspace.read() as con:
            rows = verdicts_scored_between(con, self.standard, *vars(self)["_period"])
        return Verdicts(
            one
            for session, example, intent, criterion, verdict in rows
            for one in session_verdicts(session, example, None, intent, {criterion: verdict})
        ).to_frame()

    def _report(self) -> Report:
        return observation_report(self)

    def __repr__(self) -> str:
        return self._short_repr("standard", "sessions", "quarantined", "exit_code")


@public_errors()
def observe(
    standard: StrPath,
    *,
    source: Paths | None = None,
    since: str | date | None = None,
    until: str | date | None = None,
    sample: float = 1.0,
    outcomes: StrPath | None = None,
    rescore: bool = False,
    workspace: StrPath | None = None,
    config: StrPath | None = None,
) -> ObserveResult:
    """Scores production sessions, and groups their failures into findings. Default: the sources in `dlc.yaml`."""
    project, started = open_project(workspace, config), datetime.now(UTC)
    observation = activity.observe(
        project,
        Path(standard),
        one_or_many("source", source),
        _as_text(since),
        _as_text(until),
        sample,
        outcomes=optional_path(outcomes),
        rescore=rescore,
    )
    result = ObserveResult(**asdict(observation))
    # Not fields, since the fields are the JSON's keys.
    vars(result).update(_workspace=project.workspace, _period=(started, datetime.now(UTC)))
    return result


def _as_text(time: str | date | None) -> str | None:
    return time.isoformat() if isinstance(time, date) else time
