from datetime import timedelta

import pytest

from agent_dlc.runtime.durations import parse_duration


@pytest.mark.parametrize(("text", "hours"), [("30m", 0.5), ("1.5h", 1.5), ("7 d", 168), ("1W", 168), ("0d", 0)])
def test_durations_of_settings_and_of_flags_are_read(text, hours):
    assert parse_duration(text) == timedelta(hours=hours)


@pytest.mark.parametrize("text", ["", "7", "d", "-1d", "6M", "1y", "1 5d", "2026-12-01", "9" * 400 + "w"])
def test_anything_else_is_not_a_duration(text):
    assert parse_duration(text) is None
