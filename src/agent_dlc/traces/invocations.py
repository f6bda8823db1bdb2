"""Sessions from Bedrock's model invocation logs. Each call repeats the history, which links it to earlier calls."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import get_args

from agent_dlc.errors import InputError
from agent_dlc.runtime.limits import SESSION_STEPS
from agent_dlc.traces.formats.bedrock import gist
from agent_dlc.traces.formats.chat import session_of
from agent_dlc.traces.fragment import Fragment
from agent_dlc.traces.session import Evidence, Session, Unreadable, Usage
from agent_dlc.traces.values import Json


class _Call:
    def __init__(self, fragment: Fragment) -> None:
        self.fragment = fragment
        self.messages: list[Json] = [message.content for message in fragment.messages]
        self.sent = sum(not message.output for message in fragment.messages)
        self.gists = list(map(gist, self.messages))
        self.prefixes = list(accumulate(self.gists, lambda before, one: hash((before, one)), initial=0))
        """At index n, a hash of its first n messages."""

    @property
    def is_whole(self) -> bool:
        return self.fragment.error is not None or 0 < self.sent < len(self.messages)


def conversations(fragments: Iterable[Fragment]) -> Iterator[Session | Unreadable]:
    by_trace: defaultdict[str, dict[str, Fragment]] = defaultdict(dict)
    for fragment in sorted(fragments, key=lambda fragment: (fragment.time, fragment.id)):
        by_trace[fragment.trace][fragment.span] = fragment
    for found in by_trace.values():
        # Times are in whole seconds, so the length of the history also tells what came first.
        calls = sorted(map(_Call, found.values()), key=lambda call: (call.fragment.time, call.sent, len(call.gists)))
        for chain in [calls] if calls[0].fragment.attributes["named"] else _chains(calls):
            name = str(chain[0].fragment.session)
            try:
                yield _session(name, chain)
            except InputError as error:
                yield Unreadable(f"session {name}", str(error))


def _chains(calls: list[_Call]) -> list[list[_Call]]:
    """Splits calls with the same opening into conversations. A call continues one that ended as its history begins."""
    chains: list[list[_Call]] = []
    waiting: defaultdict[int, list[list[_Call]]] = defaultdict(list)
    passed: dict[int, list[_Call]] = {}
    for call in calls:
        known = next((n for n in range(call.sent, 0, -1) if waiting[call.prefixes[n]] or call.prefixes[n] in passed), 0)
        if waiting[point := call.prefixes[known]]:
            chain = passed[point] = waiting[point].pop()
        elif known and known >= call.sent - 1 and call.messages[known - 1]["role"] == "assistant":
            # The same point, continued a second time: a retry.
            chain = passed[point]
        else:
            chains.append(chain := [])
        chain.append(call)
        waiting[call.prefixes[-1]].append(chain)
    return chains


def _session(name: str, calls: list[_Call]) -> Session:
    messages: list[Json] = []
    told: list[str] = []
    prefixes = {0}
    lost_call = False
    for call in calls:
        known = max(n for n in range(call.sent + 1) if call.prefixes[n] in prefixes)
        known = max(known, _overlap(told, call.gists[: call.sent]))
        # A reply that is first seen in a history came from a call whose record we lack.
        unseen = any(message["role"] == "assistant" for message in call.messages[known : call.sent])
        lost_call |= unseen and call is not calls[0] and all(one.is_whole for one in calls)
        messages += call.messages[known:]
        told += call.gists[known:]
        prefixes.update(call.prefixes)
    facts = {key: value for call in reversed(calls) for key, value in call.fragment.attributes.items()}
    session = session_of(messages, {key: facts.get(key) for key in ("user", "intent", "agent_version")})
    if len(session.steps) > SESSION_STEPS.value:
        raise InputError(SESSION_STEPS.refusal)
    session.session = name
    # A record has one time, so a lone call would seem to have taken none.
    session.started = calls[0].fragment.at
    session.ended = calls[-1].fragment.at if calls[-1].fragment.time > calls[0].fragment.time else None
    if fault := calls[-1].fragment.error:
        session.ended_by, session.fault = "error", fault
    if not session.steps or not all(call.is_whole for call in calls):
        session.missing = list(get_args(Evidence))
    session.usage = None if lost_call else _usage([call.fragment for call in calls if not call.fragment.error])
    return session


def _overlap(told: list[str], history: list[str]) -> int:
    """How much of a history that has dropped its oldest messages matches the end of the conversation so far."""
    sizes = range(min(len(told), len(history)), 0, -1)
    return next((n for n in sizes if told[-n] == history[0] and told[-n:] == history[:n]), 0)


def _usage(calls: list[Fragment]) -> Usage:
    return Usage.total([_used(call.attributes) for call in calls])


def _used(facts: Json) -> Usage:
    counts = (facts.get(f"{name}_tokens") for name in ("input", "output", "cache_read", "cache_write"))
    return Usage.of_call(*counts, cache_apart=True, model=facts["model"])
