"""Between steps and a framework's messages: a given history one way, and what a guard is shown the other."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from agent_dlc.traces import Step


@dataclass
class PastCall:
    id: str
    name: str
    args: dict[str, Any]
    result: str
    failed: bool


@dataclass
class Exchange:
    """One message, with the results of its calls."""

    role: Literal["user", "assistant"]
    text: str
    calls: list[PastCall] = field(default_factory=list)


def exchanges(history: list[Any]) -> list[Exchange]:
    """Steps that were issued together become one message. Each call gets an id and a result, as models demand."""
    found: list[Exchange] = []
    last = None
    for at, step in enumerate(msgspec.convert(history, list[Step])):
        if step.kind != "tool" and not step.text:
            continue
        issued_with = (step.turn, step.message) if step.kind != "user" and step.message is not None else None
        if issued_with is None or issued_with != last:
            found.append(Exchange("user" if step.kind == "user" else "assistant", ""))
        last = issued_with
        if step.kind == "tool":
            args = step.args if isinstance(step.args, dict) else {}
            result = "(no result was recorded)" if step.result is None else as_text(step.result)
            found[-1].calls.append(PastCall(f"past_{at:04}", step.name or "", args, result, step.status != "ok"))
        else:
            found[-1].text = "\n".join(filter(None, [found[-1].text, step.text]))
    return found


def refusal(guard: Any, steps: list[Step], asked: Step | None, tool: str, args: Any, user: Any) -> str | None:
    """Why the call may not run, if so. `asked` is the call among `steps`, which this may change."""
    if asked:
        asked.name, asked.args = tool, args
        steps = singled_out(steps, asked)
    answer = guard.check(steps, tool, args, user=user)
    return None if answer.allowed else str(answer.reason)


def singled_out(steps: list[Step], asked: Step) -> list[Step]:
    """Of equal calls in one message, the guard judges the last that is unconfirmed. This makes that one `asked`."""
    after = 1 + next(at for at, step in enumerate(steps) if step is asked)
    later = (msgspec.structs.replace(step, unconfirmed=False) if step == asked else step for step in steps[after:])
    return [*steps[:after], *later]


def as_text(result: Any) -> str:
    return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
