"""The kinds of evidence that a check may need, and whether a session has them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import get_args

from agent_dlc.traces import Session, Usage
from agent_dlc.traces.session import Evidence, times_of


@dataclass(frozen=True)
class Need:
    what: str
    instrument: str
    """What to do where it is absent."""
    met: Callable[[Session], bool]


def _has_args(session: Session) -> bool:
    return "args" not in session.missing and all(step.args is not None for _, step in session.of_kind("tool"))


def _has_results(session: Session) -> bool:
    answered = (step.result is not None for _, step in session.of_kind("tool") if step.status == "ok")
    return "results" not in session.missing and all(answered)


def _has_tokens(session: Session) -> bool:
    usage = session.usage or Usage()
    return usage.input_tokens is not None and usage.output_tokens is not None


_CONTENT = "turn on the instrumentation's capture of message content, and read every log group that it goes to"
NEEDS = {
    "tools": Need("tool calls", "record a span or a step for each tool call", lambda one: "tools" not in one.missing),
    "args": Need("tool arguments", _CONTENT, _has_args),
    "results": Need("tool results", _CONTENT, _has_results),
    "text": Need("the conversation's text", _CONTENT, lambda one: "text" not in one.missing),
    "tokens": Need("token usage", "record gen_ai.usage.input_tokens and output_tokens, or `usage`", _has_tokens),
    "cost": Need(
        "a cost",
        "record token usage and set `prices` in dlc.yaml, or record `usage.cost`",
        lambda one: one.usage is not None and one.usage.cost is not None,
    ),
    "seconds": Need("a duration", "record when sessions start and end", lambda one: one.seconds is not None),
    "time": Need("a start time", "record when sessions start", lambda one: times_of(one)[0] is not None),
    "user": Need("the user's id", "record user.id, or `user`", lambda one: one.user is not None),
    "outcome": Need("an outcome", "record `outcome` under the session's id", lambda one: bool(one.outcome)),
}


_MARKED = get_args(Evidence)


def lacks(session: Session, need: str) -> bool:
    """Steps and their parts are lacking only where the session says so: a call may truly have no arguments."""
    return need in session.missing if need in _MARKED else not NEEDS[need].met(session)
