"""What a reviewer does with a finding.

Every action takes `seen`, the finding's `seen` as the reviewer was shown it, and raises `Conflict` if someone else has
acted on the finding since. A decision with `session` is about that session alone, and with `revision` it raises
`Changed` if the session is no longer as it was shown. Without `session`, its example is the one that `show` gives.
"""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import msgspec

from agent_dlc.activities.feedback.findings import (
    DECISIONS,
    State,
    current_tier,
    finding_state,
    given,
    in_force,
    representative,
    resolve,
    session_states,
    standing,
)
from agent_dlc.activities.feedback.promotion import remove_withdrawn
from agent_dlc.errors import InputError
from agent_dlc.render.blocks import counted
from agent_dlc.runtime.project import Project
from agent_dlc.store import Connection, findings, reviews
from agent_dlc.store.findings import Finding, reopened_reviews
from agent_dlc.store.reviews import Action, Review
from agent_dlc.store.sessions import Observed, load_observed
from agent_dlc.store.versions import terms_of

_NEEDS_WORDS = {
    "missing": "--says needs the requirement, in your words",
    "dismiss": "--why needs the reason for the dismissal",
    "note": "--text needs the note",
}
_LONGEST_DEFERRAL = 365


class Conflict(InputError):
    """Someone acted on the finding after the reviewer last saw it. Nothing was recorded."""


class Changed(Conflict):
    """The finding's sessions are not as the reviewer saw them. Nothing was recorded."""


class Shown(NamedTuple):
    """What the reviewer had before them. What is None is not checked."""

    finding: str
    seen: int | None = None
    session: str | None = None
    revision: int | None = None
    sessions: int | None = None
    """How many the finding had. With it, a dismissal covers them all, and `session` is only its example."""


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
    covers: int = 0
    """How many sessions the decision is about."""


def confirm(
    project: Project,
    finding: str,
    by: str,
    expected: str = "",
    *,
    seen: int | None = None,
    session: str | None = None,
    revision: int | None = None,
) -> Reviewed:
    """The agent failed a criterion. Feedback makes it a case. `expected` defaults to the criterion's words."""
    return act(project, "confirm", [Shown(finding, seen, session, revision)], by, expected)[0]


def missing(
    project: Project,
    finding: str,
    by: str,
    says: str,
    *,
    seen: int | None = None,
    session: str | None = None,
    revision: int | None = None,
) -> Reviewed:
    """The standard lacks a criterion. Feedback opens a ticket. `finding` may also be a production session's id."""
    return act(project, "missing", [Shown(finding, seen, session, revision)], by, says)[0]


def dismiss(
    project: Project,
    finding: str,
    by: str,
    why: str,
    *,
    seen: int | None = None,
    session: str | None = None,
    revision: int | None = None,
) -> Reviewed:
    """The scorer was wrong about `session`, or without it about all. Show `FindingDetail.dismissal` first."""
    return act(project, "dismiss", [Shown(finding, seen, session, revision)], by, why)[0]


def fine(project: Project, finding: str, by: str, *, seen: int | None = None) -> Reviewed:
    """Nothing is wrong with a session that no criterion failed. This withdraws reports of a missing criterion."""
    return act(project, "fine", [Shown(finding, seen)], by)[0]


def defer(project: Project, finding: str, by: str, days: int = 7, *, seen: int | None = None) -> Reviewed:
    """Takes an open finding out of the queue for a while."""
    return act(project, "defer", [Shown(finding, seen)], by, days=days)[0]


def assign(project: Project, finding: str, by: str, to: str, *, seen: int | None = None) -> Reviewed:
    """An empty `to` leaves it with nobody."""
    return act(project, "assign", [Shown(finding, seen)], by, to)[0]


def note(project: Project, finding: str, by: str, text: str, *, seen: int | None = None) -> Reviewed:
    """`finding` may also be a production session's id, which puts that session in the queue."""
    return act(project, "note", [Shown(finding, seen)], by, text)[0]


def undo(project: Project, finding: str, by: str, *, seen: int | None = None) -> Reviewed:
    """Takes back this reviewer's last action on the finding, and the case or label that it led to."""
    return act(project, "undo", [Shown(finding, seen)], by)[0]


def act(
    project: Project, action: Action, shown: Sequence[Shown], by: str, words: str = "", days: int = 7
) -> list[Reviewed]:
    """One action on each of these findings. If it does not fit one of them, nothing is recorded."""
    words = given(words, _NEEDS_WORDS[action]) if action in _NEEDS_WORDS else words.strip()
    words = "" if action in ("fine", "defer", "undo") else words
    by = given(by, "--by needs the name of the reviewer")
    if action == "defer" and not 1 <= days <= _LONGEST_DEFERRAL:
        raise InputError(f"--days is from 1 to {_LONGEST_DEFERRAL}, not {days}")
    with project.workspace.read() as con:  # A mistyped id must not create a workspace.
        for one in shown:
            if isinstance(resolve(con, one.finding), Observed) and action not in ("missing", "note"):
                said = f"{one.finding!r} is a session, and {action} needs a finding"
                raise InputError(f"{said}; `dlc triage list` shows them")
    with project.workspace.write() as con:
        now = datetime.now(UTC)
        review = Review("", action, by, words, None, now, until=now + timedelta(days) if action == "defer" else None)
        done = [_record(con, one, review) for one in shown]
    if action in ("confirm", "dismiss", "undo"):
        # A second transaction, so that no line leaves a file for a review that was not recorded.
        with project.workspace.write() as con:
            for reviewed in {one.standard: one for one in done}.values():
                reviewed.warnings += _update_files(project, con, reviewed.finding)
    return done


