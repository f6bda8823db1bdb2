"""The user's side of a live run: an example's fixed turns, or a simulated user who answers the agent."""

from collections.abc import Iterator, Sequence
from itertools import count, takewhile

import regex

from agent_dlc.errors import ServiceError
from agent_dlc.standard import Example
from agent_dlc.standard.examples import Simulate
from agent_dlc.traces import Session, Step
from agent_dlc.traces.session import Simulation

_REGEX_SECONDS = 2.0


class SimulatorFailed(ServiceError):
    """The simulated user was at fault, so the run says nothing about the agent."""


def user_messages(example: Example, session: Session) -> Iterator[str]:
    """What the user says. Each message is asked for once the agent's answer to the last is in the session."""
    if example.simulate:
        session.simulation = Simulation(example.simulate.version)
    yield from example.user_turns
    if example.simulate:
        yield from simulated(example.simulate, session)


def simulated(simulate: Simulate, session: Session) -> Iterator[str]:
    """The answers to the agent, after the user's first message. Records why they ended."""
    record = session.simulation = session.simulation or Simulation(simulate.version)
    for turns in count(1):
        try:
            text = _scripted(simulate, last_words(session.steps))
        except SimulatorFailed:
            record.ended = "simulator_failed"
            raise
        if text is None or turns >= simulate.max_turns:
            record.ended = "no_reply" if text is None else "max_turns"
            return
        yield text


def last_words(steps: Sequence[Step]) -> str:
    """All that the agent has said since the user last spoke."""
    turn = list(takewhile(lambda step: step.kind != "user", reversed(steps)))
    return "\n".join(step.text for step in reversed(turn) if step.kind == "assistant" and step.text)


def _scripted(simulate: Simulate, said: str) -> str | None:
    try:
        return next((one.say for one in simulate.replies if regex.search(one.when, said, timeout=_REGEX_SECONDS)), None)
    except TimeoutError:
        raise SimulatorFailed("a `when` of the example's replies took too long to match; simplify it") from None
