"""The `nightly` flow: the outer loop, from production sessions to regression cases and tickets."""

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
from agent_dlc.flows.concurrency import INGEST, WORK, with_locks
from agent_dlc.tasks.common import ProjectPaths, TaskResult
from agent_dlc.tasks.maintenance import apply_retention, back_up, send_back
from agent_dlc.tasks.outer_loop import feed_back, observe_production, rerun_test_set


@dlc_flow
@with_locks(WORK, INGEST)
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
    paths = ProjectPaths(workspace, config)
    checked_window(paths.open(), sources or (), since, until, sample)  # Before the agent is called.
    # First, because Observe tells a dependency's drift by whether the test set moved too.
    rerun = attempt("rerun", lambda: rerun_test_set(paths, standard))
    try:
        observed = observe_production(paths, standard, sources or (), since, until, sample)
    except Exception:
        _maintain(paths)  # The day's reviews still need their backup.
        raise
    # An alert is raised only once, so a failure from here on must not keep it from being reported.
    fed_back = attempt("feedback", lambda: feed_back(paths, standard))
    sent = attempt("send", lambda: send_back(paths, standard))
    return conclude(standard, observed, *with_results(rerun, fed_back, sent, *_maintain(paths)))


def _maintain(paths: ProjectPaths) -> list[TaskResult[Any]]:
    """Prunes first, so that expired data is not in the backup."""
    return [attempt("prune", lambda: apply_retention(paths)), attempt("backup", lambda: back_up(paths))]
