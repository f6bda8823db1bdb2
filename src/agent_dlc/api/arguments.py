"""Converts the API's arguments to what the activities take, and their errors to the two that the API raises."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from agent_dlc.errors import InputError, ServiceError

if TYPE_CHECKING:
    from agent_dlc.runtime.project import Project

StrPath: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = StrPath | Iterable[StrPath]


def optional_path(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path)


def one_or_many(name: str, given: Paths | None) -> list[str]:
    """An empty list is refused: a glob that matched no recorded runs must not start the live agent instead."""
    if given is None:
        return []
    values = [given] if isinstance(given, str | os.PathLike) else list(given)
    if not values:
        raise InputError(f"`{name}` is an empty list; give at least one value")
    if "" in values:
        raise InputError(f"`{name}` has an empty value")
    return [os.fspath(value) for value in values]


def open_project(workspace: StrPath | None, config: StrPath | None) -> "Project":
    from agent_dlc.runtime.project import Project  # Slow to import, and `define` seldom needs it.

    return Project.open(
        optional_path(workspace or os.environ.get("DLC_WORKSPACE") or None),
        optional_path(config or os.environ.get("DLC_CONFIG") or None),
    )


@contextmanager
def public_errors() -> Iterator[None]:
    """A failure of the operating system, such as a full disk, is a ServiceError, as it is exit code 3 in a command."""
    try:
        yield
    except OSError as error:
        raise ServiceError(str(error)) from error
