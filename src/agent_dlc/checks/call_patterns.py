"""Predicates on one tool call: what was issued together with it, and its arguments."""

from typing import Any

from agent_dlc.checks.base import CannotTell
from agent_dlc.checks.evidence import NO_TEXT, NO_TOOLS, Scene
from agent_dlc.checks.values import check_names, items_of, same, search, search_prose, values_at
from agent_dlc.files.schema import Model, Regex
from agent_dlc.traces.values import as_text


class Searched(Model):
    regex: Regex


def spoke(scene: Scene, index: int) -> bool:
    for step in (scene.session.steps[index], *scene.company(index)):
        if step.text and step.kind != "user" and not step.text.isspace():
            return True
    if "text" in scene.session.missing:
        raise CannotTell(NO_TEXT)
    return False


def accompanied(scene: Scene, index: int) -> bool:
    found = any(step.kind == "tool" for step in scene.company(index))
    if not found and "tools" in scene.session.missing:
        raise CannotTell(NO_TOOLS)
    return found


def means_regex(value: Any) -> bool:
    """A misspelt `regex` must be an error: as a plain value it would never match."""
    return isinstance(value, dict) and any(str(key).lower().startswith("rege") for key in value)


def args_fit(wanted: dict[str, Any], args: dict[str, Any], *, every_item: bool = False) -> bool:
    """A list fits by any of its items. With `every_item` all must fit, except where the path has a `*`."""
    doubt = None
    for path, want in wanted.items():
        found, strict = values_at(args, path), every_item and "*" not in path
        try:
            if not found or not (all if strict else any)(_fits(want, value, strict) for value in found):
                check_names(args, path, also_named=wanted)
                return False
        except CannotTell as unknown:
            doubt = unknown  # A later path may still rule the call out.
    if doubt:
        raise doubt
    return True


def _fits(want: Any, value: Any, every_item: bool) -> bool:
    items = items_of(value) or [value]
    if not isinstance(want, Searched):
        fitting = (same(want, item) for item in items)
        return same(want, value) or same(want, items) or (all(fitting) if every_item else any(fitting))
    if every_item:
        return all(search(want.regex, as_text(item)) for item in items)
    return any(search_prose(want.regex, as_text(item)) for item in (value, *items))
