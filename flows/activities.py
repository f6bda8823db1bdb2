"""Each activity as a flow of its own."""

from typing import Any

from prefect import State

from agent_dlc.activities.observe.health import Health
from agent_dlc.flows.common import (
    Bundle,
    Config,
    Evaluation,
    Manifest,
    Outcomes,
    Runs,
    Sample,
    Since,
    Sources,
    Standard,
    Until,
    Workspace,
    conclude,
    dlc_flow,
)
from agent_dlc.flows.concurrency import INGEST, WORK, with_locks
from agent_dlc.flows.nightly import alert_on_failed, observe_alone
from agent_dlc.tasks.common import ProjectPaths
from agent_dlc.tasks.inner_loop import build_agent, decide_release, define_standard, evaluate_agent
from agent_dlc.tasks.outer_loop import feed_back


@dlc_flow
@with_locks(WORK)
def define(standard: Standard, workspace: Workspace = None, config: Config = None) -> State[Any]:
    """Validate a standard, and audit its scorers."""
    return conclude(standard, define_standard(ProjectPaths(workspace, config), standard))


@dlc_flow
@with_locks(WORK)
def build(standard: Standard, workspace: Workspace = None, config: Config = None) -> State[Any]:
    """Record the agent version."""
    return conclude(standard, build_agent(ProjectPaths(workspace, config)))


@dlc_flow
@with_locks(WORK)
def evaluate(
    standard: Standard,
    runs: Runs = None,
    outcomes: Outcomes = None,
    workspace: Workspace = None,
    config: Config = None,
) -> State[Any]:
    """Score recorded runs, or else the configured agent."""
    return conclude(standard, evaluate_agent(ProjectPaths(workspace, config), standard, runs or (), outcomes))


@dlc_flow
@with_locks(WORK)
def release(
    standard: Standard,
    evaluation: Evaluation = None,
    manifest: Manifest = None,
    bundle: Bundle = None,
    workspace: Workspace = None,
    config: Config = None,
) -> State[Any]:
    """Decide on an evaluation, by default the latest."""
    return conclude(standard, decide_release(ProjectPaths(workspace, config), standard, evaluation, manifest, bundle))


@dlc_flow
@with_locks(WORK, INGEST)
def observe(
    standard: Standard,
    sources: Sources = None,
    since: Since = None,
    until: Until = None,
    sample: Sample = 1.0,
    workspace: Workspace = None,
    config: Config = None,
) -> State[Any]:
    """Score production, and group its failures into findings."""
    paths = ProjectPaths(workspace, config)
    return conclude(standard, observe_alone(paths, standard, sources or (), since, until, sample))


@dlc_flow
@with_locks(WORK)
def feedback(standard: Standard, workspace: Workspace = None, config: Config = None) -> State[Any]:
    """Turn reviewed findings into regression cases and tickets."""
    paths = ProjectPaths(workspace, config)
    fed_back = feed_back(paths, standard)
    alert_on_failed(Health(paths.open(), fed_back.result.standard), fed_back)
    return conclude(standard, fed_back)
