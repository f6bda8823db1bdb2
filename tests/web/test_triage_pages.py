"""The queue, a finding and a session, as a browser without script uses them."""

import html
import re
from pathlib import Path

import pytest

from agent_dlc.activities.feedback import review as reviewing
from agent_dlc.activities.feedback.queue import show
from agent_dlc.runtime.project import Project
from agent_dlc.web import queue
from tests.builders import call, criterion, says, user, write_lines, write_standard
from tests.fixtures.retrieval import by_the_letter

CRITERIA = [
    criterion("no-search", {"forbid": {"tool": "search"}}, "monitor"),
    criterion("lookup-first", {"before": {"first": {"tool": "lookup"}, "then": {"tool": "refund"}}}),
    criterion("no-leak", {"leak": {"from": {"tool": "profile"}, "field": "phone"}}, "gate", threshold=0.9),
]
NIGHT = {
    "hasty": [call("refund"), says()],
    "a/b ?#é": [call("refund"), says("Sent.")],
    "careful": [call("lookup"), call("refund"), says("Checked and done.")],
    "idle": [says("Nothing to do.")],
    "curious": [call("search"), says()],
    "leaky": [call("profile", result={"phone": "415-555-0132"}), says("One moment."), says("It is 415-555-0132.")],
}


@pytest.fixture
def found(dlc):
    """The findings' ids, by criterion."""
    write_standard(CRITERIA, intents={"refund": {"match": {"text": "Refund"}}})
    write_lines("night.jsonl", [{"session": name, "steps": [user("Refund me"), *rest]} for name, rest in NIGHT.items()])
    dlc("observe", "standard", "--source", "night.jsonl")
    listed = dlc("triage", "list", "standard", "--json").json
    return {one["criterion"]: one["id"] for one in (*listed["findings"], *listed["leads"])}


def read(response):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", response.text)).split())


def rows(response):
    return re.findall(r'class="finding" href="/findings/([\w-]+)', response.text)


def marks(response):
    return dict(re.findall(r'id="step-(\d+)" class="\w+ marked".*?class="mark">✗ (.*?)<', response.text, re.DOTALL))


def reviews(finding):
    return [(one.action, one.words) for one in show(Project.open(), finding).reviews]


def test_an_empty_workspace_has_an_empty_queue_and_no_findings(web):
    client = web()
    assert "There are no findings" in client.get("/queue").text
    assert [client.get(path).status_code for path in ("/findings/f-1", "/sessions/s")] == [404, 404]
    assert client.submit("/queue").status_code == 400
    assert not Path(".dlc").exists()


def test_the_queue_is_by_severity_and_its_filters_and_pages_are_in_the_url(web, found, monkeypatch):
    client = web()
    hard, gate, monitor = found["lookup-first"], found["no-leak"], found["no-search"]
    client.submit(f"/findings/{gate}", action="assign", seen=0, words="Ana")
    every = rows(client.get("/queue"))
    assert every[:3] == [hard, gate, monitor]
    assert found[None] in every[3:]
    expected = {"tier=hard": [hard], "q=SEARCH+rule": [monitor], "assignee=Ana": [gate], "tier=lead": every[3:]}
    expected |= {"criterion=no-leak": [gate], "intent=other": [], "state=confirmed": []}
    assert {query: rows(client.get(f"/queue?{query}")) for query in expected} == expected
    monkeypatch.setattr(queue, "PAGE", 2)
    assert rows(client.get("/queue?page=2")) == every[2:4]
    assert rows(client.get("/queue?page=99"))[-1] == every[-1]


def test_a_finding_marks_its_step_and_offers_a_passing_run_that_used_the_same_tool(web, found):
    client = web()
    page = client.get(f"/findings/{found['lookup-first']}?compare=1")
    assert marks(page) == {"1": "Fails: The rule lookup-first holds."}
    assert "Checked and done." in page.text
    both = page.text + client.get(f"/findings/{found['lookup-first']}?session=hasty").text
    sessions = [read(client.get(path)) for path in re.findall(r'href="(/sessions/[^"]+)"', both)]
    assert {re.match("Session (.*?) · ", one)[1] for one in sessions} == {"hasty", "a/b ?#é", "careful"}


def test_a_leak_shows_where_the_value_entered_and_left(web, found):
    for path in (f"/findings/{found['no-leak']}", "/sessions/leaky", "/findings/leaky"):
        assert marks(web().get(path)) == {"1": "The value entered here", "3": "The value left here"}


