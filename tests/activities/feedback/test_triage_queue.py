"""Leads, findings that come back, the reviewer's other actions, and what a dismissal leaves."""

import json
from pathlib import Path

import pytest

from agent_dlc.activities.define.cases import read_labels
from agent_dlc.activities.observe.leads import is_negative
from agent_dlc.standard import load_standard
from tests.activities.feedback.test_triage import REGRESSION, STANDARD, added, cases, found, observe, session  # noqa: F401
from tests.builders import criterion, says, user, write_lines, write_standard

# ruff: noqa: F811


def queue(dlc, key="findings", *options):
    return dlc("triage", "list", "shop", "--json", *options).json[key]


def leads(dlc):
    return [(one["kind"], one["tool"], one["sessions"]) for one in queue(dlc, "leads") if one["kind"] != "spot_check"]


def test_leads_are_kept_apart_and_nothing_is_new_on_the_first_night(dlc, observe):
    assert observe(*(session(f"ok-{n}", ["refund?"], "lookup") for n in range(20))) == {}
    assert [one["kind"] for one in queue(dlc, "leads")] == ["spot_check"] * 3
    twice = session("twice", ["refund?"], "lookup")
    twice["steps"].insert(1, twice["steps"][1])
    sad, odd = session("sad", ["refund?"], "lookup", feedback="thumbs_down"), session("odd", ["hi"], "lookup")
    caught = session("caught", ["refund"], "refund", feedback=False)
    assert list(observe(twice, sad, odd, caught, session("new", ["refund?"], "wire"))) == ["lookup-first"]
    assert leads(dlc) == [
        ("negative_feedback", None, 1),
        ("new_tool", "wire", 1),
        ("unknown_intent", None, 1),
        ("new_path", "lookup → lookup", 1),
    ]
    assert len(queue(dlc, "leads")) == 7
    for lead in queue(dlc, "leads"):
        assert dlc("triage", "fine", lead["id"], "--by", "Kim").code == 0
    observe(session("again", ["refund?"], "wire"), {"session": "ok-1", "feedback": {"rating": 1}})
    (back,) = queue(dlc, "leads")
    assert (back["kind"], back["reopened"]) == ("negative_feedback", True)
    assert "Session ok-1" in dlc("triage", "show", back["id"]).out


def test_feedback_is_negative_only_when_it_says_so():
    assert all(map(is_negative, [False, 0, -1, "👎", "THUMBS_DOWN", "Bad", "0", {"stars": "2"}, [{"value": "down"}]]))
    assert not any(map(is_negative, [None, True, 1, "", "thumbs up", "no problem", {"rating": 5, "retries": 0}]))


def test_a_confirmed_finding_reopens_only_with_a_new_version(dlc, observe):
    finding = observe(session("a", ["refund a"], "refund", agent_version="1"))["lookup-first"]
    dlc("triage", "confirm", finding, "--by", "Kim")
    assert added(dlc) == (1, 0)
    assert observe(session("b", ["refund b"], "refund", agent_version="1")) == {}
    assert observe(session("c", ["refund c"], "refund", agent_version="2")) == {"lookup-first": finding}
    dlc("triage", "confirm", finding, "--by", "Kim")
    assert (queue(dlc), added(dlc)) == ([], (1, 0))
    assert [case["origin"]["session"] for case in cases()] == ["a", "c"]


def test_a_case_reproduces_and_its_finding_reopens_after_it_has_passed(dlc, observe):
    Path("replayed.py").write_text(
        "import os\n"
        "def answer(text, context):\n"
        "    call = context.replay.calls[0]\n"
        "    result = context.replay.call('refund', call['args'])\n"
        "    return {'steps': [{'kind': 'tool', 'name': n, 'result': result} for n in os.environ['TOOL'].split()]}\n"
    )
    finding = observe(session("a", ["refund a"], "refund"))["lookup-first"]
    dlc("triage", "confirm", finding, "--by", "Kim")
    assert dlc("feedback", "shop", "--json").json["never_failed"] == [f"case-{finding}"]
    assert "never failed" in dlc("triage", "show", finding).out
    Path("dlc.yaml").write_text("agent: {python: 'replayed:answer'}")
    assert "nothing was run" in dlc("evaluate", "shop").err
    Path("dlc.yaml").write_text("agent: {python: 'replayed:answer', side_effects: none}")
    for tool, code, back in (("refund", 1, {}), ("lookup refund", 0, {"lookup-first": finding})):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TOOL", tool)
            assert dlc("evaluate", "shop").code == code
        assert observe(session(f"old-{tool}", ["refund"], "refund", started="2020-01-01T00:00:00Z")) == {}
        assert observe(session(tool, ["refund"], "refund")) == back
    assert dlc("feedback", "shop", "--json").json["never_failed"] == []


