import json
from pathlib import Path

from agent_dlc.activities.feedback.suggest import best_rule
from agent_dlc.runtime.project import Project

STANDARD = """{name: s, owner: o, criteria: [
  {id: c, says: No web., dimension: cost, tier: monitor, check: {forbid: {tool: web}}}]}"""


def test_a_step_before_a_family_is_found_and_a_chance_finding_has_no_rule(dlc):
    Path("s").mkdir()
    Path("s/standard.yaml").write_text(STANDARD)
    paths = ["pay", "ship", "look pay", "look pay", "look ship", "look ship", "faq", "faq"]
    steps = [[{"kind": "tool", "name": name} for name in path.split()] for path in paths]
    Path("n.jsonl").write_text("\n".join(json.dumps({"session": f"s{n}", "steps": s}) for n, s in enumerate(steps)))
    dlc("observe", "s", "--source", "n.jsonl")
    found = best_rule(Project.open(), "s", ["s0", "s1"])
    assert found.check == {"before": {"first": {"tool": "look"}, "then": {"tool": ["pay", "ship"]}}}
    assert "2 of the newest 8" in found.backtest.says
    assert best_rule(Project.open(), "s", ["s2"]) is None
