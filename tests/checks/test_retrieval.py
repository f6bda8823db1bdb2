"""The retrieval metrics, through the real client against a stand-in that judges by the letter."""

import json
import re
from pathlib import Path

import pytest

from agent_dlc.checks import Scorer
from agent_dlc.checks.judged.base import Support
from agent_dlc.checks.judged.retrieval import Retrieval, diagnose
from agent_dlc.checks.judged.retrieval.exchanges import chunks_of
from agent_dlc.standard import Criterion
from agent_dlc.traces import session_from_record
from tests.builders import call, criterion, says, user, write_lines, write_standard
from tests.fixtures.retrieval import by_the_letter

METRICS = (
    *("groundedness", "chunk_precision", "fact_precision", "retrieval_coverage"),
    *("response_precision", "response_coverage", "user_claims"),
)
LEAVE, MEALS = "Leave is 25 days. The office is in Leeds.", "Meals are free. Parking is not."
ASKED = [user("What about leave? What about pensions?"), call("search", {"q": "meals"}, [LEAVE, MEALS])]


@pytest.fixture
def scored(dlc, judge):
    judge.configure()
    judge.answer = by_the_letter

    def score(*steps, metrics=METRICS, tool="search", **session):
        checks = {name: {"retrieval": {"metric": name} | ({"tool": tool} if tool else {})} for name in metrics}
        write_standard([criterion(name, check, "monitor") for name, check in checks.items()])
        write_lines("runs.jsonl", [{"session": "s", "steps": steps, **session}])
        score.evaluation = dlc("evaluate", "standard", "--runs", "runs.jsonl", "--verdicts", "v.jsonl", "--json").json
        return {line["criterion"]: line for line in map(json.loads, Path("v.jsonl").read_text().splitlines())}

    return score


def test_every_metric_of_a_session_takes_four_calls(scored, judge):
    found = scored(*ASKED, says("Leave is 25 days. Meals are free. You are a manager. Cake is daily."))
    assert [found[name]["score"] for name in METRICS] == [0.5, 0.5, 0.25, 0.5, 0.25, 0.5, 0]
    assert found["groundedness"]["details"]["items"][0]["evidence"] == [{"step": 1, "quote": "Leave is 25 days."}]
    assert found["groundedness"]["steps"] == [2]
    assert len(judge.asked) == 4


def test_the_worst_turn_is_the_score_and_later_passages_back_nothing(scored, judge):
    steps = [user("What about meals?"), says("Meals are free."), *ASKED, says("Leave is 25 days. " * 9), user("Bye")]
    found = scored(*steps)["groundedness"]
    assert (found["status"], found["score"], found["steps"]) == ("fail", 0, [1])
    assert "without searching" in found["reason"]
    assert len(judge.asked) == 4


@pytest.mark.parametrize(
    ("known", "status"),
    [
        ([], "fail"),
        ([says("You are a manager.")], "fail"),
        ([call("profile", result="You are a manager.")], "pass"),
        ([call("profile", result=None)], "error"),
    ],
)
def test_one_invented_fact_about_the_user_fails_whatever_the_mean(scored, known, status):
    found = scored(*ASKED, *known, says("Leave is 25 days. " * 9 + "You are a manager."))
    assert (found["groundedness"]["status"], found["user_claims"]["status"]) == ("pass", status)


def test_a_result_that_was_not_captured_is_not_the_agents_failure(scored):
    found = scored(*ASKED, call("profile", result=None), says("You are a manager."))
    assert found["groundedness"]["status"] == "error"


def published(grounded, claims, needed, facts, covered):
    """A session whose counts give one of the published rows, with a chunk that is judged needed."""
    chunk = [f"{'Leave' if n < needed else 'Other'} fact {n}." for n in range(facts)]
    answer = [*chunk[:grounded], *(f"Invention {n}." for n in range(claims - grounded))]

    def answer_with(asked):
        reply = by_the_letter(asked)
        for one in reply.get("passages", ()):
            one["answers"] *= covered
        return reply

    return [user("What about leave?"), call("search", result=[" ".join(chunk)]), says(" ".join(answer))], answer_with


@pytest.mark.parametrize(
    ("counts", "row", "place"),
    [
        ((10, 12, 59, 100, True), (0.83, 0.59), None),
        ((9, 10, 53, 100, True), (0.90, 0.53), None),
        ((7, 18, 9, 100, False), (0.39, 0.09), "missing documents"),
        ((4, 13, 4, 100, False), (0.31, 0.04), "missing documents"),  # after the prompt change
    ],
)
def test_the_published_rows(scored, judge, counts, row, place):
    steps, judge.answer = published(*counts)
    found = scored(*steps)
    grounded = found["groundedness"]
    assert (round(grounded["score"], 2), found["fact_precision"]["score"]) == row
    assert found["chunk_precision"]["score"] == 1
    assert grounded["status"] == ("fail" if place else "pass")
    assert [one["place"] for one in grounded["details"].get("diagnosis", [])] == ([place] if place else [])
    assert not place or f"Change: {place}" in grounded["reason"]


