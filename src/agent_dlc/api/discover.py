"""Reads traces as Evaluate and Observe do, for Discover."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from agent_dlc.activities.define import discover as activity
from agent_dlc.activities.define.discover.policy import Policy
from agent_dlc.activities.define.discover.project import ORIGIN, require_no_standard
from agent_dlc.activities.define.discover.spool import spooled
from agent_dlc.activities.evaluate.outcomes import Outcomes
from agent_dlc.activities.observe.results import joined, read_results, result_in
from agent_dlc.adapters.sources import ReadFailure, Window, open_source
from agent_dlc.checks import Scorers
from agent_dlc.errors import InputError, ServiceError
from agent_dlc.files.tables import read_table
from agent_dlc.runtime.project import Project
from agent_dlc.standard import load_standard
from agent_dlc.store.sessions import LateOutcome
from agent_dlc.traces import Fragment, Record, Session, Unreadable, assemble, read_record
from agent_dlc.traces.records import unblocked
from agent_dlc.traces.session import TEST_ID

log = logging.getLogger(__name__)


def discover(
    project: Project,
    uris: Sequence[str],
    out: Path,
    *,
    window: Window,
    standard: Path | None = None,
    outcomes: Path | None = None,
    writes: Sequence[str] = (),
    reads: Sequence[str] = (),
    policy: Path | None = None,
) -> activity.Discovery:
    require_no_standard(out)
    known = Scorers.of(load_standard(standard)) if standard else None
    written = Policy.read(policy, project.judges()) if policy else None
    reader = _Reader(project, window)
    if outcomes:
        reader.add_outcomes(outcomes)
    with ExitStack() as stack:
        sessions = stack.enter_context(spooled(reader.sessions(uris)))
        if not sessions:
            raise InputError(f"no sessions in {', '.join(uris)} {window}".strip() + reader.first_fault)
        if reader.unreadable:
            log.warning("%d records could not be read%s", reader.unreadable, reader.first_fault)
        # An outcome may come after its session, so they are joined once all is read.
        if reader.results or reader.table:
            sessions = stack.enter_context(spooled(map(reader.with_outcomes, sessions)))
        if outcomes and not reader.matched:
            log.warning("%s: no row matches a session", outcomes)
        result = activity.discover(sessions, out, project.masker(), known, writes, reads, written)
    result.unreadable = reader.unreadable
    return result


@dataclass
class _Reader:
    project: Project
    window: Window
    table: Outcomes | None = None
    results: dict[str, list[LateOutcome]] = field(default_factory=dict)
    matched: int = 0
    unreadable: int = 0
    first_fault: str = ""

    def add_outcomes(self, path: Path) -> None:
        if any("session" in row.data and "example" not in row.data for row in read_table(path, [])[:1]):
            self.results = {result.session: [result] for result in read_results(path)}
        else:
            self.table = Outcomes(path)

    def with_outcomes(self, session: Session) -> Session:
        row, results = self.table.of(session) if self.table else {}, self.results.get(session.session, [])
        self.matched += bool(row or results)
        return joined(session, [*results, LateOutcome(session.session, row, None)], {})

    def sessions(self, uris: Sequence[str]) -> Iterator[Session]:
        # Production logs hold the sessions of evaluations too.
        remote = any("://" in uri for uri in uris)
        for item in self._items(uris):
            if isinstance(item, Unreadable):
                self.unreadable += 1
                self.first_fault = self.first_fault or f" ({item})"
            elif isinstance(item, LateOutcome):
                self.results.setdefault(item.session, []).append(item)
            elif not isinstance(item, Session) or (remote and item.session.startswith(TEST_ID)):
                continue
            elif self.window.holds(item):
                yield joined(item, (), self.project.config.prices)

    def _items(self, uris: Sequence[str]) -> Iterator[object]:
        fragments = []
        for source in [open_source(uri, Path()) for uri in dict.fromkeys(uris)]:
            for item in unblocked(source.read(self.window, {})):
                if isinstance(item, ReadFailure):
                    raise ServiceError(f"could not read {item}")
                for part in _held_in(item) if isinstance(item, Record) else [item]:
                    if isinstance(part, Fragment):
                        fragments.append(part)
                    else:
                        yield part
        yield from assemble(fragments, self.project.config.traces)


def _held_in(record: Record) -> Iterable[object]:
    origin = record.value.get("origin") if isinstance(record.value, dict) else None
    if isinstance(origin, dict) and origin.get("by") == ORIGIN:
        return ()  # An audit case of an earlier draft, in the traces' folder.
    return read_record(record) if (result := result_in(record)) is None else [result]
