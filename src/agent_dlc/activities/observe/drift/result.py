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
    """`fail`, `error`, `cost`, `tokens`, `latency`, `mean_cost`, `mean_tokens`, `latency_p95`, `intent_mix`,
    `tool_mix`, or `test_set` for the re-run."""
    intent: str | None
    """None for all intents."""
    since: date
    before: float
    """A share of sessions (for a criterion: of the users who exercise it), or a cost, tokens or seconds."""
    after: float
    cause: Cause
    says: str
    sessions: list[str]
    level_since: date | None = None
    """The first of the days that `after` describes. It is later than `since` if the level moved again."""
    one_user: float | None = None
    """Where one user accounts for the change: their share of the failures, errors, cost or tokens since it began."""
    recovered: date | None = None
    """The day on which the previous change with this key cleared, if there was one."""


class Rate(msgspec.Struct):
    sessions: int
    rate: float
    interval: tuple[float, float]
    baseline: float | None
    """The rate of the steady days before this one."""


class Night(msgspec.Struct):
    night: date
    sessions: int
    output: Rate | None
    behavior: Rate | None
    agent_version: str | None
    """The one that served most sessions."""
    standard_version: str | None
    changed: list[str]
    """Which of `agent` and `standard` differ from the day before."""
    in_progress: bool


class ThinCell(msgspec.Struct):
    """A criterion in an intent with too few users to show a rise of ten points within a week."""

    criterion: str
    intent: str
    users_a_day: float
    failure_rate: float
    visible_rise: float | None
    """About the smallest rise that a week would show, or None if it would show none."""
