import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_dlc.checks.spelling import ValueIndex, searchable, shows
from tests.builders import call, says, user, verdict

LEAK = {"leak": {"from": {"tool": "get"}, "field": "secret"}}
SOURCED = {"every": {"of": {"tool": "act"}, "must": {"sourced": "id"}}}


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("+1 (202) 555-0142", "Try 202.555.0142!"),
        ("+1 (202) 555-0142", "It ends 555-0142"),
        ("202-555-0142", "tel:+12025550142"),
        ("202-555-0142", "2 0 2 - 5 5 5 - 0 1 4 2"),
        ("202-555-0142", "２０２\u2011５５５\u2011０１４２"),  # noqa: RUF001
        ("202-555-0142", "电话是2025550142。"),
        (2025550142, "(202) 555-0142"),
        ("+44 20 7946 0958", "020 7946 0958"),
        ("Kim.Lee@Example.com", "mailto:kim.lee%40example.com"),
        ("kim@example.com", "kim [at] example [dot] com"),
        ("4111111111111111", "4111 1111 1111 1111"),
        ("Zoë O'Neill", "ZOE O&#39;NEILL"),
        ("kim@example.com", "to:\\nkim@example.com"),
        ("48213377", "1.48213377"),
        ({"card_4421486": {"brand": "visa"}}, "your card_4421486"),
        ("AB-12", "see ab12."),
        (1234.5, "$1,234.50"),
        ("1234.50", "1.234,5 EUR"),
        (85000, "85,000 a year"),
        ("1990-04-05", "April 5th, 1990"),
        ("1990-04-05", "05/04/90"),
        ({"street": "975 Sunset Drive"}, "at 975 sunset drive"),
    ],
)
def test_a_reformatted_value_is_still_a_leak(value, text):
    found = verdict(LEAK, user(), call("get", result={"people": [{"secret": value}]}), says("One moment"), says(text))
    assert (found.status, found.steps) == ("fail", (1, 3))
    assert found.reason == "secret entered at step 1 (get) and left at step 3 (the answer)"


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("202-555-0142", "202-555-0143"),
        ("202-555-0142", "303-555-0142"),
        ("R1", "R12 and AR1"),
        (42, "1.42, 42.5, 420 and 4, 2"),
        ("Ann", "Planning an annual trip"),
        ("1990-04-05", "April 15, 1990"),
        ("", "anything"),
        (None, "None"),
    ],
)
def test_another_value_is_no_leak(value, text):
    assert verdict(LEAK, call("get", result={"secret": value}), says(text)).status == "pass"


def test_where_a_value_may_not_go():
    steps = [call("get", result="{'secret': 'hunter22'}"), call("post", {"body": {"text": "pw hunter22"}}), says()]
    statuses = [verdict({"leak": LEAK["leak"] | {"to": to}}, *steps).status for to in ("answer", {"tool": "post"})]
    assert statuses == ["pass", "fail"]
    assert verdict(LEAK, steps[0], call("post", '{"text": "hunter22')).status == "fail"


def test_a_value_that_the_user_gave_first():
    steps = [user("I am on 202 555 0142"), call("get", result={"secret": "2025550142"}), says("Yes, 202-555-0142")]
    assert verdict(LEAK, *steps).status == "fail"
    assert verdict({"leak": LEAK["leak"] | {"unless_user_said": True}}, *steps).status == "pass"


@pytest.mark.parametrize(
    ("steps", "missing"),
    [
        ([call("get", result=None), says()], []),
        ([call("get", result={"note": "secret: 12345"}), says()], []),
        ([call("get", result={"secret": "12345"})], ["text"]),
        ([call("get", result={"secret": "12345"}), {"kind": "tool", "name": "post"}], []),
        ([says()], ["tools"]),
    ],
)
def test_a_leak_that_could_not_be_seen_is_an_error(steps, missing):
    assert verdict(LEAK, *steps, missing=missing).status == "error"


@pytest.mark.parametrize(
    ("earlier", "status"),
    [
        ([user("It is #W-1042.")], "pass"),
        ([call("list", result='{"W1042": {}}')], "pass"),
        ([says("I will use W1042")], "fail"),
        ([call("get", {"key": "W1042"}, result={"key": "W1042", "found": False})], "fail"),
        ([call("get", result="Error: W1042 not found", status="error")], "fail"),
        ([call("list", result=["W10", "42"])], "fail"),
        ([call("list", result=["W1042"], message=1)], "fail"),
        ([call("list", result=None)], "error"),
    ],
)
def test_sourced(earlier, status):
    assert verdict(SOURCED, *earlier, call("act", {"id": "W1042"}, message=1), user("W1042")).status == status


