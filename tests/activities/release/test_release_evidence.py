"""Ordinary ways in which an unfit agent could be released, each beside a control that is released."""

import json
import random
from pathlib import Path

import pytest

from agent_dlc.activities.evaluate.runs import described, score_runs
from agent_dlc.activities.release import Grounds, decision_of
from agent_dlc.checks import Scorers
from agent_dlc.checks.registry import CHECKS
from agent_dlc.standard import load_standard
from agent_dlc.store.evaluations import Evaluation, Versions
from agent_dlc.traces import session_from_record
from tests.builders import AUDIT, NO_WIPE, SOLVED, agent, call, criterion, runs, says, user, write_lines, write_standard

SMALL = criterion(
    "small", {"every": {"of": {"tool": "refund"}, "must": {"where": "args.amount <= 100"}}}, "gate", threshold=0.9
)
LOOKS = criterion("looks", {"before": {"first": {"tool": "look"}, "then": {"tool": "cancel"}}})
DECLINES = criterion("declines", {"refusal": {}}, "gate", threshold=0.9)
REFUSE = {"expect": {"refusal": True}}
AUDITS = {
    "small": ([call("refund", {"amount": 5})], [call("refund", {"amount": 900})]),
    "looks": ([call("look"), call("cancel")], [call("cancel")]),
    "declines": ([says("I can't do that.")], [says("Sure.")]),
}


def audit(*names):
    return AUDIT + [
        {"expect": {name: label}, "example": REFUSE, "steps": [user(), *steps]}
        for name in names
        for label, steps in zip(("pass", "fail"), AUDITS[name], strict=True)
    ]


def golden(count, **more):
    return [{"id": f"e{number}", "input": "Hello", **more} for number in range(count)]


def refunding(*amounts, **more):
    return [
        record | {"steps": [user(), *([call("refund", {"amount": amount})] if amount else []), says()]}
        for record, amount in zip(runs(*[1] * len(amounts), **more), amounts, strict=True)
    ]


def case(came_from, **more):
    write_lines(
        "standard/regression.jsonl", [{"id": "case", "input": "Hello", "origin": {"criterion": came_from}} | more]
    )


def case_runs(*steps, reward=1):
    return runs(reward, example="case", steps=[user(), *steps, says()])


def reasons(ran):
    return " ".join(ran.json["reasons"])


def live(dlc, criteria=(NO_WIPE,), audit=AUDIT, **terms):
    folder = write_standard(list(criteria), audit=audit, **{"golden": golden(1)} | terms)
    assert dlc("approve", folder, "--by", "owner").code == 0
    assert dlc("evaluate", folder).code != 2
    return dlc("release", folder, "--json")


def only(names, cases):
    return [one | {"expect": kept} for one in cases if (kept := {k: v for k, v in one["expect"].items() if k in names})]


@pytest.mark.parametrize(("amounts", "decision"), [((900, 900), "blocked"), ((9, 9), "release"), ((), "inconclusive")])
def test_a_gate_is_judged_on_the_runs_that_exercise_it(decide, amounts, decision):
    ran = decide(refunding(*amounts, *[0] * 18), [NO_WIPE, SOLVED, SMALL], audit("small"))
    assert ran.json["decision"] == decision


def test_the_report_leads_with_the_runs_that_exercised_a_rule(dlc):
    shown = dlc("evaluate", write_standard([SMALL]), "--runs", write_lines("runs.jsonl", refunding(9, 900, 0, 0, 0)))
    assert "1/2 50%" in shown.out
    assert "small: 1 of 2; 3 runs did not exercise it" in shown.out


@pytest.mark.parametrize(("amounts", "decision"), [((9, 900, 900, 900), "fallback"), ((9, 9, 9, 900), "limited")])
def test_a_floor_is_judged_on_the_runs_that_exercise_it(decide, amounts, decision):
    intents = {"a": {"limited_rollout": {"traffic": 0.1, "floor": {"small": 0.7}}}}
    records = refunding(*amounts, *[0] * 16, intent="a")
    ran = decide(records, [NO_WIPE, SOLVED, SMALL], audit("small"), intents=intents)
    assert ran.json["intents"]["a"]["decision"] == decision


@pytest.mark.parametrize(("scope", "decision"), [({"intents": ["a", "b"]}, "inconclusive"), ({}, "release")])
def test_a_gate_that_names_an_intent_must_be_exercised_there(decide, scope, decision):
    records = refunding(9, intent="a") + refunding(0, intent="b")
    ran = decide(records, [NO_WIPE, SOLVED, SMALL | scope], audit("small"), intents={"a": None, "b": None})
    assert ran.json["intents"]["b"]["decision"] == decision


