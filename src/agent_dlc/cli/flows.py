"""`dlc run` and `dlc schedule`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agent_dlc.cli.common import AsJson, ConfigFile, StandardFolder, WorkspaceFolder, finish, utf8
from agent_dlc.cli.evaluate import OutcomesFile, Runs
from agent_dlc.cli.observe import Since, Sources, Until
from agent_dlc.cli.release import BundleFolder, ManifestFile
from agent_dlc.errors import InputError
from agent_dlc.render.blocks import Bullets, Heading, Report, Table
from agent_dlc.runtime.exit_codes import Exit

if TYPE_CHECKING:
    from agent_dlc.flows.deploy import Deployed

log = logging.getLogger(__name__)

_FLOW = "define, build, evaluate, release, observe, feedback, gate, watch, nightly, backfill or lifecycle."


def run(
    flow: Annotated[str, typer.Argument(metavar="FLOW", help=_FLOW)],
    standard: StandardFolder,
    runs: Runs = None,
    outcomes: OutcomesFile = None,
    evaluation: Annotated[
        str | None, typer.Option(metavar="ID", callback=utf8, help="For release. Default: the latest.")
    ] = None,
    manifest: ManifestFile = None,
    bundle: BundleFolder = None,
    sources: Sources = None,
    since: Since = None,
    until: Until = None,
    sample: Annotated[float | None, typer.Option(metavar="RATE", help="The share of sessions for judges.")] = None,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Run a Prefect flow here, on the configured Prefect server or a temporary one."""
    from agent_dlc.activities.evaluate.live import configured_agent
    from agent_dlc.activities.observe import checked_window
    from agent_dlc.flows.local import run_flow, start_prefect
    from agent_dlc.runtime.project import Project

    options = {
        "runs": runs,
        "outcomes": outcomes,
        "evaluation": evaluation,
        "manifest": manifest,
        "bundle": bundle,
        "sources": sources,
        "since": since,
        "until": until,
        "sample": sample,
    }
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    takes = _parameters(flow, given)

    # Prefect is slow to start, so the usual mistakes are caught first.
    project = Project.open(workspace, config)
    project.scorers(standard)
    _check_exist(*(runs or ()), outcomes, *(Path(uri).expanduser() for uri in sources or () if "://" not in uri))
    if "runs" in takes and not runs:
        configured_agent(project)
    if flow == "backfill" and not since:
        raise InputError("a backfill needs --since")
    if "sources" in takes:
        checked_window(project, sources or (), since, until, sample or 0)
    if "workspace" in takes:
        given |= {"workspace": project.workspace.folder, "config": config}

    start_prefect(project.workspace)
    flow_result = run_flow(flow, standard=standard, **given)
    state = flow_result.decisive.state
    document = {"flow": flow, "flow_run": flow_result.flow_run, "state": state, **flow_result.results}
    finish(document, [*flow_result.report, Heading(f"Flow {flow}: {state}")], as_json, flow_result.decisive.code)


def _parameters(flow: str, given: dict[str, Any]) -> tuple[str, ...]:
    from agent_dlc.files.schema import did_you_mean
    from agent_dlc.flows.local import FLOWS

    if flow not in FLOWS:
        raise InputError(f"unknown flow {flow!r}; {did_you_mean(flow, FLOWS)}")
    takes = FLOWS[flow].parameters
    if unused := ["--source" if name == "sources" else f"--{name}" for name in given if name not in takes]:
        raise InputError(f"the flow {flow} has no use for {', '.join(unused)}")
    return takes


def _check_exist(*paths: Path | None) -> None:
    for path in paths:
        if path and not path.exists():
            raise InputError(f"{path}: no such file or folder")


def schedule(
    standards: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[STANDARD]...", help="Default: every standard that `dlc pull` has installed."),
    ] = None,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Deploy each standard's flows to the Prefect server in PREFECT_API_URL. What is paused there stays paused."""
    from agent_dlc.flows.local import start_prefect
    from agent_dlc.runtime.project import Project

    project = Project.open(workspace, config)
    folders = standards or sorted(project.workspace.folder.glob("published/[!.]*"))
    named, refused = _by_name(folders)
    if refused and not named:
        raise InputError("\n".join(refused))
    if named and not project.config.sources:
        log.warning("dlc.yaml lists no `sources`, so nightly and watch get no schedule")

    start_prefect(project.workspace, temporary=False)
    from agent_dlc.flows.deploy import deployer

    with deployer(project, config) as server:
        deployed = [one for name, folder in named.items() for one in server.deploy(name, folder)]
    document = {"standards": list(named), "deployments": deployed, "refused": refused}
    finish(document, _report(deployed, refused), as_json, Exit.BAD_INPUT if refused else Exit.MET)


def _by_name(folders: list[Path]) -> tuple[dict[str, Path], list[str]]:
    """A standard that cannot be read does not keep the others from their schedule."""
    from agent_dlc.flows.local import deployment_name
    from agent_dlc.standard import load_standard

    named: dict[str, Path] = {}
    refused = []
    for folder in folders:
        try:
            name = deployment_name(load_standard(folder).name)
        except InputError as error:
            refused.append(str(error))
            continue
        if not named.setdefault(name, folder).samefile(folder):
            refused.append(f"{folder}: {named[name]} is deployed as {name} too; give each standard a name of its own")
    return named, refused


def _report(deployed: list["Deployed"], refused: list[str]) -> Report:
    if not deployed:
        return [Heading("No standard has been published yet. To schedule one here: dlc schedule STANDARD")]
    rows = [(one.name, _when(one), one.change) for one in deployed]
    report: Report = [Table(("Deployment", "Runs", "Change"), rows)]
    return [*report, Heading("Not scheduled", "bad"), Bullets(refused)] if refused else report


def _when(deployed: "Deployed") -> str:
    times = ", ".join(f"{one['cron']} ({one['timezone']})" for one in deployed.schedules) or "on demand"
    return f"paused: {times}" if deployed.paused else times
