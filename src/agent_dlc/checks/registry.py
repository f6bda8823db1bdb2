"""Every check that a standard can name."""

from pathlib import Path

from agent_dlc.checks.answer import Answer
from agent_dlc.checks.base import Check
from agent_dlc.checks.custom import Holds, Python
from agent_dlc.checks.expected import Refusal, Trajectory
from agent_dlc.checks.judged.agentcore import AgentCore
from agent_dlc.checks.judged.retrieval import Retrieval
from agent_dlc.checks.judged.rubric import Rubric
from agent_dlc.checks.leak import Leak
from agent_dlc.checks.outcomes import Budget, Outcome
from agent_dlc.checks.steps import AtMost, Before, Every, Forbid, Require
from agent_dlc.files.documents import Document
from agent_dlc.files.schema import did_you_mean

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


def read_check(source: Document, folder: Path) -> Check:
    """`folder` is the standard's: a check's own files are found from there."""
    by_key = {check.key: check for check in CHECKS}
    for key in source.data:
        if key not in by_key:
            raise source.part(key).error(f"unknown check {key!r}; {did_you_mean(key, by_key)}")
    if len(source.data) != 1:
        raise source.error(f"a criterion has one check, not {len(source.data)}; give each a criterion of its own")
    (key,) = source.data
    return source.part(key).parse(by_key[key], {"folder": folder})
