"""Steps from a framework's messages, read as they come."""

import inspect
from typing import Any

import msgspec
from pydantic_core import to_jsonable_python

from agent_dlc.adapters.agents.base import Reply
from agent_dlc.adapters.agents.history import as_text, singled_out
from agent_dlc.traces import Step, Usage, calls

NOT_APPROVED = "Tool execution was not approved."
"""The result of a call that waits for a person, as an evaluation has none."""


class Transcript:
    def __init__(self, message: int = 0) -> None:
        self.steps: list[Step] = []
        self.hides_calls = False
        """Whether something ran that may have made calls, and used tokens, that we did not see."""
        self._message = message
        self._calls: dict[Any, int] = {}

    @classmethod
    def after(cls, history: list[Any]) -> "Transcript":
        return cls(max((step.get("message") or 0 for step in history), default=0))

    def next_message(self) -> None:
        self._message += 1

    def say(self, role: Any, text: str) -> None:
        if role == "user":
            self.steps.append(Step("user", text))
            self.next_message()
        elif text:
            self.steps.append(Step("assistant", text, message=self._message))

    def issue(self, call: Any, name: str, args: Any) -> None:
        self._calls[call] = len(self.steps)
        self.steps.append(msgspec.structs.replace(calls.issued(name, args), message=self._message))

    def settle(self, call: Any, result: Any, failed: bool | None = None) -> None:
        if step := self._open(call):
            calls.settle(step, result, failed=failed)

    def decline(self, call: Any, reason: Any) -> None:
        if step := self._open(call):
            calls.decline(step, reason)

    def showing(self, call: Any) -> list[Step] | None:
        """The steps, if they have the call. A guard needs its whole message, as a rule may be on what comes with it."""
        return singled_out(self.steps, self.steps[self._calls[call]]) if call in self._calls else None

    def reply(self, output: Any, usages: list[Usage]) -> Reply:
        """The run's output is the answer, in place of the text that it was made from."""
        steps = list(self.steps)
        while steps and steps[-1].kind == "assistant" and steps[-1].message == self._message:
            steps.pop()
        if output is not None and (text := as_text(to_jsonable_python(output, fallback=str, bytes_mode="base64"))):
            steps.append(Step("assistant", text, message=self._message + 1))
        return Reply(steps, ["tools"]) if self.hides_calls else Reply(steps, usage=Usage.total(usages))

    def _open(self, call: Any) -> Step | None:
        step = self.steps[self._calls[call]] if call in self._calls else None
        return step if step and step.unconfirmed else None


def uses(function: Any, classes: tuple[type, ...]) -> bool:
    """Whether its code names one of the classes, or an instance. What it calls in turn is not followed."""
    if not inspect.isfunction(function) and not inspect.ismethod(function):
        return False
    names = inspect.getclosurevars(inspect.unwrap(function))
    return any(
        issubclass(value if isinstance(value, type) else type(value), classes)
        for value in (*names.nonlocals.values(), *names.globals.values())
    )
