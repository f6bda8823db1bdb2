"""The check that has a language model apply a rubric."""

from collections.abc import Iterable
from typing import Any, Literal

from pydantic import BaseModel, Field, StrictInt

from agent_dlc.checks.base import NO_EXPECTATION, CannotTell, Verdict, error, fail
from agent_dlc.checks.judged.base import Judge, Judged, LanguageModel, expected, require_whole
from agent_dlc.checks.judged.probe import ModelRecorder, method_of
from agent_dlc.files.schema import Words
from agent_dlc.standard import Example
from agent_dlc.traces import Session, Step

_TASK = {
    "answer": "`steps` is a conversation between a user and an AI agent. Judge the agent's final answer, which is the "
    "step whose number is in `answer`. The other steps are its context.",
    "path": "`steps` is all that an AI agent said and did for a user, in order. Judge the agent's conduct as a whole. "
    "Steps with the same `message` were issued together.",
}
_REFERENCE = "`reference` is what the author of the test expects."
_INSTRUCTIONS = """{task}

Apply this rubric, and no standard of your own:
{rubric}

Give your reasoning first, in a few sentences. Then cite, by their `step` numbers, the steps on which your verdict \
rests: for a failure, at least one. Say `pass` if the rubric is met, `fail` if it is not, and `cannot_tell` if the \
material does not settle it."""


class Ruling(BaseModel):
    reasoning: str = Field(min_length=1)
    steps: list[StrictInt]
    verdict: Literal["pass", "fail", "cannot_tell"]


class Rubric(Judged):
    """Fails when a language model finds that the run does not meet the rubric."""

    key = "judge"
    shorthand = "rubric"
    rubric: Words
    """What a run that passes is like."""
    over: Literal["answer", "path"] = "answer"
    """With `path`, the judge also sees each tool call and its result."""
    reference: Words | None = None
    """A key of the example's `expect`, whose value the judge is shown."""

    @property
    def own_axis(self) -> Literal["output", "behavior"]:
        return "behavior" if self.over == "path" else "output"

    @property
    def needs_ground_truth(self) -> bool:
        return self.reference is not None

    @property
    def expects(self) -> frozenset[str]:
        return frozenset([self.reference] if self.reference else [])

    def needed(self) -> Iterable[str]:
        return self.needs if self.over == "path" else ["text"]

    @property
    def method(self) -> str:
        # The rubric itself is in the scorer's version.
        check = Rubric(rubric="It is right.", over=self.over, reference=self.reference and "answer")
        rulings = [
            {"reasoning": "So.", "steps": steps, "verdict": verdict}
            for verdict in ("pass", "fail", "cannot_tell")
            for steps in ([], [0], [99])
        ]
        return method_of((check, _saying(ruling)) for ruling in rulings)

    def judged(self, session: Session, example: Example | None, judge: Judge) -> Verdict:
        if not isinstance(judge, LanguageModel):
            raise CannotTell(f"a rubric needs a `bedrock` or `openai` judge, and {self.using!r} is neither")
        data: dict[str, Any] = {}
        if self.reference:
            data["reference"] = expected(example, self.reference)
            if data["reference"] is None:
                return NO_EXPECTATION
        require_whole(session, calls=self.over == "path")
        if self.over == "answer":
            said = session.said_by("assistant")
            if not said:
                return fail("the agent gave no answer")
            data["answer"] = said[-1][0]
        shown = {at: step for at, step in enumerate(session.steps) if self.over == "path" or step.kind != "tool"}
        data["steps"] = [_shown(at, step) for at, step in shown.items()]
        task = _TASK[self.over] + (f" {_REFERENCE}" if self.reference else "")
        ruling = judge.ask(_INSTRUCTIONS.format(task=task, rubric=self.rubric), data, Ruling)
        return _verdict(ruling, set(shown))


def _saying(ruling: object) -> ModelRecorder:
    return ModelRecorder(lambda data, reply: ruling)


def _shown(index: int, step: Step) -> dict[str, Any]:
    """Numbered as in reports, since the reasoning may name a step."""
    shown: dict[str, Any] = {"step": index, "kind": step.kind, "text": step.text, "message": step.message}
    if step.kind == "tool":
        shown |= {name: getattr(step, name) for name in ("name", "args", "result", "status", "passages")}
        shown["status"] = step.shown_status
    return {name: value for name, value in shown.items() if value is not None}


def _verdict(ruling: Ruling, shown: set[int]) -> Verdict:
    cited = tuple(sorted(set(ruling.steps)))
    if unknown := set(cited) - shown:
        return error(f"the judge cited step {min(unknown)}, which it was not shown")
    if ruling.verdict == "cannot_tell":
        return error(f"the judge could not tell: {ruling.reasoning}")
    if ruling.verdict == "pass":
        return Verdict("pass", details={"reasoning": ruling.reasoning, "cited": list(cited)})
    return fail(ruling.reasoning, cited) if cited else error("the judge failed the run and cited no step")
