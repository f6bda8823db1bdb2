"""Finding any session, paging through a finding's, and making cases of them."""

from pathlib import Path

import pytest

from agent_dlc.standard import load_standard
from tests.builders import call, criterion, says, user, write_lines, write_standard

TALKS = {
    "a/b": [user('Die Straße, "ΟΔΟΣ" İstanbul'), says("100% sure")],
    "hasty": [
        user("Refund me, I am kim@example.org"),
        call("refund", result='{"price": 19.90, "to": "\\u00c9va"}'),
        says(),
    ],
    "plain": [user("ПРИВЕТ 1000 a_b"), says()],
}


def observe(dlc, talks):
    write_standard([criterion("no-refund", {"forbid": {"tool": "refund"}})])
    lines = [
        {"session": name, "user": f"u-{at}", "started": f"2026-01-01T{at // 60:02}:{at % 60:02}:00Z", "steps": steps}
        for at, (name, steps) in enumerate(talks.items())
    ]
    write_lines("night.jsonl", lines)
    dlc("observe", "standard", "--source", "night.jsonl")


def test_search_and_filters(dlc):
    observe(dlc, TALKS)
    searches = {"A/B": "a/b", "u-1": "hasty", "STRASSE": "a/b", '"οδος"': "a/b", "istanbul": "a/b", "привет": "plain"}
    searches |= {"100%": "a/b", "_": "plain", "éva": "hasty", "me refund": "hasty"}
    searches |= dict.fromkeys(("kind", "assistant", "price", "' OR 1=1", "(.*", "\\"), "")
    expected = {f"--search={text}": names for text, names in searches.items()}
    expected |= {"--user=u-2": "plain", "--verdict=fail": "hasty", "--verdict=pass": "plain a/b", "--limit=1": "plain"}
    expected |= {"--day=2026-01-01": "plain hasty a/b", "--day=2026-01-02": "", "--intent=x": "", "--version=x": ""}
    found = {option: dlc("sessions", "standard", option, "--json").json["sessions"] for option in expected}
    assert {option: " ".join(one["session"] for one in rows) for option, rows in found.items()} == expected


def test_the_page_finds_sessions_and_explains_a_bad_filter(dlc, web):
    observe(dlc, TALKS)
    client = web()
    assert 'href="/sessions/a%2Fb"' in client.get("/sessions?search=sure").text
    assert "is not a day" in client.get("/sessions?day=soon").text
    assert "search=sure" in client.get("/queue?q=sure").text


def test_pruned_content_is_not_found(dlc):
    observe(dlc, TALKS)
    dlc("prune", "--user", "u-0")
    assert [one["session"] for one in dlc("sessions", "standard", "--json").json["sessions"]] == ["plain", "hasty"]


GOLDEN = [
    ("golden.yaml", "# Ours\r\n  - {id: one,   input: Hi}  # kept"),
    ("golden.yaml", '[{"id": "one", "input": "Hi"}]'),
    ("golden.jsonl", '{"id": "one", "input": "Hi"}'),
    ("golden.csv", "\ufeffid;input\r\none;Hi\r\n"),
]


def test_a_session_becomes_a_case_once_and_masked(dlc, web, subtests):
    observe(dlc, TALKS)
    client = web()

    def keep(kind):
        return client.submit("/cases", session="hasty", revision=1, kind=kind, criterion="no-refund").text

    for name, text in GOLDEN:
        with subtests.test(text):
            path = Path("standard", name)
            path.write_bytes(text.encode())
            assert "needs approval again" in keep("golden")
            assert "already" in keep("golden")
            assert len(load_standard(Path("standard")).golden) == 2
            assert "kim@example.org" not in path.read_text()
            assert ("# kept" in path.read_text()) == ("# kept" in text)
        path.unlink()
    assert "Added the audit case" in keep("fail")
    assert "already" in keep("fail")
    assert "another verdict" in keep("pass")
    assert "kim@example.org" not in Path("standard/audit/sessions.jsonl").read_text()
    Path("standard").chmod(0o555)
    assert "is read-only" in keep("golden")
    Path("standard").chmod(0o755)
    Path("bundle.json").touch()
    assert "is a published standard" in keep("golden")


@pytest.fixture
def long_finding(dlc):
    chat = [user("مرحبا، أريد استرداد المبلغ."), says("One moment.")] * 15
    observe(dlc, {f"s-{at}": [*chat, call("refund", result='{"price": 19.90}'), *chat] for at in range(55)})
    return dlc("triage", "list", "standard", "--json").json["findings"][0]["id"]


def test_paging_through_a_finding_on_a_phone(dlc, long_finding, page):
    page.goto(f"/findings/{long_finding}?session=s-4")
    page.keyboard.press("]")
    page.wait_for_url("**session=s-3")
    assert page.get_by_text("Session 52 of 55").is_visible()
    assert "19.90" in page.inner_text("#step-30")
    assert page.locator("#step-10").is_hidden()
    assert page.locator("#step-0 .words").evaluate("one => getComputedStyle(one).direction") == "rtl"
    page.set_viewport_size({"width": 390, "height": 700})
    page.locator("#step-30").scroll_into_view_if_needed()
    assert 0 < page.get_by_text("Go to the decision").bounding_box()["y"] < 700
    page.get_by_role("link", name="u-3").click()
    page.get_by_role("link", name="s-3").click()
    page.get_by_text("As a golden example").click()
    page.get_by_text("Add the golden example").click()
    assert "needs approval again" in page.get_by_role("status").inner_text()
    page.get_by_text("Back to the session").click()
    page.get_by_text("Scorer is wrong").first.click()
    page.get_by_label("Why was the agent right?").fill("It was asked for.")
    page.get_by_text("Dismiss this session").click()
    page.wait_for_url("**done=**")
    assert [one["session"] for one in dlc("triage", "show", long_finding, "--json").json["reviews"]] == ["s-3"]
    assert page.problems == []
