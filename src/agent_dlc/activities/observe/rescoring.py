"""Scoring stored sessions again, after a change to the criteria or a fix to a check or a reader."""

from collections.abc import Collection, Sequence
from contextlib import closing

from agent_dlc.activities.observe.assemble import assemble_pending
from agent_dlc.activities.observe.batch_writer import BatchWriter
from agent_dlc.activities.observe.batches import RECORDS_A_BATCH
from agent_dlc.activities.observe.scoring import NOT_SAMPLED, score, triggers
from agent_dlc.store.fragments import mark_pending, traces_of
from agent_dlc.store.sessions import Revision, load_all_observed, outdated, read_earlier, stale


def rescore_stored(writer: BatchWriter) -> None:
    _read_again(writer)
    with writer.workspace.read() as con:
        changed = outdated(con, writer.standard, writer.basis)
        fixed = stale(con, writer.standard, writer.basis, writer.scorers.all)
        to_judge = set(stale(con, writer.standard, writer.basis, writer.scorers.judged))
    for at in range(0, len(changed), RECORDS_A_BATCH):
        with writer.lock():
            writer.rescore(changed[at : at + RECORDS_A_BATCH])
    for at in range(0, len(fixed), RECORDS_A_BATCH):
        with writer.lock():
            _refresh(writer, fixed[at : at + RECORDS_A_BATCH], to_judge)


def _read_again(writer: BatchWriter) -> None:
    """A session that comes out differently gets a new revision under the same id."""
    with writer.workspace.read() as con:
        traces = traces_of(con, read_earlier(con, writer.standard))
    if traces:
        with writer.lock(), writer.workspace.write() as con:
            mark_pending(con, writer.standard, sorted(traces))
        with closing(writer.workers):
            assemble_pending(writer)


def _refresh(writer: BatchWriter, names: Sequence[str], to_judge: Collection[str]) -> None:
    """Neither the sessions nor the standard changed, so judges' verdicts stay, and so do the alerts already raised."""
    with writer.workspace.read() as con:
        stored = load_all_observed(con, writer.standard, names)
    scored, alerted = [], set[tuple[str, str, str]]()
    for old in stored:
        name, new = old.session.session, score(writer.scorers, Revision(old.session, old.revision, ""))
        judged = {one.id: old.verdicts.get(one.id, NOT_SAMPLED) for one in writer.scorers.judged}
        awaits_judges = bool(old.weight) and NOT_SAMPLED in judged.values()
        if name not in to_judge and not awaits_judges:
            new.weight = old.weight
            new.verdicts |= judged
        alerted |= {(one.kind, one.criterion, name) for one in triggers(writer.scorers, [old])}
        scored.append(new)
    with writer.workspace.write() as con:
        writer.save(con, scored, alerted=alerted)
    writer.totals.scored.update(one.session.session for one in scored)
