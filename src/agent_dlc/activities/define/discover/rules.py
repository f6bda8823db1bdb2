"""Proposed criteria: the habits of a sample, counted over all sessions by the real scorer, and ranked."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agent_dlc.activities.define.discover.exceptions import MOST_EXCEPTIONS, Offence
from agent_dlc.activities.define.discover.habits import Candidate, habits_in
from agent_dlc.activities.define.discover.profile import Profile, sample_of
from agent_dlc.checks.registry import CHECK_REGISTRY
from agent_dlc.checks.scoring import Scorer, Scorers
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
    """Checks that fit these tools, however seldom the agent keeps them."""
    return habits_in(sample_of(sessions, SAMPLE), profile, kept_only=False)


def propose(sessions: Iterable[Session], profile: Profile, known: Scorers | None = None) -> list[Proposal]:
    """Best first. It reads `sessions` twice, and leaves out the rules that `known` has."""
    if iter(sessions) is sessions:
        sessions = list(sessions)
    found = habits_in(sample_of(sessions, SAMPLE), profile)
    found = [one for one in found if not known or all(one.check != rule.criterion.check for rule in known.all)]
    proposals = [one for one in _counted(found, sessions) if one.applies >= 10 and one.broken <= one.applies / 4]
    return sorted(proposals, key=lambda one: (-one.lower_bound, one.id))[:MOST_PROPOSALS]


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
