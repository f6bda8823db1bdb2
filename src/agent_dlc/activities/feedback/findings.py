"""Looking up a finding, its status, and its example session."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from agent_dlc.errors import InputError
from agent_dlc.store import Connection, findings, reviews
from agent_dlc.store.findings import Finding, reopened_by
from agent_dlc.store.reviews import Action, Review
from agent_dlc.store.sessions import Observed, load_observed

DECISIONS: dict[Action, str] = {"confirm": "confirmed", "missing": "missing", "dismiss": "dismissed", "fine": "fine"}

_TRIED = 10


@dataclass
class State:
    name: str = "open"
    reopened: bool = False
    assignee: str | None = None
    until: datetime | None = None
    seen: int = 0


def in_force(history: Sequence[Review]) -> list[Review]:
    """The reviews that have not been undone."""
    undone = {review.undoes for review in history}
    return [review for review in history if review.action != "undo" and review.number not in undone]


def state_of(history: Sequence[Review], reopened: Collection[int]) -> State:
    """`reopened` has the numbers of the decisions after which a finding came back."""
    state = State(seen=history[-1].number if history else 0)
    for review in in_force(history):
        if review.action in DECISIONS:
            state.reopened, state.until = review.number in reopened, None
            state.name = "open" if state.reopened else DECISIONS[review.action]
        elif review.action == "defer":
            waits = review.until is not None and review.until > datetime.now(UTC)
            state.name, state.until = ("deferred", review.until) if waits else ("open", None)
        elif review.action == "assign":
            state.assignee = review.words or None
    return state


def resolve(con: Connection, name: str) -> Finding | Observed:
    name = given(name, "give the id of a finding")
    if finding := findings.load_finding(con, name):
        return finding
    standard = reviews.last_observed_under(con, name)
    if standard and (observed := load_observed(con, standard, name)):
        return observed
    matches = reviews.findings_starting(con, name.lower())
    if len(matches) > 1:
        raise InputError(f"{name!r} starts the ids of {len(matches)} findings, such as {matches[0]} and {matches[1]}")
    if matches and (finding := findings.load_finding(con, matches[0])):
        return finding
    raise InputError(f"no finding or production session {name!r} in this workspace; `dlc triage list` shows findings")


def representative(con: Connection, finding: Finding, preferred: str | None = None) -> Observed | None:
    """The first of its sessions that can be replayed whole; else the first with any user text; else the first.

    The session that reopened a finding comes before its others.
    """
    first, last = (findings.some_members(con, finding.id, _TRIED, newest=newest) for newest in (False, True))
    best = None
    for session in dict.fromkeys([*([preferred] if preferred else []), *reopened_by(con, finding.id), *first, *last]):
        if observed := load_observed(con, finding.standard, session):
            spoke = bool(observed.session.said_by("user"))
            if spoke and "text" not in observed.session.missing:
                return observed
            if best is None or (spoke and not best.session.said_by("user")):
                best = observed
    return best


def given(text: str, message: str) -> str:
    """The stripped text. If it is blank, raises an InputError with `message`."""
    if not text.strip():
        raise InputError(message)
    return text.strip()
