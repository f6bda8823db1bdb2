"""The assemble stage: stored spans become sessions."""

import msgspec

from agent_dlc.activities.observe.pending import assemble_pending
from agent_dlc.activities.observe.run import Run


class Assembled(msgspec.Struct):
    sessions: int
    unsettled: int


def assemble_sessions(run: Run) -> Assembled:
    before = len(run.totals.usable)
    assemble_pending(run.writer)
    return Assembled(len(run.totals.usable) - before, len(run.totals.unsettled))
