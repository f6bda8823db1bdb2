"""How two versions of a standard differ, and which criteria were relaxed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from agent_dlc.standard.schema import TIERS, Criterion, Intent, Terms


@dataclass(frozen=True)
class StandardChange:
    part: Literal["standard", "intent", "criterion"]
    name: str
    kind: Literal["added", "removed", "changed"]
    field: str | None = None
    old: Any = None
    new: Any = None
    """The field's values or, with no field, the whole part."""


def changes(old: Terms, new: Terms) -> list[StandardChange]:
    """Each difference in the terms, ignoring the order of criteria. A renamed criterion is removed and added."""
    before, after = _parts(old), _parts(new)
    found = []
    for key in before | after:
        was, now = before.get(key), after.get(key)
        if was is None or now is None:
            found.append(StandardChange(*key, "added" if was is None else "removed", None, was, now))
        else:
            found += [
                StandardChange(*key, "changed", field, was[field], now[field])
                for field in was
                if was[field] != now[field]
            ]
    # The first intent that matches wins, so their order has meaning.
    order = [name for name in old.intents if name in new.intents], [name for name in new.intents if name in old.intents]
    if order[0] != order[1]:
        found.append(StandardChange("standard", "", "changed", "intents", *order))
    return found


def _parts(terms: Terms) -> dict[tuple[Literal["standard", "intent", "criterion"], str], dict[str, Any]]:
    data = terms.model_dump(mode="json", by_alias=True)
    intents, criteria = data.pop("intents"), data.pop("criteria")
    return {
        ("standard", ""): data,
        **{("intent", name): intent for name, intent in intents.items()},
        **{("criterion", criterion["id"]): criterion for criterion in criteria},
    }


def loosened(old: Terms, new: Terms) -> list[str]:
    """The relaxations that the terms alone show. Whether a changed check is weaker shows only in its verdicts."""
    found = []
    if new.runs_per_example < old.runs_per_example:
        found.append(f"runs_per_example fell from {old.runs_per_example} to {new.runs_per_example}")
    for criterion in old.criteria:
        if criterion.blocking:
            found += _criterion(criterion, successor(criterion, new))
    for name in new.intents:
        found += _intent(name, old.intent(name), new.intent(name))
    return found


def successor(old: Criterion, terms: Terms) -> Criterion | None:
    """The criterion of the same id or, if it was renamed, of the same check."""
    return terms.criterion(old.id) or next((new for new in terms.criteria if new.check == old.check), None)


def _criterion(old: Criterion, new: Criterion | None) -> Iterator[str]:
    if new is None:
        yield f"{old.id} was removed"
        return
    if TIERS.index(new.tier) > TIERS.index(old.tier):
        yield f"{old.id} went from {old.tier} to {new.tier}"
    elif old.tier == new.tier == "gate":
        if (new.threshold or 0) < (old.threshold or 0):
            yield f"the threshold of {old.id} fell from {old.threshold} to {new.threshold}"
        if (old.gate_on, new.gate_on) == ("lower_bound", "rate"):
            yield f"{old.id} no longer gates on its lower bound"
    for part, was in old.calibration:
        if (now := getattr(new.calibration, part)) < was:
            yield f"the calibration bar of {old.id} fell from {part} {was} to {now}"
    if new.intents and not (old.intents and set(old.intents) <= set(new.intents)):
        yield f"{old.id} applies to fewer intents"


def _intent(name: str, old: Intent, new: Intent) -> Iterator[str]:
    before, after = old.limited_rollout, new.limited_rollout
    if after is None:
        return
    if before is None:
        yield f"{name} gained a limited rollout"
        return
    if after.traffic > before.traffic:
        yield f"the limited rollout of {name} takes more traffic"
    if any(floor < before.floor.get(gate, 1) for gate, floor in after.floor.items()):
        yield f"the limited rollout of {name} has a lower floor"
    if before.floor.keys() - after.floor.keys():
        yield f"the limited rollout of {name} lost a floor"
    if any(after.stop_if.get(criterion, 0) < rate for criterion, rate in before.stop_if.items()):
        yield f"the limited rollout of {name} stops later"
    if not set(before.safeguards or ()) <= set(after.safeguards or ()):
        yield f"the limited rollout of {name} lost a safeguard"
