"""The context of a request: the project, the standard that is being looked at, and who is looking."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import jinja2
import msgspec
from fastapi import Depends, Request
from fastapi.responses import HTMLResponse

from agent_dlc.checks.values import parsed
from agent_dlc.errors import InputError
from agent_dlc.render.blocks import cell, clipped, counted, printable
from agent_dlc.reports.evaluation import percent, span
from agent_dlc.runtime.project import Project
from agent_dlc.store.versions import standard_folders


def pretty(value: Any) -> str:
    """Arguments or a result, formatted for display."""
    data = parsed(value)
    if isinstance(data, str):
        return printable(data)
    compact = msgspec.json.encode(data)
    return printable(msgspec.json.format(compact, indent=0 if len(compact) <= 80 else 2).decode())


def ago(time: datetime) -> str:
    seconds = (datetime.now(UTC) - time.replace(tzinfo=time.tzinfo or UTC)).total_seconds()
    for unit, length in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return f"{counted(int(seconds // length), unit)} ago"
    return "just now"


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("agent_dlc.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {fn.__name__: fn for fn in (ago, cell, clipped, counted, percent, pretty, printable, span)}


@dataclass
class Visitor:
    request: Request

    @property
    def project(self) -> Project:
        project: Project = self.request.app.state.project
        return project

    @property
    def who(self) -> str:
        return str(self.request.state.who or "")

    @cached_property
    def standards(self) -> dict[str, Path]:
        """By name: those given to `dlc serve`, else all that the workspace knows, the latest first."""
        given: dict[str, Path] = self.request.app.state.standards
        if given:
            return given
        with self.project.workspace.read() as con:
            return standard_folders(con)

    @cached_property
    def standard(self) -> str | None:
        """The name in the URL, else the one last chosen, else the first. None in an empty workspace."""
        asked = self.request.query_params.get("standard")
        if asked and asked not in self.standards:
            raise InputError(f"this workspace has no standard {asked!r}")
        remembered = self.request.cookies.get("dlc_standard")
        chosen = (name for name in self.standards if name.encode().hex() == remembered)
        return asked or next(chosen, next(iter(self.standards), None))

    @property
    def folder(self) -> Path | None:
        return self.standards[self.standard] if self.standard else None

    def page(self, template: str, status: int = 200, **context: Any) -> HTMLResponse:
        response = HTMLResponse(TEMPLATES.get_template(template).render(visit=self, **context), status)
        if status == 200 and self.who and (asked := self.request.query_params.get("standard")):
            response.set_cookie("dlc_standard", asked.encode().hex(), httponly=True, samesite="lax")
        return response


Visit = Annotated[Visitor, Depends(Visitor)]
