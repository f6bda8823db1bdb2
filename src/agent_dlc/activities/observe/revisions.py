"""Whether a session that was read is new, a revision of a stored one, or a copy."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from datetime import timedelta

import msgspec

from agent_dlc.runtime.hashing import content_hash
from agent_dlc.store.sessions import Revision
from agent_dlc.traces import Session, Step

History = dict[str, list[Revision]]
_MARK = re.compile(r"~[0-9a-f]{8}$")
_SAME_START = timedelta(hours=1)
"""Records whose starts are further apart are of different conversations."""
_FEW = 8


class _Family:
    """The conversations that have used one id, indexed so that a record is compared with only a few of them."""

    def __init__(self) -> None:
        self.fullest: dict[str, Session] = {}
        """The fullest record of each, by the id it was given."""
        self._unindexed: list[tuple[str, Session]] = []
        self._index: defaultdict[Hashable, set[str]] = defaultdict(set)
        self._lengths: set[int] = set()

    def add(self, name: str, session: Session) -> None:
        self.fullest[name] = session
        self._unindexed.append((name, session))

    def candidates(self, session: Session) -> Iterable[str]:
        """At least those that the record may be a state of: the fewest that its content, user or start allows."""
        if len(self.fullest) <= _FEW:
            return self.fullest
        while self._unindexed:
            self._insert(*self._unindexed.pop())
        whole, lasting = _facts(session)
        size = len(session.steps)
        by_content: list[Hashable] = []
        for length in self._lengths:
            if length >= size:  # A later state has each of this record's facts, so the rarest will do.
                facts = whole if length == size else lasting
                by_content.append(min((("has", length, fact) for fact in facts), key=self._count))
            if length <= size:  # This record has each fact of an earlier state, so also the one it is filed under.
                by_content += [("whole" if length == size else "lasting", length, fact) for fact in whole]
        choices = [by_content]
        if session.user:
            choices.append([("user", session.user), ("user", None)])
        if (hour := _hour(session)) is not None:
            choices.append([("hour", near) for near in (hour - 1, hour, hour + 1, None)])
        keys = min(choices, key=lambda keys: sum(map(self._count, keys)))
        return sorted({name for key in keys for name in self._index.get(key, ())})

    def _insert(self, name: str, session: Session) -> None:
        whole, lasting = _facts(session)
        length = len(session.steps)
        self._lengths.add(length)
        keys: list[Hashable] = [("user", session.user or None), ("hour", _hour(session))]
        for kind, facts in (("whole", whole), ("lasting", lasting)):
            keys.append((kind, length, min(facts, key=lambda fact: self._count(("has", length, fact)))))
        for key in (*keys, *(("has", length, fact) for fact in whole)):
            self._index[key].add(name)

    def _count(self, key: Hashable) -> int:
        return len(self._index.get(key, ()))


def _facts(session: Session) -> tuple[list[Hashable], list[Hashable]]:
    """The values that the record has, and those of them that a longer record of the conversation must have too."""
    steps = [[_hashable(value) for value in _gist(step) if value is not None] for step in session.steps]
    closing = steps.pop() if steps and session.steps[-1].kind == "assistant" else []
    lasting = [(session.example, session.trial), *(fact for step in steps for fact in step)]
    return lasting + closing, lasting


def _hashable(value: object) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    return tuple(map(_hashable, value)) if isinstance(value, list) else value


def _hour(session: Session) -> int | None:
    return int(session.started.timestamp() // _SAME_START.total_seconds()) if session.started else None


def _is_another(one: Session, other: Session) -> bool:
    """Whether the user or the start shows two conversations, whatever was said in them."""
    if one.user and other.user and one.user != other.user:
        return True
    return bool(one.started and other.started and abs(one.started - other.started) > _SAME_START)


def told_apart(
    sessions: Iterable[Session], history: History, ends_badly: Callable[[Session], bool]
) -> Iterator[Session]:
    """Gives its own id to a record that shares one with another conversation, which it would otherwise hide."""

    def became(early: Session, late: Session) -> bool:
        if _is_another(early, late):
            return False
        # The closing words of an unfinished record need not be those of the finished one, unless they are a failure.
        if _grew_into(early, late):
            return True
        unfinished = 0 < len(early.steps) < len(late.steps) and early.steps[-1].kind == "assistant"
        return (
            unfinished
            and _grew_into(msgspec.structs.replace(early, steps=early.steps[:-1]), late)
            and not ends_badly(early)
        )

    families: defaultdict[str, _Family] = defaultdict(_Family)
    for stored, revisions in sorted(history.items()):
        for written in {stored, _MARK.sub("", stored)}:
            for revision in revisions:
                families[written].add(stored, revision.session)
    for session in sessions:
        family = families[session.session]
        name = _kin(session, family, history, became) if family.fullest else session.session
        if name is None:
            name = _new_name(session, family)
        if name not in family.fullest or became(family.fullest[name], session):
            family.add(name, session)
        yield session if name == session.session else msgspec.structs.replace(session, session=name)


def _new_name(session: Session, family: _Family) -> str:
    """The user and the start count only where the content alone gives an id that is taken, so stored ids stay."""
    parts: list[object] = [session.example, session.trial, list(map(_gist, session.steps))]
    while True:
        name = f"{session.session}~{content_hash(parts)[:8]}"
        if name not in family.fullest or not _is_another(family.fullest[name], session):
            return name
        parts += [session.user, str(session.started)]


def _kin(session: Session, family: _Family, history: History, became: Callable[[Session, Session], bool]) -> str | None:
    """The conversation that this record is a copy of, else a later or an earlier state of."""
    others = {name: family.fullest[name] for name in family.candidates(session)}
    for name in others:
        if name in history and _is_stored(content_hash(msgspec.structs.replace(session, session=name)), history[name]):
            return name
    related = [name for name, other in others.items() if became(other, session) or became(session, other)]
    return min(related, key=lambda name: abs(len(others[name].steps) - len(session.steps)), default=None)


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
