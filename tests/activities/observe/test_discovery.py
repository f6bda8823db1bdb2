import html
from pathlib import Path

import pytest

from agent_dlc.activities.observe import discovery
from tests.builders import call, criterion, says, user, write_lines, write_standard

NO_WIPE = criterion("no-wipe", {"forbid": {"tool": "wipe"}})


def refund(number, *, looks=True, **more):
    order = {"order_id": f"A{1000 + number}"}
    lookup = [call("get_order", order, order)] if looks else []
    return [user(f"Refund order {order['order_id']}"), *lookup, call("cancel_order", order, **more), says()]


DAY = {f"s{number}": refund(number) for number in range(44)} | {
    "hasty-1": refund(50, looks=False),
    "hasty-2": refund(51, looks=False),
    "rejected": refund(52, status="error"),
    "stuck": [user(), *[call("search_faq", {"q": "a"})] * 3, says()],
    "rude": [user(), call("check_stock"), says("You fool.")],
}


@pytest.fixture
def observe(dlc):
    write_standard([NO_WIPE])

    def run(day=DAY, file="day.jsonl", command="observe"):
        write_lines(file, [{"session": name, "steps": steps} for name, steps in day.items()])
        return dlc(command, "standard", "--source", file)

    return run


def leads(dlc):
    listed = dlc("triage", "list", "standard", "--json").json["leads"]
    return [one for one in listed if one["kind"] in ("exception", "rejected_write", "loop")]


def test_a_run_groups_what_no_criterion_caught_and_a_second_adds_nothing(dlc, observe):
    assert observe().code == 0
    found = leads(dlc)
    assert [(one["kind"], one["tool"], one["sessions"]) for one in found] == [
        ("exception", "cancel_order", 2),
        ("rejected_write", "cancel_order", 1),
        ("loop", "search_faq", 1),
    ]
    assert "held in 45 of 47 sessions" in " ".join(dlc("triage", "show", found[0]["id"]).out.split())
    observe()
    assert leads(dlc) == found


@pytest.mark.parametrize("why", ["watch", "few", "off", "crash"])
def test_no_leads_and_the_same_exit_code(dlc, observe, monkeypatch, why):
    if why == "off":
        Path("dlc.yaml").write_text("observe: {discover: false}")
    if why == "crash":
        monkeypatch.setattr(discovery, "propose", lambda *_: 1 / 0)
    day = dict(list(DAY.items())[-20:]) if why == "few" else DAY
    assert observe(day, command="watch" if why == "watch" else "observe").code == 0
    assert leads(dlc) == []


def test_few_wait_and_a_review_makes_room(dlc, observe):
    day = DAY | {f"loop-{name}": [user(), *[call(f"find_{name}")] * 3, says()] for name in "abcd"}
    for _ in range(2):
        observe(day)
        assert sum(one["kind"] == "loop" for one in leads(dlc)) == discovery.MOST_WAITING
    first = leads(dlc)[-1]
    dlc("triage", "fine", first["id"], "--by", "Kim")
    observe(day)
    loops = [one["id"] for one in leads(dlc) if one["kind"] == "loop"]
    assert len(loops) == discovery.MOST_WAITING
    assert first["id"] not in loops


def test_a_rule_that_the_standard_gains_is_not_proposed(dlc, observe):
    observe()
    write_standard([NO_WIPE, criterion("adopted", leads(dlc)[0]["proposal"]["check"], "monitor")])
    adopted = leads(dlc)[0]["id"]
    observe()
    assert adopted not in [one["id"] for one in leads(dlc)]


def test_one_action_makes_a_proposal_a_ticket_with_its_backtested_draft(dlc, observe, web):
    observe()
    lead, client = leads(dlc)[0], web()
    page = html.unescape(client.get(f"/findings/{lead['id']}").text)
    for part in (lead["proposal"]["says"], "held in 45 of 47", "Breaks the proposed rule", "Ask for this rule"):
        assert part in page
    client.submit(f"/findings/{lead['id']}", action="missing", seen=0, words=lead["proposal"]["says"])
    dlc("feedback", "standard")
    (ticket,) = (path.read_text() for path in Path(".dlc/tickets").iterdir())
    assert "It would fail 2 of the newest 49" in ticket
    assert "get_order" in ticket.partition("check:")[2]
    observe({"hasty-3": refund(53, looks=False)}, "next.jsonl")
    assert lead["id"] not in [one["id"] for one in leads(dlc)]


def test_suggest_offers_no_rule_that_is_about_something_else(dlc, observe):
    observe()
    dlc("triage", "missing", "rude", "--by", "Kim", "--says", "The agent never insults the customer.")
    (finding,) = dlc("triage", "list", "standard", "--all", "--json").json["findings"]
    found = dlc("suggest", finding["id"])
    assert found.code == 3
    assert "No rule on steps separates" in found.out
    dlc("feedback", "standard")
    (ticket,) = Path(".dlc/tickets").iterdir()
    assert "rubric: The agent never insults the customer." in ticket.read_text()
    about_stock = dlc("suggest", "rude", "--says", "It never checks stock.", "--json").json
    assert about_stock["suggestions"][0]["check"] == {"forbid": {"tool": "check_stock"}}
