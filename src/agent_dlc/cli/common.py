"""The arguments that commands share, the files that they write for CI, and how each one ends."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import msgspec
import typer

from agent_dlc.render.blocks import Report


def utf8(text: str | None) -> str | None:
    """For an argument that is stored or looked up. Python hands over bytes that are not UTF-8 as surrogates."""
    try:
        (text or "").encode()
    except UnicodeEncodeError:
        raise typer.BadParameter("it is not UTF-8 text") from None
    return text


StandardFolder = Annotated[Path, typer.Argument(metavar="STANDARD", help="The standard's folder.")]
WorkspaceFolder = Annotated[
    Path | None,
    typer.Option("--workspace", metavar="DIR", envvar="DLC_WORKSPACE", help="Where results are kept. Default: .dlc"),
]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", envvar="DLC_CONFIG", help="Settings. Default: dlc.yaml")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
By = Annotated[str, typer.Option("--by", metavar="NAME", callback=utf8, help="Who does this.")]


def finish(document: object, report: Report, as_json: bool, code: int = 0) -> NoReturn:
    """Prints the document as JSON or the report for a person, and exits."""
    if as_json:
        print(msgspec.json.format(msgspec.json.encode(document, enc_hook=str)).decode())
    else:
        from agent_dlc.render.terminal import show

        show(report)
    raise typer.Exit(code)


if TYPE_CHECKING:
    from agent_dlc.activities.release.bundle.baseline import AgainstBaseline
    from agent_dlc.runtime.project import Project
    from agent_dlc.store.decisions import Decision

JunitFile = Annotated[Path | None, typer.Option("--junit", metavar="FILE", dir_okay=False, help="Write JUnit XML.")]
SummaryFile = Annotated[
    Path | None, typer.Option("--summary", metavar="FILE", dir_okay=False, help="Write Markdown for a pull request.")
]


def write_for_ci(
    project: "Project",
    evaluation: str,
    junit: Path | None,
    summary: Path | None,
    decision: "Decision | None" = None,
    baseline: "AgainstBaseline | None" = None,
    *,
    masked: bool = True,
) -> None:
    if not junit and not summary:
        return
    from agent_dlc.activities.evaluate.exports import for_reports
    from agent_dlc.files.text import write_text
    from agent_dlc.reports.junit import junit_xml
    from agent_dlc.reports.release import summary_markdown

    shown = for_reports(project, evaluation, decision, masked=masked)
    for path, render in ((junit, junit_xml), (summary, summary_markdown)):
        if path:
            write_text(path, render(*shown, baseline))
