"""One batch at a time, from sessions to verdicts, findings and alerts. A batch is stored whole or not at all."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from msgspec.structs import replace

from agent_dlc.activities.observe.batches import Batch
from agent_dlc.activities.observe.leads import find_leads
from agent_dlc.activities.observe.pruned import leave_out_pruned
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
from agent_dlc.store import Connection, alerts, findings, fragments, ingest, sessions
from agent_dlc.store.findings import reopen
from agent_dlc.store.ingest import Held, Quarantined, quarantine, remove_from_quarantine
from agent_dlc.store.sessions import LateOutcome, Observed, Revision, load_results, save_results
from agent_dlc.store.versions import save_standard
from agent_dlc.traces import Session
from agent_dlc.traces.secrets import scrubbed_json

_Recalled = tuple[list[Session], list[str], History, dict[str, int], dict[str, list[LateOutcome]]]


@dataclass
class Assembly:
    """Where a batch's sessions came from, when they were rebuilt from fragments."""

    traces: list[str] = field(default_factory=list)
    gone: set[str] = field(default_factory=set)
    """Traces that stood as sessions of their own until their session's id arrived."""
    renamed: dict[str, str] = field(default_factory=dict)
    unsettled: list[Session] = field(default_factory=list)
    waiting: dict[str, datetime] = field(default_factory=dict)
    """For a trace of each of those, when to look again."""

    def add(self, other: "Assembly") -> None:
        self.traces += other.traces
        self.gone |= other.gone
        self.renamed |= other.renamed
        self.unsettled += other.unsettled
        self.waiting |= other.waiting


class BatchWriter:
    """Stores the batches of one run. Call `add` and `save` only while holding `lock()`."""

    def __init__(self, project: Project, scorers: Scorers) -> None:
        self.workspace, self.config, self.scorers = project.workspace, project.config, scorers
        self.standard, self.basis = scorers.standard.name, basis_of(scorers)
        self.run = datetime.now(UTC)
        self.totals = Totals()
        self.heard: set[str] = set()
        """The sources to which a session's arrival is credited."""
        self.workers = Workers(scorers, project.config)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Held for one batch at a time, so concurrent runs alternate. The store stays unlocked during scoring."""
        with file_lock(self.workspace.create() / "observe.lock"):
            yield

    def add(self, batch: Batch, assembly: Assembly | None = None) -> None:
        built = assembly or Assembly()
        built.unsettled = leave_out_pruned(self.workspace, batch, built.unsettled, assembled=bool(assembly))
        read, again, history, done, results = self._recall(batch, assembly)
        late = add_results(results, batch.results, insist=batch.insist)
        read = self._gate(read, history, batch, assembled=bool(assembly))

        new = revise(read, history, assembled=bool(assembly))
        unsaved = {revision.session.session for revision in new}
        names = dict.fromkeys([*(session.session for session in read), *again])
        for name in names:
            whole = joined(history[name][-1].session, results.get(name, ()), self.config.prices)
            amend(history[name], whole, new, name in unsaved)
        scored = [self._score(history[name][-1], batch) for name in names if done.get(name) != history[name][-1].number]
        for session in built.unsettled:
            if offends(early := score_unsettled(self.scorers, Revision(session, 0, ""))):
                new += revise([session], history, assembled=True)
                early.revision = history[session.session][-1].number
                scored.append(early)

        with self.workspace.write() as con:
            if batch.fragments:
                fragments.save_fragments(con, batch.fragments)
                traces = (part.trace for part in batch.fragments)
                fragments.mark_pending(con, self.standard, traces, (batch.window.since, batch.window.until))
            if batch.source and batch.marks:
                ingest.move_cursor(con, self.standard, batch.source, batch.marks)
            if assembly:
                fragments.settle_traces(con, self.standard, built.traces, built.waiting)
                same = (history[one.session][-1] for one in read if one.session not in unsaved)
                sessions.confirm_readings(con, list(same))
                alerts.rename_sessions(con, self.standard, built.renamed)
            if read or built.unsettled:
                is_new = bool(built.unsettled) or not {session.session for session in read} <= done.keys() - unsaved
                ingest.save_arrival(con, self.standard, self.heard, new=is_new)
            save_results(con, late)
            sessions.save_revisions(con, new, assembled=bool(assembly))
            self.save(con, scored, built.gone)
            if assembly:
                self._retract_passes(con, batch.held)
            lifted = set(batch.lifted) - {held.id for held in batch.held}
            remove_from_quarantine(con, self.standard, [*built.gone, *(one.session.session for one in scored)], lifted)
            held = quarantine(con, self.standard, batch.held)
        self.totals.add(batch, read, built.unsettled, scored, held)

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
        alerts.raise_alerts(con, self.standard, due)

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

    def _score(self, revision: Revision, batch: Batch) -> Observed:
        if (ready := batch.scored.get(revision.session.session)) and ready.session == revision.session:
            return replace(ready, revision=revision.number)
        return score(self.scorers, revision)

    def _recall(self, batch: Batch, assembly: Assembly | None) -> _Recalled:
        """The batch's sessions under the ids that they are stored by, and what the store has of them."""
        read, unsettled = batch.sessions, assembly.unsettled if assembly else ()
        noted = {*batch.again, *(result.session for result in batch.results)}
        if not (read or noted or unsettled):
            return read, [], {}, {}, {}
        with self.workspace.read() as con:
            again = sessions.settled_among(con, self.standard, noted) if noted else set()
            names = {session.session for session in (*read, *unsettled)}
            history = sessions.load_revisions(con, names | again)
            if history and not assembly:
                history |= sessions.load_revisions(con, sessions.sessions_reusing_ids(con, names))
            # The first release's basis left out data files. Its sessions wait for `--rescore`.
            bases = {self.basis} if batch.again else {self.basis, basis_of(self.scorers, data=False)}
            done = sessions.scored_revisions(con, self.standard, bases, history)
            results = load_results(con, names | noted | history.keys())
        if not assembly:
            read = list(told_apart(read, history, partial(ends_badly, self.scorers)))
        return read, sorted(again), history, done, results

    def _gate(self, read: list[Session], history: History, batch: Batch, *, assembled: bool) -> list[Session]:
        """Those that can be scored. The others are added to what the batch holds back."""
        fresh = [
            at
            for at, session in enumerate(read)
            if session.session not in history
            or content_hash(session) not in (revision.fingerprint for revision in history[session.session])
        ]
        if not fresh:
            return read
        whole = [joined(read[at], (), self.config.prices) for at in fresh]
        inspection = inspect_batch(whole, self.scorers, self.config.quality)
        self.totals.add_gaps(inspection.gaps)
        refused = {fresh[at]: reason for at, reason in inspection.unscorable.items()}
        for at, reason in refused.items():
            name, copy = read[at].session, None if assembled else scrubbed_json(read[at].to_json())
            batch.held.append(Held(Quarantined(f"session {name}", reason, name), batch.source, copy))
        records = set() if assembled else {batch.origins[at] for at in refused} - {None}
        batch.records.used -= len(records)
        batch.records.quarantined += len(records)
        return [session for at, session in enumerate(read) if at not in refused]
