"""What Define reports: a standard, its audit and its calibrations."""

from collections.abc import Iterator

from agent_dlc.activities.define import Definition
from agent_dlc.activities.define.audit import Audit, ScorerAudit
from agent_dlc.activities.define.calibrate import Calibration, Calibrations, Disagreement
from agent_dlc.activities.define.calibration_status import CalibrationStatus
from agent_dlc.render.blocks import Block, Bullets, Heading, Report, Table, Text, clipped, counted
from agent_dlc.stats.calibration import Agreement

_SURVIVORS_SHOWN = 5
_SHOWN = 10
_NAMES = {
    "tpr": "true-positive rate",
    "tnr": "true-negative rate",
    "balanced_accuracy": "balanced accuracy",
    "kappa": "kappa",
    "f1": "F1 of pass",
}


def definition_report(definition: Definition) -> Report:
    rows: list[list[Text | str]] = [
        [
            Text(str(criterion["id"]), "strong"),
            _tier(criterion),
            *(str(criterion[key]) for key in ("dimension", "axis", "says")),
        ]
        for criterion in definition.criteria
    ]
    return [
        Heading(f"Standard {definition.name} is valid"),
        Text(
            f"{counted(definition.golden, 'golden example')}, {counted(definition.regression, 'regression case')}; "
            f"intents: {', '.join(definition.intents)}"
        ),
        Table(["criterion", "tier", "dimension", "axis", "says"], rows),
        *calibration_lines(definition.calibrations),
        *approval_report(definition),
        versions_line(definition.versions),
    ]


def approval_report(definition: Definition) -> Report:
    report: Report = [Text(f"Approved for {role} by {name}", "good") for role, name in definition.approvals.items()]
    if definition.awaiting:
        report.append(Text(f"Awaiting approval by {', '.join(definition.awaiting)}", "unsure"))
    return report


def calibration_lines(statuses: dict[str, CalibrationStatus]) -> Report:
    return [
        Text(f"The judge of {name} is calibrated: {one.says}", "good")
        if one.state == "calibrated"
        else Text(f"The judge of {name} may not block yet; {one.says}", "unsure")
        for name, one in statuses.items()
    ]


def versions_line(versions: dict[str, str]) -> Text:
    return Text("  ".join(f"{name.replace('_', ' ')} {version}" for name, version in versions.items()), "quiet")


def _tier(criterion: dict[str, object]) -> str:
    return f"gate {criterion['threshold']}" if criterion["tier"] == "gate" else str(criterion["tier"])


def audit_report(audit: Audit) -> Report:
    rows = [row for criterion, result in audit.criteria.items() for row in _rows(criterion, result)]
    report: Report = [
        Heading(
            f"Audit of {audit.standard}: {'passed' if audit.passed else 'failed'}", "good" if audit.passed else "bad"
        ),
        *([Table(["scorer", "audit", "cases", "pass", "fail", "other", "mutants right"], rows)] if rows else []),
        *calibration_lines(audit.calibrations),
    ]
    sections = {
        "Problems": [f"{name}: {problem}" for name, result in audit.criteria.items() for problem in result.problems],
        "Mutants that survived": [line for name, result in audit.criteria.items() for line in _survivors(name, result)],
        "Warnings": audit.warnings,
    }
    for title, items in sections.items():
        report += [Heading(title), Bullets(items)] if items else []
    return report


def _rows(criterion: str, result: ScorerAudit) -> list[list[Text | str]]:
    """The confusion matrix: a row for each label, a column for each verdict."""
    state = Text("passed", "good") if result.passed else Text("failed", "bad" if result.blocking else "unsure")
    right = f"{result.mutants - len(result.survivors)}/{result.mutants}" if result.mutants else "-"
    return [
        [criterion, state, "good", *_counts(result, "pass"), Text(right, "unsure" if result.survivors else "plain")],
        ["", "", "bad", *_counts(result, "fail"), ""],
    ]


