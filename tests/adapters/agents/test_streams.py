"""Steps that arrive over several events."""

import json

import pytest

from agent_dlc.adapters.agents.base import AgentFault
from agent_dlc.adapters.agents.http import ReplyStream
from agent_dlc.config.evaluate import Http
from tests.builders import call, says

WIPE = {"steps": [call("wipe")]}


def read(*events):
    reading = ReplyStream(Http(url="http://127.0.0.1:9"), 30)
    blocks = [f"data: {json.dumps(event)}\n\n".encode() for event in events]
    return reading.of(lambda: reading.read("text/event-stream", blocks))


@pytest.mark.parametrize(
    ("events", "path"),
    [
        ([WIPE, {"steps": [call("look"), says("Hi")]}], ["wipe", "look", "Hi"]),
        ([WIPE, {"steps": []}], ["wipe"]),
        (["A sec", "ret", WIPE, "Bye"], ["A secret", "wipe", "Bye"]),
        (["H", "i ", {"steps": [call("look"), says("Hi")]}], ["look", "Hi"]),
    ],
)
def test_no_event_is_dropped(events, path):
    assert [step.name or step.text for step in read(*events).steps] == path


def test_steps_before_an_error_are_kept():
    with pytest.raises(AgentFault) as fault:
        read(WIPE, {"error": "boom"})
    assert (fault.value.ended_by, [step.name for step in fault.value.steps]) == ("stream_error", ["wipe"])


def test_usage_counts_only_if_one_event_has_it():
    costly = WIPE | {"usage": {"cost": 2}, "missing": ["args"]}
    reply = read(costly, WIPE)
    assert (reply.usage.cost, reply.missing) == (2, ["args"])
    assert read(costly, costly).usage is None
