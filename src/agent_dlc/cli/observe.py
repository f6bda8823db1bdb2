"""`dlc observe`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from agent_dlc.cli.common import AsJson, ConfigFile, StandardFolder, WorkspaceFolder, finish

log = logging.getLogger(__name__)

Sources = Annotated[
    list[str] | None,
    typer.Option(
        "--source", metavar="URI", help="cloudwatch://GROUP, s3://BUCKET/PREFIX or a path. Default: those in dlc.yaml."
    ),
]
Since = Annotated[str | None, typer.Option("--since", metavar="TIME", help="A date, a time, or an age: 24h, 7d.")]
Until = Annotated[str | None, typer.Option("--until", metavar="TIME", help="Up to this moment, but not including it.")]


def observe(
    standard: StandardFolder,
    sources: Sources = None,
    since: Since = None,
    until: Until = None,
    sample: Annotated[
        float, typer.Option(metavar="RATE", help="The share of sessions for model judges. Checks see them all.")
    ] = 1.0,
    outcomes: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table of outcomes and user feedback, by `session`.")
    ] = None,
    rescore: Annotated[
        bool, typer.Option("--rescore", help="Score stored sessions again where a criterion or check has changed.")
    ] = False,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Score production sessions, and group their failures into findings."""
    from agent_dlc.activities.observe import observe
    from agent_dlc.activities.project import Project
    from agent_dlc.reports.observation import observation_report

    project = Project.open(workspace, config)
    observation = observe(project, standard, sources or (), since, until, sample, outcomes=outcomes, rescore=rescore)
    if as_json:
        for failure in observation.unread:
            log.warning("could not read %s", failure)
        for item in observation.quarantine:
            log.warning("quarantined %s: %s", item.where, item.reason)
    finish(observation, observation_report(observation), as_json, observation.exit_code)


def watch(
    standard: StandardFolder,
    sources: Sources = None,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Check what is new in production against hard constraints and stop conditions."""
    from agent_dlc.activities.observe import watch
    from agent_dlc.activities.project import Project
    from agent_dlc.reports.observation import observation_report

    observation = watch(Project.open(workspace, config), standard, sources or ())
    finish(observation, observation_report(observation), as_json, observation.exit_code)