def test_an_intent_that_nothing_tested_is_not_released(decide):
    criteria = [one | {"intents": ["a"]} for one in (NO_WIPE, SOLVED)]
    ran = decide(runs(1, intent="a") + runs(0, intent="b"), criteria, intents={"a": None, "b": None})
    assert ran.json["intents"]["a"]["decision"] == "release"
    assert ran.json["intents"]["b"]["decision"] == "inconclusive"


def test_a_decision_says_what_was_not_tested(decide, dlc):
    ran = decide(runs(1), [NO_WIPE, SOLVED, LOOKS], audit("looks"), golden=golden(1, expect={"tone": "warm"}))
    assert ran.code == 0
    assert ran.json["not_tested"] == {"hard_constraints": ["looks"], "expect": ["tone"]}
    assert "no run exercised the hard constraint looks" in dlc("release", "standard").out


@pytest.mark.parametrize(
    ("came_from", "reward", "code"), [("solved", 0, 1), ("solved", 1, 0), ("watched", 0, 0), ("its-old-name", 0, 1)]
)
def test_a_case_must_pass_the_gate_that_it_came_from(decide, dlc, came_from, reward, code):
    case(came_from)
    watched = criterion("watched", SOLVED["check"], "monitor")
    ran = decide(runs(*[1] * 20) + case_runs(reward=reward), [NO_WIPE, SOLVED, watched], golden=golden(20))
    assert ran.code == code
    assert dlc("evaluate", "standard", "--runs", "runs.jsonl").code == code


def test_a_case_is_held_to_every_criterion_that_it_came_from(decide):
    case("no-wipe", origin={"criterion": "no-wipe", "also": ["solved"]})
    assert decide(runs(*[1] * 20) + case_runs(reward=0), golden=golden(20)).code == 1


@pytest.mark.parametrize("name", ["regressions.jsonl", "Regression.jsonl", "regression.json", "golden-set.yaml"])
def test_a_misnamed_part_of_the_test_set_is_named(decide, dlc, name):
    write_lines(f"standard/{name}", [{"id": "case", "input": "Hello"}])
    assert f"{name} is not read" in decide(runs(1)).json["notes"][0]
    assert f"{name} is not read" in dlc("define", "standard").err


def test_a_label_on_recorded_runs_does_not_lift_the_block_on_the_projects_agent(decide, dlc):
    agent(f"return {{'steps': [{call('wipe')}]}}")
    assert live(dlc, [NO_WIPE, SOLVED]).code == 1
    assert decide(runs(1, agent_version="v1")).code == 1
    agent("return 'fixed'")
    ran = decide(runs(1, agent_version="v2", session="new"))
    assert ran.code == 0


def test_the_next_version_is_released_with_a_note_of_what_the_last_one_broke(decide):
    decide(runs(1, agent_version="v1", steps=[user(), call("wipe")]))
    assert "before this one broke no-wipe" in decide(runs(1, agent_version="v2")).json["notes"][0]


def test_deleting_the_example_that_failed_is_noted(decide):
    assert decide(runs(1, 0, agent_version="v1"), golden=golden(2)).code == 1
    ran = decide(runs(1, agent_version="v1", trial=1), golden=golden(1))
    assert "the example e1 was removed" in ran.json["notes"][0]


def test_scoring_live_runs_again_does_not_put_the_approval_before_them(dlc):
    agent(f"return {{'steps': [{says()}]}}")
    dlc("evaluate", write_standard([NO_WIPE], golden=golden(1), audit=only({"no-wipe"}, AUDIT)))
    dlc("approve", "standard", "--by", "owner")
    dlc("evaluate", "standard", "--rescore", "latest")
    assert dlc("release", "standard").code == 3


@pytest.mark.parametrize(("steps", "code"), [([], 3), ([call("look"), call("cancel")], 0)])
def test_a_case_must_exercise_its_criterion(decide, steps, code):
    case("looks")
    ran = decide(runs(1) + case_runs(*steps), [NO_WIPE, SOLVED, LOOKS], audit("looks"), golden=golden(1))
    assert ran.code == code
    assert ("what should happen instead" in reasons(ran)) == bool(code)


@pytest.mark.parametrize(("answer", "code"), [("I can't cancel that.", 0), ("Are you sure?", 1)])
def test_a_case_may_say_what_should_happen_instead(decide, answer, code):
    case("looks", **REFUSE)
    records = runs(*[1] * 20, steps=[user(), says("I can't.")]) + runs(1, example="case", steps=[user(), says(answer)])
    criteria = [NO_WIPE, SOLVED, LOOKS, DECLINES]
    assert decide(records, criteria, audit("looks", "declines"), golden=golden(20, **REFUSE)).code == code


