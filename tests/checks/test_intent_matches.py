import pytest

from agent_dlc.activities.observe.scoring import basis_of
from agent_dlc.activities.release.bundle.layout import runs_code
from agent_dlc.checks import Scorers, intent_of
from agent_dlc.standard import load_standard
from agent_dlc.traces import session_from_record
from tests.builders import NO_WIPE, says, user, write_standard

LIKE = {
    "cancel": {"match": {"like": ["Cancel my order", "I no longer want the parcel", "注文をキャンセル"]}},
    "address": {"match": {"like": ["Change the delivery address of my order", "I have moved house"]}},
}


def asking(*texts):
    return session_from_record({"steps": [*map(user, texts), says()]})


def by_function(body, parameters="session"):
    folder = write_standard(
        [NO_WIPE | {"intents": ["cancel"]}], intents={"cancel": {"match": {"python": "kinds:fits"}}}
    )
    (folder / "kinds.py").write_text(f"def fits({parameters}):\n    {body}\n")
    return Scorers.of(load_standard(folder))


@pytest.mark.parametrize(
    ("texts", "intent"),
    [
        (["Hi, I'm cancelling order A17"], "cancel"),
        (["Don't cancel it, just change the delivery address"], "address"),
        (["Hello!", "We are moving house"], "address"),
        (["キャンセルしたい"], "cancel"),
        (["What is the weather like?"], "unknown"),
    ],
)
def test_a_request_has_the_intent_whose_phrases_it_is_most_like(texts, intent):
    assert intent_of(load_standard(write_standard([NO_WIPE], intents=LIKE)).terms, asking(*texts)) == intent


def test_a_phrase_of_common_words_is_refused(dlc):
    ran = dlc("define", write_standard([NO_WIPE], intents={"greet": {"match": {"like": "Hi there"}}}))
    assert "only common words" in ran.err


@pytest.mark.parametrize("parameters", ["session", "session, example"])
def test_a_function_decides(parameters):
    terms = by_function("return 'stop' in session['steps'][0]['text']", parameters).standard.terms
    assert [intent_of(terms, asking(text)) for text in ("stop it", "go on")] == ["cancel", "unknown"]


@pytest.mark.parametrize("body", ["raise KeyError('x')", "return 'no'"])
def test_a_function_that_fails_leaves_the_intent_in_doubt(body):
    scorers, session = by_function(body), asking("stop")
    verdicts = scorers.score(session, None, intent_of(scorers.standard.terms, session), "observe")
    assert verdicts["no-wipe"].status == "error"


def test_the_code_is_part_of_the_version():
    old, new = by_function("return True"), by_function("return False")
    assert old.standard.version != new.standard.version
    assert basis_of(old) != basis_of(new)


def test_a_bundle_knows_that_it_runs_code():
    assert runs_code(by_function("return True").standard.terms)


def test_a_function_that_is_absent_is_named_by_line(dlc):
    ran = dlc("define", write_standard([NO_WIPE], intents={"cancel": {"match": {"python": "nowhere:fits"}}}))
    assert ran.code == 2
    assert "standard.yaml:6" in ran.err
