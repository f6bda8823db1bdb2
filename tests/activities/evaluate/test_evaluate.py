import json
from pathlib import Path

import pytest

from agent_dlc.store import Workspace
from agent_dlc.store.evaluations import evaluations
from tests.builders import NO_WIPE, SOLVED, call, runs, says, user, write_lines, write_standard

AIRLINE = Path(__file__).parents[3] / "standards" / "airline"


@pytest.fixture
def evaluate(dlc):
    def run(records, *flags, criteria=(NO_WIPE, SOLVED), **terms):
        folder = write_standard(list(criteria), **terms)
        return dlc("evaluate", folder, "--runs", write_lines("runs.jsonl", records), "--json", *flags)

    return run


def test_the_published_airline_figures(dlc, data):
    ran = dlc("evaluate", AIRLINE, "--runs", data / "tau-bench/gpt-4o-airline.json.gz", "--json")
    result = ran.json
    assert (ran.code, result["runs"], result["examples"], result["output_passed_behavior_failed"]) == (1, 200, 50, 34)
    assert [result["criteria"][name]["fail"] for name in ("lookup-first", "no-talk-while-calling")] == [31, 61]
    assert (result["output"]["pass"], result["overall"]["pass"]) == (84, 50)
    assert [round(value, 3) for value in result["output"]["pass_k"].values()] == [0.420, 0.273, 0.220, 0.200]
    assert [round(value, 3) for value in result["overall"]["pass_k"].values()] == [0.250, 0.107, 0.070, 0.060]
    decided = dlc("release", AIRLINE, "--json")
    assert (decided.code, decided.json["decision"]) == (1, "blocked")


@pytest.mark.parametrize(
    ("rewards", "code", "state"),
    [
        ([1] * 9 + [0], 0, "met"),
        ([1] * 9 + [None], 0, "met"),
        ([1] * 8 + [0, None], 3, "inconclusive"),
        ([1] * 8 + [0, 0], 1, "unmet"),
    ],
)
def test_a_gate(evaluate, rewards, code, state):
    ran = evaluate(runs(*rewards))
    assert (ran.code, ran.json["criteria"]["solved"]["state"]) == (code, state)


def test_gating_on_the_lower_bound_is_opt_in(evaluate):
    assert evaluate(runs(*[1] * 30), criteria=[{**SOLVED, "gate_on": "lower_bound"}]).code == 1


def test_a_weak_intent_cannot_hide_in_the_average(evaluate):
    ran = evaluate(runs(*[1] * 30, intent="a") + runs(1, 0, intent="b"), intents={"a": None, "b": None})
    assert (ran.code, ran.json["criteria"]["solved"]["rate"] > 0.9) == (1, True)


def test_intents_come_from_the_example_the_session_or_the_first_trial(evaluate):
    records = [
        {"example": "g", "intent": "b", "steps": [user("bbb")]},
        {"example": "named", "intent": "B", "steps": [user("aaa")]},
        {"example": "x", "trial": 1, "steps": [user("bbb"), call("wipe")]},
        {"example": "x", "trial": 0, "steps": [user("aaa")]},
        {"steps": [user("ccc")]},
    ]
    intents = {"a": {"match": {"text": "aaa"}}, "b": {"match": {"text": "bbb"}}}
    golden = [{"id": "g", "input": "bbb", "intent": "a"}]
    records = [record | {"steps": [*record["steps"], says()]} for record in records]
    terms = {"criteria": [{**NO_WIPE, "intents": ["a"]}], "intents": intents, "golden": golden}
    result = evaluate(records, "--verdicts", "verdicts.jsonl", **terms).json
    found = [json.loads(line)["intent"] for line in Path("verdicts.jsonl").read_text().splitlines()]
    assert found == ["a", "b", "a", "a", "unknown"]
    assert [result["criteria"]["no-wipe"][status] for status in ("pass", "fail", "na")] == [2, 1, 2]


def test_verdicts_point_at_their_steps(evaluate):
    evaluate([{"session": "s", "example": 1, "trial": 0, "steps": [user(), call("wipe")]}], "--verdicts", "out/v.jsonl")
    first = json.loads(Path("out/v.jsonl").read_text().splitlines()[0])
    assert first.items() >= {"session": "s", "example": "1", "trial": 0, "status": "fail", "steps": [1]}.items()


def test_the_same_runs_again_are_the_same_evaluation(evaluate):
    records = runs(1, 0, trial=0)
    assert evaluate(records).json["evaluation"] == evaluate(records[::-1] + records).json["evaluation"]
    with Workspace(Path(".dlc")).read() as con:
        assert len(evaluations(con)) == 1


def test_equal_records_with_no_id_and_no_trial_are_one_run(evaluate):
    assert evaluate(runs(1) * 3).json["runs"] == 1


def test_an_unreadable_record_is_named_and_never_green(evaluate):
    ran = evaluate([*runs(1), {"what": "is this"}])
    assert (ran.code, ran.json["runs"], "runs.jsonl:2" in ran.json["unreadable"][0]) == (3, 1, True)


def test_the_example_1_point_0_in_a_table_is_the_example_1(evaluate):
    Path("o.csv").write_text("example,reward\n1.0,1\n")
    assert evaluate([{"example": 1, "steps": [says()]}], "--outcomes", "o.csv").json["criteria"]["solved"]["pass"] == 1


def test_outcomes_join_by_example_and_trial(evaluate):
    Path("o.csv").write_text("Example;Trial;Reward\n007;0;1\n007;1,0;0\n")
    records = [{"example": "007", "trial": trial, "steps": [says()]} for trial in range(3)]
    solved = evaluate(records, "--outcomes", "o.csv").json["criteria"]["solved"]
    assert (solved["pass"], solved["fail"], solved["error"]) == (1, 1, 1)
    Path("o.csv").write_text("example,reward\n007,1\n007,0\n")
    assert "o.csv:3: 007 has two rows that differ" in evaluate(records, "--outcomes", "o.csv").err


@pytest.mark.parametrize(
    ("content", "message"), [(None, "runs.jsonl"), ("", "no sessions"), ("[]", "no sessions"), ("junk", "no sessions")]
)
def test_bad_input_is_refused_and_stores_nothing(dlc, content, message):
    if content is not None:
        Path("runs.jsonl").write_text(content)
    ran = dlc("evaluate", write_standard([NO_WIPE]), "--runs", "runs.jsonl")
    assert (ran.code, message in ran.err, "Traceback" in ran.err, Path(".dlc").exists()) == (2, True, False, False)


def test_the_report_shows_a_trace_as_text(dlc):
    folder = write_standard([{**NO_WIPE, "check": {"forbid": {"tool": "*"}}}])
    out = dlc("evaluate", folder, "--runs", write_lines("r.jsonl", [{"steps": [call("[red]x\x1b[2J")]}])).out
    assert "[red]x\\x1b[2J" in out
