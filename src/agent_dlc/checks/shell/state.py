"""What is known while a session's command lines are followed, and the program runs that are found."""

import posixpath
import re
from collections.abc import Generator
from dataclasses import dataclass, field, replace
from enum import IntEnum
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, TypeVar

ONE, MANY = "\ue000", "\ue001"
"""Placeholders in a word for unknown text: `MANY` may also be several words, or none."""
VERSIONS = 8
NAMESAKES = 100
"""How many files of the same name are searched. Any older one counts as unknown text."""
LONGEST = 2**20

T = TypeVar("T")
Walk = Generator[Any, Any, T]
"""Yields each walk that it needs the result of, so that nesting costs no Python stack."""


def known(text: str) -> bool:
    return ONE not in text and MANY not in text


def is_glob(text: str) -> bool:
    return "*" in text or "?" in text or ("[" in text and "]" in text)


class Reach(IntEnum):
    NEVER = 0
    MAYBE = 1
    SURE = 2


class CommandResult(NamedTuple):
    succeeded: bool | None = None
    output: str = ONE


class ShellContext(NamedTuple):
    reach: Reach = Reach.SURE
    succeeds: bool = False
    """The call's status shows that this part succeeded."""
    stdin: str | None = None
    piped: bool = False
    fed: bool = False
    """Run by `xargs` or the like, on files."""
    stale: bool = False
    """In a version of a script that may have been replaced, or in one reading of a wrapper's options."""
    opened: tuple[str, ...] = ()
    inside: tuple[int, ...] = ()
    """The scripts and functions that are being followed."""

    def at_most(self, reach: Reach) -> "ShellContext":
        return self._replace(reach=min(self.reach, reach), succeeds=self.succeeds and reach == Reach.SURE)


class ProgramRun(NamedTuple):
    argv: tuple[str, ...]
    folder: str
    context: ShellContext


@dataclass
class Scope:
    """One shell process."""

    succeeds: bool = False
    folder: str = ""
    variables: dict[str, str] = field(default_factory=dict)
    positional: tuple[str, ...] | None = None
    """From `$0` on."""
    alive: Reach = Reach.SURE

    def copy(self) -> "Scope":
        return replace(self, variables=dict(self.variables))

    def path(self, word: str) -> str:
        return posixpath.normpath(word if word.startswith("~") else posixpath.join(self.folder, word))

    def assign(self, name: str, value: str) -> None:
        skippable = self.alive < Reach.SURE and name in self.variables
        self.variables[name] = ONE if skippable or len(value) > LONGEST else value


class WrittenFiles:
    """What the session wrote. A file has several versions, the likeliest last, when a write may not have happened."""

    def __init__(self) -> None:
        self._by_name: dict[str, dict[str, tuple[str, ...]]] = {}
        self.unnamed: tuple[str, ...] = ()
        """Text that was written under a name that is not known."""

    def versions(self, path: str) -> tuple[str, ...]:
        """A call's folder is often unknown, so `a/s.sh` may be `/repo/a/s.sh`."""
        name = posixpath.basename(path)
        names = [name] if name in self._by_name or not is_glob(name) else self._by_name
        found: tuple[str, ...] = ()
        for each in (each for each in names if each == name or fnmatchcase(each, name)):
            for count, (other, versions) in enumerate(reversed(self._by_name.get(each, {}).items())):
                if count == NAMESAKES:
                    return few((ONE, *found))
                if _may_be(posixpath.dirname(path), posixpath.dirname(other)):
                    found = versions + found
                if other == path or len(found) > VERSIONS:
                    break
        return few(found)

    def read(self, path: str) -> str:
        versions = self.versions(path)
        return versions[0] if len(versions) == 1 else ONE

    def write(self, path: str, text: str, sure: bool, append: bool = False) -> None:
        if known(text) and text not in self.unnamed and not known(posixpath.basename(path)):
            self.unnamed = few((*self.unnamed, text))
        old = self.versions(path) or ("",)
        self.put(path, tuple(version + text for version in old) if append else (text,), sure)

    def put(self, path: str, versions: tuple[str, ...], sure: bool) -> None:
        if not sure:
            versions = (self.versions(path) or ("",)) + versions
        paths = self._by_name.setdefault(posixpath.basename(path), {})
        paths.pop(path, None)
        paths[path] = few(tuple(text if len(text) <= LONGEST else ONE for text in versions))


def few(versions: tuple[str, ...]) -> tuple[str, ...]:
    return versions if len(versions) <= VERSIONS else (ONE, versions[-1])


def _may_be(*folders: str) -> bool:
    short, long = sorted((re.sub(rf"^(?:.*[{ONE}{MANY}*~][^/]*/?|(?:\.\.(?:/|$))+)", "", f) for f in folders), key=len)
    return short in ("", long) or long.endswith("/" + short)
