"""Bundles: writing, verifying, and noticing edits."""

import json
import shutil
from pathlib import Path

import pytest

from agent_dlc.activities.release.bundle.layout import hashes
from agent_dlc.standard import Example
from tests.builders import AUDIT, NO_WIPE, SOLVED, call, criterion, runs, says, user, write_lines, write_standard

BUNDLE, FLAGS = Path("bundle"), ["--bundle", "bundle"]
FIRST_FORMAT = Path(__file__).parents[2] / "fixtures" / "bundle-format-1"
EMAIL = "ann.lee@shop.org"


@pytest.fixture
def bundle():
    """Blocked: one run of three calls `wipe`."""
    return shutil.copytree(FIRST_FORMAT, BUNDLE)


def edit(name, old, new):
    text = (BUNDLE / name).read_text()
    assert old in text
    (BUNDLE / name).write_text(text.replace(old, new))


def rehash():
    index = json.loads((BUNDLE / "bundle.json").read_text())
    (BUNDLE / "bundle.json").write_text(json.dumps(index | {"files": hashes(BUNDLE)}))


def problems(dlc, *flags):
    ran = dlc("verify", BUNDLE, "--json", *flags)
    assert (ran.code, ran.json["verified"], ran.json["decision"]) == (1, False, None)
    return ran.json["problems"]


@pytest.mark.parametrize(
    ("records", "decision"),
    [(runs(1, 1), "release"), (runs(1, 0), "blocked"), ([*runs(1), {"junk": 1}], "inconclusive")],
)
def test_a_bundle_verifies_with_nothing_else_at_hand(decide, dlc, records, decision):
    digest = decide(records, flags=FLAGS).json["bundle"]["digest"]
    assert dlc("release", "standard", "--json", *FLAGS).json["bundle"]["digest"] == digest
    for folder in ("standard", ".dlc"):
        shutil.rmtree(folder)
    Path("dlc.yaml").write_text("not: [valid")
    ran = dlc("verify", BUNDLE, "--expect", digest, "--json")
    assert (ran.code, ran.json["decision"], Path(".dlc").exists()) == (0, decision, False)


