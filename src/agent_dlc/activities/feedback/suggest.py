"""Deterministic rules that separate a finding's sessions from the accepted ones."""

import glob
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from agent_dlc.activities.feedback.findings import resolve
from agent_dlc.checks.names import matches_name
from agent_dlc.checks.scoring import Scorer
from agent_dlc.errors import InputError
from agent_dlc.files.documents import Document
from agent_dlc.runtime.exit_codes import Exit
from agent_dlc.runtime.project import Project
from agent_dlc.standard import Criterion, load_standard
from agent_dlc.store.findings import Finding, members
from agent_dlc.store.production import newest_records, records_of
from agent_dlc.store.reviews import last_observed_under
from agent_dlc.traces import Session

NEWEST, MARKED, TOOLS = 1000, 100, 20
"""Bounds on the sessions and tools that are tried, which keep a large store quick."""
CAUGHT, SPARED = 0.9, 0.95
"""The least shares of the marked sessions that a rule must fail, and of the accepted ones that it must pass."""


_SHOWN = 5


class RuleBacktest(msgspec.Struct):
    """A rule's backtest on the newest sessions."""

    sessions: int
    failed: int
    errors: int

    @property
    def says(self) -> str:
        untold = f", and could not tell on {self.errors}" if self.errors else ""
        return f"It would fail {self.failed} of the newest {self.sessions} stored sessions{untold}."


class Suggestion(msgspec.Struct):
    check: dict[str, Any]
    caught: float
    spared: float
    backtest: RuleBacktest

    @property
    def yaml(self) -> str:
        """On one line. JSON is YAML, and quotes whatever a tool's name holds."""
        return json.dumps(self.check, ensure_ascii=False)


class Suggestions(msgspec.Struct):
    marked: int
    accepted: int
    suggestions: list[Suggestion]

    @property
    def exit_code(self) -> Exit:
        return Exit.MET if self.suggestions else Exit.COULD_NOT_TELL


def suggest(project: Project, subject: str, sessions: Sequence[str]) -> Suggestions:
    """`subject` is a finding or a session or, with `sessions`, a standard's folder."""
    if sessions:
        return rules(project, load_standard(Path(subject)).name, sessions)
    with project.workspace.read() as con:
        found = resolve(con, subject)
        if isinstance(found, Finding):
            standard, sessions = found.standard, members(con, found.id)
        else:
            standard, sessions = last_observed_under(con, found.session.session) or "", [found.session.session]
    return rules(project, standard, sessions)


def best_rule(project: Project, standard: str, sessions: Sequence[str]) -> Suggestion | None:
    """`standard` is its name. It opens the store, so call it outside any lock."""
    return next(iter(_ranked(project, standard, sessions).suggestions), None)


def rules(project: Project, standard: str, sessions: Sequence[str]) -> Suggestions:
    found = _ranked(project, standard, sessions)
    if not found.marked:
        raise InputError(f"none of these sessions is stored under the standard {standard}")
    return found


def _ranked(project: Project, standard: str, sessions: Sequence[str]) -> Suggestions:
    with project.workspace.read() as con:
        own, newest = records_of(con, standard, list(sessions[:MARKED])), newest_records(con, standard, NEWEST)
    marked, names = [Session.from_json(record) for record in own], set(sessions)
    stored = [(Session.from_json(record), passed) for record, passed in newest]
    accepted = [session for session, passed in stored if passed and session.session not in names]
    found = []
    for check in _candidates(marked, accepted) if marked and accepted else ():
        caught = _statuses(check, marked)["fail"] / len(marked)
        if caught >= CAUGHT and (spared := _statuses(check, accepted)["pass"] / len(accepted)) >= SPARED:
            found.append((check, caught, spared))
    best = []
    for check, caught, spared in sorted(found, key=lambda rule: -rule[1] - rule[2])[:_SHOWN]:
        counts = _statuses(check, [session for session, _ in stored])
        best.append(Suggestion(check, caught, spared, RuleBacktest(len(stored), counts["fail"], counts["error"])))
    return Suggestions(len(marked), len(accepted), best)


def _candidates(marked: list[Session], accepted: list[Session]) -> Iterator[dict[str, Any]]:
    """Candidate checks, simplest first, because the earlier one wins a tie."""
    theirs, usual = _tools(marked), _tools(accepted)
    yield from ({"forbid": {"tool": tool}} for tool in theirs)
    yield from ({"forbid": {"tool": "*", manner: True}} for manner in ("with_text", "parallel"))
    for first in usual:
        yield from ({"before": {"first": {"tool": first}, "then": {"tool": then}}} for then in theirs if then != first)
    yield from ({"require": {"tool": tool}} for tool in usual)
    for tool in theirs:
        most = max(sum(matches_name(step.name or "", (tool,)) for _, step in one.of_kind("tool")) for one in accepted)
        if most:
            yield {"at_most": {"count": most, "of": {"tool": tool}}}
    for first in usual:
        # Group the tools that no accepted session calls without calling `first` before.
        rules = {
            then: {"before": {"first": {"tool": first}, "then": {"tool": then}}} for then in theirs if then != first
        }
        family = sorted(then for then, rule in rules.items() if _never_fails(rule, accepted))
        # A tool may follow the step by chance, so one stays only if it catches a session that no other does.
        caught = {
            then: {n for n, status in enumerate(_verdicts(rules[then], marked)) if status == "fail"} for then in family
        }
        for then in sorted(family, key=lambda then: len(caught[then])):
            if caught[then] <= {n for other in family if other != then for n in caught[other]}:
                family.remove(then)
        if len(family) > 1:
            yield {"before": {"first": {"tool": first}, "then": {"tool": family}}}


def _tools(sessions: list[Session]) -> list[str]:
    seen = Counter(name for one in sessions for name in {step.name for _, step in one.of_kind("tool")} if name)
    return [glob.escape(name) for name in sorted(seen, key=lambda name: (-seen[name], name))[:TOOLS]]


def _verdicts(check: dict[str, Any], sessions: list[Session]) -> Iterator[str]:
    criterion = Criterion(id="draft", says="A draft.", dimension="quality", tier="monitor", check=check)
    scorer = Scorer.read(criterion, Document(Path("draft"), {"check": check}), Path())
    return (scorer.verdict(session, None).status for session in sessions)


def _statuses(check: dict[str, Any], sessions: list[Session]) -> Counter[str]:
    return Counter(_verdicts(check, sessions))


def _never_fails(check: dict[str, Any], sessions: list[Session]) -> bool:
    return "fail" not in _verdicts(check, sessions)
