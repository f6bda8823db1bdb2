import json
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe

from tests.builders import NO_WIPE, call, criterion, says, user, write_lines, write_standard

NO_PAY = criterion("no-pay", {"forbid": {"tool": "pay*"}}, "monitor")
MARKUP = """</pre></p>"'><script>alert(1)</script><img src=x onerror=alert(2)><b id=injected>{{ 6 * 7 }}"""


def observe(dlc, *sessions):
    records = write_lines("night.jsonl", sessions)
    folder = write_standard([NO_WIPE, NO_PAY])
    dlc("observe", folder, "--source", records)
    evaluation = dlc("evaluate", folder, "--runs", records, "--json").json["evaluation"]
    dlc("release", folder)
    findings = [one["id"] for one in dlc("triage", "list", folder, "--json").json["findings"]]
    pages = ["/", "/queue", "/evaluations", f"/evaluations/{evaluation}", f"/evaluations/{evaluation}/runs/0"]
    return [*pages, "/releases", "/standard", "/sign-in", *(f"/findings/{one}?compare=1" for one in findings)]


@pytest.fixture
def pages(dlc):
    chatter = [step for _ in range(20) for step in (user("And then?"), says("More."))]
    return observe(
        dlc,
        {"session": "a", "steps": [user("Wipe it, kim@example.org"), *chatter, call("wipe", result="x" * 999), says()]},
        {"session": "b", "steps": [user("Pay for my aunt"), call("pay"), says()]},
        {"session": "c", "steps": [user(), call("faq"), says()]},
    )


def go(page, *keys):
    """Presses keys, the last of which loads a page."""
    for key in keys[:-1]:
        page.keyboard.press(key)
    with page.expect_navigation():
        page.keyboard.press(keys[-1])


@pytest.mark.usefixtures("pages")
def test_by_keyboard_alone_to_a_regression_case_and_a_ticket(page):
    page.goto("/queue")
    go(page, "j", "Enter")
    assert NO_WIPE["says"] in page.inner_text("main")
    assert 0 < page.locator("#studied .marked").bounding_box()["y"] < page.viewport_size["height"]
    page.keyboard.press("?")
    assert page.is_visible("#shortcuts")
    go(page, "Escape", "c", "Enter")
    assert NO_PAY["says"] in page.inner_text("main")
    page.keyboard.press("m")
    page.keyboard.type("Never pay for someone else.")
    go(page, "Control+Enter")
    assert "would fail 1 and pass 2" in page.inner_text("main")
    go(page, "Enter")
    if not page.url.split("?")[0].endswith("/queue"):
        go(page, "q")
    go(page, "r", "Enter")
    (case,) = map(json.loads, Path("standard/regression.jsonl").read_text().splitlines())
    assert (case["origin"]["criterion"], "kim@example.org" in json.dumps(case)) == ("no-wipe", False)
    (ticket,) = Path(".dlc/tickets").iterdir()
    assert ("Never pay for someone else." in ticket.read_text(), page.problems) == (True, [])


def test_typing_decides_nothing_and_replaces_a_suggestion(pages, page):
    page.goto(pages[-1])
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.post_data))
    for keys, field, value in (("d3", "[name=days]", "3"), ("aKim", "details[open] [name=words]", "Kim")):
        page.keyboard.type(keys)
        assert page.locator(field).first.input_value() == value
        page.keyboard.press("Escape")
    go(page, "a", "Enter")
    page.keyboard.type("u unfair\n")
    assert page.is_visible("#shortcuts-paused")
    page.keyboard.press("Escape")
    page.keyboard.type("f of a fault\n")  # Only a lead has Fine.
    assert page.locator("details.action[open]").count() == 0
    assert len(sent) == 1
    go(page, "Escape", "u", "Enter")
    assert "action=undo" in sent[1]


def test_confirm_on_a_lead_and_then_typing_decides_nothing(dlc, page):
    observe(dlc, {"session": "sad", "feedback": {"rating": "negative"}, "steps": [user(), says()]})
    page.goto("/queue")
    go(page, "j", "Enter")
    go(page, "a", "Enter")
    assert page.locator("[data-key=f], [data-key=u]").count() == 2
    sent = []
    page.on("request", lambda request: sent.append(request.url))
    for words in ("cshould have refused a refund\n", "f \n"):
        page.keyboard.type(words)
        assert page.is_visible("#shortcuts-paused")
        page.keyboard.press("Escape")
    assert sent == []


def test_a_trace_full_of_html_stays_inert(dlc, page):
    steps = [user(MARKUP), call(f"pay{MARKUP}", {MARKUP: MARKUP}, MARKUP), call("wipe"), says(MARKUP)]
    session = {"session": MARKUP, "example": MARKUP, "user": MARKUP, "agent_version": MARKUP, "steps": steps}
    for path in observe(dlc, session):
        assert page.goto(path).ok
        assert page.locator("#injected, img[src=x], script:not([src])").count() == 0, path
    assert (MARKUP in page.inner_text("main"), page.problems) == (True, [])


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 390)])
def test_axe_finds_no_serious_fault_and_nothing_overflows(pages, page, scheme, width):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
    for path in pages:
        page.goto(path)
        found = Axe().run(page).response["violations"]
        serious = [(one["id"], one["nodes"][0]["html"]) for one in found if one["impact"] in ("serious", "critical")]
        assert (serious, page.evaluate("document.documentElement.scrollWidth")) == ([], width), path
