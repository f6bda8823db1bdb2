"""Mutants: a team's cases, edited so that the right verdict is still known. Each check offers its own edits."""

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from agent_dlc.activities.cases import Case
from agent_dlc.checks import Scorer
from agent_dlc.checks.evidence import broke_off
from agent_dlc.traces import Session


@dataclass(frozen=True)
class Mutant:
    edit: str
    session: Session
    expect: str


def mutants_of(scorer: Scorer, case: Case) -> Iterator[Mutant]:
    session, label = case.session, case.expect[scorer.id]
    # An edit could change whether the criterion applies, or meet evidence that is missing.
    if scorer.when or session.missing or broke_off(session):
        return
    for edit, steps in scorer.check.harmless_edits(session):
        yield Mutant(edit, replace(session, steps=steps), label)
    for edit, steps in scorer.check.harmful_edits(session, case.example) if label == "pass" else ():
        if steps:
            yield Mutant(edit, replace(session, steps=steps), "fail")
