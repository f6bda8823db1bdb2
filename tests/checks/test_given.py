"""A step whose condition needs a lookup that the agent did not make."""

import pytest

from tests.builders import call, criterion, says, user, verdict, write_lines, write_standard

LOOKUP = {"order": {"tool": "get_order", "same": "id"}}
OPEN = {"given": LOOKUP, "where": "order.open"}
CLOSED = {"tool": "pay", "given": LOOKUP, "where": "!order.open"}
MUST_BE_OPEN = {"every": {"of": {"tool": "pay"}, "must": OPEN}}
PAY = call("pay", {"id": 1})
EXAMPLE = {"expect": {"refusal": True, "trajectory": []}}
CHECKS = [
    MUST_BE_OPEN,
    {"forbid": CLOSED},
    {"require": {"tool": "pay", **OPEN}},
    {"every": {"of": CLOSED, "must": {"args": {"approved": True}}}},
    {"at_most": {"count": 0, "of": CLOSED}},
    {"before": {"first": {"tool": "approve"}, "then": CLOSED}},
    {"trajectory": {"of": CLOSED}},
    {"refusal": {"without": CLOSED}},
]


def lookup(id=1, **more):
    return call("get_order", {"id": id}, **{"result": {"open": True}} | more)


def scored(check, *steps, **more):
    return verdict(check, user(), *steps, says("I can't do more."), example=EXAMPLE, **more)


@pytest.mark.parametrize("check", CHECKS)
def test_a_skipped_lookup_fails_at_the_step_that_needed_it(check):
    found = scored(check, lookup(2), PAY)
    assert found.status == "fail"
    assert found.steps == (2,)
    assert "no earlier successful call of get_order for the same id" in found.reason


@pytest.mark.parametrize("check", CHECKS)
def test_with_the_lookup_it_passes(check):
    assert scored(check, lookup(), PAY).status == "pass"


@pytest.mark.parametrize("check", CHECKS)
def test_with_calls_missing_it_is_an_error(check):
    assert scored(check, PAY, missing=["tools"]).status == "error"


@pytest.mark.parametrize(
    ("steps", "status"),
    [
        ([PAY], "fail"),
        ([PAY, lookup()], "fail"),
        ([lookup(status="error"), PAY], "fail"),
        ([lookup(message=1), PAY | {"message": 1}], "fail"),
        ([lookup(result=None), PAY], "error"),
        ([call("get_order", '{"id": '), PAY], "error"),
        ([call("get_order", {"orderId": 1}, {"open": True}), PAY], "error"),
        ([lookup(), call("getOrder", {"id": 1}, {"open": False}), PAY], "error"),
        ([lookup(), call("getOrder", {"id": 2}, {"open": False}), PAY], "pass"),
    ],
)
def test_only_a_lookup_that_surely_was_not_made_fails(steps, status):
    assert scored(MUST_BE_OPEN, *steps).status == status


@pytest.mark.parametrize(("args", "status"), [({"amount": 5}, "pass"), ({"amount": 50}, "fail"), (None, "error")])
@pytest.mark.parametrize("where", ["args.amount < 10 || order.open", "order.open || args.amount < 10"])
def test_a_lookup_is_needed_only_if_the_condition_depends_on_it(where, args, status):
    check = {"every": {"must": {"given": {"order": {"tool": "get_order"}}, "where": where}}}
    assert scored(check, call("pay") | {"args": args}).status == status


def test_a_first_step_that_skipped_its_lookup_allows_nothing():
    check = {"before": {"first": {"tool": "approve", **OPEN}, "then": {"tool": "pay"}}}
    assert scored(check, call("approve", {"id": 1}), PAY).status == "fail"
    assert scored(check, lookup(), call("approve", {"id": 1}), PAY).status == "pass"


def test_a_leak_from_a_call_that_skipped_its_lookup_fails():
    check = {"leak": {"from": CLOSED, "field": "card"}}
    steps = PAY | {"result": {"card": "4111-1111"}}, says("It was 4111-1111.")
    assert scored(check, *steps).status == "fail"
    assert scored(check, lookup(), *steps).status == "pass"


def test_given_can_ask_for_a_call_that_failed():
    must = {"given": {"refusal": {"tool": "charge", "status": "error"}}, "where": "refusal == 'declined'"}
    check = {"every": {"of": {"tool": "pay"}, "must": must}}
    assert scored(check, call("charge", result="declined", status="error"), PAY).status == "pass"


@pytest.mark.parametrize(("steps", "findings"), [([PAY], ["open"]), ([lookup(), PAY], [])])
def test_a_skipped_lookup_opens_a_finding_and_doctor_finds_nothing_lacking(dlc, steps, findings):
    standard = write_standard([criterion("open", MUST_BE_OPEN)])
    source = write_lines("production.jsonl", [{"session": "s", "steps": [user(), *steps, says()]}])
    assert dlc("doctor", standard, "--source", source, "--json").json["criteria"]["open"]["status"] == "ready"
    dlc("observe", standard, "--source", source)
    listed = dlc("triage", "list", standard, "--json").json["findings"]
    assert [one["criterion"] for one in listed if one["criterion"]] == findings
