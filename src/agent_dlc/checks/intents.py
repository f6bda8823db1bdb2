"""Which intent a run belongs to."""

from collections.abc import Collection, Iterator
from functools import lru_cache

from agent_dlc.checks.base import CannotTell
from agent_dlc.checks.evidence import NO_TOOLS
from agent_dlc.checks.names import matches_name, misspelt, near_miss
from agent_dlc.checks.values import search, shares_regex_limit
from agent_dlc.standard import Example, Terms
from agent_dlc.standard.schema import DEFAULT, UNKNOWN, Match
from agent_dlc.traces import Session

Fit = bool | str
"""Whether something fits, or why we cannot tell."""


def intent_of(terms: Terms, session: Session, example: Example | None = None) -> str:
    """The example's, else the one that the session names, else the first whose `match` fits, else `unknown`."""
    if not terms.intents:
        return DEFAULT
    if named := _named(terms, session, example):
        return named
    name, fit = next(_candidates(terms, session), (UNKNOWN, True))
    return name if fit is True else UNKNOWN


def intent_doubt(terms: Terms, session: Session, example: Example | None, among: Collection[str]) -> str | None:
    """Why a session whose intent is `unknown` might belong to one of these."""
    if "text" in session.missing:
        return "the intent cannot be told without the user's text"
    if _named(terms, session, example):
        return None
    candidates = dict(_candidates(terms, session))
    doubt = next((fit for fit in candidates.values() if isinstance(fit, str)), None)
    if doubt and any(name in candidates for name in among):
        return f"the intent cannot be told: {doubt}"
    matches = (terms.intents[name].match for name in among if name in terms.intents)
    if "tools" in session.missing and any(match and match.tool and _said(match, session) for match in matches):
        return f"the intent cannot be told: {NO_TOOLS}"
    return None


def _named(terms: Terms, session: Session, example: Example | None) -> str | None:
    declared = {name.casefold(): name for name in (UNKNOWN, *terms.intents)}
    for named in (example.intent if example else None, session.intent):
        if named and named.strip().casefold() in declared:
            return declared[named.strip().casefold()]
    return None


def _candidates(terms: Terms, session: Session) -> Iterator[tuple[str, Fit]]:
    """The intents that may fit, up to the first that surely does."""
    for name, intent in terms.intents.items():
        if intent.match and (said := _said(intent.match, session)) and (called := _called(intent.match, session)):
            fit = called if said is True else said
            yield name, fit
            if fit is True:
                return


def _said(match: Match, session: Session) -> Fit:
    return _found_in(match.text, tuple(text for _, text in session.said_by("user"))) if match.text else True


def _called(match: Match, session: Session) -> Fit:
    return _any(_is_tool(step.name or "", match.tool) for _, step in session.of_kind("tool")) if match.tool else True


def _is_tool(name: str, globs: tuple[str, ...]) -> Fit:
    return misspelt(name, glob) if (glob := near_miss(name, globs)) else matches_name(name, globs)


@lru_cache(maxsize=256)
@shares_regex_limit
def _found_in(pattern: str, texts: tuple[str, ...]) -> Fit:
    """Cached, so that a regex that timed out once gives the same result for each criterion without a new wait."""
    return _any(_found(pattern, text) for text in texts)


def _found(pattern: str, text: str) -> Fit:
    try:
        return search(pattern, text)
    except CannotTell as unknown:
        return str(unknown)


def _any(fits: Iterator[Fit]) -> Fit:
    doubt: Fit = False
    for fit in fits:
        if fit is True:
            return True
        doubt = doubt or fit
    return doubt
