"""Where the app finds a project's standards, and what it shows while their files cannot be read."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from agent_dlc.checks import Scorer, Scorers
from agent_dlc.errors import InputError
from agent_dlc.files.documents import Document, read_yaml
from agent_dlc.runtime.project import Project
from agent_dlc.standard import Standard, load_standard
from agent_dlc.store.versions import standard_folders, terms_of
from agent_dlc.store.views import last_used_version

_FILE = "standard.yaml"


def project_standards(project: Project) -> dict[str, Path]:
    """By name: those that the workspace knows, the latest first, and the project's `standard` folder."""
    with project.workspace.read() as con:
        stored = standard_folders(con)
    found = {name: _own_folder(project, name, folder) for name, folder in stored.items()}
    default = project.root / "standard"
    if (default / _FILE).is_file() and (name := _name_in(default)):
        found.setdefault(name, default)
    return found


def _own_folder(project: Project, name: str, stored: Path) -> Path:
    """The workspace stores absolute paths, which after a copy or a move lead to the original project."""
    if stored.is_relative_to(project.root) and stored.is_dir():
        return stored
    tails = [Path(*stored.parts[at:]) for at in range(1, len(stored.parts))]
    roots = project.root, project.workspace.folder.parent
    for folder in (*(root / tail for tail in tails for root in roots), project.root / "standard", project.root):
        if (folder / _FILE).is_file() and _name_in(folder) in (name, None):
            return folder
    return stored


def _name_in(folder: Path) -> str | None:
    with suppress(InputError):
        data = read_yaml(folder / _FILE).data
        if isinstance(data, dict) and isinstance(name := data.get("name"), str):
            return name
    return None


class Loaded(NamedTuple):
    scorers: Scorers
    problem: str | None = None
    """Why the folder could not be read. The scorers are then those of the stored standard."""


def load_or_stored(project: Project, name: str, folder: Path) -> Loaded:
    try:
        return Loaded(_scorers(folder, _stamps(folder)))
    except InputError as error:
        with project.workspace.read() as con:
            if not (version := last_used_version(con, name)):
                raise
            terms = terms_of(con, version)
        source, scorers = Document(folder / _FILE, terms.written()), []
        for index, criterion in enumerate(terms.criteria):
            with suppress(InputError):  # A check may need a file of the folder.
                scorers.append(Scorer.read(criterion, source.part("criteria", index), folder, None, terms))
        return Loaded(Scorers(Standard(folder, source, terms, (), ()), tuple(scorers)), str(error))


@lru_cache(maxsize=16)
def _scorers(folder: Path, _stamps: object) -> Scorers:
    """Cached until a file changes, as parsing a golden set takes longer than the rest of the page."""
    return Scorers.of(load_standard(folder))


def _stamps(folder: Path) -> frozenset[tuple[str, int, int]]:
    stats = {path.name: path.stat() for path in folder.glob("*") if path.is_file()}
    return frozenset((name, stat.st_ctime_ns, stat.st_size) for name, stat in stats.items())
