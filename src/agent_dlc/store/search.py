"""Finding production sessions: by their words, by filters, and by their place in a finding."""

import re
import unicodedata
from collections.abc import Iterator
from datetime import UTC, date, datetime
from typing import Any, get_args

import msgspec

from agent_dlc.checks.values import parsed
from agent_dlc.errors import InputError
from agent_dlc.store.tombstones import PRUNED
from agent_dlc.store.workspace import Connection, among, listed
from agent_dlc.traces.session import Kind, Session

VERDICTS = ("fail", "error", "pass", "na")
_PREVIEW, _BEFORE_MATCH, _LONGEST_SEARCH = 160, 40, 500
_TIME = "coalesce(started, stored)"
_NEWEST = f"{_TIME} DESC, session"
_KEPT = f"""observed JOIN sessions USING (session, revision)
    WHERE standard = $standard AND NOT starts_with(session, '{PRUNED}')"""
_CURRENT = "SELECT session FROM verdicts WHERE standard = $standard AND superseded IS NULL"
_FILTERS = {
    "user": "user_id = $user",
    "intent": "intent = $intent",
    "version": "agent_version = $version",
    "day": f"{_TIME}::DATE = $day",
    "finding": "session IN (SELECT session FROM finding_sessions WHERE finding = $finding)",
}


class SessionFilter(msgspec.Struct, frozen=True):
    """An empty field fits every session."""

    search: str = ""
    user: str = ""
    intent: str = ""
    version: str = ""
    day: str = ""
    criterion: str = ""
    verdict: str = ""
    finding: str = ""


class SessionRow(msgspec.Struct):
    session: str
    user: str | None
    intent: str
    version: str | None
    time: datetime
    """When it started, else when it was stored."""
    preview: str
    failed: list[str] = []
    errors: list[str] = []
    passed: int = 0


class SessionList(msgspec.Struct):
    sessions: list[SessionRow]
    more: bool
    """Whether the list was cut short."""


def find_sessions(con: Connection, standard: str, wanted: SessionFilter, limit: int, offset: int = 0) -> SessionList:
    """Newest first, after the session whose id was searched for."""
    where, values = _conditions(standard, wanted)
    words = _folded(wanted.search).split()
    query = f"""SELECT session, user_id, intent, agent_version, {_TIME}, revision, stored FROM {_KEPT} AND {where}
        ORDER BY session = $exact DESC, {_NEWEST} LIMIT $size OFFSET $start"""
    # SQL narrows a search down to likely sessions, and `_preview` decides. So a search cannot skip rows in SQL.
    start, skip = (0, offset) if words else (offset, 0)
    size, rows = 2 * (skip + limit + 1), list[SessionRow]()
    while True:
        batch = con.execute(query, values | {"exact": wanted.search.strip(), "size": size, "start": start}).fetchall()
        records = _records(con, {row[0] for row in batch}, {row[-1] for row in batch})
        for session, user, intent, version, time, revision, _ in batch:
            if len(rows) > skip + limit:
                break
            if (preview := _preview(Session.from_json(records[session, revision]), words)) is not None:
                rows.append(SessionRow(session, user, intent, version, time.replace(tzinfo=UTC), preview))
        if len(rows) > skip + limit or len(batch) < size:
            break
        start, size = start + size, max(size, 10_000)
    return SessionList(_with_verdicts(con, standard, rows[skip : skip + limit]), len(rows) > skip + limit)


def position_in(con: Connection, standard: str, finding: str, session: str) -> tuple[int | None, int]:
    """The session's index among the finding's, newest first, and how many there are to show."""
    query = f"""SELECT max(place) FILTER (session = $session), count(*) FROM (
        SELECT session, row_number() OVER (ORDER BY {_NEWEST}) - 1 AS place FROM {_KEPT} AND {_FILTERS["finding"]})"""
    ((place, count),) = con.execute(query, {"standard": standard, "finding": finding, "session": session}).fetchall()
    return place, count


def filter_choices(con: Connection, standard: str) -> dict[str, list[str]]:
    """The values that occur, by the name of their filter."""
    queries = {
        "intent": "SELECT DISTINCT intent FROM observed WHERE standard = $standard",
        "version": f"SELECT DISTINCT agent_version FROM {_KEPT} AND agent_version IS NOT NULL",
        "criterion": "SELECT DISTINCT criterion FROM verdicts WHERE standard = $standard AND superseded IS NULL",
    }
    return {
        name: [one for (one,) in con.execute(f"{query} ORDER BY 1 LIMIT 500", {"standard": standard}).fetchall()]
        for name, query in queries.items()
    }


def _records(con: Connection, sessions: set[str], stored: set[datetime]) -> dict[tuple[str, int], str]:
    """By session and revision. The times spare DuckDB from decompressing the records of other days."""
    if not sessions:
        return {}
    query = f"""SELECT session, revision, record FROM sessions
        WHERE stored BETWEEN $first AND $last AND {among("session", "sessions")}"""
    rows = con.execute(query, {"first": min(stored), "last": max(stored), "sessions": listed(sessions)}).fetchall()
    return {(session, revision): record for session, revision, record in rows}


