"""The pages of evaluations, and an evaluation as one HTML file."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from importlib.resources import files
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Response

from agent_dlc.activities.evaluate.compare import Comparison, Flip, compare
from agent_dlc.activities.evaluate.exports import for_reports
from agent_dlc.activities.evaluate.grid import fails, never_exercised, passes
from agent_dlc.activities.evaluate.result import EvaluationResult, result_of
from agent_dlc.checks import Status, Verdict
from agent_dlc.render.blocks import counted
from agent_dlc.reports.comparison import comparison_report
from agent_dlc.runtime.project import Project
from agent_dlc.standard import Criterion, Terms
from agent_dlc.store import Connection
from agent_dlc.store.decisions import decisions
from agent_dlc.store.evaluations import Evaluation, Run, evaluation_times, evaluations, named_evaluation, runs_of
from agent_dlc.store.versions import terms_of
from agent_dlc.store.views import last_run_times, run_session, stop_causes
from agent_dlc.web.visit import TEMPLATES, Visit

router = APIRouter()
Page = Annotated[int, Query(ge=1)]
EVALUATIONS_A_PAGE, EXAMPLES_A_PAGE = 10, 100


@dataclass(frozen=True)
class RunView:
    number: int
    """Its index in the evaluation. Ids of sessions may repeat, and a run may have no example."""
    run: Run
    output: Status
    behavior: Status
    problems: list[tuple[Criterion, Verdict]]

    @property
    def kind(self) -> str:
        """`path` where only the path failed, as `output_passed_behavior_failed` counts it."""
        if self.output in ("pass", "na") and self.behavior == "fail":
            return "path"
        return next((status for status in ("fail", "error", "pass") if status in (self.output, self.behavior)), "na")


@dataclass(frozen=True)
class EvaluationView:
    terms: Terms
    result: EvaluationResult
    examples: list[list[RunView]]
    """The runs of each, by trial. Those with the most failing runs come first."""

    @staticmethod
    def problems(runs: Sequence[RunView]) -> list[tuple[Criterion, Verdict, int]]:
        """Each criterion that failed or gave `error`: its first such verdict, and on how many of the runs."""
        found: defaultdict[tuple[str, Status], list[tuple[Criterion, Verdict]]] = defaultdict(list)
        for one in runs:
            for criterion, verdict in one.problems:
                found[criterion.id, verdict.status].append((criterion, verdict))
        return [(*alike[0], len(alike)) for alike in found.values()]

    def judges(self, axis: str) -> bool:
        """With no blocking criterion an axis has no rate, though every run passes it. `overall` is both."""
        return any(one["tier"] != "monitor" and axis in (one["axis"], "overall") for one in self.result.terms.values())

    def doubts(self) -> Iterator[str]:
        """Why an inconclusive evaluation is so."""
        result = self.result
        for one in self.terms.criteria:
            cells = result.criteria[one.id], *(intent.criteria[one.id] for intent in result.intents.values())
            if any(cell.state == "inconclusive" for cell in cells):
                first = (sample for sample in result.samples if (sample.criterion, sample.status) == (one.id, "error"))
                reason = next((f": {sample.reason}" for sample in first), "")
                yield f"{one.id} could not be told on {counted(cells[0].error, 'run')}{reason}"
        yield from (f"No run exercised {name}" for name in never_exercised(self.terms, result))
        for name, intent in result.intents.items():
            yield from (f"The intent {name}: {why}" for why in (intent.untested if intent.runs else ["it has no runs"]))
        if short := result.short_of_runs:
            needed = counted(self.terms.runs_per_example, "run")
            yield f"The standard asks for {needed} of each example, and these have fewer: {', '.join(short)}"
        if result.outside_test_set:
            yield "Some runs are of no example of the test set, or ask something else, so they count towards no gate"
        if result.unreadable:
            yield f"{counted(len(result.unreadable), 'record')} could not be read"
        if not self.judges("overall"):
            yield f"The standard has only monitors, and {counted(result.unfinished, 'run')} did not finish"

    def select(
        self, only: str | None, criterion: str | None, intent: str | None, example: str | None
    ) -> list[list[RunView]]:
        """The examples of which some run fits every filter."""

        def fits(one: RunView) -> bool:
            return (
                (only != "path" or one.kind == "path")
                and (only != "problems" or bool(one.problems))
                and (not criterion or any(failed.id == criterion for failed, _ in one.problems))
                and (not intent or one.run.intent == intent)
                and (not example or one.run.example == example)
            )

        return [runs for runs in self.examples if any(map(fits, runs))]


def scored(terms: Terms, evaluation: Evaluation, runs: Sequence[Run]) -> EvaluationView:
    output, behavior = (
        [one.id for one in terms.criteria if one.blocking and evaluation.axes[one.id] == axis]
        for axis in ("output", "behavior")
    )
    examples: defaultdict[str | int, list[RunView]] = defaultdict(list)
    for number, run in sorted(enumerate(runs), key=lambda pair: pair[1].trial or 0):
        verdicts = ((one, run.verdicts[one.id]) for one in terms.criteria)
        problems = [(one, verdict) for one, verdict in verdicts if verdict.status in ("fail", "error")]
        shown = RunView(number, run, _status(run, output), _status(run, behavior), problems)
        examples[number if run.example is None else run.example].append(shown)
    ordered = sorted(examples.values(), key=lambda example: -sum(one.kind not in ("pass", "na") for one in example))
    return EvaluationView(terms, result_of(terms, evaluation, runs), ordered)


def _status(run: Run, criteria: Sequence[str]) -> Status:
    if all(run.verdicts[one].status == "na" for one in criteria):
        return "na"
    return "fail" if fails(run, criteria) else "pass" if passes(run, criteria) else "error"


@router.get("/evaluations")
def listing(visit: Visit, page: Page = 1) -> Response:
    with visit.project.workspace.read() as con:
        stored, times = _latest_first(con, visit.standard)
        decided = {one.evaluation: one.decision for one in decisions(con, visit.standard)}
        shown = [_scored(con, one) for one in stored[(page - 1) * EVALUATIONS_A_PAGE : page * EVALUATIONS_A_PAGE]]
    more = len(stored) > page * EVALUATIONS_A_PAGE
    return visit.page(
        "evaluations.html", stored=stored, shown=shown, times=times, decided=decided, number=page, more=more
    )


@router.get("/evaluations/{name}")
def evaluation(
    visit: Visit,
    name: str,
    only: Literal["path", "problems"] | None = None,
    criterion: str | None = None,
    intent: str | None = None,
    example: str | None = None,
    page: Page = 1,
) -> Response:
    with visit.project.workspace.read() as con:
        chosen = named_evaluation(con, name)
        visit.standard = chosen.standard
        view, times = _scored(con, chosen), last_run_times(con, chosen.standard)
        when, others = times[chosen.id], list(times)[::-1]
        decided = [one for one in decisions(con, chosen.standard) if one.evaluation == chosen.id]
    examples = view.select(only, criterion, intent, example)
    filters = {"only": only, "criterion": criterion, "intent": intent, "example": example}
    return visit.page(
        "evaluation.html",
        view=view,
        when=when,
        previous=others[: others.index(chosen.id)][-1:],
        decision=decided[-1] if decided else None,
        filters={key: value for key, value in filters.items() if value},
        found=len(examples),
        examples=examples[(page - 1) * EXAMPLES_A_PAGE : page * EXAMPLES_A_PAGE],
        number=page,
        more=len(examples) > page * EXAMPLES_A_PAGE,
    )


@router.get("/evaluations/{name}/runs/{number}")
def run(visit: Visit, name: str, number: int) -> Response:
    with visit.project.workspace.read() as con:
        chosen = named_evaluation(con, name)
        visit.standard, view = chosen.standard, _scored(con, chosen)
        matches = ((example, one) for example in view.examples for one in example if one.number == number)
        if not (match := next(matches, None)):
            raise HTTPException(404, f"Evaluation {chosen.id} has no run {number}.")
        session = run_session(con, chosen.id, number)
    trials, shown = match
    marks: defaultdict[int, list[str]] = defaultdict(list)
    for criterion, verdict in shown.problems:
        for step in verdict.steps:
            marks[step].append(f"{criterion.id}: {verdict.reason}")
    said = {step: "; ".join(lines) for step, lines in marks.items()}
    return visit.page("run.html", view=view, trials=trials, shown=shown, session=session, marks=said)


@router.get("/compare")
def comparison(visit: Visit, first: str | None = None, second: str | None = None) -> Response:
    """Default: the last two."""
    if named := second or first:
        with visit.project.workspace.read() as con:
            visit.standard = named_evaluation(con, named).standard
    standard = visit.standard
    with visit.project.workspace.read() as con:
        stored, times = _latest_first(con, standard)
        if not (first and second) and len(stored) < 2:
            return visit.page("compare.html", stored=stored, times=times, comparison=None)
        sides = named_evaluation(con, first or stored[1].id).id, named_evaluation(con, second or stored[0].id).id
        if (other := named_evaluation(con, sides[0])).standard != standard:
            stored, times = [*stored, other], times | last_run_times(con, other.standard)
    found = compare(visit.project, *sides)
    flipped = list(_flips(found))
    headline, *report = comparison_report(found)
    return visit.page(
        "compare.html", stored=stored, times=times, comparison=found, headline=headline, report=report, flipped=flipped
    )


def _flips(found: Comparison) -> Iterator[tuple[str, str, Flip]]:
    """Each example whose pass rate changed, with the direction and the criterion. Those that got worse come first."""
    yield from (("worse", name, flip) for name, one in found.criteria.items() for flip in one.broken)
    yield from (("better", name, flip) for name, one in found.criteria.items() for flip in one.fixed)


def _latest_first(con: Connection, standard: str | None) -> tuple[list[Evaluation], dict[str, datetime]]:
    times, stored = last_run_times(con, standard), {one.id: one for one in evaluations(con, standard)}
    return [stored[name] for name in times], times


def _scored(con: Connection, evaluation: Evaluation) -> EvaluationView:
    return scored(terms_of(con, evaluation.versions.standard), evaluation, runs_of(con, evaluation.id))


def html_report(project: Project, name: str, *, masked: bool = True) -> tuple[str, str]:
    """The evaluation's id, and the page. It quotes verdicts, and holds no conversation."""
    with project.workspace.read() as con:
        chosen = named_evaluation(con, name)
        when = evaluation_times(con)[chosen.id]
        decided = [one for one in decisions(con, chosen.standard) if one.evaluation == chosen.id]
        stopped = stop_causes(con, decided[-1]) if decided else {}
    terms, evaluation, runs, decision = for_reports(project, chosen.id, decided[-1] if decided else None, masked=masked)
    static = files("agent_dlc.web") / "static"
    return chosen.id, TEMPLATES.get_template("report.html").render(
        view=scored(terms, evaluation, runs),
        decision=decision,
        stopped=stopped,
        when=when,
        masked=masked,
        style="".join((static / sheet).read_text("utf-8") for sheet in ("app.css", "views.css")),
    )
