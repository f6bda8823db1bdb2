"""Each fault is named, the records around it are scored, and what was not read is read next time."""

import json

import pytest

from agent_dlc.activities.observe import doctor
from tests.fixtures.aws import RUNTIME_GROUP
from tests.production import AIRLINE, CANCEL, LOOKUP, findings, session, stored, turn, write

DENIED = (403, b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>")
PAST = {
    "RECORD_BYTES": (2000, session("past", CANCEL, asks="x" * 3000)),
    "SESSION_STEPS": (5, session("past", *[CANCEL] * 6)),
    "NESTING": (12, session("past", CANCEL, outcome=json.loads('{"a":' * 20 + "1" + "}" * 20))),
    "OBJECT_BYTES": (2000, session("past", CANCEL, asks="x" * 3000)),
}


@pytest.fixture
def observe(dlc):
    return lambda *uris: dlc("observe", AIRLINE, *(f"--source={uri}" for uri in uris), "--json")


def test_a_denied_bucket_and_a_missing_group(aws, strict_aws, observe, dlc):
    aws.put_object("locked", "a.jsonl", [session("a", CANCEL)])
    uris = ["s3://locked", "cloudwatch://later", aws.put_object("open", "b.jsonl", [session("b", LOOKUP)])]
    strict_aws.answer = lambda request: DENIED if request.path.startswith("/locked") else None
    for ran in (dlc("doctor", AIRLINE, *(f"--source={uri}" for uri in uris)), observe(*uris)):
        assert ran.code == 3
        assert all(
            word in ran.out + ran.err for word in ("s3://locked", "AccessDenied", "cloudwatch://later: no such log")
        )
    assert ran.json["sessions"] == 1
    strict_aws.answer = lambda request: None
    aws.put_logs("later", turn("c", "t", LOOKUP))
    seen = dlc("doctor", AIRLINE, *(f"--source={uri}" for uri in uris), "--json").json
    assert (seen["sessions"], {one["status"] for one in seen["checks"]}) == (3, {"ok"})
    ran = observe(*uris)
    assert (ran.code, ran.json["sessions"], ran.json["criteria"]["lookup-first"]["fail"]) == (1, 2, 1)


@pytest.mark.parametrize(
    ("route", "limit"), [("file", "NESTING"), ("s3", "OBJECT_BYTES"), ("s3", "SESSION_STEPS"), ("logs", "RECORD_BYTES")]
)
def test_input_past_a_limit(aws, observe, dlc, monkeypatch, route, limit):
    most, past = PAST[limit]
    records = [session("a", LOOKUP), past, session("b", LOOKUP)]
    uri = {
        "file": lambda: write(records),
        "s3": lambda: aws.put_object("traces", "a.gz", records),
        "logs": lambda: aws.put_logs("app", records),
    }[route]()
    with monkeypatch.context() as limits:
        limits.setenv(f"DLC_LIMIT_{limit}", str(most))
        ran = observe(uri)
    assert (f"DLC_LIMIT_{limit}" in ran.err, ran.json["sessions"]) == (True, 1 if limit == "OBJECT_BYTES" else 2)
    assert observe(uri).code == 1
    assert stored("SELECT count(*), (SELECT count(*) FROM quarantine) FROM observed") == [(3, 0)]


def test_a_secret_in_free_text_stays_out_of_the_quarantine(observe):
    secrets = ["ghp_" + "a1B2" * 9, "password is hunter22", "postgres://app:hunter22@db/shop"]
    unrun = session("unrun", asks=secrets[0], ended_by="not_run")
    ran = observe(write([*({"note": f"use {one}"} for one in secrets), {secrets[0][:28]: 1}, unrun]))
    assert ran.json["quarantined"] == 5
    assert not any(part in str(stored("FROM quarantine")) for part in ("a1B2a1B2", "hunter22"))


def test_a_rotated_file_does_not_lift_the_only_copy(observe):
    observe(write([{"what": "else"}]))
    observe(write([session("a", LOOKUP)]))
    assert stored("SELECT record FROM quarantine") == [('{"what":"else"}',)]


def test_doctor_reaches_the_spans_of_a_busy_agent(aws, dlc, monkeypatch):
    monkeypatch.setattr(doctor, "RECORDS", 10)
    uri = aws.put_logs(RUNTIME_GROUP, [{"timeUnixNano": 1, "body": "working"}] * 20, hours_ago=9)
    ours = {"resource": {"attributes": {"service.name": "shop.DEFAULT"}}}
    aws.put_logs("aws/spans", [span | ours for span in turn("s", "t", LOOKUP)])
    ran = dlc("doctor", AIRLINE, "--source", uri, "--json")
    assert (ran.json["sessions"], ran.json["criteria"]["lookup-first"]["status"]) == (1, "ready")


def test_a_failure_stands_when_its_session_outgrows_the_limit(observe, monkeypatch):
    monkeypatch.setenv("DLC_LIMIT_SESSION_STEPS", "5")
    assert observe(write(turn("s", "t1", CANCEL))).code == 1
    assert observe(write(turn("s", "t2", LOOKUP, at=100), "later.jsonl")).json["quarantined"] == 1
    assert [names for (criterion, *_), names in findings().items() if criterion == "lookup-first"] == [["s"]]


def test_an_alert_of_a_stopped_run_still_names_its_finding(observe, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("agent_dlc.activities.observe.notify.conclude", lambda *_, **__: 1 / 0)
        assert observe(write([session("a", CANCEL)])).code == 3
    (finding,) = observe("night.jsonl").json["findings"]
    assert stored("SELECT key FROM notices") == [(finding["id"],)]
