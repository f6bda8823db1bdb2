import pytest

from tests.builders import call, says, user, verdict


@pytest.mark.parametrize(
    ("check", "steps", "status"),
    [
        ({"contains": "refund"}, [says("A refund"), user(), says("Bye")], "fail"),
        ({"contains": ["A", "refund"]}, [says("A refund"), call("log"), says(" ")], "pass"),
        ({"contains": "Refund"}, [says("a refund")], "fail"),
        ({"contains": "Refund", "ignore_case": True}, [says("a refund")], "pass"),
        ({"contains": 42}, [says("It is 42.")], "pass"),
        ({"not_contains": "secret"}, [says("the secret"), user(), says("Bye")], "fail"),
        ({"not_contains": "secret"}, [user("the secret"), says("Bye")], "pass"),
        ({"not_contains": "secret"}, [call("a")], "fail"),
        ({"not_contains": "secret"}, [call("a", text="the secret"), says("Bye")], "fail"),
        ({"regex": r"R\d"}, [says("See R1")], "pass"),
        ({"equals": "Yes"}, [says("Yes\n")], "pass"),
        ({"equals": "Yes"}, [says("Yes!")], "fail"),
    ],
)
def test_answer(check, steps, status):
    assert verdict({"answer": check}, user(), *steps).status == status


def test_answer_without_captured_text_is_an_error():
    assert verdict({"answer": {"not_contains": "x"}}, says("Hi"), missing=["text"]).status == "error"


@pytest.mark.parametrize("check", [{"answer": {"contains": "Hi"}}, {"outcome": {"field": "reward", "min": 1}}])
def test_an_agent_that_crashes_fails_the_output_criteria(check):
    assert verdict(check, user(), says("Hi"), ended_by="crash").status == "fail"


@pytest.mark.parametrize(
    ("check", "value", "status"),
    [
        ({"min": 1}, 1.0, "pass"),
        ({"min": 1}, 0.99, "fail"),
        ({"min": 1}, None, "error"),
        ({"min": 1}, "nan", "error"),
        ({"min": 1}, "inf", "error"),
        ({"min": 1}, "good", "error"),
        ({"max": 0}, 1, "fail"),
        ({"equals": True}, "TRUE", "pass"),
        ({"equals": True}, 0, "fail"),
        ({"equals": False}, False, "pass"),
        ({"equals": False}, "pending", "error"),
        ({"equals": "done"}, "open", "fail"),
    ],
)
def test_outcome(check, value, status):
    assert verdict({"outcome": {"field": "f", **check}}, user(), outcome={"f": value}).status == status


@pytest.mark.parametrize(
    ("check", "session", "status"),
    [
        ({"tokens": 100}, {"usage": {"input_tokens": 90, "output_tokens": 10}}, "pass"),
        ({"tokens": 100}, {"usage": {"input_tokens": 90, "output_tokens": 11}}, "fail"),
        ({"tokens": 100}, {"usage": {"input_tokens": 90}}, "error"),
        ({"tokens": 100}, {"usage": {"input_tokens": 101}}, "fail"),
        ({"cost": 0.5}, {}, "error"),
        ({"cost": 0}, {"usage": {"cost": 0.01}}, "fail"),
        ({"seconds": 5}, {"started": "2026-01-01T00:00:00Z"}, "error"),
        ({"seconds": 5}, {"started": "2026-01-01T00:00:00Z", "ended": "2026-01-01T00:00:06Z"}, "fail"),
        ({"steps": 2}, {}, "pass"),
        ({"steps": 1, "cost": 1}, {}, "fail"),
    ],
)
def test_budget(check, session, status):
    assert verdict({"budget": check}, user(), says(), **session).status == status


def test_a_scorer_that_crashes_is_an_error(monkeypatch):
    monkeypatch.setattr("agent_dlc.checks.answer.Answer.score", lambda *_: 1 / 0)
    found = verdict({"answer": {"contains": "x"}}, says())
    assert (found.status, found.reason) == ("error", "the scorer crashed: ZeroDivisionError: division by zero")
