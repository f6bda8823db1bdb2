"""tau2-bench results: `{"simulations": [...]}`, or one simulation. What the simulated user did and cost is left out."""

from datetime import datetime
from itertools import pairwise
from typing import Any

import msgspec

from agent_dlc.errors import InputError
from agent_dlc.runtime.hashing import content_hash
from agent_dlc.traces.formats.chat import session_of
from agent_dlc.traces.formats.tau import outcome
from agent_dlc.traces.session import HASHED_ID, NOT_RUN, Session
from agent_dlc.traces.values import Json, convert, zoned

_ENDINGS = {
    "agent_error": "error",
    "too_many_errors": "error",
    "context_window_exceeded": "error",
    "timeout": "timeout",
    "user_error": NOT_RUN,
    "infrastructure_error": NOT_RUN,
    "unexpected_error": NOT_RUN,
}


class _SimulationTokens(msgspec.Struct):
    prompt_tokens: int
    completion_tokens: int


class _SimulationMessage(msgspec.Struct):
    role: str
    timestamp: datetime | None = None
    usage: _SimulationTokens | None = None
    requestor: str | None = None

    @property
    def is_agents(self) -> bool:
        return self.role == "assistant" or (self.role == "tool" and self.requestor != "user")


def members(record: Json) -> list[Any] | None:
    simulations = record.get("simulations")
    return simulations if isinstance(simulations, list) else None


def read(record: Json) -> list[Session] | None:
    if "messages" not in record or not ("reward_info" in record or {"task_id", "termination_reason"} <= record.keys()):
        return None
    messages = _flat(record["messages"])
    typed = convert(messages, list[_SimulationMessage], "messages")
    # The user's own calls and their results are no steps of the agent, nor turns of the conversation.
    kept = [
        raw
        for raw, message in zip(messages, typed, strict=True)
        if message.is_agents or (message.role != "tool" and (raw.get("content") or not raw.get("tool_calls")))
    ]
    reason = convert(record.get("termination_reason") or "", str, "termination_reason")
    usage = _usage(typed) | {"cost": record.get("agent_cost")}
    fields = {
        "session": record.get("id"),
        "example": record.get("task_id"),
        "trial": record.get("trial"),
        "started": record.get("start_time"),
        "ended": record.get("end_time"),
        "ended_by": _ENDINGS.get(reason, reason or None),
        "fault": reason if reason in _ENDINGS else None,
        "outcome": outcome(convert(record.get("reward_info") or {}, Json, "reward_info")),
        "usage": usage,
        "messages": kept,
    }
    if fields["session"] in (None, ""):
        # The first release hashed the sum of the recorded tokens, even where some replies had none.
        counted = _usage([one for one in typed if one.usage])
        tokens = {key: value for key, value in counted.items() if key.endswith("_tokens")}
        fields["session"] = HASHED_ID + content_hash(fields | {"usage": usage | tokens})
    return [session_of(kept, fields)]


def _flat(messages: Any) -> list[Json]:
    """The results of calls issued together may come in one message."""
    flat: list[Json] = []
    for message in convert(messages or [], list[Json], "messages"):
        inner = message.get("tool_messages") or [message]
        if not isinstance(inner, list):
            raise InputError("`tool_messages` must be a list")
        flat += inner
    return flat


def _usage(messages: list[_SimulationMessage]) -> Json:
    usage: Json = {}
    # The opening greeting is scripted, so it has no usage.
    replies = [one for at, one in enumerate(messages) if one.role == "assistant" and (at or one.usage)]
    if (tokens := [reply.usage for reply in replies if reply.usage]) and len(tokens) == len(replies):
        usage["input_tokens"] = sum(used.prompt_tokens for used in tokens)
        usage["output_tokens"] = sum(used.completion_tokens for used in tokens)
    times = [(time, message.is_agents) for message in messages if (time := zoned(message.timestamp))]
    if len(times) == len(messages) > 1:
        waits = ((end - start).total_seconds() for (start, _), (end, agents) in pairwise(times) if agents)
        usage["seconds"] = round(sum(waits), 6)
    return usage
