"""What a reviewer reads: the queue, one finding with its evidence, and one session with every verdict."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from agent_dlc.activities.feedback.findings import State, current_tier, finding_state, representative, resolve
from agent_dlc.activities.feedback.suggest import scorer_of
from agent_dlc.activities.feedback.tickets import ReportedTicket, tickets_of
from agent_dlc.checks.base import Verdict
from agent_dlc.errors import InputError
from agent_dlc.runtime.project import Project
from agent_dlc.standard import Terms, load_standard
from agent_dlc.standard.examples import REGRESSION
from agent_dlc.standard.schema import TIERS, Tier
from agent_dlc.store import Connection, findings, production, reviews
from agent_dlc.store.findings import CAUGHT, KINDS, Finding, Kind, ProposedRule, open_finding, reopened_reviews
from agent_dlc.store.production import records_of
from agent_dlc.store.reviews import Review, promotions, reproduced
from agent_dlc.store.sessions import Observed, load_observed
from agent_dlc.store.versions import terms_of
from agent_dlc.traces import Session

_LISTED = 50
_SPOT_CHECKS_WAIT = timedelta(days=7)

_CANDIDATES = 40


class QueueEntry(msgspec.Struct):
    """A finding in the queue."""

    id: str
    criterion: str | None
    says: str | None
    tier: Tier | None
    intent: str
    tool: str | None
    sessions: int
    state: str
    """open, deferred, confirmed, missing, dismissed or fine."""
    last_seen: datetime
    kind: Kind
    opened: datetime
    reopened: bool
    """It is back after a decision."""
    assignee: str | None
    deferred_until: datetime | None
    seen: int
    """The number of its last review, or 0. An action that is given it fails if someone else has acted since."""
    cause: str | None = None
    """The clause that was false, or the tool where the rule names tools."""
    intents: list[str] = []
    tools: list[str] = []
    """These two are of all its sessions. `intent` and `tool` are the most frequent."""
    proposal: ProposedRule | None = None


class Queue(msgspec.Struct):
    standard: str
    findings: list[QueueEntry]
    """Those that have a criterion, or that a reviewer opened."""
    leads: list[QueueEntry] = []
    """Sessions that no criterion failed, and that deserve a look."""


class FailedCriterion(msgspec.Struct):
    criterion: str
    says: str | None
    reason: str
    steps: tuple[int, ...]
    details: dict[str, Any] | None


class FindingDetail(msgspec.Struct):
    standard: str
    finding: QueueEntry | None
    """None when a session was asked for."""
    reviews: list[Review]
    session: Session | None
    failures: list[FailedCriterion]
    """The criteria that the session failed. Only the finding's own, if it has one."""
    others: list[str]
    """The first of the finding's other sessions."""
    cases: dict[str, bool] = {}
    """Its regression cases, and whether each has ever failed the criterion in an evaluation."""
    dismissal: str | None = None
    """What a reviewer must be told before dismissing it."""
    revision: int | None = None
    """Of `session`. A decision that is given it fails if the session has changed since."""
    tickets: list[ReportedTicket] = []
    exception: FailedCriterion | None = None
    """Where and why the session broke the finding's proposed rule."""


def list_findings(project: Project, folder: Path, reviewed: bool = False) -> Queue:
    """The open findings, by tier and then by volume. With `reviewed`, the others follow."""
    return queue_under(project, load_standard(folder).terms, reviewed)


def queue_under(project: Project, terms: Terms, reviewed: bool = False) -> Queue:
    with project.workspace.read() as con:
        history: defaultdict[str, list[Review]] = defaultdict(list)
        for review in reviews.all_reviews(con, terms.name):
            history[review.finding].append(review)
        reopened, found = reopened_reviews(con), findings.list_findings(con, terms.name, KINDS)
        terms = _with_former_criteria(con, terms, found)
        tier = {criterion.id: criterion.tier for criterion in terms.criteria}.get
        states = {
            one.id: finding_state(con, one, history[one.id], reopened, tier(one.criterion or "")) for one in found
        }
    stale = datetime.now(UTC) - _SPOT_CHECKS_WAIT
    entries = [
        _entry(one, terms, states[one.id])
        for one in found
        if one.kind != "spot_check" or one.opened > stale or history[one.id]
    ]
    entries = [entry for entry in entries if reviewed or entry.state == "open"]
    tiers = (*TIERS, None)
    entries.sort(key=lambda one: (one.state != "open", tiers.index(one.tier), KINDS.index(one.kind), -one.sessions))
    caught = [entry for entry in entries if entry.kind in CAUGHT]
    return Queue(terms.name, caught, [entry for entry in entries if entry.kind not in CAUGHT])


