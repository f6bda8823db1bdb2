"""mini-swe-agent trajectories. A call is a fenced block in the model's text, and the next message is its result."""

import re
from typing import Any

import msgspec

from agent_dlc.errors import InputError
from agent_dlc.traces.blocks import read_content
from agent_dlc.traces.calls import decline, issued, settle
from agent_dlc.traces.formats.own import session_with
from agent_dlc.traces.session import Session, Step
from agent_dlc.traces.values import Json, convert

_FORMAT = "mini-swe-agent-1"
_OPENS = re.compile(r"```bash[^\S\n]*\n")
_RETURN_CODE = re.compile(r"\s*<returncode>(-?\d{1,10})</returncode>")
_TIMED_OUT = "The last command <command>"
_REFUSED = "Command not executed."


class _Tokens(msgspec.Struct):
    prompt_tokens: int
    completion_tokens: int


class _Response(msgspec.Struct):
    model: str | None = None
    usage: _Tokens | None = None


class _Extra(msgspec.Struct):
    response: _Response | None = None


class _Message(msgspec.Struct):
    role: str
    content: Any = None
    tool_calls: Any = None
    extra: _Extra | None = None

    @property
    def text(self) -> str:
        return read_content(self.content).text or ""


class _Spent(msgspec.Struct):
    instance_cost: float | None = None


class _Info(msgspec.Struct):
    exit_status: str | None = None
    model_stats: _Spent | None = None


def read(record: Json) -> list[Session] | None:
    version = record.get("trajectory_format")
    if not isinstance(version, str) or not version.startswith("mini-swe-agent"):
        return None
    if version != _FORMAT:
        raise InputError(f"the trajectory format {version!r:.40} is not read, only {_FORMAT!r}")
    messages = convert(record.get("messages"), list[_Message], "messages")
    info = convert(record.get("info") or {}, _Info, "info")
    steps, lost_calls = _steps(messages)
    fields = {
        "example": record.get("instance_id"),
        "ended_by": info.exit_status,
        "usage": _usage(messages, info) or None,
        "missing": ["tools"] if lost_calls else [],
    }
    if info.exit_status not in (None, "Submitted"):
        fields |= {"ended_by": "error", "fault": info.exit_status}
    return [session_with(steps, record | fields)]


def _steps(messages: list[_Message]) -> tuple[list[Step], bool]:
    """Also whether something ran that the text does not show."""
    steps: list[Step] = []
    lost_calls = False
    for number, message in enumerate(messages):
        lost_calls |= bool(message.tool_calls) or message.role not in ("system", "user", "assistant")
        if message.role == "assistant":
            reply = next((after.text for after in messages[number + 1 : number + 2] if after.role == "user"), None)
            made = _issued(message.text, reply, number)
            # An agent can be set to look for another fence.
            lost_calls |= made[-1].kind != "tool" and (reply is not None and _ran(reply))
            steps += made
        elif message.role == "user" and not (number and messages[number - 1].role == "assistant"):
            steps.append(Step("user", message.text))
    return steps, lost_calls


def _issued(text: str, reply: str | None, number: int) -> list[Step]:
    """The agent runs a message's command only if there is exactly one."""
    block = _block(text, 0)
    if not block or _block(text, block[1]):
        return [Step("assistant", text, message=number)]
    start, end, command = block
    call = issued("bash", {"command": command})
    call.message = number
    if reply and reply.startswith(_REFUSED):
        decline(call, reply)
    elif reply is not None:
        code = _RETURN_CODE.match(reply)
        settle(call, reply, failed=reply.startswith(_TIMED_OUT) or bool(code and int(code[1])))
    words = (text[:start] + text[end:]).strip()
    return [Step("assistant", words, message=number), call] if words else [call]


def _block(text: str, at: int) -> tuple[int, int, str] | None:
    """The next block's start, end and command."""
    if (opens := _OPENS.search(text, at)) and (closes := text.find("\n```", opens.end())) >= 0:
        return opens.start(), closes + len("\n```"), text[opens.end() : closes].strip()
    return None


def _ran(reply: str) -> bool:
    return bool(_RETURN_CODE.match(reply)) or reply.startswith(_TIMED_OUT)


def _usage(messages: list[_Message], info: _Info) -> Json:
    usage: Json = {}
    responses = [(said.extra and said.extra.response) or _Response() for said in messages if said.role == "assistant"]
    # A sum over only some of the model's calls could pass a budget that the run broke.
    if (tokens := [response.usage for response in responses if response.usage]) and len(tokens) == len(responses):
        usage["input_tokens"] = sum(used.prompt_tokens for used in tokens)
        usage["output_tokens"] = sum(used.completion_tokens for used in tokens)
    if len(models := {response.model for response in responses if response.model}) == 1:
        usage["model"] = models.pop()
    # The agent writes 0 for a model whose price it does not know.
    if info.model_stats and info.model_stats.instance_cost:
        usage["cost"] = info.model_stats.instance_cost
    return usage
