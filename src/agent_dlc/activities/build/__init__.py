"""Build: give the agent a version, and record its parent and what changed.

The version is a hash of the files and settings that `dlc.yaml` lists, and of the agent's own code. `fingerprint`
computes it, and `build` also stores it. `agent_dlc.files.imports` finds the modules that the code imports.
"""

import glob
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from agent_dlc.config.evaluate import AgentSettings
from agent_dlc.errors import InputError
from agent_dlc.files.code import source_file
from agent_dlc.files.imports import STARTING_PATH, PythonFile, imported_files, is_installed, module_files
from agent_dlc.runtime.hashing import content_hash, file_hash
from agent_dlc.runtime.project import Project
from agent_dlc.store import Connection
from agent_dlc.store.versions import Build, PartVersion, builds, save_build


def build(project: Project) -> Build:
    candidate = fingerprint(project)
    with project.workspace.write() as con:
        return record_build(con, candidate)


def fingerprint(project: Project) -> Build:
    """The version of the agent's current files and settings. Its parent and changes are left unset."""
    config = project.config
    if not config.agent and not config.parts:
        raise InputError(f"nothing to build: {project.root / 'dlc.yaml'} must name an `agent` or its `parts`")
    parts: dict[str, PartVersion] = {
        name: PartVersion(_hashes(project.root, part.files or ()), dict(part.settings))
        for name, part in config.parts.items()
    }
    listed = [project.root / name for part in parts.values() for name in part.files]
    own = _own_code(config.agent, project.root) if config.agent else []
    if config.agent:
        code = parts.setdefault("code", PartVersion({}, {}))
        code.settings["agent"] = config.agent.python or config.agent.identity()
        if config.agent.version is not None:
            code.settings["version"] = config.agent.version
        for source in own:
            name = source.relative_to(project.root).as_posix() if source.is_relative_to(project.root) else source.name
            if not any(name in part.files for part in parts.values()):
                code.files[name] = file_hash(source)
    for source in _imported_code(config.agent, project.root, own, listed):
        name = Path(os.path.relpath(source, project.root)).as_posix()
        parts.setdefault("code", PartVersion({}, {})).files[name] = file_hash(source)
    return Build(content_hash(parts), parts, _commit(project.root))


def current_version(con: Connection, project: Project) -> str | None:
    """The version of the agent's current files or, if they are not here, of its last build."""
    try:
        return fingerprint(project).version
    except InputError:
        return next((build.version for build in reversed(builds(con))), None)


def _own_code(agent: AgentSettings, root: Path) -> list[Path]:
    """The agent's module, or the scripts in the project that its command names."""
    if agent.python:
        return [source] if (source := source_file(agent.python, root)) else []
    words = agent.command or []
    modules = [word.replace(".", "/") for flag, word in pairwise(words) if flag == "-m"]
    names = [*words, *(module + end for module in modules for end in (".py", "/__main__.py"))]
    # Unlike Path.is_file, this takes a word that is too long to be a file's name.
    files = [root / name for name in names if os.path.isfile(root / name)]  # noqa: PTH113
    return [file for file in files if file.resolve().is_relative_to(root.resolve())]


def _imported_code(agent: AgentSettings | None, root: Path, own: list[Path], listed: list[Path]) -> list[Path]:
    """The project's other modules that the agent's code imports, or that its command starts."""
    folders = {root, root / "src", *(entry for entry in STARTING_PATH if entry.is_relative_to(root))}
    sources = [PythonFile(path) for path in (*own, *listed) if _is_python(path) and not is_installed(path)]
    started = []
    if agent and agent.python and own:
        module = agent.python.partition(":")[0]
        folders.add(own[0].parents[module.count(".") + (own[0].name == "__init__.py")])
        sources.append(PythonFile(root / "-c", f"import {module}"))
    elif agent and agent.command:
        started = [path for path in _started_by(agent.command, own, root, folders) if not is_installed(path)]
        sources += map(PythonFile, started)
        sources += (PythonFile(root / "-c", code) for flag, code in pairwise(agent.command) if flag == "-c")
    if not (agent and agent.python):
        # A script imports from its own folder.
        folders |= {source.path.parent for source in sources}
    found = {*started, *imported_files(sources, folders)} - {Path(os.path.normpath(path)) for path in (*own, *listed)}
    # An `__init__.py` with no code only marks a package.
    return sorted(path for path in found if not (path.name == "__init__.py" and PythonFile(path).is_empty))


def _started_by(command: list[str], scripts: list[Path], root: Path, folders: set[Path]) -> Iterator[Path]:
    """The Python files in the project that a command line names, or a shell script in it."""
    shell = [path.read_text("utf-8", "replace") for path in scripts if path.suffix == ".sh" or b"sh" in _shebang(path)]
    text = " ".join([*command, *shell])
    for folder in {root, *(path.parent for path in scripts)}:
        paths = (Path(os.path.normpath(folder / name.lstrip("/"))) for name in re.findall(r"[\w./-]+\.py\b", text))
        yield from (path for path in paths if path.is_relative_to(root) and path.is_file())
    for module in re.findall(r"\s-m\s+(\w+(?:\.\w+)*)", text):
        yield from (
            path for one in folders for name in (module, f"{module}.__main__") for path in module_files(name, one)
        )


def _is_python(path: Path) -> bool:
    return path.suffix == ".py" or bool(re.search(rb"python|\buv\b", _shebang(path)))


def _shebang(path: Path) -> bytes:
    with path.open("rb") as file:
        line = file.readline(200)
    return line if line.startswith(b"#!") else b""


def record_build(con: Connection, candidate: Build) -> Build:
    """Stores the build with its parent and changes, unless it is already the latest one."""
    if history := builds(con):
        parent = history[-1]
        if parent.version == candidate.version:
            return parent
        candidate.parent, candidate.changed = parent.version, changes(parent, candidate)
    save_build(con, candidate)
    return candidate


def changes(old: Build, new: Build) -> dict[str, list[str]]:
    """For each part that differs, the files and settings that do."""
    found = {}
    for name in old.parts | new.parts:
        before, after = (version.parts.get(name, PartVersion({}, {})) for version in (old, new))
        pairs = ((before.files, after.files), (before.settings, after.settings))
        if differing := [key for was, now in pairs for key in was | now if was.get(key) != now.get(key)]:
            found[name] = differing
    return found


def _hashes(root: Path, patterns: tuple[str, ...]) -> dict[str, str]:
    hashes: dict[str, str] = {}
    for pattern in patterns:
        inside = f"{glob.escape(pattern)}/**" if (root / pattern).is_dir() else pattern
        found = [pattern] if (root / pattern).is_file() else glob.glob(inside, root_dir=root, recursive=True)  # noqa: PTH207
        files = [Path(name) for name in sorted(found) if (root / name).is_file() and "__pycache__" not in name]
        if not files:
            raise InputError(f"dlc.yaml lists {pattern!r} as a part of the agent, but no such file is in {root}")
        hashes |= {file.as_posix(): file_hash(root / file) for file in files}
    return hashes


def _commit(root: Path) -> str | None:
    if not shutil.which("git"):
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    return subprocess.run(command, cwd=root, capture_output=True, text=True, check=False).stdout.strip() or None
