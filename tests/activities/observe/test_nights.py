"""Observe from night to night: cursors, settling, late results, sampling, replay, and the count of records."""

import gzip
import json
import tempfile
import time
from contextlib import chdir
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agent_dlc.activities.observe import assemble, batches
from agent_dlc.adapters.sources import ReadFailure
from agent_dlc.adapters.sources.files import Files
from agent_dlc.checks import registry
from agent_dlc.checks.base import PASS, Check, fail
from agent_dlc.store import Workspace
from agent_dlc.store.sessions import load_observed
from tests.builders import criterion, write_standard
from tests.production import AIRLINE, CANCEL, LOOKUP, alerts, findings, session, stored, turn, write

NO_DATA = [("no_data", None, None)]


@pytest.fixture
def observe(dlc):
    Path("logs").mkdir()

    def run(records=None, *args, standard=AIRLINE, source="logs"):
        if records is not None:
            write(records, f"logs/{len(list(Path('logs').iterdir()))}.jsonl")
        ran = dlc("observe", standard, "--json", *(["--source", source] if source else []), *args)
        counts = ran.json["records"]
        assert counts["read"] == counts["used"] + counts["noise"] + counts["quarantined"]
        return ran

    return run


def ago(seconds):
    """For `turn`, which ends 50 seconds after it starts."""
    return int(time.time()) - 1790000000 - 50 - seconds


def seen(name, standard="airline"):
    return stored(lambda con: load_observed(con, standard, name))


def test_only_new_files_are_read_and_silence_is_an_alert(observe):
    observe([session("a", LOOKUP)])
    assert observe([session("b", LOOKUP)]).json["records"]["read"] == 1
    again = observe()
    assert (again.code, again.json["records"]["read"]) == (0, 0)
    assert alerts(observe(source=write([]))) == NO_DATA
    with Workspace(Path(".dlc")).write() as con:
        con.execute("UPDATE arrivals SET arrived = arrived - ?", [timedelta(hours=21)])
    assert alerts(observe([session("a", LOOKUP)])) == NO_DATA
    assert observe([session("c", LOOKUP)]).code == 0


def test_a_backfill_neither_uses_the_cursor_nor_moves_it(observe):
    records = [session(f"d{day}", started=f"2020-01-0{day}T00:00:00Z") for day in (1, 2)]
    assert observe(records, "--since", "2020-01-02").json["records"]["noise"] == 1
    assert observe().json["sessions"] == 1
    assert observe(None, "--until", "2020-01-02").json["already_scored"] == 1


def test_what_could_not_be_read_is_named_and_read_next_time(observe, dlc):
    write([session("a", LOOKUP)], "logs/a.jsonl")
    other, read = write([session("b", LOOKUP)]), Files.read

    def denied(self, window, cursor):
        return [ReadFailure("logs/a.jsonl", "denied")] if self.name.endswith("logs") else read(self, window, cursor)

    with patch.object(Files, "read", denied):
        assert observe().code == 3
        ran = observe(None, "--source", other)
    assert (ran.code, ran.json["sessions"], "logs/a.jsonl: denied" in ran.err) == (3, 1, True)
    ran = observe(None, "--source", other)
    assert (ran.code, ran.json["sessions"]) == (0, 1)


def test_damage_is_named_and_a_fixed_file_lifts_it(observe, dlc):
    whole = gzip.compress("".join(json.dumps(session(f"s{n}", LOOKUP)) + "\n" for n in range(40)).encode())
    Path("logs/cut.jsonl.gz").write_bytes(whole[:-30])
    first = observe([session("a", LOOKUP), '{"steps": [oops]}', '{"a":' * 300 + "1" + "}" * 300, session("b", LOOKUP)])
    for named in ("cut.jsonl.gz", "1.jsonl:2", "1.jsonl:3"):
        assert named in first.err
    Path("logs/cut.jsonl.gz").write_bytes(whole)
    assert first.json["sessions"] + observe().json["sessions"] == 42
    assert len(dlc("quarantine", "list", AIRLINE, "--json").json["quarantine"]) == 2


