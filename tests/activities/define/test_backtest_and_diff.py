import json
from pathlib import Path

import pytest

from agent_dlc.files.documents import read_yaml, to_yaml
from tests.activities.evaluate.test_evaluate import AIRLINE
from tests.builders import NO_WIPE, SOLVED, call, criterion, user, write_lines, write_standard

NO_PAY = criterion("no-pay", {"forbid": {"tool": "pay"}})
INTENTS = {"buy": {"match": {"text": "buy"}}}


@pytest.fixture
def observed(dlc):
    days = [(1, "buy", "pay"), (1, "hi", "faq"), (2, "buy", "faq"), (2, "hi", "pay"), (2, "hi", "wipe")]
    sessions = [
        {"session": f"s{n}", "started": f"2026-01-0{day}T10:00:00Z", "steps": [user(text), call(tool)]}
        for n, (day, text, tool) in enumerate(days)
    ]
    dlc("observe", write_standard([NO_WIPE, SOLVED], intents=INTENTS), "--source", write_lines("n.jsonl", sessions))


@pytest.mark.usefixtures("observed")
def test_a_backtest_counts_by_intent_and_day(dlc):
    Path("draft.yaml").write_text(to_yaml([NO_PAY]))
    trial = dlc("backtest", "standard", "draft.yaml", "--json").json["criteria"]["no-pay"]
    assert trial["total"] == {"pass": 3, "fail": 2, "error": 0, "na": 0}
    assert (trial["by_intent"]["buy"], trial["by_day"]["2026-01-02"]) == (
        {"fail": 1, "pass": 1},
        {"fail": 1, "pass": 2},
    )
    assert {one["session"] for one in trial["examples"]} == {"s0", "s3"}
    assert "no-pay would fail 1 session" in dlc("backtest", "standard", "draft.yaml", "--since", "2026-01-02").out
    assert dlc("backtest", "standard", "--until", "2025-01-01").code == 3
    Path("draft.yaml").write_text(to_yaml(NO_PAY).replace("forbid", "forbids"))
    assert "draft.yaml:6: unknown check 'forbids'" in dlc("backtest", "standard", "draft.yaml").err


@pytest.mark.usefixtures("observed")
def test_a_diff_tells_wider_coverage_from_loosening(dlc):
    assert "No difference" in dlc("diff", "standard").out
    write_standard([NO_WIPE, NO_PAY, {**SOLVED, "threshold": 0.5}], intents=INTENTS)
    found = dlc("diff", "standard", "--json").json
    assert found["loosened"] == ["the threshold of solved fell from 0.9 to 0.5"]
    assert (found["production"]["newly_failing"], found["production"]["new"]) == (2, {"no-pay": 2, "no-wipe": 1})
    assert "criterion no-pay was added" in dlc("diff", found["old"][:6], "standard").out
    assert dlc("diff", "nowhere", "standard").code == 2


@pytest.mark.usefixtures("observed")
def test_a_finding_gets_its_rule(dlc):
    finding = dlc("triage", "list", "standard", "--json").json["findings"][0]["id"]
    assert '1. check: {"forbid": {"tool": "wipe"}}' in dlc("suggest", finding).out
    assert dlc("suggest", "standard", "--session", "absent").code == 2


def test_lookup_first_is_found_again_from_its_failures(dlc, data):
    runs = data / "tau-bench/gpt-4o-airline.json.gz"

    def failing(folder):
        dlc("evaluate", folder, "--runs", runs, "--verdicts", "v.jsonl", "--workspace", "other")
        verdicts = map(json.loads, Path("v.jsonl").read_text().splitlines())
        return {one["session"] for one in verdicts if (one["criterion"], one["status"]) == ("lookup-first", "fail")}

    marked = failing(AIRLINE)
    Path("marked.txt").write_text("\n".join(marked))
    dlc("observe", write_standard(read_yaml(AIRLINE / "standard.yaml").data["criteria"][1:]), "--source", runs)
    best = dlc("suggest", "standard", "--sessions", "marked.txt", "--json").json["suggestions"][0]["check"]
    assert best["before"]["first"] == {"tool": "get_user_details"}
    assert (len(marked), failing(write_standard([criterion("lookup-first", best)], "found"))) == (31, marked)
