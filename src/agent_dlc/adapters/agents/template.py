"""Requests from templates. What a user said goes in as data, and is never read for placeholders."""

import json
import re
from collections.abc import Callable
from typing import Any

from agent_dlc.adapters.agents.base import Call
from agent_dlc.errors import InputError
from agent_dlc.files.schema import did_you_mean

_PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_NAMES = ("text", "messages", "session", "user", "example", "trial", "replay", "history")


def placeholders(template: Any) -> set[str]:
    """Raises InputError for one that we do not know."""
    names = set(_PLACEHOLDER.findall(json.dumps(template)))
    for name in sorted(names.difference(_NAMES)):
        raise InputError(
            f"the agent's request has the unknown placeholder {{{{{name}}}}}; {did_you_mean(name, _NAMES)}"
        )
    return names


def has_question(template: Any) -> bool:
    return not placeholders(template).isdisjoint(("text", "messages"))


def filled(template: Any, call: Call) -> Any:
    """A string that is one placeholder becomes its value, of whatever type."""
    match template:
        case dict():
            return {key: filled(value, call) for key, value in template.items()}
        case list():
            return [filled(value, call) for value in template]
        case str():
            whole = _PLACEHOLDER.fullmatch(template)
            return _value(whole[1], call) if whole else filled_text(template, call)
    return template


def filled_text(template: str, call: Call, escape: Callable[[str], str] = str) -> str:
    return _PLACEHOLDER.sub(lambda found: escape(as_text(_value(found[1], call))), template)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


def _value(name: str, call: Call) -> Any:
    if name == "messages":
        said = [step for step in call.context.get("history", ()) if step["kind"] != "tool" and step.get("text")]
        earlier = [{"role": step["kind"], "content": step["text"]} for step in said]
        return [*earlier, {"role": "user", "content": call.text}]
    return call.text if name == "text" else call.context.get(name)
