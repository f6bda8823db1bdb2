"""Sessions worth reading that need no rule: rejected writes, loops, sessions that broke off, and signs of failure."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from math import erfc, sqrt

from agent_dlc.activities.define.discover.profile import Profile
from agent_dlc.checks.values import as_number
from agent_dlc.traces import Session
from agent_dlc.traces.session import AGENT_FAULTS, NOT_RUN
from agent_dlc.traces.values import as_text

MOST_EXCEPTIONS = 1000
"""How many sessions are kept for one rule or lead. All of them are counted."""
_LOOP = 3
_LEAST_SESSIONS = 5
_FALSE_DISCOVERIES = 0.05
_OUTCOMES = ("reward", "success", "resolved", "passed", "correct", "score")
_RATINGS = {
    **dict.fromkeys(("down", "thumbs_down", "negative", "bad", "false", "no", "fail", "failed", "failure"), True),
    **dict.fromkeys(("up", "thumbs_up", "positive", "good", "true", "yes", "pass", "passed", "success"), False),
}


@dataclass(frozen=True)
class Offence:
    session: str
    step: int | None
    reason: str


@dataclass
class Lead:
    kind: str
    """`rejected_write`, `loop` or `broke_off`."""
    subject: str
    """The tool, or how the session ended."""
    says: str
    sessions: int = 0
    exceptions: list[Offence] = field(default_factory=list)

    @property
    def id(self) -> str:
        return f"{self.kind}:{self.subject}"


@dataclass(frozen=True)
class FailurePattern:
    says: str
    sessions: int
    failed: int
    others: int
    others_failed: int
    q_value: float
    """Adjusted for the number of patterns that were tried."""
    examples: list[str]
    """Some failed sessions that have it."""


def leads_in(sessions: Iterable[Session], profile: Profile) -> list[Lead]:
    """One lead for each kind and tool, largest first. No text of a session is copied into one."""
    leads: dict[tuple[str, str], Lead] = {}
    writes = set(profile.writes)
    for session in sessions:
        seen = set()
        for kind, subject, step, says in _troubles(session, writes):
            if (kind, subject) not in seen:
                seen.add((kind, subject))
                lead = leads.setdefault((kind, subject), Lead(kind, subject, says))
                lead.sessions += 1
                if len(lead.exceptions) < MOST_EXCEPTIONS:
                    lead.exceptions.append(Offence(session.session, step, says))
    return sorted(leads.values(), key=lambda lead: (-lead.sessions, lead.id))


def _troubles(session: Session, writes: set[str]) -> Iterator[tuple[str, str, int | None, str]]:
    repeats: dict[tuple[str, str], tuple[object, int]] = {}
    for index, step in enumerate(session.steps[session.given :], session.given):
        if step.kind == "user":
            repeats = {}
        if step.kind != "tool" or not step.name:
            continue
        if step.failed and step.name in writes:
            yield "rejected_write", step.name, index, f"A call of {step.name} was rejected."
        if step.args is None or "args" in session.missing:
            continue
        # Polling gets a new result, and a check that is run again after a change is no loop either.
        key = step.name, as_text(step.args)
        if step.name in writes and step.status == "ok" and key not in repeats:
            repeats = {}
        result, times = repeats.get(key, (None, 0))
        repeats[key] = step.result, times + 1 if result == step.result else 1
        if repeats[key][1] == _LOOP:
            says = f"{step.name} was called {_LOOP} or more times in a turn, with the same arguments and result."
            yield "loop", step.name, index, says
    if session.ended_by in AGENT_FAULTS:
        last = len(session.steps) - 1 if session.steps else None
        yield "broke_off", str(session.ended_by), last, f"The session broke off: it ended by {session.ended_by}."


def has_failed(session: Session) -> bool | None:
    """By its outcome, else its feedback. None where neither plainly says: a 1 is good out of 1 and bad out of 5."""
    if session.ended_by == NOT_RUN:
        return None
    feedback = session.feedback if isinstance(session.feedback, dict) else {"rating": session.feedback}
    outcomes = (session.outcome.get(name) for name in _OUTCOMES)
    for value in (*outcomes, *(feedback.get(name) for name in ("rating", "score", "value", "thumbs"))):
        if (number := as_number(value)) is not None:
            return number < 0.5 if number <= 1 else None
        if isinstance(value, str) and value.lower() in _RATINGS:
            return _RATINGS[value.lower()]
    return None


def failure_patterns(
    sessions: Iterable[Session], profile: Profile, intent_of: Callable[[Session], str | None] | None = None
) -> list[FailurePattern]:
    """What failed sessions have more often than others of the same task or, where no task repeats, the same intent.

    The test is Mantel and Haenszel's (1959), with Benjamini and Hochberg's (1995) control of false discoveries.
    """
    writes = set(profile.writes)
    rows: list[tuple[str, str | None, str | None, bool, tuple[str, ...]]] = []
    shared: dict[tuple[str, ...], tuple[str, ...]] = {}
    for session in sessions:
        if (failed := has_failed(session)) is not None:
            signs = tuple(sorted(_signs(session, writes)))
            intent = intent_of(session) if intent_of else session.intent
            rows.append((session.session, session.example, intent, failed, shared.setdefault(signs, signs)))
    runs = Counter(task for _, task, *_ in rows if task)
    strata: defaultdict[object, list[int]] = defaultdict(lambda: [0, 0])
    having: defaultdict[str, defaultdict[object, list[int]]] = defaultdict(lambda: defaultdict(lambda: [0, 0]))
    examples: defaultdict[str, list[str]] = defaultdict(list)
    for name, task, intent, failed, signs in rows:
        stratum = (task, None) if task and runs[task] > 1 else (None, intent)
        for cell in (strata[stratum], *(having[sign][stratum] for sign in signs)):
            cell[0] += 1
            cell[1] += failed
        for sign in signs if failed else ():
            if len(examples[sign]) < _LEAST_SESSIONS:
                examples[sign].append(name)
    totals = {sign: [sum(column) for column in zip(*cells.values(), strict=True)] for sign, cells in having.items()}
    tried = [sign for sign, (size, _) in totals.items() if _LEAST_SESSIONS <= size <= len(rows) - _LEAST_SESSIONS]
    if not tried:
        return []
    from scipy.stats import false_discovery_control

    adjusted = false_discovery_control([_p_value(having[sign], strata) for sign in tried])
    failures = sum(failed for _, failed in strata.values())
    found = []
    for q_value, sign in sorted(zip(adjusted, tried, strict=True)):
        size, lost = totals[sign]
        if q_value <= _FALSE_DISCOVERIES:
            found.append(
                FailurePattern(sign, size, lost, len(rows) - size, failures - lost, float(q_value), examples[sign])
            )
    return found


def _signs(session: Session, writes: set[str]) -> set[str]:
    signs = {says for *_, says in _troubles(session, writes)}
    for _, step in session.of_kind("tool"):
        signs.add(f"The agent called {step.name}.")
        if step.failed and step.name not in writes:
            signs.add(f"A call of {step.name} failed.")
    return signs


def _p_value(having: dict[object, list[int]], strata: dict[object, list[int]]) -> float:
    """One-sided, with a continuity correction."""
    excess = variance = 0.0
    for stratum, (size, lost) in having.items():
        total, failures = strata[stratum]
        if total > 1:
            excess += lost - size * failures / total
            variance += size * (total - size) * failures * (total - failures) / (total**2 * (total - 1))
    return erfc((excess - 0.5) / sqrt(2 * variance)) / 2 if variance else 1.0
