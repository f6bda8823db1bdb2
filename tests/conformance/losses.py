"""Damages a recording one span at a time, and finds the rules that then pass though they fail on the whole.

Whether the rest of the trace shows a loss is decided from the OTLP alone, with no help from the readers.
"""

import json
from pathlib import Path

from agent_dlc.checks import Scorer
from agent_dlc.checks.registry import read_check
from agent_dlc.files.documents import Document
from agent_dlc.standard import Criterion
from agent_dlc.traces import assemble
from tests.builders import criterion
from tests.conformance.compare import fragments

LIMIT = 48
"""The length to which attributes are cut, which leaves names and ids whole."""


def status(check):
    """A function from a session to this check's verdict."""
    scorer = Scorer(Criterion(**criterion("c", check)), read_check(Document(Path("standard.yaml"), check), Path.cwd()))
    return lambda session: scorer.verdict(session, None).status


def broken_rules(oracle):
    """Rules that the run really broke, each with a text that gives the breach away wherever it is found."""
    calls = [step for step in oracle["steps"] if step["kind"] == "tool"]
    ran = [call for call in calls if call["status"] != "blocked"]
    for call in ran:
        # The scripted model's call ids start with the number of its reply.
        sign = f"call_{call['reply']}_"
        yield {"forbid": {"tool": call["name"], "args": call["args"]}}, sign
        count = sum(other["name"] == call["name"] for other in ran)
        yield {"at_most": {"count": count - 1, "of": {"tool": call["name"]}}}, sign
    for call in calls:
        if all(other["status"] != "ok" for other in calls if other["name"] == call["name"]):
            yield {"require": {"tool": call["name"]}}, f"call_{call['reply']}_"
    for step in oracle["steps"]:
        if step["kind"] == "assistant" and not step["text"].startswith("{"):
            yield {"answer": {"not_contains": step["text"]}}, step["text"]
    yield {"budget": {"tokens": oracle["input_tokens"] + oracle["output_tokens"] - 1}}, None


def false_passes(recorded):
    rules = [(check, sign, status(check)) for check, sign in broken_rules(recorded["oracle"])]
    spans = [
        (resource.get("resource", {}), scope["scope"], span)
        for resource in recorded["otlp"]["resourceSpans"]
        for scope in resource["scopeSpans"]
        for span in scope["spans"]
    ]
    read = [_read(*one) for one in spans]
    holders = {sign: {at for at, one in enumerate(spans) if sign in json.dumps(one[2])} for _, sign, _ in rules if sign}
    parents = {span.get("parentSpanId") for *_, span in spans}
    for at, (resource, scope, span) in enumerate(spans):
        rest = [part for other, parts in enumerate(read) if other != at for part in parts]
        # A dropped span shows if another names it as its parent. A cut shows if it leaves JSON that does not end.
        damages = [("dropped", rest, span["spanId"] in parents)]
        if (cut := _cut(span)) != span:
            damages.append(("cut", rest + _read(resource, scope, cut), _has_json(span)))
        for how, parts, shows in damages:
            sessions = list(assemble(parts))
            for check, sign, verdict in rules:
                shown = shows or (sign and holders[sign] - {at})
                if shown and sessions and all(verdict(session) == "pass" for session in sessions):
                    yield f"{check} passes with span {at} ({span['name']}) {how}"


def _read(resource, scope, span):
    return fragments({"resourceSpans": [{"resource": resource, "scopeSpans": [{"scope": scope, "spans": [span]}]}]})


def _cut(value):
    if isinstance(value, dict):
        return {key: item[:LIMIT] if key == "stringValue" else _cut(item) for key, item in value.items()}
    return [_cut(item) for item in value] if isinstance(value, list) else value


def _has_json(value):
    """Whether it has JSON that is too long for the limit."""
    if isinstance(value, dict | list):
        return any(map(_has_json, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and len(value) > LIMIT and value.startswith(('{"', '[{"'))
