"""What the user says and what the model replies, in terms of no framework."""

import random
from dataclasses import dataclass, field

MODELS = MAIN, EXPERT, GUARD = "main", "expert", "guard"
HANDOFF = "transfer_to_"


@dataclass(frozen=True)
class Reply:
    """One reply of a model: words, calls as (name, arguments), or a `Receipt` as structured output."""

    text: str | None = None
    calls: tuple = ()
    structured: dict | None = None
    model: str = MAIN


@dataclass(frozen=True)
class Turn:
    user: str
    replies: tuple
    approve: bool | None = None
    """What the person says when `refund` asks for approval."""


@dataclass(frozen=True)
class Scenario:
    """`needs` has any of: approval, subagent, handoff, streaming, structured, guard, history, no_content."""

    name: str
    turns: tuple
    needs: frozenset = field(default_factory=frozenset)

    @property
    def history(self):
        """Messages from before the session, as (role, text). The model is given them, and they are no steps."""
        pairs = range(50 if "history" in self.needs else 0)
        return [(role, f"Old {role} message {n}") for n in pairs for role in ("user", "assistant")]


def _call(name, model=MAIN, **args):
    return Reply(calls=((name, args),), model=model)


def _chat(n):
    return Turn(f"Hello {n}", (Reply(f"Good day {n}."),))


def _lookup(n):
    return Turn(f"Where is order {n}?", (_call("lookup", order=f"A{n}"), Reply(f"Order {n} has shipped.")))


def _parallel(n):
    calls = (("lookup", {"order": f"A{n}"}), ("lookup", {"order": f"B{n}"}), ("notify", {"to": "ops", "count": n}))
    return Turn(f"Check both orders {n}", (Reply(calls=calls), Reply(f"Both of {n} have shipped.")))


def _raises(n):
    return Turn(f"Charge order {n}", (_call("charge", order=f"A{n}"), Reply(f"Charging {n} did not work.")))


def _refund(n, approve):
    replies = (_call("lookup", order=f"A{n}"), _call("refund", order=f"A{n}", amount=n))
    return Turn(f"Refund order {n}", (*replies, Reply(f"Refund {n} is {'made' if approve else 'off'}.")), approve)


def _granted(n):
    return _refund(n, approve=True)


def _refused(n):
    return _refund(n, approve=False)


def _subagent(n):
    expert = (_call("lookup", EXPERT, order=f"E{n}"), Reply(f"Internal note {n}", model=EXPERT))
    return Turn(f"Ask about {n}", (_call("ask_expert", question=f"Is {n} late?"), *expert, Reply(f"{n} is on time.")))


def _handoff(n):
    expert = (_call("lookup", EXPERT, order=f"E{n}"), Reply(f"The expert found {n}.", model=EXPERT))
    return Turn(f"Get me the expert for {n}", (_call(HANDOFF), *expert))


def _structured(n):
    receipt = Reply(structured={"order": f"A{n}", "total": n})
    return Turn(f"Receipt for {n}", (_call("lookup", order=f"A{n}"), receipt))


_NEEDS = {
    _granted: "approval",
    _refused: "approval",
    _subagent: "subagent",
    _handoff: "handoff",
    _structured: "structured",
}


def _scenario(name, kinds, *needs):
    turns = tuple(kind(n) for n, kind in enumerate(kinds, 1))
    return Scenario(name, turns, frozenset(needs) | {_NEEDS[kind] for kind in kinds if kind in _NEEDS})


def mix(seed):
    chance = random.Random(seed)
    kinds = chance.sample([_chat, _lookup, _parallel, _raises, _granted, _refused, _subagent], 3)
    return _scenario(f"mix {seed}", kinds, *(need for need in ("streaming", "guard") if chance.random() < 0.4))


SCENARIOS = (
    _scenario("several turns", [_lookup, _chat, _lookup]),
    _scenario("parallel calls", [_parallel]),
    _scenario("tool raises", [_raises]),
    _scenario("approval granted", [_granted]),
    _scenario("approval refused", [_refused]),
    _scenario("sub-agent", [_subagent]),
    _scenario("handoff", [_handoff]),
    _scenario("streaming", [_lookup, _parallel], "streaming"),
    _scenario("structured output", [_structured]),
    _scenario("guard model", [_lookup], "guard"),
    _scenario("long history", [_lookup], "history"),
    _scenario("content off", [_lookup, _raises], "no_content"),
    *map(mix, (1, 2, 3)),
)

PLAIN = ("several turns", "parallel calls", "tool raises", "streaming")
"""In these, nothing may be missing."""