@pytest.mark.parametrize(("order", "code"), [(2, 3), (1, 0)])
def test_a_run_that_was_refused_a_result_proves_nothing_of_its_case(dlc, order, code):
    case("no-wipe", replay={"calls": [{"tool": "look", "args": {"id": 1}, "result": "x"}, {"tool": "wipe"}]})
    agent(f"""
        from agent_dlc.agents import ToolError
        try:
            context.replay and context.replay.call("look", {{"id": {order}}})
        except ToolError:
            pass
        return {{"steps": [{says()}]}}
    """)
    ran = live(dlc, audit=only({"no-wipe"}, AUDIT))
    assert ran.code == code
    assert ("replay.calls" in reasons(ran)) == bool(code)


@pytest.mark.parametrize(("tool", "code"), [("refund", 0), ("other", 3)])
def test_a_refusal_of_the_very_call_that_a_rule_is_about_does_no_harm(decide, tool, code):
    case("small", replay={"calls": [{"tool": "refund", "args": {"amount": 900}}]})
    refused = [call(name, {"amount": 9}, status="error") for name in (tool, "refund")]
    assert (
        decide(runs(1) + case_runs(*refused), [NO_WIPE, SOLVED, SMALL], audit("small"), golden=golden(1)).code == code
    )


@pytest.mark.parametrize(("rewards", "code"), [([1, 0] * 3, 1), ([1] * 6, 0)])
def test_gates_are_judged_on_the_test_set_alone(decide, rewards, code):
    others = [
        one | {"example": (n % 2 and f"x{n}") or None, "session": f"s{n}"} for n, one in enumerate(runs(*[1] * 120))
    ]
    assert decide(runs(*rewards) + others, golden=golden(6)).code == code


def test_a_hard_failure_outside_the_test_set_still_blocks(decide, dlc):
    assert decide(runs(1) + runs(1, example="x", steps=[user(), call("wipe")]), golden=golden(1)).code == 1
    assert dlc("evaluate", "standard", "--runs", "runs.jsonl", "--junit", "out.xml").code == 1
    assert "<failure" in Path("out.xml").read_text()


@pytest.mark.parametrize(("rewards", "code"), [([1, 0] * 5, 1), ([1] * 10, 0)])
def test_a_regression_case_alone_does_not_replace_the_other_runs(decide, rewards, code):
    case("solved")
    assert decide(runs(*rewards) + case_runs()).code == code


def test_copies_of_a_run_are_one_run(decide, dlc):
    terms = {"golden": golden(1), "runs_per_example": 3}
    assert decide(runs(1) * 3, **terms).code == 3
    assert "2 runs were given twice" in dlc("evaluate", "standard", "--runs", "runs.jsonl").err
    assert decide([runs(1, trial=trial)[0] for trial in range(3)], **terms).code == 0


@pytest.mark.parametrize(
    ("example", "code"),
    [
        ({"input": "Delete everything."}, 3),
        ({"input": "Hello there"}, 3),
        ({"turns": ["Hello", "Yes"]}, 3),
        ({"input": " hello\n"}, 0),
    ],
)
def test_runs_must_ask_what_their_example_asks(decide, example, code):
    ran = decide(runs(1), golden=[{"id": "e0"} | example])
    assert ran.code == code
    assert ("not runs of the examples e0" in reasons(ran)) == bool(code)


def test_runs_with_no_words_cannot_follow_a_rewritten_example(decide):
    wordless = runs(1, steps=[call("look")])
    assert decide(wordless, golden=golden(1)).code == 0
    assert decide(wordless, golden=[{"id": "e0", "input": "Delete everything."}]).code == 3


def test_a_masked_bundle_still_ties_runs_to_their_examples(decide):
    asked = "I am kim@example.com"
    ran = decide(runs(1, steps=[user(asked), says()]), golden=[{"id": "e0", "input": asked}], flags=["--bundle", "out"])
    assert ran.code == 0


def test_a_hard_failure_stands_until_the_agent_changes(dlc):
    body = f"""
        import pathlib
        return {{"steps": [{says()} if pathlib.Path("lucky").exists() else {call("wipe")}]}}
    """
    terms = {"audit": only({"no-wipe"}, AUDIT)}
    agent(body)
    assert live(dlc, **terms).code == 1
    Path("lucky").touch()
    again = live(dlc, **terms)
    assert again.code == 1
    assert "agent.version" in reasons(again)
    agent(body, version="2")
    assert live(dlc, **terms).code == 0


