"""Chat logs: `{"messages": [...]}` in the form of OpenAI, Anthropic or Bedrock Converse."""

import re
from typing import Any

from agent_dlc.errors import InputError
from agent_dlc.traces.blocks import Content, ToolResult, read_content, unwrap
from agent_dlc.traces.calls import calls_within, decline, issued, settle, status_named
from agent_dlc.traces.formats.messages import as_chat, codex_fields, is_entry
from agent_dlc.traces.formats.own import session_with, usage_from
from agent_dlc.traces.session import Evidence, Session, Step, Usage
from agent_dlc.traces.values import Json, parsed

# Where other libraries keep a message's calls.
_OTHER_CALLS = frozenset({"parts", "toolCalls", "toolInvocations", "functionCall", "tool_call", "function_calls"})
_READ = frozenset({"role", "content", "tool_calls", "function_call", "invalid_tool_calls", "tool_call_chunks"})
_NO_CALLS = frozenset({"messages", "contents", "tools", "functions", "function_call", *Session.__struct_fields__})
_CALL_IN_TEXT = re.compile(r"<(?:\w+:)?(?:function_calls>|invoke[ >]|tool_calls?>|tool_use>|use_mcp_tool>|function=)")
_BLOCK_IN_TEXT = re.compile(
    r"""["']type["']: ?["'](?:\w*tool_(?:use|result|call)|function_call)["']"""
    r"""|["']tool(?:Use|Result)["']:|ToolUseBlock\("""
)
_ROLES = {"human": "user", "ai": "assistant", "model": "assistant"}


def read(record: Json) -> list[Session] | None:
    # A trajectory file has `messages` too, but its calls are written in their text: as chat it would have none.
    if "trajectory_format" in record:
        return None
    if "messages" in record:
        messages = record["messages"]
    else:
        messages = record.get("contents", record.get("input") if "model" in record else None)
        if not isinstance(messages, list) or not all(isinstance(one, dict) for one in messages):
            return None
    others = {key: value for key, value in record.items() if key not in _NO_CALLS and value is not messages}
    if not (others and isinstance(messages, list)):
        return [mark_calls_in_text(read_messages(messages, record, others))]
    reply = _reply(others.get("response", others))
    request = messages[: -len(reply)] if reply and messages[-len(reply) :] == reply else messages
    session = read_messages(request + reply, record, others)
    if session.usage is None:
        session.usage = _usage_of(others.get("response"), request)
    return [mark_calls_in_text(session)]


def _usage_of(response: Any, request: list[Any]) -> Usage | None:
    """A response counts one model call. That is the whole run's usage only if the request holds no earlier reply."""
    match response:
        case {"usage": dict(used)} | {"usageMetadata": dict(used)} | {"usage_metadata": dict(used)}:
            if all(_role(message.get("role")) != "assistant" for message in as_chat(request)):
                return usage_from({"model": response.get("model") or response.get("modelVersion")} | used)
    return None


def read_log(entries: list[Json]) -> list[Session]:
    return [session_of(entries, {"log": entries} | codex_fields(entries))]


def _reply(response: Any) -> list[Any]:
    """The messages of a model's response, which a gateway logs beside the request."""
    match response:
        case {"choices": [{"message": dict(message)}, *_]} | {"output": {"message": dict(message)}}:
            return [message | {"role": "assistant"}]
        case {"candidates": [{"content": dict(message)}, *_]}:
            return [message | {"role": "model"}]
        case {"output": list(items), "object": "response"}:
            return items
        case {"output": list(items)} if any(isinstance(one, dict) and is_entry(one) for one in items):
            return items
        case {"output_text": str(text)} if text:
            return [{"role": "assistant", "content": text}]
        case {"role": "assistant"}:
            return [response]
    return []


def session_of(messages: Any, fields: Json) -> Session:
    return mark_calls_in_text(read_messages(messages, fields))


def mark_calls_in_text(session: Session) -> Session:
    """Some prompts have the model write its calls as XML, where we cannot tell which of them ran."""
    said = (step.text for step in session.steps if step.kind == "assistant" and step.text and "<" in step.text)
    if any(map(_CALL_IN_TEXT.search, said)):
        _mark(session, "tools")
    return session


