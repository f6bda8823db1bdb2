import pytest

from tests.builders import NO_WIPE, SOLVED, call, criterion, runs, says, user, write_lines, write_standard

LOOKS = criterion("looks", {"require": {"tool": "look"}})
FIRST = criterion("first", {"before": {"first": {"tool": "look"}, "then": {"tool": "pay"}}})


@pytest.fixture
def evaluated(dlc):
    records = [
        *runs(1, 1, trial=0),
        *runs(1, trial=1, session="s-wipes", steps=[user(), says(), user(), call("wipe")]),
        *runs(0, trial=2),
    ]
    dlc("evaluate", write_standard([NO_WIPE, SOLVED]), "--runs", write_lines("runs.jsonl", records))


@pytest.mark.usefixtures("evaluated")
def test_from_the_failures_to_the_step(dlc):
    assert [run["trial"] for run in dlc("inspect", "--json").json["runs"]] == [1, 2]
    assert [run["trial"] for run in dlc("inspect", "--output-passed", "--json").json["runs"]] == [1]
    assert [run["trial"] for run in dlc("inspect", "--criterion", "solved", "--json").json["runs"]] == [2]
    assert [run["trial"] for run in dlc("inspect", "--example", "e0", "--json").json["runs"]] == [0, 1, 2]
    out = dlc("inspect").out
    for _ in range(2):
        out = dlc(*out.partition("Next: dlc ")[2].split()).out
    assert "(turn 2, step 3)" in out
    assert ["✗", "2", "3", "tool"] in [line.split()[:4] for line in out.splitlines()]
    assert dlc("inspect", "--session", "s-w").out == out


@pytest.mark.usefixtures("evaluated")
@pytest.mark.parametrize("wrong", [("--example", "x"), ("--criterion", "x"), ("--session", "x"), ("--trial", "9")])
def test_what_is_not_there_is_named(dlc, wrong):
    ran = dlc("inspect", *wrong)
    assert (ran.code, wrong[1] in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("rule", "steps", "cause"),
    [
        (LOOKS, [call("look", status="error")], "tool_failed"),
        (LOOKS, [call("guess")], "wrong_choice"),
        (LOOKS, [call("guess", status="error")], "wrong_choice"),
        (FIRST, [call("look", status="error"), call("pay")], "tool_failed"),
        (FIRST, [call("pay", status="error"), call("look")], "wrong_choice"),
        (NO_WIPE, [call("wipe", status="error")], "wrong_choice"),
        (SOLVED, [call("look", status="error")], None),
    ],
)
def test_a_wrong_choice_is_told_from_a_tool_that_failed(dlc, rule, steps, cause):
    dlc("evaluate", write_standard([rule]), "--runs", write_lines("runs.jsonl", runs(0, steps=[user(), *steps])))
    assert dlc("inspect", "--json").json["runs"][0]["problems"][0]["cause"] == cause
