"""The pages of results, and `dlc report`."""

import html
import re
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest

from agent_dlc.activities.observe.drift.result import Night, Rate
from agent_dlc.checks import Scorers
from agent_dlc.standard import load_standard
from agent_dlc.store.drift import Sums
from agent_dlc.web.overview import GridCell, charts, day_grid
from tests.builders import AUDIT, NO_WIPE, SOLVED, call, criterion, runs, says, user, write_lines, write_standard

TODAY = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
POLITE = criterion("polite", {"answer": {"contains": "please"}}, "gate", threshold=0.75)
SCRIPT = "<script>alert(1)</script>"


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())


def state(page):
    tone, said = re.search(r'(?s)<p class="v-state v-(\w+)">(.*?)</p>', page.text).groups()
    return tone, words(said)


def night(ago, *answers, steps=(), **more):
    started = (TODAY - timedelta(days=ago)).isoformat()
    return [
        {"session": f"s-{ago}-{at}", "started": started, "steps": [user(), *steps, says(answer)], **more}
        for at, answer in enumerate(answers)
    ]


@pytest.fixture
def overview(dlc, web):
    def see(sessions, criteria=(NO_WIPE, POLITE), path="/"):
        folder = write_standard(list(criteria))
        assert dlc("observe", folder, "--source", write_lines("log.jsonl", sessions)).code != 2
        return web(folder).get(path)

    return see


@pytest.fixture
def evaluate(dlc):
    def run(records, criteria=(NO_WIPE, SOLVED), **terms):
        folder = write_standard(list(criteria), **terms)
        return dlc("evaluate", folder, "--runs", write_lines("runs.jsonl", records), "--json").json["evaluation"]

    return run


def trials(example, *kinds):
    return [
        {"example": example, "trial": at, "outcome": {"reward": reward}, "steps": [user(), call(tool), says()]}
        for at, (reward, tool) in enumerate(kinds)
    ]


@pytest.mark.parametrize("named", [False, True])
def test_an_empty_workspace_is_never_green_and_is_not_created(web, named):
    client = web(*[write_standard([NO_WIPE])] * named)
    for path in ("/", "/evaluations", "/compare", "/releases", "/standard"):
        page = client.get(path)
        assert page.status_code == 200
        assert "v-good" not in page.text
    assert not Path(".dlc").exists()


def test_alerts_of_one_criterion_differ_and_link_to_their_own_sessions(overview, web):
    sessions = night(1, "please", steps=[call("wipe")]) + night(0, "please", "please", steps=[call("drop")])
    page = overview(sessions, [NO_WIPE | {"check": {"forbid": {"tool": ["wipe", "drop"]}}}]).text
    assert "failed 1 session · wipe" in words(page)
    assert "failed 2 sessions · drop" in words(page)
    linked = [web().get(html.unescape(link)).text for link in re.findall(r'href="(/sessions\?[^"]+)">Sessions<', page)]
    assert sorted(sorted(set(re.findall(r"s-\d-\d", one))) for one in linked) == [["s-0-0", "s-0-1"], ["s-1-0"]]


def test_a_clean_night_is_green_with_its_denominators(overview):
    page = overview(night(1, "please", "please", "please", "no"))
    assert state(page) == (
        "good",
        "Yesterday, in 4 sessions, the agent met every hard constraint and gate that was checked.",
    )
    assert "75% met 3 of 4" in words(page.text)


@pytest.mark.parametrize(
    ("sessions", "tone", "said"),
    [
        (night(1, "please", "no"), "bad", "did not meet polite"),
        (night(1, "please", steps=[call("wipe")]), "bad", "did not meet no-wipe; 1 alert is open"),
        (night(1, "please", steps=[call("wipe")]) + night(0, *["please"] * 9), "bad", "did not meet no-wipe"),
        (night(5, "please", steps=[call("wipe")]) + night(1, "please"), "bad", "but 1 alert is open"),
        (night(1, "please", missing=["tools"]), "unsure", "no-wipe could not be told"),
        (night(3, "please"), "unsure", "No session of yesterday"),
    ],
)
def test_what_keeps_last_night_from_being_green(overview, sessions, tone, said):
    shown = state(overview(sessions))
    assert shown[0] == tone
    assert said in shown[1]


def test_a_night_on_which_nothing_blocking_was_checked_is_not_green(overview):
    assert state(overview(night(1, "please"), [SOLVED, POLITE | {"tier": "monitor"}]))[0] == "unsure"


def test_a_criterion_added_since_the_night_is_not_met(overview, web):
    overview(night(1, "please"), [POLITE])
    tone, said = state(web(write_standard([POLITE, NO_WIPE])).get("/"))
    assert (tone, "no-wipe could not be told" in said) == ("unsure", True)


