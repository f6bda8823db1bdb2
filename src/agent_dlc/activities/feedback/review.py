"""What a reviewer does with a finding.

Every action takes `seen`, the finding's `seen` as the reviewer was shown it, and raises `Conflict` if someone else has
acted on the finding since.
"""

from datetime import UTC, datetime, timedelta

import msgspec

from agent_dlc.activities.feedback.findings import DECISIONS, State, given, in_force, representative, resolve, state_of
from agent_dlc.errors import InputError
from agent_dlc.runtime.project import Project
from agent_dlc.store import Connection, findings, reviews
from agent_dlc.store.findings import Finding, reopened_reviews
from agent_dlc.store.reviews import Action, Review, promotions
from agent_dlc.store.sessions import Observed
from agent_dlc.store.versions import terms_of

_LONGEST_DEFERRAL = 365


class Conflict(InputError):
    """Someone acted on the finding after the reviewer last saw it. Nothing was recorded."""


class Reviewed(msgspec.Struct):
    standard: str
    finding: str
    state: str
    recorded: bool
    """False if the finding had this review already."""
    review: Review
    warnings: list[str]
    seen: int = 0
    """To pass to the next action."""


def confirm(project: Project, finding: str, by: str, expected: str = "", *, seen: int | None = None) -> Reviewed:
    """The agent failed a criterion. Feedback makes it a case. `expected` defaults to the criterion's words."""
    return _review(project, finding, "confirm", by, expected.strip(), seen)


def missing(project: Project, finding: str, by: str, says: str, *, seen: int | None = None) -> Reviewed:
    """The standard lacks a criterion. Feedback opens a ticket. `finding` may also be a production session's id."""
    return _review(project, finding, "missing", by, given(says, "--says needs the requirement, in your words"), seen)


def dismiss(project: Project, finding: str, by: str, why: str, *, seen: int | None = None) -> Reviewed:
    """The scorer was wrong. This withdraws earlier decisions. Show the reviewer `FindingDetail.dismissal` first."""
    return _review(project, finding, "dismiss", by, given(why, "--why needs the reason for the dismissal"), seen)


def fine(project: Project, finding: str, by: str, *, seen: int | None = None) -> Reviewed:
    """Nothing is wrong with a session that no criterion failed."""
    return _review(project, finding, "fine", by, "", seen)


def defer(project: Project, finding: str, by: str, days: int = 7, *, seen: int | None = None) -> Reviewed:
    """Takes an open finding out of the queue for a while."""
    if not 1 <= days <= _LONGEST_DEFERRAL:
        raise InputError(f"--days is from 1 to {_LONGEST_DEFERRAL}, not {days}")
    return _review(project, finding, "defer", by, "", seen, datetime.now(UTC) + timedelta(days))


def assign(project: Project, finding: str, by: str, to: str, *, seen: int | None = None) -> Reviewed:
    """An empty `to` leaves it with nobody."""
    return _review(project, finding, "assign", by, to.strip(), seen)


def note(project: Project, finding: str, by: str, text: str, *, seen: int | None = None) -> Reviewed:
    """`finding` may also be a production session's id, which opens a finding on it."""
    return _review(project, finding, "note", by, given(text, "--text needs the note"), seen)


def undo(project: Project, finding: str, by: str, *, seen: int | None = None) -> Reviewed:
    """Takes back this reviewer's last action on the finding."""
    return _review(project, finding, "undo", by, "", seen)


def _repeat_key(review: Review) -> str:
    """Equal for reviews that repeat each other. A finding can have several missing criteria, but one confirmation."""
    return " ".join(review.words.casefold().split()).rstrip(".") if review.action == "missing" else review.action


def _review(
    project: Project, name: str, action: Action, by: str, words: str, seen: int | None, until: datetime | None = None
) -> Reviewed:
    by = given(by, "--by needs the name of the reviewer")
    with project.workspace.read() as con:  # A mistyped id must not create a workspace.
        target = resolve(con, name)
    if isinstance(target, Observed) and action not in ("missing", "note"):
        raise InputError(f"{name!r} is a session, and {action} needs a finding; `dlc triage list` shows them")
    with project.workspace.write() as con:
        if isinstance(target, Observed):
            finding = findings.open_finding(con, terms_of(con, target.standard_version).name, target.session.session)
        else:
            finding = target
        history, reopened = reviews.reviews_of(con, finding.id), reopened_reviews(con)
        review = Review(finding.id, action, by, words, None, datetime.now(UTC), until=until)
        state = state_of(history, reopened)
        _check_unchanged(history, review, seen)
        _check_fits(finding, state, action)
        example = representative(con, finding) if action in DECISIONS else None
        review.session = example.session.session if example else None
        if action == "undo":
            last = _last_by(history, review)
            review.undoes, review.words = last.number, last.action
        earlier = _repeated(history, review, state)
        before = _in_files(con, finding)
        if not earlier:
            review.number = reviews.add_review(con, review)
            state = state_of([*history, review], reopened)
        warnings = [
            f"{finding.id} was promoted; to stop using it, delete {case} from {file}"
            for case, file in sorted(before - _in_files(con, finding))
        ]
    if action == "confirm" and not before and not (example and example.session.said_by("user")):
        warnings.append(f"{finding.id} cannot become a case until one of its sessions has the user's text")
    if review.undoes and review.words == "missing":
        warnings.append("a ticket that was already opened for it stays open")
    return Reviewed(finding.standard, finding.id, state.name, not earlier, earlier or review, warnings, state.seen)


def _check_unchanged(history: list[Review], review: Review, seen: int | None) -> None:
    for other in reversed(history):
        # An undo sent twice would take back two actions, so for an undo the reviewer's own actions also conflict.
        if seen is not None and other.number > seen and (other.by != review.by or review.action == "undo"):
            raise Conflict(f"{other.by} acted on {review.finding} ({other.action}) since you saw it; look at it again")


def _check_fits(finding: Finding, state: State, action: Action) -> None:
    if action == "confirm" and finding.criterion is None:
        raise InputError(f"no criterion failed in {finding.id}, so there is no failure to confirm; use missing or fine")
    if action == "fine" and finding.criterion:
        raise InputError(f"{finding.id} failed {finding.criterion}; if the scorer was wrong, dismiss it")
    if action == "defer" and state.name not in ("open", "deferred"):
        raise InputError(f"{finding.id} is not open ({state.name}), so there is nothing to defer")


def _last_by(history: list[Review], undo: Review) -> Review:
    for review in reversed(in_force(history)):
        if review.by == undo.by:
            return review
    raise InputError(f"{undo.by} has no action on {undo.finding} to undo")


def _in_files(con: Connection, finding: Finding) -> set[tuple[str, str]]:
    return {(one.id, one.file) for one in promotions(con, finding.standard) if one.stands}


def _repeated(history: list[Review], review: Review, state: State) -> Review | None:
    earlier = in_force(history)
    if review.action not in DECISIONS:
        same = [one for one in earlier if one.action == review.action][-1:]
        return next((one for one in same if _effect(one) == _effect(review)), None)
    if state.name in ("open", "deferred"):
        return None
    for one in reversed([one for one in earlier if one.action in DECISIONS]):
        if (one.action, _repeat_key(one)) == (review.action, _repeat_key(review)):
            return one
        # A dismissal withdraws what came before it, and is itself a repeat only if there is nothing to withdraw.
        if "dismiss" in (one.action, review.action):
            break
    return None


def _effect(review: Review) -> object:
    return review.words, review.until and review.until.date(), review.action == "note" and review.by
