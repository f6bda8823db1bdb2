"""What a standard may ask of a command line. Each test of a run gives yes, no, or `None` for "cannot tell"."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Self

from pydantic import model_validator

from agent_dlc.checks.base import CannotTell, Narrowing
from agent_dlc.checks.shell.history import reading
from agent_dlc.checks.shell.programs import STDIN, VALUED, files_named, name_of, searches_folders, split
from agent_dlc.checks.shell.state import MANY, ONE, ProgramRun, Reach, Scope, is_glob, known
from agent_dlc.checks.values import search
from agent_dlc.files.schema import OneOrMore, Regex, Words, mistake
from agent_dlc.traces import Session

_WILD = re.compile(rf"[*?{ONE}{MANY}]|\[[^\]\[]*\]")


class Shell(Narrowing):
    """Matches a call whose command line runs a program that fits every key."""

    program: OneOrMore[Words] | None = None
    """Names, globs or subcommands, such as `git grep`. Default: any program."""
    args: OneOrMore[Words] | None = None
    """Words or globs, each of which must be among the arguments. `-r` is also found in `-rn`."""
    regex: Regex | None = None
    """Searched for in the arguments, joined by spaces."""
    path: OneOrMore[Words] | None = None
    """Files, folders or globs, one of which an argument or a redirection must name."""
    allow_filter: bool = False
    """Leaves out a program that only filters another command's output."""
    argument: Words | None = None
    """The tool's argument that holds the command line. Default: `command`, `cmd` and their like."""

    @model_validator(mode="after")
    def _require_a_field(self) -> Self:
        if not (self.program or self.args or self.regex or self.path):
            raise mistake("shell needs program, args, regex or path")
        for program in self.program or ():
            if not program.strip() or re.search(r"[,|;]", program):
                raise mistake(f"{program!r} is not one program; write several as [grep, rg]", "program")
        return self

    def matches(self, session: Session, index: int, demanded: bool = False, any_tool: bool = False) -> bool:
        """If `demanded`, only a program that surely ran counts. Raises `CannotTell` when it is undecidable.

        `any_tool` says that the pattern names no tool, so a call with no command line is some other tool's.
        """
        runs, doubt, is_shell = reading(session, index, self.argument)
        if any_tool and not is_shell:
            return False
        for run in runs:
            fits = self._fits(run)
            if fits is False or (demanded and run.context.reach == Reach.NEVER):
                continue
            name = name_of(run.argv[0])
            if fits is None:
                doubt = f"the arguments of {name} are only known when the command line runs"
            elif run.context.stale or (demanded and run.context.reach < Reach.SURE):
                doubt = f"the command line does not show whether {name} ran"
            else:
                return True
        if doubt:
            raise CannotTell(doubt)
        return False

    def __str__(self) -> str:
        return " or ".join(self.program or ("a program",))

    def _fits(self, run: ProgramRun) -> bool | None:
        name, args = name_of(run.argv[0]), run.argv[1:]
        tests = [_any(_is_program(program, name, args) for program in self.program or ("*",))]
        if tests == [False]:
            return False
        tests += [_has_argument(wanted, args) for wanted in self.args or ()]
        if self.regex:
            line = " ".join(args)
            tests.append(search(self.regex, line) if known(line) else search(self.regex, line) or None)
        if self.path:
            tests.append(_any(_within(path, wanted) for path in _paths(run) for wanted in self.path))
        if self.allow_filter:
            tests.append(_more_than_filters(run))
        return _all(tests)


def _any(answers: Iterable[bool | None]) -> bool | None:
    given = set(answers)
    return True if True in given else None if None in given else False


def _all(answers: Iterable[bool | None]) -> bool | None:
    given = set(answers)
    return False if False in given else None if None in given else True


def _is(word: str, glob: str) -> bool | None:
    if known(word):
        return word == glob or fnmatchcase(word, glob)
    return None if MANY in word or _may_meet(word, glob) else False


def _may_meet(first: str, second: str) -> bool:
    """Whether two texts with wildcards could be the same, going by how they start and end."""
    a, b = _WILD.split(first), _WILD.split(second)
    return (a[0].startswith(b[0]) or b[0].startswith(a[0])) and (a[-1].endswith(b[-1]) or b[-1].endswith(a[-1]))


def _is_program(program: str, name: str, args: Sequence[str]) -> bool | None:
    wanted, *rest = program.split()
    if not fnmatchcase(name, name_of(wanted)):
        return False
    tests = [_has_argument(word, args) for word in rest if word.startswith("-")]
    for word in (word for word in rest if not word.startswith("-")):
        operands = split(name if name != "python" else "", args, ordered=True).operands
        before = args[: len(args) - len(operands)]
        # After an option that we do not know, a word may be its value rather than the subcommand.
        while name not in VALUED and operands and before and re.fullmatch(r"-[^=]+", before[-1]):
            if _is(operands[0], word) is not False:
                break
            args, operands = operands[1:], split(name, operands[1:], ordered=True).operands
            before = args[: len(args) - len(operands)]
        tests.append(_is(operands[0], word) if operands else False)
        args = operands[1:]
    return _all(tests)


def _has_argument(wanted: str, args: Sequence[str]) -> bool | None:
    if re.fullmatch(r"-[A-Za-z]{1,3}", wanted):
        letters = "".join(arg for arg in args if re.fullmatch(r"-[A-Za-z]+\d*", arg))
        if set(wanted) <= set(letters):
            return True
    options = (arg.partition("=")[0] for arg in args if arg.startswith("--"))
    return _any(_is(arg, wanted) for arg in (*args, *options))


def _paths(run: ProgramRun) -> list[str]:
    name, args = name_of(run.argv[0]), run.argv[1:]
    named = files_named(name, args)
    if name not in ("echo", "printf"):
        named += [value for value in split(name, args).options.values() if value]
        named += [word.partition("=")[2] or word[1:] for word in named if re.match(r"\w+=.|@.", word)]
    return [*map(Scope(folder=run.folder).path, named), *run.context.opened]


def _within(path: str, wanted: str) -> bool | None:
    """A relative `wanted` may start at any folder, and a folder stands for all that is in it."""
    wanted = posixpath.normpath(wanted)
    if any(fnmatchcase(path, start + wanted + end) for start in ("", "*/") for end in ("", "/*")):
        return True
    if not known(path):
        return None
    last = name_of(wanted.rstrip("*/"))
    globs = (part for part in path.split("/") if is_glob(part) and (part[0] == "." or not last.startswith(".")))
    return None if any(_may_meet(part, last) for part in globs) else False


def _more_than_filters(run: ProgramRun) -> bool | None:
    name, args = name_of(run.argv[0]), run.argv[1:]
    if run.context.fed or searches_folders(name, args):
        return True
    named = files_named(name, args)
    files = [word for word in named if word not in STDIN and not word.startswith("/dev/fd/")]
    if any(word != MANY for word in files) or not (run.context.piped or named != files):
        return True
    return None if files else False
