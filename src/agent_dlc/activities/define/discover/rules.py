"""Proposed criteria: the habits of a sample, counted over all sessions by the real scorer, and ranked."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

from agent_dlc.activities.define.discover.calls import leaf
from agent_dlc.activities.define.discover.exceptions import MOST_EXCEPTIONS, Offence
from agent_dlc.activities.define.discover.habits import LEAST_SESSIONS, Candidate, habits_in
from agent_dlc.activities.define.discover.profile import Profile, sample_of
from agent_dlc.checks.base import Check
from agent_dlc.checks.names import last_part, matches_name
from agent_dlc.checks.registry import CHECK_REGISTRY
from agent_dlc.checks.scoring import Scorer, Scorers
from agent_dlc.checks.steps import AtMost, Before, Every, Forbid
from agent_dlc.standard import Criterion
from agent_dlc.standard.schema import Dimension
from agent_dlc.stats.rates import wilson
from agent_dlc.traces import Session

MOST_PROPOSALS = 25
SAMPLE = 1000


@dataclass
class Proposal:
    id: str
    says: str
    check: dict[str, Any]
    dimension: Dimension
    applies: int = 0
    """The sessions that exercised it and passed or failed. Those whose verdict is `error` are in `undecided`."""
    broken: int = 0
    undecided: int = 0
    exceptions: list[Offence] = field(default_factory=list)

    @property
    def lower_bound(self) -> float:
        """Of the 95% interval of the share of sessions in which it held."""
        return wilson(1 - self.broken / self.applies, self.applies)[0] if self.applies else 0.0

    @property
    def held(self) -> str:
        return f"held in {self.applies - self.broken:,} of {self.applies:,} sessions"


def candidates(sessions: Iterable[Session], profile: Profile) -> list[Candidate]:
    """The checks that a sample suggests, before any is dropped for being broken often, rare or implied."""
    return _with_own_ids(habits_in(sample_of(sessions, SAMPLE), profile), set())


def propose(sessions: Iterable[Session], profile: Profile, known: Scorers | None = None) -> list[Proposal]:
    """Best first. It reads `sessions` twice, to learn from a sample and to count, and leaves out what `known` has."""
    if iter(sessions) is sessions:
        sessions = list(sessions)
    sample = sample_of(sessions, SAMPLE)
    fitted = sorted(filter(None, (_fitted(one, sample) for one in habits_in(sample, profile))), key=lambda one: -one[0])
    found = _without_implied([one for _, one in fitted])
    rules = known.all if known else ()
    found = [_without_known(one, [rule.check for rule in rules]) for one in found]
    found = _with_own_ids([one for one in found if one.tools][:MOST_PROPOSALS], {rule.id for rule in rules})
    counted = zip(found, _counted(found, sessions), strict=True)
    proposals = [one for rule, one in counted if _is_kept(one.applies, one.broken, rule.least)]
    return sorted(proposals, key=lambda one: (-one.lower_bound, one.id))


def scorer_of(rule: Candidate | Proposal) -> Scorer:
    ((key, fields),) = rule.check.items()
    criterion = Criterion(id=rule.id, says=rule.says, dimension=rule.dimension, tier="monitor", check=rule.check)
    return Scorer(criterion, CHECK_REGISTRY.all()[key].model_validate(fields, context={"folder": Path()}))


def _counted(found: list[Candidate], sessions: Iterable[Session]) -> list[Proposal]:
    rules = [(Proposal(one.id, one.says, one.check, one.dimension), scorer_of(one), set(one.tools)) for one in found]
    for session in sessions:
        called = {step.name for step in session.steps}
        for proposal, scorer, tools in rules:
            if called.isdisjoint(tools):
                continue
            verdict = scorer.verdict(session, None)
            proposal.undecided += verdict.status == "error"
            proposal.applies += verdict.exercised and verdict.status != "error"
            if verdict.status == "fail":
                proposal.broken += 1
                if len(proposal.exceptions) < MOST_EXCEPTIONS:
                    proposal.exceptions.append(
                        Offence(session.session, min(verdict.steps, default=None), verdict.reason)
                    )
    return [proposal for proposal, *_ in rules]


def _is_kept(applies: int, broken: int, least: float) -> bool:
    return applies >= LEAST_SESSIONS and applies - broken >= least * applies


def _fitted(rule: Candidate, sample: list[Session]) -> tuple[float, Candidate] | None:
    """The rule over those of its tools that keep it, and its lower bound in the sample."""
    scorer = scorer_of(rule)
    applies: dict[str, set[int]] = {tool: set() for tool in rule.tools}
    broken: dict[str, set[int]] = {tool: set() for tool in rule.tools}
    for number, session in enumerate(sample):
        called = {step.name for step in session.steps if step.name and step.name in applies}
        if called and (verdict := scorer.verdict(session, None)).status != "error":
            offending = {session.steps[index].name for index in verdict.steps}
            for tool in called:
                applies[tool].add(number)
                broken[tool].update([number] if tool in offending else [])
    tools = sorted((tool for tool in rule.tools if applies[tool]), key=lambda one: len(broken[one]) / len(applies[one]))
    while tools and len(tools) >= rule.reach * len(rule.tools):
        size, lost = (len(set[int]().union(*(sessions[tool] for tool in tools))) for sessions in (applies, broken))
        # A busy tool that keeps the rule must not carry one that does not. A rare one gets the benefit of the doubt.
        rate = 1 - len(broken[tools[-1]]) / len(applies[tools[-1]])
        fits = wilson(rate, len(applies[tools[-1]]))[1] >= rule.least
        if _is_kept(size, lost, rule.least) and (fits or rule.any_tool):
            return wilson(1 - lost / size, size)[0], replace(rule, tools=tuple(sorted(tools)))
        if rule.any_tool:
            break
        tools.pop()
    return None


def _without_implied(rules: list[Candidate]) -> list[Candidate]:
    """A before C adds nothing to the same for one id, or to A before B with B before C. A sign-in rule stays whole."""
    if all(rule.id != "consent-first" for rule in rules):  # Waiting for a reply is only the other half of consent.
        rules = [rule for rule in rules if rule.id != "waits-for-reply"]
    kept = list(rules)
    for at, rule in reversed(list(enumerate(rules))):
        if rule.part != "first" or rule.pattern.keys() != {"tool"} or rule.dimension != "domain":
            continue
        others = [one for one in kept if one is not rule and one.part == "first" and "tool" in one.pattern]
        after = set(rule.pattern["tool"])
        for _ in others:
            after.update(*(one.tools for one in others if after.issuperset(one.pattern["tool"])))
        kept[at] = replace(rule, tools=tuple(tool for tool in rule.tools if tool not in after))
    return [rule for rule in kept if rule.tools]


def _without_known(rule: Candidate, known: list[Check]) -> Candidate:
    """The rule over the tools for which no known check asks for the same kind of thing."""
    _, asked = demands_of(scorer_of(rule).check)
    alike = [globs for globs, demands in map(demands_of, known) if asked & demands]
    left = tuple(tool for tool in rule.tools if not any(matches_name(tool, globs) for globs in alike))
    return replace(rule, tools=left)


def demands_of(check: Check) -> tuple[tuple[str, ...], set[tuple[str, ...]]]:
    """The tools that a check is about, and roughly what it asks of them, however it is written."""
    if isinstance(check, Before):
        first = check.first
        demands: set[tuple[str, ...]] = {
            ("after", last_part(tool), tie) for tool in first.tool or () for tie in ("", *map(leaf, first.same))
        }
        return check.then.tool or ("*",), {("consent",)} if first.user else demands
    if isinstance(check, AtMost):
        return check.of.tool or ("*",), {("once",)} if check.count == 1 else set()
    if not isinstance(check, Every | Forbid):
        return (), set()
    subject, must = (check.of, check.must) if isinstance(check, Every) else (check, check)
    asked: set[tuple[str, ...]] = {(key,) for key in ("parallel", "with_text") if getattr(must, key) is not None}
    asked |= {("sourced", leaf(path)) for path in must.sourced or ()} | {("values", leaf(path)) for path in must.args}
    for name in must.given:
        asked |= {("given", field) for field in re.findall(rf"\b{name}\W+(\w+)", must.where or "")}
    if "unanswered" in (must.where or ""):
        asked.add(("consent",))
    if (must.where or "").startswith("!earlier.exists"):
        asked.add(("once",))
    return subject.tool or ("*",), asked


def _with_own_ids(rules: list[Candidate], taken: set[str]) -> list[Candidate]:
    named = []
    for rule in rules:
        names = (f"{rule.id}-{number}" if number > 1 else rule.id for number in count(1))
        named.append(replace(rule, id=next(name for name in names if name not in taken)))
        taken.add(named[-1].id)
    return named
