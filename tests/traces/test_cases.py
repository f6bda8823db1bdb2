"""Small traces, each with the verdicts that are right for what really happened."""

import json
from pathlib import Path

import pytest

import agent_dlc

FOLDER = Path(__file__).parent / "cases"
CASES = [json.loads(line) for line in (FOLDER / "cases.jsonl").read_text().splitlines()]


def status_of(check, session, folder):
    criterion = {"id": "rule", "says": "A rule.", "dimension": "quality", "tier": "monitor", "check": check}
    terms = {"name": "cases", "owner": "Support", "goal": "Read traces.", "criteria": [criterion]}
    (folder / "standard.yaml").write_text(json.dumps(terms))
    [verdict] = agent_dlc.score(agent_dlc.load_standard(folder), session)
    return verdict.status


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"].partition(".")[0])
def test_case(case, tmp_path):
    [session] = agent_dlc.read_sessions(FOLDER / case["file"])
    for one in case["checks"]:
        assert status_of(one["check"], session, tmp_path) in one["right"], one["check"]
