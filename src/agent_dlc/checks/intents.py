"""Which intent a run belongs to."""

from agent_dlc.checks.base import CannotTell
from agent_dlc.checks.values import search, tool_named
from agent_dlc.standard import Example, Terms
from agent_dlc.standard.schema import DEFAULT, UNKNOWN, Match
from agent_dlc.traces import Session


def intent_of(terms: Terms, session: Session, example: Example | None = None) -> str:
    """The example's, else the one that the session names, else the first whose `match` fits, else `unknown`."""
    if not terms.intents:
        return DEFAULT
    declared = {name.casefold(): name for name in (UNKNOWN, *terms.intents)}
    for named in (example.intent if example else None, session.intent):
        if named and named.strip().casefold() in declared:
            return declared[named.strip().casefold()]
    try:
        return _matched(terms, session)
    except CannotTell:
        return UNKNOWN


def intent_doubt(terms: Terms, session: Session, example: Example | None) -> str | None:
    """Why a session whose intent is `unknown` might belong to another."""
    if "text" in session.missing:
        return "the intent cannot be told without the user's text"
    return None


def _matched(terms: Terms, session: Session) -> str:
    return next((name for name, intent in terms.intents.items() if _fits(intent.match, session)), UNKNOWN)


def _fits(match: Match | None, session: Session) -> bool:
    if match is None:
        return False
    if match.text and not any(search(match.text, text) for _, text in session.said_by("user")):
        return False
    return not match.tool or any(tool_named(step.name or "", match.tool) for _, step in session.of_kind("tool"))
