"""What a ticket says: the requirement that a standard lacks, the evidence, and a draft criterion."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from agent_dlc.activities.feedback.findings import representative
from agent_dlc.activities.feedback.suggest import backtest_of, best_rule, scorer_of
from agent_dlc.adapters.trackers import TicketMessage
from agent_dlc.checks.base import Verdict
from agent_dlc.errors import InputError
from agent_dlc.files.documents import to_yaml
from agent_dlc.privacy import Masker
from agent_dlc.render.blocks import Bullets, Heading, Report, Text, clipped, printable
from agent_dlc.render.session import places, session_report
from agent_dlc.runtime.hashing import content_hash
from agent_dlc.runtime.project import Project
from agent_dlc.standard import Standard, Terms
from agent_dlc.store.findings import load_finding, members
from agent_dlc.store.reviews import Review, active_reviews
from agent_dlc.traces import Session

_ADVICE = "# A starting point: make the check test the requirement, then choose the dimension and tier.\n"
_LONGEST_REQUIREMENT = 2000


class TicketEvidence(NamedTuple):
    """One finding's example, masked."""

    intent: str
    session: Session | None
    failed: dict[str, Verdict]
    masker: Masker
    """It knows the session's personal values, which a reviewer may quote."""

    @property
    def offending(self) -> set[int]:
        return {index for verdict in self.failed.values() for index in verdict.steps}


def ticket_id(standard: str, says: str) -> str:
    return "t-" + content_hash([standard, " ".join(says.casefold().split()).rstrip(".")])[:10]


def gaps(project: Project, standard: str) -> dict[str, list[Review]]:
    """By ticket, the reviews that report it, oldest first."""
    found: dict[str, list[Review]] = {}
    with project.workspace.read() as con:
        for review in active_reviews(con, standard):
            if review.action == "missing":
                found.setdefault(ticket_id(standard, review.words), []).append(review)
    return found


def evidence_of(project: Project, finding: str, preferred: str | None = None) -> TicketEvidence:
    with project.workspace.read() as con:
        found = load_finding(con, finding)
        if found is None:
            raise InputError(f"no finding {finding!r}; `dlc triage list` shows them")
        observed = representative(con, found, preferred)
    masker = project.masker()
    if observed is None:
        return TicketEvidence(found.intent, None, {}, masker)
    masker = masker.knowing(observed.session)
    failed = {name: masker.verdict(one) for name, one in observed.verdicts.items() if one.status == "fail"}
    if found.proposal and (verdict := scorer_of(found.proposal.check).verdict(observed.session, None)).status == "fail":
        failed["the proposed rule"] = masker.verdict(verdict)
    return TicketEvidence(found.intent, masker.session(observed.session), failed, masker)


class Draft(msgspec.Struct):
    """A proposed criterion, with personal data masked."""

    ticket: str
    says: str
    yaml: str
    """An item for `criteria:`, which cites the ticket."""
    backtest: str | None
    """How the check does on stored production. None if no rule on steps fits, and the check is judged."""


def draft_criterion(project: Project, standard: Standard, finding: str, says: str, session: str | None = None) -> Draft:
    """For a finding's id and a reviewer's words. It records no review and opens no ticket."""
    return draft_from(project, standard, [finding], says, evidence_of(project, finding, session))


def draft_from(
    project: Project, standard: Standard, findings: Sequence[str], says: str, evidence: TicketEvidence
) -> Draft:
    with project.workspace.read() as con:
        sessions = list(dict.fromkeys(session for finding in findings for session in members(con, finding)))
        proposals = [found.proposal for finding in findings if (found := load_finding(con, finding)) and found.proposal]
    ticket, masker = ticket_id(standard.name, says), evidence.masker
    proposal = next((one for one in proposals if ticket_id(standard.name, one.says) == ticket), None)
    check, backtest = None, None
    if proposal:
        check, backtest = proposal.check, backtest_of(project, standard.name, proposal.check)
    elif rule := best_rule(project, standard.name, sessions, says):
        check, backtest = rule.check, rule.backtest
    says = clipped(masker.text(says), _LONGEST_REQUIREMENT)
    criterion = {
        "id": _free_id(says, standard.terms),
        "says": says,
        "ticket": ticket,
        "dimension": proposal.dimension if proposal else "responsibility",
        "tier": "monitor",
        "check": masker.value(check) if check else {"judge": {"rubric": says, "over": "path"}},
    }
    return Draft(ticket, says, _ADVICE + to_yaml([criterion]), backtest.says if backtest else None)


def _free_id(says: str, terms: Terms) -> str:
    words = [word for word in re.findall(r"[^\W\d_]+", says.lower()) if word not in ("the", "a", "an", "agent")]
    name = "-".join(words[:5])[:60] or "new-criterion"
    while terms.criterion(name):
        name += "-new"
    return name


def gap_ticket(project: Project, standard: Standard, reviews: Sequence[Review]) -> TicketMessage:
    first = reviews[0]
    evidence = evidence_of(project, first.finding, first.session)
    draft = draft_from(project, standard, [review.finding for review in reviews], first.words, evidence)
    facts = [
        f"Standard: {standard.name}, owned by {standard.terms.owner}",
        *_origin(first, evidence),
        f"This closes when the approved standard has a criterion with ticket: {draft.ticket}",
    ]
    body: Report = [Heading("Requirement"), Text(draft.says), Bullets(facts), Heading("Evidence"), *_shown(evidence)]
    if draft.backtest:
        body += [Heading("Backtest of the draft"), Text(draft.backtest)]
    else:
        body += [Heading("The draft"), Text("No rule on steps fits this requirement, so the draft asks a model judge.")]
    return TicketMessage(draft.ticket, body, f"Missing criterion: {clipped(printable(draft.says), 100)}", draft.yaml)


def further_case(project: Project, comment: str, review: Review) -> TicketMessage:
    evidence = evidence_of(project, review.finding, review.session)
    return TicketMessage(comment, [Heading("A further case"), Bullets(_origin(review, evidence)), *_shown(evidence)])


def covered(comment: str, standard: Standard, criterion: str) -> TicketMessage:
    said = f"The approved standard {standard.name}, version {standard.version}, covers this with {criterion}."
    return TicketMessage(comment, [Text(said)])


def _origin(review: Review, evidence: TicketEvidence) -> list[str]:
    return [f"Reported by {review.by} on {review.at:%Y-%m-%d}", f"Finding {review.finding}, intent {evidence.intent}"]


def _shown(evidence: TicketEvidence) -> Report:
    session = evidence.session
    if session is None:
        return [Text("The session is no longer among those observed.")]
    reasons = [f"Failed {name}: {one.reason}{places(session, one.steps)}" for name, one in evidence.failed.items()]
    return [
        Text("E-mail addresses, phone and card numbers, credentials and configured values are replaced by stand-ins."),
        Bullets(reasons or ["No criterion failed on this session."]),
        *session_report(session, evidence.offending),
    ]
