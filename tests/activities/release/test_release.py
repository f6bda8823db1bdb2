"""One test, at least, for each row of the decision table."""

import json
import shutil
from pathlib import Path

import pytest

from agent_dlc.store import Workspace
from agent_dlc.store.decisions import decisions
from tests.builders import AUDIT, NO_WIPE, SOLVED, call, criterion, runs, says, write_lines, write_standard

GOOD, NEAR, POOR = [1] * 10, [1] * 8 + [0] * 2, [1] * 5 + [0] * 5
ROLLOUT = {"limited_rollout": {"traffic": 0.05, "floor": {"solved": 0.8}}}


def ruling(ran):
    return ran.code, ran.json["decision"], {name: intent["decision"] for name, intent in ran.json["intents"].items()}


def assert_inconclusive(ran, reason):
    assert (ran.code, ran.json["decision"]) == (3, "inconclusive")
    assert reason in " ".join(ran.json["reasons"])
    assert not any(intent["traffic"] for intent in ran.json["intents"].values())


def test_one_hard_failure_blocks_the_whole_version_even_unapproved(decide):
    records = runs(*GOOD, intent="a") + runs(1, intent="b", steps=[call("wipe")])
    ran = decide(records, approve=False, intents={"a": None, "b": None})
    assert ruling(ran) == (1, "blocked", {"a": "blocked", "b": "blocked"})


def test_approval_must_come_before_the_evaluation(decide, dlc):
    assert_inconclusive(decide(runs(*GOOD), approve=False), "dlc approve standard --by NAME")
    dlc("approve", "standard", "--by", "owner")
    assert_inconclusive(dlc("release", "standard", "--json"), "dlc evaluate standard")
    assert ruling(decide(runs(*GOOD))) == (0, "release", {"default": "release"})


def test_a_blocking_scorer_must_have_passed_its_audit(decide):
    assert_inconclusive(decide(runs(*GOOD), audit=AUDIT[:1]), "dlc audit standard")


def test_a_monitor_needs_no_audit_and_blocks_nothing(decide):
    watched = criterion("watched", {"require": {"tool": "never"}}, "monitor")
    assert decide(runs(*GOOD), criteria=[NO_WIPE, SOLVED, watched]).code == 0


def test_errors_on_a_hard_constraint(decide):
    assert_inconclusive(decide(runs(*GOOD, missing=["tools"])), "no-wipe could not be told on 10")


def test_an_example_short_of_runs(decide):
    assert_inconclusive(
        decide(runs(*GOOD), golden=[{"id": "e0", "input": "Hello"}], runs_per_example=2), "fewer than 2 runs"
    )


def test_a_blocking_criterion_that_applied_to_no_run(decide):
    ran = decide(runs(*GOOD, intent="a"), [{**NO_WIPE, "intents": ["b"]}, SOLVED], intents={"a": None, "b": None})
    assert_inconclusive(ran, "no-wipe applied to no run")


def test_an_unreadable_record(decide):
    assert_inconclusive(decide([*runs(*GOOD), {"junk": 1}]), "could not be read")


def test_an_evaluation_of_an_older_test_set(decide, dlc):
    assert decide(runs(*GOOD)).code == 0
    write_lines("standard/regression.jsonl", [{"id": "r", "input": "Hello"}])
    assert_inconclusive(dlc("release", "standard", "--json"), "the test set changed")


def test_an_evaluation_of_an_older_agent(dlc):
    source = f"def answer(text, context): return {{'steps': [{says()}], 'outcome': {{'reward': 1}}}}"
    Path("bot.py").write_text(source)
    Path("dlc.yaml").write_text("agent: {python: 'bot:answer', side_effects: none}")
    folder = write_standard([NO_WIPE, SOLVED], golden=[{"id": "a", "input": "Hello"}], audit=AUDIT)
    dlc("approve", folder, "--by", "owner")
    first = dlc("evaluate", folder, "--json").json["evaluation"]
    dlc("evaluate", folder)
    ran = dlc("release", folder, "--json")
    assert (ran.code, [attempt["evaluation"] for attempt in ran.json["attempts"]]) == (0, [first])
    Path("bot.py").write_text(source + "\n# changed")
    assert_inconclusive(dlc("release", folder, "--json"), "the agent changed")


