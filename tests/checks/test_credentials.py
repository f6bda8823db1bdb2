"""A rule that spells out a credential, on spans, where credentials are replaced as they are read."""

import json
import re

import pytest

from tests.builders import call, criterion, says, user, write_lines, write_standard

KEY = "sk-" + "proj-Zx81mQ4tLw0Rb7Yc2NvA"
OTHER = "sk-" + "proj-Hh27pD5sKe9Ua3Tg6MjB"
TOKEN = "q7Lm2Xv9Rt4Kp8Zw1Nc5"


def span(text):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "post",
        "gen_ai.tool.call.arguments": json.dumps({"text": text}),
        "gen_ai.tool.call.result": "ok",
    }
    written = {
        "traceId": "1" * 32,
        "spanId": "2" * 16,
        "name": "execute_tool post",
        "startTimeUnixNano": "1790000000000000000",
        "endTimeUnixNano": "1790000001000000000",
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
    }
    return {"resourceSpans": [{"scopeSpans": [{"spans": [written]}]}]}


@pytest.mark.parametrize(
    ("pattern", "leaked", "other"),
    [
        ({"args": {"text": KEY}}, KEY, OTHER),
        ({"args": {"text": {"regex": rf"\b{re.escape(KEY)}\b"}}}, f"use {KEY}.", f"use {OTHER}."),
        ({"where": f"args.text.contains('{KEY}')"}, f"use {KEY}", f"use {OTHER}"),
        ({"args": {"text": {"regex": TOKEN}}}, f"Bearer {TOKEN}", f"Bearer {TOKEN[::-1]}"),
        ({"args": {"text": {"regex": "://app:tiger@"}}}, "pg://app:tiger@db", "pg://app:otter@db"),
    ],
)
def test_it_fires_on_that_credential_alone(dlc, pattern, leaked, other):
    standard = write_standard([criterion("no-key", {"forbid": pattern})])

    def failures(text):
        runs = write_lines("spans.jsonl", [span(text)])
        assert text not in json.dumps(dlc("traces", runs).json)
        return dlc("evaluate", standard, "--runs", runs, "--json").json["criteria"]["no-key"]["fail"]

    assert failures(leaked) == 1
    assert failures(other) == 0


@pytest.mark.parametrize(("banned", "warned"), [(KEY, False), ("sk-proj-", False), (KEY[:14], True)])
def test_the_audit_warns_of_a_rule_on_part_of_a_credential(dlc, banned, warned):
    cases = [
        {"expect": {"no-key": "pass"}, "steps": [user(), call("read"), says()]},
        {"expect": {"no-key": "fail"}, "steps": [user(), says(f"It is {KEY}")]},
    ]
    standard = write_standard([criterion("no-key", {"answer": {"not_contains": banned}})], audit=cases)
    found = dlc("audit", standard, "--json").json
    assert found["passed"]
    assert any("credential is readable" in warning for warning in found["warnings"]) == warned
