"""Bringing the tracker up to date with the reviews and the standard."""

import fcntl
import time
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property, partial
from pathlib import Path

import msgspec

from agent_dlc.activities.project import Project
from agent_dlc.activities.tickets import content
from agent_dlc.activities.tickets.gaps import gaps
from agent_dlc.activities.tickets.outbox import Outbox
from agent_dlc.errors import InputError
from agent_dlc.standard import Standard, load_standard
from agent_dlc.standard.approval import awaited_approvers
from agent_dlc.store.reviews import Review
from agent_dlc.trackers import TrackerError, tracker_for

_WAITS, _LONGEST_WAIT = 3, 60
_CLOCK_SKEW = timedelta(days=1)


class Tickets(msgspec.Struct):
    """What one call did. Tickets are named by where they are, and pending ones by their id."""

    opened: list[str] = []
    commented: list[str] = []
    closed: list[str] = []
    pending: list[str] = []
    warnings: list[str] = []


def sync_tickets(project: Project, folder: Path) -> Tickets:
    """Call it with the store closed. A tracker's failure is not raised: it shows in `pending` and `warnings`."""
    standard = load_standard(folder)
    tracker = tracker_for(project.config.tracker, project.workspace.folder / "tickets")
    # Not the store's lock, which must stay free while a tracker is slow.
    with (project.workspace.create() / "tickets.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return _Sync(project, standard, Outbox(project.workspace, tracker, standard.name)).run()


@dataclass
class _Sync:
    project: Project
    standard: Standard
    outbox: Outbox
    result: Tickets = field(default_factory=Tickets)
    down: bool = False

    def run(self) -> Tickets:
        # A ticket outlives a review that was withdrawn, and can still be closed.
        known: dict[str, list[Review]] = {post.ticket: [] for post in self.outbox.posts.values()}
        for ticket, reviews in (known | gaps(self.project, self.standard.name)).items():
            try:
                self._patiently(ticket, reviews)
            except (TrackerError, InputError) as error:
                self.result.pending.append(ticket)
                if not self.down:
                    self.result.warnings.append(f"ticket {ticket} is pending: {error}")
                    self.down = isinstance(error, TrackerError) and not error.isolated
        return self.result

    def _patiently(self, ticket: str, reviews: list[Review]) -> None:
        for _ in range(_WAITS):
            try:
                return self._settle(ticket, reviews)
            except TrackerError as error:
                if error.wait is None or error.wait > _LONGEST_WAIT:
                    raise
                time.sleep(error.wait)
        return self._settle(ticket, reviews)

    def _settle(self, ticket: str, reviews: list[Review]) -> None:
        project, outbox = self.project, self.outbox
        post = outbox.arrived(ticket)
        if not post:
            if not reviews or (ticket not in outbox.posts and self._covered_by(ticket)):
                return
            self._unless_down()
            write = partial(content.gap_ticket, project, self.standard, reviews)
            post = outbox.open(ticket, reviews[0].finding, reviews[0].at - _CLOCK_SKEW, write)
            self.result.opened.append(post.location or ticket)
        location = post.location or ticket
        for review in reviews:
            comment = f"{ticket}-{review.finding}"
            if review.finding != post.finding and not outbox.arrived(comment):
                self._unless_down()
                outbox.comment(post, comment, partial(content.further_case, project, comment, review))
                self.result.commented.append(location)
        if not post.closed and (criterion := self._covered_by(ticket, post.key or ticket, location)):
            self._unless_down()
            if not outbox.arrived(comment := f"{ticket}-covered"):
                outbox.comment(post, comment, partial(content.covered, comment, self.standard, criterion))
            outbox.close(post)
            self.result.closed.append(location)

    def _unless_down(self) -> None:
        if self.down:
            raise TrackerError("not tried")

    def _covered_by(self, *names: str) -> str | None:
        """The approved criterion that cites the ticket by one of these names."""
        ours = set(map(_bare, names))
        citing = [one.id for one in self.standard.terms.criteria if ours & set(map(_bare, one.ticket or ()))]
        return citing[0] if citing and self._approved else None

    @cached_property
    def _approved(self) -> bool:
        scorers = self.project.scorers(self.standard.folder)
        return not awaited_approvers(scorers.standard, *scorers.versions)


def _bare(citation: str) -> str:
    """`#12` is 12, and a URL is the same with what a browser adds to it."""
    return citation.strip().removeprefix("#").partition("#")[0].partition("?")[0].rstrip("/").casefold()
