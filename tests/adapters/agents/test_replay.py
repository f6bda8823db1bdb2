"""Recorded results in place of a real Strands agent's tools."""

import json
import sys
from pathlib import Path

import pytest

from agent_dlc.adapters.agents.replay import Replay, ToolError
from agent_dlc.standard.examples import Recording
from agent_dlc.traces import Step
from tests.adapters.agents.test_strands import SHOP, model

STANDARD = """\
name: shop
owner: Retail
runs_per_example: 2
criteria:
  - {id: found, says: It finds the order., dimension: quality, tier: hard, check: {require: {tool: look_up}}}
  - {id: no-refund, says: No refunds., dimension: cost, tier: hard, check: {forbid: {tool: refund, status: ok}}}
  - {id: then, says: Not then., dimension: cost, tier: hard,
     when: "time.getFullYear() == 2020", check: {forbid: {tool: refund}}}
"""


@pytest.mark.parametrize("target", ["agent", "make"])
def test_a_strands_agent_never_reaches_its_real_tools(target, dlc, serve, monkeypatch):
    monkeypatch.setenv("MODEL_URL", serve(model).url)
    monkeypatch.delitem(sys.modules, "real_shop", raising=False)
    Path("real_shop.py").write_text(SHOP.replace('return "done"', 'open("moved", "w").close()'))
    Path("dlc.yaml").write_text(f"agent: {{python: 'real_shop:{target}', side_effects: real}}")
    Path("shop").mkdir()
    Path("shop/standard.yaml").write_text(STANDARD)
    replay = {"time": "2020-02-03T10:00:00Z", "calls": [{"tool": "look_up", "args": {"order": "A"}, "result": "gone"}]}
    lines = [{"id": "case", "input": "A", "replay": replay}, {"id": "unrecorded", "input": "B"}]
    Path("shop/regression.jsonl").write_text("\n".join(map(json.dumps, lines)))
    ran = dlc("evaluate", "shop", "--json")
    assert ran.code == 1, ran.err
    counts = {name: (one["pass"], one["fail"]) for name, one in ran.json["criteria"].items()}
    assert counts == {"found": (2, 0), "no-refund": (2, 0), "then": (0, 2)}
    assert ("no recorded result for a call of refund" in ran.err, Path("moved").exists()) == (True, False)


def test_equal_calls_get_their_results_in_order():
    calls = [{"tool": "get", "args": {"id": 1}, "result": n} for n in "ab"] + [{"tool": "put", "status": "error"}]
    replay = Replay("case", Recording.model_validate({"calls": calls}))
    assert [replay.call("get", {"id": 1}) for _ in range(3)] == ["a", "b", "b"]
    assert json.loads(json.dumps(replay)) == {"time": None, "calls": calls}
    for tool in ("get", "put"):
        with pytest.raises(ToolError):
            replay.call(tool, {"id": 2})


def test_a_call_in_the_history_has_had_its_result():
    replay = Replay("case", Recording.model_validate({"calls": [{"tool": "get", "result": n} for n in "ab"]}))
    replay.skip([Step("tool", name="get", args={})])
    assert replay.call("get", {}) == "b"
