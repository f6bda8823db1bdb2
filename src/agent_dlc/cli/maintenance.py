"""`dlc doctor`, and the commands that look after a workspace."""

from pathlib import Path
from typing import Annotated

import typer

from agent_dlc.cli.common import AsJson, ConfigFile, WorkspaceFolder, finish, utf8
from agent_dlc.cli.observe import Since, Sources


def doctor(
    standard: Annotated[Path | None, typer.Argument(metavar="[STANDARD]", help="The standard's folder.")] = None,
    sources: Sources = None,
    since: Since = None,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Check the settings, and whether traces carry what each criterion needs."""
    from agent_dlc.activities.observe.doctor import doctor
    from agent_dlc.reports.observe import diagnosis_report
    from agent_dlc.runtime.project import Project

    diagnosis = doctor(Project.open(workspace, config), standard, sources or (), since)
    finish(diagnosis, diagnosis_report(diagnosis), as_json, diagnosis.exit_code)


def prune(
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="Such as 90d. Default: `retention` in dlc.yaml.")
    ] = None,
    user: Annotated[
        str | None, typer.Option(metavar="ID", callback=utf8, help="Delete this user's sessions instead.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be deleted.")] = False,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Delete the content of old sessions, or of one user's. Counts and rates stay."""
    from agent_dlc.maintenance.prune import prune
    from agent_dlc.reports.maintenance import pruning_report
    from agent_dlc.runtime.project import Project

    pruned = prune(Project.open(workspace, config), older_than, user, dry_run=dry_run)
    finish(pruned, pruning_report(pruned), as_json)


def export(
    folder: Annotated[str, typer.Argument(metavar="FOLDER", callback=utf8, help="Where the files go.")],
    text: Annotated[bool, typer.Option("--text", help="Add conversations, users' ids and reasons, unmasked.")] = False,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Write results as Parquet files, one for each SQL view."""
    from agent_dlc.maintenance.export import export_parquet
    from agent_dlc.reports.maintenance import export_report
    from agent_dlc.runtime.project import Project

    result = export_parquet(Project.open(workspace, config).workspace, folder, text=text)
    finish(result, export_report(result), as_json)


_LOCATION_HELP = "A folder or s3://BUCKET/PREFIX. Default: backups/ under `storage` in dlc.yaml."


def backup(
    destination: Annotated[
        str | None, typer.Argument(metavar="[DESTINATION]", callback=utf8, help=_LOCATION_HELP)
    ] = None,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Copy the workspace, also while it is in use, and delete backups older than `retention`."""
    from agent_dlc.maintenance.backup import backup
    from agent_dlc.reports.maintenance import backup_report
    from agent_dlc.runtime.project import Project

    made = backup(Project.open(workspace, config), destination)
    finish(made, backup_report(made), as_json)


def restore(
    source: Annotated[
        str | None,
        typer.Argument(metavar="[SOURCE]", callback=utf8, help=f"One backup, or where they are. {_LOCATION_HELP}"),
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Move the workspace's current data aside.")] = False,
    if_empty: Annotated[
        bool, typer.Option("--if-empty", help="Do nothing if the workspace holds results, or there is no backup.")
    ] = False,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Fill the workspace from the newest backup, or from the one named."""
    from agent_dlc.maintenance.restore import restore
    from agent_dlc.reports.maintenance import restore_report
    from agent_dlc.runtime.project import Project

    result = restore(Project.open(workspace, config), source, replace=replace, if_empty=if_empty)
    finish(result, restore_report(result), as_json)
