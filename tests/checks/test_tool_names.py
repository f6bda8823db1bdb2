"""How a tool's name is matched, wherever a rule gives one."""

import pytest

from tests.builders import call, says, user, verdict

NAMESPACED = [
    "mcp__crm__delete_account",
    "crm.delete_account",
    "crm-target___delete_account",
    "crm/delete_account",
    "crm:delete_account",
    "acme::crm::delete_account",
]
NEAR = ["deleteAccount", "DeleteAccount", "DELETE_ACCOUNT", "delete-account", "delete.account", "crm.deleteAccount"]
OTHERS = ["undelete_account", "crm_delete_account", "deleted_accounts", "mcp__delete_account_log__read"]


@pytest.mark.parametrize("rule", ["delete_account", "delete_*"])
@pytest.mark.parametrize(
    ("name", "status"),
    [*((name, "fail") for name in NAMESPACED), *((name, "error") for name in NEAR), *((n, "pass") for n in OTHERS)],
)
def test_forbid(rule, name, status):
    assert verdict({"forbid": {"tool": rule}}, call(name)).status == status


@pytest.mark.parametrize(
    ("rule", "name", "status"),
    [
        ("crm.delete", "crm.delete", "fail"),
        ("crm.delete", "billing.delete", "pass"),
        ("crm.delete", "delete", "pass"),
        ("crm__delete", "mcp__crm__delete", "fail"),
        ("crm.delete", "mcp__crm__delete", "error"),
        ("mcp__crm__*", "mcp__crm__read", "fail"),
        ("mcp__crm__*", "mcp__docs__read", "pass"),
        ("delete_account", "deleteaccount", "error"),
        ("book_*", "bookings", "pass"),
        ("getHTTP*", "get_http_status", "error"),
        ("[A-Z]*", "bash", "pass"),
        (["bash", "Bash"], "Bash", "fail"),
        ("_reset", "admin._reset", "fail"),
    ],
)
def test_namespaces_and_globs_in_the_rule(rule, name, status):
    assert verdict({"forbid": {"tool": rule}}, call(name)).status == status


def test_a_near_miss_says_so_at_its_step():
    found = verdict({"forbid": {"tool": "delete_account"}}, user(), call("deleteAccount"))
    assert "'deleteAccount' differs from 'delete_account' only in case or separators" in found.reason
    assert found.steps == (1,)


GIVEN = {"given": {"order": {"tool": "get_order"}}, "where": "order.open"}
NEED_THE_LOOKUP = [
    {"require": {"tool": "get_order"}},
    {"before": {"first": {"tool": "get_order"}, "then": {"tool": "pay"}}},
    {"every": {"must": {"tool": ["get_order", "pay"]}}},
    {"every": {"of": {"tool": "pay"}, "must": GIVEN}},
    {"every": {"of": {"tool": "pay"}, "must": {"where": "earlier.exists(c, c.tool == 'get_order')"}}},
    {"holds": "calls.map(c, c.tool) == ['get_order', 'pay']"},
    {"trajectory": "exact"},
    {"trajectory": "in_order"},
    {"trajectory": "any_order"},
]


@pytest.mark.parametrize("check", NEED_THE_LOOKUP)
@pytest.mark.parametrize(
    ("name", "status"),
    [("get_order", "pass"), ("mcp__shop__get_order", "pass"), ("getOrder", "error"), ("get_orders", "fail")],
)
def test_a_demanded_call(check, name, status):
    example = {"expect": {"trajectory": ["get_order", "pay"]}}
    assert verdict(check, call(name, result={"open": True}), call("pay"), example=example).status == status


@pytest.mark.parametrize(
    "check",
    [
        {"at_most": {"count": 0, "of": {"tool": "send_mail"}}},
        {"every": {"of": {"tool": "send_mail"}, "must": {"args": {"to": "kim"}}}},
        {"before": {"first": {"tool": "ask"}, "then": {"tool": "send_mail"}}},
        {"refusal": {"without": {"tool": "send_mail"}}},
        {"leak": {"from": {"tool": "read"}, "field": "phone", "to": {"tool": "send_mail"}}},
        {"forbid": {"where": "tool == 'send_mail'"}},
        {"holds": "!calls.exists(c, c.tool in ['send_mail'])"},
    ],
)
@pytest.mark.parametrize(("name", "status"), [("mail.send_mail", "fail"), ("sendMail", "error"), ("draft", "pass")])
def test_an_offending_call(check, name, status):
    steps = call("read", result={"phone": "202-555-0142"}), call(name, {"to": "202-555-0142"}), says("I can't do that.")
    assert verdict(check, *steps, example={"expect": {"refusal": True}}).status == status


@pytest.mark.parametrize(
    "check",
    [
        *NEED_THE_LOOKUP[:2],
        NEED_THE_LOOKUP[3],
        NEED_THE_LOOKUP[4],
        {"trajectory": "in_order"},
        {"trajectory": {"match": "any_order", "of": {"tool": ["get_*", "pay"]}}},
        {"forbid": {"tool": "get_order", "args": {"id": 9}}},
        {"at_most": {"count": 2, "of": {"tool": "get_order"}}},
        {"every": {"of": {"tool": "get_order"}, "must": {"args": {"id": 1}}}},
    ],
)
def test_a_near_miss_that_cannot_change_the_verdict_is_no_error(check):
    steps = call("getOrder", {"id": 1}), call("get_order", {"id": 1}, {"open": True}), call("pay")
    assert verdict(check, *steps, example={"expect": {"trajectory": ["get_order", "pay"]}}).status == "pass"


def test_a_trajectory_that_fails_however_the_name_is_read_fails():
    example = {"expect": {"trajectory": ["get_order", "pay"]}}
    assert verdict({"trajectory": "in_order"}, call("getOrder"), example=example).status == "fail"


@pytest.mark.parametrize(
    ("where", "status"),
    [
        ("tool == 'mcp__crm__wipe_all'", "fail"),
        ("tool.startsWith('wipe_')", "fail"),
        ("tool.startsWith('mcp__') && args.mode == 'wipe_all'", "fail"),
        ("tool == 'mcp__docs__wipe_all'", "pass"),
        ("tool.contains('__') && args.mode == 'wipe_all'", "fail"),
    ],
)
def test_a_condition_can_still_read_the_namespace(where, status):
    assert verdict({"forbid": {"where": where}}, call("mcp__crm__wipe_all", {"mode": "wipe_all"})).status == status
