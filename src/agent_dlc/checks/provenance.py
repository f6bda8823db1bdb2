"""Whether an argument came from the user or from an earlier result, or was made up."""

from collections.abc import Iterable, Iterator
from typing import Any

from agent_dlc.checks.base import CannotTell
from agent_dlc.checks.evidence import NO_TEXT, NO_TOOLS, Scene, arguments
from agent_dlc.checks.spelling import scalars
from agent_dlc.checks.values import check_names, values_at
from agent_dlc.checks.verbatim import gives


def is_sourced(scene: Scene, index: int, paths: tuple[str, ...]) -> bool:
    """Whether every value at these paths of a call's arguments has a source."""
    args = arguments(scene.session, scene.session.steps[index])
    if unsourced(scene, index, [values_at(args, path) for path in paths]):
        return False
    check_names(args, *paths)
    return True


def unsourced(scene: Scene, index: int, values: Iterable[Any]) -> list[str | int | float]:
    """The texts and numbers in these values that no user message or result gave before this step.

    Raises `CannotTell` if none is surely made up, and some may have come from what was not captured.
    """
    made_up, doubt = [], None
    for value in dict.fromkeys(found for one in values for found in scalars(one)):
        try:
            if not any(_sources(scene, index, value)):
                made_up.append(value)
        except CannotTell as unknown:
            doubt = unknown
    if doubt and not made_up:
        raise doubt
    return made_up


def _sources(scene: Scene, index: int, value: str | int | float) -> Iterator[bool]:
    """Whether each place has the value. If it runs to its end, and some place was not captured, we cannot tell."""
    session = scene.session
    yield str(value) == (session.user or (scene.example.user if scene.example else None))
    for asked in scene.earlier(scene.asked, index):
        yield gives(scene.words(asked, "text"), value)
    doubt = NO_TEXT if "text" in session.missing else NO_TOOLS if "tools" in session.missing else None
    for call in scene.earlier(scene.succeeded, index):
        try:
            # A result that only repeats its own arguments is no source.
            yield gives(scene.words(call, "result"), value) and not gives(scene.words(call, "args"), value)
        except CannotTell as unknown:
            doubt = str(unknown)
    if doubt:
        raise CannotTell(doubt)
