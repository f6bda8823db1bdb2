"""The outer loop, from production to the standard."""

from typing import Any

from prefect import State

from agent_dlc.activities.observe import checked_window
from agent_dlc.flows.common import (
    Config,
    Sample,
    Since,
    Sources,
    Standard,
    Until,
    Workspace,
    attempt,
    conclude,
    dlc_flow,
    with_results,
)
from agent_dlc.flows.concurrency import NEWS, WORK, in_turn
from agent_dlc.tasks.common import ProjectPaths, TaskResult
from agent_dlc.tasks.maintenance import apply_retention, back_up, send_back
from agent_dlc.tasks.outer_loop import feed_back, observe_production, rerun_test_set


@dlc_flow
@in_turn(WORK, NEWS)
def nightly(
    standard: Standard,
    sources: Sources = None,
    since: Since = None,
    until: Until = None,
    sample: Sample = 1.0,
    workspace: Workspace = None,
    config: Config = None,
) -> State[Any]:
    """Re-run the test set, score what is new in production, then turn reviewed findings into cases and tickets."""
    place = ProjectPaths(workspace, config)
    checked_window(place.open(), sources or (), since, until, sample)  # Before the agent is called.
    # First, because Observe tells a dependency's drift by whether the test set moved too.
    rerun = attempt("rerun", lambda: rerun_test_set(place, standard))
    try:
        observed = observe_production(place, standard, sources or (), since, until, sample)
    except Exception:
        _upkeep(place)  # The day's reviews still need their backup.
        raise
    # An alert is raised only once, so a failure from here on must not keep it from being reported.
    fed_back = attempt("feedback", lambda: feed_back(place, standard))
    sent = attempt("send", lambda: send_back(place, standard))
    return conclude(standard, observed, *with_results(rerun, fed_back, sent, *_upkeep(place)))


def _upkeep(place: ProjectPaths) -> list[TaskResult[Any]]:
    """In this order, so that what has outlived its retention is not in tonight's backup."""
    return [attempt("prune", lambda: apply_retention(place)), attempt("backup", lambda: back_up(place))]
