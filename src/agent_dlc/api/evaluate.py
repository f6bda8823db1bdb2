"""`agent_dlc.evaluate`, and the files for CI that it and `release` write."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import asdict

from agent_dlc.activities import evaluate as activity
from agent_dlc.api.arguments import Paths, StrPath, one_or_many, open_project, optional_path, public_errors
from agent_dlc.api.results import Displayed, run_verdicts
from agent_dlc.errors import InputError
from agent_dlc.files.text import write_text
from agent_dlc.render.blocks import Report
from agent_dlc.reports.evaluation import evaluation_report
from agent_dlc.runtime.project import Project
from agent_dlc.store import Workspace
from agent_dlc.store.evaluations import runs_of

if TYPE_CHECKING:
    import pandas

    from agent_dlc.activities.release.bundle.baseline import AgainstBaseline
    from agent_dlc.store.decisions import Decision


class EvaluateResult(Displayed, activity.EvaluationResult, dict=True):
    """The keys of `dlc evaluate --json`, as attributes."""

    def to_frame(self) -> "pandas.DataFrame":
        """One row for each run and criterion, read from the workspace."""
        workspace: Workspace = vars(self)["_workspace"]
        with public_errors(), workspace.read() as con:
            return run_verdicts(runs_of(con, self.evaluation)).to_frame()

    def _report(self) -> Report:
        return evaluation_report(self)

    def __repr__(self) -> str:
        return self._short_repr("standard", "evaluation", "runs", "exit_code")


@public_errors()
def evaluate(
    standard: StrPath,
    *,
    runs: Paths | None = None,
    outcomes: StrPath | None = None,
    verdicts: StrPath | None = None,
    rescore: str | None = None,
    example: str | Iterable[str] | None = None,
    intent: str | Iterable[str] | None = None,
    failed: bool = False,
    concurrency: int | None = None,
    max_cost: float | None = None,
    fresh: bool = False,
    junit: StrPath | None = None,
    summary: StrPath | None = None,
    workspace: StrPath | None = None,
    config: StrPath | None = None,
) -> EvaluateResult:
    """Scores recorded runs or, without `runs`, the configured agent, and stores the evaluation."""
    recorded = [Path(path) for path in one_or_many("runs", runs)]
    _refuse_overwrite([*recorded, optional_path(outcomes)], verdicts=verdicts, junit=junit, summary=summary)
    project = open_project(workspace, config)
    evaluated = activity.evaluate(
        project,
        Path(standard),
        recorded,
        optional_path(outcomes),
        optional_path(verdicts),
        rescore=rescore,
        selection=activity.Selection(one_or_many("example", example), one_or_many("intent", intent), failed),
        pace=activity.Pace(concurrency, max_cost, fresh),
    )
    write_for_ci(project, evaluated.evaluation, junit, summary)
    result = EvaluateResult(**asdict(evaluated))
    vars(result)["_workspace"] = project.workspace  # Not a field, since the fields are the JSON's keys.
    return result


def _refuse_overwrite(inputs: list[Path | None], **outputs: StrPath | None) -> None:
    for option, output in outputs.items():
        for given in inputs:
            if output and Path(output).exists() and given and given.exists() and given.samefile(output):
                raise InputError(f"--{option} would overwrite {given}, which this evaluation reads; name another file")


def write_for_ci(
    project: Project,
    evaluation: str,
    junit: StrPath | None,
    summary: StrPath | None,
    decision: "Decision | None" = None,
    baseline: "AgainstBaseline | None" = None,
    *,
    masked: bool = True,
) -> None:
    if not junit and not summary:
        return
    from agent_dlc.activities.evaluate.exports import for_reports
    from agent_dlc.reports.junit import junit_xml
    from agent_dlc.reports.release import summary_markdown

    shown = for_reports(project, evaluation, decision, masked=masked)
    for path, render in ((junit, junit_xml), (summary, summary_markdown)):
        if path:
            write_text(Path(path), render(*shown, baseline))
