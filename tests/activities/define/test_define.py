"""What `define` warns of."""

import pytest

from tests.builders import criterion, write_standard

PATH = criterion("path", {"trajectory": "exact"}, "gate", threshold=0.9)


def unread(dlc, expect, criteria=(PATH,)):
    folder = write_standard(list(criteria), golden=[{"id": "one", "input": "Hi", "expect": expect}])
    return [one for one in dlc("define", folder, "--json").json["warnings"] if one.startswith("no check reads")]


def test_a_misspelt_key_of_expect_is_named_with_the_one_meant(dlc):
    warning = "no check reads `expect.trajectroy` (in one); did you mean 'trajectory'?"
    assert unread(dlc, {"trajectroy": ["search"]}) == [warning]


def test_a_key_that_no_check_reads_is_named(dlc):
    assert unread(dlc, {"trajectory": ["search"], "refusal": True}) == ["no check reads `expect.refusal` (in one)"]


@pytest.mark.parametrize(
    ("check", "expect"),
    [
        (PATH["check"], {"trajectory": ["search"]}),
        ({"holds": "answer.contains(example.expect.word)"}, {"word": "Hi"}),
        ({"judge": {"rubric": "It agrees.", "reference": "reply"}}, {"reply": "Hi"}),
    ],
)
def test_a_key_that_is_read_gives_no_warning(dlc, check, expect):
    assert unread(dlc, expect, [criterion("reads", check, "monitor")]) == []
