"""Deterministic rules that separate a finding's sessions from the accepted ones."""

import glob
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from agent_dlc.activities.define.discover.profile import profile_of
from agent_dlc.activities.define.discover.rules import candidates
from agent_dlc.activities.feedback.findings import resolve, standing
from agent_dlc.checks.names import matches_name
from agent_dlc.checks.scoring import Scorer
from agent_dlc.errors import InputError
from agent_dlc.files.documents import Document
from agent_dlc.runtime.exit_codes import Exit
from agent_dlc.runtime.project import Project
from agent_dlc.standard import Criterion, load_standard
from agent_dlc.store import Connection
from agent_dlc.store.findings import Finding, members
from agent_dlc.store.production import newest_records, records_of
from agent_dlc.store.reviews import last_observed_under, reviews_of
from agent_dlc.store.versions import terms_of
from agent_dlc.traces import Session

NEWEST, MARKED, TOOLS = 1000, 100, 20
"""Bounds on the sessions and tools that are tried, which keep a large store quick."""
CAUGHT, SPARED = 0.9, 0.95
"""The least shares of the marked sessions that a rule must fail, and of the accepted ones that it must pass."""
FEW = 5
"""Fewer marked sessions than this often share a tool by chance."""

_SHOWN = 5
_COMMON_WORDS = {"the", "and", "for", "not", "get", "with", "from", "tool", "call", "agen", "user", "cust", "clie"}
"""As `_stems` gives them. They are in requirements and in tools' names alike, and link neither to the other."""
_WORDS_FOR = {
    "with_text": "speak talk text message same",
    "parallel": "parallel simultaneous once time",
    "user": "confirm consent agree approve permission ask yes",
}
"""How a requirement speaks of the parts of a check that name no tool."""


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
    says: str | None = None
    """The requirement that the rules had to be about, where one is known."""

    @property
    def exit_code(self) -> Exit:
        return Exit.MET if self.suggestions else Exit.COULD_NOT_TELL


def suggest(project: Project, subject: str, sessions: Sequence[str], says: str | None = None) -> Suggestions:
    """`subject` is a finding or a session or, with `sessions`, a standard's folder. `says` is the requirement."""
    if sessions:
        return rules(project, load_standard(Path(subject)).name, sessions, says)
    with project.workspace.read() as con:
        found = resolve(con, subject)
        if isinstance(found, Finding):
            standard, sessions = found.standard, members(con, found.id)
            says = says or _requirement(con, found)
        else:
            standard, sessions = last_observed_under(con, found.session.session) or "", [found.session.session]
    return rules(project, standard, sessions, says)


def _requirement(con: Connection, finding: Finding) -> str | None:
    """The last that a reviewer reported missing, or else that of a judged criterion which failed."""
    if reported := [one.words for one in standing(reviews_of(con, finding.id)) if one.action == "missing"]:
        return reported[-1]
    failed = terms_of(con, finding.standard_version).criterion(finding.criterion or "")
    return failed.says if failed and "judge" in failed.check else None


def backtest_of(project: Project, standard: str, check: dict[str, Any]) -> RuleBacktest:
    with project.workspace.read() as con:
        newest = newest_records(con, standard, NEWEST)
    return _backtest(check, [Session.from_json(record) for record, _ in newest])


def _backtest(check: dict[str, Any], sessions: list[Session]) -> RuleBacktest:
    counts = _statuses(check, sessions)
    return RuleBacktest(len(sessions), counts["fail"], counts["error"])


def best_rule(project: Project, standard: str, sessions: Sequence[str], says: str | None = None) -> Suggestion | None:
    """`standard` is its name. It opens the store, so call it outside any lock."""
    return next(iter(_ranked(project, standard, sessions, says).suggestions), None)


def rules(project: Project, standard: str, sessions: Sequence[str], says: str | None = None) -> Suggestions:
    found = _ranked(project, standard, sessions, says)
    if not found.marked:
        raise InputError(f"none of these sessions is stored under the standard {standard}")
    return found


def _ranked(project: Project, standard: str, sessions: Sequence[str], says: str | None) -> Suggestions:
    with project.workspace.read() as con:
        own, newest = records_of(con, standard, list(sessions[:MARKED])), newest_records(con, standard, NEWEST)
    marked, names = [Session.from_json(record) for record in own], set(sessions)
    stored = [(Session.from_json(record), passed) for record, passed in newest]
    accepted = [session for session, passed in stored if passed and session.session not in names]
    found = []
    tried = _candidates(marked, accepted) if marked and accepted else ()
    for check in {json.dumps(check, sort_keys=True): check for check in tried}.values():
        caught = _statuses(check, marked)["fail"] / len(marked)
        if (
            caught >= CAUGHT
            and (spared := _statuses(check, accepted)["pass"] / len(accepted)) >= SPARED
            and _is_relevant(check, says, len(marked), spared)
        ):
            found.append((check, caught, spared))
    best = []
    for check, caught, spared in sorted(found, key=lambda rule: -rule[1] - rule[2])[:_SHOWN]:
        best.append(Suggestion(check, caught, spared, _backtest(check, [session for session, _ in stored])))
    return Suggestions(len(marked), len(accepted), best, says)


def _is_relevant(check: dict[str, Any], says: str | None, marked: int, spared: float) -> bool:
    """Separating the sessions is not enough: a rude answer may come with a tool that is merely rare."""
    if says is None:
        return marked >= FEW or spared == 1 or "forbid" not in check
    if _stems(says) & _stems(" ".join(_subjects(check))):
        return True
    # That a tool is called, or is not, tells what the sessions are about more often than what went wrong.
    return marked >= FEW and not check.keys() & {"forbid", "require"}


def _subjects(part: Any) -> Iterator[str]:
    """The tools and fields that a check names, and words for its other parts."""
    if isinstance(part, dict):
        for key, value in part.items():
            yield from [_WORDS_FOR[key]] if key in _WORDS_FOR else _subjects(value)
    elif isinstance(part, list):
        for value in part:
            yield from _subjects(value)
    elif isinstance(part, str):
        yield part


def _stems(text: str) -> set[str]:
    """The first four letters of each word, so that `refunds` meets `issueRefund`."""
    words = re.findall(r"[^\W\d_]{3,}", re.sub("(?<=[a-z])(?=[A-Z])", " ", text).casefold())
    return {word[:4] if len(word) > 4 else word.removesuffix("s") for word in words} - _COMMON_WORDS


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
    yield from (one.check for one in candidates(accepted, profile_of([*accepted, *marked])))


def _tools(sessions: list[Session]) -> list[str]:
    seen = Counter(name for one in sessions for name in {step.name for _, step in one.of_kind("tool")} if name)
    return [glob.escape(name) for name in sorted(seen, key=lambda name: (-seen[name], name))[:TOOLS]]


def scorer_of(check: dict[str, Any]) -> Scorer:
    criterion = Criterion(id="draft", says="A draft.", dimension="quality", tier="monitor", check=check)
    return Scorer.read(criterion, Document(Path("draft"), {"check": check}), Path())


def _verdicts(check: dict[str, Any], sessions: list[Session]) -> Iterator[str]:
    scorer = scorer_of(check)
    return (scorer.verdict(session, None).status for session in sessions)


def _statuses(check: dict[str, Any], sessions: list[Session]) -> Counter[str]:
    return Counter(_verdicts(check, sessions))


def _never_fails(check: dict[str, Any], sessions: list[Session]) -> bool:
    return "fail" not in _verdicts(check, sessions)
