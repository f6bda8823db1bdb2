"""Judged criteria on their way through calibrate, evaluate, release and audit."""

import json
from pathlib import Path

import pytest

from agent_dlc.adapters.judges.local import LocalJudge
from tests.builders import AUDIT, NO_WIPE, SOLVED, call, criterion, says, user, write_lines, write_standard
from tests.fixtures.judges import refusal
from tests.fixtures.retrieval import by_the_letter


def grounded(name="grounded", tier="gate", tool="search"):
    more = {"threshold": 0.7} if tier == "gate" else {}
    return criterion(name, {"retrieval": {"metric": "groundedness", "tool": tool}}, tier) | more


def steps(days, said=None):
    found = call("search", {"q": "leave"}, [f"Leave is {days} days."])
    return [user("What about leave?"), found, says(f"Leave is {said or days} days.")]


def runs(count=4, said=None):
    rows = [
        {"session": f"s{n}", "example": f"e{n}", "outcome": {"reward": 1}, "steps": steps(100 + n, said)}
        for n in range(count)
    ]
    return write_lines("runs.jsonl", rows)


@pytest.fixture
def decide(dlc, judge):
    judge.configure()
    judge.answer = by_the_letter
    folder = write_standard([NO_WIPE, SOLVED, grounded()], audit=AUDIT)
    labels = [
        {"steps": steps(n, said), "expect": {"grounded": label}, "labelled_by": "a script"}
        for n in range(10)
        for label, said in (("pass", None), ("fail", 99))
    ]
    Path(folder, "labels").mkdir()
    write_lines(Path(folder, "labels/all.jsonl"), labels)
    dlc("approve", folder, "--by", "owner")

    def run(path):
        dlc("evaluate", folder, "--runs", path)
        ran = dlc("release", folder, "--json")
        assert ran.out, ran.err
        return ran.json["decision"]

    run.folder = folder
    return run


def test_a_retrieval_gate_decides_only_once_calibrated(dlc, decide):
    assert decide(runs(30)) == "inconclusive"
    assert dlc("calibrate", decide.folder).code == 0
    assert decide(runs(30)) == "release"
    assert decide(runs(30, said=99)) == "blocked"


def test_a_blank_reference_is_no_pass_and_a_structured_one_goes_as_json(dlc, judge):
    Path("dlc.yaml").write_text(
        json.dumps({"judges": {"default": judge.settings(), "aws": judge.settings("agentcore")}})
    )
    sent = []

    def agree(asked):
        if asked.data:
            return {"reasoning": "It agrees.", "steps": [], "verdict": "pass"}
        [reference] = asked.body["evaluationReferenceInputs"]
        sent.append(json.loads(reference["expectedResponse"]["text"]))
        return [{"context": reference["context"], "value": 1}]

    judge.answer = agree
    correct = {"using": "aws", "evaluator": "Builtin.Correctness", "min": 0.5, "expected_response": "answer"}
    checks = {"judge": {"rubric": "It agrees.", "reference": "answer"}, "agentcore": correct}
    folder = write_standard([criterion(key, {key: check}, "monitor") for key, check in checks.items()])
    golden = [{"id": f"e{n}", "input": f"q{n}", "expect": {"answer": one}} for n, one in enumerate([" ", {"ok": True}])]
    Path(folder, "golden.yaml").write_text(json.dumps(golden))
    found = dlc("evaluate", folder, "--runs", runs(2), "--json").json["criteria"]
    assert [(found[key]["pass"], found[key]["error"]) for key in checks] == [(1, 1), (1, 1)]
    assert sent == [{"ok": True}]


def test_a_quota_that_ends_releases_nothing(dlc, judge, decide):
    dlc("calibrate", decide.folder)

    def until_quota(asked):
        spent = any(f"{days} days" in json.dumps(asked.data) for days in (101, 102, 103))
        return refusal(429, "ServiceQuotaExceededException") if spent else by_the_letter(asked)

    judge.answer = until_quota
    assert decide(runs()) == "inconclusive"
    counts = dlc("evaluate", decide.folder, "--rescore", "latest", "--json").json["criteria"]["grounded"]
    assert (counts["pass"], counts["fail"], counts["error"]) == (1, 0, 3)


@pytest.mark.parametrize(("tier", "times"), [("gate", 1), ("monitor", 0)])
def test_evaluate_cautions_once_against_a_local_judge_that_blocks(dlc, tier, times):
    Path("dlc.yaml").write_text("judge: {local: {model: ./absent}}")
    ran = dlc("evaluate", write_standard([grounded("one", tier), grounded("two", tier)]), "--runs", runs())
    assert ran.err.count(LocalJudge.caution) == times


@pytest.mark.parametrize(("tool", "warned"), [("serch", True), ("search", False)])
def test_audit_warns_of_a_misspelt_retriever(dlc, tool, warned):
    folder = write_standard([grounded(tier="monitor", tool=tool)])
    warnings = dlc("audit", folder, "--runs", runs(), "--json").json["warnings"]
    assert any("did you mean 'search'" in one for one in warnings) == warned
