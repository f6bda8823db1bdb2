"""Claude Code's session logs and its `stream-json` output. A line wraps a part of an Anthropic message."""

import re
from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from typing import Any

from agent_dlc.traces.blocks import unwrap
from agent_dlc.traces.calls import decline, settle
from agent_dlc.traces.formats.transcript import Transcript, at, number, only
from agent_dlc.traces.session import Session
from agent_dlc.traces.values import Json, zoned

_HARMLESS = frozenset(
    {"system", "summary", "file-history-snapshot", "queue-operation", "attachment", "progress", "custom-title"}
    | {"ai-title", "last-prompt", "tag", "agent-name", "agent-color", "agent-setting", "mode", "permission-mode"}
    | {"pr-link", "worktree-state", "attribution-snapshot", "content-replacement", "stream_event", "auth_status"}
    | {"rate_limit_event", "tool_progress", "tool_use_summary", "prompt_suggestion", "keep_alive"}
    | {"control_request", "control_response", "control_cancel_request"}
)
_TYPES = _HARMLESS | {"user", "assistant", "result"}
_MARKS = frozenset({"sessionId", "parentUuid", "leafUuid", "snapshot", "parent_tool_use_id"})
_NOT_TYPED = re.compile(
    r"\s*(<((local-)?command-\w+|bash-(input|stdout|stderr)|[\w-]+-hook|task-notification|ide_\w+)>"
    r"|\[Request interrupted by user|Caveat: The messages below|\w+ hook feedback:)"
)
_REMINDER = re.compile(r"\A\s*<system-reminder>.*?</system-reminder>\s*", re.DOTALL)
_DENIED = re.compile(
    r"(<tool_use_error>)?(The user doesn't want to (proceed with this tool use|take this action)"
    r"|Permission to use (?P<tool>\S+) (with command (?s:.*?) )?has been denied"
    r"|Permission for this (action|tool use) (has been|was) denied|Claude requested permissions to "
    r"|This command requires approval|PreToolUse:\S+ hook (blocking )?error|Hook PreToolUse:\S+ denied)"
)
_SUBAGENTS = ("Task", "Agent")
_TOKENS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_MODEL_TOKENS = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")


def is_entry(entry: Json) -> bool:
    if "parentUuid" in entry and "isSidechain" in entry:
        return True
    if not isinstance(kind := entry.get("type"), str) or kind not in _TYPES:
        return False
    return not _MARKS.isdisjoint(entry) or ("session_id" in entry and not {"subtype", "uuid"}.isdisjoint(entry))


def read(entries: list[Json]) -> list[Session]:
    groups: defaultdict[Any, list[Json]] = defaultdict(list)
    homes: dict[str, Any] = {}
    name = next(filter(None, map(_session_id, entries)), None)
    for entry in entries:
        if (uuid := entry.get("uuid")) and str(uuid) in homes and entry in groups[homes[str(uuid)]]:
            continue
        # A resumed conversation goes on under a new id.
        name = homes.get(str(entry.get("parentUuid"))) or _session_id(entry) or name
        groups[name].append(entry)
        if uuid:
            homes[str(uuid)] = name
    sessions = (_Log(lines).read(name) for name, lines in groups.items())
    return [session for session in sessions if session.steps or session.ended_by]


def _session_id(entry: Json) -> str | None:
    return only([entry.get("sessionId") or entry.get("session_id")])


