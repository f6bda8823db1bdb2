"""JUnit XML. A test is a criterion in an intent, so that CI is red exactly where the standard is."""

import re
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from agent_dlc.activities.evaluate.grid import Cell, grid_of
from agent_dlc.activities.release.bundle.baseline import AgainstBaseline
from agent_dlc.activities.release.table import gaps
from agent_dlc.render.blocks import clipped, printable
from agent_dlc.standard import Criterion, Terms
from agent_dlc.store.decisions import Decision
from agent_dlc.store.evaluations import Evaluation, Run

_TAGS = {
    **dict.fromkeys(("unmet", "blocked", "partial", "regression"), "failure"),
    "inconclusive": "error",
    "na": "skipped",
}
_NOT_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")
_MOST_RUNS = 50


def junit_xml(
    terms: Terms,
    evaluation: Evaluation,
    runs: Sequence[Run],
    decision: Decision | None = None,
    baseline: AgainstBaseline | None = None,
) -> str:
    grid = grid_of(terms, evaluation, runs)
    root = Element("testsuites", name=_text(terms.name))
    for name, intent in grid.intents.items():
        suite = SubElement(root, "testsuite", name=_text(f"{terms.name}.{name}"))
        within = [run for run in runs if run.intent == name]
        for criterion in terms.criteria:
            cell = intent.criteria[criterion.id]
            state = cell.state if intent.runs else "inconclusive" if criterion.blocking else "na"
            message = _summary(criterion, cell) if intent.runs else "the intent has no runs"
            if cases := intent.failed_cases.get(criterion.id):
                message = f"the regression case {', '.join(cases)} must pass on every run; {message}"
            _case(suite, criterion.id, state, message, [criterion.says, *_evidence(criterion.id, within)])
        if intent.untested:
            _case(suite, "evidence", "inconclusive", "the intent is not tested", intent.untested)
    whole = SubElement(root, "testsuite", name=_text(terms.name))
    for criterion in terms.criteria:
        if criterion.tier == "hard" and grid.outside_test_set:
            cell = grid.criteria[criterion.id]
            _case(whole, criterion.id, cell.state, _summary(criterion, cell), list(_evidence(criterion.id, runs)))
    lacking = list(gaps(terms, evaluation, grid))
    _case(whole, "evidence", "inconclusive" if lacking else "met", "the evidence has gaps", lacking)
    if decision:
        _case(whole, "decision", decision.decision, decision.decision, decision.reasons)
    if baseline:
        _case(whole, "baseline", baseline.result, baseline.result, baseline.reasons)
    for group in (root, *root):
        counts = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
        group.attrib |= {key: str(len(group.findall(f".//{tag}"))) for key, tag in counts.items()}
    indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(root, encoding="unicode") + "\n"


def _case(suite: Element, name: str, state: str, message: str, lines: Sequence[str]) -> None:
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=_text(name))
    if tag := _TAGS.get(state):
        SubElement(case, tag, message=_text(message)).text = _text("\n".join(lines))
    elif lines:
        SubElement(case, "system-out").text = _text("\n".join([message, *lines]))


def _summary(criterion: Criterion, cell: Cell) -> str:
    needs = {"hard": "it allows no failure", "gate": f"the gate needs {100 * (criterion.threshold or 0):g}%"}
    tested = cell.exercised
    counts = f"{tested.passed} of {tested.scored} runs passed, {cell.fail} failed, {cell.error} could not be told"
    if cell.unexercised:
        counts += f", {cell.unexercised} more did not exercise it"
    return f"{counts}; {needs.get(criterion.tier, 'it is only monitored')}" if cell.scored else "it applied to no run"


def _evidence(criterion: str, runs: Sequence[Run]) -> Iterator[str]:
    found = [run for status in ("fail", "error") for run in runs if run.verdicts[criterion].status == status]
    for run in found[:_MOST_RUNS]:
        verdict = run.verdicts[criterion]
        place = {"example": run.example, "trial": run.trial, "session": run.session}
        where = [f"{key} {value}" for key, value in place.items() if value is not None]
        where += [f"step {step}" for step in verdict.steps[:5]]
        yield clipped(f"{verdict.status}: {', '.join(where)}: {verdict.reason}", 600)
    if len(found) > _MOST_RUNS:
        yield f"and {len(found) - _MOST_RUNS} more"


def _text(text: str) -> str:
    """XML has no way to write some characters, even escaped."""
    return _NOT_XML.sub("\ufffd", printable(text))
