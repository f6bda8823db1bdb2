"""The score stage: the deterministic checks give their verdicts."""

from collections.abc import Sequence

import msgspec

from agent_dlc.activities.observe.batches import RECORDS_A_BATCH
from agent_dlc.activities.observe.rescoring import rescore_stored
from agent_dlc.activities.observe.run import Run
from agent_dlc.store.sessions import LateOutcome


class Scored(msgspec.Struct):
    sessions: int


def add_outcomes(run: Run, outcomes: Sequence[LateOutcome]) -> None:
    for at in range(0, len(outcomes), RECORDS_A_BATCH):
        with run.writer.lock():
            run.writer.add_outcomes(outcomes[at : at + RECORDS_A_BATCH])


def score_sessions(run: Run, *, rescore: bool = False) -> Scored:
    """With `rescore`, also the stored sessions whose verdicts are outdated."""
    if rescore:
        rescore_stored(run.writer)
    return Scored(len(run.totals.scored))
