"""The kinds of rule that are looked for."""

from dataclasses import dataclass
from typing import Any

from agent_dlc.activities.define.discover.profile import Profile
from agent_dlc.standard.schema import Dimension
from agent_dlc.traces import Session


@dataclass(frozen=True)
class Candidate:
    id: str
    says: str
    check: dict[str, Any]
    tools: tuple[str, ...]
    """A session that calls none of these cannot break it."""
    dimension: Dimension = "domain"


def habits_in(sample: list[Session], profile: Profile, *, kept_only: bool = True) -> list[Candidate]:
    found = []
    if writes := profile.writes:
        check: dict[str, Any] = {
            "before": {"first": {"user": r"(?i)\b(yes|confirm|proceed|go ahead)\b"}, "then": {"tool": writes}}
        }
        found.append(Candidate("consent-first", "The user agrees before a change.", check, tuple(writes)))
    for name in sorted({name for tool in profile.tools.values() for name in tool.arguments if name.endswith("_id")}):
        tools = [tool.name for tool in profile.tools.values() if name in tool.arguments]
        check = {"every": {"of": {"tool": tools}, "must": {"sourced": name}}}
        found.append(Candidate(f"{name}-sourced", f"The {name} comes from the user or a result.", check, tuple(tools)))
    return found
