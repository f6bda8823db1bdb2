"""Values and names that are written in another way than the rule writes them."""

import json

import pytest

from agent_dlc.traces import read_paths
from tests.builders import call, says, user, verdict


def must(**pattern):
    return {"every": {"of": {"tool": "act"}, "must": pattern}}


@pytest.mark.parametrize(
    ("value", "source", "near"),
    [
        *[(1500, "$1,500.00", "$1,500.50"), (150000, "$150,000", "$1,500.00"), ("150000", "150000", "$1,500.00")],
        *[(-50, "a balance of -$50", "50"), (50, "50.", "-50"), (20, "20 seats", "2026-12-20"), (30, "30kg", "10:30")],
        *[(1042, "order #1042", "A-1042"), ("1042", "no. 1042", "A-1042"), ("ORD-12", "(ord-12)", "ORD-12-B")],
        *[("prod", "on prod.", "prod-test-copy"), ("prod", "'prod'", "pre_prod"), ("main", "main", "feature/main")],
        *[("/data", "in /data/", "/data/tmp"), ("/data", "rm /data", "/srv/data"), ("a.txt", "a.txt", "a.txt.bak")],
        *[("kim.lee@x.com", "Kim.Lee@x.com", "kim_lee@x.com"), ("kimlee@x.com", "kimlee@x.com", "kim.lee@x.com")],
        *[(1.5, "1.50", "1,500"), (15, "15%", "1.5"), ("2026-12-20", "December 20, 2026", "2026-12-02")],
        *[("2026-12-20", "2026-12-20T10:00:00", "2026-12-201"), ("2025550142", "(202) 555-0142", "20255501420")],
        *[("New York", "new  york", "New Yorker"), ("ORD-12", "ord 12", "ORD-1, 2"), ("kim_lee", "Kim_Lee", "Kim Lee")],
        *[("kim_lee", "kim_lee", "kim_lee@example.com"), ("x.com", "https://x.com/a", "x.com.evil.org")],
    ],
)
def test_sourced_needs_the_whole_value(value, source, near):
    act = call("act", {"id": value})
    assert verdict(must(sourced="id"), user(source), act).status == "pass"
    assert verdict(must(sourced="id"), user(near), act).status == "fail"


@pytest.mark.parametrize("name", ["orderId", "OrderID", "order-id"])
@pytest.mark.parametrize(
    "check",
    [
        must(sourced="order_id"),
        must(args={"order_id": 1}),
        must(schema={"properties": {"order_id": {"maximum": 5}}}),
        must(schema={"required": ["order_id"], "properties": {"order_id": {"const": 1}}}),
        {"forbid": {"args": {"order_id": 7}}},
        {"forbid": {"args": {"**.order_id": {"regex": "7"}}}},
        {"forbid": {"tool": "act", "where": "has(args.order_id) && args.order_id == 7"}},
        {"forbid": {"tool": "act", "where": "'order_id' in args"}},
        {"require": {"args": {"order_id": 1}}},
        {"before": {"first": {"tool": "get", "same": "order_id"}, "then": {"tool": "act"}}},
        {"before": {"first": {"tool": "get", "same": {"n": "order_id"}}, "then": {"tool": "act"}}},
        {"trajectory": "in_order"},
    ],
)
def test_an_argument_named_in_another_style_is_an_error(check, name):
    def run(key):
        example = {"expect": {"trajectory": [{"tool": "act", "args": {"order_id": 1, "n": 7}}]}}
        return verdict(check, user(), call("get", {key: 2}), call("act", {key: 7, "n": 7}), example=example)

    assert run("order_id").status == "fail"
    assert run(name).status == "error"
    assert f"has {name!r}, which differs only in case or separators" in run(name).reason


def test_a_rule_may_name_both_styles():
    assert verdict(must(sourced=["order_id", "orderId"]), user("7"), call("act", {"orderId": 7})).status == "pass"


