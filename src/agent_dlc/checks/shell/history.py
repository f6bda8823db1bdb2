"""A session's calls, each followed once and in order, since one may run what an earlier one wrote."""

import re
import threading
from typing import Any, NamedTuple

from agent_dlc.checks.base import CannotTell
from agent_dlc.checks.evidence import arguments
from agent_dlc.checks.shell.state import ONE, ProgramRun, Reach, Scope, ShellContext, Walk, WrittenFiles
from agent_dlc.checks.shell.walk import Follower
from agent_dlc.checks.values import misnamed, near_miss
from agent_dlc.traces import Session, Step

COMMANDS = ("command", "cmd", "commands", "command_line", "commandLine", "CommandLine", "script", "argv")
_PATHS = ("path", "file_path", "filePath", "filepath", "filename", "file_name", "file", "target_file")
_CONTENTS = ("content", "contents", "file_text", "text")
_OLD, _NEW = ("old_str", "old_string", "oldText"), ("new_str", "new_string", "newText", "insert_text")
_FOLDERS = ("cwd", "workdir", "work_dir", "working_directory")
_SHELL_TOOL = re.compile(r"bash|shell|terminal|command|cmd|exec|^sh$", re.I)
_latest = threading.local()


class ShellReading(NamedTuple):
    runs: list[ProgramRun]
    doubt: str | None = None
    is_shell: bool = True
    """False when nothing suggests that the tool takes a command line."""


def reading(session: Session, index: int, argument: str | None) -> ShellReading:
    """Every criterion scores a session before the next is taken up, so only the latest is remembered."""
    if getattr(_latest, "session", None) is not session or _latest.length != len(session.steps):
        _latest.session, _latest.length, _latest.histories = session, len(session.steps), {}
    if argument not in _latest.histories:
        _latest.histories[argument] = _History(session, argument)
    history: _History = _latest.histories[argument]
    return history.at(index)


class _History:
    def __init__(self, session: Session, argument: str | None) -> None:
        self._session, self._keys = session, (argument,) if argument else COMMANDS
        self._files = WrittenFiles()
        self._functions: dict[str, tuple[str, ...]] = {}
        self._readings: list[ShellReading] = []

    def at(self, index: int) -> ShellReading:
        for step in self._session.steps[len(self._readings) : index + 1]:
            try:
                self._readings.append(self._read(step) if step.kind == "tool" else ShellReading([]))
            except CannotTell as unknown:
                self._readings.append(ShellReading([], str(unknown)))
        return self._readings[index]

    def _read(self, step: Step) -> ShellReading:
        args = arguments(self._session, step)
        command = next((args[key] for key in self._keys if args.get(key) is not None), None)
        if self._wrote(step, args) or (command is None and args.get("restart")):
            return ShellReading([])
        for key in self._keys if command is None else ():
            if other := near_miss(key, args):
                raise misnamed(key, other)
        if not isinstance(command, str | list) or not all(
            isinstance(word, str | int | float) for word in command[:999]
        ):
            why = f"{step.name} has no command line in {self._keys[0]!r}; name its argument in `argument`"
            return ShellReading([], why, is_shell=command is not None or bool(_SHELL_TOOL.search(step.name or "")))
        ran = step.status != "blocked"
        follower = Follower(
            self._files if ran else WrittenFiles(),
            self._functions if ran else {},
            cd_works="cd: " not in str(step.result),
        )
        scope = Scope(step.status == "ok", _text(args, _FOLDERS) or "")
        doubt = _finish(_call(follower, command, args, scope))
        return ShellReading(follower.runs, doubt or follower.doubt)

    def _wrote(self, step: Step, args: dict[str, Any]) -> bool:
        """Records a tool that writes or edits a file."""
        path, content, new = _text(args, _PATHS), _text(args, _CONTENTS), _text(args, _NEW)
        if path is None or (content is None and new is None and "edits" not in args):
            return False
        path, sure = Scope().path(path), step.status == "ok"
        versions = self._files.versions(path)
        if step.status == "blocked":
            return True
        if content is not None:
            append = "append" in f"{step.name} {args.get('mode')} {args.get('command')}" or args.get("append") is True
            self._files.write(path, content, sure, append or args.get("mode") == "a")
        elif versions:
            old = _text(args, _OLD)
            edited = (text.replace(old, new or "") if old and old in text else f"{text}\n{ONE}" for text in versions)
            self._files.put(path, tuple(edited), sure)
        elif path.endswith((".sh", ".bash")):
            self._files.write(path, ONE if new is None else new, sure=False)
        return True


def _text(args: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    found = (args.get(near_miss(key, args) or key) for key in keys)
    return next((text for text in found if isinstance(text, str)), None)


def _call(follower: Follower, command: str | list[Any], args: dict[str, Any], scope: Scope) -> Walk[None]:
    context = ShellContext(succeeds=scope.succeeds)
    more = [str(word) for word in args["args"]] if isinstance(args.get("args"), list) else []
    if isinstance(command, str) and not (more and len(command.split()) == 1):
        yield follower.script(command, context, scope)
    elif words := [command] if isinstance(command, str) else [str(word) for word in command]:
        # No program has a space in its name, so such a list holds command lines.
        if args.get("commands") is command or len(words[0].split()) > 1:
            yield follower.script("\n".join(words), context, scope)
        else:
            yield follower.command(words + more, context, scope)
    doubt = follower.doubt
    for name in sorted(follower.defined.keys() - follower.called):
        yield follower.script(follower.functions[name][-1], ShellContext(Reach.NEVER), Scope(folder=scope.folder))
    follower.doubt = doubt


def _finish(walk: Walk[None]) -> str | None:
    """Drives a walk and those that it yields. Gives the reason, if it had to stop."""
    stack: list[Walk[Any]] = [walk]
    value = None
    while stack:
        try:
            stack.append(stack[-1].send(value))
            value = None
        except StopIteration as done:
            stack.pop()
            value = done.value
        except CannotTell as unknown:
            return str(unknown)
    return None
