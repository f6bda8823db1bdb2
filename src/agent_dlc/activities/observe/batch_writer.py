"""One batch at a time, from sessions to verdicts, findings and alerts. A batch is stored whole or not at all."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from msgspec.structs import replace

from agent_dlc.activities.observe.batches import AssembledBatch, ReadBatch
from agent_dlc.activities.observe.leads import find_leads
from agent_dlc.activities.observe.pruned import leave_out_of_assembled, leave_out_of_read, unpruned_outcomes
from agent_dlc.activities.observe.quality import inspect_batch
from agent_dlc.activities.observe.results import add_results, joined
from agent_dlc.activities.observe.revisions import History, amend, revise, told_apart
from agent_dlc.activities.observe.scoring import (
    basis_of,
    ends_badly,
    failures,
    offends,
    score,
    score_unsettled,
    triggers,
)
from agent_dlc.activities.observe.totals import Totals
from agent_dlc.checks import Scorers
from agent_dlc.checks.base import error
from agent_dlc.runtime.hashing import content_hash
from agent_dlc.runtime.locks import file_lock
from agent_dlc.runtime.project import Project
from agent_dlc.runtime.workers import Workers
from agent_dlc.store import Connection, alerts, findings, fragments, ingest, renames, sessions
from agent_dlc.store.findings import reopen
from agent_dlc.store.ingest import Held, Quarantined, quarantine, remove_from_quarantine
from agent_dlc.store.observe_runs import count_stored
from agent_dlc.store.sessions import LateOutcome, Observed, Revision, load_results, save_results
from agent_dlc.store.tombstones import PRUNED
from agent_dlc.store.versions import save_standard
from agent_dlc.traces import Session
from agent_dlc.traces.secrets import scrubbed_json


@dataclass
class _Stored:
    """What the store has of some sessions, and the revisions that a batch adds to that."""

    history: History = field(default_factory=dict)
    done: dict[str, int] = field(default_factory=dict)
    """The revision of each that is scored under the current criteria."""
    results: dict[str, list[LateOutcome]] = field(default_factory=dict)
    settled: list[str] = field(default_factory=list)
    """Those that were named without being read, and can be scored again."""
    new: list[Revision] = field(default_factory=list)


class BatchWriter:
    """Stores the batches of one run. Call its methods only while holding `lock()`."""

    def __init__(self, project: Project, scorers: Scorers) -> None:
        self.workspace, self.config, self.scorers = project.workspace, project.config, scorers
        self.standard, self.basis = scorers.standard.name, basis_of(scorers)
        self.run = datetime.now(UTC)
        self._former: renames.FormerNames | None = None
        self.totals = Totals()
        self.heard: set[str] = set()
        """The sources to which a session's arrival is credited."""
        self.workers = Workers(scorers, project.config)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Held for one batch at a time, so concurrent runs alternate. The store stays unlocked during scoring."""
        with file_lock(self.workspace.create() / "observe.lock"):
            yield

    def store_read(self, batch: ReadBatch) -> None:
        """Spans wait for the assemble stage. Whole sessions, and those that get a late outcome, are scored at once."""
        leave_out_of_read(self.workspace, batch)
        stored = self._recall(batch.sessions, {result.session for result in batch.results}, reused_ids=True)
        read = list(told_apart(batch.sessions, stored.history, partial(ends_badly, self.scorers)))
        late = add_results(stored.results, batch.results, insist=False)

        refused = self._unscorable(read, stored.history)
        for at, reason in refused.items():
            batch.held.append(Held(_refusal(read[at], reason), batch.source, scrubbed_json(read[at].to_json())))
        records = {batch.origins[at] for at in refused} - {None}
        batch.records.used -= len(records)
        batch.records.quarantined += len(records)
        read = [session for at, session in enumerate(read) if at not in refused]

        stored.new = revise(read, stored.history, assembled=False)
        is_new = _has_news(read, stored)
        scored = self._score(stored, read, batch.scored)
        with self.workspace.write() as con:
            if batch.bundles:
                fragments.save_bundles(con, batch.bundles)
                sizes = Counter[str]()
                for bundle in batch.bundles:
                    sizes[bundle.trace] += bundle.size
                fragments.mark_pending(con, self.standard, sizes, (batch.window.since, batch.window.until))
            if batch.source and batch.marks:
                ingest.move_cursor(con, self.standard, batch.source, batch.marks)
            if read:
                ingest.save_arrival(con, self.standard, self.heard, new=is_new)
            save_results(con, late)
            self._save_scored(con, stored, scored)
            if lifted := set(batch.lifted) - {one.id for one in batch.held}:
                remove_from_quarantine(con, self.standard, (), lifted)
            held = quarantine(con, self.standard, batch.held) if batch.held else []
            bad = min(batch.records.quarantined, len(held))
            count_stored(con, self.standard, max(0, batch.records.used - len(read) + len(scored)) + bad, bad)
        self.totals.records.add(batch.records)
        self.totals.add(batch.tests, read, (), scored, held)

    def store_assembled(self, batch: AssembledBatch) -> None:
        """A session that has not settled is stored only if it already has a failure that no later span could undo."""
        leave_out_of_assembled(self.workspace, batch)
        stored = self._recall([*batch.sessions, *batch.unsettled], ())
        refused = self._unscorable(batch.sessions, stored.history)
        batch.held += [Held(_refusal(batch.sessions[at], reason)) for at, reason in refused.items()]
        read = [session for at, session in enumerate(batch.sessions) if at not in refused]

        stored.new = revise(read, stored.history, assembled=True)
        is_new = bool(batch.unsettled) or _has_news(read, stored)
        unchanged = {one.session for one in read} - {one.session.session for one in stored.new}
        scored = self._score(stored, read, batch.scored)
        for session in batch.unsettled:
            if offends(early := score_unsettled(self.scorers, Revision(session, 0, ""))):
                stored.new += revise([session], stored.history, assembled=True)
                early.revision = stored.history[session.session][-1].number
                scored.append(early)

        with self.workspace.write() as con:
            fragments.settle_traces(con, self.standard, batch.traces, batch.waiting)
            sessions.confirm_readings(con, [stored.history[name][-1] for name in unchanged])
            alerts.rename_sessions(con, self.standard, batch.renamed)
            if read or batch.unsettled:
                ingest.save_arrival(con, self.standard, self.heard, new=is_new)
            self._save_scored(con, stored, scored, batch.gone, assembled=True)
            self._retract_passes(con, batch.held)
            held = quarantine(con, self.standard, batch.held) if batch.held else []
        self.totals.add(batch.tests, read, batch.unsettled, scored, held)

    def add_outcomes(self, results: Sequence[LateOutcome]) -> None:
        """From a table. They stand even if they were given before, and overruled since."""
        with self.workspace.read() as con:
            results = unpruned_outcomes(con, results)
        stored = self._recall((), {result.session for result in results})
        late = add_results(stored.results, results, insist=True)
        scored = self._score(stored, (), {})
        with self.workspace.write() as con:
            save_results(con, late)
            self._save_scored(con, stored, scored)
        self.totals.add(set(), (), (), scored, ())

    def rescore(self, names: Iterable[str]) -> None:
        """Stored sessions that were scored under other criteria. What is left of a pruned one keeps its verdicts."""
        stored = self._recall((), {name for name in names if not name.startswith(PRUNED)}, exact_basis=True)
        scored = self._score(stored, (), {})
        with self.workspace.write() as con:
            self._save_scored(con, stored, scored)
        self.totals.add(set(), (), (), scored, ())

    def save(
        self,
        con: Connection,
        scored: Sequence[Observed],
        gone: Collection[str] = (),
        alerted: Collection[tuple[str, str, str]] = (),
    ) -> None:
        """No alert is raised for a kind, criterion and session that is among `alerted`."""
        if not (changed := [*gone, *(one.session.session for one in scored)]):
            return
        save_standard(con, self.scorers.standard)
        if gone:
            sessions.withdraw(con, self.standard, gone)
        sessions.save_observed(con, self.scorers, self.basis, self.run, scored)
        grown = findings.regroup(con, self.scorers.standard, changed, failures(scored))
        self.totals.findings |= grown
        reopen(con, self.standard, grown | find_leads(con, self.scorers.standard, self.run, scored, gone))
        due = [one for one in triggers(self.scorers, scored) if (one.kind, one.criterion, one.session) not in alerted]
        renames.remember_folder(con, self.scorers.standard)
        if due:
            self._former = self._former or renames.former_names(con, self.scorers)
            alerts.raise_alerts(con, self.standard, due, self._former)

    def _retract_passes(self, con: Connection, held: Sequence[Held]) -> None:
        """A stored session whose spans can no longer be scored keeps its failures, but not its passes."""
        reasons = {one.item.session: one.item.reason for one in held if one.item.session}
        stored = sessions.load_all_observed(con, self.standard, list(reasons)) if reasons else []
        doubted, alerted = [], set[tuple[str, str, str]]()
        for old in stored:
            if all(verdict.status != "pass" for verdict in old.verdicts.values()):
                continue
            new = score(self.scorers, Revision(old.session, old.revision, ""))
            new.weight = old.weight
            new.verdicts |= {one.id: old.verdicts[one.id] for one in self.scorers.judged if one.id in old.verdicts}
            doubt = error(reasons[old.session.session])
            new.verdicts |= {name: doubt for name, verdict in new.verdicts.items() if verdict.status == "pass"}
            doubted.append(new)
            known = replace(new, verdicts=new.verdicts | old.verdicts)
            alerted |= {(one.kind, one.criterion, old.session.session) for one in triggers(self.scorers, [known])}
        self.save(con, doubted, alerted=alerted)

    def _save_scored(
        self,
        con: Connection,
        stored: _Stored,
        scored: Sequence[Observed],
        gone: Collection[str] = (),
        *,
        assembled: bool = False,
    ) -> None:
        sessions.save_revisions(con, stored.new, assembled=assembled)
        self.save(con, scored, gone)
        if names := [*gone, *(one.session.session for one in scored)]:
            remove_from_quarantine(con, self.standard, names, ())

    def _score(self, stored: _Stored, read: Sequence[Session], ahead: Mapping[str, Observed]) -> list[Observed]:
        """Joins each session with its late outcomes, and scores it unless that revision is scored already."""
        unsaved = {revision.session.session for revision in stored.new}
        scored = []
        for name in dict.fromkeys([*(session.session for session in read), *stored.settled]):
            revisions = stored.history[name]
            whole = joined(revisions[-1].session, stored.results.get(name, ()), self.config.prices)
            amend(revisions, whole, stored.new, name in unsaved)
            if stored.done.get(name) == (latest := revisions[-1]).number:
                continue
            if (ready := ahead.get(name)) and ready.session == latest.session:
                scored.append(replace(ready, revision=latest.number))
            else:
                scored.append(score(self.scorers, latest))
        return scored

    def _recall(
        self, read: Sequence[Session], named: Collection[str], *, reused_ids: bool = False, exact_basis: bool = False
    ) -> _Stored:
        """With `reused_ids`, also the other conversations that were written with the id of one that was read."""
        if not (read or named):
            return _Stored()
        names = {session.session for session in read}
        with self.workspace.read() as con:
            settled = sessions.settled_among(con, self.standard, named) if named else set()
            history = sessions.load_revisions(con, names | settled)
            if history and reused_ids:
                history |= sessions.load_revisions(con, sessions.sessions_reusing_ids(con, names))
            # The first release's basis left out data files. Its sessions wait for `--rescore`.
            bases = {self.basis} if exact_basis else {self.basis, basis_of(self.scorers, data=False)}
            done = sessions.scored_revisions(con, self.standard, bases, history) if history else {}
            return _Stored(history, done, load_results(con, {*names, *named, *history}), sorted(settled))

    def _unscorable(self, read: Sequence[Session], history: History) -> dict[int, str]:
        """The position of each new session on which nothing can be scored, and why."""
        fresh = [
            at
            for at, session in enumerate(read)
            if session.session not in history
            or content_hash(session) not in (revision.fingerprint for revision in history[session.session])
        ]
        if not fresh:
            return {}
        whole = [joined(read[at], (), self.config.prices) for at in fresh]
        inspection = inspect_batch(whole, self.scorers)
        self.totals.add_gaps(inspection.gaps)
        return {fresh[at]: reason for at, reason in inspection.unscorable.items()}


def _has_news(read: Sequence[Session], stored: _Stored) -> bool:
    return bool(stored.new) or any(session.session not in stored.done for session in read)


def _refusal(session: Session, reason: str) -> Quarantined:
    return Quarantined(f"session {session.session}", reason, session.session)
