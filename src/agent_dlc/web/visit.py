"""The context of a request: the project, the standard that is being looked at, and who is looking."""

import re
import shlex
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlencode

import jinja2
import msgspec
from fastapi import Depends, Request
from fastapi.responses import HTMLResponse

from agent_dlc.config import CONFIG
from agent_dlc.errors import InputError
from agent_dlc.render.blocks import cell, clipped, counted, printable
from agent_dlc.render.session import stretches
from agent_dlc.reports.evaluation import percent, span
from agent_dlc.runtime.project import Project
from agent_dlc.standard import Criterion, Terms
from agent_dlc.store.retention import GONE
from agent_dlc.store.views import open_alert_counts
from agent_dlc.traces.values import as_text
from agent_dlc.web.access import SignIns
from agent_dlc.web.folders import Loaded, load_or_stored, project_standards

_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')


def pretty(value: Any) -> str:
    """Arguments or a result, formatted for display."""
    text = as_text(value)
    if text.lstrip().startswith(("{", "[")):
        # Only the spacing and the escapes in strings change. Decoding it all would turn 19.90 into 19.9.
        with suppress(msgspec.DecodeError, RecursionError, UnicodeError):
            spaced = msgspec.json.format(text, indent=0 if len(text) <= 80 else 2)
            text = _STRING.sub(lambda found: msgspec.json.encode(msgspec.json.decode(found[0])).decode(), spaced)
    return printable(text)


def ago(time: datetime) -> str:
    seconds = (datetime.now(UTC) - time.replace(tzinfo=time.tzinfo or UTC)).total_seconds()
    for unit, length in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return f"{counted(int(seconds // length), unit)} ago"
    return "just now"


def criteria_in(text: str, terms: Terms) -> list[Criterion]:
    """Those that a message names by their id."""
    return [one for one in terms.criteria if re.search(rf"(?<![\w-]){re.escape(one.id)}(?![\w-])", text)]


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("agent_dlc.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals |= {"PRUNED": GONE, "criteria_in": criteria_in}
TEMPLATES.filters |= {
    fn.__name__: fn for fn in (ago, cell, clipped, counted, percent, pretty, printable, span, stretches)
}


@dataclass
class Visitor:
    request: Request

    @property
    def project(self) -> Project:
        project: Project = self.request.app.state.project
        return project

    @property
    def sign_ins(self) -> SignIns:
        sign_ins: SignIns = self.request.app.state.sign_ins
        return sign_ins

    @property
    def who(self) -> str:
        return str(self.request.state.who or "")

    @cached_property
    def standards(self) -> dict[str, Path]:
        """By name: those given to `dlc serve`, else those of the project."""
        given: dict[str, Path] = self.request.app.state.standards
        return given or project_standards(self.project)

    @cached_property
    def open_alerts(self) -> dict[str, int]:
        """How many, by standard."""
        with self.project.workspace.read() as con:
            return open_alert_counts(con)

    @cached_property
    def standard(self) -> str | None:
        """The name in the URL, else the one last chosen, else the first. None in an empty workspace.

        A page about one evaluation or finding sets it to that one's standard.
        """
        asked = self.request.query_params.get("standard")
        if asked and asked not in self.standards:
            raise InputError(f"this workspace has no standard {asked!r}")
        remembered = self.request.cookies.get(self.sign_ins.cookie("standard"))
        chosen = (name for name in self.standards if name.encode().hex() == remembered)
        return asked or next(chosen, next(iter(self.standards), None))

    @property
    def folder(self) -> Path | None:
        return self.standards.get(self.standard or "")

    @cached_property
    def problems(self) -> set[str]:
        """Why this page shows a stored standard in place of its files."""
        return set()

    def load(self, standard: str) -> Loaded:
        loaded = load_or_stored(self.project, standard, self.standards[standard])
        if loaded.problem:
            self.problems.add(loaded.problem)
        return loaded

    def terms(self, standard: str) -> Terms:
        return self.load(standard).scorers.standard.terms

    def link(self, path: str) -> str:
        """To another page of the standard that this one shows."""
        with suppress(InputError):  # The page that refuses an unknown standard has links too.
            if len(self.standards) > 1:
                return f"{path}?{urlencode({'standard': self.standard})}"
        return path

    def command(self, name: str, *options: str) -> str:
        """A command on this standard, to be run in the folder where the app was started."""
        here, project = Path.cwd(), self.project

        def short(path: Path) -> str:
            return str(path.relative_to(here) if path.is_relative_to(here) else path)

        words = ["dlc", name, short(self.folder) if self.folder else "standard", *options]
        if project.workspace.folder != here / ".dlc":
            words += ["--workspace", short(project.workspace.folder)]
        if project.root != here:
            words += ["--config", short(project.root / CONFIG)]
        return shlex.join(words)

    def page(self, template: str, status: int = 200, **context: Any) -> HTMLResponse:
        response = HTMLResponse(TEMPLATES.get_template(template).render(visit=self, **context), status)
        if status == 200 and self.who and (asked := self.request.query_params.get("standard")):
            self.sign_ins.remember(self.request, response, "standard", asked.encode().hex())
        return response


Visit = Annotated[Visitor, Depends(Visitor)]