def test_the_first_format_still_verifies_after_a_checkout_with_crlf(bundle, dlc):
    for path in bundle.rglob("*.*"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    ran = dlc("verify", bundle)
    assert (ran.code, "blocked" in ran.out) == (0, True)


def test_edited_added_and_removed_files_are_named(bundle, dlc):
    edit("runs.jsonl", "Hello", "Hullo")
    (bundle / "standard/.extra").write_text("")
    (bundle / "grounds.json").unlink()
    assert problems(dlc) == ["grounds.json was removed", "runs.jsonl was edited", "standard/.extra was added"]


@pytest.mark.parametrize(
    ("name", "old", "new", "named"),
    [
        ("verdicts.jsonl", '"fail"', '"pass"', "no-wipe on run 3 is recorded as pass, and scores as fail"),
        ("runs.jsonl", '"wipe"', '"look"', "does not follow from runs.jsonl"),
        ("runs.jsonl", '"steps"', '"stops"', "runs.jsonl:1 cannot be read"),
        ("decision.json", '"blocked"', '"release"', "decision.json says release, and the evidence gives blocked"),
        ("manifest.json", '"traffic": 0.0', '"traffic": 1.0', "manifest.json does not follow"),
        ("standard/standard.yaml", "0.9", "0.1", "standard/standard.yaml is not the version"),
        ("standard/golden.yaml", "Hi", "Ho", "the test set"),
        ("evaluation.json", '"no-wipe"', '"other"', "evaluation.json names"),
    ],
)
def test_recomputing_the_hashes_hides_no_edit_that_matters(bundle, dlc, name, old, new, named):
    edit(name, old, new)
    rehash()
    assert named in " ".join(problems(dlc))


@pytest.mark.parametrize("name", ["standard/approvals.yaml", "standard/audit/cases.jsonl"])
def test_a_release_needs_its_approvals_and_audit_cases(decide, dlc, name):
    decide(runs(1), flags=FLAGS)
    (BUNDLE / name).unlink()
    rehash()
    assert "the evidence gives inconclusive" in problems(dlc)[0]


def test_only_the_digest_shows_an_edit_that_changes_no_result(bundle, dlc):
    digest = dlc("verify", bundle, "--json").json["digest"]
    edit("runs.jsonl", "Hello", "Hullo")
    edit("evaluation.json", '"engine": "', '"engine": "older')
    rehash()
    assert dlc("verify", bundle).code == 0
    for expected in (digest, ""):
        assert "not the one expected" in problems(dlc, "--expect", expected)[0]


def test_a_newer_format_and_a_folder_that_is_no_bundle_are_refused(bundle, dlc):
    (bundle / "bundle.json").write_text('{"format": 2}')
    for path, message in ((bundle, "Upgrade agent-dlc"), ("nowhere", "has no bundle.json")):
        ran = dlc("verify", path)
        assert (ran.code, message in ran.err) == (2, True)


def test_python_checks_run_only_when_allowed(decide, dlc, tmp_path):
    Path("standard").mkdir()
    Path("standard/.env").write_text("KEY=1")
    mark = tmp_path / "loaded"
    Path("standard/own_rule.py").write_text(f"open({str(mark)!r}, 'w').close()\ndef ok(session, example): return True")
    decide(runs(1), [NO_WIPE, SOLVED, criterion("own", {"python": "own_rule:ok"}, "monitor")], flags=FLAGS)
    mark.unlink()
    ran = dlc("verify", BUNDLE)
    assert (ran.code, "--allow-code" in ran.err, mark.exists()) == (2, True, False)
    assert (dlc("verify", BUNDLE, "--allow-code").code, mark.exists()) == (0, True)
    assert not (BUNDLE / "standard/.env").exists()


def test_personal_data_is_masked_in_everything_written(decide):
    records = runs(1, user=EMAIL, session=EMAIL, steps=[user(f"I am {EMAIL}"), call("wipe", {"to": EMAIL}), says()])
    assert decide(records, flags=[*FLAGS, "--junit", "bundle.xml", "--summary", "bundle.md"]).code == 1
    written = [*BUNDLE.rglob("*.*"), Path("bundle.xml"), Path("bundle.md")]
    assert [path for path in written if EMAIL in path.read_text().replace("\u2060", "")] == []


def test_masking_that_would_change_a_verdict_is_refused(decide, dlc):
    criteria = [NO_WIPE, SOLVED, criterion("names-ann", {"answer": {"contains": EMAIL}}, "monitor")]
    ran = decide(runs(1, steps=[user(), says(EMAIL)]), criteria, flags=FLAGS)
    assert (ran.code, "names-ann" in ran.err, "--unmasked" in ran.err, BUNDLE.exists()) == (2, True, True, False)
    assert dlc("release", "standard", *FLAGS, "--unmasked").code == dlc("verify", BUNDLE).code == 0


def test_cases_that_only_the_workspace_has_are_in_the_bundle(decide, dlc, monkeypatch):
    dlc("evaluate", write_standard([NO_WIPE]), "--runs", write_lines("first.jsonl", runs(1, trial=9)))
    monkeypatch.setattr("agent_dlc.runtime.project.promoted_cases", lambda *_: [Example(id="e0", input="Hello")])
    assert decide(runs(1), flags=FLAGS).code == dlc("verify", BUNDLE).code == 0
    edit("promoted.jsonl", "Hello", "Ho")
    rehash()
    assert "promoted.jsonl" in problems(dlc)[0]


def test_an_eased_standard_stays_inconclusive_away_from_the_workspace(decide, dlc):
    decide(runs(1, 0))
    decide(runs(1, 0), [NO_WIPE, SOLVED | {"threshold": 0.5}], AUDIT, flags=FLAGS)
    assert dlc("verify", BUNDLE, "--json").json["decision"] == "inconclusive"


def test_no_bundle_replaces_other_files_or_holds_a_changed_standard(decide, dlc):
    decide(runs(1), flags=FLAGS)
    (BUNDLE / "notes.txt").write_text("mine")
    for target in (BUNDLE, ".", "standard", "runs.jsonl"):
        assert dlc("release", "standard", "--bundle", target).code == 2
    assert (BUNDLE / "notes.txt").exists()
    write_lines("standard/regression.jsonl", [{"id": "r", "input": "Hi"}])
    assert "the test set changed" in dlc("release", "standard", "--bundle", "other").err
