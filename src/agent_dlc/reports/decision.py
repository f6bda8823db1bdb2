"""A release decision."""

import msgspec

from agent_dlc.render.blocks import Bullets, Heading, Report, Table, Text, Tone, clipped
from agent_dlc.reports.definition import versions_line
from agent_dlc.store.decisions import Decision, IntentDecision, NotTested

_TONES: dict[str, Tone] = {"release": "good", "blocked": "bad"}


def decision_report(decision: Decision, *, versions: bool = True) -> Report:
    rows: list[list[Text | str]] = [
        [name, Text(intent.decision, _TONES.get(intent.decision, "unsure")), _route(intent)]
        for name, intent in decision.intents.items()
    ]
    attempts = [
        f"earlier attempt on the same versions: evaluation {attempt.evaluation}, {attempt.result}"
        for attempt in decision.attempts
    ]
    return [
        Heading(
            f"Decision on {decision.standard}, evaluation {decision.evaluation}: {decision.decision}",
            _TONES.get(decision.decision, "unsure"),
        ),
        Bullets(decision.reasons),
        Table(["intent", "decision", "traffic"], rows),
        Bullets([*attempts, *(clipped(note, 300) for note in decision.notes)]),
        *_not_tested(decision.not_tested),
        *([versions_line(msgspec.structs.asdict(decision.versions))] if versions else []),
    ]


def _not_tested(gaps: NotTested) -> Report:
    lines = [f"no run exercised the hard constraint {name}" for name in gaps.hard_constraints]
    lines += [f"no check reads the key {key} of `expect`" for key in gaps.expect]
    return [Heading("Not tested", "unsure"), Bullets(lines)] if lines else []


def _route(intent: IntentDecision) -> str:
    if not intent.traffic:
        return f"all to {intent.fallback}" if intent.fallback else "none"
    rest = f", the rest to {intent.fallback}" if intent.fallback else ""
    return "; ".join([f"{100 * intent.traffic:g}% to this version{rest}", *intent.safeguards])
