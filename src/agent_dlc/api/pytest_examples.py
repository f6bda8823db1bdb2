"""`pytest --dlc STANDARD`: one test of each example. `src/pytest_dlc.py` loads this only when the option is given."""

import glob
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pytest

from agent_dlc.activities.evaluate import EvaluationResult, Pace, Selection, evaluate
from agent_dlc.api.arguments import open_project
from agent_dlc.api.results import run_verdicts
from agent_dlc.api.scoring import explain
from agent_dlc.checks import Scorers
from agent_dlc.errors import InputError, ServiceError
from agent_dlc.runtime.project import Project
from agent_dlc.standard import Example, Standard, Terms, load_standard
from agent_dlc.store import Workspace
from agent_dlc.store.evaluations import find_evaluation, runs_of, sessions_of

_RUNS_SHOWN = 3
_MARKER = "dlc"


@dataclass
class _Runner:
    """Evaluates one example at a time, under one cost cap for them all."""

    project: Project
    spent: float = 0.0

    def run(self, standard: Standard, example: Example) -> EvaluationResult:
        cap = self.project.config.runner.max_cost
        if cap is not None and self.spent >= cap:
            raise ServiceError(f"not run: earlier examples cost {self.spent:.4g}, which reaches the cap of {cap:g}")
        pace = Pace(None, None if cap is None else cap - self.spent, fresh=True)
        result = evaluate(self.project, standard.folder, selection=Selection([glob.escape(example.id)]), pace=pace)
        self.spent += result.cost.agent or 0
        return result


class ExampleTests:
    """The hooks that add the examples to a pytest session."""

    def __init__(self) -> None:
        self._outcomes: set[str] = set()

    @pytest.hookimpl(tryfirst=True)  # Before -k, -m and --deselect are applied.
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        config = session.config
        try:
            runner = _Runner(_temporary_project(config))
            for folder in dict.fromkeys(Path(name).absolute() for name in config.getoption("dlc")):
                standard = Scorers.of(load_standard(folder)).standard
                if not standard.examples:
                    raise InputError(f"{folder} has no examples to run. Add golden.yaml")
                path = standard.folder / "standard.yaml"
                nodeid = Path(os.path.relpath(path, config.rootpath)).as_posix()
                file = StandardFile.from_parent(
                    session, path=path, name=path.name, nodeid=nodeid, standard=standard, runner=runner
                )
                items.extend(session.genitems(file))
        except InputError as error:
            raise pytest.UsageError(f"--dlc: {error}") from None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" and _MARKER in report.keywords:
            self._outcomes.add(report.outcome)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        # Skipping every example tests nothing, so it must not leave CI green.
        if self._outcomes == {"skipped"} and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED


def _temporary_project(config: pytest.Config) -> Project:
    """With a workspace of its own, so that a one-example evaluation never becomes the latest for `dlc release`."""
    project = open_project(None, config.getoption("dlc_config"))
    if not project.config.agent:
        raise InputError("there is no agent to run: name an `agent` in dlc.yaml, or give --dlc-config")
    folder = TemporaryDirectory(prefix="dlc-pytest-")
    config.add_cleanup(folder.cleanup)
    return replace(project, workspace=Workspace(Path(folder.name)))


class StandardFile(pytest.File):
    def __init__(self, *, standard: Standard, runner: _Runner, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._standard, self._runner = standard, runner

    def collect(self) -> Iterator[pytest.Item]:
        for name in self._standard.examples:
            yield ExampleItem.from_parent(self, name=name, standard=self._standard, runner=self._runner)


class ExampleItem(pytest.Item):
    def __init__(self, *, standard: Standard, runner: _Runner, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._standard, self._runner, self._example = standard, runner, standard.examples[self.name]
        self.add_marker(_MARKER)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"example {self.name}"

    def runtest(self) -> None:
        terms, result = self._standard.terms, self._evaluate()
        with self._runner.project.workspace.read() as con:
            evaluation = find_evaluation(con, result.evaluation)
            runs, sessions = runs_of(con, evaluation.id), sessions_of(con, evaluation.id)
        for name, cell in result.criteria.items():
            self.user_properties.append(
                (name, f"{cell.passed} pass, {cell.fail} fail, {cell.error} error, {cell.na} na")
            )

        unmet, misspelt = dict(_unmet_criteria(terms, result)), evaluation.misspelt.get(self.name)
        problems = [*unmet.values(), *_missing_evidence(terms, result), *filter(None, [misspelt])]
        failed_runs = [
            f"\ntrial {run.trial}\n{explain(terms, session, verdicts)}"
            for run, session in zip(runs, sessions, strict=True)
            if (
                verdicts := [
                    one for one in run_verdicts([run]) if one.criterion in unmet and one.status in ("fail", "error")
                ]
            )
        ]
        if problems:
            problems += dict.fromkeys(one.fault or "" for one in sessions if one.simulator_failed)
            problems += [
                f"no reply fits {one.question!r}" for one in (result.simulated.unanswered if result.simulated else ())
            ]
            pytest.fail("\n".join([*problems, *failed_runs[:_RUNS_SHOWN]]), pytrace=False)
        if not any(result.criteria[one.id].exercised.scored for one in terms.criteria if one.blocking):
            if result.unfinished:
                pytest.fail(f"{result.unfinished} of {result.runs} runs broke off or were empty", pytrace=False)
            pytest.skip("no run exercised a hard constraint or gate")

    def _evaluate(self) -> EvaluationResult:
        agent = self._runner.project.config.agent
        try:
            return self._runner.run(self._standard, self._example)
        except (InputError, ServiceError) as error:
            # Evaluate refuses an example that could have real side effects, before it calls the agent.
            if isinstance(error, InputError) and agent and agent.side_effects == "real" and not self._example.safe:
                pytest.skip(
                    "the agent's side_effects are not `none` or `sandboxed`, and the example is not `safe: true`"
                )
            raise pytest.fail.Exception(f"could not tell: {error}", pytrace=False) from None


def _unmet_criteria(terms: Terms, result: EvaluationResult) -> Iterator[tuple[str, str]]:
    """Each blocking criterion that this example's runs miss, and why. An error counts as a failure."""
    regressed = {name for intent in result.intents.values() for name in intent.failed_cases}
    for criterion in terms.criteria:
        tally = result.criteria[criterion.id].exercised
        needed = 1 if criterion.tier == "hard" or criterion.id in regressed else criterion.threshold or 0
        if (
            criterion.blocking
            and tally.rate is not None
            and (tally.rate < needed or (not tally.passed and tally.error))
        ):
            yield criterion.id, f"{criterion.id}: {tally.passed} of {tally.scored} runs passed, and {needed:.0%} must"


def _missing_evidence(terms: Terms, result: EvaluationResult) -> Iterator[str]:
    if result.short_of_runs:
        yield f"could not tell: fewer than {terms.runs_per_example} runs finished"
    for intent in result.intents.values():
        if intent.untested_cases:
            yield from intent.untested[-intent.untested_cases :]
