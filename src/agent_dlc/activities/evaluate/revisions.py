"""Verdicts that an older revision of a built-in check gave, and scoring them again."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from agent_dlc.activities.evaluate.runs import score_runs
from agent_dlc.checks import Scorers
from agent_dlc.checks.expectations import unread_expectations
from agent_dlc.store.evaluations import Case, Evaluation, Run
from agent_dlc.traces import Session


def outdated(scorers: Scorers, evaluation: Evaluation) -> list[str]:
    """The criteria whose check has been corrected since. The first release stored no revisions."""
    return [scorer.id for scorer in scorers.all if scorer.revision != evaluation.revisions.get(scorer.id, 1)]


def described(scorers: Scorers, evaluation: Evaluation) -> Evaluation:
    """With what a decision needs to know of the scorers and the test set, so that it can be made from the store."""
    reading: defaultdict[str, list[str]] = defaultdict(list)
    for scorer in scorers.all:
        for key in (scorer.expects or ()) if scorer.criterion.blocking else ():
            reading[key].append(scorer.id)
    cases = {}
    for case in scorers.standard.regression:
        keys = case.expect if isinstance(case.expect, dict) else ()
        origins = [*filter(None, [case.origin_criterion]), *case.origin_also]
        cases[case.id] = Case(origins, sorted({name for key in keys for name in reading[key]} - {*origins}))
    misspelt = {
        example: str(unread)
        for unread in unread_expectations(scorers)
        if unread.meant and reading[unread.meant]
        for example in unread.examples
    }
    return replace(evaluation, cases=cases, misspelt=misspelt, revisions={one.id: one.revision for one in scorers.all})


def scored_again(
    scorers: Scorers, evaluation: Evaluation, runs: Sequence[Run], sessions: Sequence[Session]
) -> tuple[Evaluation, list[Run]]:
    """The same evaluation by today's checks. Judges are not asked again, so their verdicts keep their revision."""
    stored = {run.fingerprint: run for run in runs}
    again = score_runs(scorers, sessions, live=evaluation.live)
    for run in again:
        # Runs that came in a bundle were masked, and may have another fingerprint than the stored one.
        if old := stored.get(run.fingerprint):
            run.verdicts |= {one.id: old.verdicts[one.id] for one in scorers.judged}
    current = described(scorers, evaluation)
    current.revisions |= {one.id: evaluation.revisions.get(one.id, 1) for one in scorers.judged}
    if not evaluation.live:
        current.agents = named_agents({session.agent_version for session in sessions})
    return current, again


def named_agents(versions: set[str | None]) -> list[str]:
    """The agent versions that recorded runs name, with "" for those that name none."""
    return sorted({version or "" for version in versions})
