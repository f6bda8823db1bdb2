from pathlib import Path

import pytest

from tests.builders import NO_WIPE, SOLVED, call, criterion, runs, says, user, write_lines, write_standard


@pytest.fixture
def evaluate(dlc):
    def run(records, criteria=(SOLVED,), **more):
        folder = write_standard(list(criteria), **more)
        return dlc("evaluate", folder, "--runs", write_lines("runs.jsonl", records), "--json").json["evaluation"]

    return run


@pytest.fixture
def compare(dlc):
    return lambda: dlc("compare", "previous", "latest", "--json")


def test_tau2_has_steady_output_and_better_behavior(dlc, data, compare):
    folder = write_standard([SOLVED, criterion("one-call", {"forbid": {"tool": "*", "parallel": True}})])
    for name in ("base", "finetuned"):
        dlc("evaluate", folder, "--runs", data / f"tau2-bench/retail_gpt-4.1_{name}.json.gz")
    found = compare().json
    solved, one_call = found["criteria"].values()
    assert (solved["verdict"], solved["delta"], solved["p"]) == ("unclear", 0, 1)
    assert (one_call["verdict"], one_call["delta"], round(one_call["p"], 5)) == ("better", 0.375, 0.00073)
    assert [len(one[way]) for one in (solved, one_call) for way in ("fixed", "broken")] == [6, 6, 17, 2]
    assert (found["output"]["verdict"], found["behavior"]["verdict"]) == ("unclear", "better")


def test_23_of_30_against_18_is_unclear_even_at_its_most_lopsided(evaluate, compare):
    evaluate(runs(*[1] * 18, *[0] * 12))
    evaluate(runs(*[1] * 23, *[0] * 7))
    ran = compare()
    solved = ran.json["criteria"]["solved"]
    assert (ran.code, solved["verdict"], solved["p"]) == (0, "unclear", 0.0625)
    assert solved["more_examples"] > 0


def test_worse_exits_1_and_shows_where_the_paths_part(dlc, evaluate):
    first = evaluate(runs(*[1] * 8, steps=[user(), call("look", {"a": 1, "b": 2}), call("pay")]))
    second = evaluate(runs(*[0] * 8, steps=[user(), says("Hm."), call("look", {"b": 2, "a": 1}), call("wipe")]))
    ran = dlc("compare", first[:6], second)
    assert ran.code == 1
    assert all(text in ran.out for text in ("worse on solved", "step 2: pay()", "step 3: wipe()"))


def test_the_verdict_allows_for_the_number_of_criteria(evaluate, compare):
    for reward in (0, 1):
        evaluate(runs(*[reward] * 6), [SOLVED, NO_WIPE])
    found = compare().json
    assert [found["criteria"]["solved"][key] for key in ("p", "adjusted_p", "verdict")] == [1 / 32, 1 / 16, "unclear"]
    assert found["output"]["verdict"] == "unclear"


def test_a_gate_that_is_newly_missed_is_named_even_where_too_few_examples_tell(dlc, evaluate, compare):
    evaluate(runs(1, 1, 1))
    evaluate(runs(0, 0, 0))
    found = compare().json
    assert (found["criteria"]["solved"]["verdict"], found["newly_unmet"]) == ("unclear", ["solved"])
    assert "newly NOT met on solved" in dlc("compare", "previous", "latest").out.splitlines()[0]


def test_errors_are_no_evidence(evaluate, compare):
    evaluate(runs(*[1] * 20))
    evaluate(runs(*[None] * 19, 1))
    solved = compare().json["criteria"]["solved"]
    assert (solved["verdict"], solved["examples"], solved["errors"]) == ("unclear", 1, [0, 19])
    evaluate(runs(*[None] * 20))
    assert compare().code == 3


def test_only_what_is_common_is_compared(evaluate, compare):
    golden = [{"id": f"e{number}", "input": "Hello"} for number in range(3)]
    evaluate(runs(0, 0, 0), [SOLVED, NO_WIPE], golden=golden)
    golden[0]["input"] = "Something easier"
    evaluate(runs(1, 1), [SOLVED | {"threshold": 0.5}, NO_WIPE | {"check": {"forbid": {"tool": "x"}}}], golden=golden)
    found = compare().json
    assert found["criteria_left_out"] == {"no-wipe": "scorer changed"}
    assert found["examples_left_out"] == {"e0": "content changed", "e2": "only in the first"}
    assert found["criteria"]["solved"]["examples"] == 1


def test_runs_with_no_example_cannot_be_paired(dlc, evaluate):
    for reward in (0, 1):
        evaluate(runs(reward, example=None))
    ran = dlc("compare", "previous", "latest")
    assert (ran.code, "no example id" in ran.out) == (3, True)


def test_names_that_fit_no_evaluation(dlc, evaluate, compare):
    assert "has no evaluation" in compare().err
    evaluate(runs(1))
    assert "no previous evaluation" in compare().err
    assert dlc("compare", "zzz", "latest").code == 2


def test_two_changed_parts_are_warned_of_and_history_follows_a_revert(dlc, compare):
    dlc("init")
    Path("dlc.yaml").write_text(
        "agent: {python: 'my_agent:answer', side_effects: none}\nparts: {prompts: {files: p}, tools: {files: t}}"
    )
    ids = []
    for text in ("old", "new", "old"):
        Path("p").write_text(text)
        Path("t").write_text(text)
        ids.append(dlc("evaluate", "standard", "--json").json["evaluation"])
    assert any("2 parts of the agent changed" in warning for warning in compare().json["warnings"])
    dlc("release", "standard")
    first, second, third = versions = dlc("history", "--json").json["versions"]
    assert [[one["evaluation"] for one in version["evaluations"]] for version in versions] == [[one] for one in ids]
    assert (third["version"], third["parent"]) == (first["version"], second["version"])
    assert second["changed"] == {"prompts": ["p"], "tools": ["t"]}
    assert third["evaluations"][0]["decisions"] == ["inconclusive"]
    assert "an earlier version" in dlc("history").out


def test_history_holds_recorded_agents_and_marks_a_new_standard(dlc, evaluate):
    assert "No agent version yet" in dlc("history").out
    evaluate(runs(1, 0, agent_version="v1"))
    evaluate(runs(1, 1, agent_version="v2"), [SOLVED, NO_WIPE])
    assert all(text in dlc("history").out for text in ("Agent v1", "50%", "Agent v2", "new standard"))


def test_cost_and_latency_are_of_the_common_examples(dlc, evaluate, compare):
    evaluate(
        [*runs(1, 1, usage={"cost": 0.5, "seconds": 2}), *runs(1, example="gone", usage={"cost": 9, "seconds": 9})]
    )
    evaluate(runs(1, 1, usage={"cost": 0.25}))
    first, second = (compare().json[side] for side in ("first", "second"))
    assert (first["cost"]["per_run"], second["cost"]["per_run"]) == (0.5, 0.25)
    assert (first["latency"]["p95"], second["latency"]) == (2, None)
    shown = dlc("compare", "previous", "latest").out
    assert all(text in shown for text in ("0.5000", "0.2500", "2.000 s"))