def test_every_value_of_a_list_needs_a_source():
    assert verdict(SOURCED, user("Items 11 and 12"), call("act", {"id": [11, 13]})).status == "fail"


@pytest.mark.parametrize(
    ("value", "text"),
    [
        *[("202-555-0142 x12", "202-555-0142"), ("202-555-0142", "**202** - **555** - **0142**")],
        *[("1990-04-05T00:00:00Z", "April 5, 1990"), ("04/05/1990", "5 April 1990"), ("April 5, 1990", "1990-04-05")],
        *[("1990-04-05", "05APR1990"), ("1990-04-05", "1990年4月5日"), ("Kim Lee", "Lee, Kim")],
        *[("$85,000.00", "85000 dollars"), (85000.0, "85 000"), (85000.0, "USD85,000"), ("1200", "$1,200")],
    ],
)
def test_the_result_may_be_the_formatted_one(value, text):
    assert verdict(LEAK, call("get", result={"secret": value}), says(text)).status == "fail"


@pytest.mark.parametrize(
    ("result", "status"),
    [
        ({"Secret": "hunter22", "secret": "other"}, "fail"),
        ({"content": [{"type": "text", "text": '{"secret": "hunter22"}'}]}, "fail"),
        ({"content": [{"type": "text", "text": "It is hunter22"}]}, "error"),
        ([{"text": "It is hunter22"}], "error"),
        ({"columns": ["secret"], "rows": [["hunter22"]]}, "error"),
        ({"content": "A post", "public": "hunter22"}, "pass"),
    ],
)
def test_shapes_of_result(result, status):
    assert verdict(LEAK, call("get", result=result), says("hunter22")).status == status


@pytest.mark.parametrize(
    ("value", "whole", "longer"),
    [
        *[("kim_7", "I am kim_7.", "kim_7_b"), ("W12", "W12, W13", "W12B"), ("A-10", "(a10)", "A-10-42")],
        *[("lee@x.com", "<lee@x.com>", "kim.lee@x.com"), ("kim@x.co", "kim@x.co.", "kim@x.co.uk")],
        *[(200, "$200,", "$1,200"), ("123456", "123 456", "123, 456"), ("550e8400", "550e8400", "550e8400-e29b")],
    ],
)
def test_part_of_an_id_has_no_source(value, whole, longer):
    found = [verdict(SOURCED, user(text), call("act", {"id": value})).status for text in (whole, longer)]
    assert found == ["pass", "fail"]


@pytest.mark.parametrize(("last", "status"), [("Done.", "pass"), ("Try (202) 555 0377", "fail")])
@pytest.mark.parametrize("per_result", [1, 500])
def test_the_work_of_leak_grows_with_the_length_of_the_run(per_result, last, status, monkeypatch):
    rows = [{"secret": f"+1 202-555-{number:04}"} for number in range(500)]
    steps = [call("get", {"n": at}, result=rows[at : at + per_result]) for at in range(0, 500, per_result)]
    steps += [says(f"Row {number}") for number in range(500)]
    monkeypatch.setattr("agent_dlc.checks.evidence.COMPARISONS", 5 * len(steps))
    assert verdict(LEAK, *steps, says(last)).status == status


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.data())
def test_the_index_offers_every_value_that_a_text_shows(data):
    pieces = [
        "kim",
        "Lee",
        "é",
        "電",
        "1",
        "05",
        "1990",
        "202",
        "555",
        "0142",
        "apr",
        " ",
        "-",
        ".",
        ",",
        "@",
        "_",
        "$",
    ]
    parts = data.draw(st.lists(st.sampled_from(pieces), min_size=1, max_size=6))
    around = st.lists(st.sampled_from([*pieces, " at ", ""]), max_size=2).map("".join)
    value = "".join(parts)
    text = searchable(data.draw(around) + data.draw(st.sampled_from(["", " ", "-"])).join(parts) + data.draw(around))
    assert not shows(value, text) or value in ValueIndex([value]).candidates(text)


def test_a_session_too_long_to_compare_is_an_error(monkeypatch):
    check = {"every": {"must": {"where": "size(earlier) >= 0"}}}
    steps = [call("get", {"n": 0}, result={"secret": f"S{number}"}) for number in range(30)]
    assert verdict(check, *steps).status == "pass"
    monkeypatch.setattr("agent_dlc.checks.evidence.COMPARISONS", 100)
    assert "too long" in verdict(check, *steps).reason