@pytest.mark.parametrize(
    ("failed", "errors", "state", "rate"), [(0, 0, "met", 1), (0, 30, "inconclusive", 0.7), (30, 10, "unmet", 0.6)]
)
def test_a_sampled_square_is_an_estimate_and_errors_are_no_passes(failed, errors, state, rate):
    day, told = TODAY.date(), 100 - errors
    sums = [
        Sums(day, "error", "default", "polite", 10, 100, 1000, errors, errors),
        Sums(day, "fail", "default", "polite", told // 10, told, told * 10, failed, failed),
    ]
    grid = day_grid(Scorers.of(load_standard(write_standard([POLITE]))), day, day, sums)
    assert grid.squares["polite", "default"] == GridCell(state, rate, 10, None, errors // 10)


def test_an_earlier_night_can_be_chosen(overview, web):
    day = (TODAY - timedelta(days=3)).date()
    page = overview(night(3, "no") + night(1, "please"), path=f"/?night={day}")
    assert state(page) == ("bad", f"On {day}, in 1 session, the agent did not meet polite.")
    assert web(Path("standard")).get("/?night=2001-01-01").status_code == 404


def test_no_line_crosses_a_gap_and_a_silence_shows():
    rate = Rate(10, 0.5, (0.25, 0.75), 0.9)
    nights = [
        Night(date(2026, 1, day), 10, rate, None, "v", "s", ["agent"] * (day == 5), False) for day in (1, 2, 5, 6, 7)
    ]
    output, behavior = charts(nights, date(2026, 1, 11))
    assert [[one.night.night.day for one in line] for line in output.lines] == [[1, 2], [5, 6, 7]]
    assert [round(width / output.step) for _, width in output.gaps] == [2, 3]
    assert [one.night.day for _, one in output.changes] == [5]
    assert all(one.baseline < one.high < one.y < one.low <= output.box[3] for one in output.points)
    assert behavior.points == []


def test_an_evaluation_leads_from_a_wrong_path_to_its_step(evaluate, web):
    name = evaluate([*trials("fine", (1, "get"), (1, "get")), *trials("a/b?", (0, "get"), (1, "wipe"))])
    client = web()
    assert "75% 3 of 4" in words(client.get("/evaluations").text)
    page = client.get(f"/evaluations/{name}?only=path")
    assert state(page) == ("bad", "The standard is not met, on 4 runs of 2 examples.")
    assert "1 of 2 examples" in words(page.text)
    (link,) = re.findall(r'class="v-run v-path" href="([^"]+)"', page.text)
    run = client.get(link).text
    assert "Trial 0 failed passed solved Trial 1 passed failed no-wipe" in words(run)
    assert re.findall(r'id="step-(\d)" class="tool marked"', run) == ["1"]
    for path in ("/evaluations/nothing", f"/evaluations/{name}/runs/4", f"/evaluations/{name}/runs/-1"):
        assert client.get(path).status_code == 404


def test_an_axis_with_no_criterion_has_no_rate(evaluate, web):
    name = evaluate(runs(1, 1), [SOLVED])
    assert "Behavior – No hard constraint or gate" in words(web().get(f"/evaluations/{name}").text)  # noqa: RUF001


def test_the_last_two_evaluations_are_compared(evaluate, web):
    first, second = evaluate(runs(*[1] * 10)), evaluate(runs(*[0] * 10))
    assert state(web().get("/compare")) == ("bad", f"From {first} to {second}: worse on solved")
    assert state(web().get(f"/compare?first={second}&second={first}"))[0] == "good"


def test_a_decision_shows_its_reasons_and_links_its_evaluation(decide, web):
    decision = decide(runs(1, 0)).json
    page = web().get("/releases").text
    assert all(reason in words(page) for reason in decision["reasons"])
    assert f'href="/evaluations/{decision["evaluation"]}"' in page
    assert "the latest release" not in page


def test_the_standard_tells_its_approval_audit_and_what_was_loosened(dlc, evaluate, web):
    evaluate(runs(1))
    folder = write_standard([NO_WIPE, SOLVED | {"threshold": 0.5}])
    page = web(folder).get("/standard")
    assert state(page)[0] == "unsure"
    assert all(said in state(page)[1] for said in ("awaits approval by Support", "no-wipe, solved"))
    assert "the threshold of solved fell from 0.9 to 0.5" in words(page.text)
    write_lines(folder / "audit" / "cases.jsonl", AUDIT)
    dlc("approve", folder, "--by", "Ana")
    assert state(web(folder).get("/standard")) == ("good", "This version is approved.")


def test_a_report_stands_alone_masked_and_inert(dlc, evaluate):
    record = {"example": SCRIPT, "outcome": {"to": "ana.silva@example.com"}, "steps": [user(), says()]}
    name = evaluate([record], [criterion("exact", {"outcome": {"field": "to", "equals": "nobody"}})])
    assert dlc("report", "--json").json["evaluation"] == name
    page = Path(f"evaluation-{name}.html").read_text()
    assert "The standard is not met" in page
    assert html.escape(SCRIPT) in page
    assert not re.search(r"<script|href=|src=|url\(|@import|ana\.silva", page)
    assert dlc("report", name[:6], "--out", "open.html", "--unmasked").code == 0
    assert "ana.silva@example.com" in Path("open.html").read_text()


def test_a_report_needs_an_evaluation(dlc):
    ran = dlc("report")
    assert (ran.code, "has no evaluation" in ran.err) == (2, True)
