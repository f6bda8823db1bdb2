"""The nightly re-run of the test set, against the evaluation that was released.

It is stored apart from evaluations and builds: it tests what is in production, and says nothing of a candidate.
"""

import dataclasses
import logging
from collections import defaultdict
from pathlib import Path

import msgspec
from msgspec.structs import replace

from agent_dlc.activities.build import fingerprint
from agent_dlc.activities.evaluate import EvaluationResult, Pace, engine_version
from agent_dlc.activities.evaluate.compare import Side, compare_runs
from agent_dlc.activities.evaluate.live import live_sessions
from agent_dlc.activities.evaluate.outcomes import read_metrics
from agent_dlc.activities.evaluate.result import result_of
from agent_dlc.activities.evaluate.runs import judge_runs, score_runs
from agent_dlc.checks import Scorers
from agent_dlc.errors import InputError
from agent_dlc.runtime.hashing import content_hash
from agent_dlc.runtime.project import Project
from agent_dlc.stats.change import rise_p
from agent_dlc.stats.paired import holm
from agent_dlc.store.drift import Moved, Rerun, released_evaluation, rerun_result, save_rerun
from agent_dlc.store.evaluations import Evaluation, Run, Versions, find_evaluation, runs_of, scorer_versions
from agent_dlc.store.versions import terms_of
from agent_dlc.store.workspace import stored_time

log = logging.getLogger(__name__)


def rerun_baseline(project: Project, folder: Path) -> EvaluationResult | None:
    """Re-runs the test set, at most once a day.

    None unless `dlc.yaml` asks for it and the agent is the released one.
    """
    settings = project.config.drift
    if not (settings.rerun or settings.agent):
        return None
    if not (settings.agent or project.config.agent):
        raise InputError("drift.rerun has no agent to run: name an `agent` in dlc.yaml, or one under `drift`")
    scorers, night = project.scorers(folder), stored_time().date()
    name = scorers.standard.name
    with project.workspace.read() as con:
        if not (chosen := released_evaluation(con, name)):
            log.warning("the test set was not re-run: this workspace has no release of %s", name)
            return None
        if done := rerun_result(con, name, chosen, night):
            return _stored_result(done)
        base = find_evaluation(con, chosen)
        released = Side(terms_of(con, base.versions.standard), base, runs_of(con, chosen), scorer_versions(con, chosen))
    if settings.agent:
        project = dataclasses.replace(project, config=project.config.model_copy(update={"agent": settings.agent}))
    elif fingerprint(project).version != base.versions.agent:
        log.warning("the test set was not re-run: the agent here is not the released one. Name that as `drift.agent`")
        return None

    runs = _run(project, scorers, chosen)
    evaluation = _evaluation(scorers, base, runs)
    stored = released.scorers or {}
    versions = {
        one.id: stored[one.id] if one.has_version(stored.get(one.id, "")) else one.version for one in scorers.all
    }
    tonight = Side(scorers.standard.terms, evaluation, runs, versions)
    moved = _moved(released, tonight)
    # Samples quote sessions, which `dlc prune` could not reach here.
    result = replace(result_of(scorers.standard.terms, evaluation, runs), samples=[], simulated=None)
    with project.workspace.write() as con:
        save_rerun(con, name, Rerun(night, chosen, moved), msgspec.json.encode(result))
    return result


def _stored_result(text: str) -> EvaluationResult:
    """One that was stored without `exercised` counts every run, as its verdicts would."""
    result = msgspec.json.decode(text)
    for part in (result, *result["intents"].values()):
        for cell in part["criteria"].values():
            cell.setdefault("exercised", dict(cell))
    return msgspec.convert(result, EvaluationResult)


def _run(project: Project, scorers: Scorers, released: str) -> list[Run]:
    standard, metrics = scorers.standard, read_metrics(project)
    if not standard.examples:
        raise InputError(f"{standard.folder} has no examples to re-run. Add golden.yaml")
    examples, k = list(standard.examples.values()), standard.terms.runs_per_example
    # Runs left from an earlier day are not resumed, as the model may have changed since.
    with live_sessions(project, examples, k, ["rerun", released], Pace(fresh=True)) as sessions:
        runs = score_runs(scorers, (replace(one, outcome=one.outcome | metrics) for one in sessions))
        judge_runs(scorers, runs)
    return runs


def _moved(released: Side, tonight: Side) -> dict[str, Moved]:
    comparison = compare_runs(released, tonight)
    ps = {}
    for criterion in comparison.criteria:
        failed: defaultdict[str, tuple[list[bool], list[bool]]] = defaultdict(lambda: ([], []))
        for at, side in enumerate((released, tonight)):
            for run in side.runs:
                status = run.verdicts[criterion].status
                if run.example and run.example not in comparison.examples_left_out and status in ("pass", "fail"):
                    failed[run.example][at].append(status == "fail")
        ps[criterion] = rise_p(failed.values())
    adjusted = holm(ps)
    return {
        criterion: Moved(1 - change.first, 1 - change.second, ps[criterion], adjusted[criterion])
        for criterion, change in comparison.criteria.items()
        if change.first is not None and change.second is not None
    }


def _evaluation(scorers: Scorers, released: Evaluation, runs: list[Run]) -> Evaluation:
    standard = scorers.standard
    return Evaluation(
        id=f"rerun-{content_hash([run.session for run in runs])[:12]}",
        standard=standard.name,
        versions=Versions(standard.version, standard.test_set_version, scorers.version, released.versions.agent),
        engine=engine_version(),
        live=True,
        approved=released.approved and released.versions.standard == standard.version,
        axes={one.id: one.axis for one in scorers.all},
        examples={name: content_hash(example.written()) for name, example in standard.examples.items()},
        scoring_cost=scorers.spent,
        judges=scorers.judges,
    )
