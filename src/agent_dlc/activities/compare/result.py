"""What is compared, and what `dlc compare` reports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec

from agent_dlc.activities.compare.parting import Parting
from agent_dlc.activities.evaluate.spend import Cost, Latency
from agent_dlc.activities.exits import Exit
from agent_dlc.standard import Terms
from agent_dlc.stats import Exercised
from agent_dlc.store.builds import Build
from agent_dlc.store.evaluations import Evaluation, Run, Versions

Finding = Literal["better", "worse", "unclear"]


@dataclass(frozen=True)
class Side:
    terms: Terms
    evaluation: Evaluation
    runs: Sequence[Run]
    """Where they have their records, the comparison says where paths part."""
    scorers: Mapping[str, str] | None = None
    """Each criterion's scorer version. Without them, a check that reads a file is common only if no scorer changed."""
    build: Build | None = None


class Flip(msgspec.Struct):
    """An example whose pass rate changed."""

    example: str
    first: tuple[int, int]
    """Passes, and runs that passed or failed."""
    second: tuple[int, int]
    parting: Parting | None = None


class Change(msgspec.Struct, kw_only=True):
    """Second minus first, over the examples with a pass or a fail on both sides. Each example weighs the same."""

    verdict: Finding = "unclear"
    examples: int = 0
    first: float | None = None
    second: float | None = None
    delta: float | None = None
    interval: tuple[float, float] | None = None
    p: float = 1.0
    adjusted_p: float = 1.0
    more_examples: int | None = None
    """How many more an unclear result would need, if the observed difference is the true one."""
    errors: tuple[int, int] = (0, 0)
    """Each side's `error` verdicts, which are left out."""
    fixed: list[Flip] = []
    broken: list[Flip] = []
    exercised: tuple[Exercised, Exercised] | None = None
    """Of a criterion: each side's runs of the common examples that could have broken it."""
    unexercised: tuple[int, int] = (0, 0)


class Compared(msgspec.Struct):
    evaluation: str
    standard: str
    versions: Versions
    runs: int
    latency: Latency | None
    """Like the agent's cost, over the common examples only."""
    cost: Cost


class Comparison(msgspec.Struct, kw_only=True):
    first: Compared
    second: Compared
    examples: int
    """How many are common."""
    criteria: dict[str, Change]
    output: Change
    behavior: Change
    newly_unmet: list[str]
    """Common criteria that some intent misses in the second and not in the first, whatever their verdict."""
    changed: dict[str, list[str]]
    """The parts of the agent that differ, where both versions were built here."""
    criteria_left_out: dict[str, str]
    """Each with the reason."""
    examples_left_out: dict[str, str]
    warnings: list[str]
    exit_code: Exit
