"""The commands of Feedback: triage, in a terminal or in the app, and `dlc feedback`."""

import getpass
import json
import logging
import os
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from agent_dlc.cli.common import AsJson, By, ConfigFile, StandardFolder, WorkspaceFolder, finish, finish_with, utf8
from agent_dlc.errors import InputError

log = logging.getLogger(__name__)

if TYPE_CHECKING:
    from agent_dlc.activities.feedback.review import Reviewed

triage_app = typer.Typer(name="triage", help="Review what Observe found.", no_args_is_help=True, rich_markup_mode=None)

Finding = Annotated[str, typer.Argument(metavar="FINDING", callback=utf8, help="A finding's id, or its start.")]
FindingOrSession = Annotated[
    str,
    typer.Argument(metavar="FINDING", callback=utf8, help="A finding's id or its start, or a production session's id."),
]
Seen = Annotated[
    int | None,
    typer.Option("--seen", metavar="N", help="The finding's `seen` when you read it. Refuses if others acted since."),
]


@triage_app.command("list")
def list_findings(
    standard: StandardFolder,
    reviewed: Annotated[bool, typer.Option("--all", help="Include reviewed findings.")] = False,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """List open findings, by tier and volume."""
    from agent_dlc.activities.feedback.queue import list_findings
    from agent_dlc.reports.feedback import queue_report
    from agent_dlc.runtime.project import Project

    queue = list_findings(Project.open(workspace, config), standard, reviewed)
    finish(queue, queue_report(queue), as_json)


@triage_app.command()
def show(
    finding: FindingOrSession, workspace: WorkspaceFolder = None, config: ConfigFile = None, as_json: AsJson = False
) -> None:
    """Show the criterion, and a session with its offending steps."""
    from agent_dlc.activities.feedback.queue import show
    from agent_dlc.reports.feedback import finding_report
    from agent_dlc.runtime.project import Project

    shown = show(Project.open(workspace, config), finding)
    finish(shown, finding_report(shown), as_json)


@triage_app.command()
def confirm(
    finding: Finding,
    by: By,
    expected: Annotated[
        str, typer.Option("--expected", metavar="TEXT", callback=utf8, help="What it should have result.")
    ] = "",
    seen: Seen = None,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """The agent failed: make it a regression case."""
    from agent_dlc.activities.feedback.review import confirm
    from agent_dlc.runtime.project import Project

    _finish(confirm(Project.open(workspace, config), finding, by, expected, seen=seen), as_json)


@triage_app.command()
def missing(
    finding: FindingOrSession,
    by: By,
    says: Annotated[str, typer.Option("--says", metavar="TEXT", callback=utf8, help="The requirement, in your words.")],
    seen: Seen = None,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """The standard lacks a criterion: make it a ticket."""
    from agent_dlc.activities.feedback.review import missing
    from agent_dlc.runtime.project import Project

    _finish(missing(Project.open(workspace, config), finding, by, says, seen=seen), as_json)


@triage_app.command()
def dismiss(
    finding: Finding,
    by: By,
    why: Annotated[str, typer.Option("--why", metavar="TEXT", callback=utf8, help="What the scorer got wrong.")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    seen: Seen = None,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """The scorer was wrong: make it an audit case, which holds up releases until the scorer is fixed."""
    from agent_dlc.activities.feedback.queue import show
    from agent_dlc.activities.feedback.review import dismiss
    from agent_dlc.runtime.project import Project

    project = Project.open(workspace, config)
    if consequence := show(project, finding).dismissal:
        log.warning("%s", consequence)
        at_a_terminal = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
        if at_a_terminal and not (yes or as_json or typer.confirm("Dismiss it?", err=True)):
            raise InputError("not dismissed")
    _finish(dismiss(project, finding, by, why, seen=seen), as_json)


@triage_app.command()
def fine(
    finding: Finding,
    by: By,
    seen: Seen = None,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Nothing is wrong with a session that no criterion failed."""
    from agent_dlc.activities.feedback.review import fine
    from agent_dlc.runtime.project import Project

    _finish(fine(Project.open(workspace, config), finding, by, seen=seen), as_json)


@triage_app.command()
def defer(
    finding: Finding,
    by: By,
    days: Annotated[int, typer.Option("--days", metavar="N", help="For how long.")] = 7,
    seen: Seen = None,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Take a finding out of the queue for a while."""
    from agent_dlc.activities.feedback.review import defer
    from agent_dlc.runtime.project import Project

    _finish(defer(Project.open(workspace, config), finding, by, days, seen=seen), as_json)


@triage_app.command()
def assign(
    finding: Finding,
    by: By,
    to: Annotated[str, typer.Option("--to", metavar="NAME", callback=utf8, help="Empty for nobody.")],
    seen: Seen = None,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Give a finding to someone."""
    from agent_dlc.activities.feedback.review import assign
    from agent_dlc.runtime.project import Project

    _finish(assign(Project.open(workspace, config), finding, by, to, seen=seen), as_json)


@triage_app.command()
def note(
    finding: FindingOrSession,
    by: By,
    text: Annotated[str, typer.Option("--text", metavar="TEXT", callback=utf8, help="The note.")],
    seen: Seen = None,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Add a note to a finding, or open one on a session."""
    from agent_dlc.activities.feedback.review import note
    from agent_dlc.runtime.project import Project

    _finish(note(Project.open(workspace, config), finding, by, text, seen=seen), as_json)


@triage_app.command()
def undo(
    finding: Finding,
    by: By,
    seen: Seen = None,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Take back your last action on a finding."""
    from agent_dlc.activities.feedback.review import undo
    from agent_dlc.runtime.project import Project

    _finish(undo(Project.open(workspace, config), finding, by, seen=seen), as_json)


def _finish(reviewed: "Reviewed", as_json: bool) -> None:
    from agent_dlc.reports.feedback import review_report

    for warning in reviewed.warnings:
        log.warning("%s", warning)
    finish(reviewed, review_report(reviewed), as_json)


def feedback(
    standard: StandardFolder,
    out: Annotated[
        Path | None,
        typer.Option("--out", metavar="DIR", help="Write every case here, in place of the standard's folder."),
    ] = None,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Turn reviews into regression cases, audit cases and tickets."""
    from agent_dlc import feedback

    finish_with(feedback(standard, out=out, workspace=workspace, config=config), as_json)


def serve(
    standards: Annotated[
        list[Path] | None, typer.Argument(metavar="[STANDARD]...", help="Default: those that the workspace knows.")
    ] = None,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65_535, help="0 takes a free one.")] = 8765,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Any but loopback needs sign-in.")] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A name in the app's URL. Repeatable.")
    ] = None,
    proxy_header: Annotated[str | None, typer.Option(metavar="NAME", help="Where a proxy names the reviewer.")] = None,
    proxy: Annotated[
        list[str] | None, typer.Option(metavar="NETWORK", help="That proxy's address. Repeatable.")
    ] = None,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Start the triage app. DLC_TOKEN, if it is set, is the token to sign in with."""
    import uvicorn

    from agent_dlc.runtime.project import Project
    from agent_dlc.web.access import TOKEN_VARIABLE, Access
    from agent_dlc.web.app import create_app

    user = "local"
    with suppress(KeyError, OSError):
        user = getpass.getuser()
    token = os.environ.get(TOKEN_VARIABLE) or None
    access = Access(host, tuple(allow_host or ()), token, proxy_header, tuple(proxy or ()), user)
    project = Project.open(workspace, config)
    with project.workspace.read():
        pass  # A workspace from a newer release is refused now, not on every page.
    app = create_app(project, standards or (), access)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
    print(json.dumps({"url": url}) if as_json else f"The triage app is at {url} (Ctrl-C stops it)", flush=True)
    # A forwarded address must not pass for the proxy's own.
    uvicorn.Server(uvicorn.Config(app, log_level="warning", proxy_headers=False)).run([listener])
