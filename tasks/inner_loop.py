"""Define, Build, Evaluate and Release, as tasks."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from msgspec.structs import replace

from agent_dlc.activities.build import build
from agent_dlc.activities.define import Definition, define
from agent_dlc.activities.define.audit import audit
from agent_dlc.activities.evaluate import EvaluationResult, evaluate
from agent_dlc.activities.release import Decision, decide_and_record
from agent_dlc.activities.release.bundle.export import write_outputs
from agent_dlc.render.blocks import Bullets
from agent_dlc.reports.build import build_report
from agent_dlc.reports.define import audit_report, definition_report
from agent_dlc.reports.evaluation import evaluation_report
from agent_dlc.reports.release import bundle_report, decision_report
from agent_dlc.runtime.exit_codes import Exit
from agent_dlc.store.versions import Build
from agent_dlc.tasks.cluster import cluster_context
from agent_dlc.tasks.common import WITHHELD, ProjectPaths, TaskResult, once

_EVALUATED = {Exit.MET: "Completed", Exit.NOT_MET: "NotMet", Exit.COULD_NOT_TELL: "Inconclusive"}
_DECIDED = {"release": "Released", "partial": "PartlyReleased", "blocked": "Blocked", "inconclusive": "Inconclusive"}


@once
def define_standard(paths: ProjectPaths, standard: Path) -> TaskResult[Definition]:
    judges = paths.open().judges()
    definition, audited = define(standard, judges), audit(standard, judges=judges)
    report = [*definition_report(definition), Bullets(definition.warnings), *audit_report(audited)]
    return TaskResult("define", definition, report, state="Completed" if audited.passed else "Unaudited")


@once
def build_agent(paths: ProjectPaths) -> TaskResult[Build]:
    built = build(paths.open())
    return TaskResult("build", built, build_report(built))


@once
def evaluate_agent(
    paths: ProjectPaths, standard: Path, runs: Sequence[Path], outcomes: Path | None
) -> TaskResult[EvaluationResult]:
    with cluster_context(paths.open()) if runs else nullcontext(paths.open()) as project:
        evaluation = evaluate(project, standard, runs, outcomes)
    code = evaluation.exit_code
    # A reason may quote the run, as the message of an agent's crash does.
    public = evaluation_report(replace(evaluation, samples=[], unreadable=[WITHHELD] * len(evaluation.unreadable)))
    return TaskResult("evaluate", evaluation, evaluation_report(evaluation), code, _EVALUATED[code], public)


@once
def decide_release(
    paths: ProjectPaths, standard: Path, evaluation: str | None, manifest: Path | None, bundle: Path | None
) -> TaskResult[Decision]:
    project = paths.open()
    decision = write_outputs(project, decide_and_record(project, standard, evaluation), manifest, bundle)
    report = [*decision_report(decision), *bundle_report(decision)]
    return TaskResult("release", decision, report, Exit(decision.exit_code), _DECIDED[decision.decision])
