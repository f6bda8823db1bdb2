"""What a source reads again and what it does not, also when AWS misbehaves."""

import gzip
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from agent_dlc.adapters.sources import Mark, ReadFailure, Window, open_source
from agent_dlc.config.observe import SourceSettings
from agent_dlc.traces import Record
from agent_dlc.traces.records import unblocked
from tests.fixtures.aws import RUNTIME_GROUP


class Nights:
    """Reads a source and commits its marks, as Observe does."""

    def __init__(self, uri, **settings):
        self.settings, self.cursor, self.failures = SourceSettings(uri=uri, **settings), {}, []

    def __call__(self, since=None, until=None, watch=False):
        window = Window(watch=True) if watch else Window.of(since, until)
        items = list(unblocked(open_source(self.settings, Path()).read(window, dict(self.cursor))))
        marks = self.cursor | {item.key: item.value for item in items if isinstance(item, Mark)}
        self.cursor = {key: value for key, value in marks.items() if value is not None}
        self.failures = [str(item) for item in items if isinstance(item, ReadFailure)]
        return sorted(item.value["n"] for item in items if isinstance(item, Record))


def test_a_file_is_read_again_when_it_grows_or_a_limit_changes(tmp_path, monkeypatch):
    night, file = Nights(str(tmp_path)), tmp_path / "a.jsonl"
    file.write_text('{"n": 1}\n')
    assert (night(since="1d"), night(), night()) == ([1], [1], [])
    file.write_text('{"n": 1}\n{"n": 2}\n')
    assert night() == [1, 2]
    monkeypatch.setenv("DLC_LIMIT_NESTING", "300")
    assert night() == [1, 2]
    file.unlink()
    assert (night(), night.cursor) == ([], {})


def test_only_the_objects_that_failed_are_read_again(aws, strict_aws):
    for number, key in enumerate(["denied", "dropped", "whole"]):
        aws.put_object("traces", key, [{"n": number}])
    packed = gzip.compress(b'{"n": 3}\n') + gzip.compress(b'{"n": 4}\n')
    aws.put_object("traces", "cut", packed[:-15])
    faults = {
        "/traces/denied": (403, b"<Error><Code>AccessDenied</Code><Message>No</Message></Error>"),
        "/traces/dropped": (200, b'{"n"', 9),
    }
    strict_aws.answer = lambda request: faults.get(request.path)
    night = Nights("s3://traces")
    assert night() == [2, 3]
    assert [failure.split(":")[1] for failure in night.failures] == [
        "//traces/cut",
        "//traces/denied",
        "//traces/dropped",
    ]
    faults.clear()
    aws.put_object("traces", "cut", packed)
    assert (night(), night(), night.failures) == ([0, 1, 3, 4], [], [])


@pytest.mark.parametrize("folder", ["logs%Y/%m/%d/23", "year=%Y/month=%m/day=%d/hour=23", "dt=%Y-%m-%d"])
def test_a_window_lists_only_its_partitions(aws, strict_aws, folder):
    s3 = aws.client("s3")
    aws.put_object("traces", "z-undated", [{"n": 99}])
    for number in range(45):
        day = datetime(2025, 1, 10, tzinfo=UTC) + timedelta(days=number)
        s3.put_object(Bucket="traces", Key=f"{day:{folder}}/a", Body=json.dumps({"n": number}))
    night = Nights("s3://traces")
    assert (night("2025-02-02T12:00", "2025-02-03T12:00"), night.cursor) == ([22, 23, 24, 25, 99], {})
    assert sum("list-type" in request.path for request in strict_aws.requests) <= 5


def test_the_cursor_forgets_old_partitions_but_not_a_late_object(aws):
    aws.put_object("traces", "2020/01/01/00/a", [{"n": 1}])
    night = Nights("s3://traces")
    assert night() == [1]
    aws.put_object("traces", "2019/01/01/00/a", [{"n": 2}])
    assert night() == [2]
    night.cursor["/"] = (datetime.now(UTC) + timedelta(days=2)).isoformat()
    assert (night(), list(night.cursor)) == ([], ["/"])


