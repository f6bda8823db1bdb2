from agent_dlc.standard import Terms
from agent_dlc.standard.diff import StandardChange, changes


def terms(tiers, intents=("a", "b")):
    shared = {"says": "It looks.", "dimension": "quality", "check": {"require": {"tool": "look"}}}
    criteria = [{"id": name, "tier": tier, **shared} for name, tier in tiers.items()]
    return Terms.model_validate({"name": "s", "owner": "o", "intents": dict.fromkeys(intents), "criteria": criteria})


def test_criteria_that_were_changed_removed_and_added():
    found = changes(terms({"x": "hard", "y": "hard"}), terms({"x": "monitor", "z": "hard"}))
    assert found[0] == StandardChange("criterion", "x", "changed", "tier", "hard", "monitor")
    assert [(one.name, one.kind) for one in found[1:]] == [("y", "removed"), ("z", "added")]


def test_order_matters_among_intents_only():
    found = changes(terms({"x": "hard", "y": "hard"}), terms({"y": "hard", "x": "hard"}, ("b", "a")))
    assert found == [StandardChange("standard", "", "changed", "intents", ["a", "b"], ["b", "a"])]