def _counts(result: ScorerAudit, label: str) -> list[Text]:
    got = result.confusion[label]
    counts = {"pass": got["pass"], "fail": got["fail"], "other": got["error"] + got["na"]}
    return [Text(str(count), "bad" if count and verdict != label else "plain") for verdict, count in counts.items()]


def _survivors(criterion: str, result: ScorerAudit) -> Iterator[str]:
    for one in result.survivors[:_SURVIVORS_SHOWN]:
        why = f" ({clipped(one.reason)})" if one.reason else ""
        yield f"{criterion}: {one.case}, {one.edit}: expected {one.expected}, got {one.got}{why}"
    if (more := len(result.survivors) - _SURVIVORS_SHOWN) > 0:
        yield f"{criterion}: and {more} more, which --json lists"


def table_report(result: Calibration, threshold: float) -> Report:
    labels = counted(sum(result.labels.values()), "label")
    return [Heading(f"The judge against {labels}, passing a score above {threshold:g}"), *_findings(result)]


def calibrations_report(results: Calibrations) -> Report:
    report: Report = []
    for name, one in results.criteria.items():
        if not one.recorded:
            report.append(Heading(f"{name}: could not tell, as the judge gave errors; nothing was recorded", "unsure"))
        elif one.meets_bar:
            report.append(Heading(f"{name}: the judge meets its thresholds, and may block", "good"))
        else:
            report += [Heading(f"{name}: the judge may not block", "bad"), Bullets(one.shortfalls)]
        makers = ", ".join(f"{count:,} by {maker}" for maker, count in one.labelled_by.items())
        report += [Text(f"Judge: {one.judge}. Labels: {makers}", "quiet"), *_findings(one)]
    return report + [Text(f"{name}: no session in labels/ has a label for it", "unsure") for name in results.unlabelled]


def _findings(result: Calibration) -> Iterator[Block]:
    yield from (Text(note[0].upper() + note[1:], "unsure") for note in result.notes)
    counts = result.confusion
    cells = {
        "pass": (counts.true_pass, counts.false_fail, counts.untold_pass),
        "fail": (counts.false_pass, counts.true_fail, counts.untold_fail),
    }
    rows = [[label, *(f"{count:,}" for count in row)] for label, row in cells.items()]
    yield Table(["label", "judged pass", "judged fail", "neither"], rows)
    yield Table(["metric", "value", "95% interval"], [[title, *_metric(result, key)] for key, title in _NAMES.items()])
    if result.spread:
        ranges = ", ".join(f"{key.upper()} {low:.3f} to {high:.3f}" for key, (low, high) in result.spread.items())
        yield Text(f"Over {result.repeats} repeats: {ranges}; {counted(result.unstable, 'session')} changed verdict")
    if split := result.held_out:
        value, span = _metric(split.agreement, "balanced_accuracy")
        yield Text(
            f"The best threshold on {split.chosen_on:,} of the labels is {split.threshold:g}. On the other "
            f"{sum(split.agreement.labels.values()):,} its balanced accuracy is {value} ({span})"
        )
    if wrong := result.disagreements:
        yield Heading(counted(len(wrong), "disagreement"))
        more = [f"and {len(wrong) - _SHOWN:,} more, which --json lists"] if wrong[_SHOWN:] else []
        yield Bullets([*map(_disagreement, wrong[:_SHOWN]), *more])


def _metric(result: Agreement, key: str) -> tuple[str, str]:
    if key not in result.intervals:
        return "-", ""
    low, high = result.intervals[key]
    return f"{getattr(result, key):.3f}", f"{low:.3f} to {high:.3f}"


def _disagreement(one: Disagreement) -> str:
    score = "" if one.score is None else f", score {one.score:g}"
    why = f" ({clipped(one.reason)})" if one.reason else ""
    return f"{clipped(one.id, 80)}: labelled {one.label}, judged {'/'.join(one.verdicts)}{score}{why}"
