"""What drift detection reports."""

from datetime import date
from typing import Literal

import msgspec

Cause = Literal["agent_version", "dependency", "traffic_mix", "standard", "unknown"]


class Drift(msgspec.Struct, kw_only=True):
    """A change that was detected, and has not recovered or been accepted."""

    key: str
    """The same while the drift is open, and if it comes back."""
    kind: Literal["drift", "error"]
    criterion: str | None
    measure: str
    """`fail`, `error`, `cost`, `tokens`, `latency`, `intent_mix`, `tool_mix`, or `test_set` for the re-run."""
    intent: str | None
    since: date
    before: float
    """A share of sessions (for a criterion: of those that exercise it), or the typical cost, tokens or seconds."""
    after: float
    cause: Cause
    says: str
    sessions: list[str]


class Rate(msgspec.Struct):
    sessions: int
    rate: float
    interval: tuple[float, float]
    baseline: float | None
    """The rate of the steady nights before this one."""


class Night(msgspec.Struct):
    night: date
    sessions: int
    output: Rate | None
    behavior: Rate | None
    agent_version: str | None
    """The one that served most sessions."""
    standard_version: str | None
    changed: list[str]
    """Which of `agent` and `standard` differ from the night before."""
    in_progress: bool
