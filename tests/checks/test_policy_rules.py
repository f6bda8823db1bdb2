"""Sums and indexes in conditions, the time of each turn, and amounts that come from a tool."""

import pytest

from agent_dlc.errors import InputError
from tests.builders import verdict

AMOUNTS = {
    "every": {"of": {"assistant": r"(?P<amount>\$\d[\d,.]*)"}, "must": {"sourced": "amount", "sourced_from": "tools"}}
}
FIVE_SECONDS = {"budget": {"turn_seconds": 5}}


def step(kind, text="Hi", started=None, ended=None, **more):
    times = {"started": started, "ended": ended}
    return {
        "kind": kind,
        "text": text,
        **{key: f"2026-03-02T09:00:{at:02}Z" for key, at in times.items() if at is not None},
        **more,
    }


def call(**more):
    return step("tool", None, name="quote", **{"args": {}, "result": "ok"} | more)


@pytest.mark.parametrize(
    ("where", "items", "status"),
    [
        ("args.items.sum() == 0", [], "pass"),
        ("args.items.sum() == 3.5", [1, 2.5], "pass"),
        ("args.items.sum() == 9007199254740993", [2**53, 1], "pass"),
        ("args.items.sum() > 0", [2**62, 2**62], "error"),
        ("args.items.sum() > 0", [True], "error"),
        ("args.items.sum() > 0", [1, None], "error"),
        ("args.items.sum() > 0", "12", "error"),
        ("args.items.map(n, double(n)).sum() == 3", ["1", 2], "pass"),
        ("lists.range(args.items).all(i, true)", -1, "error"),
        ("lists.range(args.items).all(i, true)", 10_001, "error"),
        ("lists.range(args.items).all(i, true)", 10**9, "error"),
        ("args.items.all(key, n, n > 0)", {"a": 1, "b": 0}, "fail"),
        ("args.items.all(i, n, n > 0)", 7, "error"),
    ],
)
def test_lists_in_conditions(where, items, status):
    assert verdict({"every": {"must": {"where": where}}}, call(args={"items": items})).status == status


FIRST = [step("user", started=0), step("assistant", ended=4)]


@pytest.mark.parametrize(
    ("steps", "status"),
    [
        ([*FIRST, step("user", started=40), step("assistant", ended=45), step("user", "Bye")], "pass"),
        ([step("assistant"), *FIRST], "pass"),
        ([*FIRST, step("user", started=40), step("assistant", ended=46)], "fail"),
        ([*FIRST, step("user"), step("assistant", ended=46)], "error"),
        ([step("user", started=0), call(started=1, ended=2), step("assistant")], "error"),
        ([step("user", started=0), call(started=1, ended=9), step("assistant")], "fail"),
        ([step("user", started=3), step("assistant", ended=3)], "error"),
        ([step("user", started=3), step("assistant", ended=1)], "error"),
        ([call(started=1, ended=2)], "error"),
        ([step("user", started=0)], "error"),
    ],
)
def test_seconds_for_each_turn(steps, status):
    assert verdict(FIVE_SECONDS, *steps).status == status


def test_a_slow_turn_is_named_by_its_last_step():
    assert verdict(FIVE_SECONDS, *FIRST, step("user", started=40), step("assistant", ended=46)).steps == (3,)


def test_turns_cannot_be_told_apart_without_the_messages():
    assert (
        verdict(FIVE_SECONDS, call(started=0, ended=1), call(started=40, ended=41), missing=["text"]).status == "error"
    )


def test_an_amount_that_a_tool_only_repeats_is_the_users():
    steps = step("user", "$900?"), call(args={"n": 900}, result={"n": 900}), step("assistant", "Yes, $900.")
    assert verdict(AMOUNTS, *steps).reason.endswith("that no earlier result gave")


def test_an_amount_may_be_from_a_call_that_was_not_captured():
    assert verdict(AMOUNTS, step("assistant", "$900"), missing=["tools"]).status == "error"


@pytest.mark.parametrize(("said", "status"), [("Order A-1", "pass"), ("My order", "fail")])
def test_a_value_that_must_come_from_the_user(said, status):
    check = {"every": {"must": {"sourced": "id", "sourced_from": "user"}}}
    assert verdict(check, step("user", said), call(result="A-1"), call(args={"id": "A-1"})).status == status


def test_a_source_needs_values():
    with pytest.raises(InputError, match="needs `sourced`"):
        verdict({"every": {"must": {"sourced_from": "tools"}}}, call())