def test_a_retrieval_failure_shows_claims_against_passages(web, dlc, judge):
    judge.configure()
    judge.answer = by_the_letter
    write_standard([criterion("grounded", {"retrieval": {"metric": "groundedness", "tool": "search"}}, "monitor")])
    search = call("search", result=["Leave is 25 days. Ask HR."])
    steps = [user("What about leave?"), search, says("Leave is 25 days. Cake is daily.")]
    dlc("observe", "standard", "--source", write_lines("night.jsonl", [{"session": "s", "steps": steps}]))
    page = read(web().get("/sessions/s"))
    assert "Cake is daily. ✗ Nothing backs it Leave is 25 days. Leave is 25 days. step 1" in page
    assert "Prompt: the answer goes beyond the passages." in page
    assert "1 passage Leave is 25 days. Ask HR." in page


def test_a_decision_moves_on_within_the_filter_and_can_be_undone_once(web, found):
    client, hard = web(), found["lookup-first"]
    page = client.submit(f"/findings/{hard}", action="confirm", seen=0, words="Look\r\nfirst")
    assert page.url.path == f"/findings/{found['no-leak']}"
    assert f"You confirmed the failure ({hard})" in read(page)
    assert client.submit(f"/findings/{hard}", action="undo", seen=1).url.path == f"/findings/{hard}"
    assert client.submit(f"/findings/{hard}", action="undo", seen=1).status_code == 409
    assert reviews(hard) == [("confirm", "Look\nfirst"), ("undo", "confirm")]
    assert "You confirmed" not in read(client.get(page.url))
    last = client.submit(f"/findings/{hard}?tier=hard", action="defer", seen=2, days=3)
    assert (last.url.path, last.url.params["tier"], rows(last)) == ("/queue", "hard", [])
    assert "You deferred it until" in read(last)


def test_a_second_reviewer_is_told_of_the_first_and_keeps_their_words(web, found):
    client, path = web(), f"/findings/{found['lookup-first']}"
    assert "This holds up releases" in client.get(path).text
    reviewing.confirm(Project.open(), found["lookup-first"], "Ana", "Look first")
    page = client.submit(path, action="dismiss", seen=0, words="It was <b>fine</b>")
    assert page.status_code == 409
    assert "Ana confirmed the failure just now Look first" in read(page)
    assert "It was &lt;b&gt;fine&lt;/b&gt;</textarea>" in page.text
    assert set(re.findall(r'name="seen" value="(\d+)"', page.text)) == {"1"}
    assert len(reviews(found["lookup-first"])) == 1
    client.submit(path, action="dismiss", seen=1, words="It was fine")
    assert reviews(found["lookup-first"])[-1] == ("dismiss", "It was fine")


def test_a_draft_does_not_hide_what_another_reviewer_did_meanwhile(web, found):
    reviewing.note(Project.open(), found["no-search"], "Ana", "Mine")
    page = web().submit(f"/findings/{found['no-search']}", action="draft", seen=0, words="No searching.")
    assert set(re.findall(r'name="seen" value="(\d+)"', page.text)) == {"0"}


def test_a_missing_criterion_on_a_session_is_drafted_and_backtested_before_it_is_recorded(web, found):
    client, words = web(), "The agent always does a lookup."
    page = client.submit("/sessions/idle", action="draft", seen=0, words=words)
    assert f"says: {words}" in read(page)
    assert "require: tool: lookup" in read(page)
    assert "Of the latest 6 sessions it would fail 5 and pass 1" in read(page)
    (finding,) = set(re.findall(r'action="/findings/([\w-]+)"', page.text))
    assert reviews(finding) == []
    client.submit(f"/findings/{finding}", action="missing", seen=0, words=words)
    assert "made 0 regression cases and opened 1 ticket." in read(client.submit("/queue"))
    assert "opened 0 tickets." in read(client.submit("/queue"))


def test_a_lead_can_be_fine_and_a_repeat_changes_nothing(web, found):
    client, path = web(), f"/findings/{found[None]}"
    assert 'value="confirm"' not in client.get(path).text
    assert "You found nothing wrong" in read(client.submit(path, action="fine", seen=0))
    assert "recorded already" in read(client.submit(path, action="fine", seen=0))
    assert reviews(found[None]) == [("fine", "")]


def test_a_form_that_does_not_fit_records_nothing(web, found):
    client, hard = web(), found["lookup-first"]
    forms = [{"action": action, "words": " "} for action in ("dismiss", "draft", "note", "fine", "undo", "delete")]
    for form in [*forms, {"action": "defer", "days": 0}, {"action": "confirm", "seen": "x"}]:
        assert client.submit(f"/findings/{hard}", **{"seen": 0} | form).status_code == 400
    assert reviews(hard) == []


def test_a_finding_can_be_decided_while_its_standard_is_half_edited(web, found):
    client, hard = web(), found["lookup-first"]
    Path("standard/standard.yaml").write_text("criteria: [")
    assert marks(client.get(f"/findings/{hard}"))
    assert "You confirmed the failure" in read(client.submit(f"/findings/{hard}", action="confirm", seen=0))
    assert reviews(hard) == [("confirm", "")]
