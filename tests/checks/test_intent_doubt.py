"""A run whose intent cannot be told is not excused from that intent's criteria."""

import pytest

from agent_dlc.checks import Scorers, intent_of
from agent_dlc.standard import load_standard
from agent_dlc.traces import session_from_record
from tests.builders import call, criterion, user, write_standard

INTENTS = {"slow": {"text": r"^(a|aa)+$"}, "refund": {"tool": "issue_refund"}, "hello": {"text": "hello"}}
SLOW = "a" * 200 + "!"


@pytest.mark.parametrize(
    ("steps", "more", "expected"),
    [
        ([user("aa")], {}, {"slow": "fail"}),
        ([user("hello")], {}, {"hello": "fail"}),
        ([user("bye")], {}, {}),
        ([user(SLOW)], {}, {"slow": "error"}),
        ([user(SLOW + " hello")], {}, {"slow": "error", "hello": "error"}),
        ([user(SLOW), user("aa")], {}, {"slow": "fail"}),
        ([user(SLOW)], {"intent": "hello"}, {"hello": "fail"}),
        ([call("pay.issue_refund")], {}, {"refund": "fail"}),
        ([call("issueRefund")], {}, {"refund": "error"}),
        ([user("bye")], {"missing": ["tools"]}, {"refund": "error"}),
    ],
)
def test_the_criteria_of_each_intent_that_may_fit_are_errors(monkeypatch, steps, more, expected):
    monkeypatch.setattr("agent_dlc.checks.values.REGEX_SECONDS", 0.05)
    criteria = [criterion(name, {"forbid": {"tool": "wipe"}}, intents=[name]) for name in INTENTS]
    standard = load_standard(write_standard(criteria, intents={name: {"match": one} for name, one in INTENTS.items()}))
    session = session_from_record({"steps": [*steps, call("wipe")], **more})
    verdicts = Scorers.of(standard).score(session, None, intent_of(standard.terms, session), "evaluate")
    assert {name: verdict.status for name, verdict in verdicts.items() if verdict.status != "na"} == expected
