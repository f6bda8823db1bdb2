"""Following one command, through functions, wrappers and scripts, to the programs that it runs."""

import re
from dataclasses import replace

from agent_dlc.checks.shell.effects import change_files, change_shell, result_of
from agent_dlc.checks.shell.programs import SHELLS, STDIN, name_of, split, started_by
from agent_dlc.checks.shell.state import (
    ONE,
    CommandResult,
    ProgramRun,
    Reach,
    Scope,
    ShellContext,
    Walk,
    WrittenFiles,
    few,
    is_glob,
    known,
)
from agent_dlc.checks.shell.words import WorkLimit

UNKNOWN_PROGRAM = "the name of a program is only known when the command line runs"
UNKNOWN_SCRIPT = "a shell runs text that is only known when the command line runs"
UNPARSED = "the command line cannot be parsed"
_RESERVED = {"{", "}", "!", "if", "then", "elif", "else", "fi", "for", "while", "until", "do", "done", "case", "esac"}


class Commands:
    """Gathers one call's runs. `files` and `functions` are the session's, and outlive the call."""

    def __init__(self, files: WrittenFiles, functions: dict[str, tuple[str, ...]], cd_works: bool) -> None:
        self.files, self.functions, self.cd_works = files, functions, cd_works
        self.work_limit = WorkLimit()
        self.runs: list[ProgramRun] = []
        self.doubt: str | None = None
        self.defined: dict[str, Reach] = {}
        self.called: set[str] = set()

    def follow(self, text: str, context: ShellContext, scope: Scope) -> Walk[CommandResult]:
        raise NotImplementedError

    def script(self, text: str, context: ShellContext, scope: Scope) -> Walk[CommandResult]:
        """Text that a shell runs. Recursion with unchanged state is followed once."""
        self.work_limit.spend(len(context.inside) + len(scope.variables))
        key = hash((text, scope.positional, context.stdin, *scope.variables.items()))
        if key in context.inside:
            return CommandResult()
        result: CommandResult = yield self.follow(text, context._replace(inside=(*context.inside, key)), scope)
        if not known(text):
            self.doubt = UNKNOWN_SCRIPT
        return result

    def define(self, name: str, body: str, reach: Reach) -> None:
        """Earlier bodies are kept where this one may not hold, as when a subshell or a branch defines it."""
        older = self.functions.get(name, ()) if name in self.defined or reach < Reach.SURE else ()
        self.functions[name] = few((*(old for old in older if old != body), body))
        self.defined[name] = reach

    def command(self, argv: list[str], context: ShellContext, scope: Scope) -> Walk[CommandResult]:
        self.work_limit.spend(len(argv))
        context = context.at_most(scope.alive)
        name, args = name_of(argv[0]), argv[1:]
        if not known(name) or is_glob(name) or argv[0] in _RESERVED:
            self.doubt = UNPARSED if argv[0] in _RESERVED else UNKNOWN_PROGRAM
            return CommandResult()
        shadowed = argv[0] in self.functions
        if shadowed:
            yield self._function(argv, context, scope)
            context = context.at_most(Reach.MAYBE)
        self.runs.append(ProgramRun(tuple(argv), scope.folder, context))
        result: CommandResult | None = yield self._interpreted(argv, context, scope)
        for started in started_by(argv):
            inner = context._replace(fed=True, stdin=None).at_most(Reach.MAYBE) if started.fed else context
            inner = inner._replace(stale=inner.stale or started.guessed)
            inner = inner.at_most(Reach.MAYBE) if started.maybe else inner
            if isinstance(started.command, str):
                yield self.script(started.command, inner, Scope(inner.succeeds, scope.folder))
            elif started.command:
                yield self.command(started.command, inner, scope if name in ("command", "builtin") else scope.copy())
        change_shell(name, args, context, scope)
        change_files(name, args, context, scope, self.files)
        if name == "cd" and self.cd_works:
            return CommandResult(True, "")
        return CommandResult() if shadowed else result or result_of(name, args, context, scope, self.files)

    def _function(self, argv: list[str], context: ShellContext, scope: Scope) -> Walk[None]:
        self.called.add(argv[0])
        *older, body = self.functions[argv[0]]
        context = context.at_most(max(self.defined.get(argv[0], Reach.MAYBE), Reach.MAYBE))
        for text in (*older, body):
            inner = replace(scope.copy(), positional=("", *argv[1:]))
            yield self.script(text, context if text is body else context._replace(stale=True), inner)
            scope.variables |= {name: ONE for name, now in inner.variables.items() if scope.variables.get(name) != now}
            scope.folder = inner.folder
            if re.search(r"\b(exit|exec)\b", text):
                scope.alive = min(scope.alive, max(inner.alive, Reach.MAYBE))

    def _interpreted(self, argv: list[str], context: ShellContext, scope: Scope) -> Walk[CommandResult | None]:
        """Follows what the command has a shell read."""
        name, args = name_of(argv[0]), argv[1:]
        result: CommandResult | None = None
        if name == "eval":
            result = yield self.script(" ".join(args[args[:1] == ["--"] :]), context, scope)
        elif name == "trap" and len(operands := split(name, args, ordered=True).operands) > 1:
            yield self.script(operands[0], context.at_most(Reach.MAYBE), Scope(folder=scope.folder))
        elif name == "alias":
            for alias, _, text in (arg.partition("=") for arg in args if "=" in arg):
                self.define(alias, f'{text} "$@"', Reach.MAYBE)
        elif name == "hash" and args[:1] == ["-p"] and len(args) > 2:
            self.define(args[2], f'{args[1]} "$@"', Reach.MAYBE)
        elif name in SHELLS:
            result = yield self._shell(name, args, context, scope)
        elif argv[0] in ("source", ".") and args:
            scope.variables.update(dict.fromkeys(scope.variables, ONE))
            scope.positional = None
            yield self._file(args, context, scope, sourced=True)
            scope.positional = None
        else:
            path = scope.path(argv[0]) if "/" in argv[0] else f"{ONE}/{name}"
            if self.files.versions(path):
                yield self._file([path, *args], context, scope, direct=True)
        return result

    def _shell(self, name: str, args: list[str], context: ShellContext, scope: Scope) -> Walk[CommandResult]:
        parsed = split(name, [re.sub(r"^\+(?=\w+$)", "-", arg) for arg in args], ordered=True)
        operands, result = parsed.operands, CommandResult()
        if parsed.value("-n", "--version", "--help") is not None and "+n" not in args:
            return result
        if "-e" in parsed.options and not context.succeeds:
            context = context.at_most(Reach.MAYBE)
        if "-c" not in parsed.options:
            yield self._file(["-", *operands] if "-s" in parsed.options else operands or ["-"], context, scope)
        elif operands:
            child = Scope(context.succeeds, scope.folder, positional=tuple(operands[1:]) or ("",))
            result = yield self.script(operands[0], context, child)
        return result

    def _file(
        self, argv: list[str], context: ShellContext, scope: Scope, sourced: bool = False, direct: bool = False
    ) -> Walk[None]:
        """A script that the session did not write is empty here: its content is unknown."""
        versions = self.files.versions(argv[0] if direct else scope.path(argv[0]))
        versions = versions or (*self.files.unnamed, "")
        if argv[0] in STDIN:
            versions, context = (context.stdin or "",), context._replace(stdin="", piped=False)
        elif not known(name_of(argv[0])):
            self.doubt = UNKNOWN_SCRIPT
        elif not direct:
            self.runs.append(ProgramRun(tuple(argv), scope.folder, context))
        for count, text in enumerate(versions, 1):
            inner = context._replace(stale=context.stale or count < len(versions))
            inner = inner.at_most(Reach.SURE if len(versions) == 1 else Reach.MAYBE)
            shebang = text.partition("\n")[0][2:].split() if direct and text.startswith("#!") else []
            if shebang and SHELLS.isdisjoint(map(name_of, shebang)):
                yield self.command([*shebang, *argv], inner, scope.copy())
            else:
                child = scope if sourced else Scope(inner.succeeds, scope.folder)
                child.positional = tuple(argv) if len(argv) > 1 or not sourced else None
                yield self.script(text, inner, child)
