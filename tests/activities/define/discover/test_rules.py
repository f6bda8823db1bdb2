import json
import random

import pytest
from msgspec.structs import replace

from agent_dlc.activities.define.discover import rules
from agent_dlc.activities.define.discover.exceptions import failure_patterns, leads_in
from agent_dlc.activities.define.discover.profile import profile_of
from agent_dlc.activities.define.discover.rules import propose
from agent_dlc.checks.scoring import Scorers
from agent_dlc.standard.loading import load_standard
from agent_dlc.traces import Session, Step


def call(name, result="done", status="ok", **args):
    return Step("tool", name=name, args=args, result=result, status=status)


def bank(number, fault=None):
    card, person = f"C-{1000 + number}", f"p{number}@example.com"
    sign_in = call("verify_by_email" if number % 2 else "verify_by_phone", {"ok": True}, contact=person)
    lookup = call("get_card", {"status": "closed" if fault == "state" else "active"}, card_id=card)
    reason = "bored" if fault == "value" else ("lost", "stolen")[number % 2]
    write = call("freeze_card", {"status": "frozen"}, card_id=card, reason=reason, holder=("kim", "lee")[number % 2])
    steps = [
        Step("user", f"I am {person}. Freeze {'my card' if fault == 'id' else card}."),
        *([] if fault == "sign-in" else [sign_in]),
        *([] if fault == "lookup" else [lookup]),
        Step("assistant", "Shall I freeze it?"),
        *([] if fault == "no reply" else [Step("user", "No, do not proceed." if fault == "consent" else "Yes.")]),
        *[write] * (2 if fault == "twice" else 1),
    ]
    steps = [replace(step, message=at) for at, step in enumerate(steps)]
    if fault == "speech":
        steps.append(Step("assistant", "On it.", message=len(steps) - 1))
    return Session(session=f"s{number}", steps=steps)


CLEAN = [bank(number) for number in range(30)]


def proposed(sessions, known=None):
    return {one.id: one for one in propose(sessions, profile_of(sessions), known)}


@pytest.mark.parametrize(
    ("fault", "rule", "step"),
    [
        ("lookup", "get-card-first-for-card-id", 4),
        ("sign-in", "sign-in-first", 1),
        ("consent", "consent-first", 5),
        ("no reply", "waits-for-reply", 4),
        ("id", "card-id-sourced", 2),
        ("state", "only-when-status-active", 5),
        ("value", "reason-values", 5),
        ("twice", "once-for-each-card-id", 6),
        ("speech", "no-speech-while-calling", 5),
    ],
)
def test_each_kind_of_rule_is_found_with_its_exception(fault, rule, step):
    found = proposed([*CLEAN, bank(99, fault)])[rule]
    assert found.held == "held in 30 of 31 sessions"
    assert [(one.session, one.step) for one in found.exceptions] == [("s99", step)]


def test_a_write_to_the_only_record_in_another_state_is_an_exception():
    def visit(number):
        account = f"A-{1000 + number}"
        lookup = call("get_account", {"status": "active" if number else "closed"}, account_id=account)
        return Session(session=f"s{number}", steps=[lookup, call("wire_funds", account_id=account)])

    found = proposed([visit(number) for number in range(30)])["only-when-status-active"]
    assert [one.session for one in found.exceptions] == ["s0"]


def test_a_rule_that_is_usually_broken_is_not_proposed():
    assert "consent-first" not in proposed([bank(number, "consent" if number % 2 else None) for number in range(30)])


def test_a_few_sessions_show_no_rule():
    assert proposed(CLEAN[:5]) == {}


def test_no_personal_value_is_in_a_rule():
    written = json.dumps([(one.id, one.says, one.check) for one in proposed(CLEAN).values()])
    assert [value for value in ("kim", "example.com", "C-10") if value in written] == []


def test_sessions_outside_the_sample_are_counted(monkeypatch):
    monkeypatch.setattr(rules, "SAMPLE", 15)
    assert proposed(CLEAN)["consent-first"].applies == 30


def test_the_proposals_validate_and_are_not_proposed_again(tmp_path):
    criteria = [
        {"id": one.id, "says": one.says, "dimension": one.dimension, "tier": "monitor", "check": one.check}
        for one in proposed(CLEAN).values()
        if one.id != "card-id-sourced"
    ]
    (tmp_path / "standard.yaml").write_text(json.dumps({"name": "bank", "owner": "o", "criteria": criteria}))
    assert list(proposed(CLEAN, Scorers.of(load_standard(tmp_path)))) == ["card-id-sourced"]


def test_the_user_corrects_which_tools_change_anything():
    assert profile_of(CLEAN).writes == ["freeze_card"]
    assert profile_of(CLEAN, writes=["get_*"], reads=["freeze_card"]).writes == ["get_card"]


def test_leads_are_grouped_and_polling_is_no_loop():
    sessions = [
        *(Session(session=name, steps=[call("freeze_card", status="error")]) for name in "ab"),
        Session(session="loop", steps=[call("get_card")] * 3),
        Session(session="polling", steps=[call("get_job", result=number) for number in range(3)]),
        Session(session="crash", ended_by="crash", steps=[]),
    ]
    leads = {lead.id: lead.sessions for lead in leads_in(sessions, profile_of(sessions))}
    assert leads == {"rejected_write:freeze_card": 2, "loop:get_card": 1, "broke_off:crash": 1}


@pytest.mark.parametrize(("within_task", "expected"), [(True, ["The agent called guess."]), (False, [])])
def test_a_pattern_of_failure_must_hold_within_a_task(within_task, expected):
    chance, sessions = random.Random(0), []
    for number in range(200):
        task = number % 10
        guessed = chance.random() < 0.5 if within_task else task < 5
        outcome = {"reward": int(chance.random() > (0.9 if guessed else 0.1))}
        sessions.append(Session(example=str(task), outcome=outcome, steps=[call("guess")] * guessed))
    assert [one.says for one in failure_patterns(sessions, profile_of(sessions))] == expected


def test_words_issued_with_a_call_wait_for_no_reply():
    spoken = bank(99)
    spoken.steps[-1:] = [Step("assistant", "Lost, was it? Freezing it.", message=5), spoken.steps[-1]]
    assert proposed([*CLEAN, spoken])["waits-for-reply"].broken == 0