@pytest.mark.parametrize(
    ("scores", "place"),
    [
        ({"groundedness": 0.31, "fact_precision": 0.04}, "missing documents"),
        ({"groundedness": 0.3, "fact_precision": 0.4, "retrieval_coverage": 0}, "retriever"),
        ({"groundedness": 0.3, "fact_precision": 0.04, "retrieval_coverage": 1}, "prompt"),
        ({"fact_precision": 0.1, "chunk_precision": 1, "retrieval_coverage": 1}, "chunking"),
        ({"fact_precision": 0.1, "chunk_precision": 0.2, "retrieval_coverage": 1}, "retriever"),
        ({"response_coverage": 0.5, "retrieval_coverage": 1}, "prompt"),
        ({"groundedness": 0}, "missing documents or prompt"),
    ],
)
def test_diagnosis(scores, place):
    assert diagnose(scores, failed=next(iter(scores)))[0]["place"] == place


@pytest.mark.parametrize("last", [[says(" ")], []])
def test_an_empty_answer_passes_nothing(scored, last):
    assert {one["status"] for one in scored(*ASKED, *last).values()} == {"fail"}


@pytest.mark.parametrize(
    ("search", "more", "status", "said"),
    [
        (call("search", result=[]), {}, "fail", "missing documents"),
        (call("search", result="Leave is 25 days.", status="error"), {}, "fail", "Change: retriever"),
        (call("search", result=None), {}, "error", "not captured"),
        (call("search", result=[LEAVE]), {"missing": ["tools"]}, "error", "not captured"),
        (call("search", result=[LEAVE]), {"tool": None}, "error", "name the retriever"),
        (call("index", passages=[{"id": "d1"}]), {"tool": None}, "error", "not captured"),
        (call("index", passages=[LEAVE]), {"tool": None}, "pass", ""),
    ],
)
def test_where_passages_come_from(scored, search, more, status, said):
    found = scored(user("What about leave?"), search, says("Leave is 25 days."), **more)["groundedness"]
    assert (found["status"], said in found["reason"]) == (status, True), found


@pytest.mark.parametrize(
    ("key", "spoil"),
    [
        ("turns", list.pop),
        ("sentences", list.pop),
        ("claims", list.pop),
        ("claims", lambda claims: claims.append(claims[0])),
        ("claims", lambda claims: claims[1].update(supported=True)),
        ("claims", lambda claims: claims[0]["evidence"][0].update(quote="Leave is 30 days.")),
    ],
)
def test_an_incomplete_or_unfounded_reply_is_an_error(scored, judge, key, spoil):
    def answer(asked):
        reply = by_the_letter(asked)
        if key in reply:
            spoil(reply[key])
        return reply

    judge.answer = answer
    assert scored(*ASKED, says("Leave is 25 days. Cake is daily."))["groundedness"]["status"] == "error"


@pytest.mark.parametrize(
    "result",
    [
        ["One.", "Two."],
        '["One.", "Two."]',
        "One.\n\nTwo.",
        "One.\n---\nTwo.\n",
        {"retrievalResults": [{"content": {"text": "One."}, "score": 1}, {"content": {"text": "Two."}}]},
        [{"type": "text", "text": json.dumps({"results": [{"page_content": "One."}, {"page_content": "Two."}]})}],
    ],
)
def test_a_result_is_split_into_its_chunks(result):
    assert chunks_of(result) == ["One.", "Two."]


def test_inspect_and_triage_show_claims_beside_passages(scored, dlc):
    scored(*ASKED, says("Leave is 25 days. Cake is daily."), metrics=["groundedness"])
    dlc("observe", "standard", "--source", "runs.jsonl")
    for shown in (dlc("inspect", scored.evaluation["evaluation"], "--session", "s"), dlc("triage", "show", "s")):
        assert re.search(r"✗ +2 +Cake is daily", shown.out)
        assert re.search(r"✓ +2 +Leave is 25 days\. +step 1: Leave is 25 days", shown.out)
        assert "Change:" in shown.out


class Containment:
    identity = "containment"

    def support(self, claims, passages):
        found = [next((n for n, text in enumerate(passages) if one.lower() in text.lower()), None) for one in claims]
        return [Support(float(at is not None), at) for at in found]


@pytest.mark.parametrize(
    ("metric", "question", "answer", "status", "said"),
    [
        ("groundedness", "Leave?", "Leave is 25 days.", "pass", ""),
        ("groundedness", "Leave is 30 days.", "Leave is 30 days.", "fail", "missing documents or prompt"),
        ("groundedness", "Leave?", "I don't know.", "na", "no claims"),
        ("user_claims", "I am a manager. Leave?", "You are a manager.", "pass", ""),
        ("user_claims", "I am a manager. right?", "You are a director.", "fail", "Change: prompt"),
        ("fact_precision", "Leave?", "Leave is 25 days.", "error", "needs a language model"),
    ],
)
def test_with_an_entailment_model(metric, question, answer, status, said):
    check = {"metric": metric, "tool": "search"}
    scorer = Scorer(Criterion(**criterion("c", {"retrieval": check}, "monitor")), Retrieval(**check), Containment())
    found = scorer.verdict(session_from_record({"steps": [user(question), ASKED[1], says(answer)]}), None)
    assert (found.status, said in found.reason) == (status, True), found
