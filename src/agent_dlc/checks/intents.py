"""Which intent a run belongs to."""

import contextlib
import sys
from collections.abc import Collection, Iterator
from functools import lru_cache

from agent_dlc.checks.base import CannotTell
from agent_dlc.checks.evidence import NO_TOOLS
from agent_dlc.checks.names import matches_name, misspelt, near_miss
from agent_dlc.checks.phrases import Phrases, words_in
from agent_dlc.checks.values import search, shares_regex_limit
from agent_dlc.errors import InputError
from agent_dlc.files.code import load_function
from agent_dlc.files.isolation import NO_EXAMPLE, IsolatedCheck, NoResult
from agent_dlc.standard import Example, Standard, Terms
from agent_dlc.standard.schema import DEFAULT, UNKNOWN, Match, MatchCode
from agent_dlc.traces import Session

Fit = bool | str
"""Whether something fits, or why we cannot tell."""
OPENING = 3
"""How many of the user's first messages may hold the request, which can follow a greeting or a name."""


def check_matches(standard: Standard) -> None:
    """Refuses a function that cannot be loaded, and a phrase that nothing could be like."""
    for name, intent in standard.terms.intents.items():
        if not (match := intent.match):
            continue
        source = standard.source.part("intents", name, "match")
        for index, phrase in enumerate(match.like or ()):
            if not words_in(phrase):
                raise source.part("like", index).error(
                    f"{phrase!r} has only common words and ids, so nothing is like it"
                )
        if match.python and match.code:
            try:
                with contextlib.redirect_stdout(sys.stderr):
                    load_function(match.python, match.code.folder, match.code.data)
            except InputError as unloadable:
                raise source.part("python").error(str(unloadable)) from None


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
    matches = [terms.intents[name].match for name in among if name in terms.intents]
    if session.missing and any(match and match.python for match in matches):
        return f"the intent cannot be told: its function may read what was not captured ({', '.join(session.missing)})"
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
        if intent.match and (fit := _all(_fits(terms, name, intent.match, session))):
            yield name, fit
            if fit is True:
                return


def _fits(terms: Terms, name: str, match: Match, session: Session) -> Iterator[Fit]:
    yield _said(match, session)
    yield _called(match, session)
    if match.like:
        groups = tuple((name, one.match.like) for name, one in terms.intents.items() if one.match and one.match.like)
        yield name == _most_like(groups, tuple(text for _, text in session.said_by("user")[:OPENING]))
    if match.python and match.code:
        yield _returned(match.python, match.code, session.to_json())
    elif match.python:
        yield f"the code of {match.python} is not kept with a stored version"


Groups = tuple[tuple[str, tuple[str, ...]], ...]


@lru_cache(maxsize=256)
def _most_like(groups: Groups, texts: tuple[str, ...]) -> str | None:
    return next(filter(None, map(_phrases(groups).nearest, texts)), None)


@lru_cache(maxsize=16)
def _phrases(groups: Groups) -> Phrases:
    return Phrases(dict(groups))


@lru_cache(maxsize=64)
def _returned(function: str, code: MatchCode, session: bytes) -> Fit:
    """Cached, so that a function that failed once gives the same result for each criterion."""
    try:
        returned = _isolated(function, code)(session, NO_EXAMPLE, {})
    except NoResult as why:
        return f"{function} failed: {why}"
    return returned if isinstance(returned, bool) else f"{function} must return True or False, not {returned!r:.80}"


@lru_cache(maxsize=64)
def _isolated(function: str, code: MatchCode) -> IsolatedCheck:
    return IsolatedCheck(function, code.folder, code.sources)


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


def _all(fits: Iterator[Fit]) -> Fit:
    found: Fit = True
    for fit in fits:
        if not fit:
            return False
        found = fit if found is True else found
    return found


def _any(fits: Iterator[Fit]) -> Fit:
    doubt: Fit = False
    for fit in fits:
        if fit is True:
            return True
        doubt = doubt or fit
    return doubt
