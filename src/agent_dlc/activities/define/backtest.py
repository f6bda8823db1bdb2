"""Backtest: what criteria would say of stored production, before anyone approves them. It stores nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from agent_dlc.adapters.sources import Window
from agent_dlc.checks import Scorer, Scorers, intent_of
from agent_dlc.errors import InputError
from agent_dlc.files.documents import Document, read_yaml
from agent_dlc.files.schema import did_you_mean
from agent_dlc.runtime.exit_codes import Exit
from agent_dlc.runtime.project import Project
from agent_dlc.standard import Criterion, Standard, Terms, load_standard
from agent_dlc.store import Workspace
from agent_dlc.store.production import observed_sessions, records_of
from agent_dlc.store.tombstones import PRUNED
from agent_dlc.traces import Session

_BATCH, _EXAMPLES = 5000, 5


class Failing(msgspec.Struct):
    session: str
    reason: str
    steps: tuple[int, ...]


class StatusCounts(msgspec.Struct):
    """Verdicts, counted by status."""

    total: Counter[str] = msgspec.field(default_factory=Counter)
    by_intent: defaultdict[str, Counter[str]] = msgspec.field(default_factory=lambda: defaultdict(Counter))
    by_day: defaultdict[str, Counter[str]] = msgspec.field(default_factory=lambda: defaultdict(Counter))

    def add(self, status: str, intent: str, day: str) -> None:
        for counts in (self.total, self.by_intent[intent], self.by_day[day]):
            counts[status] += 1


class CriterionBacktest(StatusCounts):
    """One criterion's verdicts."""

    examples: list[Failing] = []
    exercised: StatusCounts = msgspec.field(default_factory=StatusCounts)
    """On the sessions that could have broken it."""


class Backtest(msgspec.Struct):
    standard: str
    sessions: int
    pruned: int
    criteria: dict[str, CriterionBacktest]

    @property
    def exit_code(self) -> Exit:
        return Exit.MET if self.sessions else Exit.COULD_NOT_TELL


@dataclass
class Production:
    """Stored sessions with their day, read in batches so that the store stays free while they are scored."""

    workspace: Workspace
    standard: str
    window: Window = field(default_factory=Window)
    most: int | None = None
    pruned: int = 0

    def __iter__(self) -> Iterator[tuple[Session, str]]:
        with self.workspace.read() as con:
            found = observed_sessions(con, self.standard, self.window.since, self.window.until, self.most)
        days = {name: day for name, day in found if not name.startswith(PRUNED)}
        self.pruned, names = len(found) - len(days), list(days)
        for start in range(0, len(names), _BATCH):
            with self.workspace.read() as con:
                records = records_of(con, self.standard, names[start : start + _BATCH])
            yield from ((session, days[session.session]) for session in map(Session.from_json, records))


def backtest(
    project: Project, folder: Path, draft: Path | None, criterion: str | None, since: str | None, until: str | None
) -> Backtest:
    """Backtests the criteria in the file `draft`, or else the standard's own. `criterion` picks one of them."""
    standard = load_standard(folder)
    scorers = draft_scorers(standard, read_yaml(draft)) if draft else Scorers.of(standard).all
    if criterion:
        known = [scorer.id for scorer in scorers]
        if criterion not in known:
            raise InputError(f"unknown criterion {criterion!r}; {did_you_mean(criterion, known)}")
        scorers = [scorer for scorer in scorers if scorer.id == criterion]
    return _backtest_scorers(
        Production(project.workspace, standard.name, Window.of(since, until)), standard.terms, scorers
    )


def backtest_draft(project: Project, standard: Standard, criterion: dict[str, Any], most: int) -> Backtest:
    """Backtests one draft criterion on the newest `most` sessions."""
    scorers = draft_scorers(standard, Document(Path("draft"), criterion))
    return _backtest_scorers(Production(project.workspace, standard.name, most=most), standard.terms, scorers)


def draft_scorers(standard: Standard, draft: Document) -> Sequence[Scorer]:
    """Scorers for a criterion or a list of them, validated as a standard that has only these."""
    entries = [draft] if isinstance(draft.data, dict) else draft.items()
    criteria = [entry.parse(Criterion) for entry in entries]
    if not criteria:
        raise draft.error("the draft has no criterion")
    intents = {name: {"match": one.match} for name, one in standard.terms.intents.items()}
    whole = {"name": standard.name, "owner": standard.terms.owner, "intents": intents, "criteria": criteria}
    terms = replace(draft, data=whole, node=None).parse(Terms)
    return [
        Scorer.read(criterion, entry, standard.folder, terms=terms)
        for criterion, entry in zip(terms.criteria, entries, strict=True)
    ]


def _backtest_scorers(production: Production, terms: Terms, scorers: Sequence[Scorer]) -> Backtest:
    deterministic = [scorer for scorer in scorers if scorer.check.deterministic]
    if not deterministic:
        raise InputError("a backtest asks no model judge; try a judged criterion as a monitor, or with `dlc calibrate`")
    results, count = {scorer.id: CriterionBacktest() for scorer in deterministic}, 0
    for session, day in production:
        count += 1
        intent = intent_of(terms, session)
        for scorer in deterministic:
            verdict, result = scorer.score(session, None, intent, "observe"), results[scorer.id]
            result.add(verdict.status, intent, day)
            if verdict.exercised:
                result.exercised.add(verdict.status, intent, day)
            if verdict.status == "fail" and len(result.examples) < _EXAMPLES:
                result.examples.append(Failing(session.session, verdict.reason, verdict.steps))
    for result in results.values():
        result.total.update(dict.fromkeys(("pass", "fail", "error", "na"), 0))
        result.exercised.total.update(dict.fromkeys(("pass", "fail", "error"), 0))
    return Backtest(production.standard, count, production.pruned, results)
