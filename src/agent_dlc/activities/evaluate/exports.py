"""Masking runs and decisions before they leave the workspace in a bundle or a report."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import convert, to_builtins
from msgspec.structs import replace

from agent_dlc.activities.evaluate.runs import carry_over, score_runs
from agent_dlc.checks import Scorers
from agent_dlc.errors import InputError
from agent_dlc.privacy import Masker
from agent_dlc.runtime.project import Project
from agent_dlc.standard import Terms
from agent_dlc.store import Workspace
from agent_dlc.store.decisions import Decision
from agent_dlc.store.evaluations import Evaluation, Run, find_evaluation, runs_of, sessions_of
from agent_dlc.store.retention import GONE
from agent_dlc.store.versions import terms_of
from agent_dlc.traces import Session


def whole_runs(workspace: Workspace, evaluation: str, runs: Sequence[Run]) -> list[Run]:
    """The runs with their sessions, which `runs_of` does not load."""
    if all(run.record for run in runs):
        return list(runs)
    with workspace.read() as con:
        sessions = sessions_of(con, evaluation)
    return [replace(run, record=session.to_json().decode()) for run, session in zip(runs, sessions, strict=True)]


def masked_for_export(scorers: Scorers, runs: Sequence[Run], masker: Masker) -> list[Run]:
    """Whole runs, masked and scored again so that no reason quotes an original. Refused if a verdict would change.

    No judge is asked: its verdicts are carried over, with their wording masked.
    """
    sessions = [Session.from_json(run.record) for run in runs]
    if any(one.fault == GONE for one in sessions):
        raise InputError("some of this evaluation's runs were pruned, so it cannot be exported: run `dlc evaluate`")
    # An example's id ties a run to the test set, so it stays.
    stand_ins = [replace(masker.session(one), example=one.example) for one in sessions]
    if scorers.judged:
        runs = [
            replace(run, verdicts=masker.reasons(one, run.verdicts)) for run, one in zip(runs, sessions, strict=True)
        ]
    if not masker.personal and stand_ins == sessions:
        return list(runs)
    masked = carry_over(scorers, score_runs(scorers, stand_ins), runs)
    if change := next(differences(runs, masked), None):
        if drift := next(differences(runs, carry_over(scorers, score_runs(scorers, sessions), runs)), None):
            raise InputError(f"these runs no longer score as they did ({drift}): run `dlc evaluate` again")
        if not masker.personal:
            raise InputError(f"masking credentials would change a result ({change}), and they are never exported")
        raise InputError(f"masking personal data would change a result ({change}). To export it as it is: --unmasked")
    return masked


def masked_messages(evaluation: Evaluation, masker: Masker) -> Evaluation:
    """Masks the messages about unreadable records, which may quote them."""
    return replace(evaluation, unreadable=masker.value(evaluation.unreadable))


def masked_reasons(decision: Decision, evaluation: Evaluation, masker: Masker) -> Decision:
    """Masks the message about the first unreadable record, the only trace text that a decision quotes."""
    quoted = evaluation.unreadable[0] if evaluation.unreadable else ""
    return replace(decision, reasons=[reason.replace(quoted, masker.text(quoted)) for reason in decision.reasons])


def for_reports(
    project: Project, evaluation_id: str, decision: Decision | None, *, masked: bool
) -> tuple[Terms, Evaluation, list[Run], Decision | None]:
    """For a report that quotes verdicts and holds no sessions. No verdict can change, so it is never refused."""
    workspace, masker = project.workspace, project.masker(personal=masked)
    with workspace.read() as con:
        evaluation = find_evaluation(con, evaluation_id)
        terms, runs = terms_of(con, evaluation.versions.standard), runs_of(con, evaluation.id)
    runs = [_masked_wording(run, masker) for run in whole_runs(workspace, evaluation.id, runs)]
    names = {evaluation.versions.agent, evaluation.project_agent, *evaluation.agents, *evaluation.examples}
    names |= {name for run in runs for name in (run.example, run.intent)}
    masked_names = ((name, masker.text(name, is_id=True)) for name in names if name)
    stand_ins = {name: stand_in for name, stand_in in masked_names if stand_in != name}
    runs = [
        replace(run, example=_renamed(run.example, stand_ins), intent=_renamed(run.intent, stand_ins)) for run in runs
    ]
    evaluation = convert(_renamed(to_builtins(masked_messages(evaluation, masker)), stand_ins), Evaluation)
    if decision:
        # These may quote an unreadable record, or name other evaluations' agent versions.
        reasons, notes = ([masker.text(one, is_id=True) for one in part] for part in (decision.reasons, decision.notes))
        decision = replace(decision, reasons=reasons, notes=notes)
        decision = convert(_renamed(to_builtins(decision), stand_ins), Decision)
    return terms, evaluation, runs, decision


def _renamed(value: Any, stand_ins: dict[str, str]) -> Any:
    """A JSON value with the names replaced everywhere, so that what refers to one still finds it."""
    if isinstance(value, dict):
        return {_renamed(key, stand_ins): _renamed(item, stand_ins) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_renamed(item, stand_ins) for item in value]
    if isinstance(value, str):
        for name in sorted((name for name in stand_ins if name in value), key=len, reverse=True):
            value = value.replace(name, stand_ins[name])
    return value


def _masked_wording(run: Run, masker: Masker) -> Run:
    own = masker.knowing(Session.from_json(run.record))
    verdicts = {name: own.verdict(one) for name, one in run.verdicts.items()}
    return replace(run, session=own.text(run.session, "session", is_id=True), verdicts=verdicts, record="")


def differences(stated: Sequence[Run], again: Sequence[Run]) -> Iterator[str]:
    """Where scoring again gave another result. A reason's wording may change between releases, so is left out."""
    if len(stated) != len(again):
        yield f"there are verdicts for {len(stated)} runs, and {len(again)} different runs"
        return
    for number, (old, new) in enumerate(zip(stated, again, strict=True), 1):
        if (old.example, old.trial, old.intent) != (new.example, new.trial, new.intent):
            yield f"run {number} is of another example, trial or intent"
        for name in dict.fromkeys([*old.verdicts, *new.verdicts]):
            was, now = (run.verdicts[name].status if name in run.verdicts else "absent" for run in (old, new))
            if was != now:
                yield f"{name} on run {number} is recorded as {was}, and scores as {now}"
