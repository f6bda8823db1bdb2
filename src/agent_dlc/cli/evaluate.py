"""The commands of Build and Evaluate."""

from pathlib import Path
from typing import Annotated

import typer

from agent_dlc.cli.common import (
    AsJson,
    ConfigFile,
    JunitFile,
    StandardFolder,
    SummaryFile,
    WorkspaceFolder,
    finish,
    finish_with,
    utf8,
)
from agent_dlc.render.blocks import Text

Runs = Annotated[
    list[Path] | None, typer.Option("--runs", metavar="PATH", help="Recorded runs: a file or folder. Repeatable.")
]
OutcomesFile = Annotated[Path | None, typer.Option("--outcomes", metavar="FILE", help="A table of results by example.")]


def build(workspace: WorkspaceFolder = None, config: ConfigFile = None, as_json: AsJson = False) -> None:
    """Record the agent's version."""
    from agent_dlc import build

    finish_with(build(workspace=workspace, config=config), as_json)


def evaluate(
    standard: StandardFolder,
    runs: Runs = None,
    outcomes: OutcomesFile = None,
    verdicts: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write each verdict here, as JSON Lines.")
    ] = None,
    rescore: Annotated[
        str | None,
        typer.Option(metavar="ID", callback=utf8, help="Score a stored evaluation's runs again, or `latest`."),
    ] = None,
    example: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Only this example or glob. Repeatable.")
    ] = None,
    intent: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this intent. Repeatable.")] = None,
    failed: Annotated[bool, typer.Option("--failed", help="Only the examples that did not pass last time.")] = False,
    concurrency: Annotated[int | None, typer.Option(metavar="N", help="Live runs at once.")] = None,
    max_cost: Annotated[float | None, typer.Option(metavar="AMOUNT", help="Start no run after spending this.")] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Do not resume a stopped evaluation.")] = False,
    junit: JunitFile = None,
    summary: SummaryFile = None,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Score recorded runs or, without --runs, the configured agent."""
    from agent_dlc import evaluate

    result = evaluate(
        standard,
        runs=runs,
        outcomes=outcomes,
        verdicts=verdicts,
        rescore=rescore,
        example=example,
        intent=intent,
        failed=failed,
        concurrency=concurrency,
        max_cost=max_cost,
        fresh=fresh,
        junit=junit,
        summary=summary,
        workspace=workspace,
        config=config,
    )
    finish_with(result, as_json)


NAMES = "An evaluation's id or its start, `latest` or `previous`."


def compare(
    first: Annotated[str, typer.Argument(metavar="FIRST", callback=utf8, help=NAMES)],
    second: Annotated[str, typer.Argument(metavar="SECOND", callback=utf8, help="The same, after the change.")],
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Tell, example by example, whether the second evaluation is better or worse than the first."""
    from agent_dlc.activities.evaluate.compare import compare
    from agent_dlc.reports.comparison import comparison_report
    from agent_dlc.runtime.project import Project

    comparison = compare(Project.open(workspace, config), first, second)
    finish(comparison, comparison_report(comparison), as_json, comparison.exit_code)


def inspect(
    evaluation: Annotated[str, typer.Argument(metavar="[EVALUATION]", callback=utf8, help=NAMES)] = "latest",
    example: Annotated[str | None, typer.Option(metavar="ID", callback=utf8, help="All runs of this example.")] = None,
    trial: Annotated[int | None, typer.Option(metavar="N", help="With --example: that run, step by step.")] = None,
    session: Annotated[
        str | None, typer.Option(metavar="ID", callback=utf8, help="One run, by its session's id or the start of it.")
    ] = None,
    criterion: Annotated[str | None, typer.Option(metavar="ID", callback=utf8, help="Only this criterion.")] = None,
    output_passed: Annotated[
        bool, typer.Option("--output-passed", help="Only runs whose output passed and whose behavior failed.")
    ] = False,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Go from an evaluation's failures to an example's runs, and to the step that went wrong."""
    from agent_dlc.activities.evaluate.inspect import RunFilter, inspect
    from agent_dlc.reports.inspection import inspection_report
    from agent_dlc.runtime.project import Project

    selection = RunFilter(example, trial, session, criterion, output_passed)
    inspection = inspect(Project.open(workspace, config), evaluation, selection)
    finish(inspection, inspection_report(inspection), as_json)


def history(workspace: WorkspaceFolder = None, config: ConfigFile = None, as_json: AsJson = False) -> None:
    """List the agent's versions: what changed, and the evaluations and decisions of each."""
    from agent_dlc.activities.evaluate.history import history
    from agent_dlc.reports.comparison import history_report
    from agent_dlc.runtime.project import Project

    lineage = history(Project.open(workspace, config))
    finish(lineage, history_report(lineage), as_json)


def report(
    evaluation: Annotated[str, typer.Argument(metavar="[EVALUATION]", callback=utf8, help=NAMES)] = "latest",
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Default: evaluation-ID.html")
    ] = None,
    unmasked: Annotated[bool, typer.Option("--unmasked", help="Leave personal data as it is.")] = False,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Write an evaluation as one HTML file, for a CI artifact or an e-mail."""
    from agent_dlc.files.text import write_text
    from agent_dlc.runtime.project import Project
    from agent_dlc.web.evaluations import html_report

    name, page = html_report(Project.open(workspace, config), evaluation, masked=not unmasked)
    path = out or Path(f"evaluation-{name}.html")
    write_text(path, page)
    finish({"evaluation": name, "file": path.absolute()}, [Text(f"Wrote evaluation {name} to {path}")], as_json)
