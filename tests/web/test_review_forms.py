"""A decision lands on the session that the reviewer saw, and can be taken back."""

import html
import json
import re
from pathlib import Path

import pytest

from agent_dlc.activities.define.cases import read_cases
from agent_dlc.activities.feedback import feedback
from agent_dlc.activities.feedback import review as reviewing
from agent_dlc.activities.feedback.queue import list_findings, show
from agent_dlc.runtime.project import Project
from tests.builders import NO_WIPE, call, says, user, write_lines, write_standard

STANDARD = Path("standard")
AUDIT, REGRESSION = STANDARD / "audit/dismissed.jsonl", STANDARD / "regression.jsonl"


def observe(dlc, *names, more=()):
    sessions = [{"session": name, "steps": [user(f"I am {name}"), call("wipe"), says(), *more]} for name in names]
    dlc("observe", STANDARD, "--source", write_lines(f"{names[0]}{len(more)}.jsonl", sessions))


@pytest.fixture
def finding(dlc):
    write_standard([NO_WIPE])
    observe(dlc, "a-real", "b-harmless")
    return list_findings(Project.open(), STANDARD).findings[0].id


def state(finding):
    return show(Project.open(), finding).finding.state


def feed():
    return feedback(Project.open(), STANDARD)


def test_a_dismissal_covers_its_session_at_its_revision(dlc, finding):
    dlc("triage", "dismiss", finding, "--session", "b-harmless", "--by", "Kim", "--why", "Allowed")
    assert state(finding) == "open"
    observe(dlc, "b-harmless", more=[call("wipe"), says()])
    feed()
    case = json.loads(AUDIT.read_text())
    assert case["origin"]["session"] == "b-harmless"
    assert len(case["steps"]) == 3
    reviewing.dismiss(Project.open(), finding, "Kim", "Allowed", session="a-real")
    assert show(Project.open(), finding).session.session == "b-harmless"
    assert state(finding) == "open"
    assert "all 2 sessions" in dlc("triage", "dismiss", finding, "--by", "Kim", "--why", "Allowed").err
    assert state(finding) == "dismissed"


def test_undo_takes_lines_out_and_keeps_edits(finding):
    project = Project.open()
    reviewing.confirm(project, finding, "Kim", session="a-real")
    reviewing.dismiss(project, finding, "Kim", "Allowed", session="b-harmless")
    assert state(finding) == "confirmed"
    feed()
    audit, own = AUDIT.read_text(), '{"id": "mine",  "input": "Hello"}\n'
    REGRESSION.write_text(REGRESSION.read_text().replace("I am", "Edited") + own)
    reviewing.undo(project, finding, "Kim")
    reviewing.undo(project, finding, "Kim")
    assert AUDIT.read_text() == ""
    assert REGRESSION.read_text() == own
    assert "Edited" in next(Path(".dlc/withdrawn").rglob("regression.jsonl")).read_text()
    AUDIT.write_text(audit)
    assert list(read_cases(project.scorers(STANDARD).standard)) == []


def test_fine_withdraws_a_report_and_a_note_queues_the_session_again(finding):
    project = Project.open()
    lead = reviewing.missing(project, "a-real", "Kim", "Ask first.").finding
    reviewing.fine(project, lead, "Kim")
    assert feed().opened == []
    assert reviewing.note(project, "a-real", "Kim", "Look again").state == "open"


def test_a_stale_form_records_nothing_and_keeps_what_was_typed(dlc, web, finding):
    client, path = web(), f"/findings/{finding}"
    form = {"seen": 0, "session": "a-real", "revision": show(Project.open(), finding).revision}
    observe(dlc, "a-real", "c-new", more=[says("More")])
    assert 'value="Ask"' in client.submit(path, action="confirm", words="Ask", **form).text
    assert client.submit(path, action="dismiss", words="No", seen=0, sessions=2).status_code == 409
    assert show(Project.open(), finding).reviews == []
    reviewing.confirm(Project.open(), finding, "Ana")
    assert 'name="days" value="30"' in client.submit(path, action="defer", days=30, seen=0).text
    client.submit(path, action="confirm", words="Mine", seen=1)
    assert show(Project.open(), finding).reviews[-1].words == "Mine"