def test_cloudwatch_reads_an_overlap_and_a_window_claims_no_gap(aws):
    night = Nights(aws.put_logs("app", [{"n": 1}], hours_ago=48), overlap_minutes=60)
    assert (night(since="1d"), night.cursor) == ([], {})
    assert (night(until="3d"), night(since="1d"), night(), night()) == ([], [], [1], [])
    aws.put_logs("app", [{"n": 2}], hours_ago=0.5)
    assert (night(), night(since="3d")) == ([2], [1, 2])


def test_empty_pages_throttling_and_more_than_10000_events(strict_aws, monkeypatch):
    monkeypatch.setattr("botocore.endpoint.time.sleep", lambda seconds: None)
    events = [{"logStreamName": "s", "eventId": str(n), "message": f'{{"n": {n}}}'} for n in range(10_005)]
    pages = {None: {"events": [], "nextToken": "a"}, "a": {"events": events[:10_000], "nextToken": "b"}}
    pages |= {"b": {"events": [], "nextToken": "c"}, "c": {"events": events[10_000:]}}
    throttled = (400, {"__type": "ThrottlingException", "message": "Rate exceeded"})
    faults = [throttled] * 6

    def answer(request):
        token = json.loads(request.body).get("nextToken")
        return faults.pop() if token == "c" and faults else (200, pages[token])

    strict_aws.answer = answer
    night = Nights("cloudwatch://app")
    assert (len(night()), night.cursor) == (10_000, {})
    assert night.failures == ["cloudwatch://app: AWS answered ThrottlingException: Rate exceeded"]
    faults += [throttled, (503, {}), throttled, (500, {})]
    assert (night(), night.failures, list(night.cursor)) == (list(range(10_005)), [], ["app"])


@pytest.mark.parametrize(
    ("uri", "reason"), [("cloudwatch://absent", "no such log group in us-east-1"), ("s3://absent/x", "no such bucket")]
)
def test_a_missing_place_is_a_failure(aws, uri, reason):
    night = Nights(uri)
    assert (night(), night.failures, night.cursor) == ([], [f"{uri}: {reason}"], {})


def test_an_agent_is_known_in_the_shared_group_by_an_earlier_night_or_by_service(aws):
    def of(service, number):
        return {"n": number, "resource": {"attributes": {"service.name": service}}}

    night = Nights(aws.put_logs(RUNTIME_GROUP, [of("renamed", 1)], hours_ago=24))
    assert (night(), night.failures) == ([1], [])
    aws.put_logs("aws/spans", [of("renamed", 2), of("other", 3)])
    assert night() == [2]
    assert Nights("cloudwatch://aws/spans", service="other")() == [3]


def test_a_role_is_assumed_in_its_region(aws, strict_aws):
    night = Nights(
        "cloudwatch://app", role="arn:aws:iam::111122223333:role/reader", region="eu-west-1", external_id="e1"
    )
    night()
    assumed, asked = strict_aws.requests
    assert all(word in assumed.body for word in (b"AssumeRole", b"111122223333", b"ExternalId=e1"))
    assert all(word in asked.headers["Authorization"] for word in ("Credential=ASIA", "/eu-west-1/logs/"))


def test_an_archived_object_is_named_once_and_read_when_restored(aws, strict_aws):
    aws.put_object("traces", "2020/01/01/a", [{"n": 1}])
    archived = (403, b"<Error><Code>InvalidObjectState</Code><Message>No</Message></Error>")
    strict_aws.answer = lambda request: archived if request.path.endswith("/01/a") and "?" not in request.path else None
    night = Nights("s3://traces")
    night()
    assert "s3://traces/2020/01/01/a: the object is archived" in night.failures[0]
    for watch in (False, True):
        night.cursor["/"] = (datetime.now(UTC) + timedelta(days=2)).isoformat()
        night(watch=watch)
        assert night.failures == []
    strict_aws.answer = lambda request: None
    night.cursor["/"] = (datetime.now(UTC) + timedelta(days=2)).isoformat()
    assert night() == [1]
    assert night() == []
