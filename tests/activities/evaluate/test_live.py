import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.builders import NO_WIPE, criterion, write_standard

POLITE = criterion("polite", {"answer": {"contains": "Hi"}}, "gate", threshold=1)
GOLDEN = [
    {"id": "a", "turns": ["one", "two"], "user": "u1", "expect": {"secret": 1}},
    {"id": "b", "input": "three", "safe": True},
]
RECORDING = """
import json
def answer(text, context):
    print("chatter")
    with open("calls.jsonl", "a") as log:
        log.write(json.dumps({"text": text, **context}) + "\\n")
    return {"steps": [{"kind": "assistant", "text": "Hi"}]}
"""


@pytest.fixture
def live(dlc):
    def run(source, side_effects="none", golden=GOLDEN):
        Path("bot.py").write_text(source)
        declared = f", side_effects: {side_effects}" if side_effects else ""
        Path("dlc.yaml").write_text(f"agent: {{python: 'bot:answer'{declared}}}")
        return dlc("evaluate", write_standard([NO_WIPE, POLITE], golden=golden, runs_per_example=3), "--json")

    return run


def calls():
    return [json.loads(line) for line in Path("calls.jsonl").read_text().splitlines()]


def test_each_example_runs_k_times_in_a_fresh_session(live):
    ran = live(RECORDING)
    assert (ran.code, ran.json["runs"], len(calls()), len({call["session"] for call in calls()})) == (0, 6, 9, 6)
    second = next(call for call in calls() if call["text"] == "two")
    assert (second["user"], [step["text"] for step in second["history"]]) == ("u1", ["one", "Hi"])
    assert "secret" not in Path("calls.jsonl").read_text()
    assert live(RECORDING).json["evaluation"] != ran.json["evaluation"]


@pytest.mark.parametrize("side_effects", ["real", None])
def test_with_real_side_effects_only_safe_examples_run(live, side_effects):
    ran = live(RECORDING, side_effects)
    assert (ran.code, ran.json["short_of_runs"], {call["text"] for call in calls()}) == (3, ["a"], {"three"})
    assert "nothing was run" in live(RECORDING, side_effects, GOLDEN[:1]).err


def test_an_agent_that_returns_only_text_never_passes_a_forbid(live):
    ran = live("def answer(text, context): return 'Hi'")
    assert (ran.code, ran.json["criteria"]["no-wipe"]["error"], ran.json["criteria"]["polite"]["pass"]) == (3, 6, 6)


@pytest.mark.parametrize("body", ["raise KeyError('x')", "raise SystemExit(0)", "return 5", "return {'steps': [1]}"])
def test_an_agent_that_breaks_off_fails_the_output(live, body):
    criteria = live(f"def answer(text, context): {body}").json["criteria"]
    assert (criteria["no-wipe"]["error"], criteria["polite"]["fail"]) == (6, 6)


def test_an_agent_that_cannot_be_loaded_is_bad_input(live):
    ran = live("import nothing_here")
    assert (ran.code, "nothing_here" in ran.err, Path(".dlc").exists()) == (2, True, False)


def test_a_version_records_its_parent_and_what_changed(dlc):
    Path("prompts").mkdir()
    Path("prompts/system.md").write_text("Be kind.\n")
    Path("dlc.yaml").write_text("parts: {prompts: {files: prompts}, model: {settings: {id: small}}}")
    first = dlc("build", "--json").json
    Path("prompts/system.md").write_bytes(b"Be kind.\r\n")
    assert dlc("build", "--json").json == first
    Path("prompts/system.md").write_text("Be brief.\n")
    second = dlc("build", "--json").json
    assert (second["parent"], second["changed"]) == (first["version"], {"prompts": ["prompts/system.md"]})
    Path("prompts/system.md").unlink()
    assert dlc("build").code == 2


def test_an_agent_cannot_write_to_standard_output_or_move_the_command(live, tmp_path):
    Path("elsewhere").mkdir()
    live("import os\nos.chdir('elsewhere')\ndef answer(text, context):\n    return 'Hi'")
    assert Path.cwd() == tmp_path
    Path("bot.py").write_text("import os\ndef answer(text, context):\n    os.system('echo chatter')\n    return 'Hi'")
    command = [Path(sys.executable).with_name("dlc"), "evaluate", "standard", "--json"]
    ran = subprocess.run(command, capture_output=True, text=True, check=False)
    assert json.loads(ran.stdout)["runs"] == 6
    assert "chatter" in ran.stderr