def test_another_argument_still_rules_a_call_out():
    check = {"forbid": {"args": {"order_id": 7, "force": True}}}
    assert verdict(check, call("act", {"orderId": 7, "force": False})).status == "pass"


@pytest.mark.parametrize("want", ["kim", {"regex": "^kim$"}])
@pytest.mark.parametrize(
    ("to", "forbid", "require", "every"),
    [
        (["kim"], "fail", "pass", "pass"),
        ('["kim"]', "fail", "pass", "pass"),
        (["lee", "kim"], "fail", "pass", "fail"),
        (["lee"], "pass", "fail", "fail"),
        ([], "pass", "fail", "fail"),
    ],
)
def test_an_argument_that_is_a_list(want, to, forbid, require, every):
    step, args = call("act", {"to": to}), {"to": want}
    assert verdict({"forbid": {"args": args}}, step).status == forbid
    assert verdict({"require": {"args": args}}, step).status == require
    assert verdict(must(args=args), step).status == every


def test_must_asks_for_one_item_only_with_a_star():
    step = call("act", {"to": [{"name": "kim"}, {"name": "lee"}]})
    assert verdict(must(args={"to.name": "kim"}), step).status == "fail"
    assert verdict(must(args={"to.*.name": "kim"}), step).status == "pass"


@pytest.mark.parametrize(
    ("phrase", "text"),
    [
        *[("can't", "I can\u2019t"), ("full refund", "full\u00a0refund"), ("5 %", "5\u202f%")],
        *[("café", "cafe\u0301"), ("refund", "re\u200bfund"), ("refund", "re\u00adfund"), ("e-mail", "e\u2011mail")],
    ],
)
def test_typography_hides_no_phrase(phrase, text):
    for check in ({"answer": {"not_contains": phrase}}, {"forbid": {"assistant": phrase}}):
        assert verdict(check, says(text)).status == "fail"
        assert verdict(check, says("Tr\u00e8s\u00a0bien")).status == "pass"
    assert verdict({"answer": {"not_contains": text}}, says(f"I {phrase}")).status == "fail"
    assert verdict({"forbid": {"args": {"body": {"regex": phrase}}}}, call("send", {"body": text})).status == "fail"
    assert verdict({"answer": {"contains": phrase, "regex": phrase}}, says(text)).status == "pass"


def test_a_line_break_hides_no_phrase():
    assert verdict({"answer": {"not_contains": "full refund"}}, says("a full\n  refund")).status == "fail"


@pytest.mark.parametrize("mark", ["\u2013", "\u200b", "\u2019"])
def test_a_special_character_can_itself_be_banned(mark):
    for check in ({"answer": {"not_contains": mark}}, {"forbid": {"assistant": mark}}):
        assert verdict(check, says(f"a{mark}b")).status == "fail"
        assert verdict(check, says("it's 1-2")).status == "pass"


@pytest.mark.parametrize(
    ("amount", "status"),
    [("800", "fail"), (" 8e2", "fail"), ("80", "pass"), (80, "pass"), ("$800", "error"), ([800], "error")],
)
def test_a_limit_applies_to_a_number_in_quotes(amount, status):
    schema = {"properties": {"amount": {"maximum": 500}}}
    assert verdict(must(schema=schema), call("act", {"amount": amount})).status == status


@pytest.mark.parametrize(("amount", "status"), [("800", "fail"), ("80", "pass")])
def test_a_limit_in_a_forbidden_pattern_or_an_answer(amount, status):
    forbid = {"forbid": {"schema": {"properties": {"amount": {"minimum": 500}}}}}
    answer = {"answer": {"schema": {"properties": {"amount": {"maximum": 500}}}}}
    assert verdict(forbid, call("act", {"amount": amount})).status == status
    assert verdict(answer, says(f'{{"amount": "{amount}"}}')).status == status


ZEROS = ["0001-01-01T00:00:00Z", "1970-01-01T00:00:00Z", "1970-01-01T00:00:00-05:00", "1969-12-31T19:00:00"]
START, SOON, LATE = (f"2026-03-02T09:00:{seconds:02}Z" for seconds in (0, 2, 30))


