"""A production session's verdicts, and the findings and alerts that they feed."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from agent_dlc.activities.observe.results import joined
from agent_dlc.checks import Scorers
from agent_dlc.checks.base import Verdict
from agent_dlc.checks.intents import intent_of
from agent_dlc.runtime.hashing import content_hash
from agent_dlc.runtime.workers import WorkerContext
from agent_dlc.store.alerts import Trigger
from agent_dlc.store.findings import Cause
from agent_dlc.store.sessions import Observed, Revision
from agent_dlc.traces import Session

NOT_SAMPLED = Verdict("na", "not in the sample for model judges")
UNSETTLED = Verdict("na", "the session has not settled")


def basis_of(scorers: Scorers, *, data: bool = True) -> str:
    """All in a standard that bears on a verdict or an alert. New wording or thresholds score nothing again."""
    intents = [(name, one.match and one.match.written()) for name, one in scorers.standard.terms.intents.items()]
    criteria = {
        scorer.id: (
            scorer.version if data else scorer.version_without_data,
            scorer.axis,
            scorer.applies,
            scorer.criterion.intents,
            scorer.criterion.tier,
        )
        for scorer in scorers.all
    }
    code = sorted(scorers.standard.match_code.items())
    return content_hash([intents, criteria, *sorted(scorers.judges.items()), *code])


def score(scorers: Scorers, revision: Revision) -> Observed:
    """By the deterministic checks. Judges come once the sample is drawn."""
    standard, session = scorers.standard, revision.session
    intent = intent_of(standard.terms, session)
    verdicts = {
        scorer.id: scorer.score(session, None, intent, "observe") if scorer.check.deterministic else NOT_SAMPLED
        for scorer in scorers.all
    }
    return Observed(session, revision.number, intent, standard.version, verdicts)


def score_ahead(context: WorkerContext, sessions: Iterable[Session]) -> dict[str, Observed]:
    """In a worker, which knows nothing of the store: each as if it were new and had no late outcome."""
    revisions = (Revision(joined(session, (), context.config.prices), 0, "") for session in sessions)
    return {one.session.session: score(context.scorers, one) for one in revisions}


def score_unsettled(scorers: Scorers, revision: Revision) -> Observed:
    """Only the failures that no other span could undo."""
    standard = scorers.standard
    intent = intent_of(standard.terms, revision.session)
    # Checks fail only on what was recorded, so they are told that more may come.
    partial = replace(revision.session, missing=list({*revision.session.missing, "tools", "text"}))
    verdicts = dict.fromkeys((scorer.id for scorer in scorers.all), UNSETTLED)
    for scorer in scorers.all:
        if scorer.check.fails_early:
            verdict = scorer.score(partial, None, intent, "observe")
            if verdict.status == "fail" and verdict.steps:
                verdicts[scorer.id] = verdict
    return Observed(revision.session, revision.number, intent, standard.version, verdicts, settled=False)


def offends(observed: Observed) -> bool:
    return any(verdict.status == "fail" for verdict in observed.verdicts.values())


def ends_badly(scorers: Scorers, session: Session) -> bool:
    """Whether its last step offends against a criterion."""
    verdicts = score(scorers, Revision(session, 0, "")).verdicts
    return any(one.status == "fail" and len(session.steps) - 1 in one.steps for one in verdicts.values())


def failures(scored: Iterable[Observed]) -> Iterator[tuple[Cause, str]]:
    """Each failure with its session. Its cause and tool are of the first offence, so it is in one finding only."""
    for one in scored:
        for criterion, verdict in one.verdicts.items():
            if verdict.status == "fail":
                offending = (one.session.steps[index] for index in verdict.steps)
                tool = next((step.name for step in offending if step.kind == "tool"), None)
                yield Cause(criterion, one.intent, tool, named=verdict.cause), one.session.session


def triggers(scorers: Scorers, scored: Iterable[Observed]) -> Iterator[Trigger]:
    hard = [scorer.id for scorer in scorers.all if scorer.criterion.tier == "hard"]
    for one in scored:
        for criterion in hard:
            verdict = one.verdicts[criterion]
            if verdict.status == "fail":
                yield Trigger("hard", criterion, one.intent, one.session.session, len(verdict.steps))
            elif verdict.status == "error":
                yield Trigger("error", criterion, one.intent, one.session.session, 0)
