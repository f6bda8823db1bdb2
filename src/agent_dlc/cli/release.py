"""`dlc release` and `dlc verify`."""

from pathlib import Path
from typing import Annotated

import msgspec
import typer

from agent_dlc.cli.ci import JunitFile, SummaryFile, write_for_ci
from agent_dlc.cli.common import AsJson, ConfigFile, StandardFolder, WorkspaceFolder, finish, utf8

ManifestFile = Annotated[
    Path | None,
    typer.Option("--manifest", metavar="FILE", dir_okay=False, help="Write the decision for a router, as JSON."),
]
BundleFolder = Annotated[
    Path | None, typer.Option("--bundle", metavar="PATH", help="Write the evidence to this folder.")
]


def release(
    standard: StandardFolder,
    evaluation: Annotated[str | None, typer.Option(metavar="ID", callback=utf8, help="Default: the latest.")] = None,
    manifest: ManifestFile = None,
    bundle: BundleFolder = None,
    unmasked: Annotated[bool, typer.Option("--unmasked", help="Leave personal data in what is written.")] = False,
    baseline: Annotated[
        Path | None, typer.Option(metavar="BUNDLE", help="Fail only on a regression against this bundle.")
    ] = None,
    restart: Annotated[
        bool, typer.Option("--restart", help="Let a new decision restart a rollout that stopped with the same agent.")
    ] = False,
    junit: JunitFile = None,
    summary: SummaryFile = None,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Decide, intent by intent, whether an evaluated version may ship."""
    from agent_dlc.activities.bundle.baseline import against_baseline, read_baseline
    from agent_dlc.activities.bundle.outputs import write_outputs
    from agent_dlc.activities.project import Project
    from agent_dlc.activities.release import decide_and_record
    from agent_dlc.activities.rollouts import stopped_after
    from agent_dlc.errors import InputError
    from agent_dlc.reports.bundle import baseline_report, bundle_report
    from agent_dlc.reports.decision import decision_report
    from agent_dlc.reports.publishing import stopped_report

    if bundle and baseline and bundle.resolve() == baseline.resolve():
        raise InputError("--bundle would replace the baseline, whatever the result; name another folder")
    project = Project.open(workspace, config)
    earlier = read_baseline(baseline) if baseline else None
    decided = decide_and_record(project, standard, evaluation)
    decision = decided.decision
    stopped = stopped_after(project.workspace, decision, restart=restart)
    against = against_baseline(earlier, decided) if earlier else None
    write_for_ci(project, decision.evaluation, junit, summary, decision, against, masked=not unmasked)
    decision = write_outputs(project, decided, manifest, bundle, masked=not unmasked)
    document = msgspec.to_builtins(decision) | {"stopped": stopped}
    report = [*decision_report(decision), *stopped_report(stopped), *bundle_report(decision)]
    if against:
        document["baseline"] = against
        report += baseline_report(against)
    finish(document, report, as_json, (against or decision).exit_code)


def verify(
    bundle: Annotated[Path, typer.Argument(metavar="BUNDLE", help="A folder that `dlc release --bundle` wrote.")],
    expect: Annotated[
        str | None, typer.Option(metavar="DIGEST", callback=utf8, help="The digest that it must have.")
    ] = None,
    allow_code: Annotated[bool, typer.Option("--allow-code", help="Run the bundle's Python checks.")] = False,
    workspace: WorkspaceFolder = None,
    as_json: AsJson = False,
) -> None:
    """Score a bundle's runs again, and check its files, verdicts and decision. It needs no workspace."""
    from agent_dlc.activities.bundle import verify
    from agent_dlc.reports.bundle import verification_report

    result = verify(bundle, expect, allow_code=allow_code)
    finish(result, verification_report(result, pinned=expect is not None), as_json, result.exit_code)
