"""What the flows share: their parameters, and how a verdict becomes a flow run's state."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from prefect import Flow, State, flow
from prefect.runtime import flow_run
from prefect.states import Cancelled, Completed, Failed
from pydantic import Field

from agent_dlc.activities.observe.health import reason
from agent_dlc.errors import InputError, ServiceError
from agent_dlc.render.blocks import Heading, Report
from agent_dlc.runtime.exit_codes import Exit
from agent_dlc.standard import load_standard
from agent_dlc.tasks.common import TaskResult, publish

log = logging.getLogger(__name__)

_TIME = "A date (2026-12-01), a time (2026-12-01T10:00+01:00; UTC without a zone) or an age (24h, 7d)."

Standard = Annotated[Path, Field(description="The standard's folder, on the worker.")]
Workspace = Annotated[Path | None, Field(description="Where results are kept. Default: .dlc")]
Config = Annotated[Path | None, Field(description="The project's settings. Default: dlc.yaml")]

Runs = Annotated[
    list[Path] | None, Field(description="Files or folders of recorded runs. Default: run the configured agent.")
]
Outcomes = Annotated[Path | None, Field(description="A table of the recorded runs' results, by example.")]
Evaluation = Annotated[str | None, Field(description="The id of the evaluation to decide on. Default: the latest.")]
Manifest = Annotated[Path | None, Field(description="A file to write the decision to, for a router.")]
Bundle = Annotated[Path | None, Field(description="A folder to write the evidence to, masked.")]

Sources = Annotated[
    list[str] | None,
    Field(description="Each is cloudwatch://GROUP, s3://BUCKET/PREFIX or a path. Default: those in dlc.yaml."),
]
Start = Annotated[str, Field(min_length=1, description=f"Read from this moment. {_TIME}")]
Since = Annotated[str | None, Field(description=f"Read from this moment, instead of what is new. {_TIME}")]
Until = Annotated[str | None, Field(description=f"Read up to this moment, but not including it. {_TIME}")]
Sample = Annotated[
    float, Field(ge=0, le=1, description="The share of sessions for model judges, from 0 to 1. Checks see them all.")
]


dlc_flow = flow(persist_result=False, log_prints=False, retries=0)

_WORST_FIRST = (Exit.NOT_MET, Exit.BAD_INPUT, Exit.COULD_NOT_TELL, Exit.PARTIAL, Exit.MET)


@dataclass(frozen=True)
class FlowResult:
    """How a flow run came out."""

    flow_run: str
    steps: tuple[TaskResult[Any], ...]
    decisive: TaskResult[Any]

    @property
    def results(self) -> dict[str, Any]:
        return {step.activity: step.result for step in self.steps}

    @property
    def report(self) -> Report:
        return [block for step in self.steps for block in step.report]


class NotPassed(Exception):
    """What calling a flow raises when it ran to its end, and found the standard unmet or could not tell."""

    def __init__(self, message: str, flow_result: FlowResult | None = None) -> None:
        super().__init__(message)
        self.flow_result = flow_result


def conclude(standard: Path, *steps: TaskResult[Any], by: TaskResult[Any] | None = None) -> State[Any]:
    """Publishes the reports, and gives the state of the step `by`, or else of the worst."""
    decisive = by or worst(*steps)
    flow_result = FlowResult(str(flow_run.id), steps, decisive)
    public = [block for step in steps for block in step.public or step.report]
    publish(f"{flow_run.flow_name} {load_standard(standard).name}", public)
    message = f"{decisive.activity} ended as {decisive.state}. The run's artifact has the report."
    if decisive.code in (Exit.MET, Exit.PARTIAL):
        return Completed(name=decisive.state, message=message, data=flow_result)
    return Failed(name=decisive.state, message=message, data=NotPassed(message, flow_result))


def skipped(activity: str, why: str) -> State[Any]:
    """Nothing was checked, so it is no pass; nothing went wrong, so it is no failure."""
    step = TaskResult(activity, {"skipped": why}, [Heading(why, "unsure")], Exit.COULD_NOT_TELL, "Skipped")
    return Cancelled(name=step.state, message=why, data=NotPassed(why, FlowResult(str(flow_run.id), (step,), step)))


def attempt(activity: str, step: Callable[[], TaskResult[Any]]) -> TaskResult[Any]:
    """A step whose failure is reported beside the results of the others, and does not end the flow."""
    try:
        return step()
    except Exception as error:
        if not isinstance(error, InputError | ServiceError | OSError):
            log.exception("%s crashed", activity)
        code = Exit.BAD_INPUT if isinstance(error, InputError) else Exit.COULD_NOT_TELL
        return TaskResult(
            activity,
            {"error": str(error)},
            [Heading(f"{activity} failed: {error}", "bad")],
            code,
            "Failed",
            failure=reason(error),
        )


def with_results(*steps: TaskResult[Any]) -> list[TaskResult[Any]]:
    """Leaves out the steps that had nothing to do."""
    return [step for step in steps if step.result is not None]


def worst(*steps: TaskResult[Any]) -> TaskResult[Any]:
    return min(steps, key=lambda step: _WORST_FIRST.index(step.code))


def run_to_end(flow: Flow[..., Any], **parameters: Any) -> FlowResult:
    """Runs a flow and returns its result, whatever the verdict. If the flow crashed, its exception is raised."""
    state = flow(**parameters, return_state=True)
    result = state.result(raise_on_failure=False)
    flow_result = result.flow_result if isinstance(result, NotPassed) else result
    if isinstance(flow_result, FlowResult):
        return flow_result
    if isinstance(result, BaseException):
        raise result
    raise ServiceError(f"Prefect ended the flow {flow.name} as {state.name}: {state.message}")
