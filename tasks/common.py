"""What the tasks share: how they are run, what they return, and their artifacts."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from prefect import State, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE

from agent_dlc.errors import ServiceError
from agent_dlc.render.blocks import Report
from agent_dlc.render.markdown import to_markdown
from agent_dlc.runtime.exit_codes import Exit
from agent_dlc.runtime.project import Project


def publish(name: str, report: Report) -> None:
    """Prefect lists the artifacts of one name as a history."""
    key = "-".join(re.findall(r"[a-z0-9]+", name.lower()))[:200]
    create_markdown_artifact(to_markdown(report), key=key)


Result = TypeVar("Result", covariant=True)

WITHHELD = "not shown in Prefect"


@dataclass(frozen=True)
class ProjectPaths:
    """Where a project is. Each task opens it for itself."""

    workspace: Path | None = None
    config: Path | None = None

    def open(self) -> Project:
        return Project.open(self.workspace, self.config)


@dataclass(frozen=True)
class TaskResult(Generic[Result]):
    """An activity that ran to its end, whatever it found."""

    activity: str
    result: Result
    report: Report
    code: Exit = Exit.MET
    state: str = "Completed"
    """The name of the flow run's state, if this activity decides it."""
    public: Report | None = None
    """Published to Prefect in place of `report`, when that may quote a trace."""


def _service_failed(_task: Any, _run: Any, state: State[Any]) -> bool:
    return isinstance(state.result(raise_on_failure=False), ServiceError)


# Every option is spelled out, so that no default in a team's Prefect settings can turn it on: a cached result would be
# a stale verdict, a retry would call a live agent again, and an agent's prints are trace text.
once = task(cache_policy=NO_CACHE, persist_result=False, log_prints=False, retries=0)

# For activities that call a service and are safe to repeat.
with_retries = task(
    cache_policy=NO_CACHE,
    persist_result=False,
    log_prints=False,
    retries=2,
    retry_delay_seconds=[1, 5],
    retry_condition_fn=_service_failed,
)
