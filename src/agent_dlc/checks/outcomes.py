"""Checks of metrics recorded with a run: its outcome, and what it used."""

from collections.abc import Iterable
from typing import Any, Self

from pydantic import NonNegativeFloat, NonNegativeInt, model_validator

from agent_dlc.checks.base import PASS, Check, Stepwise, Verdict, error, fail
from agent_dlc.checks.evidence import NO_TOOLS, lacks, turn_times
from agent_dlc.checks.values import as_number, as_truth, same, values_at
from agent_dlc.files.schema import Words, mistake
from agent_dlc.files.tables import column_name
from agent_dlc.standard import Example
from agent_dlc.traces import Session, Usage


class Outcome(Check):
    """Fails when a result recorded with the run does not fit."""

    key = "outcome"
    history = "hidden"
    axis = "output"
    revision = 2
    needs = ("outcome",)
    field: Words
    min: float | None = None
    max: float | None = None
    equals: Any = None

    @model_validator(mode="after")
    def _require_a_field(self) -> Self:
        if self.min is None and self.max is None and self.equals is None:
            raise mistake("outcome needs min, max or equals")
        return self

    @property
    def needs_ground_truth(self) -> bool:
        return True

    def score(self, session: Session, example: Example | None) -> Verdict:
        values = values_at(session.outcome, self.field) or values_at(session.outcome, column_name(self.field))
        verdicts = [self._judge(value) for value in values or [None]]
        return min(verdicts, key=lambda verdict: ("fail", "error", "pass").index(verdict.status))

    def _judge(self, value: Any) -> Verdict:
        if value is None:
            return error(f"the run has no outcome {self.field!r}")
        if isinstance(self.equals, bool) and as_truth(value) is None:
            return error(f"{self.field} is {value!r}, neither true nor false")
        if self.equals is not None and not same(self.equals, value):
            return fail(f"{self.field} is {value!r}, not {self.equals!r}")
        if self.min is None and self.max is None:
            return PASS
        number = as_number(value)
        if number is None:
            return error(f"{self.field} is {value!r}, not a number")
        if self.min is not None and number < self.min:
            return fail(f"{self.field} is {number:g}, under {self.min:g}")
        if self.max is not None and number > self.max:
            return fail(f"{self.field} is {number:g}, over {self.max:g}")
        return PASS


class Budget(Stepwise):
    """Fails when the run used more."""

    key = "budget"
    history = "hidden"
    revision = 3
    tokens: NonNegativeInt | None = None
    """Input and output together, with cached and reasoning tokens."""
    cost: NonNegativeFloat | None = None
    seconds: NonNegativeFloat | None = None
    turn_seconds: NonNegativeFloat | None = None
    """For each turn, from the user's message to the end of the agent's last step."""
    steps: NonNegativeInt | None = None
    """Steps of every kind. To count calls alone, use `at_most`."""

    @model_validator(mode="after")
    def _require_a_field(self) -> Self:
        if not self.written():
            raise mistake("budget needs tokens, cost, seconds, turn_seconds or steps")
        return self

    def needed(self) -> Iterable[str]:
        return ["tools" if metric == "steps" else metric for metric in self.written()]

    def score(self, session: Session, example: Example | None) -> Verdict:
        usage = session.usage or Usage()
        parts: dict[str, list[float | None]] = {
            "tokens": [usage.whole_input, usage.output_tokens],
            "cost": [usage.cost],
            "seconds": [session.seconds if self.seconds is not None else None],
            "steps": [len(session.steps)],
        }
        doubt = NO_TOOLS if self.steps is not None and "tools" in session.missing else None
        if self.seconds is not None and session.partly_timed:
            doubt = "the run has a zero time in place of a start or an end, so it may have taken longer"
        if (limit := self.turn_seconds) is not None:
            if slow := [turn for turn in turn_times(session) if turn.seconds > limit]:
                reason = f"a turn took {slow[0].seconds:,.10g} seconds, over the budget of {limit:,.10g}"
                return fail(reason, [turn.last for turn in slow], cause="turn_seconds")
            if lacks(session, "turn_seconds"):
                doubt = "the run has no record of when each turn started and ended"
        for metric, budget in self.written().items():
            if metric not in parts:
                continue
            recorded = [part for part in parts[metric] if part is not None and part >= 0]
            if sum(recorded) > budget:
                return fail(f"{metric}: {sum(recorded):,.10g}, over the budget of {budget:,.10g}", cause=metric)
            if len(recorded) < len(parts[metric]):
                doubt = f"the run has no record of its {metric}"
        return error(doubt) if doubt else PASS