def test_one_conversation_is_one_case(dlc, observe):
    both = session("both", ["refund"], "refund")
    both["steps"].insert(1, {"kind": "tool", "name": "search"})
    findings = list(observe(both).values())
    for finding in findings:
        dlc("triage", "confirm", finding, "--by", "Kim")
    assert (added(dlc), len(cases())) == ((1, 0), 1)
    assert len({cases()[0]["origin"]["criterion"], *cases()[0]["origin"]["also"]}) == 2
    assert "removed" not in dlc("triage", "undo", findings[0], "--by", "Kim").err
    assert "was removed from" in dlc("triage", "undo", findings[1], "--by", "Kim").err


def test_a_later_confirmation_holds_the_case_to_its_criterion_too(dlc, observe):
    both = session("both", ["refund"], "refund")
    both["steps"].insert(1, {"kind": "tool", "name": "search"})
    (first, one), (second, other) = observe(both).items()
    for finding in (one, other):
        dlc("triage", "confirm", finding, "--by", "Kim")
        dlc("feedback", "shop")
    [case] = cases()
    assert case["origin"]["criterion"] == first
    assert case["origin"]["also"] == [second]


def test_reviewers_defer_assign_and_undo_without_overwriting_each_other(dlc, found):
    def act(action, *more, by="Kim"):
        return dlc("triage", action, found["lookup-first"], "--by", by, "--json", *more)

    assert act("assign", "--to", "Lee", "--seen", 0).json["seen"] == 1
    late = act("confirm", "--seen", 0, by="Ann")
    assert (late.code, "Kim acted" in late.err) == (2, True)
    assert [act("note", "--text", "Asked").json["recorded"] for _ in range(2)] == [True, False]
    assert (act("defer").json["state"], len(queue(dlc))) == ("deferred", 1)
    assert [act("undo", "--seen", 3).code for _ in range(2)] == [0, 2]
    assert (queue(dlc)[0]["assignee"], queue(dlc)[0]["seen"]) == ("Lee", 4)
    assert (act("undo", by="Ann").code, act("fine").code, act("defer", "--days", 0).code) == (2, 2, 2)
    act("confirm")
    act("dismiss", "--why", "A slip")
    assert (act("undo").json["state"], added(dlc)) == ("confirmed", (1, 0))
    assert not Path("shop/audit").exists()


def test_a_dismissal_is_an_audit_case_until_the_scorer_is_fixed(dlc, found, observe):
    ran = dlc("triage", "dismiss", found["lookup-first"], "--by", "Kim", "--why", "Asked ana@shop.com")
    assert (ran.code, "holds up releases" in ran.err) == (0, True)
    dlc("triage", "confirm", found["no-search"], "--by", "Kim")
    assert len(dlc("feedback", "shop", "--out", "elsewhere", "--json").json["files"]) == 2
    assert not REGRESSION.exists()
    assert [len(dlc("feedback", "shop", "--json").json["files"]) for _ in range(2)] == [2, 0]
    line = Path("shop/audit/dismissed.jsonl").read_text()
    assert line == Path("elsewhere/audit/dismissed.jsonl").read_text()
    assert (json.loads(line)["expect"], "ana@" in line) == ({"lookup-first": "pass"}, False)
    assert "dismissed.jsonl:1" in dlc("audit", "shop").out
    assert list(observe(session("same", ["refund"], "refund"))) == ["lookup-first"]
    Path("shop/standard.yaml").write_text(STANDARD.replace("{tool: refund}", "{tool: refund, status: error}"))
    assert "dismissed.jsonl:1" not in dlc("audit", "shop").out
    failed = session("real", ["refund"], "refund")
    failed["steps"][1]["status"] = "error"
    assert list(observe(failed)) == ["lookup-first"]


def test_a_judges_dismissed_failure_is_a_label(dlc, judge):
    judge.configure()
    judge.answer = lambda asked: {"reasoning": "Curt.", "steps": [1], "verdict": "fail"}
    folder = write_standard([criterion("polite", {"judge": "The answer is polite."}, "monitor")])
    write_lines("night.jsonl", [{"session": "s", "steps": [user("Hi"), says("Yes?")]}])
    dlc("observe", folder, "--source", "night.jsonl")
    listed = dlc("triage", "list", folder, "--json").json
    assert listed["leads"] == []
    dlc("triage", "dismiss", listed["findings"][0]["id"], "--by", "Kim", "--why", "It is only brief")
    assert dlc("feedback", folder).code == 0
    (label,) = read_labels(load_standard(Path(folder)))["polite"]
    assert (label.by, label.drawn, label.case.expect) == ("Kim", "flagged", {"polite": "pass"})