@pytest.mark.parametrize(
    ("a", "b", "terms", "expected"),
    [
        (GOOD, GOOD, {}, (0, "release", "release", "release")),
        (GOOD, NEAR, {}, (4, "partial", "release", "fallback")),
        (GOOD, NEAR, ROLLOUT, (4, "partial", "release", "limited")),
        (POOR, NEAR, ROLLOUT, (4, "partial", "fallback", "limited")),
        (GOOD, POOR, ROLLOUT, (4, "partial", "release", "fallback")),
        (GOOD, [1] * 7 + [0, 0, None], ROLLOUT, (4, "partial", "release", "fallback")),
        (GOOD, POOR, {"fallback": "a"}, (4, "partial", "release", "fallback")),
        (POOR, POOR, {"fallback": "a"}, (1, "blocked", "fallback", "blocked")),
        (GOOD, POOR, {"fallback": "none"}, (4, "partial", "release", "blocked")),
        (GOOD, [], {}, (4, "partial", "release", "inconclusive")),
        (GOOD, [1, None], ROLLOUT, (4, "partial", "release", "inconclusive")),
        (POOR, [1, None], {}, (1, "blocked", "fallback", "inconclusive")),
        ([1, None], [], {}, (3, "inconclusive", "inconclusive", "inconclusive")),
    ],
)
def test_intent_by_intent(decide, a, b, terms, expected):
    code, decision, intents = ruling(
        decide(runs(*a, intent="a") + runs(*b, intent="b"), intents={"a": None, "b": terms})
    )
    assert (code, decision, intents["a"], intents["b"]) == expected


def test_unknown_is_gated_like_any_other_intent(decide):
    ran = decide(runs(*GOOD, intent="a") + runs(*POOR), intents={"a": None})
    assert ruling(ran) == (4, "partial", {"a": "release", "unknown": "fallback"})


@pytest.mark.parametrize(
    ("looser", "reason"),
    [
        ({"criteria": [NO_WIPE, {**SOLVED, "threshold": 0.8}]}, "the threshold of solved fell from 0.9 to 0.8"),
        ({"criteria": [NO_WIPE, {**SOLVED, "tier": "monitor"}]}, "solved went from gate to monitor"),
        ({"criteria": [NO_WIPE, {**SOLVED, "check": {"outcome": {"field": "reward", "min": 0.5}}}]}, "no longer fails"),
        ({"intents": {"unknown": ROLLOUT}}, "gained a limited rollout"),
    ],
)
def test_runs_cannot_be_released_under_a_looser_standard(decide, looser, reason):
    records = runs(*[1] * 8, 0.5, 0.5)
    assert decide(records).code == 1
    assert_inconclusive(decide(records, **looser), reason)
    assert decide([{**record, "trial": 1} for record in records], **looser).code in (0, 4)


def test_a_stricter_standard_may_release_the_same_runs(decide):
    decide(runs(*GOOD))
    assert decide(runs(*GOOD), [NO_WIPE, {**SOLVED, "threshold": 0.95}]).code == 0


def test_a_decision_is_recorded_once_and_a_fresh_clone_reaches_it_too(decide, dlc):
    first = decide(runs(*GOOD)).json
    assert set(first["versions"]) == {"standard", "test_set", "scorers", "agent"}
    dlc("release", "standard", "--evaluation", first["evaluation"][:6])
    with Workspace(Path(".dlc")).read() as con:
        assert len(decisions(con)) == 1
    shutil.copytree("standard", "clone")
    dlc("evaluate", "clone", "--runs", "runs.jsonl", "--workspace", "fresh")
    assert dlc("release", "clone", "--workspace", "fresh", "--json").json == first


def test_release_without_an_evaluation(dlc):
    ran = dlc("release", write_standard([NO_WIPE]))
    assert (ran.code, "dlc evaluate" in ran.err) == (2, True)


def test_two_exports_of_one_trial_are_not_two_runs(decide):
    terms = {"golden": [{"id": "e0", "input": "Hello"}], "runs_per_example": 2}
    first = runs(1, session="s", trial=0)
    assert_inconclusive(decide(first + runs(1, session="s", trial=0, user="u"), **terms), "fewer than 2 runs")
    assert decide(first + runs(1, session="s", trial=1), **terms).code == 0


@pytest.mark.parametrize("name", ["right", "renamed"])
def test_changing_what_an_example_expects_excuses_no_failure(decide, name):
    def attempt(name, expected):
        right = criterion(name, {"holds": "answer == example.expect.text"}, "gate", threshold=1)
        audit = [
            {"expect": {name: label}, "example": {"expect": {"text": text}}, "steps": [says()]}
            for label, text in (("pass", "Done."), ("fail", "No."))
        ]
        return decide(runs(1), [right], audit, golden=[{"id": "e0", "input": "Hello", "expect": {"text": expected}}])

    assert attempt("right", "Refused.").code == 1
    assert_inconclusive(attempt(name, "Done."), "since the example e0 was changed")


