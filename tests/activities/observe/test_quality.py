from datetime import UTC, datetime, timedelta

import pytest

from agent_dlc.activities.observe.quality import freshness_gap, inspect_batch, own_gaps, volume_gap
from agent_dlc.checks import Scorers
from agent_dlc.config.observe import COLUMNS, Quality
from agent_dlc.errors import InputError
from agent_dlc.standard import load_standard
from agent_dlc.traces import Session, Step, Usage

CHECKS = {
    "name": ("{forbid: {tool: delete}}", ["tools"]),
    "amount": ("{forbid: {tool: refund, args: {amount: 900}}}", ["tools", "args"]),
    "cheap": ("{budget: {tokens: 100}}", ["tokens"]),
    "polite": ("{answer: {not_contains: idiot}}", ["text"]),
    "private": ("{leak: {from: {tool: find}, field: phone, to: answer}}", ["tools", "results", "text"]),
    "own": ("{forbid: {tool: pay, where: 'args.user != session.user'}}", ["tools", "args", "user"]),
    "solved": ("{outcome: {field: reward, min: 1}}", ["outcome"]),
}


@pytest.fixture
def scorers(tmp_path):
    criteria = "".join(
        f"  - {{id: {name}, says: x, dimension: quality, tier: monitor, check: {check}}}\n"
        for name, (check, _) in CHECKS.items()
    )
    (tmp_path / "standard.yaml").write_text(f"name: s\nowner: o\ngoal: g\ncriteria:\n{criteria}")
    return Scorers.of(load_standard(tmp_path))


def session(tool="refund", args=None, **fields):
    steps = [Step("user", "hi"), Step("tool", name=tool, args=args, result="ok"), Step("assistant", "done")]
    return Session(**{"steps": steps, "usage": Usage(1, 1), **fields})


def own(scorers, name, **args):
    sessions = [session(args={}, user="a"), session(args={}), session(args={}, usage=None)]
    gaps = own_gaps(sessions, Quality(expectations=[{"expect": name, "args": args}] * 2))
    return [(gap.sessions, gap.says) for gap in gaps if not gap.criteria][:1]


def test_needs_follow_from_the_checks(scorers):
    assert {one.id: one.needs for one in scorers.all} == {name: needs for name, (_, needs) in CHECKS.items()}


def test_a_gap_names_only_the_criteria_that_it_kept_from_being_scored(scorers):
    sessions = [session(args={}), session(), session("other"), session(args={}, usage=None)]
    found = inspect_batch(sessions, scorers)
    assert not found.unscorable
    assert [(gap.expectation, gap.criteria, gap.sessions) for gap in found.gaps] == [
        ("has_args", ("amount",), 1),
        ("has_tokens", ("cheap",), 1),
    ]


def test_only_what_cannot_be_scored_is_held_back(scorers):
    sessions = [
        Session(steps=[]),
        Session(steps=[], ended_by="crash"),
        session(ended_by="not_run"),
        session("delete", ended_by="not_run"),
    ]
    assert set(inspect_batch(sessions, scorers).unscorable) == {0, 2}


def test_a_teams_own_expectations(scorers):
    assert own(scorers, "ExpectColumnValuesToNotBeNull", column="user")[0][0] == 2
    assert not own(scorers, "expect_column_values_to_not_be_null", column="user", mostly=0.3)
    assert "found 3" in own(scorers, "expect_column_mean_to_be_between", column="steps", max_value=2)[0][1]
    assert (
        "no session has 'cost'" in own(scorers, "expect_column_values_to_be_between", column="cost", max_value=2)[0][1]
    )
    assert not own(scorers, "expect_table_columns_to_match_set", column_set=list(COLUMNS))


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        (
            "expect_column_values_to_not_be_nul",
            {"column": "user"},
            "did you mean 'expect_column_values_to_not_be_null'",
        ),
        ("expect_column_values_to_not_be_null", {"column": "usr"}, "did you mean 'user'"),
        ("expect_column_values_to_not_be_null", {"column": "user", "mostli": 1}, "mostli"),
        ("expect_column_values_to_be_between", {"column": "user", "max_value": 1}, "could not run"),
    ],
)
def test_a_mistaken_expectation_is_an_error(scorers, name, args, message):
    with pytest.raises((InputError, ValueError), match=message):
        own(scorers, name, **args)


def test_volume_and_freshness():
    now, settings = datetime.now(UTC), Quality(min_sessions=5, max_sessions=9, max_age="6h")
    assert volume_gap(5, settings) is None
    assert freshness_gap(5, now, settings) is None
    for count, newest in ((4, now - timedelta(hours=7)), (10, None)):
        assert volume_gap(count, settings).expectation == "volume"
        assert freshness_gap(count, newest, settings).expectation == "freshness"
