"""What a set of sessions holds: its tools, its sizes, and the evidence that it lacks."""

import random
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from agent_dlc.checks.evidence import NEEDS
from agent_dlc.checks.names import last_part, matches_name
from agent_dlc.checks.values import parsed
from agent_dlc.traces import Session

_READ_VERBS = """
    analyze ask browse calculate can cat check compare compute count describe download estimate explain fetch filter
    find get glob grep has inspect is list load locate look lookup ls preview query quote read retrieve scan search
    show summarize think track validate view"""
_WRITE_VERBS = """
    accept activate add adjust append apply approve archive assign block book buy cancel change charge clear close
    commit create deactivate decline delete deploy deposit disable dispute drop edit enable enroll exchange forward
    freeze grant insert install invite issue lock make mark merge modify move patch pay place post publish purchase
    push put reboot redeem refund register reject remove rename renew reorder replace reply reschedule reserve reset
    restart restore resume return revert revoke save schedule sell send set share ship submit subscribe suspend switch
    terminate toggle transfer unblock unfreeze unlock unsubscribe update upgrade upload void wire withdraw write"""
READ_VERBS, WRITE_VERBS = frozenset(_READ_VERBS.split()), frozenset(_WRITE_VERBS.split())
SIGN_IN_WORDS = frozenset({"auth", "authenticate", "identify", "identity", "login", "signin", "verify"})
# Handing the conversation over, or keeping notes, changes nothing that the user owns.
_HOUSEKEEPING = re.compile(r"\b(to (\w+ )?(human|agent)|handoff|escalate|todo)")
_MOST_ARGUMENTS = 50


@dataclass
class Tool:
    name: str
    calls: int = 0
    errors: int = 0
    sessions: int = 0
    arguments: dict[str, int] = field(default_factory=dict)
    """How many calls had each."""
    changes: bool = False
    """Whether it seems to change anything."""
    basis: str = "unknown"
    """What `changes` rests on: `told`, `verb`, or `unknown` for a name with no known verb, taken for a read."""

    @property
    def error_rate(self) -> float:
        return self.errors / self.calls if self.calls else 0.0


@dataclass(frozen=True)
class Spread:
    """A figure over the sessions that recorded it."""

    sessions: int
    median: float
    p95: float
    most: float


@dataclass(frozen=True)
class Profile:
    sessions: int
    tools: dict[str, Tool]
    """By name, most called first."""
    turns: Spread | None
    cost: Spread | None
    seconds: Spread | None
    missing: dict[str, int]
    """How many sessions lack each kind of evidence, by the keys of `evidence.NEEDS`."""

    @property
    def writes(self) -> list[str]:
        return sorted(name for name, tool in self.tools.items() if tool.changes)


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def profile_of(sessions: Iterable[Session], writes: Iterable[str] = (), reads: Iterable[str] = ()) -> Profile:
    """One pass. `writes` and `reads` are names or globs that correct the guess of which tools change anything."""
    tools: dict[str, Tool] = {}
    figures: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
    missing: Counter[str] = Counter()
    count = 0
    for session in sessions:
        count += 1
        called, turns = set(), 0
        for step in session.steps:
            turns += step.kind == "user"
            if step.kind != "tool" or not step.name:
                continue
            tool = tools.get(step.name) or tools.setdefault(step.name, Tool(step.name))
            tool.calls += 1
            tool.errors += step.failed
            tool.sessions += step.name not in called
            called.add(step.name)
            for name in args if isinstance(args := parsed(step.args), dict) else ():
                if name in tool.arguments or len(tool.arguments) < _MOST_ARGUMENTS:
                    tool.arguments[name] = tool.arguments.get(name, 0) + 1
        cost = session.usage.cost if session.usage else None
        for name, value in (("turns", max(turns, 1)), ("cost", cost), ("seconds", session.seconds)):
            if value is not None:
                figures[name].append(value)
        missing.update([key for key, need in NEEDS.items() if not need.met(session)])
    told = tuple(writes), tuple(reads)
    for tool in tools.values():
        tool.changes, tool.basis = _changes(tool.name, *told)
    return Profile(
        count,
        {tool.name: tool for tool in sorted(tools.values(), key=lambda tool: (-tool.calls, tool.name))},
        _spread(figures["turns"]),
        _spread(figures["cost"]),
        _spread(figures["seconds"]),
        dict(missing),
    )


def sample_of(sessions: Iterable[Session], size: int) -> list[Session]:
    """A seeded reservoir sample, which is all of the sessions if there are no more than `size`."""
    chance, kept = random.Random(0), list[Session]()
    for seen, session in enumerate(sessions):
        if seen < size:
            kept.append(session)
        elif (place := chance.randrange(seen + 1)) < size:
            kept[place] = session
    return kept


def _changes(name: str, writes: tuple[str, ...], reads: tuple[str, ...]) -> tuple[bool, str]:
    if matches_name(name, writes) or matches_name(name, reads):
        return name in writes or not matches_name(name, reads), "told"
    words = words_of(last_part(name))
    if _HOUSEKEEPING.search(" ".join(words)):
        return False, "verb"
    # Many verbs are nouns too. A name that ends in a read, as `refund_lookup` does, has its verb last.
    for word in (*(word for word in words[-1:] if word in ("get", "lookup", "search")), *words):
        if word in READ_VERBS or word in SIGN_IN_WORDS or word in WRITE_VERBS:
            return word in WRITE_VERBS, "verb"
    return False, "unknown"


def _spread(values: Iterable[float]) -> Spread | None:
    if not (ordered := sorted(values)):
        return None
    size = len(ordered)
    return Spread(size, ordered[size // 2], ordered[min(size - 1, int(0.95 * size))], ordered[-1])