def _update_files(project: Project, con: Connection, name: str) -> list[str]:
    finding = findings.load_finding(con, name)
    homes = (project.root.resolve(), project.workspace.folder.resolve().parent)
    # A copied workspace still names the original's folder. Feedback is told the folder, and catches up.
    if finding is None or not any(map(finding.folder.is_relative_to, homes)):
        return []
    return remove_withdrawn(con, finding.standard, finding.folder, project.workspace.folder)


def _record(con: Connection, shown: Shown, blank: Review) -> Reviewed:
    finding, action = resolve(con, shown.finding), blank.action
    if isinstance(finding, Observed):
        shown = shown._replace(session=shown.session or finding.session.session)
        finding = findings.open_finding(con, terms_of(con, finding.standard_version).name, finding.session.session)
    review = msgspec.structs.replace(blank, finding=finding.id)
    history, reopened, tier = reviews.reviews_of(con, finding.id), reopened_reviews(con), current_tier(con, finding)
    state = finding_state(con, finding, history, reopened, tier)
    _check_unchanged(history, review, shown.seen)
    _check_fits(finding, state, action)
    example = _example(con, finding, shown) if action in DECISIONS else None
    if example:
        review.session, review.revision = example.session.session, example.revision
    if action in DECISIONS and finding.criterion:
        whole = shown.session is None or (action == "dismiss" and shown.sessions is not None)
        review.alone = action == "missing" or not whole
    elif action == "note" and finding.kind == "reviewer":
        review.session = shown.session
    elif action == "undo":
        last = _last_by(history, review)
        review.undoes, review.words = last.number, last.action
    earlier = _repeated(con, finding, history, review, state)
    warnings = []
    if not earlier:
        review.number = reviews.add_review(con, review)
        state = finding_state(con, finding, [*history, review], reopened, tier)
        left = standing([*history, review])
        if any(one.action == "missing" and one not in left for one in standing(history)):
            warnings.append("a ticket that was already opened for it stays open")
    covers = finding.sessions if action in ("dismiss", "fine") and not review.alone else int(example is not None)
    if action == "dismiss" and covers > 1 and shown.sessions is None and not earlier:
        warnings.append(f"this dismissed all {covers} sessions of {finding.id}; --session ID dismisses one alone")
    if action == "confirm" and not earlier and not (example and example.session.said_by("user")):
        which = "this session" if review.alone else "one of its sessions"
        warnings.append(f"{finding.id} cannot become a case until {which} has the user's text")
    recorded = earlier or review
    return Reviewed(finding.standard, finding.id, state.name, not earlier, recorded, warnings, state.seen, covers)


def _example(con: Connection, finding: Finding, shown: Shown) -> Observed | None:
    if shown.sessions not in (None, finding.sessions):
        raise Changed(
            f"{finding.id} has {counted(finding.sessions, 'session')}, and had {shown.sessions} when you saw it"
        )
    if shown.session is None:
        example = representative(con, finding)
    elif shown.session in findings.members(con, finding.id):
        example = load_observed(con, finding.standard, shown.session)
    else:
        raise Changed(f"the session {shown.session!r} is not in {finding.id}; it may have been scored again, or pruned")
    if example and shown.revision not in (None, example.revision):
        raise Changed(f"the session {example.session.session!r} has changed since you saw it; look at it again")
    return example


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


def _repeated(con: Connection, finding: Finding, history: list[Review], review: Review, state: State) -> Review | None:
    """The review in force that already says the same."""
    is_open, decided = state.name in ("open", "deferred"), standing(history)
    same = [one for one in decided if one.action == review.action]
    if review.action not in DECISIONS:
        queues = review.session and not is_open
        same = [one for one in in_force(history) if one.action == review.action and not queues][-1:]
        same = [one for one in same if _effect(one) == _effect(review)]
    elif review.action == "missing":
        same = [one for one in same if _gap(one) == _gap(review) and (review.alone or not is_open)]
    elif review.alone:
        holds = session_states(con, finding).get(review.session or "") == DECISIONS[review.action]
        same = [one for one in same if holds and (one.session, one.revision) == (review.session, review.revision)]
        same = [] if review.action == "confirm" and is_open else same
    elif is_open or (review.action != "confirm" and state.name != DECISIONS[review.action]):
        return None
    if review.action == "confirm" and review.words:
        # Another reviewer's expectation is not a repeat.
        same = [one for one in same if one.by == review.by or one.words == review.words]
    return same[-1] if same else None


def _gap(review: Review) -> str:
    return " ".join(review.words.casefold().split()).rstrip(".")


def _effect(review: Review) -> object:
    return review.words, review.until and review.until.date(), review.action == "note" and review.by
