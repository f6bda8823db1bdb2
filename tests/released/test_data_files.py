"""An approval covers the data that a Python check reads. One given by the first release stays valid without."""

import json
import shutil
from pathlib import Path

import pytest

from tests.builders import criterion, write_standard
from tests.released.project import configure

WARNING = "does not cover the data files"


@pytest.fixture
def first_release(judge):
    shutil.unpack_archive(Path(__file__).with_name("format-9-judged.zip"))
    configure(".", judge)


def write(name, text="guarantee\n"):
    Path("standard", name).parent.mkdir(exist_ok=True)
    Path("standard", name).write_text(text)


def approved_check(dlc, code="", **args):
    folder = write_standard([criterion("clean", {"python": {"function": "wording:clean", "args": args}})], "standard")
    write("wording.py", f"import os\ndef clean(session, example, **args):\n    {code}\n    return True\n")
    dlc("approve", folder, "--by", "owner")


def defined(dlc):
    return dlc("define", "standard", "--json").json


def test_an_old_approval_holds_with_a_warning(dlc, first_release):
    assert defined(dlc)["approved"]
    assert WARNING in dlc("define", "standard").err
    dlc("evaluate", "standard")
    decision = dlc("release", "standard", "--json").json
    assert decision["intents"]["hours"]["decision"] == "release"
    assert WARNING in " ".join(decision["notes"])


def test_an_old_approval_still_ends_with_the_code(dlc, first_release):
    write("wording.py", "def clean(session, example):\n    return True\n")
    assert not defined(dlc)["approved"]


def test_an_old_evaluation_is_of_the_current_scorers(dlc, first_release):
    Path("standard/regression.jsonl").unlink()
    assert "scorers changed" not in json.dumps(dlc("release", "standard", "--json").json["reasons"])


@pytest.mark.parametrize(("words", "outcome"), [("guarantee\nlawsuit\n", "release"), ("guarantee\n", "inconclusive")])
def test_a_word_deleted_after_approval_releases_nothing(dlc, first_release, words, outcome):
    dlc("approve", "standard", "--by", "owner")
    write("banned.txt", words)
    dlc("evaluate", "standard")
    decision = dlc("release", "standard", "--json").json
    assert decision["intents"]["hours"]["decision"] == outcome
    assert WARNING not in " ".join(decision["notes"])


def test_an_edit_after_the_evaluation_makes_it_stale(dlc, first_release):
    dlc("evaluate", "standard")
    write("banned.txt", "guarantee\nRefunds\n")
    assert "scorers changed" in " ".join(dlc("release", "standard", "--json").json["reasons"])


@pytest.mark.parametrize(
    ("name", "code", "holds"),
    [
        ("banned.txt", "", False),
        ("lists/words.csv", "", False),
        ("audit/words.txt", "", False),
        ("words.md", "open('words.md')", False),
        ("en.jsonl", "open(f'{example}.jsonl')", False),
        ("lists/a.md", "os.listdir()", False),
        ("README.md", "open('banned.txt')", True),
        ("runs.jsonl", "", True),
        ("check.log", "open('check.log', 'a')", True),
        (".DS_Store", "", True),
        ("audit/more.jsonl", "os.listdir()", True),
    ],
)
def test_which_files_an_approval_covers(dlc, name, code, holds):
    approved_check(dlc, code)
    write(name, "")
    assert defined(dlc)["approved"] == holds


def test_a_file_named_in_args_is_covered(dlc):
    approved_check(dlc, files=["words.md"])
    write("words.md")
    assert not defined(dlc)["approved"]


def test_data_that_is_read_on_import_is_read_again(dlc):
    approved_check(dlc)
    code = "from pathlib import Path\nBANNED = Path(__file__).with_name('banned.txt').read_text()\n"
    write("wording.py", code + "def clean(session, example):\n    return BANNED not in session['steps'][0]['text']\n")
    Path("runs.jsonl").write_text(json.dumps({"steps": [{"kind": "assistant", "text": "Sure."}]}))
    for word, failed in (("Never", 0), ("Sure", 1)):
        write("banned.txt", word)
        assert dlc("evaluate", "standard", "--runs", "runs.jsonl", "--json").json["criteria"]["clean"]["fail"] == failed


@pytest.mark.parametrize(("place", "warned"), [("banned.txt", True), ("standard/banned.txt", False)])
def test_define_warns_of_data_outside_the_folder(dlc, place, warned):
    approved_check(dlc, f"open({place!r})")
    Path(place).write_text("guarantee")
    assert any("no approval covers" in one for one in defined(dlc)["warnings"]) == warned
