"""Judged verdicts, from the command line to the store and out again."""

from pathlib import Path

import pytest

from agent_dlc.runtime.project import Project
from agent_dlc.store.evaluations import latest_evaluation, runs_of
from agent_dlc.store.sessions import load_observed
from tests.builders import AUDIT, NO_WIPE, SOLVED, criterion, says, user, write_lines, write_standard
from tests.stored import stored_bytes

EMAIL = "ann.lee@shop.org"
POLITE = criterion("polite", {"judge": "The answer is polite."}, "monitor")
RUNS = [
    {"session": name, "example": name, "user": "ann", "outcome": {"reward": 1}, "steps": [user(EMAIL), says(name)]}
    for name in ("pass", "fail")
]


@pytest.fixture
def folder(judge):
    judge.configure(config={"prices": {"default": {"input": 1, "output": 10}}})
    judge.answer = lambda asked: {"reasoning": f"To {EMAIL}.", "steps": [1], "verdict": asked.data["steps"][1]["text"]}
    write_lines("runs.jsonl", RUNS)
    return write_standard([NO_WIPE, SOLVED, POLITE], audit=AUDIT)


def stored():
    with Project.open().workspace.read() as con:
        evaluation = latest_evaluation(con)
        return evaluation, [run.verdicts["polite"] for run in runs_of(con, evaluation.id)]


def test_evaluate_stores_verdicts_and_cost_and_prune_erases_them(dlc, judge, folder):
    first, again = (dlc("evaluate", folder, "--runs", "runs.jsonl", "--json").json for _ in range(2))
    assert (first["cost"]["evaluators"], again["cost"]["evaluators"]) == (pytest.approx(0.004), 0)
    assert first["evaluation"] == again["evaluation"]
    evaluation, (passed, failed) = stored()
    assert evaluation.judges == {"polite": "openai:judge-1@127.0.0.1"}
    assert (passed.details["cited"], failed.status) == ([1], "fail")
    assert dlc("prune", "--user", "ann").code == 0
    assert [(one.status, one.details) for one in stored()[1]] == [("pass", None), ("fail", None)]
    assert EMAIL.encode() not in stored_bytes()


def test_runs_that_are_filtered_out_are_not_judged(dlc, judge, folder):
    dlc("evaluate", folder, "--runs", "runs.jsonl", "--example", "fail")
    assert len(judge.asked) == 1


def test_exports_carry_over_verdicts_masked(dlc, judge, folder):
    dlc("approve", folder, "--by", "owner")
    dlc("evaluate", folder, "--runs", "runs.jsonl", "--verdicts", "verdicts.jsonl")
    dlc("release", folder, "--bundle", "bundle")
    verified = dlc("verify", "bundle", "--json").json
    assert verified["verified"]
    assert "polite" in verified["notes"][0]
    assert len(judge.asked) == 2
    for text in (Path(name).read_text() for name in ("verdicts.jsonl", "bundle/verdicts.jsonl")):
        assert EMAIL not in text
        assert text.count("@example.com") == 2


def test_observe_judges_each_session_once(dlc, judge, folder):
    dlc("doctor", folder, "--source", "runs.jsonl")
    assert not judge.asked
    dlc("observe", folder, "--source", "runs.jsonl")
    assert len(judge.asked) == 2
    with Project.open().workspace.read() as con:
        assert load_observed(con, "test", "pass").verdicts["polite"].details["cited"] == [1]
    dlc("prune", "--user", "ann")
    with Project.open().workspace.read() as con:
        assert con.execute("SELECT count(details) FROM verdicts").fetchall() == [(0,)]


def test_inspect_shows_the_score_and_the_evidence(dlc, judge):
    judge.configure("agentcore")
    judge.answer = lambda asked: [
        {"context": {"spanContext": {"traceId": trace}}, "value": 0.25, "label": "Unhelpful"}
        for trace in asked.body["evaluationTarget"]["traceIds"]
    ]
    check = {"agentcore": {"evaluator": "Builtin.Helpfulness", "min": 0.5}}
    dlc("evaluate", write_standard([criterion("helps", check, "monitor")]), "--runs", write_lines("runs.jsonl", RUNS))
    shown = dlc("inspect", "--session", "fail").out
    assert "score: 0.25" in shown
    assert "label Unhelpful" in shown
