"""Shared by the queue, finding and session pages: display text, the filter in the URL, and a review's receipt."""

from dataclasses import asdict, dataclass, replace
from typing import Annotated, NamedTuple
from urllib.parse import quote, urlencode

from fastapi import Depends

from agent_dlc.activities.feedback.findings import in_force
from agent_dlc.activities.feedback.queue import Queue, QueueEntry, history
from agent_dlc.store.findings import Kind
from agent_dlc.store.reviews import Action, Review
from agent_dlc.web.visit import Visitor

LEAD, NOBODY, ANY_STATE = "lead", "-", "all"
TIERS = {"hard": "Must never fail", "gate": "Needed for release", "monitor": "Watched", "lead": "Worth a look"}
STATES = {
    "open": "Open",
    "deferred": "Deferred",
    "confirmed": "Confirmed",
    "missing": "Missing criterion",
    "dismissed": "Scorer was wrong",
    "fine": "Fine",
}
_LEADS: dict[Kind, str] = {
    "reviewer": "A reviewer picked this session out.",
    "negative_feedback": "The user was not satisfied.",
    "exception": "The agent broke a rule that it nearly always follows.",
    "rejected_write": "A call that would have changed something was rejected.",
    "loop": "The agent repeated the same call.",
    "new_tool": "The agent used a tool that it had not used before.",
    "unknown_intent": "The standard does not know this kind of request.",
    "new_path": "The agent took a path that it had not taken before.",
    "spot_check": "A session that passed, drawn at random.",
}
_DID: dict[Action, str] = {
    "confirm": "confirmed the failure",
    "missing": "reported a missing criterion",
    "dismiss": "said that the scorer is wrong",
    "fine": "found nothing wrong",
    "note": "added a note",
    "undo": "took back an action",
}
FOLLOWS: dict[Action, str] = {
    "confirm": "Feedback will make it a regression case.",
    "missing": "Feedback will open its ticket.",
    "dismiss": "Feedback will keep the session to test the scorer.",
}


def title(entry: QueueEntry) -> str:
    if entry.proposal:
        return f"Proposed rule: {entry.proposal.says}"
    return entry.says or entry.criterion or _LEADS[entry.kind]


def did(review: Review) -> str:
    if review.action == "defer":
        return f"deferred it until {review.until:%Y-%m-%d}"
    if review.action == "assign":
        return f"assigned it to {review.words or 'nobody'}"
    if review.action == "dismiss" and not review.alone:
        return f"{_DID[review.action]} in all of the finding's sessions"
    return _DID[review.action] + (f" in {review.session}" if review.alone else "")


def said(review: Review) -> str:
    """The reviewer's own words, if the action has any."""
    return "" if review.action in ("assign", "undo") else review.words


def session_path(session: str) -> str:
    return f"/sessions/{quote(session, safe='')}"


def choices(entries: list[QueueEntry], field: str) -> dict[str, str]:
    values = (getattr(entry, field) for entry in entries)
    found = {one for value in values for one in (value if isinstance(value, list) else [value])}
    return {value: value for value in sorted(found - {None})}


@dataclass(frozen=True)
class Filter:
    """Which findings a reviewer asked for. It is kept in the URL, so it carries over from one finding to the next."""

    q: str = ""
    tier: str = ""
    criterion: str = ""
    intent: str = ""
    assignee: str = ""
    state: str = ""
    """By default, the open ones."""
    standard: str = ""
    tool: str = ""

    def of(self, queue: Queue) -> list[QueueEntry]:
        return [entry for entry in (*queue.findings, *queue.leads) if self._matches(entry)]

    def after(self, queue: Queue, finding: str, step: int = 1) -> QueueEntry | None:
        """The next in the queue, or with a `step` of -1 the one before. The last leads back to the first."""
        entries = self.of(queue)[::step]
        at = next((index for index, entry in enumerate(entries) if entry.id == finding), None)
        return next(iter(entries if at is None else entries[at + 1 :] + entries[:at]), None)

    def within(self, visit: Visitor, standard: str) -> "Filter":
        """Links name their standard if there are several, so that two tabs do not get mixed up."""
        return replace(self, standard=standard if len(visit.standards) > 1 else "")

    def url(self, path: str, **more: object) -> str:
        query = urlencode({name: value for name, value in (asdict(self) | more).items() if value})
        return f"{path}?{query}" if query else path

    @property
    def narrowed(self) -> bool:
        return self != Filter(standard=self.standard)

    def _matches(self, entry: QueueEntry) -> bool:
        named = (entry.id, title(entry), entry.criterion, entry.cause, *entry.intents, *entry.tools, entry.assignee)
        text = " ".join(filter(None, named)).casefold()
        return (
            (self.state or "open") in (ANY_STATE, entry.state)
            and self.tier in ("", entry.tier or LEAD)
            and self.criterion in ("", entry.criterion)
            and self.intent in ("", *entry.intents)
            and self.tool in ("", *entry.tools)
            and self.assignee in ("", entry.assignee or NOBODY)
            and all(word in text for word in self.q.casefold().split())
        )


Filtered = Annotated[Filter, Depends(Filter)]


class Receipt(NamedTuple):
    """Confirms what a reviewer just did. The URL only names the review; the text comes from the store."""

    review: Review
    can_undo: bool


def receipt(visit: Visitor, done: str) -> Receipt | None:
    """`done` is FINDING.NUMBER. Another reviewer who is sent the link sees nothing of it."""
    finding, _, number = done.partition(".")
    reviews = history(visit.project, finding) if finding else []
    review = next((one for one in reviews if str(one.number) == number and one.by == visit.who), None)
    if review is None or any(one.undoes == review.number for one in reviews):
        return None
    return Receipt(review, review == undoable(reviews, visit.who))


def undoable(reviews: list[Review], who: str) -> Review | None:
    return next((one for one in reversed(in_force(reviews)) if one.by == who), None)
