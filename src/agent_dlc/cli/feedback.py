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
    from agent_dlc.activities.feedback.review import Reviewed, Shown

triage_app = typer.Typer(name="triage", help="Review what Observe found.", no_args_is_help=True, rich_markup_mode=None)

Finding = Annotated[str, typer.Argument(metavar="FINDING", callback=utf8, help="A finding's id, or its start.")]
FindingOrSession = Annotated[
    str,
    typer.Argument(metavar="FINDING", callback=utf8, help="A finding's id or its start, or a production session's id."),
]
Findings = Annotated[list[str], typer.Argument(metavar="FINDING...", help="One or more ids, or their starts.")]
OneSession = Annotated[str | None, typer.Option("--session", metavar="ID", help="This session of the finding alone.")]
Revision = Annotated[
    int | None,
    typer.Option("--revision", metavar="N", help="The session's `revision` when you read it. Refuses if it changed."),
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
    finding: FindingOrSession,
    session: OneSession = None,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Show the criterion, and a session with its offending steps."""
    from agent_dlc.activities.feedback.queue import show
    from agent_dlc.reports.feedback import finding_report
    from agent_dlc.runtime.project import Project

    shown = show(Project.open(workspace, config), finding, session)
    if session is not None and not (shown.session and shown.session.session == session):
        raise InputError(f"the session {session!r} is not in {finding}")
    finish(shown, finding_report(shown), as_json)


@triage_app.command()
def confirm(
    findings: Findings,
    by: By,
    expected: Annotated[
        str, typer.Option("--expected", metavar="TEXT", callback=utf8, help="What it should have done.")
    ] = "",
    session: OneSession = None,
    revision: Revision = None,
    seen: Seen = None,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """The agent failed: make it a regression case."""
    from agent_dlc.activities.feedback.review import act
    from agent_dlc.runtime.project import Project

    _finish(
        act(Project.open(workspace, config), "confirm", _shown(findings, seen, session, revision), by, expected),
        as_json,
    )


@triage_app.command()
def missing(
    finding: FindingOrSession,
    by: By,
    says: Annotated[str, typer.Option("--says", metavar="TEXT", callback=utf8, help="The requirement, in your words.")],
    session: OneSession = None,
    revision: Revision = None,
    seen: Seen = None,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """The standard lacks a criterion: make it a ticket."""
    from agent_dlc.activities.feedback.review import missing
    from agent_dlc.runtime.project import Project

    _finish(
        [missing(Project.open(workspace, config), finding, by, says, seen=seen, session=session, revision=revision)],
        as_json,
    )


@triage_app.command()
def dismiss(
    findings: Findings,
    by: By,
    why: Annotated[str, typer.Option("--why", metavar="TEXT", callback=utf8, help="What the scorer got wrong.")],
    session: OneSession = None,
    revision: Revision = None,
    every: Annotated[bool, typer.Option("--all", help="Every session of each finding.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    seen: Seen = None,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """The scorer was wrong: make it an audit case, which holds up releases until the scorer is fixed."""
    from agent_dlc.activities.feedback.queue import show
    from agent_dlc.activities.feedback.review import act
    from agent_dlc.runtime.project import Project

    project = Project.open(workspace, config)
    shown = _shown(findings, seen, session, revision)
    if every and session is not None:
        raise InputError("give --session or --all, not both")
    if len(shown) > 1 and not every:
        raise InputError("to dismiss several findings, with every session of each, add --all")
    for index, one in enumerate(shown):
        detail = show(project, one.finding, session)
        if not (detail.finding and detail.dismissal):
            continue
        log.warning("%s", detail.dismissal)
        count = detail.finding.sessions if session is None else 1
        question = f"Dismiss all {count} sessions of {detail.finding.id}?" if count > 1 else "Dismiss it?"
        asks = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty() and not (yes or as_json)
        if asks and not typer.confirm(question, err=True):
            raise InputError("not dismissed; --session ID dismisses one session alone")
        if session is None and (every or asks):
            shown[index] = one._replace(sessions=count)
    _finish(act(project, "dismiss", shown, by, why), as_json)


@triage_app.command()
def fine(
    findings: Findings,
    by: By,
    seen: Seen = None,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Nothing is wrong with a session that no criterion failed."""
    from agent_dlc.activities.feedback.review import act
    from agent_dlc.runtime.project import Project

    _finish(act(Project.open(workspace, config), "fine", _shown(findings, seen), by), as_json)


@triage_app.command()
def defer(
    findings: Findings,
    by: By,
    days: Annotated[int, typer.Option("--days", metavar="N", help="For how long.")] = 7,
    seen: Seen = None,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Take a finding out of the queue for a while."""
    from agent_dlc.activities.feedback.review import act
    from agent_dlc.runtime.project import Project

    _finish(act(Project.open(workspace, config), "defer", _shown(findings, seen), by, days=days), as_json)


@triage_app.command()
def assign(
    findings: Findings,
    by: By,
    to: Annotated[str, typer.Option("--to", metavar="NAME", callback=utf8, help="Empty for nobody.")],
    seen: Seen = None,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Give a finding to someone."""
    from agent_dlc.activities.feedback.review import act
    from agent_dlc.runtime.project import Project

    _finish(act(Project.open(workspace, config), "assign", _shown(findings, seen), by, to), as_json)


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

    _finish([note(Project.open(workspace, config), finding, by, text, seen=seen)], as_json)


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

    _finish([undo(Project.open(workspace, config), finding, by, seen=seen)], as_json)


def _shown(
    findings: list[str], seen: int | None, session: str | None = None, revision: int | None = None
) -> list["Shown"]:
    from agent_dlc.activities.feedback.review import Shown

    if len(findings) > 1 and (seen, session, revision) != (None, None, None):
        raise InputError("--seen, --session and --revision are for one finding")
    return [Shown(utf8(one) or "", seen, session and utf8(session), revision) for one in dict.fromkeys(findings)]


def _finish(reviewed: list["Reviewed"], as_json: bool) -> None:
    from agent_dlc.reports.feedback import review_report

    for warning in (warning for one in reviewed for warning in one.warnings):
        log.warning("%s", warning)
    report = [block for one in reviewed for block in review_report(one)]
    finish(reviewed[0] if len(reviewed) == 1 else {"reviews": reviewed}, report, as_json)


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
