"""A live agent's spans, sorted by run, and how those of this process are collected."""

import logging
import threading
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from opentelemetry import trace as otel_trace
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor, TracerProvider

from agent_dlc.adapters.agents.base import Call
from agent_dlc.traces import Fragment, Record, read_record

log = logging.getLogger(__name__)

_STRAYS = 5_000
"""How many traces of unknown owner are kept, in case a later span names their session."""


class Inbox:
    url: str | None = None
    """Where an agent can send them."""
    wait = 0.0
    """Seconds for which a run's spans may still be on their way."""
    poll = 0.05
    quiet = 6.0
    """Seconds with no news after which no more is expected. Exporters send every five."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._owners: dict[str, str] = {}
        self._sessions: dict[str, set[str]] = {}
        self._traces: defaultdict[str, dict[str, Fragment]] = defaultdict(dict)

    def expect(self, call: Call) -> None:
        with self._lock:
            self._owners[call.trace] = call.session
            self._sessions.setdefault(call.session, set()).add(call.trace)

    def owner(self, trace: str) -> str | None:
        return self._owners.get(trace)

    def add(self, fragments: Iterable[Fragment]) -> None:
        with self._lock:
            for fragment in fragments:
                self._traces[fragment.trace][fragment.id] = fragment
                if fragment.session in self._sessions and fragment.trace not in self._owners:
                    self._owners[fragment.trace] = fragment.session
                    self._sessions[fragment.session].add(fragment.trace)
            if len(self._traces) > len(self._owners) + _STRAYS:
                for trace in [trace for trace in self._traces if trace not in self._owners][: _STRAYS // 2]:
                    del self._traces[trace]

    def fetch(self, session: str, since: float) -> None:
        """Polls for spans, where they are not pushed to us."""

    def traces(self, session: str) -> dict[str, list[Fragment]]:
        with self._lock:
            return {trace: list(self._traces[trace].values()) for trace in self._sessions.get(session, ())}

    def forget(self, session: str) -> None:
        with self._lock:
            for trace in self._sessions.pop(session, ()):
                del self._owners[trace]
                self._traces.pop(trace, None)

    def close(self) -> None:
        """Stops listening."""


class InProcess(Inbox):
    """Make it after the agent is imported, so that a provider which the agent sets up keeps its exporters."""

    def __init__(self) -> None:
        super().__init__()
        if isinstance(otel_trace.get_tracer_provider(), otel_trace.ProxyTracerProvider):
            otel_trace.set_tracer_provider(TracerProvider())
        self._listener = _Listener(self)
        if isinstance(provider := otel_trace.get_tracer_provider(), TracerProvider):
            provider.add_span_processor(self._listener)
        else:
            log.warning("the agent's spans cannot be captured from a %s", type(provider).__name__)

    def close(self) -> None:
        # A provider has no way to remove a processor.
        self._listener.inbox = Inbox()


class _Listener(SpanProcessor):
    def __init__(self, inbox: Inbox) -> None:
        self.inbox = inbox

    def on_start(self, span: Span, parent_context: Any = None) -> None:
        # The agent's own exporter may send this span to where Observe reads.
        if session := self.inbox.owner(otel_trace.format_trace_id(span.context.trace_id)):
            span.set_attribute("session.id", session)

    def on_end(self, span: ReadableSpan) -> None:
        named = (span.attributes or {}).get("session.id")
        if self.inbox.owner(otel_trace.format_trace_id(span.context.trace_id)) or named:
            self.inbox.add(item for item in read_record(Record(span.name, _flat(span))) if isinstance(item, Fragment))

    def force_flush(self, timeout_millis: int = 0) -> bool:
        return True


def _flat(span: ReadableSpan) -> dict[str, Any]:
    return {
        "traceId": otel_trace.format_trace_id(span.context.trace_id),
        "spanId": otel_trace.format_span_id(span.context.span_id),
        "parentSpanId": span.parent and otel_trace.format_span_id(span.parent.span_id),
        "name": span.name,
        "startTimeUnixNano": span.start_time,
        "endTimeUnixNano": span.end_time,
        "scope": {"name": span.instrumentation_scope and span.instrumentation_scope.name},
        "attributes": dict(span.attributes or {}),
        "events": [{"name": event.name, "attributes": dict(event.attributes or {})} for event in span.events],
        "status": {"code": span.status.status_code.name, "message": span.status.description},
    }
