from pathlib import Path

import pytest

from agent_dlc.privacy import Masker
from agent_dlc.privacy.spotting import digits_of
from tests.builders import criterion, says, user, write_lines, write_standard

MASKER = Masker(b"secret")


@pytest.mark.parametrize("gap", "\xa0\u202f\u2007\u2009\u3000\u2011\u2013\u2212\u2043\u200b\u2060\xad")
@pytest.mark.parametrize("quoted", [str, repr, ascii])
@pytest.mark.parametrize("number", ["415 555 0132", "+44 20 7946 0958", "4111 1111 1111 1111"])
def test_a_number_has_one_stand_in_whatever_its_gaps(gap, quoted, number):
    assert digits_of(MASKER.text(quoted(f"It is {number.replace(' ', gap)}."))) == digits_of(MASKER.text(number))


@pytest.mark.parametrize("name", ["550e8400-1234-4123-8123-446655440000", "a4155550132f", "r-2026-12-01-001", "v1.2.3"])
def test_an_ordinary_id_is_kept(name):
    assert MASKER.text(name, is_id=True) == name


def test_a_masked_report_has_no_address_or_number(dlc):
    run = {
        "steps": [user(), says()],
        "outcome": {"to": "415\xa0555\xa0 0132"},
        "agent_version": "kim@corp.org-415-555-0177",
    }
    runs = [run | {"session": "chat-415-555-0188-1"}, run | {"session": "4155550166", "example": "ana@corp.org"}]
    folder = write_standard([criterion("to", {"outcome": {"field": "to", "equals": "nobody"}})])
    dlc("evaluate", folder, "--runs", write_lines("runs.jsonl", runs))
    dlc("release", folder)
    private = ["0132", "-0177", "-0188", "4155550166", "kim@", "ana@"]
    for flags, shown in ((["--unmasked"], private), ([], [])):
        dlc("report", "--out", "report.html", *flags)
        assert [one for one in private if one in Path("report.html").read_text()] == shown