def test_an_unsettled_session_counts_only_a_forbidden_step(observe):
    rules = [
        criterion("no-wipe", {"forbid": {"tool": "wipe"}}),
        criterion("looks-up", {"require": {"tool": LOOKUP}}),
        criterion("in-order", {"before": {"first": {"tool": LOOKUP}, "then": {"tool": CANCEL}}}),
        criterion("polite", {"answer": {"contains": "thanks"}}, "monitor"),
    ]
    standard = write_standard(rules)
    calm = observe(turn("s", "t2", CANCEL, at=ago(70)), standard=standard)
    assert (calm.code, calm.json["sessions"], calm.json["unsettled"]) == (0, 0, 1)
    wipe, root = turn("s", "t3", "wipe", at=ago(10))
    assert alerts(observe([wipe], standard=standard)) == [("hard", "no-wipe", "default")]
    assert observe([root], standard=standard).code == 0
    assert [one.status for one in seen("s", "test").verdicts.values()] == ["fail", "na", "na", "na"]

    write(turn("s", "t1", LOOKUP, at=ago(200)), "logs/late.jsonl")
    observe(standard=standard)
    with patch.object(assemble, "datetime") as clock:
        clock.now.return_value = seen("s", "test").session.ended + timedelta(minutes=6)
        settled = observe(standard=standard)
    assert (settled.code, settled.json["sessions"], settled.json["unsettled"]) == (0, 1, 0)
    assert [one.status for one in seen("s", "test").verdicts.values()] == ["fail", "pass", "pass", "fail"]


def test_a_window_that_cuts_off_the_first_turn_gives_no_false_failure(aws, observe):
    aws.put_logs("app", turn("s", "t1", LOOKUP) + turn("before", "t0", CANCEL), stream="early", hours_ago=5)
    uri = aws.put_logs("app", turn("s", "t2", CANCEL, at=100), hours_ago=1)
    ran = observe(None, "--since", "2h", source=uri)
    assert (ran.code, ran.json["sessions"], seen("s").verdicts["lookup-first"].status) == (0, 1, "pass")


@pytest.mark.parametrize("order", [1, -1])
def test_a_result_joins_its_session_whichever_comes_first(observe, order):
    solved = criterion("solved", {"outcome": {"field": "ok", "equals": True}}, "monitor", applies=["observe"])
    standard = write_standard([solved])
    for records in [[session("a")], [{"session": "a", "outcome": {"ok": False}, "feedback": "bad"}]][::order]:
        observe(records, standard=standard)
    assert (seen("a", "test").session.feedback, seen("a", "test").verdicts["solved"].status) == ("bad", "fail")
    Path("outcomes.csv").write_text("\ufeffSession;OK\r\na;TRUE\r\n")
    ran = observe(None, "--outcomes", "outcomes.csv", standard=standard, source=None)
    assert (ran.code, ran.json["criteria"]["solved"]["pass"]) == (0, 1)
    assert observe(None, "--since", "2020-01-01", standard=standard).json["sessions"] == 0
    assert observe([session("a", "think")], standard=standard).json["criteria"]["solved"]["pass"] == 1


def test_a_second_conversation_under_one_id_is_counted_once_as_it_grows(observe):
    observe([session("a", LOOKUP), session("a", CANCEL, asks="Cancel R2")])
    assert observe([session("a", CANCEL, "think", asks="Cancel R2")]).code == 0
    assert stored("SELECT revision FROM observed ORDER BY session") == [(1,), (2,)]


def test_rescoring_needs_no_source_and_takes_the_prices(observe):
    observe([session("a", usage={"input_tokens": 10**6, "output_tokens": 0})])
    Path("dlc.yaml").write_text("prices: {default: {input: 3, output: 15}}\n")
    standard = write_standard([criterion("cheap", {"budget": {"cost": 2}})], name="airline")
    assert observe(standard=standard).json["outdated"] == 1
    ran = observe(None, "--rescore", standard=standard, source=None)
    assert (alerts(ran), ran.json["outdated"]) == ([("hard", "cheap", "default")], 0)


class Taste(Check):
    """Stands in for a model judge. It can take the store's lock only if Observe does not hold it."""

    key = "taste"
    deterministic = False

    def score(self, session, example):
        if session.session == "rare0":
            with Workspace(Path(".dlc")).write():
                pass
        return PASS if session.intent == "common" else fail("no taste")


def test_judges_see_a_stable_weighted_sample_and_checks_see_everything(observe, monkeypatch):
    monkeypatch.setitem(registry.CHECK_REGISTRY.built_in, "taste", Taste)
    Path("dlc.yaml").write_text("observe: {floor: 4}\n")
    rules = [criterion("taste", {"taste": {}}, "monitor"), criterion("no-wipe", {"forbid": {"tool": "wipe"}})]
    standard = write_standard(rules, intents={"common": {}, "rare": {}})
    records = [
        session(f"{name}{n}", "wipe", intent=name) for name, size in [("common", 95), ("rare", 5)] for n in range(size)
    ]
    criteria = observe(records, "--sample", "0.1", standard=standard).json["criteria"]
    assert (criteria["no-wipe"]["fail"], criteria["taste"]["fail"]) == (100, 4)
    assert (criteria["taste"]["rate"], 4 <= criteria["taste"]["pass"] < 20) == (pytest.approx(0.95), True)
    assert stored("SELECT DISTINCT reason FROM verdicts WHERE status = 'na'") == [
        ("not in the sample for model judges",)
    ]
    observe(None, "--sample", "0.1", "--workspace", "other", standard=standard, source=write(records[::-1]))
    query = "SELECT session, weight FROM observed ORDER BY 1"
    assert stored(query) == stored(query, "other")