def test_several_findings_are_decided_together_or_not_at_all(dlc, web, finding):
    lead = reviewing.note(Project.open(), "a-real", "Kim", "Odd").finding
    assert dlc("triage", "confirm", finding, lead, "--by", "Kim").code == 2
    assert state(finding) == "open"
    assert len(dlc("triage", "assign", finding, lead, "--by", "Kim", "--to", "Ana", "--json").json["reviews"]) == 2
    client = web()
    shown = re.findall(r"""name="shown" value='(.*?)'""", client.get(f"/decide?finding={finding}&finding={lead}").text)
    client.submit("/decide", action="defer", shown=[html.unescape(one) for one in shown[:2]])
    assert {state(finding), state(lead)} == {"deferred"}
    page = client.submit(f"/findings/{finding}?assignee=Ana&state=all", action="assign", words="Lee", seen=9)
    assert page.url.path == f"/findings/{lead}"


def test_the_receipt_for_several_findings_names_the_session_of_each(dlc, web):
    write_standard([NO_WIPE | {"check": {"forbid": {"tool": ["wipe", "drop"]}}}])
    sessions = [{"session": f"s-{tool}", "steps": [user(), call(tool), says()]} for tool in ("wipe", "drop")]
    dlc("observe", STANDARD, "--source", write_lines("log.jsonl", sessions))
    client, ticked = web(), [one.id for one in list_findings(Project.open(), STANDARD).findings]
    shown = re.findall(r"""name="shown" value='(.*?)'""", client.get("/decide", params={"finding": ticked}).text)
    page = client.submit("/decide", action="confirm", shown=[html.unescape(one) for one in shown[:2]])
    assert sorted(re.findall(r"You confirmed the failure in ([\w-]+)", page.text)) == ["s-drop", "s-wipe"]


def test_the_receipt_for_dismissing_all_sessions_says_so(web, finding):
    count = show(Project.open(), finding).finding.sessions
    page = web().submit(f"/findings/{finding}", action="dismiss", words="No", seen=0, sessions=count)
    assert "the scorer is wrong in all of the finding's sessions" in html.unescape(page.text)


def test_the_dismissal_warning_has_the_current_tier(finding):
    write_standard([NO_WIPE | {"tier": "monitor"}])
    assert "no release waits" in show(Project.open(), finding).dismissal


def test_a_finding_links_to_its_ticket(tracker, web, finding):
    reviewing.missing(Project.open(), finding, "Kim", "Ask first.")
    (location,) = feed().opened
    link = rf'href="{re.escape(location)}"[^>]*>Ticket [^<]+</a>\s*<span class="badge">open'
    assert re.search(link, web().get(f"/findings/{finding}").text)


def test_in_a_browser_from_a_sessions_page_to_a_ticket(finding, page):
    page.goto("/sessions/b-harmless")
    page.get_by_text("Scorer is wrong").first.click()
    page.get_by_label("Why was the agent right?").first.fill("Allowed")
    page.get_by_role("button", name="Dismiss this session").click()
    page.locator("summary", has_text="Missing criterion").click()
    page.get_by_label("always, or never").fill("Ask.")
    page.get_by_role("button", name="Draft the criterion").click()
    page.get_by_role("button", name="Draft it again").wait_for()
    page.get_by_label("always, or never").fill("Ask twice.")
    with page.expect_navigation():
        page.get_by_role("button", name="Report the missing criterion").click()
    decided = [(one.session, one.words) for one in show(Project.open(), finding).reviews]
    assert decided == [("b-harmless", "Allowed"), ("a-real", "Ask twice.")]
    feed()
    page.reload()
    page.get_by_role("link", name="Ticket t-").click()
    assert "Ask twice" in page.locator("pre").inner_text()
    page.goto("/queue")
    page.get_by_label(f"Select {finding}").check()
    page.get_by_role("button", name="Decide on the ticked").click()
    page.get_by_text("Scorer is wrong").first.click()
    page.get_by_label("Why was the agent right?").fill("Allowed")
    with page.expect_navigation():
        page.get_by_role("button", name="Dismiss all 2 sessions").click()
    assert state(finding) == "dismissed"
