"""Why a run may prove less about its example than its verdicts suggest."""

import re
import unicodedata
from collections import Counter

from agent_dlc.checks import Scorers
from agent_dlc.checks.evidence import broke_off, did_nothing
from agent_dlc.standard import Example
from agent_dlc.store.evaluations import Caveat
from agent_dlc.traces import Session
from agent_dlc.traces.session import NOT_RUN


def caveat_of(scorers: Scorers, session: Session, example: Example | None) -> Caveat | None:
    asked = [_plain(text) for _, text in session.said_by("user")]
    unfinished = bool(broke_off(session)) or session.ended_by == NOT_RUN
    # A turn whose words were not captured leaves a gap, so the others cannot be lined up with the example's.
    comparable = bool(asked) and len(asked) == len(list(session.of_kind("user")))
    if example and comparable and not _asks(example, asked, unfinished):
        return "other_input"
    if unfinished or did_nothing(session):
        return "unfinished"
    if example and _stopped_by_replay(scorers, session, example):
        return "replay_refused"
    return "no_input" if example and not comparable else None


def _plain(text: str) -> str:
    return re.sub(r"\s+", " ", unicodedata.normalize("NFKC", text)).strip().casefold()


def _asks(example: Example, asked: list[str], unfinished: bool) -> bool:
    turns = [_plain(text) for text in example.user_turns]
    if example.input is not None:
        return asked[:1] == turns  # A simulated user may have gone on from there.
    return asked == (turns[: len(asked)] if unfinished else turns)


def _stopped_by_replay(scorers: Scorers, session: Session, example: Example) -> bool:
    """Whether the run was refused a result, and so may never have come to the decision that the case is about."""
    recording = example.replay
    if recording is None or recording.calls is None:
        return False
    calls = [step for _, step in session.of_kind("tool") if step.status != "blocked"]
    # A command or a service does its own replay, so only its steps show a refusal.
    refused = {*session.unreplayed}
    refused |= {step.name or "" for step in calls if step.status == "error" and not recording.of(step.name, step.args)}
    if not refused:
        return False
    # A run that made every recorded call, some with other arguments, has shown what a rule on calls is about.
    origins = [one for one in scorers.all if one.id in (example.origin_criterion, *example.origin_also)]
    on_calls = bool(origins) and all(one.axis == "behavior" and "text" not in one.needs for one in origins)
    recorded = Counter(call.tool for call in recording.calls)
    return not (on_calls and refused <= recorded.keys() and recorded <= Counter(step.name for step in calls))
