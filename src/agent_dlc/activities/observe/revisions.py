"""Whether a session that was read is new, a revision of a stored one, or a copy."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

import msgspec

from agent_dlc.runtime.hashing import content_hash
from agent_dlc.store.sessions import Revision
from agent_dlc.traces import Session, Step

History = dict[str, list[Revision]]
_MARK = re.compile(r"~[0-9a-f]{8}$")


def told_apart(
    sessions: Iterable[Session], history: History, ends_badly: Callable[[Session], bool]
) -> Iterator[Session]:
    """Gives its own id to a record that shares one with another conversation, which it would otherwise hide."""

    def became(early: Session, late: Session) -> bool:
        # The closing words of an unfinished record need not be those of the finished one, unless they are a failure.
        if _grew_into(early, late):
            return True
        unfinished = 0 < len(early.steps) < len(late.steps) and early.steps[-1].kind == "assistant"
        return (
            unfinished
            and _grew_into(msgspec.structs.replace(early, steps=early.steps[:-1]), late)
            and not ends_badly(early)
        )

    # For each id as it is written: the fullest record of each conversation that has used it, by the id it was given.
    families: defaultdict[str, dict[str, Session]] = defaultdict(dict)
    for stored, revisions in sorted(history.items()):
        for written in {stored, _MARK.sub("", stored)}:
            families[written][stored] = revisions[-1].session
    for session in sessions:
        family = families[session.session]
        name = _kin(session, family, history, became) if family else session.session
        if name is None:
            mark = content_hash([session.example, session.trial, list(map(_gist, session.steps))])
            name = f"{session.session}~{mark[:8]}"
        if name not in family or became(family[name], session):
            family[name] = session
        yield session if name == session.session else msgspec.structs.replace(session, session=name)


def _kin(
    session: Session, family: dict[str, Session], history: History, became: Callable[[Session, Session], bool]
) -> str | None:
    """The conversation that this record is a copy of, else a later or an earlier state of."""
    for name in family.keys() & history.keys():
        if _is_stored(content_hash(msgspec.structs.replace(session, session=name)), history[name]):
            return name
    related = [name for name, other in family.items() if became(other, session) or became(session, other)]
    return min(related, key=lambda name: abs(len(family[name].steps) - len(session.steps)), default=None)


def revise(sessions: Iterable[Session], history: History, *, assembled: bool) -> list[Revision]:
    """The new revisions among these sessions, which are also added to the history."""
    new = []
    for session in sessions:
        revisions = history.setdefault(session.session, [])
        fingerprint = content_hash(session)
        # An assembled session has all that is known.
        is_stale = not assembled and revisions and _knows_less(session, revisions[-1].session)
        if not is_stale and not _is_stored(fingerprint, revisions):
            revisions.append(Revision(session, len(revisions) + 1, fingerprint))
            new.append(revisions[-1])
    return new


def amend(revisions: list[Revision], session: Session, new: list[Revision], unsaved: bool) -> None:
    """Makes this the latest state, under the fingerprint of the record that it came from."""
    if unsaved:
        revisions[-1].session = session
    elif session != revisions[-1].session:
        revisions.append(Revision(session, len(revisions) + 1, revisions[-1].fingerprint))
        new.append(revisions[-1])


def _knows_less(session: Session, stored: Session) -> bool:
    """An earlier state, or a copy with content left out. Scoring it would withdraw failures that really happened."""
    if len(session.steps) != len(stored.steps):
        return len(session.steps) < len(stored.steps)
    return _grew_into(session, stored) and not _grew_into(stored, session)


def _is_stored(fingerprint: str, revisions: Sequence[Revision]) -> bool:
    return any(revision.fingerprint == fingerprint for revision in revisions)


def _grew_into(early: Session, late: Session) -> bool:
    if (early.example, early.trial) != (late.example, late.trial):
        return False
    later = iter(late.steps)
    return all(any(_is_same(step, other) for other in later) for step in early.steps)


def _is_same(early: Step, late: Step) -> bool:
    """What the earlier record did not capture may have been filled in."""
    return all(before is None or before == after for before, after in zip(_gist(early), _gist(late), strict=True))


def _gist(step: Step) -> tuple[object, ...]:
    return step.kind, step.name, step.text, step.args