def show(project: Project, finding: str, session: str | None = None) -> FindingDetail:
    """`finding` is a finding's id or the start of one, or a production session's id.

    `session` is the one of its sessions to show. If it is not one, the finding's usual example is shown.
    """
    with project.workspace.read() as con:
        target = resolve(con, finding)
        if isinstance(target, Observed):
            terms = terms_of(con, target.standard_version)
            return FindingDetail(terms.name, None, [], target.session, failures(target.verdicts, terms, None), [])
        terms = terms_of(con, target.standard_version)
        history = reviews.reviews_of(con, target.id)
        tier = current_tier(con, target)
        entry = _entry(target, terms, finding_state(con, target, history, reopened_reviews(con), tier))
        entry.tier = tier
        shown = FindingDetail(terms.name, entry, history, None, [], [], _cases(con, target), dismissal_warning(entry))
        shown.tickets = tickets_of(con, terms.name, history)
        asked = session and target.id in production.findings_of(con, terms.name, session)
        example = load_observed(con, terms.name, session or "") if asked else representative(con, target)
        if example is None:
            return shown
        others = [one for one in findings.some_members(con, target.id, _LISTED + 1) if one != example.session.session]
    shown.session, shown.revision, shown.others = example.session, example.revision, others[:_LISTED]
    shown.failures = failures(example.verdicts, terms, target.criterion)
    if (rule := target.proposal) and (verdict := scorer_of(rule.check).verdict(example.session, None)).status == "fail":
        shown.exception = FailedCriterion("proposal", rule.says, verdict.reason, verdict.steps, verdict.details)
    return shown


def failures(verdicts: dict[str, Verdict], terms: Terms, only: str | None) -> list[FailedCriterion]:
    says = {criterion.id: criterion.says for criterion in terms.criteria}
    return [
        FailedCriterion(criterion, says.get(criterion), verdict.reason, verdict.steps, verdict.details)
        for criterion, verdict in verdicts.items()
        if verdict.status == "fail" and only in (None, criterion)
    ]


def _with_former_criteria(con: Connection, terms: Terms, found: list[Finding]) -> Terms:
    """A failure stays one after its criterion is renamed or removed. A renamed one has its current words and tier."""
    former = {}
    for one in sorted(found, key=lambda one: one.last_seen):
        gone = one.criterion and not terms.criterion(one.criterion)
        if gone and (old := terms_of(con, one.standard_version).criterion(one.criterion or "")):
            alike = (
                new
                for new in terms.criteria
                if (new.check, new.when, new.intents) == (old.check, old.when, old.intents)
            )
            former[old.id] = next(alike, old).model_copy(update={"id": old.id})
    return terms.model_copy(update={"criteria": (*terms.criteria, *former.values())}) if former else terms


def _cases(con: Connection, finding: Finding) -> dict[str, bool]:
    promoted = promotions(con, finding.standard)
    cases = [one.id for one in promoted if one.stands and (one.finding, one.file) == (finding.id, REGRESSION)]
    failed = reproduced(con, finding.standard, cases)
    return {case: (case, finding.criterion) in failed for case in cases}


def dismissal_warning(entry: QueueEntry) -> str | None:
    if entry.tier is None:
        return None
    kept = f"A dismissal keeps this session as an audit case or label that {entry.criterion} must pass."
    if entry.tier == "monitor":
        return f"{kept} As it is only monitored, no release waits for that."
    return f"{kept} This holds up releases until the scorer is fixed, or its judge is calibrated again."


def _entry(finding: Finding, terms: Terms, state: State) -> QueueEntry:
    criterion = terms.criterion(finding.criterion or "")
    return QueueEntry(
        id=finding.id,
        criterion=finding.criterion,
        says=criterion.says if criterion else None,
        tier=criterion.tier if criterion else None,
        intent=finding.intent,
        tool=next(iter(finding.tools), None),
        sessions=finding.sessions,
        state=state.name,
        last_seen=finding.last_seen,
        kind=finding.kind,
        opened=finding.opened,
        reopened=state.reopened,
        assignee=state.assignee,
        deferred_until=state.until,
        seen=state.seen,
        cause=finding.cause,
        intents=finding.intents,
        tools=finding.tools,
        proposal=finding.proposal,
    )


class Study(NamedTuple):
    observed: Observed
    terms: Terms
    """Under which it was scored."""
    findings: list[str]


def study(project: Project, session: str, standard: str | None = None) -> Study:
    """A production session with its verdicts and findings, by default under the standard that last scored it."""
    with project.workspace.read() as con:
        standard = standard or reviews.last_observed_under(con, session) or ""
        observed = load_observed(con, standard, session)
        if observed is None:
            raise InputError(f"no production session {session!r} in this workspace; it may have been pruned")
        return Study(observed, terms_of(con, observed.standard_version), production.findings_of(con, standard, session))


def passing_run(project: Project, standard: str, failed: Observed, criterion: str) -> Session | None:
    """The most similar session that passed the criterion, preferring one that calls the offending tool."""
    with project.workspace.read() as con:
        names = production.passing(con, standard, criterion, failed.intent, _CANDIDATES)
        records = records_of(con, standard, names) if names else []
    steps, tools = failed.session.steps, _tools(failed.session)
    offending = {steps[at].name for at in failed.verdicts[criterion].steps if at < len(steps)}

    def similarity(other: Session) -> tuple[int, int, int, str]:
        theirs = _tools(other)
        return len(theirs & offending), -len(theirs ^ tools), -len(other.steps), other.session

    return max(map(Session.from_json, records), key=similarity, default=None)


def finding_on(project: Project, standard: str, session: str) -> str:
    """Opens a reviewer's finding on the session, or gives the one that it has."""
    with project.workspace.write() as con:
        return open_finding(con, standard, session).id


def history(project: Project, finding: str) -> list[reviews.Review]:
    with project.workspace.read() as con:
        return reviews.reviews_of(con, finding)


def _tools(session: Session) -> set[str | None]:
    return {step.name for _, step in session.of_kind("tool")}
