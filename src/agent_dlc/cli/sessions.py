"""`dlc sessions`: finding production sessions."""

from typing import Annotated, Any

import typer

from agent_dlc.cli.common import AsJson, ConfigFile, StandardFolder, WorkspaceFolder, finish, utf8


def _option(name: str, metavar: str, says: str) -> Any:
    return typer.Option(name, metavar=metavar, callback=utf8, help=says, show_default=False)


def sessions(
    standard: StandardFolder,
    *,
    search: Annotated[str, _option("--search", "TEXT", "A session id, a user id, or words of the conversation.")] = "",
    user: Annotated[str, _option("--user", "ID", "Only this user's.")] = "",
    intent: Annotated[str, _option("--intent", "NAME", "Only this intent's.")] = "",
    version: Annotated[str, _option("--version", "VERSION", "Only this agent version's.")] = "",
    day: Annotated[str, _option("--day", "YYYY-MM-DD", "Only this day's, in UTC.")] = "",
    criterion: Annotated[str, _option("--criterion", "ID", "The criterion that --verdict is about.")] = "",
    verdict: Annotated[str, _option("--verdict", "VERDICT", "fail, error, pass or na.")] = "",
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=10_000_000, help="How many to list.")] = 200,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Find production sessions, newest first."""
    from agent_dlc.render.blocks import Report, Table, Text
    from agent_dlc.runtime.project import Project
    from agent_dlc.standard import load_standard
    from agent_dlc.store.search import SessionFilter, find_sessions

    name, wanted = load_standard(standard).name, SessionFilter(search, user, intent, version, day, criterion, verdict)
    with Project.open(workspace, config).workspace.read() as con:
        found = find_sessions(con, name, wanted, limit)
    rows: list[list[Text | str]] = [
        [one.session, one.user or "-", f"{one.time:%Y-%m-%d %H:%M}", Text(", ".join(one.failed), "bad"), one.preview]
        for one in found.sessions
    ]
    report: Report = [
        Table(["session", "user", "UTC", "failed", "preview"], rows) if rows else Text("No session fits.")
    ]
    if found.more:
        typer.echo(
            f"These are the newest {limit:,}, and there are more. Narrow the search, or raise --limit.", err=True
        )
    finish(found, report, as_json)