def test_failures_cannot_be_diluted_with_the_passing_runs_of_another_intent(decide):
    def attempt(moved):
        golden = [{"id": f"e{n}", "input": "Hello", "intent": "a" if n < 2 + moved else "b"} for n in range(12)]
        return decide(runs(0, *[1] * 11), golden=golden, intents={"a": None, "b": None})

    assert ruling(attempt(0))[2]["a"] == "fallback"
    assert_inconclusive(attempt(8), "solved counts more passing runs in the intent a")


def test_errors_cannot_be_scoped_away(decide):
    records = runs(*GOOD) + runs(None, None, user="u", intent="x")
    assert decide(records).code == 3
    assert_inconclusive(decide(records, [NO_WIPE, SOLVED | {"when": "'reward' in outcome"}]), "no longer applies")


def test_new_runs_under_an_eased_standard_ship_with_a_note(decide):
    decide(runs(*NEAR, agent_version="v1"))
    ran = decide(runs(*NEAR, agent_version="v1", trial=1), [NO_WIPE, SOLVED | {"threshold": 0.8}])
    assert (ran.code, "missed a stricter standard" in ran.json["notes"][0]) == (0, True)


def test_the_manifest_routes_every_intent_and_only_what_ships_is_kept(decide):
    terms = {"intents": {"a": None, "b": ROLLOUT | {"fallback": "a"}, "c": None}, "flags": ["--manifest", "m.json"]}
    ran = decide(runs(*GOOD, intent="a") + runs(*NEAR, intent="b") + runs(*POOR, intent="c"), **terms)
    manifest = json.loads(Path("m.json").read_text())
    routes = manifest["intents"] | {"?": manifest["unlisted"]}
    assert (manifest["format"], manifest["versions"]) == (1, ran.json["versions"])
    assert {name: (route["decision"], route["traffic"], route["fallback"]) for name, route in routes.items()} == {
        "a": ("release", 1, None),
        "b": ("limited", 0.05, "a"),
        "c": ("fallback", 0, "human"),
        "?": ("inconclusive", 0, "human"),
    }
    for candidate in (runs(1, intent="a", steps=[call("wipe")]), runs(1, intent="a", missing=["tools"])):
        decide(candidate, **terms)
        assert not any(route["traffic"] for route in json.loads(Path("m.json").read_text())["intents"].values())
        assert json.loads(Path(".dlc/manifests/test.json").read_text()) == manifest


def test_a_standard_with_no_intents_covers_every_request(decide):
    decide(runs(*GOOD), name="../shop")
    assert json.loads(Path(".dlc/manifests/..%2Fshop.json").read_text())["unlisted"]["traffic"] == 1


@pytest.mark.parametrize(
    "moves",
    [
        [("standard", "renamed")],
        [("moved", "test")],
        [("moved", "test"), ("moved", "renamed")],
        [("standard", "renamed"), ("moved", "renamed")],
    ],
)
def test_a_standard_is_followed_through_a_new_name_or_folder(decide, moves):
    assert decide(runs(*NEAR)).code == 1
    *earlier, (folder, name) = moves
    for at, called in earlier:
        decide(runs(*NEAR), folder=at, name=called, criteria=[NO_WIPE, {**SOLVED, "threshold": 0.9}])
    eased = {"criteria": [NO_WIPE, {**SOLVED, "threshold": 0.5}], "folder": folder, "name": name}
    assert_inconclusive(decide(runs(*NEAR), **eased), "stricter standard")


def test_another_standard_may_release_the_same_runs(decide):
    assert decide(runs(*NEAR)).code == 1
    assert decide(runs(*NEAR), [NO_WIPE, {**SOLVED, "threshold": 0.5}], folder="other", name="other").code == 0


def test_picking_an_earlier_evaluation_does_not_hide_a_later_failure(decide, dlc):
    passed, failed = (decide(runs(*rewards)).json["evaluation"] for rewards in (GOOD, POOR))
    assert f"{failed}, did not meet" in dlc("release", "standard", "--evaluation", passed, "--json").json["notes"][0]


def test_a_manifest_may_not_spoil_the_bundle(decide):
    ran = decide(runs(*GOOD), flags=["--bundle", "out", "--manifest", "out/router.json"])
    assert (ran.code, "outside" in ran.err, Path("out").exists()) == (2, True, False)
