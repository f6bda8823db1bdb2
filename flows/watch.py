"""The `watch` flow: a quick check of hard constraints between nightly runs."""

from typing import Any

from prefect import State

from agent_dlc.flows.common import Config, Sources, Standard, Workspace, attempt, conclude, dlc_flow, with_results
from agent_dlc.flows.concurrency import INGEST, with_locks
from agent_dlc.tasks.common import ProjectPaths
from agent_dlc.tasks.maintenance import send_back
from agent_dlc.tasks.outer_loop import watch_production


@dlc_flow
@with_locks(INGEST, wait=False)
def watch(
    standard: Standard, sources: Sources = None, workspace: Workspace = None, config: Config = None
) -> State[Any]:
    """Read what is new in production, and check hard constraints and stop conditions."""
    paths = ProjectPaths(workspace, config)
    watched = watch_production(paths, standard, sources or ())
    return conclude(standard, watched, *with_results(attempt("send", lambda: send_back(paths, standard))))
