"""Looking up a finding, its status, and its example session."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from agent_dlc.errors import InputError
from agent_dlc.files.documents import read_yaml
from agent_dlc.standard import Terms
from agent_dlc.standard.schema import Tier
from agent_dlc.store import Connection, findings, reviews
from agent_dlc.store.findings import Finding, reopened_by
from agent_dlc.store.reviews import Action, Member, Review
from agent_dlc.store.sessions import Observed, load_observed
from agent_dlc.store.versions import terms_of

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


def standing(history: Sequence[Review]) -> list[Review]:
    """The decisions that count, as in the store's `standing_reviews`."""
    kept: list[Review] = []
    for review in in_force(history):
        if review.action in DECISIONS:
            kept = [*(one for one in kept if not _overrules(review, one)), review]
    return kept


def _overrules(later: Review, earlier: Review) -> bool:
    if later.action != "dismiss":
        return (later.action, earlier.action) == ("fine", "missing")
    if later.alone:
        return (earlier.action, earlier.session) == ("confirm", later.session)
    return not (earlier.action == "dismiss" and earlier.alone)


def state_of(history: Sequence[Review], reopened: Collection[int], undecided: bool | None = None) -> State:
    """`reopened` has the numbers of the decisions after which a finding came back.

    `undecided` tells whether any session awaits a decision, where dismissals make that matter; see `finding_state`.
    """
    state = State(seen=history[-1].number if history else 0)
    last = _last_on_finding(history)
    if last:
        state.reopened = last.number in reopened
        if undecided is not None and (last.action == "dismiss" or state.reopened):
            state.reopened = undecided
        state.name = "open" if state.reopened else DECISIONS[last.action]
    elif undecided is False:
        state.name = "dismissed"
    for review in in_force(history):
        if review.action == "assign":
            state.assignee = review.words or None
        elif last and review.number < last.number:
            continue
        elif review.action == "note" and review.session:
            state.name, state.reopened, state.until = "open", last is not None, None
        elif review.action == "defer" and state.name in ("open", "deferred"):
            waits = review.until is not None and review.until > datetime.now(UTC)
            state.name, state.until = ("deferred", review.until) if waits else ("open", None)
    return state


def _last_on_finding(history: Sequence[Review]) -> Review | None:
    """The last decision that settles the finding. One confirmed session does; one dismissed session does not."""
    return next((one for one in reversed(standing(history)) if one.action == "confirm" or not one.alone), None)


def finding_state(
    con: Connection, finding: Finding, history: Sequence[Review], reopened: Collection[int], tier: Tier | None
) -> State:
    """A finding is open while it has undecided failures and no confirmation."""
    if not any(one.action == "dismiss" for one in standing(history)):
        return state_of(history, reopened)
    members, last = reviews.members_of(con, finding.id), _last_on_finding(history)
    states = _session_states(members, history, reopened, tier)
    undecided = (members[session] for session, state in states.items() if state == "open")
    return state_of(history, reopened, any(last is None or one.changed > last.at for one in undecided))


def session_states(con: Connection, finding: Finding) -> dict[str, str]:
    """Each session of the finding, in the order in which they joined: open, or the decision that covers it."""
    history = reviews.reviews_of(con, finding.id)
    tier = current_tier(con, finding) if any(one.action == "dismiss" for one in history) else None
    return _session_states(reviews.members_of(con, finding.id), history, findings.reopened_reviews(con), tier)


def _session_states(
    members: dict[str, Member], history: Sequence[Review], reopened: Collection[int], tier: Tier | None
) -> dict[str, str]:
    states = dict.fromkeys(members, "open")
    for review in standing(history):
        covered = []
        if review.action == "confirm":
            covered = [review.session] if review.session in members else []
        elif not review.alone:
            # Below the hard tier, later failures count as the same mistake of the scorer until the scorer changes.
            lasts = review.action == "dismiss" and tier != "hard" and review.number not in reopened
            covered = [session for session, member in members.items() if lasts or member.changed <= review.at]
        elif review.action == "dismiss" and review.session in members:
            covered = [review.session] if members[review.session].revision == review.revision else []
        states |= dict.fromkeys(covered, DECISIONS[review.action])
    return states


def current_tier(con: Connection, finding: Finding) -> Tier | None:
    """As the standard's folder has it. If that cannot be read, or lacks the criterion, as it was when observed."""
    if finding.criterion is None:
        return None
    with suppress(InputError):
        terms = read_yaml(finding.folder / "standard.yaml").parse(Terms)
        if terms.name == finding.standard and (criterion := terms.criterion(finding.criterion)):
            return criterion.tier
    criterion = terms_of(con, finding.standard_version).criterion(finding.criterion)
    return criterion.tier if criterion else None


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

    The session that reopened a finding comes before its others, and dismissed ones count only if all are dismissed.
    """
    first, last = (findings.some_members(con, finding.id, _TRIED, newest=newest) for newest in (False, True))
    candidates = [*reopened_by(con, finding.id), *first, *last]
    if any(one.action == "dismiss" for one in reviews.reviews_of(con, finding.id)):
        left = dict.fromkeys(session for session, state in session_states(con, finding).items() if state != "dismissed")
        candidates = [*(one for one in candidates if one in left), *list(left)[:_TRIED]] or candidates
    best = None
    for session in dict.fromkeys([*([preferred] if preferred else []), *candidates]):
        if observed := load_observed(con, finding.standard, session):
            spoke = bool(observed.session.said_by("user"))
            if spoke and (session == preferred or "text" not in observed.session.missing):
                return observed
            if best is None or (spoke and not best.session.said_by("user")):
                best = observed
    return best


def given(text: str, message: str) -> str:
    """The stripped text. If it is blank, raises an InputError with `message`."""
    if not text.strip():
        raise InputError(message)
    return text.strip()