def test_replay_scores_what_a_raised_limit_lets_through(observe, dlc, monkeypatch):
    long = session("long", CANCEL, *["think"] * 4)
    secret = session("secret", *[LOOKUP] * 5, authorization="Bearer sesame")
    with monkeypatch.context() as limits:
        limits.setenv("DLC_LIMIT_SESSION_STEPS", "4")
        write([long], "logs/gone.jsonl")
        ran = observe(
            [secret, {"what": "else"}, session("unrun", ended_by="not_run"), *turn("spans", "t", *[LOOKUP] * 5)]
        )
        assert (ran.json["quarantined"], ran.json["sessions"]) == (5, 0)
        assert dlc("quarantine", "replay", AIRLINE, "--json").json["sessions"] == 0
    assert "sesame" not in str(stored("FROM quarantine"))
    Path("logs/gone.jsonl").unlink()
    ran = dlc("quarantine", "replay", AIRLINE, "--json")
    assert (ran.code, ran.json["sessions"], ran.json["quarantined"]) == (1, 3, 0)
    listed = dlc("quarantine", "list", AIRLINE).out
    assert ("2 in quarantine" in listed, "unrun: the agent was never run" in listed) == (True, True)


def test_what_lay_past_the_limit_on_an_object_is_read_next_time(observe, monkeypatch):
    with monkeypatch.context() as limits:
        limits.setenv("DLC_LIMIT_OBJECT_BYTES", "500")
        Path("logs/big.jsonl.gz").write_bytes(
            gzip.compress(Path(write([session(f"s{n}") for n in range(20)])).read_bytes())
        )
        assert "DLC_LIMIT_OBJECT_BYTES" in observe().err
    observe()
    assert stored("SELECT count(*), (SELECT count(*) FROM quarantine) FROM observed") == [(20, 0)]


def test_turns_join_across_nights_by_the_teams_own_attribute(observe):
    Path("dlc.yaml").write_text("traces: {attributes: {session: chat}}\n")
    for spans in (turn("one", "t1", LOOKUP), turn("two", "t2", CANCEL, at=100)):
        spans[-1]["attributes"]["chat"] = "c"
        assert observe(spans).code == 0
    assert stored("SELECT session, revision FROM observed") == [("c", 2)]


RECORDS = [
    *turn("s", "t1", LOOKUP),
    *turn("s", "t2", CANCEL, at=100),
    *turn("r", "t3", CANCEL, "think"),
    *turn("dlc-test-2", "t4", CANCEL),
    session("whole", CANCEL),
    session("whole", CANCEL, "think"),
    {"session": "s", "outcome": {"reward": 1}},
    {"session": "whole", "feedback": -1},
    session("dlc-test-3"),
    session("unrun", ended_by="not_run"),
    {"what": "else"},
]
STORED = """SELECT session, intent, record, criterion, status, steps
    FROM observed JOIN sessions USING (session, revision)
    JOIN verdicts USING (session, revision) WHERE superseded IS NULL ORDER BY ALL"""


@settings(max_examples=3, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.randoms(use_true_random=True))
def test_any_order_copies_and_split_across_files_and_nights_end_the_same(observe, random):
    if not Path(".dlc").exists():
        assert observe(RECORDS).json["records"] == {"read": 16, "used": 13, "noise": 1, "quarantined": 2}
    expected = stored(STORED)
    mixed = random.sample(RECORDS + random.sample(RECORDS, 5), len(RECORDS) + 5)
    small = (
        patch.object(batches, "FRAGMENTS_A_BATCH", 3),
        patch.multiple(assemble, FRAGMENTS_A_CHUNK=2, CHUNKS_A_BATCH=2, BATCHES_A_LOCK=2),
    )
    with chdir(tempfile.mkdtemp(dir=".")), small[0], small[1]:
        Path("logs").mkdir()
        read = 0
        for night in range(3):
            write(mixed[night::6], f"logs/more{night}.jsonl")
            read += observe(mixed[night + 3 :: 6]).json["records"]["read"]
        assert (read, stored(STORED)) == (len(mixed), expected)
        assert sorted(*findings().values()) == ["r", "whole"]
