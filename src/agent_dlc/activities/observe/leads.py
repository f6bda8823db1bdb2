"""What no criterion caught, and a reviewer should still see."""

import re
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

from agent_dlc.activities.observe.scoring import offends
from agent_dlc.runtime.hashing import content_hash
from agent_dlc.standard import Standard
from agent_dlc.standard.schema import UNKNOWN
from agent_dlc.store import Connection, findings
from agent_dlc.store import findings as leads
from agent_dlc.store.findings import Cause, Kind
from agent_dlc.store.sessions import Observed
from agent_dlc.traces import Session

SPOT_CHECKS_A_DAY = 3

_NEGATIVE = re.compile(
    r"👎|\b(thumbs? ?down|down ?vote[d]?|negative|dislike[d]?|unhelpful|not helpful|(dis|un|not )satisfied)\b"
    r"|^(down|bad|poor|no|false|wrong|incorrect)\W*$"
)
_RATINGS = ("rating", "stars", "csat")
_VERDICTS = ("value", "score", "thumb", "thumbs", "thumbs_up", "vote", "sentiment", "label", "type", "helpful", "liked")


def is_negative(feedback: Any, *, stars: bool = False) -> bool:
    """A bare 1 may be a thumb up or one star, so only a rating that is named as one is read as stars."""
    match feedback:
        case bool():
            return not feedback
        case int() | float():
            return feedback <= 2 if stars else feedback < 0.5
        case str() if re.fullmatch(r"\s*-?\d+(\.\d+)?\s*", feedback):
            return is_negative(float(feedback), stars=stars)
        case str():
            return bool(_NEGATIVE.search(re.sub("[_-]", " ", feedback).strip().casefold()))
        case list():
            return any(is_negative(one) for one in feedback)
        case dict():
            named = ((str(key).casefold(), value) for key, value in feedback.items())
            return any(is_negative(one, stars=key in _RATINGS) for key, one in named if key in (*_RATINGS, *_VERDICTS))
    return False


def find_leads(
    con: Connection, standard: Standard, run: datetime, scored: Sequence[Observed], gone: Collection[str]
) -> set[str]:
    """Gives the findings that gained a session."""
    features = {one.session.session: _features(one.session) for one in scored if one.settled}
    new = leads.record_new_features(con, standard.name, run, {one for some in features.values() for one in some})
    uncaught = [one for one in scored if one.settled and not offends(one)]
    caught = [*gone, *(one.session.session for one in scored if offends(one))]
    leads.leave(con, standard.name, ("new_tool", "new_path", "spot_check", *findings.DISCOVERED), caught)

    changed = [*gone, *(one.session.session for one in scored)]
    found = [(cause, one.session.session) for one in uncaught for cause in _doubts(one)]
    grown = findings.regroup(con, standard, changed, found, ("negative_feedback", "unknown_intent"))
    novel = [
        (cause, one.session.session) for one in uncaught for cause in _novelty(one, features[one.session.session], new)
    ]
    findings.join(con, standard, [*novel, *_spot_checks(con, standard, uncaught)])
    return grown


def _doubts(one: Observed) -> Iterator[Cause]:
    if is_negative(one.session.feedback):
        yield Cause(None, one.intent, None, "negative_feedback")
    if one.intent == UNKNOWN:
        yield Cause(None, one.intent, None, "unknown_intent")


def _features(session: Session) -> dict[str, Kind]:
    """A path is known by its moves from one tool to the next, since whole paths are nearly all different."""
    tools = [step.name for step in session.steps if step.kind == "tool" and step.name]
    features: dict[str, Kind] = dict.fromkeys(tools, "new_tool")
    if "tools" not in session.missing:
        features |= {f"{one} → {other}": "new_path" for one, other in pairwise(["(start)", *tools])}
    return features


def _novelty(one: Observed, features: dict[str, Kind], new: set[str]) -> list[Cause]:
    """Each new tool; with none, the first new move."""
    causes = [Cause(None, one.intent, feature, kind) for feature, kind in features.items() if feature in new]
    return [cause for cause in causes if cause.kind == "new_tool"] or causes[:1]


def _spot_checks(con: Connection, standard: Standard, uncaught: Sequence[Observed]) -> list[tuple[Cause, str]]:
    """The day's passes with the lowest hashes, so that a late session has the same chance as an early one."""
    passes = {
        one.session.session: one.intent
        for one in uncaught
        if all(verdict.status != "error" for verdict in one.verdicts.values())
    }
    if not passes:
        return []
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    drawn = leads.spot_checks_since(con, standard.name, today)
    ranked = sorted({*passes, *drawn}, key=lambda name: (not drawn.get(name), content_hash(["spot check", name])))
    chosen = ranked[:SPOT_CHECKS_A_DAY]
    leads.leave(con, standard.name, ("spot_check",), drawn.keys() - chosen)
    return [(Cause(None, passes[name], None, "spot_check", name), name) for name in chosen if name not in drawn]
