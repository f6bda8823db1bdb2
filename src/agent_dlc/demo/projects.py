"""Copying a bundled project to where a user can work on it. Nothing that exists is ever replaced."""

import shlex
import shutil
import sys
from collections.abc import Mapping
from itertools import count
from pathlib import Path

from agent_dlc.activities.define.json_schema import SCHEMA, standard_schema
from agent_dlc.errors import InputError
from agent_dlc.files.text import read_text, write_text
from agent_dlc.store import Workspace

STANDARD = "standard"
"""The standard's folder, in a project."""

_HERE = Path(__file__).parent


def init(folder: Path) -> list[Path]:
    """Writes the starter project, and returns its files."""
    files = _read(_HERE / "starter", "*.py", "*.yaml", f"{STANDARD}/*.yaml", f"{STANDARD}/audit/*")
    return _write(folder, files | {SCHEMA: standard_schema()})


def new_project(name: str, workspace: Path | None) -> Path:
    """A demo, in a folder of its own: `dlc-demo`, or `demo` in the workspace, numbered from the second on."""
    folder, suffix = _new_folder(Workspace(workspace).create() / "demo" if workspace else Path("dlc-demo"))
    standard = _read(_HERE.parent / "standards" / name, "standard.yaml", "golden.yaml", "audit/*")
    if workspace:
        # A workspace keeps findings and regression cases by the standard's name, and each demo starts with none.
        standard["standard.yaml"] = standard["standard.yaml"].replace(f"name: {name}", f"name: {name}{suffix}", 1)
    files = _read(_HERE / name, "*.py", "*.yaml", "**/*.md") | {SCHEMA: standard_schema()}
    _write(folder, files | {f"{STANDARD}/{file}": text for file, text in standard.items()})
    return folder


def commands(folder: Path, workspace: Path | None, *arguments: str) -> list[str]:
    """Lines to paste into a shell: go to the project, then call `dlc` with each of the arguments."""
    beside = Path(sys.executable).with_name("dlc")
    on_path = shutil.which("dlc")
    # After `make demo`, or with an environment that is not activated, a bare `dlc` would not be found.
    found = not beside.exists() or (on_path and Path(on_path).is_absolute() and beside.samefile(on_path))
    program = "dlc" if found else shlex.quote(str(beside))
    place = f" --workspace {shlex.quote(str(workspace.absolute()))}" if workspace else ""
    go = [] if folder.resolve() == Path.cwd() else [f"cd {shlex.quote(str(folder))}"]
    return [*go, *(f"{program} {each}{place}" for each in arguments)]


def _new_folder(stem: Path) -> tuple[Path, str]:
    numbers = count(2)
    suffix = ""
    while True:
        folder = stem.with_name(stem.name + suffix)
        try:
            folder.mkdir()
        except FileExistsError:
            suffix = f"-{next(numbers)}"
        except OSError as error:
            raise InputError(f"cannot make {folder}: {error.strerror}. Choose a place with --workspace") from None
        else:
            return folder, suffix


def _read(folder: Path, *globs: str) -> dict[str, str]:
    return {str(path.relative_to(folder)): read_text(path) for glob in globs for path in sorted(folder.glob(glob))}


def _write(folder: Path, files: Mapping[str, str]) -> list[Path]:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder")
    tops = sorted({folder / Path(name).parts[0] for name in files})
    if taken := [str(path) for path in tops if path.exists() or path.is_symlink()]:
        raise InputError(f"will not overwrite {', '.join(taken)}. Nothing was written; name another folder")
    for name, text in files.items():
        write_text(folder / name, text)
    return [folder / name for name in files]
