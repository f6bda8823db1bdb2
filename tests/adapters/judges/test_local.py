import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from agent_dlc.adapters.judges import local
from agent_dlc.adapters.judges.local import PREMISE_WORDS, LocalJudge, Windows
from agent_dlc.checks.base import CannotTell
from agent_dlc.checks.judged.base import Entailment, Support
from agent_dlc.checks.judged.claims import SUPPORTED
from tests.fixtures.judges import needs_model

MODEL = "cross-encoder/nli-MiniLM2-L6-H768"
FACT = "Employees get 20 days of vacation a year."
FILLER = " ".join(f"Room {number} has a window." for number in range(500))
CLAIM = "Employees have 20 vacation days a year."


@pytest.fixture(scope="module")
def judge():
    return LocalJudge(MODEL)


@pytest.mark.parametrize("text", [FILLER, FILLER.replace(".", ""), "One."], ids=["sentences", "unbroken", "short"])
def test_every_word_is_in_a_window(text):
    found = {at: word for window in Windows([text]).all for at, word in enumerate(window.words, window.start)}
    assert found == dict(enumerate(text.split()))


def test_a_premise_gathers_evidence_from_several_passages():
    premise = Windows([FILLER, f"{FILLER} {FACT}", "Parking is free."]).premise(f"{FACT} Parking is free.")
    assert premise.passage == 1
    assert FACT in premise.text
    assert "Parking is free." in premise.text
    assert len(premise.text.split()) <= PREMISE_WORDS


def test_no_passages_support_nothing_and_need_no_model():
    judge = LocalJudge("./absent")
    assert isinstance(judge, Entailment)
    assert judge.support([FACT], [" "]) == [Support(0.0, None)]
    assert judge.support([], [FACT]) == []


def test_a_copied_sentence_needs_no_model():
    passages = ["Parking is free.", f"# Vacation\nAsk first. {FACT} Plan ahead."]
    assert LocalJudge("./absent").support([FACT], passages) == [Support(1.0, 1, FACT)]
    own = "Employees who are sick tell their manager."
    assert LocalJudge("./absent").support([own], [own]) == [Support(1.0, 0, own)]


@pytest.mark.parametrize(
    ("claim", "passage"),
    [
        (FACT, f"It is false that {FACT}"),
        (FACT, f"These are myths:\n\nParking is free. {FACT}"),
        (FACT, f"Myths\n- {FACT}"),
        (FACT, f"After ten years,\n{FACT}"),
        (FACT, FACT.replace("20", "2.0")),
        (FACT, FACT.replace(".", "?")),
        ("days are paid.", "No sick\ndays are paid."),
        ("It is paid.", "Parental leave lasts a month. It is paid."),
    ],
)
def test_words_that_need_their_context_go_to_the_model(claim, passage, monkeypatch):
    monkeypatch.setattr(LocalJudge, "entailment", lambda self, pairs: [0.0] * len(pairs))
    assert LocalJudge().support([claim], [passage])[0].probability == 0


def test_without_the_extra_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setattr(local, "find_spec", lambda name: None)
    with pytest.raises(CannotTell, match=r"agent-dlc\[local\]"):
        LocalJudge(None).support([CLAIM], [FACT])


def test_other_weights_in_a_folder_are_another_judge(tmp_path):
    identities = set()
    for weights in b"one", b"two", b"one":
        (tmp_path / "model.safetensors").write_bytes(weights)
        identities.add(LocalJudge(str(tmp_path)).identity)
    assert len(identities) == 2


@needs_model
def test_it_tells_supported_from_contradicted_and_invented_on_any_thread(judge):
    claims = [CLAIM, "Employees get no vacation.", "You joined in 2019."]
    passages = ["Parking is free.", FACT]
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: judge.support(claims, passages), range(2))
    assert first == second
    assert [each.probability >= SUPPORTED for each in first] == [True, False, False]
    assert first[0].passage == 1
    assert FACT in first[0].quote


@needs_model
def test_nothing_past_the_models_limit_is_cut(judge):
    [found] = judge.support([CLAIM], [",".join(map(str, range(300))) + f". {FACT}"])
    assert found.probability >= SUPPORTED
    with pytest.raises(CannotTell, match="too long"):
        judge.support(["word " * 600], [FACT])


@needs_model
def test_an_absent_model_is_named(tmp_path):
    with pytest.raises(CannotTell, match=r"cannot load the model .*absent"):
        LocalJudge(str(tmp_path / "absent")).support([CLAIM], [FACT])


@needs_model
def test_labels_come_from_the_folders_config(judge, tmp_path):
    from huggingface_hub import hf_hub_download

    judge.support([CLAIM], [FACT])
    snapshot = Path(hf_hub_download(MODEL, "config.json")).parent
    for path in snapshot.iterdir():
        if path.name != "config.json":
            (tmp_path / path.name).symlink_to(path)

    def labelled(*labels):
        config = json.loads((snapshot / "config.json").read_text())
        config |= {"id2label": dict(enumerate(labels)), "label2id": {label: at for at, label in enumerate(labels)}}
        (tmp_path / "config.json").write_text(json.dumps(config))
        return LocalJudge(str(tmp_path)).support(["Employees get no vacation."], [FACT])[0].probability

    assert labelled("ENTAILMENT", "contradiction", "neutral") > 0.9
    with pytest.raises(CannotTell, match="not an entailment model"):
        labelled("negative", "positive", "neutral")
