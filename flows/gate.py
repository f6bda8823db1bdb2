"""The `gate` flow: the inner loop, from a candidate agent to a release decision."""

from typing import Any

from prefect import State

from agent_dlc.flows.common import Bundle, Config, Manifest, Outcomes, Runs, Standard, Workspace, conclude, dlc_flow
from agent_dlc.flows.concurrency import WORK, with_locks
from agent_dlc.tasks.common import ProjectPaths
from agent_dlc.tasks.inner_loop import build_agent, decide_release, define_standard, evaluate_agent


@dlc_flow
@with_locks(WORK)
def gate(
    standard: Standard,
    runs: Runs = None,
    outcomes: Outcomes = None,
    manifest: Manifest = None,
    bundle: Bundle = None,
    workspace: Workspace = None,
    config: Config = None,
) -> State[Any]:
    """Validate the standard, record the agent version, evaluate it, and decide on its release."""
    paths = ProjectPaths(workspace, config)
    settings = paths.open().config
    defined = define_standard(paths, standard)
    # Recorded runs may be all that there is of an agent.
    built = [build_agent(paths)] if settings.agent or settings.parts else []
    evaluated = evaluate_agent(paths, standard, runs or (), outcomes)
    # By id, because the latest evaluation may be another run's.
    decided = decide_release(paths, standard, evaluated.result.evaluation, manifest, bundle)
    return conclude(standard, defined, *built, evaluated, decided, by=decided)
