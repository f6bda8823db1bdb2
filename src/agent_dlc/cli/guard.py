"""`dlc guard`: the guard, for hooks that run a command."""

import json
import sys
import time
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from agent_dlc.cli.common import AsJson, ConfigFile, StandardFolder, WorkspaceFolder, finish
from agent_dlc.errors import InputError
from agent_dlc.render.blocks import Table, printable
from agent_dlc.runtime.exit_codes import Exit

if TYPE_CHECKING:
    from agent_dlc.checks.guard import Guard, GuardAnswer

_BLOCK = 2
"""The only exit code that stops a call in Claude Code. After any other, a crash's included, the call goes ahead."""
_READINGS, _PAUSE_SECONDS = 6, 0.1


class _Call(msgspec.Struct, forbid_unknown_fields=True):
    tool: str
    args: Any = None


class _Request(_Call):
    steps: list[dict[str, Any]] = []
    text: str | None = None
    parallel: list[_Call] = []
    intent: str | None = None
    user: str | None = None
    time: datetime | None = None


class _PreToolUse(msgspec.Struct):
    tool_name: str
    tool_input: dict[str, Any]
    transcript_path: str | None = None
    hook_event_name: str = "PreToolUse"
    session_id: str | None = None
    tool_use_id: str | None = None
    agent_id: str | None = None


def guard(
    standard: StandardFolder,
    log_only: Annotated[
        bool, typer.Option("--log-only", help="Warn of a call that breaks a rule, and allow it.")
    ] = False,
    allow_unsure: Annotated[
        bool, typer.Option("--allow-unsure", help="Allow a call that a rule cannot decide.")
    ] = False,
    rules: Annotated[
        bool, typer.Option("--rules", help="List what is applied and what is not. Reads no call.")
    ] = False,
    workspace: WorkspaceFolder = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Allow or refuse the tool call on standard input, by the hard constraints."""
    try:
        from agent_dlc.checks.guard import Guard

        judge = Guard(standard, unsure="allow" if allow_unsure else "refuse", log_only=log_only)
        code = 0 if rules else _answer(judge, as_json)
    except BaseException as problem:
        why = printable(str(problem) or type(problem).__name__)
        print(f"Refused by rule of the guard, which failed: {why}", file=sys.stderr)
        raise typer.Exit(_BLOCK) from None
    if rules:
        rows = [[name, "yes"] for name in judge.applied] + [
            [name, f"no: {why}"] for name, why in judge.not_applied.items()
        ]
        document = {"applied": judge.applied, "not_applied": judge.not_applied}
        finish(document, [Table(["hard constraint", "applied"], rows)], as_json)
    raise typer.Exit(code)


def _answer(judge: "Guard", as_json: bool) -> int:
    given = json.loads(sys.stdin.read())
    is_claude_code = isinstance(given, dict) and "tool_name" in given
    if is_claude_code:
        answer = _claude_code(judge, msgspec.convert(given, _PreToolUse))
    else:
        answer = _plain(judge, msgspec.convert(given, _Request))
    # Claude Code gets no output for an allowed call: its "allow" would skip the user's own permission prompts.
    if as_json or not is_claude_code:
        print(json.dumps(asdict(answer)))
    if answer.allowed:
        return 0
    print(printable(answer.reason), file=sys.stderr)
    return _BLOCK if is_claude_code else Exit.NOT_MET


def _plain(judge: "Guard", asked: _Request) -> "GuardAnswer":
    from agent_dlc.checks.guard import read_history

    if not all(call.tool for call in (asked, *asked.parallel)):
        raise InputError("a tool call has no name")
    parallel = [(call.tool, call.args) for call in asked.parallel]
    about: dict[str, Any] = {name: getattr(asked, name) for name in ("text", "intent", "user", "time")}
    return judge.check(read_history(asked.steps), asked.tool, asked.args, parallel=parallel, **about)


def _claude_code(judge: "Guard", hook: _PreToolUse) -> "GuardAnswer":
    from agent_dlc.traces import Session
    from agent_dlc.traces.formats import claude_code

    if hook.hook_event_name != "PreToolUse" or not hook.tool_name:
        raise InputError("expected a PreToolUse event with the name of a tool")
    entries = _transcript(hook)
    own = _own_block(entries, hook)
    if own is not None:
        own["input"] = hook.tool_input  # What will run may differ from what the model wrote.
    sessions = claude_code.read(entries)
    named = [session for session in sessions if session.session == hook.session_id] or sessions
    session = named[-1] if named else Session(steps=[])
    if not hook.transcript_path or (hook.agent_id and own is None):  # A subagent's steps are in another file.
        session.missing = ["tools", "text"]
    return judge.check(session, hook.tool_name, hook.tool_input, message_known=own is not None)


def _transcript(hook: _PreToolUse) -> list[dict[str, Any]]:
    """Claude Code writes it in the background, so it gets a moment to catch up with the call."""
    if not hook.transcript_path:
        return []
    path = Path(hook.transcript_path).expanduser()
    for _ in range(_READINGS - 1):
        try:
            entries = _entries(path)
            if not hook.tool_use_id or hook.agent_id or _own_block(entries, hook) is not None:
                return entries
        except (FileNotFoundError, InputError):
            pass  # The last reading reports it.
        time.sleep(_PAUSE_SECONDS)
    return _entries(path)


def _entries(path: Path) -> list[dict[str, Any]]:
    from agent_dlc.traces.formats.claude_code import is_entry

    try:
        entries = [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
    except ValueError as problem:
        raise InputError(f"{path} has a line that is not JSON: {problem}") from None
    if not all(isinstance(entry, dict) for entry in entries) or (entries and not any(map(is_entry, entries))):
        raise InputError(f"{path} is not a transcript of Claude Code")
    return entries


def _own_block(entries: list[dict[str, Any]], hook: _PreToolUse) -> dict[str, Any] | None:
    for entry in reversed(entries) if hook.tool_use_id else ():
        match entry:
            case {"message": {"content": list(blocks)}}:
                for block in blocks:
                    if isinstance(block, dict) and block.get("id") == hook.tool_use_id:
                        return block
    return None
