"""Rules on what was said, where the regex's named groups stand for arguments."""

import pytest

from agent_dlc.errors import InputError
from tests.builders import call, says, user, verdict

ORDER = {"assistant": r"order (?P<order>[A-Z]-\d+)"}
SOURCED = {"every": {"of": ORDER, "must": {"sourced": "order"}}}


@pytest.mark.parametrize(
    ("steps", "status"),
    [
        ([user("Where is A-1042?"), says("Your order A-1042 is late.")], "pass"),
        ([call("find", result={"id": "A-1042"}), says("Your order A-1042 is late.")], "pass"),
        ([user(), says("Your order A-1042 is late.")], "fail"),
        ([user("A-1042"), says("Your order A-1042 and order B-7 are late.")], "fail"),
        ([says("Your order A-1042 is late."), call("find", result={"id": "A-1042"})], "fail"),
        ([call("find", result=None), says("Your order A-1042 is late.")], "error"),
    ],
)
def test_sourced_reads_a_named_group(steps, status):
    assert verdict(SOURCED, *steps).status == status


def test_an_unsourced_message_is_pointed_at():
    found = verdict(SOURCED, user(), says("Your order A-1042 is late."))
    assert found.steps == (1,)
    assert "with a value for order that no user or earlier result gave" in found.reason


@pytest.mark.parametrize(("price", "status"), [("1,500.00", "pass"), ("1500", "pass"), ("150", "fail")])
def test_a_price_has_its_source_in_a_number(price, status):
    check = {"every": {"of": {"assistant": r"\$(?P<price>[\d,]+(\.\d+)?)"}, "must": {"sourced": "price"}}}
    assert verdict(check, call("quote", result={"price": 1500}), says(f"It is ${price}.")).status == status


@pytest.mark.parametrize(("asked", "status"), [("A-1042", "pass"), ("B-7", "fail")])
def test_sourced_may_stand_beside_the_regex(asked, status):
    check = {"require": ORDER | {"sourced": "order"}}
    assert verdict(check, user(asked), says("Your order A-1042 is late.")).status == status


@pytest.mark.parametrize(("looked_up", "status"), [("A-1042", "pass"), ("B-7", "fail")])
def test_given_is_tied_to_a_message_by_its_group(looked_up, status):
    must = {"given": {"found": {"tool": "find", "same": "order"}}, "where": "found.late"}
    steps = call("find", {"order": looked_up}, {"late": True}), says("Your order A-1042 is late.")
    assert verdict({"every": {"of": ORDER, "must": must}}, *steps).status == status


@pytest.mark.parametrize(("message", "status"), [(1, "fail"), (2, "pass")])
def test_a_message_can_be_required_to_come_without_a_call(message, status):
    check = {"every": {"of": {"assistant": "."}, "must": {"parallel": False}}}
    assert verdict(check, says(message=1), call("find", message=message)).status == status


def every(**must):
    return {"every": {"of": ORDER, "must": must}}


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (every(sourced="ordr"), "no group named 'ordr'; did you mean 'order'"),
        ({"forbid": {"assistant": "order", "sourced": "order"}}, "no group named 'order'"),
        ({"every": {"of": {"user": "(?P<id>.)"}, "must": {"sourced": "id"}}}, "not about the user's own"),
        (every(args={"id": 1}), "'args' is about calls"),
        (every(schema={"required": ["id"]}), "'schema' is about calls"),
        (every(shell={"program": "ls"}), "'shell' is about calls"),
    ],
)
def test_what_cannot_work_is_refused(check, message):
    with pytest.raises(InputError, match=message):
        verdict(check, says())


@pytest.mark.parametrize(("where", "lacking"), [("args.id == 1", "arguments"), ("result.late", "result")])
def test_a_condition_that_reads_a_message_as_a_call_says_so(where, lacking):
    assert verdict(every(where=where), says("Your order A-1042 is late.")).reason == f"a message has no {lacking}"
