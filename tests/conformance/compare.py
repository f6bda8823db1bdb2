"""Holds what was read against the oracle. `python -m tests.conformance.compare` rewrites the table in the docs."""

import json
import re
from itertools import groupby
from pathlib import Path

from agent_dlc.traces import Record, assemble, read_record
from agent_dlc.traces.values import parsed
from tests.conformance.record import FRAMEWORKS, RECORDINGS, load
from tests.conformance.scenarios import HANDOFF, SCENARIOS

DOCS = Path(__file__).parents[2] / "docs" / "traces.md"
_TABLE = re.compile(r"(?m)^\| Scenario \|.*\n(?:\|.*\n)*")


def fragments(otlp):
    return list(read_record(Record("recording", otlp)))


def sessions(otlp):
    return list(assemble(fragments(otlp)))


def differences(session, oracle):
    """Each way in which the session is not what happened, by the evidence whose loss would excuse it."""
    # The framework makes a handoff, not a tool of ours, so the oracle has none.
    steps = [step for step in session.steps if not (step.name or "").startswith((HANDOFF, "handoff"))]
    read = [
        {"kind": s.kind, "text": s.text, "name": s.name, "args": s.args, "result": s.result, "reply": s.message}
        | {"status": "unconfirmed" if s.unconfirmed else s.status}
        for s in steps
        if s.kind == "tool" or s.text
    ]
    views = {
        "text": lambda steps: [(s["kind"], parsed(s["text"])) for s in steps if s["kind"] != "tool"],
        "tools": lambda steps: _calls(steps, lambda s: s["status"]),
        "args": lambda steps: _calls(steps, lambda s: s["args"]),
        "results": lambda steps: _calls(steps, lambda s: s["status"] == "ok" and _bare(s["result"])),
        "order": lambda steps: [kind for kind, _ in groupby(s["kind"] for s in steps)],
    }
    found = {name: (view(read), view(oracle["steps"])) for name, view in views.items()}
    for name in ("input_tokens", "output_tokens"):
        if (count := getattr(session.usage, name, None)) is not None:
            found[name] = (count, oracle[name])
    return {name: pair for name, pair in found.items() if pair[0] != pair[1]}


def _calls(steps, detail):
    """In order, except among those that were issued together."""
    calls = [step for step in steps if step["kind"] == "tool"]
    together = groupby(calls, lambda call: call["reply"] or id(call))
    return [sorted(json.dumps([call["name"], detail(call)], sort_keys=True) for call in group) for _, group in together]


def _bare(result):
    """ADK gives the model a tool's text as `{"result": text}`."""
    held = parsed(result)
    return held["result"] if isinstance(held, dict) and held.keys() == {"result"} else held


def unmarked(session, oracle):
    """The differences that the session does not own up to."""
    excused = set(session.missing)
    if "tools" in excused:
        excused |= {"args", "results"}
    if excused & {"tools", "text"}:
        excused.add("order")
    return {name: pair for name, pair in differences(session, oracle).items() if name not in excused}


def cell(recorded):
    if recorded is None:
        return "n/a"
    found = sessions(recorded["otlp"])
    if len(found) != 1 or unmarked(found[0], recorded["oracle"]):
        return "wrong"
    missing = found[0].missing + ["tokens"] * (getattr(found[0].usage, "input_tokens", None) is None)
    return f"no {', '.join(missing)}" if missing else "exact"


def with_table(docs):
    recordings = [load(RECORDINGS / f"{name}.json.gz") for name in FRAMEWORKS]
    rows = [["Scenario", *(title for title, *_ in FRAMEWORKS.values())]]
    rows += [[scenario.name, *(cell(one[scenario.name]) for one in recordings)] for scenario in SCENARIOS]
    lines = [f"| {' | '.join(row)} |\n" for row in rows]
    lines.insert(1, "|---" * len(rows[0]) + "|\n")
    written, count = _TABLE.subn("".join(lines), docs)
    assert count == 1
    return written


if __name__ == "__main__":
    DOCS.write_text(with_table(DOCS.read_text()))