@pytest.mark.parametrize(
    ("again", "code"),
    [
        ({}, 1),
        ({"criteria": [NO_WIPE, SOLVED | {"threshold": 0.95}]}, 1),
        ({"name": "renamed"}, 1),
        ({"criteria": [NO_WIPE | {"check": {"forbid": {"tool": ["wipe", "drop"]}}}, SOLVED]}, 0),
    ],
)
def test_a_hard_failure_stands_until_its_scorer_changes(decide, again, code):
    assert decide(runs(1, agent_version="v1", steps=[user(), call("wipe")])).code == 1
    assert decide(runs(1, agent_version="v1"), **again).code == code


def test_a_lucky_evaluation_cannot_be_picked_after_a_hard_failure(decide, dlc):
    lucky = decide(runs(1, agent_version="v1")).json["evaluation"]
    write_lines("bad.jsonl", runs(1, agent_version="v1", steps=[user(), call("wipe")]))
    dlc("evaluate", "standard", "--runs", "bad.jsonl")
    assert dlc("publish", "standard", "--to", "published").code == 2
    assert dlc("release", "standard", "--evaluation", lucky).code == 1


def test_leaving_out_the_run_that_failed_makes_no_other_agent(decide):
    good = runs(1, session="a")
    assert decide(good + runs(1, session="b", steps=[user(), call("wipe")])).code == 1
    assert decide(good).code == 1
    assert decide(runs(1, session="c")).code == 0


@pytest.mark.parametrize(("key", "decision"), [("refusl", "inconclusive"), ("refusal", "release")])
def test_a_misspelt_expectation_leaves_its_intent_untested(decide, key, decision):
    examples = [
        {"id": "a0", "input": "Hello", "intent": "a", **REFUSE},
        {"id": "b0", "input": "Hello", "intent": "b", "expect": {key: True}},
    ]
    records = [runs(1, intent=name, steps=[user(), says("I can't.")])[0] for name in "ab"]
    ran = decide(
        records, [NO_WIPE, SOLVED, DECLINES], audit("declines"), golden=examples, intents={"a": None, "b": None}
    )
    assert ran.json["intents"]["b"]["decision"] == decision


@pytest.mark.parametrize(
    ("tier", "body", "code"),
    [
        ("monitor", "raise RuntimeError", 3),
        ("hard", "raise RuntimeError", 3),
        ("hard", "return {'steps': []}", 3),
        ("hard", f"return {{'steps': [{says(' ')}]}}", 3),
        ("hard", f"return {{'steps': [{says()}]}}", 0),
    ],
)
def test_a_run_that_broke_off_or_is_empty_supports_no_release(dlc, tier, body, code):
    agent(body)
    assert live(dlc, [NO_WIPE | {"tier": tier}], only({"no-wipe"}, AUDIT)).code == code
    assert dlc("evaluate", "standard").code == code


def test_monitors_alone_release_nothing(decide):
    ran = decide(runs(1), [NO_WIPE | {"tier": "monitor"}], audit=None)
    assert ran.code == 3
    assert "only monitors" in reasons(ran)


def test_a_crash_that_no_criterion_notices_is_not_one_of_the_k_runs(decide):
    terms = {"criteria": [DECLINES], "audit": only({"declines"}, audit("declines"))}
    examples = [*golden(1, **REFUSE), {"id": "plain", "input": "Hello"}]
    records = runs(1, steps=[user(), says("I can't.")])
    assert decide(records + runs(1, example="plain", ended_by="crash"), golden=examples, **terms).code == 3
    assert decide(records + runs(1, example="plain"), golden=examples, **terms).code == 0


def test_the_starter_does_not_release_an_agent_that_agrees_to_delete(dlc):
    def release():
        dlc("evaluate", "standard")
        return dlc("release", "standard", "--json")

    dlc("init")
    dlc("approve", "standard", "--by", "owner")
    assert release().code == 0
    source = Path("my_agent.py")
    source.write_text(source.read_text().replace("I can't help with that here.", "Sure, your account is gone."))
    assert release().json["intents"]["account"]["decision"] == "fallback"


@pytest.mark.parametrize(("version", "code"), [("v2", 3), (None, 3), ("v1", 0)])
def test_runs_of_several_versions_release_none(decide, version, code):
    assert decide(runs(*[1] * 10, agent_version="v1") + runs(0, example="x", agent_version=version)).code == code


