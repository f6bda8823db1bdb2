"""Files that other tools wrote, against what is known to be in them."""

import json
import os
from pathlib import Path

import pytest

from agent_dlc.traces.paths import read_paths
from agent_dlc.traces.session import Session

INDEX = Path(os.environ.get("DLC_TEST_DATA", ""), "exports", "expected.json")
EXPORTS = json.loads(INDEX.read_text()) if INDEX.exists() else []


@pytest.mark.parametrize("expected", EXPORTS, ids=lambda expected: expected["format"])
def test_an_export_is_read_as_it_ran(data, expected):
    sessions = list(read_paths([data / "exports" / expected["file"]]))
    assert [item for item in sessions if not isinstance(item, Session)] == []
    assert len(sessions) == expected["sessions"]
    calls = [step for session in sessions for step in session.steps if step.kind == "tool"]
    assert [call.name for call in calls] == expected["tools"]
    if expected["failed"] is not None:
        failed = [at for at, call in enumerate(calls) if call.status != "ok" and not call.unconfirmed]
        assert failed == expected["failed"]
    if expected["tokens"] is not None:
        sent = sum(session.usage.input_tokens for session in sessions)
        if expected["format"] == "claude-code":  # It records cached tokens apart, and our input includes them.
            sent -= sum(session.usage.cache_read_tokens + session.usage.cache_write_tokens for session in sessions)
        assert sent == expected["tokens"][0]
        assert sum(session.usage.output_tokens for session in sessions) == expected["tokens"][1]
    if expected["answer_starts"] is not None:
        answer = [step.text for step in sessions[-1].steps if step.kind == "assistant"][-1]
        assert answer.strip().startswith(expected["answer_starts"])
