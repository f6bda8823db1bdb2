"""`infra/deploy` and `infra/destroy`. They need the checkout, so are not commands of `dlc`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from agent_dlc.cli import main
from agent_dlc.cli.common import AsJson, ConfigFile, finish
from agent_dlc.config import CONFIG
from agent_dlc.errors import InputError
from agent_dlc.hosting.deployment import Deployment, DeploymentResult
from agent_dlc.render.blocks import Bullets, Heading, Report, Table

Name = Annotated[str, typer.Option("--name", metavar="NAME", help="Tells deployments in one account and region apart.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the changes, and make none.")]


def deploy(
    standards: Annotated[list[Path], typer.Argument(metavar="STANDARD...", help="Each gets a missed-run alarm.")],
    name: Name = "main",
    subnet: Annotated[str | None, typer.Option(metavar="ID", help="At first: one of the default VPC.")] = None,
    instance_type: Annotated[str | None, typer.Option(metavar="TYPE", help="x86-64. At first: t3.large")] = None,
    volume_size: Annotated[int | None, typer.Option(metavar="GB", min=1, max=16_384, help="At first: 100")] = None,
    email: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Subscribe it to the alerts.")] = None,
    prefect_url: Annotated[str | None, typer.Option(metavar="URL", help="Your Prefect API, in place of ours.")] = None,
    dry_run: DryRun = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Create or update the host and its data in AWS. An option that is left out keeps its last value."""
    options = {
        "Subnet": subnet,
        "InstanceType": instance_type,
        "VolumeSize": volume_size,
        "Email": email,
        "PrefectUrl": prefect_url,
    }
    given = {key: str(value).strip() for key, value in options.items() if value is not None}
    result = Deployment(name).deploy(config or Path(CONFIG), standards, given, dry_run=dry_run)
    next_steps = [f"Publish with: dlc publish STANDARD --to {result.storage}", f"Alerts go to {result.topic}"]
    finish(result, [*_report(result), *([Bullets(next_steps)] if result.storage else [])], as_json)


def destroy(
    name: Name = "main",
    delete_data: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Also delete the volume, backups, releases and tokens. Repeat the name."),
    ] = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Remove the host. Its data stays, and the next deployment reuses it."""
    if delete_data not in (None, name):
        raise InputError(f"to delete the data of {name} for good, give --delete-data {name}")
    result = Deployment(name).destroy(data=delete_data is not None, dry_run=dry_run)
    kept = f"The volume, the tokens and {result.storage} stay, and cost money until --delete-data {name}"
    finish(result, [*_report(result), *([Bullets([kept])] if result.storage else [])], as_json)


def _report(result: DeploymentResult) -> Report:
    if not result.changes:
        return [Heading("Nothing to change")]
    rows = [(one.stack, one.action, one.resource, one.type) for one in result.changes]
    return [
        Table(("Stack", "Change", "Resource", "Type"), rows),
        Heading("Dry run: nothing was changed" if result.dry_run else "Done"),
    ]


def script(name: str, *args: str) -> None:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    commands: dict[str, Callable[..., None]] = {"deploy": deploy, "destroy": destroy}
    app.command()(commands[name])
    main(args, app, f"infra/{name}")


if __name__ == "__main__":
    script(*sys.argv[1:])
