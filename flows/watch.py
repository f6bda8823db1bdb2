"""The light check between nights."""

from typing import Any

from prefect import State

from agent_dlc.flows.common import Config, Sources, Standard, Workspace, attempt, conclude, dlc_flow, with_results
from agent_dlc.flows.concurrency import NEWS, in_turn
from agent_dlc.tasks.common import ProjectPaths
from agent_dlc.tasks.maintenance import send_back
from agent_dlc.tasks.outer_loop import watch_production


@dlc_flow
@in_turn(NEWS, wait=False)
def watch(
    standard: Standard, sources: Sources = None, workspace: Workspace = None, config: Config = None
) -> State[Any]:
    """Read what is new in production, and check hard constraints and stop conditions."""
    place = ProjectPaths(workspace, config)
    watched = watch_production(place, standard, sources or ())
    return conclude(standard, watched, *with_results(attempt("send", lambda: send_back(place, standard))))
