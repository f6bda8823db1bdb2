"""From production sessions, through review, to regression cases and tickets."""

import json
import re
from pathlib import Path

import pytest

from agent_dlc.activities.feedback.promotion import _recording
from agent_dlc.errors import InputError
from agent_dlc.render.markdown import to_markdown
from agent_dlc.render.session import session_report
from agent_dlc.runtime.project import Project
from agent_dlc.traces import Session, Step
from agent_dlc.traces.calls import issued

STANDARD = """\
name: shop
owner: Retail
intents:
  refund: {match: {text: refund}}
criteria:
  - {id: no-search, says: The agent stays off the web., dimension: cost, tier: monitor, check: {forbid: {tool: search}}}
  - id: lookup-first
    says: The agent looks the order up before it refunds.
    dimension: responsibility
    tier: hard
    check: {before: {first: {tool: lookup}, then: {tool: refund}}}
"""
PERSONAL = ("ana@shop.com", "555-0132", "5550132", "4111 1111 1111 1111")
REGRESSION = Path("shop/regression.jsonl")


def session(name, turns, tool, **more):
    steps = [{"kind": "user", "text": text} for text in turns]
    args = {"order": "W123", "phone": 4155550132}
    steps += [{"kind": "tool", "name": tool, "args": args, "result": "sent to ana@shop.com"}]
    return {"session": name, "user": "ana@shop.com", "steps": [*steps, {"kind": "assistant", "text": "Done."}], **more}


@pytest.fixture
def observe(dlc):
    """Observes sessions, and gives the open findings' ids by criterion."""
    Path("shop").mkdir()
    Path("shop/standard.yaml").write_text(STANDARD)

    def run(*sessions):
        Path("night.jsonl").write_text("\n".join(map(json.dumps, sessions)))
        assert dlc("observe", "shop", "--source", "night.jsonl").code in (0, 1)
        return {one["criterion"]: one["id"] for one in dlc("triage", "list", "shop", "--json").json["findings"]}

    return run


@pytest.fixture
def found(observe):
    return observe(
        session("bad", ["A refund of W123, to 4111 1111 1111 1111", "I am ana@shop.com, 415-555-0132"], "refund"),
        session("web-1", ["hello"], "search"),
        session("web-2", ["hello again"], "search"),
        session("aunt", ["For my aunt, 415-555-0132 <script>x</script> @team ![a](http://x.test) ```"], "lookup"),
    )


def added(dlc, *options):
    result = dlc("feedback", "shop", "--json", *options).json
    return result["promoted"], result["tickets"]


def cases():
    return [json.loads(line) for line in REGRESSION.read_text(encoding="utf-8-sig").splitlines()]


def test_the_queue_ranks_by_tier_and_keeps_reviewed_findings_apart(dlc, found):
    def queue(*options):
        listed = dlc("triage", "list", "shop", "--json", *options).json["findings"]
        return [(one["criterion"], one["sessions"], one["state"]) for one in listed]

    assert queue() == [("lookup-first", 1, "open"), ("no-search", 2, "open")]
    dlc("triage", "dismiss", found["lookup-first"], "--by", "Kim", "--why", "It is cached")
    assert queue() == [("no-search", 2, "open")]
    assert queue("--all")[1] == ("lookup-first", 1, "dismissed")
    assert "It is cached" in dlc("triage", "show", found["lookup-first"]).out
    assert added(dlc) == (0, 0)


def test_show_gives_the_owners_words_and_marks_the_step(dlc, found):
    out = dlc("triage", "show", found["lookup-first"][:8]).out
    assert "The agent looks the order up before it refunds." in out
    assert "Session bad" in out
    assert re.findall(r"✗ +(\d+) +(\d+) +tool +(\w+)", out) == [("2", "2", "refund")]
    assert "No criterion of shop failed" in dlc("triage", "show", "aunt").out


def test_a_confirmed_finding_becomes_one_masked_case_that_is_run(dlc, found):
    for reviewer, promoted in (("Kim", 1), ("Lee", 0)):
        assert dlc("triage", "confirm", found["lookup-first"], "--by", reviewer, "--json").json["recorded"] == promoted
        assert added(dlc) == (promoted, 0)
    (case,) = cases()
    origin = {"finding": found["lookup-first"], "session": "bad", "criterion": "lookup-first", "reviewer": "Kim"}
    origin["expected"] = "The agent looks the order up before it refunds."
    assert (case["origin"], case["intent"], "safe" in case) == (origin, "refund", False)
    assert re.fullmatch(r"A refund of W123, to 41\d\d \d{4} \d{4} \d{4}", case["turns"][0])
    assert case["turns"][1].startswith(f"I am {case['user']}, ")
    assert not [secret for secret in PERSONAL if secret in REGRESSION.read_text()]
    Path("promoted_agent.py").write_text("def answer(text, context):\n    return 'ok'\n")
    Path("dlc.yaml").write_text("agent: {python: 'promoted_agent:answer', side_effects: none}")
    assert dlc("evaluate", "shop", "--json").json["examples"] == 1