class _Log(Transcript):
    def __init__(self, lines: list[Json]) -> None:
        super().__init__()
        self._lines = lines
        self._messages: dict[str, Json] = {}
        self._numbers: dict[str, int] = {}
        self._without_calls: set[str] = set()
        self._subagents: set[str] = set()
        self._fault: str | None = None

    def read(self, name: str | None) -> Session:
        for line in self._lines:
            self._add(line)
        started = {key for key, call in self.calls.items() if call.name in _SUBAGENTS and call.status != "blocked"}
        # A subagent's lines are often in a file of their own.
        if len(started - self._without_calls - self._subagents) > len(self._subagents - started):
            self.missing.add("tools")
        said = [line for line in self._lines if line.get("type") in ("user", "assistant")]
        if name and said and all(line.get("isSidechain") for line in said):
            name = f"{name}/{said[0].get('agentId') or said[0].get('uuid')}"
            self.missing.add("text")
        times = sorted(filter(None, map(_time, said)))
        fields: Json = {"session": name, "started": times[0], "ended": times[-1]} if times else {"session": name}
        if self._fault:
            fields |= {"ended_by": "error", "fault": self._fault}
        return self.session(fields, **self._spent())

    def _add(self, line: Json) -> None:
        kind, data = str(line.get("type")), at(line, "data")
        if kind in ("user", "assistant"):
            self._message(line, kind)
        elif kind == "result":
            self._result(line)
        elif kind == "progress" and data.get("type") == "agent_progress":
            self._add(at(data, "message") | {"parent_tool_use_id": line.get("parentToolUseID") or "unknown"})
        elif kind == "attachment" and at(line, kind).get("type") == "queued_command":
            self._message({"message": {"content": at(line, kind).get("prompt") or ""}}, "user")
        elif kind not in _HARMLESS and (kind == "None" or "message" in line or "content" in line):
            self.missing |= {"tools", "text"}

    def _message(self, line: Json, role: str) -> None:
        message = at(line, "message")
        if (content := message.get("content")) is None:
            self.missing |= {"tools", "text"}
            return
        parent = line.get("parent_tool_use_id")
        unseen = bool(parent or line.get("isSidechain"))
        if parent or (unseen and not line.get("parentUuid")):
            self._subagents.add(str(parent or line.get("uuid")))
        key = str(message.get("id") or id(line))
        if role == "assistant":
            if not unseen:
                self._fault = "the model's API failed" if line.get("isApiErrorMessage") or line.get("error") else None
            if message.get("model") == "<synthetic>":
                return
            self._messages[key] = message
        unseen |= any(line.get(flag) for flag in ("isMeta", "isCompactSummary", "isSynthetic"))
        self._content(content, line, None if unseen else role, self._numbers.setdefault(key, len(self._numbers)))

    def _content(self, content: Any, line: Json, role: str | None, position: int) -> None:
        """There is no role for words that were not between the user and the agent."""
        for block in self.objects([{"type": "text", "text": content}] if isinstance(content, str) else content):
            kind = str(block.get("type"))
            if kind.endswith("tool_use"):
                if not block.get("id") or str(block["id"]) not in self.calls:
                    self.call(block.get("id"), block.get("name"), block.get("input"), position)
            elif kind.endswith("tool_result"):
                self._answer(block, line)
            elif kind != "text" or role == "assistant":
                self.say("assistant", [block], position)
            elif role and not _NOT_TYPED.match(text := _REMINDER.sub("", str(block.get("text") or ""))):
                self.say("user", text)

    def _answer(self, block: Json, line: Json) -> None:
        if (call := self.answered(block.get("tool_use_id"))) is None:
            return
        result, failed = unwrap(block.get("content")), bool(block.get("is_error"))
        details = at(line, "toolUseResult") or at(line, "tool_use_result")
        if details.get("totalToolUseCount") == 0:
            self._without_calls.add(str(block.get("tool_use_id")))
        denial = _DENIED.match(result) if failed and isinstance(result, str) else None
        if denial and denial["tool"] in (None, call.name):
            decline(call, result)
        else:
            # A call that was interrupted may have done part of its work, so it is not `blocked`.
            broke = details.get("interrupted") is True or str(at(result).get("type")).endswith("_error")
            settle(call, result, failed=failed or broke)

    def _result(self, line: Json) -> None:
        for denial in self.objects(line.get("permission_denials")):
            key = denial.get("tool_use_id")
            call = self.calls.get(str(key)) or self.call(key, denial.get("tool_name"), denial.get("tool_input"))
            decline(call, call.result)
        failed = line.get("is_error") or line.get("subtype", "success") != "success"
        self._fault = str(line.get("result") or line.get("subtype")) if failed else None
        if not self._messages:
            # `--output-format json` prints this line alone.
            self.missing.add("tools")
            self.say("assistant", None if failed else line.get("result"))

    def _spent(self) -> Json:
        model = only(message.get("model") for message in self._messages.values())
        turns = [line for line in self._lines if line.get("type") in ("assistant", "result")]
        if not any("session_id" in line for line in turns):
            for message in self._messages.values():
                self.used(*map(at(message, "usage").get, _TOKENS), cache_apart=True)
            return {"model": model}
        # In a stream, the counts are partial until the result.
        if (last := turns[-1])["type"] != "result":
            return {}
        results = [line for line in turns if line["type"] == "result"]
        by_turn = [[at(line, "usage").get(key) for key in _TOKENS] for line in results]
        by_model = [[at(used).get(key) for key in _MODEL_TOKENS] for used in at(last, "modelUsage").values()]
        # `modelUsage` has the subagents too, but starts again with each process.
        for counts in max(by_model, by_turn, key=lambda rows: sum(number(n) or 0 for row in rows for n in row)):
            self.used(*counts, cache_apart=True)
        seconds = sum(number(line.get("duration_ms")) or 0 for line in results) / 1000
        return {"model": only(at(last, "modelUsage")), "cost": number(last.get("total_cost_usd")), "seconds": seconds}


def _time(line: Json) -> datetime | None:
    with suppress(ValueError):
        return zoned(datetime.fromisoformat(str(line.get("timestamp"))))
    return None
