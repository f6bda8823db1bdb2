"""What a command prints, writes or changes in its shell, as far as later commands depend on it."""

import posixpath
import re
import shlex

from agent_dlc.checks.shell.programs import STDIN, name_of, split
from agent_dlc.checks.shell.state import LONGEST, ONE, CommandResult, Reach, Scope, ShellContext, WrittenFiles
from agent_dlc.checks.shell.words import unescape

_SET_VARIABLES = {"read", "readarray", "mapfile", "unset", "getopts", "let"}
DECLARE = {"export", "declare", "typeset", "local", "readonly"}
_SAVES_TO = {"curl": ("-o", "--output"), "wget": ("-O", "--output-document")}


def change_shell(name: str, args: list[str], context: ShellContext, scope: Scope) -> None:
    if name in ("cd", "pushd", "popd"):
        operands = split(name, args).operands
        scope.folder = scope.path(operands[0]) if operands and operands != ["-"] else ONE
    elif name in _SET_VARIABLES or name in DECLARE or (name == "printf" and "-v" in args):
        for arg in args:
            if name not in DECLARE or "=" in arg:
                scope.assign(re.split(r"[=+\[]", arg)[0], ONE)
    elif name == "shift":
        certain = scope.positional and not args and context.reach == Reach.SURE
        scope.positional = scope.positional[:1] + scope.positional[2:] if certain and scope.positional else None
    elif name == "set":
        parsed = split("bash", args, ordered=True)
        scope.positional = None if parsed.operands or "--" in args else scope.positional
        stops = "-e" in parsed.options or "errexit" in args
        if "-n" in parsed.options or (stops and not scope.succeeds):
            scope.alive = min(scope.alive, Reach.MAYBE)
    elif name in ("exit", "return", "break", "continue") or (name == "exec" and args):
        ruled_out = name == "exit" and scope.succeeds and re.fullmatch(r"[1-9]\d?", "".join(args))
        if context.reach == Reach.SURE and name in ("exit", "exec"):
            scope.alive = Reach.NEVER
        elif context.reach > Reach.NEVER and not ruled_out:
            scope.alive = min(scope.alive, Reach.MAYBE)


def change_files(name: str, args: list[str], context: ShellContext, scope: Scope, files: WrittenFiles) -> None:
    sure = context.reach == Reach.SURE
    parsed = split(name, args)
    paths = [scope.path(operand) for operand in parsed.operands]
    if name in ("tee", "sponge"):
        for path in paths:
            text = ONE if context.stdin is None else context.stdin
            files.write(path, text, sure, append=parsed.value("-a", "--append") is not None)
    elif name in ("cp", "mv", "ln", "install") and paths:
        target = scope.path(parsed.options["-t"]) if "-t" in parsed.options else paths.pop()
        for source in paths:
            # A copy of a program that the session did not write is still that program.
            versions = files.versions(source) or (f'{shlex.quote(source)} "$@"',)
            files.put(target, versions, sure)
            if files.versions(source):
                files.put(posixpath.normpath(posixpath.join(target, name_of(source))), versions, sure)
    elif name == "patch" or (name in ("sed", "perl") and parsed.value("-i", "--in-place") is not None):
        for path in filter(files.versions, paths):
            shebang = re.match(r"#!.*\n|", files.versions(path)[-1])
            files.put(path, ((shebang[0] if shebang else "") + ONE,), sure=True)
    elif saved := _saved(name, args):
        files.write(scope.path(saved), ONE, sure)


def _saved(name: str, args: list[str]) -> str | None:
    if name == "dd":
        return next((arg[3:] for arg in args if arg.startswith("of=")), None)
    return split(name, args).value(*_SAVES_TO[name]) if name in _SAVES_TO else None


def result_of(name: str, args: list[str], context: ShellContext, scope: Scope, files: WrittenFiles) -> CommandResult:
    stdin = ONE if context.stdin is None else context.stdin
    if name in ("true", ":", "false"):
        return CommandResult(name != "false", "")
    if name == "echo":
        return CommandResult(True, _echo(args))
    if name == "printf" and args:
        return CommandResult(None, _printf(args[args[0] == "--" :]))
    if name == "cat" and len(args) < 20:
        return CommandResult(
            None, "".join(stdin if arg in STDIN else files.read(scope.path(arg)) for arg in args or "-")
        )
    if name == "which" or (name, args[:1]) == ("command", ["-v"]):
        return CommandResult(None, f"/bin/{args[-1]}\n" if len(args) == 1 + (name == "command") else ONE)
    return CommandResult(None, stdin if name == "tee" else "" if name == "cd" else ONE)


def _echo(args: list[str]) -> str:
    count = next((at for at, arg in enumerate(args) if not re.fullmatch(r"-[neE]+", arg)), len(args))
    flags, text = "".join(args[:count]), " ".join(args[count:])
    return (unescape(text) if "e" in flags else text) + ("" if "n" in flags else "\n")


def _printf(args: list[str]) -> str:
    if not args or len(args) * len(args[0]) > LONGEST:
        return ONE
    pieces, values, output = re.split(r"(%.)", unescape(args[0])), args[:0:-1], []
    while True:
        left = len(values)
        for at, piece in enumerate(pieces):
            if at % 2 == 0 or piece == "%%":
                output.append(piece[at % 2 :])
            else:
                value = values.pop() if values else ""
                output.append(value if piece in ("%s", "%d") else unescape(value) if piece == "%b" else ONE)
        if len(values) in (0, left):
            return "".join(output)
