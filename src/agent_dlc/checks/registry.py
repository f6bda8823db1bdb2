"""Every check that a standard can name. A new built-in one is a class and a line in `CHECKS`."""

from pathlib import Path
from typing import Any

from agent_dlc.checks.answer import Answer
from agent_dlc.checks.base import Check
from agent_dlc.checks.custom import Holds, Python
from agent_dlc.checks.evidence import NEEDS
from agent_dlc.checks.expected import Refusal, Trajectory
from agent_dlc.checks.judged.agentcore import AgentCore
from agent_dlc.checks.judged.retrieval import Retrieval
from agent_dlc.checks.judged.rubric import Rubric
from agent_dlc.checks.leak import Leak
from agent_dlc.checks.outcomes import Budget, Outcome
from agent_dlc.checks.steps import AtMost, Before, Every, Forbid, Require
from agent_dlc.files.documents import Document
from agent_dlc.runtime.registry import Registry

CHECKS: tuple[type[Check], ...] = (
    Forbid,
    Require,
    Every,
    AtMost,
    Before,
    Leak,
    Trajectory,
    Refusal,
    Answer,
    Outcome,
    Budget,
    Holds,
    Python,
    Rubric,
    AgentCore,
    Retrieval,
)


def _plugin_check(name: str, check: Any) -> type[Check]:
    if not (isinstance(check, type) and issubclass(check, Check)):
        raise TypeError("it is not a subclass of agent_dlc.plugins.Check")
    if getattr(check, "key", None) != name:
        raise TypeError(f"its `key` must be the name of its entry point, {name!r}")
    if check.deterministic and check.score is Check.score:
        raise TypeError("it has no `score` method")
    if not set(check.needs) <= NEEDS.keys():
        raise TypeError(f"its `needs` must be a tuple of: {', '.join(NEEDS)}")
    check.model_json_schema()  # A field with no JSON Schema would otherwise break `dlc schema` for every check.
    return check


CHECK_REGISTRY = Registry("check", {check.key: check for check in CHECKS}, _plugin_check)


def plugin_version(check: Check) -> str | None:
    """None for a built-in check."""
    package = CHECK_REGISTRY.plugins.versions.get(check.key)
    return package and f"{package} revision {check.revision}"


def read_check(source: Document, folder: Path) -> Check:
    """`folder` is the standard's folder, to which a check's own file paths are relative."""
    by_key = CHECK_REGISTRY.all()
    for key in source.data:
        if key not in by_key:
            raise source.part(key).error(f"unknown check {key!r}; {CHECK_REGISTRY.hint(key)}")
    if len(source.data) != 1:
        raise source.error(f"a criterion has one check, not {len(source.data)}; give each a criterion of its own")
    (key,) = source.data
    return source.part(key).parse(by_key[key], {"folder": folder})
