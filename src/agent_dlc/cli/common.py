"""The arguments that commands share, and how each one prints its result and exits."""

from pathlib import Path
from typing import Annotated, NoReturn, Protocol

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
JunitFile = Annotated[Path | None, typer.Option("--junit", metavar="FILE", dir_okay=False, help="Write JUnit XML.")]
SummaryFile = Annotated[
    Path | None, typer.Option("--summary", metavar="FILE", dir_okay=False, help="Write Markdown for a pull request.")
]


def finish(document: object, report: Report, as_json: bool, code: int = 0) -> NoReturn:
    """Prints the document as JSON or the report for a person, and exits."""
    if as_json:
        print(msgspec.json.format(msgspec.json.encode(document, enc_hook=str)).decode())
    else:
        from agent_dlc.render.terminal import show

        show(report)
    raise typer.Exit(code)


class _ApiResult(Protocol):
    @property
    def exit_code(self) -> int: ...

    def _report(self) -> Report: ...


def finish_with(result: _ApiResult, as_json: bool) -> NoReturn:
    """As `finish`, for a result of the Python API."""
    finish(result, result._report(), as_json, result.exit_code)
