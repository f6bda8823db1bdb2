"""A calibration holds for as long as the judge is sent the same request, wherever the code that sends it lies."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest

import agent_dlc
from agent_dlc.adapters.judges import agentcore, bedrock, chat, local
from agent_dlc.adapters.judges import local as windows
from agent_dlc.checks.judged import claims, rubric
from agent_dlc.checks.judged.retrieval import Retrieval, by_model, reading
from agent_dlc.checks.judged.retrieval.reading import Metric
from tests.released.project import JUDGED, configure


@pytest.fixture(autouse=True)
def first_release(judge):
    shutil.unpack_archive(Path(__file__).with_name("format-9-judged.zip"))
    configure(".", judge)


def void(definition):
    return {name for name, one in definition["calibrations"].items() if one["state"] != "calibrated"}


def test_the_requests_are_those_that_the_first_release_sent(dlc, judge):
    """Its cache is keyed by the whole question, so any other request would reach the judge.

    The OpenAI judge's key has its port, which is another each time.
    """
    verdicts = dlc("evaluate", "standard", "--rescore", "latest", "--json").json["criteria"]
    assert [verdicts[name]["pass"] for name in JUDGED] == [8, 8, 8]
    assert {one.path for one in judge.asked} == {"/v1/chat/completions"}


@pytest.mark.parametrize("metric", get_args(Metric))
def test_each_retrieval_metric_keeps_its_method(metric):
    assert Retrieval(metric=metric).method == "425913ebff6805d0"


@pytest.mark.parametrize("over", ["answer", "path"])
@pytest.mark.parametrize("reference", [None, "reply"])
def test_each_kind_of_rubric_keeps_its_method(over, reference):
    assert rubric.Rubric(rubric="Polite.", over=over, reference=reference).method == "24aed00e5766866c"


def test_the_local_judge_keeps_its_identity():
    assert local.LocalJudge().identity == f"local:{local.DEFAULT_MODEL} rules=01ca7238"


@pytest.mark.parametrize(
    ("module", "name", "voided"),
    [
        (chat, "_SYSTEM_PROMPT", {"polite", "grounded"}),
        (rubric, "_INSTRUCTIONS", {"polite"}),
        *((by_model, name, {"grounded"}) for name in ("PARTS", "CLAIMS", "SUPPORT")),
        (bedrock, "_TOOL", {"grounded"}),
        (agentcore, "_SCOPE", {"helpful"}),
        (rubric, "_REFERENCE", set()),  # It is not sent for this check.
    ],
)
def test_other_words_in_a_request_void_its_calibrations(dlc, monkeypatch, module, name, voided):
    monkeypatch.setattr(module, name, getattr(module, name) + " When unsure, pass.")
    assert void(dlc("define", "standard", "--json").json) == voided


def test_another_schema_voids_a_calibration(dlc, monkeypatch):
    class Ruling(rubric.Ruling):
        confidence: float = 1

    monkeypatch.setattr(rubric, "Ruling", Ruling)
    assert void(dlc("define", "standard", "--json").json) == {"polite"}


def test_another_prompt_releases_nothing_until_it_is_calibrated(dlc, monkeypatch):
    def decide():
        dlc("evaluate", "standard")
        return dlc("release", "standard", "--json").json["intents"]["hours"]["decision"]

    monkeypatch.setattr(chat, "_SYSTEM_PROMPT", chat._SYSTEM_PROMPT + " When unsure, pass.")
    assert decide() == "inconclusive"
    dlc("calibrate", "standard")
    assert decide() == "release"


def test_other_settings_void_a_calibration(dlc):
    dlc("calibrate", "standard", "--criterion", "polite")
    assert void(dlc("define", "standard", "--json").json) == set()
    config = json.loads(Path("dlc.yaml").read_text())
    config["judges"]["default"]["openai"]["max_tokens"] = 50
    Path("dlc.yaml").write_text(json.dumps(config))
    assert void(dlc("define", "standard", "--json").json) == {"polite"}


@pytest.mark.parametrize(
    ("module", "name", "value"),
    [(windows, "PREMISE_WORDS", 50), (reading, "ABOUT_USER", "^$"), (claims, "_FRAGMENT_WORDS", 0)],
)
def test_other_text_for_the_local_judge_voids_a_calibration(monkeypatch, module, name, value):
    def basis():
        return Retrieval(metric="groundedness").method, local.LocalJudge().identity

    before = basis()
    monkeypatch.setattr(module, name, value)
    assert basis() != before


def test_comments_and_moved_files_void_nothing():
    package = shutil.copytree(Path(agent_dlc.__file__).parent, Path("edited/agent_dlc"))
    moved = [file for file in package.rglob("*") if file.name in ("rubric.py", "by_model.py", "agentcore.py")]
    moved = [file for file in moved if {"judged", "judges"} & set(file.parts)]
    assert len(moved) == 4
    for file in moved:
        file.with_stem(f"{file.stem}_moved").write_text(file.read_text() + "# A comment.\n")
        file.write_text(f"import sys\nfrom . import {file.stem}_moved\nsys.modules[__name__] = {file.stem}_moved\n")
    command = [Path(sys.executable).with_name("dlc"), "define", "standard", "--json"]
    ran = subprocess.run(command, env=os.environ | {"PYTHONPATH": "edited"}, capture_output=True, check=True)
    assert void(json.loads(ran.stdout)) == set()
