"""Span dialects, decided span by span. A new one is a file here and a line in `DIALECTS`."""

from collections.abc import Callable

from agent_dlc.traces.dialects import adk, genai, openinference, pydantic_ai, strands, traceloop, vendors
from agent_dlc.traces.dialects.activity import Activity
from agent_dlc.traces.dialects.evidence import review
from agent_dlc.traces.fragment import Fragment, SpanMessage
from agent_dlc.traces.values import ODD_SHAPE

Dialect = Callable[[Fragment, list[SpanMessage]], Activity | None]
"""Takes a span and the messages of its content records. Gives None for a span that it does not know."""

DIALECTS: tuple[Dialect, ...] = (
    vendors.read,
    strands.read,
    adk.read,
    pydantic_ai.read,
    openinference.read,
    traceloop.read,
    genai.read,
)
"""Framework-specific dialects come first, as their spans often carry the generic attributes too."""


def activity_of(span: Fragment, messages: list[SpanMessage]) -> Activity | None:
    if (not span.attributes or (span.is_stub and not messages)) and not span.scope.startswith(("strands", "gcp.")):
        return None
    try:
        for read in DIALECTS:
            if activity := read(span, messages):
                review(span, activity)
                return activity
    except ODD_SHAPE:
        return Activity(kind="link", missing={"tools", "args", "results", "text"})
    return None
