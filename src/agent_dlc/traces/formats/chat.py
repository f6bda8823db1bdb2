"""Chat logs: `{"messages": [...]}` in the form of OpenAI, Anthropic or Bedrock Converse."""

from typing import Any

from agent_dlc.errors import InputError
from agent_dlc.traces.blocks import Content, ToolResult, read_content, unwrap
from agent_dlc.traces.calls import issued, settle
from agent_dlc.traces.formats.own import session_with
from agent_dlc.traces.session import Session, Step
from agent_dlc.traces.values import Json

# Where other libraries keep a message's calls.
_OTHER_CALLS = frozenset({"parts", "toolCalls", "toolInvocations", "functionCall", "tool_call", "function_calls"})


def read(record: Json) -> list[Session] | None:
    # A trajectory file has `messages` too, but its calls are written in their text: as chat it would have none.
    if "messages" not in record or "trajectory_format" in record:
        return None
    return [session_of(record["messages"], record)]


def session_of(messages: Any, fields: Json) -> Session:
    if not isinstance(messages, list):
        raise InputError("the messages must be a list")
    chat = _Chat()
    for number, message in enumerate(messages):
        try:
            chat.add(message, number)
        except InputError as error:
            raise InputError(f"messages[{number}]: {error}") from None
    session = session_with(chat.steps, fields)
    if chat.lost_calls and "tools" not in session.missing:
        session.missing.append("tools")
    return session


class _Chat:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.lost_calls = False
        self._waiting: dict[str, list[Step]] = {}

    def add(self, message: Any, number: int) -> None:
        if not isinstance(message, dict):
            raise InputError("a message must be an object")
        role, body = message.get("role"), message.get("content")
        if type(body) is str and len(message) == 2 and role in ("user", "assistant"):  # Most are only words.
            self.steps.append(Step(role, body, message=number if role == "assistant" else None))
        elif role == "assistant":
            self._assistant(message, read_content(body), number)
        elif role == "user":
            self._user(read_content(body))
        elif role in ("tool", "function"):
            call_id = message.get("tool_call_id", message.get("id"))
            self._answer(ToolResult(call_id, unwrap(body), _failed(message), message.get("name")))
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
        if listed := message.get("tool_calls"):
            if not isinstance(listed, list):
                raise InputError("`tool_calls` must be a list")
            # Some logs give a call both as a block and under `tool_calls`.
            calls = calls + [call for call in map(_call, listed) if call not in calls]
        elif legacy := message.get("function_call"):
            calls = [*calls, _call(legacy)]
        text = content.text
        if not text and "refusal" in message:
            text = read_content(message["refusal"]).text or text
        if text or not calls:
            self.steps.append(Step("assistant", text, message=number))
        by_id: dict[str, list[Step]] = {}
        for call_id, step in calls:
            step.message = number
            self.steps.append(step)
            by_id.setdefault(str(call_id), []).append(step)
        # A reused id now means the new call, even if the old one never had its result.
        self._waiting |= by_id
        for result in content.results:
            self._answer(result)

    def _answer(self, result: ToolResult) -> None:
        step = self._take(result)
        if step is None:
            # A result proves a call, though the log has lost it.
            self.lost_calls = True
            if not result.name:
                return
            self.steps.append(step := issued(result.name, None))
        settle(step, result.value, failed=result.failed)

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


def _call(call: Any) -> tuple[Any, Step]:
    inner = (call.get("function") or call.get("custom") or call) if isinstance(call, dict) else None
    if not isinstance(inner, dict):
        raise InputError("a tool call must be an object")
    args = inner["arguments"] if "arguments" in inner else inner.get("args", inner.get("input"))
    return call.get("id"), issued(inner.get("name"), args)


def _failed(message: Json) -> bool | None:
    if (flag := message.get("error")) is not None or (flag := message.get("is_error")) is not None:
        return bool(flag)
    return True if message.get("status") == "error" else None
