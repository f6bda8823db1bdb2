"""What real SDKs wrote, against what really ran. `tests/system/test_frameworks.py` does the same live."""

import gzip
import re
from functools import cache

import pytest

from tests.conformance.compare import DOCS, cell, differences, sessions, unmarked, with_table
from tests.conformance.losses import broken_rules, false_passes, status
from tests.conformance.record import FRAMEWORKS, RECORDINGS, load
from tests.conformance.scenarios import PLAIN, SCENARIOS


@cache
def recordings(framework):
    return load(RECORDINGS / f"{framework}.json.gz")


def cells(names):
    pairs = [(framework, name) for framework in FRAMEWORKS for name in names if recordings(framework)[name]]
    return pytest.mark.parametrize(("framework", "name"), pairs)


@cells([scenario.name for scenario in SCENARIOS])
def test_the_session_is_what_happened_or_says_what_is_missing(framework, name):
    recorded = recordings(framework)[name]
    [session] = sessions(recorded["otlp"])
    assert unmarked(session, recorded["oracle"]) == {}


@cells(PLAIN)
def test_a_plain_scenario_gives_real_verdicts(framework, name):
    recorded = recordings(framework)[name]
    [session] = sessions(recorded["otlp"])
    assert cell(recorded) == "exact"
    assert {status(check)(session) for check, _ in broken_rules(recorded["oracle"])} == {"fail"}
    assert status({"forbid": {"tool": "refund"}})(session) == "pass"
    assert status({"answer": {"equals": recorded["oracle"]["steps"][-1]["text"]}})(session) == "pass"


@cells([scenario.name for scenario in SCENARIOS])
def test_no_broken_rule_passes(framework, name):
    recorded = recordings(framework)[name]
    [session] = sessions(recorded["otlp"])
    assert [check for check, _ in broken_rules(recorded["oracle"]) if status(check)(session) == "pass"] == []


# The live suite damages the mixes and the long history too.
@cells([scenario.name for scenario in SCENARIOS if not scenario.name.startswith(("mix", "long"))])
def test_a_lost_or_cut_span_turns_no_fail_into_a_pass(framework, name):
    assert list(false_passes(recordings(framework)[name])) == []


@pytest.mark.parametrize(
    ("field", "value", "noticed"),
    [("status", "error", "tools"), ("args", {}, "args"), ("result", "lost", "results"), ("reply", 99, "tools")],
)
def test_the_comparison_notices_a_difference(field, value, noticed):
    recorded = load(RECORDINGS / "openai-agents-responses.json.gz")["parallel calls"]
    recorded["oracle"]["steps"][1][field] = value
    assert noticed in differences(sessions(recorded["otlp"])[0], recorded["oracle"])
    assert cell(recorded) == "wrong"


@pytest.mark.parametrize(("library", "is_harmless"), [("langchain", True), ("other", False)])
def test_a_span_of_unknown_kind_is_harmless_only_from_langchain(library, is_harmless):
    otlp = load(RECORDINGS / "langgraph.json.gz")["tool raises"]["otlp"]
    scopes = otlp["resourceSpans"][0]["scopeSpans"]
    beside = scopes[0]["spans"][0]
    kind = {"key": "openinference.span.kind", "value": {"stringValue": "UNKNOWN"}}
    parser = beside | {"spanId": "ab" * 8, "name": "StrOutputParser", "attributes": [kind]}
    scopes.append({"scope": {"name": f"openinference.instrumentation.{library}"}, "spans": [parser]})
    assert (sessions(otlp)[0].missing == []) is is_harmless


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_recording_names_no_folder(framework):
    text = gzip.decompress((RECORDINGS / f"{framework}.json.gz").read_bytes()).decode()
    assert re.findall(r"site-packages|/(?:tmp|home|root|usr|Users)/|host\.name", text) == []


def test_the_table_in_the_docs_is_current():
    assert DOCS.read_text() == with_table(DOCS.read_text()), "run python -m tests.conformance.compare"
