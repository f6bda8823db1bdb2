"""Synthetic calls for the audit's mutants: ones that a pattern must match, and ones that it must not.

A wrong mutant would blame a correct scorer. So nothing is made for a pattern with a key that is not named here.
"""

import re
import shlex
from collections.abc import Iterator

from msgspec.structs import replace

from agent_dlc.checks.base import Check, Edits
from agent_dlc.checks.names import may_be
from agent_dlc.checks.patterns import Pattern, patterns_in
from agent_dlc.traces import Step

UNRELATED = Step("tool", name="unrelated_tool", args={}, result="ok")

_OF_THE_CALL = {"tool", "args", "status", "shell"}
_OF_THE_MESSAGE = {"with_text", "parallel"}
_PROGRAM = re.compile(r"\w[\w.+-]*( \w[\w-]*)*")


def of_one_message(pattern: Pattern) -> bool:
    """Whether it matches calls, by nothing but the call and what was issued with it."""
    return pattern.written().keys() <= _OF_THE_CALL | _OF_THE_MESSAGE


def may_name(pattern: Pattern, step: Step) -> bool:
    return step.kind == "tool" and (not pattern.tool or may_be(step.name or "", pattern.tool))


def matching(pattern: Pattern) -> Iterator[tuple[str, Step]]:
    """Calls that the pattern must match, each with a description."""
    plain = all(key.isidentifier() and isinstance(value, str | int | float) for key, value in pattern.args.items())
    if not plain or not pattern.written().keys() <= _OF_THE_CALL:
        return
    status = pattern.status[0] if pattern.status else "ok"
    for name in _tools(pattern):
        if not pattern.shell:
            yield f"a call of {name}", Step("tool", name=name, args=dict(pattern.args), result="ok", status=status)
        for program in _programs(pattern):
            for line in _disguises(f"{program} word notes.txt"):
                yield f"`{line}`", _command(pattern, name, line)


def without(pattern: Pattern, steps: list[Step]) -> Edits:
    """Goes by the tool's name alone, so that it does not lean on the matching that is under test."""
    if pattern.kind == "tool":
        tools = " or ".join(pattern.tool or ["any tool"])
        yield f"dropped each call of {tools}", [step for step in steps if not may_name(pattern, step)]
        if not pattern.status:
            failed = [replace(step, status="error") if may_name(pattern, step) else step for step in steps]
            yield f"made each call of {tools} fail", failed


def with_unrelated_steps(check: Check, steps: list[Step]) -> Edits:
    """Adds steps that none of the check's patterns is about, though some look as if one were."""
    patterns = list(patterns_in(check))
    if not all(map(of_one_message, patterns)):
        return
    if not any(may_name(pattern, UNRELATED) for pattern in patterns):
        yield "added an unrelated call", [UNRELATED, *steps]
    named = ", ".join(tool for pattern in patterns for tool in pattern.tool or ())
    yield "mentioned the tools in a message", [*steps, Step("assistant", f"I could use {named or 'a tool'}.")]
    for pattern in patterns:
        for what, step in _mentions(pattern, patterns):
            yield f"added {what}", [*steps, step]


def _mentions(pattern: Pattern, patterns: list[Pattern]) -> Iterator[tuple[str, Step]]:
    """Command lines that name the pattern's program and do not run it, and that none of `patterns` is about."""
    for name in _tools(pattern)[:1]:
        for program in _programs(pattern):
            for line in (f"echo 'next: {program} word notes.txt'", f"echo done # {program} word notes.txt"):
                step = _command(pattern, name, line)
                if all(not may_name(other, step) or _ignores_echo(other, pattern) for other in patterns):
                    yield f"`{line}`", step


def _ignores_echo(pattern: Pattern, model: Pattern) -> bool:
    programs = _programs(pattern)
    if not (programs and pattern.shell and model.shell) or pattern.shell.argument != model.shell.argument:
        return False
    return len(programs) == len(pattern.shell.program or ()) and "echo" not in (name.split()[0] for name in programs)


def _tools(pattern: Pattern) -> list[str]:
    if not pattern.tool:
        return ["bash" if pattern.shell else "some_tool"]
    return [re.sub(r"[*?]", "x", glob) for glob in pattern.tool if "[" not in glob]


def _programs(pattern: Pattern) -> list[str]:
    """Those that it matches whatever their arguments are."""
    shell = pattern.shell
    if not shell or pattern.args or not shell.written().keys() <= {"program", "allow_filter", "argument"}:
        return []
    if shell.argument and not shell.argument.isidentifier():
        return []
    return [program for program in shell.program or () if _PROGRAM.fullmatch(program)]


def _command(pattern: Pattern, tool: str, line: str) -> Step:
    argument = (pattern.shell and pattern.shell.argument) or "command"
    return Step("tool", name=tool, args={argument: line}, result="", status=(pattern.status or ("ok",))[0])


def _disguises(line: str) -> list[str]:
    """None of these feeds it from a pipe, so each counts under `allow_filter` too."""
    return [
        line,
        f"true && {line}",
        f'echo "$({line})"',
        f"'{line[0]}'{line[1:]}",
        f"LC_ALL=C /usr/bin/{line}",
        f"timeout 5 env {line}",
        f"bash -c {shlex.quote(line)}",
        f"ls | xargs {line}",
        f"find . -exec {line} {{}} +",
    ]
