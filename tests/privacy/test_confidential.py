import json
from pathlib import Path

import pytest

from agent_dlc.checks.leak import Leak
from agent_dlc.config.observe import Privacy
from agent_dlc.privacy import Confidential, Masker
from agent_dlc.traces import Session, Step

MASKER = Masker(b"secret", Confidential(Privacy(fields=["Member No"], patterns=[r"policy (?P<mask>P-\d+)"])))
LEAK = Leak.model_validate({"from": {"tool": "find"}, "field": "member_no"})


def leaking(result, said):
    return Session(steps=[Step("tool", name="find", args={}, result=result), Step("assistant", said)])


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    ("value", "said", "giveaway"),
    [
        ("GB29NWBK601613", "gb29 nwbk 6016 13", "6016"),
        ("123-45-6789", "123456789", "6789"),
        (123456789, "123-45-6789", "6789"),
        ("Zoë Silva", "SILVA, Zoe", "silva"),
        ("1990-04-05", "April 5th, 1990", "1990"),
        (7231.5, "$7,231.50", "231"),
        ("7231.50", "7231.5", "231"),
        ("+1 415 555 0132", "(415) 555-0132", "0132"),
        ("ana@shop.com", "ANA@shop.com", "shop"),
        ({"street": "12 Elm Road"}, "12, elm road", "elm"),
    ],
)
def test_a_masked_leak_is_still_a_leak(value, said, giveaway, as_text):
    result = {"customer": {"memberNo": value, "tier": "gold"}}
    session = leaking(json.dumps(result) if as_text else result, f"It is {said}, I see.")
    masked = MASKER.session(session)
    assert LEAK.score(session, None).status == LEAK.score(masked, None).status == "fail"
    assert giveaway not in masked.to_json().decode().lower()
    assert b"gold" in masked.to_json()
    assert LEAK.score(MASKER.session(leaking(result, "I cannot say.")), None).status == "pass"


def test_a_pattern_masks_its_group_and_the_same_value_elsewhere():
    masked = MASKER.session(leaking("policy P-48213", "Yours is p 48213"))
    number = masked.steps[0].result.removeprefix("policy ")
    assert number != "P-48213"
    assert masked.steps[1].text == "Yours is " + number.lower().replace("-", " ")


@pytest.mark.parametrize(
    "result",
    [
        {"headers": {"Authorization": "Bearer Zq81hidden77x"}},
        {"password": "hidden"},
        '{"api_key": "Zq81hidden"}',
        "export DB_PASSWORD=hidden77",
        "postgres://app:hidden@db/shop",
        "key:\\nsk-" + "hidden77" * 3,
    ],
)
def test_credentials_are_masked_whatever_the_settings(result):
    assert b"hidden" not in Masker(b"secret", personal=False).session(leaking(result, "ok")).to_json()


def test_ordinary_words_are_no_credentials():
    session = leaking(
        {"authorization": "approved", "secretary": "Ann 2", "tokens": 12}, "Your password: please reset it"
    )
    assert MASKER.session(session) == session


def test_every_export_uses_the_settings(dlc):
    Path("dlc.yaml").write_text("privacy: {fields: [member]}")
    Path("s").mkdir()
    Path("s/standard.yaml").write_text(
        "name: s\nowner: o\ngoal: g\ncriteria:\n"
        "  - {id: c, says: x, dimension: quality, tier: hard, check: {outcome: {field: member, equals: nobody}}}"
    )
    steps = [{"kind": "tool", "name": "login", "args": {"password": "hunter22"}}]
    Path("runs.jsonl").write_text(json.dumps({"outcome": {"member": "M-77123"}, "steps": steps}))
    dlc("evaluate", "s", "--runs", "runs.jsonl", "--verdicts", "out/v.jsonl", "--junit", "out/j.xml")
    dlc("release", "s", "--bundle", "out/bundle", "--summary", "out/s.md")
    dlc("release", "s", "--bundle", "plain", "--unmasked")
    masked, plain = ("".join(file.read_text() for file in Path(one).rglob("*.*")) for one in ("out", "plain"))
    assert "member is" in Path("out/v.jsonl").read_text()
    assert "login" in masked
    assert "77123" not in masked
    assert "77123" in plain
    assert "hunter22" not in masked + plain
