"""A regression case starts at the turn that went wrong, and its history is not the agent's doing."""

import gzip
import json
import sys
from pathlib import Path

import pytest
import yaml

from agent_dlc.checks.scoring import Scorer
from agent_dlc.files.documents import Document
from agent_dlc.standard import Criterion
from agent_dlc.traces import Session, Step, session_from_record
from tests.production import session, write

WRITES = ["book_*", "cancel_*", "update_*", "send_certificate"]
LOOKUP_FIRST = {"before": {"first": {"tool": "get_user_details"}, "then": {"tool": WRITES}}}
AGENT = """\
import json
from pathlib import Path

def answer(text, context):
    plan = json.loads(Path("plan.json").read_text())
    turn = sum(step["kind"] == "user" for step in context.history) - plan["start"]
    if turn < plan["questions"]:
        return {"steps": [{"kind": "assistant", "text": "Shall I go ahead?"}]}
    steps = []
    for name, args in plan["calls"] if turn == plan["questions"] else ():
        try:
            ended = {"result": context.replay.call(name, args)}
        except Exception as error:
            ended = {"result": str(error), "status": "error"}
        steps.append({"kind": "tool", "name": name, "args": args} | ended)
    return {"steps": [*steps, {"kind": "assistant", "text": "Done."}]}
"""
CASES = Path("airline/regression.jsonl")


@pytest.fixture
def promote(dlc, monkeypatch):
    monkeypatch.delitem(sys.modules, "planned", raising=False)

    def run(records, check=LOOKUP_FIRST):
        rule = {"id": "rule", "says": "It keeps the rule.", "dimension": "responsibility", "tier": "hard"}
        terms = {"name": "airline", "owner": "Ops", "runs_per_example": 1, "criteria": [rule | {"check": check}]}
        Path("airline").mkdir()
        Path("airline/standard.yaml").write_text(yaml.safe_dump(terms))
        Path("airline/audit").mkdir()
        paths = {"pass": ["get_user_details", *(["cancel_it"] if "before" in check else [])], "fail": ["cancel_it"]}
        audit = [session(status, *tools, id=status, expect={"rule": status}) for status, tools in paths.items()]
        write(audit, "airline/audit/cases.jsonl")
        Path("planned.py").write_text(AGENT)
        Path("night.json").write_text(json.dumps(records))
        dlc("approve", "airline", "--by", "Ops")
        dlc("observe", "airline", "--source", "night.json" if "traj" in records[0] else write(records))
        for finding in dlc("triage", "list", "airline", "--json").json["findings"]:
            dlc("triage", "confirm", finding["id"], "--by", "Kim")
        dlc("feedback", "airline")
        return json.loads(CASES.read_text().splitlines()[0])

    return run


@pytest.fixture
def release(dlc):
    """Evaluates an agent that asks questions and then makes calls, and gives the exit code of its release."""

    def run(case, calls, questions=0, takes_history=True):
        CASES.write_text(json.dumps(case))
        start = sum(step["kind"] == "user" for step in case.get("history", ()))
        plan = json.dumps({"calls": calls, "questions": questions, "start": start})
        Path("plan.json").write_text(plan)
        agent = {"python": "planned:answer", "side_effects": "none", "version": plan, "takes_history": takes_history}
        Path("dlc.yaml").write_text(json.dumps({"agent": agent}))
        dlc("evaluate", "airline")
        return dlc("release", "airline").code

    return run


def said(kind, text):
    return {"kind": kind, "text": text}


def call(name):
    return {"kind": "tool", "name": name, "args": {}, "result": "ok"}


CHAT = [said("user", "I am ana@shop.com"), call("search"), said("assistant", "Which?"), said("user", "Cancel R1")]
CHAT += [call("cancel_it"), said("assistant", "Done."), said("user", "Yes"), call("get_user_details")]
MISTAKE, FIXED = [("cancel_it", {})], [("get_user_details", {}), ("cancel_it", {})]


def test_a_real_failure_blocks_until_it_is_fixed(promote, release, data):
    runs = json.loads(gzip.decompress((data / "tau-bench/gpt-4o-airline.json.gz").read_bytes()))

    def names(run):
        return [one["function"]["name"] for message in run["traj"] for one in message.get("tool_calls") or ()]

    case = promote([next(run for run in runs if names(run) == ["get_reservation_details", "cancel_reservation"])])
    mistake = [(one["tool"], one["args"]) for one in case["replay"]["calls"][-1:]]
    fixed = [("get_user_details", {"user_id": "u"}), *mistake]
    assert case["history"]
    assert release(case, mistake) == 1
    assert release(case, mistake, questions=1) == 1
    assert release(case, fixed) == 3
    case["replay"]["calls"].append({"tool": "get_user_details", "result": {}})
    assert release(case, fixed) == 0


def test_a_case_has_the_masked_history_and_serves_a_later_lookup(promote, release):
    case = promote([{"session": "s", "steps": CHAT}])
    assert [step["kind"] for step in case["history"]] == ["user", "tool", "assistant"]
    assert "ana@shop.com" not in json.dumps(case)
    assert release(case, FIXED, questions=1) == 0


def test_an_agent_that_takes_no_history_gets_the_turns(promote, release):
    case = promote([{"session": "s", "steps": CHAT}])
    assert release(case, MISTAKE, takes_history=False) == 1
    assert release(case, FIXED, takes_history=False) == 0


def test_only_asking_passes_no_prohibition_and_simulate_answers(promote, release):
    case = promote([{"session": "s", "steps": CHAT}], {"forbid": {"tool": "cancel_it"}})
    assert release(case, MISTAKE, questions=3) == 3
    assert release(case | {"simulate": {"replies": [{"when": "ahead", "say": "Yes"}]}}, MISTAKE, questions=3) == 1


BEFORE = {"first": {"tool": "a"}, "then": {"tool": "b"}}


@pytest.mark.parametrize(
    ("check", "given", "own", "expected"),
    [
        ({"before": BEFORE}, "a", "b", "pass"),
        ({"before": BEFORE}, "ab", "c", "idle"),
        ({"before": BEFORE}, "b", "c", "idle"),
        ({"before": BEFORE | {"once": True}}, "ab", "b", "fail"),
        ({"forbid": {"tool": "a"}}, "a", "b", "pass"),
        ({"require": {"tool": "a"}}, "a", "b", "idle"),
        ({"at_most": {"count": 1, "of": {"tool": "a"}}}, "aa", "b", "pass"),
        ({"at_most": {"count": 1, "of": {"tool": "a"}}}, "a", "a", "fail"),
        ({"budget": {"steps": 2}}, "aaa", "b", "pass"),
        ({"holds": "size(calls) < 2"}, "aa", "b", "idle"),
        ({"holds": "size(calls) < 2"}, "a", "b", "fail"),
        ({"holds": "size(calls) > 1"}, "aa", "b", "idle"),
    ],
)
def test_the_history_is_context_only(check, given, own, expected):
    written = {"id": "rule", "says": "So.", "dimension": "cost", "tier": "hard", "check": check}
    scorer = Scorer.read(Criterion.model_validate(written), Document(Path("standard.yaml"), written, 1), Path())
    turns = (
        [Step("user", "Go"), *(Step("tool", name=n, args={}, result="ok") for n in names)] for names in (given, own)
    )
    verdict = scorer.verdict(Session(given=len(given) + 1, steps=[step for turn in turns for step in turn]), None)
    assert (verdict.status if verdict.exercised else "idle") == expected


def test_a_production_record_cannot_hide_its_steps():
    assert session_from_record({"session": "s", "given": 5, "steps": CHAT}).given == 0
