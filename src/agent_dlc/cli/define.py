"""The commands of Define, and `dlc suggest`."""

from pathlib import Path
from typing import Annotated

import typer

from agent_dlc.cli.common import AsJson, By, ConfigFile, StandardFolder, WorkspaceFolder, finish, finish_with, utf8
from agent_dlc.errors import InputError
from agent_dlc.runtime.exit_codes import Exit


def define(
    standard: StandardFolder, workspace: WorkspaceFolder = None, config: ConfigFile = None, as_json: AsJson = False
) -> None:
    """Validate a standard, and show its versions and approvals."""
    from agent_dlc import define

    finish_with(define(standard, workspace=workspace, config=config), as_json)


def discover(
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="Files, folders, cloudwatch://GROUP or s3://BUCKET/PREFIX.")
    ],
    out: Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder of the draft standard.")],
    existing: Annotated[
        Path | None, typer.Option("--standard", metavar="STANDARD", help="Propose only what this standard lacks.")
    ] = None,
    outcomes: Annotated[
        Path | None, typer.Option("--outcomes", metavar="FILE", help="A table of results by `example` or `session`.")
    ] = None,
    policy: Annotated[
        Path | None,
        typer.Option(
            "--policy", metavar="FILE", help="A written policy, from which the default judge drafts criteria."
        ),
    ] = None,
    writes: Annotated[
        list[str] | None,
        typer.Option("--writes", metavar="TOOL", help="A tool or glob that changes things. Repeatable."),
    ] = None,
    reads: Annotated[
        list[str] | None,
        typer.Option("--reads", metavar="TOOL", help="A tool or glob that changes nothing. Repeatable."),
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="A date, a time, or an age such as 7d.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME")] = None,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """From traces alone: a draft standard, and the sessions that break it."""
    from agent_dlc.adapters.sources import Window
    from agent_dlc.api.discover import discover
    from agent_dlc.reports.discover import discovery_report
    from agent_dlc.runtime.project import Project

    result = discover(
        Project.open(workspace, config),
        paths,
        out,
        window=Window.of(since, until),
        standard=existing,
        outcomes=outcomes,
        writes=writes or (),
        reads=reads or (),
        policy=policy,
    )
    finish(result, discovery_report(result), as_json)


def schema(workspace: WorkspaceFolder = None, config: ConfigFile = None, as_json: AsJson = False) -> None:
    """Print the JSON Schema of standard.yaml, for editors."""
    from agent_dlc.activities.define.json_schema import standard_schema

    print(standard_schema(), end="")


def audit(
    standard: StandardFolder,
    runs: Annotated[
        list[Path] | None,
        typer.Option("--runs", metavar="PATH", help="Recorded runs, which show the tools in use. Repeatable."),
    ] = None,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Test each scorer on sessions whose right verdict is known, and on mutants of them."""
    from agent_dlc.activities.define.audit import audit
    from agent_dlc.reports.define import audit_report
    from agent_dlc.runtime.project import Project

    project = Project.open(workspace, config)
    result = audit(standard, runs or (), project.workspace, project.judges())
    finish(result, audit_report(result), as_json, result.exit_code)


def approve(
    standard: StandardFolder,
    by: By,
    role: Annotated[
        str | None, typer.Option("--for", metavar="APPROVER", help="A criterion's approver. Default: the owner.")
    ] = None,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Approve the criteria, scorers and golden set as they are."""
    from agent_dlc.activities.define import approve
    from agent_dlc.reports.define import approval_report

    definition = approve(standard, by, role)
    finish(definition, approval_report(definition), as_json)


def calibrate(
    standard: Annotated[Path | None, typer.Argument(metavar="[STANDARD]", help="The standard's folder.")] = None,
    criterion: Annotated[
        str | None, typer.Option("--criterion", metavar="ID", help="Default: every judged criterion.")
    ] = None,
    repeats: Annotated[
        int, typer.Option("--repeats", metavar="N", min=1, max=100, help="How often to judge each session.")
    ] = 1,
    scores: Annotated[
        Path | None, typer.Option("--scores", metavar="FILE", help="A table of id, label, judge_score.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option("--threshold", metavar="T", help="With --scores: a score above it is a pass.")
    ] = None,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Measure a judge against labels: a standard's labelled sessions, or a table of scores."""
    from agent_dlc.activities.define.calibrate import calibrate, calibrate_table
    from agent_dlc.reports.define import calibrations_report, table_report
    from agent_dlc.runtime.project import Project

    if standard and not scores and threshold is None:
        results = calibrate(Project.open(workspace, config), standard, criterion, repeats)
        finish(results, calibrations_report(results), as_json, results.exit_code)
    if standard or criterion or repeats > 1 or not scores or threshold is None:
        raise InputError("give either STANDARD [--criterion ID] [--repeats N], or --scores FILE --threshold T")
    result = calibrate_table(scores, threshold)
    conclusive = result.kappa is not None and result.confusion.untold < sum(result.labels.values())
    finish(result, table_report(result, threshold), as_json, Exit.MET if conclusive else Exit.COULD_NOT_TELL)


def backtest(
    standard: StandardFolder,
    draft: Annotated[Path | None, typer.Argument(metavar="[DRAFT]", help="A YAML file of draft criteria.")] = None,
    criterion: Annotated[str | None, typer.Option(metavar="ID", help="Only this criterion.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="A date, a time, or an age such as 7d.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME")] = None,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Try a draft criterion on stored production."""
    from agent_dlc.activities.define.backtest import backtest
    from agent_dlc.reports.drafting import backtest_report
    from agent_dlc.runtime.project import Project

    result = backtest(Project.open(workspace, config), standard, draft, criterion, since, until)
    finish(result, backtest_report(result), as_json, result.exit_code)


def suggest(
    subject: Annotated[
        str, typer.Argument(metavar="FINDING", callback=utf8, help="A finding or, with sessions, a standard's folder.")
    ],
    session: Annotated[list[str] | None, typer.Option(metavar="ID", help="A session to catch. Repeatable.")] = None,
    sessions: Annotated[Path | None, typer.Option(metavar="FILE", help="Their ids, one a line.")] = None,
    says: Annotated[str | None, typer.Option(metavar="TEXT", help="The requirement that a rule must be about.")] = None,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Propose rules that separate a finding's sessions from the accepted ones."""
    from agent_dlc.activities.feedback.suggest import suggest
    from agent_dlc.files.text import read_text
    from agent_dlc.reports.drafting import suggestions_report
    from agent_dlc.runtime.project import Project

    listed = [line.strip() for line in read_text(sessions).splitlines() if line.strip()] if sessions else []
    result = suggest(Project.open(workspace, config), subject, [*(session or ()), *listed], says or None)
    finish(result, suggestions_report(result), as_json, result.exit_code)


def diff(
    old: Annotated[str, typer.Argument(callback=utf8, help="A standard's folder, or a stored version.")],
    new: Annotated[
        str | None, typer.Argument(callback=utf8, help="Without it: OLD against its last scored version.")
    ] = None,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Show what changed in a standard, and score the same stored runs under both versions."""
    from agent_dlc.activities.define.diff import diff
    from agent_dlc.reports.drafting import diff_report
    from agent_dlc.runtime.project import Project

    result = diff(Project.open(workspace, config), old, new)
    finish(result, diff_report(result), as_json)
