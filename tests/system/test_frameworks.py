"""The installed SDKs, run against the scripted model. A failure here often means that an SDK changed its spans."""

import importlib.util
import os

import pytest

from tests.conformance.compare import cell, sessions, unmarked
from tests.conformance.losses import false_passes
from tests.conformance.record import FRAMEWORKS, load, record
from tests.conformance.scenarios import PLAIN


@pytest.fixture(scope="module", params=FRAMEWORKS)
def live(request, tmp_path_factory):
    try:
        installed = importlib.util.find_spec(FRAMEWORKS[request.param][-1])
    except ModuleNotFoundError:
        installed = None
    if not installed:
        (pytest.fail if os.environ.get("DLC_TEST_STRICT") else pytest.skip)("install the `frameworks` group")
    return {name: one for name, one in load(record(request.param, tmp_path_factory.mktemp("live"))).items() if one}


def test_each_session_is_what_happened_or_says_what_is_missing(live):
    for name, recorded in live.items():
        [session] = sessions(recorded["otlp"])
        assert unmarked(session, recorded["oracle"]) == {}, name


def test_nothing_is_missing_in_plain_scenarios(live):
    assert {name: cell(live[name]) for name in PLAIN} == dict.fromkeys(PLAIN, "exact")


def test_a_lost_or_cut_span_turns_no_fail_into_a_pass(live):
    assert [f"{name}: {found}" for name, recorded in live.items() for found in false_passes(recorded)] == []
