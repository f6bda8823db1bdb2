"""The `backfill` flow: score a past window of production."""

from typing import Any

from prefect import State

from agent_dlc.flows.common import Config, Sample, Sources, Standard, Start, Until, Workspace, conclude, dlc_flow
from agent_dlc.flows.concurrency import WORK, with_locks
from agent_dlc.flows.nightly import observe_alone
from agent_dlc.tasks.common import ProjectPaths


@dlc_flow
@with_locks(WORK)
def backfill(
    standard: Standard,
    since: Start,
    until: Until = None,
    sources: Sources = None,
    sample: Sample = 1.0,
    workspace: Workspace = None,
    config: Config = None,
) -> State[Any]:
    """Score a past window of production. It moves no cursor, and scores no session twice."""
    paths = ProjectPaths(workspace, config)
    return conclude(standard, observe_alone(paths, standard, sources or (), since, until, sample))
