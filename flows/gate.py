"""The inner loop, from a candidate to a decision."""

from typing import Any

from prefect import State

from agent_dlc.flows.common import Bundle, Config, Manifest, Outcomes, Runs, Standard, Workspace, conclude, dlc_flow
from agent_dlc.flows.concurrency import WORK, in_turn
from agent_dlc.tasks.common import ProjectPaths
from agent_dlc.tasks.inner_loop import build_agent, decide_release, define_standard, evaluate_agent


@dlc_flow
@in_turn(WORK)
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
    place = ProjectPaths(workspace, config)
    settings = place.open().config
    defined = define_standard(place, standard)
    # Recorded runs may be all that there is of an agent.
    built = [build_agent(place)] if settings.agent or settings.parts else []
    evaluated = evaluate_agent(place, standard, runs or (), outcomes)
    # By id, because the latest evaluation may be another run's.
    decided = decide_release(place, standard, evaluated.result.evaluation, manifest, bundle)
    return conclude(standard, defined, *built, evaluated, decided, by=decided)