def _conditions(standard: str, wanted: SessionFilter) -> tuple[str, dict[str, Any]]:
    values: dict[str, Any] = {name: value for name in _FILTERS if (value := getattr(wanted, name))}
    where = ["true", *(_FILTERS[name] for name in values)]
    if wanted.day:
        try:
            values["day"] = date.fromisoformat(wanted.day)
        except ValueError:
            raise InputError(f"{wanted.day!r} is not a day; write it as 2026-12-31") from None
    if wanted.verdict not in ("", *VERDICTS):
        raise InputError(f"{wanted.verdict!r} is not a verdict; choose one of {', '.join(VERDICTS)}")
    if len(wanted.search) > _LONGEST_SEARCH:
        raise InputError(f"a search may have at most {_LONGEST_SEARCH} characters")
    if tests := {name: value for name, value in (("criterion", wanted.criterion), ("status", wanted.verdict)) if value}:
        where.append(f"session IN ({_CURRENT} AND {' AND '.join(f'{name} = ${name}' for name in tests)})")
        values |= tests
    if wanted.verdict == "pass" and not wanted.criterion:
        where.append(f"settled AND session NOT IN ({_CURRENT} AND status IN ('fail', 'error'))")
    for number, word in enumerate(_folded(wanted.search).split()):
        record = "record"
        for kind in get_args(Kind):
            if word in kind:  # Every step has one of these, which nobody said.
                record = f"""replace({record}, '"kind":"{kind}"', '')"""
        where.append(f"regexp_matches({record}, $word{number})")
        values[f"word{number}"] = _pattern(word)
    return " AND ".join(where), values | {"standard": standard}


def _folded(text: str) -> str:
    """Without letter case. Turkish has an i with a dot and one without, and both count as i."""
    return unicodedata.normalize("NFC", text.casefold()).replace("i\u0307", "i").replace("\u0131", "i")


def _pattern(word: str) -> str:
    """Finds the word in a stored record: in a message, or in any string that is not a key."""
    spelt = "".join(map(_spellings, re.findall("s{2,}|.", word)))
    return rf'(?i)"text":"(?:[^"\\]|\\.)*{spelt}|{spelt}[^"]*"[^:]'


def _spellings(letters: str) -> str:
    """A result that is JSON in a string has its quotes escaped twice, and often its other letters too."""
    escaped = r"(?:\\+u[0-9a-f]{4}){1,2}"
    if letters.startswith("ss"):
        return r"(?:s|ß|\\+u00df)+"
    if not letters.isascii():
        return f"(?:{letters}|{unicodedata.normalize('NFD', letters)}|{escaped})"
    special = {'"': r'\\+"', "\\": r"\\+", "i": "(?:[i\u0130\u0131]\u0307?|\\\\+u013[01])"}
    return special.get(letters, rf"\x{ord(letters):02x}")


def _preview(session: Session, words: list[str]) -> str | None:
    """The text around the first match, else the user's first message. None if a word is not in the session."""
    opening = next((text for _, text in session.said_by("user")), "")
    if not words:
        return _excerpt(opening, 0)
    texts = [step.text for step in session.steps if step.text]
    for step in session.steps:
        texts += _values([step.name, step.args, step.result, [one.text for one in step.passages or ()]])
    folded = [_folded(text) for text in (*texts, session.session, session.user or "")]
    if not all(any(word in text for text in folded) for word in words):
        return None
    matches = ((text, at) for text, low in zip(texts, folded, strict=False) if (at := low.find(words[0])) >= 0)
    return _excerpt(*next(matches, (opening, 0)))


def _values(data: Any) -> Iterator[str]:
    pending = [data]
    while pending:
        written = pending.pop()
        value = parsed(written)
        if isinstance(value, dict | list):
            pending += reversed(value.values() if isinstance(value, dict) else value)
        elif value is not None and not isinstance(value, bool):
            yield str(value)


def _excerpt(text: str, at: int) -> str:
    start = max(0, at - _BEFORE_MATCH)
    end = start + _PREVIEW
    return "…" * (start > 0) + " ".join(text[start:end].split()) + "…" * (end < len(text))


def _with_verdicts(con: Connection, standard: str, rows: list[SessionRow]) -> list[SessionRow]:
    by_id = {row.session: row for row in rows}
    query = f"""SELECT session, criterion, status FROM verdicts
        WHERE standard = $standard AND superseded IS NULL AND {among("session", "sessions")} ORDER BY criterion"""
    for session, criterion, status in con.execute(query, {"standard": standard, "sessions": listed(by_id)}).fetchall():
        row = by_id[session]
        row.passed += status == "pass"
        if status in ("fail", "error"):
            (row.failed if status == "fail" else row.errors).append(criterion)
    return rows
