"""Where a span's content is: on the span (unified layout, OTLP) or in its content records (split layout)."""

from functools import lru_cache
from typing import Any

from agent_dlc.traces.dialects.messages import Said, conversation, messages_in
from agent_dlc.traces.fragment import Fragment, SpanMessage
from agent_dlc.traces.values import Json, parsed


def attribute(span: Fragment, key: str) -> Any:
    """From the span, or else from its last event that has it."""
    if key in span.attributes:
        return span.attributes[key]
    return next((event.attributes[key] for event in reversed(span.events) if key in event.attributes), None)


def value_of(span: Fragment, key: str, messages: list[SpanMessage], *, output: bool) -> Any:
    if (value := attribute(span, key)) is not None:
        return value
    return next((message.content for message in reversed(messages) if message.output == output), None)


def moved(messages: list[SpanMessage], *, output: bool) -> list[Said]:
    """The split layout drops attribute names, and often roles. An entry that has its own roles is the safer copy."""
    role = "assistant" if output else "user"
    side = [message for message in messages if message.output == output]
    if whole := [said for message in side for said in messages_in(parsed(message.content), role)]:
        return whole
    return [
        said
        for message in side
        for said in conversation(message.content, role if message.role == "unknown" else message.role)
    ]


def indexed(attributes: Json, prefix: str) -> list[Json]:
    """The list that was flattened into `PREFIX.0.key`, `PREFIX.1.key` and so on."""
    return [{rest: attributes[key] for rest, key in item.items()} for item in _layout(tuple(attributes), prefix)]


# Spans of one kind have the same keys.
@lru_cache(maxsize=512)
def _layout(keys: tuple[str, ...], prefix: str) -> list[dict[str, str]]:
    items: dict[int, dict[str, str]] = {}
    prefix += "."
    for key in keys:
        if key.startswith(prefix):
            number, _, rest = key.removeprefix(prefix).partition(".")
            if number.isdecimal() and len(number) < 10:
                items.setdefault(int(number), {})[rest] = key
    return [items[number] for number in sorted(items)]
