"""Filters: evaluating only some examples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from agent_dlc.activities.evaluate.grid import passes
from agent_dlc.checks import intent_of
from agent_dlc.errors import InputError
from agent_dlc.files.schema import did_you_mean
from agent_dlc.standard import Example, Standard, Terms
from agent_dlc.store import Workspace
from agent_dlc.store.evaluations import latest_evaluation, runs_of
from agent_dlc.store.versions import terms_of
from agent_dlc.traces import Session, Step


@dataclass(frozen=True)
class Selection:
    """An example must fit each filter that is set."""

    examples: Sequence[str] = ()
    """Ids or globs."""
    intents: Sequence[str] = ()
    failed: bool = False
    """Those with a run that did not pass in the latest evaluation."""

    def __bool__(self) -> bool:
        return bool(self.examples or self.intents or self.failed)

    def among(self, intents: Mapping[str, str], workspace: Workspace, standard: Standard) -> set[str]:
        """The ids of the examples that pass the filters. `intents` gives each example's intent."""
        chosen = set(intents)
        if self.examples:
            chosen = {name for wanted in self.examples for name in _named(wanted, list(intents), "example")}
        if self.intents:
            known = sorted(set(intents.values()))
            names = {name for wanted in self.intents for name in _named(wanted, known, "intent")}
            chosen &= {example for example, intent in intents.items() if intent in names}
        if self.failed:
            chosen &= _failed_last_time(workspace, standard.name)
        if not chosen:
            raise InputError("no example fits the filters" + (", or none failed last time" if self.failed else ""))
        return chosen


def expected_intent(terms: Terms, example: Example) -> str:
    return intent_of(terms, Session(steps=[Step("user", text) for text in example.user_turns]), example)


def _named(wanted: str, names: list[str], kind: str) -> list[str]:
    if found := [name for name in names if name == wanted or fnmatchcase(name, wanted)]:
        return found
    raise InputError(f"there is no {kind} {wanted!r} to evaluate; {did_you_mean(wanted, names)}")


def _failed_last_time(workspace: Workspace, standard: str) -> set[str]:
    with workspace.read() as con:
        latest = latest_evaluation(con, standard)
        if latest is None:
            raise InputError(f"--failed needs an earlier evaluation of {standard} in this workspace")
        blocking = [
            criterion.id for criterion in terms_of(con, latest.versions.standard).criteria if criterion.blocking
        ]
        return {run.example or run.session for run in runs_of(con, latest.id) if not passes(run, blocking)}
