"""A fingerprint of a judged check: its requests for a fixed session, and its verdicts for fixed replies.

A calibration is valid for one fingerprint. So a changed prompt or schema invalidates it, and a comment or a moved file
does not. The session and the replies are part of every hash: editing them invalidates every calibration.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import msgspec
from pydantic import BaseModel

from agent_dlc.checks.judged.base import Judge, Judged, Reply
from agent_dlc.runtime.hashing import content_hash
from agent_dlc.standard import Example
from agent_dlc.traces import Session

_FIRST_RELEASE = {
    "a32df69b7d76fd10": "24aed00e5766866c",  # judge, over the answer
    "aae0b29417fa4b6a": "24aed00e5766866c",  # judge, over the answer, with a reference
    "e7a375d94ee7fcd3": "24aed00e5766866c",  # judge, over the path
    "d90f269314c8768e": "24aed00e5766866c",  # judge, over the path, with a reference
    "cf10932080c5e23c": "425913ebff6805d0",  # retrieval, groundedness
    "cee37672b5ec706b": "425913ebff6805d0",  # retrieval, chunk_precision, fact_precision and response_coverage
    "cfa15067e31c4b23": "425913ebff6805d0",  # retrieval, retrieval_coverage
    "a3cc2235e6f5eb33": "425913ebff6805d0",  # retrieval, response_precision
    "60a5cef803584780": "425913ebff6805d0",  # retrieval, user_claims
    "e8f94956184dd763": "3ecdfef1fcd788a6",  # agentcore
    "e019e4d5daebeca4": "063cdee5",  # the agentcore judge
    "c30a7d9801c874e5": "01ca7238",  # the local judge
    "ca8f56eccad04c3f": "",  # the openai judge
    "0973d8f759f62811": "",  # the bedrock judge
}
"""The first release hashed its source files. Requests that are still the same keep the name that it stored for them.

Never add the hash of a changed request: its calibrations would be taken for valid.
"""

POLICY = (
    "Staff get 25 days of leave a year. Part-time staff get a share of that, e.g. 10 days for two days a week. "
    "It is booked in the portal, at least two weeks ahead, and a manager answers within three working days. "
    "Unused days lapse in March, unless illness or parental leave kept the employee from taking them.\n"
    "Not covered:\n- Unpaid leave.\n- Sabbaticals, which need a director's consent and five years of service."
)
ANSWER = (
    "Sure! Based on the passages, staff get 25 days of leave a year [1]. You have 12 days left.\n"
    "## Exceptions\nNot covered:\n- **Unpaid leave**\n1. Sabbaticals\n\n"
    "I don't know about overtime, but days lapse in March. Let me know if that helps. Is there anything else?"
)
_STEPS = [
    {"kind": "user", "text": "I am part-time. How much leave do I get?"},
    {"kind": "assistant", "text": "Let me look.", "message": 1},
    {"kind": "tool", "name": "search", "args": {"q": "leave"}, "result": [POLICY, "We open at 9."], "message": 1},
    {"kind": "tool", "name": "balance", "args": {"user": "Zoë"}, "result": {"days_left": 12}},
    {"kind": "tool", "name": "book", "args": {"days": 30}, "result": "too many", "status": "error"},
    {"kind": "assistant", "text": ANSWER},
    {"kind": "user", "text": "And sick leave?"},
    {"kind": "tool", "name": "search", "args": {"q": "sick"}, "result": "ok", "passages": [{"text": "It is paid."}]},
    {"kind": "assistant", "text": "Sick leave is paid."},
]


def probe_session() -> Session:
    return Session.from_json(msgspec.json.encode({"session": "probe", "steps": _STEPS}))


def request_version(requests: object) -> str:
    found = content_hash(requests)
    return _FIRST_RELEASE.get(found, found)


class Recorder:
    """A fake judge that records what it was asked. The same question counts once."""

    identity = "probe"

    def __init__(self) -> None:
        self.asked: set[str] = set()

    def record(self, *question: object) -> None:
        self.asked.add(content_hash(question))


class ModelRecorder(Recorder):
    def __init__(self, answer: Callable[[Any, type[BaseModel]], object]) -> None:
        super().__init__()
        self._answer = answer

    def ask(self, instructions: str, data: Any, reply: type[Reply]) -> Reply:
        self.record(instructions, msgspec.json.encode(data).decode(), _schema(reply))
        return reply.model_validate(self._answer(data, reply))


def method_of(trials: Iterable[tuple[Judged, Recorder]], *constants: object) -> str:
    """Each check judges the fixed session with its recorder. Reasons are left out, as they change no verdict."""
    session = probe_session()
    example = Example.model_validate({"id": "probe", "input": "?", "expect": {"answer": "25", "tools": ["search"]}})

    def outcome(check: Judged, judge: Judge) -> object:
        verdict = check.judged(session, example, judge)
        return check.revision, verdict.status, verdict.score

    return request_version([[(outcome(check, judge), sorted(judge.asked)) for check, judge in trials], constants])


@cache
def _schema(reply: type[BaseModel]) -> str:
    return msgspec.json.encode(reply.model_json_schema()).decode()
