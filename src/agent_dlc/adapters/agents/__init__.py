"""Live agents, behind one interface. Each kind is imported only when used, as their libraries are slow to load."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from agent_dlc.adapters.agents.base import Adapter, Agent, AgentFault, Context, Reply, Throttled
from agent_dlc.adapters.agents.replay import Replay, ReplayHook, ToolError
from agent_dlc.adapters.agents.spans import Inbox
from agent_dlc.adapters.agents.traced import TracedAgent
from agent_dlc.config.evaluate import AgentSettings
from agent_dlc.files.code import load_object

__all__ = [
    "Agent",
    "AgentFault",
    "Context",
    "Replay",
    "ReplayHook",
    "Reply",
    "Throttled",
    "ToolError",
    "open_agent",
    "replaces_tools",
]


_OTLP_WAIT, _CLOUDWATCH_WAIT = 15, 180


@contextmanager
def open_agent(settings: AgentSettings, root: Path) -> Iterator[Agent]:
    """Raises InputError for what cannot be loaded or configured."""
    if settings.python:
        # First, so that the agent can set up its own telemetry as it is imported.
        load_object(settings.python, root)
    with ExitStack() as stack:
        if inbox := _inbox(settings):
            stack.callback(inbox.close)
            inbox.wait = (settings.traces and settings.traces.wait) or inbox.wait
        adapter = stack.enter_context(closing(_adapter(settings, root, inbox)))
        if settings.takes_history is not None:
            adapter.takes_history = settings.takes_history
        yield stack.enter_context(closing(TracedAgent(adapter, inbox)))


def replaces_tools(settings: AgentSettings, root: Path) -> bool:
    """Whether we ourselves put recorded results in place of its tools. Other agents may or may not use them."""
    if not settings.python:
        return False
    from agent_dlc.adapters.agents.python import tools_replaced

    return tools_replaced(settings.python, load_object(settings.python, root), settings.timeout)


def trace_groups(settings: AgentSettings) -> list[str]:
    """The log groups in which its spans are awaited."""
    traces, runtime = settings.traces, settings.agentcore
    if not traces or traces.otlp_port or not (traces.cloudwatch or runtime):
        return []
    from agent_dlc.adapters.sources.cloudwatch import groups_read

    return list(traces.cloudwatch or (groups_read(runtime.log_group) if runtime else ()))


def _adapter(settings: AgentSettings, root: Path, inbox: Inbox | None) -> Adapter:
    if settings.python:
        from agent_dlc.adapters.agents.python import python_agent

        return python_agent(settings.python, load_object(settings.python, root), settings.timeout)
    if settings.http:
        from agent_dlc.adapters.agents.http import HttpAgent

        return HttpAgent(settings.http, settings.timeout)
    if settings.agentcore:
        from agent_dlc.adapters.agents.agentcore import AgentCoreAgent

        return AgentCoreAgent(settings.agentcore, settings.timeout)
    from agent_dlc.adapters.agents.command import CommandAgent

    return CommandAgent(settings, root, inbox.url if inbox else None)


def _inbox(settings: AgentSettings) -> Inbox | None:
    traces, runtime = settings.traces, settings.agentcore
    if not traces:
        return None
    inbox: Inbox
    if groups := trace_groups(settings):
        from agent_dlc.adapters.agents.agentcore import CloudWatchSpans

        inbox = CloudWatchSpans(groups, runtime.region if runtime else None)
        inbox.wait = _CLOUDWATCH_WAIT
        return inbox
    if traces.otlp_port or settings.command:
        from agent_dlc.adapters.agents.otlp_receiver import Receiver

        inbox = Receiver(traces.otlp_port or 0)
        # A command that has exited has sent all that it will.
        inbox.wait = _OTLP_WAIT if traces.otlp_port else 0
        return inbox
    if settings.python:
        from agent_dlc.adapters.agents.spans import InProcess

        return InProcess()
    return None
