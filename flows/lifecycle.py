"""The `lifecycle` flow: `gate`, then `nightly`."""

from typing import Any

from prefect import State

from agent_dlc.flows.common import (
    Bundle,
    Config,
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
    run_to_end,
    worst,
)
from agent_dlc.flows.gate import gate
from agent_dlc.flows.nightly import nightly


@dlc_flow
def lifecycle(
    standard: Standard,
    runs: Runs = None,
    outcomes: Outcomes = None,
    manifest: Manifest = None,
    bundle: Bundle = None,
    sources: Sources = None,
    since: Since = None,
    until: Until = None,
    sample: Sample = 1.0,
    workspace: Workspace = None,
    config: Config = None,
) -> State[Any]:
    """Run `gate`, then `nightly`. Production is observed even if the candidate is blocked: an earlier one is live."""
    shared = {"standard": standard, "workspace": workspace, "config": config}
    gated = run_to_end(gate, runs=runs, outcomes=outcomes, manifest=manifest, bundle=bundle, **shared)
    observed = run_to_end(nightly, sources=sources, since=since, until=until, sample=sample, **shared)
    return conclude(standard, *gated.steps, *observed.steps, by=worst(gated.decisive, observed.decisive))
