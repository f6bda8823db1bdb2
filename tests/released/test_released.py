"""What each release stored still opens, whole: its workspace, standard, bundle, backup and storage."""

import json
import shutil
from pathlib import Path

import pytest

from agent_dlc.store.workspace import FORMAT
from tests.builders import write_lines
from tests.production import stored as query
from tests.production import turn
from tests.released.project import JUDGED, configure
from tests.released.write import row_counts

KEPT = sorted(Path(__file__).parent.glob("format-*.zip"))
WITH_JUDGES = [file for file in KEPT if file.stem != "format-9"]
"""The first archive is of the starter project. The others are of the one in `project.py`."""


@pytest.fixture(params=WITH_JUDGES, ids=lambda file: file.stem)
def stored(request, judge):
    """Unpacks the project here, and gives what its release reported of it."""
    shutil.unpack_archive(request.param)
    configure(".", judge)
    return json.loads(Path("expected.json").read_text())


def traffic(path):
    return json.loads(Path(path).read_text())["intents"]["refund"]["traffic"]


def test_this_format_is_kept():
    assert f"format-{FORMAT}.zip" in [file.name for file in KEPT], "run `python -m tests.released.write`"


@pytest.mark.parametrize("archive", KEPT, ids=lambda file: file.stem)
def test_a_released_project_opens(dlc, judge, archive):
    shutil.unpack_archive(archive)
    if archive in WITH_JUDGES:
        configure(".", judge)
    expected = json.loads(Path("expected.json").read_text())
    assert dlc("restore", "backups", "--workspace", "restored").code == 0
    for workspace in (".dlc", "restored"):
        assert row_counts(Path(workspace)).items() >= expected["rows"].items()

    assert dlc("define", "standard", "--json").json["approved"]
    assert dlc("verify", "bundle", "--allow-code").code == 0
    assert dlc("pull", "--from", "storage", "--json").json["standards"][0]["decision"] == expected["decision"]
    assert dlc("triage", "show", expected["finding"], "--json").json["reviews"][0]["action"] == "confirm"
    night = dlc("observe", "standard", "--source", "production.jsonl", "--json").json
    assert night["sessions"] == 0
    assert night["already_scored"] == expected.get("sessions", 3)
    fed_back = dlc("feedback", "standard", "--json").json
    assert (fed_back["promoted"], fed_back["tickets"]) == (0, 0)


def test_its_calibrations_hold(dlc, stored):
    calibrations = dlc("define", "standard", "--json").json["calibrations"]
    assert {name: one["state"] for name, one in calibrations.items()} == dict.fromkeys(JUDGED, "calibrated")


def test_its_agent_keeps_its_version(dlc, stored):
    assert dlc("build", "--json").json["version"] == stored["versions"]["agent"]


def test_a_new_evaluation_needs_no_new_approval_or_calibration(dlc, stored):
    dlc("evaluate", "standard")
    assert dlc("release", "standard", "--json").json["intents"]["hours"]["decision"] == "release"


def test_its_alerts_are_open(dlc, stored):
    listed = dlc("alerts", "list", "standard", "--json").json["alerts"]
    assert {one["key"]: one["state"] for one in listed} == {one["key"]: "open" for one in stored["alerts"]}


def test_its_stopped_rollout_stays_stopped(dlc, stored):
    assert dlc("pull", "--from", "storage", "--workspace", "host").code == 0
    assert traffic("host/manifests/shop.json") == 0
    dlc("observe", "standard", "--source", "production.jsonl")
    assert traffic(".dlc/manifests/shop.json") == 0


def test_a_late_span_joins_its_stored_spans(dlc, stored):
    late = write_lines("late.jsonl", turn("spans", "later", "delete_account", at=100))
    dlc("observe", "standard", "--source", late)
    [(record,)] = query("SELECT record FROM sessions WHERE session = 'spans' ORDER BY revision DESC LIMIT 1")
    calls = [step["name"] for step in json.loads(record)["steps"] if step["kind"] == "tool"]
    assert calls == ["search", "note", "delete_account"]


@pytest.mark.parametrize("stored", [KEPT[0].with_stem("format-9-judged")], indirect=True, ids=["first release"])
def test_its_spans_are_stale_until_they_are_read_again(dlc, stored):
    earlier = "SELECT session FROM observed JOIN sessions USING (session, revision) WHERE assembled AND reader = 1"
    ids = ("SELECT session FROM observed ORDER BY 1", "SELECT id FROM findings ORDER BY 1")
    assert dlc("observe", "standard", "--source", write_lines("none.jsonl", []), "--json").json["outdated"]
    assert query(earlier) == [("spans",)]
    before = list(map(query, ids))
    assert dlc("observe", "standard", "--rescore", "--json").json["outdated"] == 0
    assert query(earlier) == []
    assert list(map(query, ids)) == before
    assert dlc("triage", "show", stored["finding"], "--json").json["reviews"][0]["action"] == "confirm"


@pytest.mark.parametrize("stored", [KEPT[0].with_stem("format-9-judged")], indirect=True, ids=["first release"])
def test_its_spans_are_pruned_with_those_in_bundles(dlc, stored):
    dlc("observe", "standard", "--source", write_lines("late.jsonl", turn("spans", "later", "note", at=100)))
    assert query("SELECT DISTINCT bundle IS NULL FROM fragments ORDER BY 1") == [(False,), (True,)]
    dlc("prune", "--older-than", "1h")
    assert query("FROM fragments") == []
