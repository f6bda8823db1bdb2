"""What became of a tool call. Every format and dialect but our own makes its calls here.

A call starts as unconfirmed, and only `settle`, given evidence that it ended, can make it `ok`.
"""

import re
from collections.abc import Iterator
from typing import Any

from agent_dlc.errors import InputError
from agent_dlc.traces.session import CallStatus, Step
from agent_dlc.traces.values import arguments, parsed


def issued(name: Any, args: Any) -> Step:
    """A call that was asked for. Nothing shows yet whether it ran."""
    if not name or not isinstance(name, str):
        raise InputError("a tool call has no name")
    given = {} if isinstance(args, str) and not args.strip() else arguments(args)
    return Step("tool", name=name, args=given, status="error", unconfirmed=True)


def settle(call: Step, result: Any, *, failed: bool | None = None) -> Step:
    """The trace shows that the call ended. `failed` is the record's own flag, or None if it has none."""
    call.result, call.unconfirmed = result, False
    if says_declined(result):
        call.status = "blocked"
    elif not failed and isinstance(result, str) and _INTERRUPTED.match(result):
        reopen(call)
    else:
        call.status = "error" if failed or _says_failed(result, flagged=failed is not None) else "ok"
    return call


def decline(call: Step, reason: Any = None) -> Step:
    """The trace shows that the call never ran: it was paused for approval, declined, deferred or cancelled."""
    call.result, call.status, call.unconfirmed = reason, "blocked", False
    return call


def reopen(call: Step) -> None:
    """The rest of the trace leaves open how the call ended."""
    call.status, call.unconfirmed = "error", True


REFUSED = "Refused by rule "
"""How the guard starts a refusal."""

_DECLINED = (
    REFUSED,
    "User rejected the tool call",
    "Tool execution was not approved",
    "exec command rejected by user",
    "patch rejected by user",
)
"""How frameworks that have no flag for it start the result of a call that a person declined."""


_FAILED = ("Error", "An error occurred while running the tool", "An error occurred while parsing tool arguments")
"""Likewise for a call that failed."""


_INTERRUPTED = re.compile(r"aborted\Z|(?:Wall time: .*\n)?aborted by user|Tool call \S+ with id \S+ was cancelled")
"""What Codex and LangChain write in place of a result. The call may have run in part."""

_EXITED = re.compile(r"(?:(?:Chunk ID|Wall time): .*\n)*(?:Exit code:|Process exited with code) -?[1-9]")
_FLAGS = ("isError", "is_error", "error_message", "exit_code", "return_code", "tool_call_id")


def says_declined(result: Any) -> bool:
    return isinstance(result, str) and result.startswith(_DECLINED)


def _says_failed(result: Any, *, flagged: bool) -> bool:
    # An MCP server or a shell reports failure inside its result, whatever the layer around it says.
    if isinstance(result, str):
        if (not flagged and result.startswith(_FAILED)) or _EXITED.match(result):
            return True
        # Parsing every result would double the time that reading takes.
        if ("rror" not in result and "_code" not in result) or not any(flag in result for flag in _FLAGS):
            return False
        result = parsed(result)
    if isinstance(result, list):  # OpenAI's shell tool gives one entry for each command.
        return any(isinstance(one, dict) and "stdout" in one and _exited(one.get("outcome")) for one in result)
    if not isinstance(result, dict):
        return False
    if isinstance(kind := result.get("type"), str):
        if kind.endswith(("_tool_result_error", "_tool_error")):
            return True
        if kind.endswith("code_execution_result"):
            return _exited(result)
    if result.get("status") == "error" and ("error_message" in result or "tool_call_id" in result):
        return True  # ADK's convention, or a LangChain ToolMessage.
    if "output" in result and _exited(result.get("metadata")):
        return True
    if len(result) == 1 and isinstance(inner := result.get("result", result.get("output")), dict):
        return _says_failed(inner, flagged=True)
    return "content" in result and (result.get("isError") is True or result.get("is_error") is True)


def _exited(outcome: Any) -> bool:
    """Whether a command's exit code is not zero."""
    return isinstance(outcome, dict) and outcome.get("exit_code", outcome.get("return_code")) not in (None, 0, "0")


_WORDS: dict[CallStatus, str] = {
    "ok": "ok success succeeded successful completed complete done",
    "error": "error errored failed failure fail exception timeout timed_out",
    "blocked": "blocked denied rejected declined refused skipped",
}
_STATUSES = {word: status for status, words in _WORDS.items() for word in words.split()}


def status_named(word: Any) -> CallStatus | None:
    """The status that a record's own word plainly means, if any."""
    return _STATUSES.get(word.strip().lower()) if isinstance(word, str) else None


_HOLDS_CALLS = frozenset(
    {"toolcalls", "toolcall", "toolscalled", "toolsused", "toolinvocations", "functioncall", "functioncalls", "tooluse"}
)
_NAMES = ("name", "tool", "tool_name", "toolName", "function_name")
_ARGUMENTS = ("arguments", "args", "input", "tool_input", "input_parameters", "parameters", "params")
_NOT_RUN = ("expect", "reference", "groundtruth", "toolchoice", "tooldefinitions", "responseformat")


def calls_within(value: Any, listed: bool = False) -> Iterator[tuple[Any, Any]]:
    """The id and name of whatever looks like a call, in data whose layout we do not know. Either may be None."""
    if isinstance(value, list):
        for item in value:
            yield from calls_within(item, listed)
    elif isinstance(value, dict):
        inner = value["function"] if isinstance(value.get("function"), dict) else value
        name = next((inner[key] for key in _NAMES if isinstance(inner.get(key), str)), None)
        given = [inner[key] for key in _ARGUMENTS if key in inner]
        is_definition = any(isinstance(one, dict) and one.get("type") == "object" for one in given)
        if listed or (name and given and not is_definition):
            yield value.get("call_id") or value.get("id"), name
            return
        for key, item in value.items():
            if item and not (plain := key.replace("_", "").lower()).startswith(_NOT_RUN):
                yield from calls_within(item, plain in _HOLDS_CALLS)
    elif listed and value not in ("auto", "none"):
        yield None, value