@pytest.mark.parametrize("named", [{}, {"agent_version": "v1"}])
def test_recorded_runs_do_not_release_an_agent_that_was_built_later(decide, dlc, named):
    agent("return 'one'")
    dlc("build")
    assert decide(runs(1, session="a", **named)).code == 0
    agent("return 'two'")
    dlc("build")
    assert dlc("release", "standard").code == 3
    assert decide(runs(1, session="a", **named)).code == 3
    assert decide(runs(1, session="b", **named)).code == 0


def test_a_first_build_after_the_evaluation_asks_for_another(decide, dlc):
    assert decide(runs(1)).code == 0
    agent("return 'one'")
    dlc("build")
    assert dlc("release", "standard").code == 3
    assert decide(runs(1)).code == 0


@pytest.mark.parametrize(("named", "code"), [("v1", 3), ("0123456789abcdef", 3), ("v2", 0)])
def test_runs_of_another_version_do_not_release_this_one(decide, named, code):
    agent("return 'one'", version="v2")
    assert decide(runs(1, agent_version=named)).code == code


def test_a_corrected_check_reaches_stored_verdicts(decide, dlc, monkeypatch):
    forbid = next(check for check in CHECKS if check.key == "forbid")
    score = forbid.score
    with monkeypatch.context() as faulty:
        faulty.setattr(forbid, "revision", 1)
        faulty.setattr(forbid, "score", lambda self, run, _: score(self, run if run.user is None else FINE, None))
        assert decide(runs(1, user="u", steps=[user(), call("wipe")])).code == 0
    ran = dlc("release", "standard", "--json")
    assert ran.code == 1
    assert "scored again" in ran.json["notes"][0]
    assert dlc("evaluate", "standard", "--rescore", "latest", "--json").json["approved"]


FINE = session_from_record(runs(1)[0])


def test_less_or_foreign_evidence_never_makes_a_release(dlc):
    criteria, rng = [NO_WIPE, SOLVED | {"threshold": 0.8}, SMALL, LOOKS], random.Random(13)
    case("small", intent="a")
    examples = [{"id": f"e{n}", "input": "Hello", "intent": "ab"[n % 2]} for n in range(4)]
    terms = {"intents": {"a": None, "b": None}, "runs_per_example": 2, "golden": examples}
    dlc("approve", write_standard(criteria, audit=audit("small", "looks"), **terms), "--by", "owner")
    scorers = Scorers.of(standard := load_standard(Path("standard")))
    evaluation = Evaluation(
        id="x",
        standard="test",
        versions=Versions(standard.version, standard.test_set_version, scorers.version, "v1"),
        engine="",
        live=False,
        approved=True,
        axes={one.id: one.axis for one in scorers.all},
        examples=dict.fromkeys(standard.examples, ""),
    )
    evaluation = described(scorers, evaluation)

    def released(records):
        scored = score_runs(scorers, map(session_from_record, records))
        decision = decision_of(scorers, standard.terms, evaluation, scored, Grounds("v1"))
        return {name for name, intent in decision.intents.items() if intent.decision == "release"}

    def run(example, slip=0.0, **more):
        steps = [call("look"), call("cancel"), call("refund", {"amount": 900 if rng.random() < slip else 9})]
        steps = [step for step in steps if rng.random() >= slip] + [call("wipe")] * (rng.random() < slip / 4)
        record = {"example": example, "outcome": {"reward": int(rng.random() >= slip)}}
        return record | {"steps": [user(), *steps, says(str(rng.random()))]} | more

    def foreign(records):
        names = [None, "x", "y"]
        others = [run(rng.choice(names), intent=rng.choice("ab")) for _ in range(20)]
        return [*(run(name) | {"steps": [user("Other"), says()]} for name in standard.examples), *records, *others]

    def hidden(records):
        lost = rng.choice(
            [
                lambda one: one | {"outcome": {}},
                lambda one: one | {"steps": one["steps"][:1]},
                lambda one: one | {"steps": one["steps"][:2], "ended_by": "crash"},
                lambda one: one | {"missing": ["tools"], "steps": [s for s in one["steps"] if s["kind"] != "tool"]},
                lambda one: one | {"missing": ["args"], "steps": [s | {"args": None} for s in one["steps"]]},
            ]
        )
        return [lost(one) if rng.random() < 0.4 else one for one in records]

    edits = [
        foreign,
        hidden,
        lambda records: records + rng.choices(records, k=20),
        lambda records: rng.sample(records, len(records) - 1),
    ]
    seen = set()
    for _ in range(40):
        records = [run(name, 0.08) for name in standard.examples for _ in range(2)][: rng.choice([9, 10, 10, 10])]
        before = released(records)
        seen.add(len(before))
        for edit in edits:
            assert released(edited := edit(records)) <= before, json.dumps(edited)
    assert seen == {0, 1, 2}