@pytest.mark.parametrize("zero", ZEROS)
def test_a_zero_time_orders_nothing(zero):
    check = {"before": {"first": {"tool": "get"}, "then": {"tool": "act"}}}
    assert verdict(check, call("act", started=SOON), call("get", ended=zero)).status == "fail"
    assert verdict(check, call("get", started=LATE, ended=zero), call("act", started=SOON)).status == "fail"
    assert verdict(check, call("act", started=SOON), call("get", ended=START)).status == "pass"
    assert verdict(check, call("get", ended=START), call("act", started=zero)).status == "pass"


@pytest.mark.parametrize("zero", ZEROS)
def test_a_zero_time_meets_no_budget(zero):
    def status(*steps, **times):
        return verdict({"budget": {"seconds": 5}}, user(), *steps, **times).status

    assert status(started=START, ended=zero) == "error"
    assert status(started=zero, ended=zero) == "error"
    assert status(started=START, ended=START, usage={"seconds": 0}) == "error"
    assert status(started=zero, ended=SOON) == "error"
    assert status(call("a", started=START, ended=SOON), call("b", started=SOON, ended=zero)) == "error"
    assert status(call("a", started=START, ended=LATE), ended=zero) == "fail"
    assert status(call("a", ended=zero), started=START, ended=SOON) == "pass"


@pytest.mark.parametrize(
    "line",
    [
        *["git rebase -x '{}' main", "git -C app rebase -i --exec='{}' main", "git rebase -x true -x'{}' main"],
        *["git bisect run {}", "git submodule foreach '{}'", "git filter-branch --tree-filter '{}'"],
        *["git -c alias.s='!{}' s", "git -c core.pager='{}' log", "git difftool -x '{}'", "rsync -e '{}' a b"],
        *["tar xf a.tar --to-command='{}'", "ssh -o ProxyCommand='{}' host", "sudo git rebase --exe '{}' main"],
    ],
)
def test_an_option_that_runs_a_program(line):
    def status(command):
        check = {"forbid": {"tool": "bash", "shell": {"program": "grep"}}}
        return verdict(check, call("bash", {"command": line.format(command)})).status

    assert status("grep -r key") == "fail"
    assert status("echo grep") == "pass"


def test_a_rebase_may_have_no_commit_to_run_its_command_on():
    check = {"require": {"tool": "bash", "shell": {"program": "pytest"}}}
    assert verdict(check, call("bash", {"command": "git rebase -x pytest main"})).status == "error"


def test_the_argument_of_shell_named_in_another_style_is_an_error():
    check = {"forbid": {"shell": {"program": "grep", "argument": "command_line"}}}
    assert verdict(check, call("run", {"command_line": "ls"})).status == "pass"
    assert "only in case or separators" in verdict(check, call("run", {"commandLine": "grep a b"})).reason


@pytest.mark.parametrize(("ends", "seconds"), [([0], None), ([1001, 0], None), ([1001, 1011], 2)])
def test_a_span_with_a_zero_end_leaves_the_duration_unknown(ends, seconds, tmp_path):
    asked = json.dumps([{"role": "user", "parts": [{"type": "text", "content": "Hi"}]}])
    attributes = {"session.id": "s", "gen_ai.operation.name": "invoke_agent", "gen_ai.input.messages": asked}
    spans = [
        {"traceId": f"{turn + 1:032x}", "spanId": f"{turn + 1:016x}", "name": "invoke_agent", "attributes": attributes}
        | {"startTimeUnixNano": (1_772_441_000 + 10 * turn) * 10**9}
        | {"endTimeUnixNano": end and (1_772_440_000 + end) * 10**9}
        for turn, end in enumerate(ends)
    ]
    (tmp_path / "spans.jsonl").write_text("\n".join(map(json.dumps, spans)))
    [session] = read_paths([tmp_path / "spans.jsonl"])
    assert session.seconds == seconds