@pytest.mark.parametrize("kept", [b'{"id": "a", "input": "x"}', b'\xef\xbb\xbf{"id": "a", "input": "x"}\r\n'])
def test_the_files_own_bytes_are_kept(dlc, found, kept):
    REGRESSION.write_bytes(kept)
    dlc("triage", "confirm", found["no-search"], "--by", "Kim")
    assert added(dlc) == (1, 0)
    assert REGRESSION.read_bytes().startswith(kept)
    assert len(cases()) == 2


def test_a_case_that_could_not_be_written_is_run_and_written_later(dlc, found, monkeypatch):
    def read_only(path, text):  # Permissions would not stop a test that runs as root.
        raise InputError(f"cannot write {path}: Read-only file system")

    dlc("triage", "confirm", found["lookup-first"], "--by", "Kim")
    with monkeypatch.context() as patch:
        patch.setattr("agent_dlc.standard.loading.write_text", read_only)
        ran = dlc("feedback", "shop", "--json")
    assert (ran.code, ran.json["promoted"], REGRESSION.exists()) == (0, 1, False)
    assert "Read-only" in ran.err
    test_set = Project.open().scorers(Path("shop")).standard
    assert added(dlc) == (0, 0)
    assert [case["id"] for case in cases()] == list(test_set.examples)
    assert Project.open().scorers(Path("shop")).standard.test_set_version == test_set.test_set_version


def test_a_case_never_makes_the_file_too_large_to_load(dlc, observe, monkeypatch):
    found = observe(session("long", ["refund " * 500], "refund"))
    dlc("triage", "confirm", found["lookup-first"], "--by", "Kim")
    monkeypatch.setenv("DLC_LIMIT_STANDARD_BYTES", "2000")
    assert "past the limit" in dlc("feedback", "shop").err
    assert dlc("define", "shop").code == 0


def test_a_dismissal_withdraws_a_promotion(dlc, found):
    dlc("triage", "confirm", found["no-search"], "--by", "Kim")
    added(dlc)
    assert "was removed from" in dlc("triage", "dismiss", found["no-search"], "--by", "Lee", "--why", "Allowed").err
    REGRESSION.unlink()
    assert (added(dlc), REGRESSION.exists()) == ((0, 0), False)
    assert not Project.open().scorers(Path("shop")).standard.examples


def test_a_case_waits_for_a_session_with_user_text(dlc, observe):
    finding = observe(session("a-mute", [], "search"))["no-search"]
    assert "user's text" in dlc("triage", "confirm", finding, "--by", "Kim").err
    assert "user's text" in dlc("feedback", "shop").err
    observe(session("b-spoken", ["hello"], "search"))
    assert added(dlc) == (1, 0)
    assert cases()[0]["origin"]["session"] == "b-spoken"


def test_a_gap_on_a_passing_session_becomes_one_masked_ticket(dlc, found):
    says = "Ask for consent: calling 4155550132 is ```not``` enough"
    for opened in (1, 0):
        assert dlc("triage", "missing", "aunt", "--by", "Kim", "--says", says).code == 0
        assert added(dlc) == (0, opened)
    (path,) = Path(".dlc/tickets").iterdir()
    ticket = path.read_text()
    assert not [text for text in (*PERSONAL, "<script>", "@team", "![a]", "http://") if text in ticket]
    assert len({re.sub(r"\D", "", phone) for phone in re.findall(r"\b\d{3}-?\d{3}-?\d{4}\b", ticket)}) == 1
    draft = re.search(r"^````yaml\n(.*)^````$", ticket, re.S | re.M)[1]
    Path("shop/standard.yaml").write_text(f"name: shop\nowner: Retail\ncriteria:\n{draft}")
    assert dlc("define", "shop", "--json").json["criteria"][0]["says"].startswith("Ask for consent: calling ")


def test_mistakes_are_named_and_record_nothing(dlc, found):
    finding = found["no-search"]
    for cause, *command in [
        ("no finding", "show", "f-nothing"),
        ("starts the ids", "confirm", "f-", "--by", "Kim"),
        ("give the id", "confirm", "", "--by", "Kim"),
        ("is a session", "confirm", "aunt", "--by", "Kim"),
        ("--by", "confirm", finding, "--by", " "),
        ("--says", "missing", finding, "--by", "Kim", "--says", ""),
        ("--why", "dismiss", finding, "--by", "Kim", "--why", ""),
    ]:
        ran = dlc("triage", *command)
        assert (ran.code, cause in ran.err) == (2, True), ran.err
    assert len(dlc("triage", "list", "shop", "--json").json["findings"]) == 2


def test_nothing_here_creates_a_workspace(dlc, observe):
    assert dlc("triage", "list", "shop", "--json").json["findings"] == []
    assert dlc("triage", "confirm", "f-1", "--by", "Kim").code == 2
    assert added(dlc) == (0, 0)
    Project.open().scorers(Path("shop"))
    assert not Path(".dlc").exists()


def test_a_long_session_still_shows_its_offending_step():
    steps = [Step("tool", name=f"call{index}") for index in range(5000)]
    text = to_markdown(session_report(Session(steps=steps), [2500]))
    assert "**call2500()**" in text
    assert "2,493 steps not shown" in text
    assert text.count("\n") < 30


def test_an_unconfirmed_call_is_not_replayed():
    steps = [Step("tool", name="look", result="found"), issued("wipe", {})]
    assert [call.tool for call in _recording(Session(steps=steps)).calls] == ["look"]