def _mark(session: Session, evidence: Evidence) -> None:
    if evidence not in session.missing:
        session.missing.append(evidence)


def read_messages(messages: Any, fields: Json, others: Json | None = None) -> Session:
    """`others` are fields that we do not read. A call in them that the messages lack marks calls as missing."""
    if not isinstance(messages, list):
        raise InputError("the messages must be a list")
    chat = _Chat()
    for number, message in enumerate(as_chat(messages)):
        try:
            chat.add(chat.decoded(message), number)
        except InputError as error:
            raise InputError(f"messages[{number}]: {error}") from None
    session = session_with(chat.steps, fields)
    if chat.lost_calls or (others and chat.lacks_a_call_in(others)):
        _mark(session, "tools")
    if chat.lost_text:
        _mark(session, "text")
    if session.usage is None and chat.usages:
        replies = len({step.message for step in chat.steps} - {None})
        session.usage = Usage.total(chat.usages + [Usage()] * (replies - len(chat.usages)))
    return session


class _Chat:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.lost_calls = self.lost_text = False
        self.usages: list[Usage] = []
        self._ids: set[str] = set()
        self._waiting: dict[str, list[Step]] = {}

    def lacks_a_call_in(self, data: Json) -> bool:
        return any(
            str(call_id) not in self._ids if call_id else not name or all(step.name != name for step in self.steps)
            for call_id, name in calls_within(data)
        )

    def decoded(self, message: Any) -> Any:
        """A database may hold a message's blocks or calls as JSON text, or as Python prints them."""
        if not isinstance(message, dict):
            return message
        if type(listed := message.get("tool_calls")) is str:
            message = message | {"tool_calls": parsed(listed)}
        body = message.get("content")
        if type(body) is not str or body[:1] != "[" or _role(message.get("role")) not in ("user", "assistant"):
            return message
        if _BLOCK_IN_TEXT.search(body):
            if isinstance(blocks := parsed(body), list) and all(isinstance(one, dict) for one in blocks):
                return message | {"content": blocks}
            self.lost_calls = self.lost_text = True
        return message

    def add(self, message: Any, number: int) -> None:
        if not isinstance(message, dict):
            raise InputError("a message must be an object")
        role, body = message.get("role"), message.get("content")
        if role not in ("assistant", "user", "tool"):
            role = _role(role)
        if type(body) is str and len(message) == 2 and role in ("user", "assistant"):  # Most are only words.
            self.steps.append(Step(role, body, message=number if role == "assistant" else None))
        elif "content" not in message and message.get("unread") is True:
            self.lost_calls = self.lost_text = True
        elif role == "assistant":
            self._assistant(message, read_content(body), number)
        elif role == "user":
            self.lost_text |= not body and bool(message.get("parts"))
            self._user(read_content(body))
        elif role in ("tool", "function"):
            call_id = message.get("tool_call_id", message.get("id"))
            if "tool_call_id" not in message and "additional_kwargs" in message:
                call_id = None  # LangChain's `id` is the message's own.
            self._answer(
                ToolResult(call_id, unwrap(body), _failed(message), message.get("name")), message.get("status")
            )
        elif role not in ("system", "developer"):
            raise InputError(f"unknown role {role!r:.40}")

    def _user(self, content: Content) -> None:
        self.lost_calls |= content.unknown or bool(content.calls)
        for result in content.results:
            self._answer(result)
        if content.text or not content.results:
            self.steps.append(Step("user", content.text))

    def _assistant(self, message: Json, content: Content, number: int) -> None:
        if content.unknown or not _OTHER_CALLS.isdisjoint(message):
            self.lost_calls = True
        calls = content.calls
        self.lost_text |= not content.text and bool(message.get("parts"))
        extra = extra if isinstance(extra := message.get("additional_kwargs"), dict) else {}
        if listed := message.get("tool_calls") or (not calls and extra.get("tool_calls")):
            if not isinstance(listed, list):
                raise InputError("`tool_calls` must be a list")
            # Some logs give a call both as a block and under `tool_calls`.
            calls = calls + [call for call in map(_call, listed) if call not in calls]
        elif legacy := message.get("function_call") or extra.get("function_call"):
            calls = [*calls, _call(legacy)]
        text = content.text
        if not text and "refusal" in message:
            text = read_content(message["refusal"]).text or text
        if text or not calls:
            self.steps.append(Step("assistant", text, message=number))
        for call_id, step in calls:
            step.message = number
            self.steps.append(step)
            self._ids.add(key := str(call_id))
            if (same_id := self._waiting.get(key)) and same_id[0].message == number:
                same_id.append(step)
            else:  # A reused id means the new call, even if the old one never had its result.
                self._waiting[key] = [step]
        if not _READ.issuperset(message):
            self._read_other_fields(message)
        for result in content.results:
            self._answer(result)

    def _read_other_fields(self, message: Json) -> None:
        self.lost_calls |= self.lacks_a_call_in({key: value for key, value in message.items() if key not in _READ})
        if isinstance(used := message.get("usage_metadata") or message.get("usage"), dict):
            usage = usage_from(used)
            about = about if isinstance(about := message.get("response_metadata"), dict) else message
            if isinstance(model := about.get("model_name") or about.get("model"), str):
                usage.model = model
            self.usages.append(usage)

    def _answer(self, result: ToolResult, status: Any = None) -> None:
        step = self._take(result)
        if step is None:
            # A result proves a call, though the log has lost it.
            self.lost_calls = True
            if not result.name:
                return
            self.steps.append(step := issued(result.name, None))
        status = status or result.status
        if status is None or result.failed or (named := status_named(status)) == "ok":
            settle(step, result.value, failed=result.failed)
        elif named == "blocked":
            decline(step, result.value)
        else:
            step.result = result.value

    def _take(self, result: ToolResult) -> Step | None:
        """Removes from the waiting calls the one that this result answers."""
        key = str(result.call_id)
        if key not in self._waiting:
            # One side has no ids, so the name or the order must decide.
            pool = self._waiting if result.call_id is None else {"None": self._waiting.get("None", [])}
            fits = (key for key, steps in pool.items() if any(result.name in (None, step.name) for step in steps))
            key = next(fits, key)
        steps = self._waiting.get(key)
        if not steps:
            return None
        if len(steps) == 1:
            return self._waiting.pop(key)[0]
        return steps.pop(next((at for at, step in enumerate(steps) if step.name == result.name), 0))


