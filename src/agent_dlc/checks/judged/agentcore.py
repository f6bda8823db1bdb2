"""The check that asks an evaluator of Amazon Bedrock AgentCore."""

from dataclasses import dataclass
from typing import Annotated, Literal, Protocol, Self, get_args, runtime_checkable

from pydantic import BaseModel, Field, FiniteFloat, model_validator

from agent_dlc.checks.base import NO_EXPECTATION, CannotTell, Verdict, fail
from agent_dlc.checks.judged.base import Judge, Judged, expected, require_whole
from agent_dlc.checks.judged.probe import Recorder, method_of
from agent_dlc.files.schema import OneOrMore, Words, mistake
from agent_dlc.standard import Example
from agent_dlc.traces import Session
from agent_dlc.traces.values import as_text

Level = Literal["session", "trace", "tool_call"]

_BUILT_IN: dict[Level, str] = {
    "session": "GoalSuccessRate TrajectoryExactOrderMatch TrajectoryInOrderMatch TrajectoryAnyOrderMatch",
    "trace": "Correctness Helpfulness Faithfulness ResponseRelevance Conciseness Coherence InstructionFollowing "
    "Refusal Harmfulness Stereotyping",
    "tool_call": "ToolSelectionAccuracy ToolParameterAccuracy SkillSelectionAccuracy SkillInstructionFollowing",
}
_LEVELS = {f"Builtin.{name}": level for level, names in _BUILT_IN.items() for name in names.split()}


class Rating(BaseModel):
    """An evaluator's result for a session, a turn or a call: a value or a problem."""

    step: int | None
    value: FiniteFloat | None = None
    label: str | None = None
    explanation: str | None = None
    problem: str | None = None


@dataclass(frozen=True)
class GroundTruth:
    assertions: tuple[str, ...]
    response: str | None
    tools: list[str] | None


@runtime_checkable
class Evaluators(Judge, Protocol):
    def rate(self, evaluator: str, level: Level, session: Session, reference: GroundTruth) -> list[Rating]:
        """At least one rating for the session, or for each of its turns or calls."""


class _Recorder(Recorder):
    def rate(self, evaluator: str, level: Level, session: Session, reference: GroundTruth) -> list[Rating]:
        self.record(evaluator, level, len(session.steps), reference)
        return [Rating(step=0, value=0.25), Rating(step=1, value=0.75)]


class AgentCore(Judged):
    """Fails when the evaluator's value for the session, or for any turn or tool call, is out of bounds."""

    key = "agentcore"
    evaluator: Annotated[str, Field(pattern=r"^[\w.-]+$")]
    """Its id, such as Builtin.Helpfulness."""
    level: Level | None = None
    """Needed unless the evaluator is a built-in one that we know."""
    min: float | None = None
    """Where higher is better."""
    max: float | None = None
    """Where lower is better."""
    assertions: OneOrMore[Words] | None = None
    expected_response: Words | None = None
    """A key of the example's `expect`, which holds the last turn's answer."""
    expected_tools: Words | None = None
    """A key of the example's `expect`, which holds a list of tools' names."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.min is None) == (self.max is None):
            raise mistake("give `min` if higher is better, or `max` if lower is")
        known = _LEVELS.get(self.evaluator)
        if not known and not self.level:
            raise mistake(f"give the `level` of {self.evaluator}: session, trace or tool_call", "evaluator")
        if known and self.level not in (None, known):
            raise mistake(f"the level of {self.evaluator} is {known}", "level")
        if self.evaluator.startswith("Builtin.Trajectory") and not self.expected_tools:
            raise mistake(f"{self.evaluator} needs `expected_tools`", "evaluator")
        return self

    @property
    def own_axis(self) -> Literal["output", "behavior"]:
        return "behavior" if self._level == "tool_call" or self.expected_tools else "output"

    @property
    def needs_ground_truth(self) -> bool:
        return bool(self.expected_response or self.expected_tools)

    @property
    def expects(self) -> frozenset[str]:
        return frozenset(key for key in (self.expected_response, self.expected_tools) if key)

    @property
    def method(self) -> str:
        """The prompts are AWS's own. The layout of the records is part of the judge's identity."""
        references = {"assertions": "It is right.", "expected_response": "answer", "expected_tools": "tools"}
        return method_of(
            (AgentCore.model_validate({"evaluator": "probe", "level": level, **bound, **references}), _Recorder())
            for level in get_args(Level)
            for bound in ({"min": 0.25}, {"min": 0.5}, {"max": 0.5}, {"max": 0.75})
        )

    @property
    def _level(self) -> Level:
        return self.level or _LEVELS[self.evaluator]

    def judged(self, session: Session, example: Example | None, judge: Judge) -> Verdict:
        if not isinstance(judge, Evaluators):
            raise CannotTell(f"this check needs an `agentcore` judge, and {self.using!r} is not one")
        if (reference := self._reference(example)) is None:
            return NO_EXPECTATION
        require_whole(session, calls=True)
        if self._level == "trace" and not session.said_by("assistant"):
            return fail("the agent gave no answer")
        ratings = judge.rate(self.evaluator, self._level, session, reference)
        return self._verdict(ratings) if ratings else Verdict("na", "no tool was called")

    def _reference(self, example: Example | None) -> GroundTruth | None:
        response, tools = (key and expected(example, key) for key in (self.expected_response, self.expected_tools))
        if (self.expected_response and response is None) or (self.expected_tools and tools is None):
            return None
        if tools is not None and not (isinstance(tools, list) and all(isinstance(name, str) for name in tools)):
            raise CannotTell(f"the example's {self.expected_tools} is not a list of names")
        return GroundTruth(self.assertions or (), None if response is None else as_text(response), tools)

    def _verdict(self, ratings: list[Rating]) -> Verdict:
        details = {"ratings": [one.model_dump(exclude_none=True) for one in ratings]}
        sign, threshold = (1, self.min) if self.min is not None else (-1, self.max or 0)
        rated = sorted(((sign * one.value, one) for one in ratings if one.value is not None), key=lambda pair: pair[0])
        failing = [one for value, one in rated if value < sign * threshold]
        if not failing and (problem := next((one.problem for one in ratings if one.problem), None)):
            return Verdict("error", f"{self.evaluator}: {problem}", details=details)
        worst = rated[0][1]
        assert worst.value is not None
        # Higher is better in a score, and a custom evaluator may have any scale.
        score = (
            (worst.value if sign > 0 else 1 - worst.value) if 0 <= worst.value <= 1 and 0 <= threshold <= 1 else None
        )
        if not failing:
            return Verdict("pass", score=score, details=details)
        reason = f"{self.evaluator} gave {worst.value:g}, {'under' if sign > 0 else 'over'} {threshold:g}"
        steps = tuple(sorted({one.step for one in failing if one.step is not None}))
        return Verdict("fail", reason + (f": {worst.explanation}" if worst.explanation else ""), steps, score, details)