class _FirstReading(_Chat):
    """Only the fields and the signs of failure that the first release knew."""

    _FIELDS = frozenset({"role", "content", "tool_calls", "function_call", "refusal", "tool_call_id", "id", "name"})

    def add(self, message: Any, number: int) -> None:
        known = {key: message[key] for key in message.keys() & (self._FIELDS | _OTHER_CALLS | {"error", "is_error"})}
        super().add(known | ({"status": "error"} if message.get("status") == "error" else {}), number)

    def _answer(self, result: ToolResult, status: Any = None) -> None:
        if (step := self._take(result)) is None:
            self.lost_calls = True
            if not result.name:
                return
            self.steps.append(step := issued(result.name, None))
        step.result = result.value
        flag = None if result.status == "error" else result.failed
        failed = flag or (flag is None and isinstance(step.result, str) and step.result[:5] == "Error")
        step.unconfirmed = not failed


def first_reading(messages: list[Json]) -> tuple[list[Step], bool]:
    """The steps as the first release read them, and whether it saw that calls were lost. Some ids are their hash."""
    chat = _FirstReading()
    for number, message in enumerate(messages):
        chat.add(message, number)
    for step in chat.steps:
        if step.unconfirmed:
            step.status, step.unconfirmed = "ok", False
    return chat.steps, chat.lost_calls


def _role(written: Any) -> Any:
    if not isinstance(written, str):
        return written
    return _ROLES.get(role := written.strip().lower(), role)


def _call(call: Any) -> tuple[Any, Step]:
    inner = (call.get("function") or call.get("custom") or call) if isinstance(call, dict) else None
    if not isinstance(inner, dict):
        raise InputError("a tool call must be an object")
    args = inner["arguments"] if "arguments" in inner else inner.get("args", inner.get("input"))
    return call.get("id"), issued(inner.get("name"), args)


def _failed(message: Json) -> bool | None:
    if (flag := message.get("error")) is not None or (flag := message.get("is_error")) is not None:
        return bool(flag)
    return True if "status" in message and status_named(message["status"]) == "error" else None
