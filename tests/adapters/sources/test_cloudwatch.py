"""What reading CloudWatch Logs costs, on a server that filters, orders and pages as AWS documents (moto does not)."""

import json
import re
import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.adapters.sources.test_cursors import Nights
from tests.fixtures.aws import RUNTIME_GROUP

URI = f"cloudwatch://{RUNTIME_GROUP}"


def matches(pattern, message):
    assert len(pattern) <= 1024
    assert re.fullmatch(r'|\?"[^"]+"( \?"[^"]+")*', pattern)
    found = any(term in message for term in re.findall(r'"([^"]+)"', pattern))
    return not pattern or found


class Logs:
    def __init__(self):
        self.events, self.bytes, self.requests, self.allowed = [], 0, 0, 10**6

    def put(self, group, number, minutes_ago, service=None, trace=None):
        record = {
            "n": number,
            "traceId": trace,
            "resource": {"attributes": {"service.name": service} if service else {}},
        }
        event = {"logStreamName": "s", "eventId": str(number), "message": json.dumps(record)}
        self.events.append((group, event | {"timestamp": int((time.time() - minutes_ago * 60) * 1000)}))

    def answer(self, request):
        self.requests += 1
        if self.requests > self.allowed:
            return 400, {"__type": "ThrottlingException", "message": "Rate exceeded"}
        query = json.loads(request.body)
        found = [
            event
            for group, event in sorted(self.events, key=lambda pair: pair[1]["timestamp"])
            if group == query["logGroupName"] and event["timestamp"] >= query["startTime"]
            if matches(query.get("filterPattern", ""), event["message"])
        ]
        start = int(query.get("nextToken", 0))
        page = {"events": found[start : start + 50]} | ({"nextToken": str(start + 50)} if found[start + 50 :] else {})
        self.bytes += len(json.dumps(page))
        return 200, page


@pytest.fixture
def logs(strict_aws, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    strict_aws.answer = (logs := Logs()).answer
    return logs


def test_a_quiet_watch_fetches_almost_nothing(logs):
    logs.put("aws/spans", 0, 30, "shop.DEFAULT")
    night = Nights(URI)
    assert night() == [0]
    for number in range(1, 500):
        logs.put("aws/spans", number, 1, "other.DEFAULT")
    logs.bytes = logs.requests = 0
    assert night(watch=True) == []
    assert logs.requests == 2
    assert logs.bytes < 50


def test_observe_finds_what_came_too_late_for_watch(logs):
    night = Nights("cloudwatch://app")
    night.cursor = {"app": (datetime.now(UTC) - timedelta(hours=20)).isoformat()}
    night(watch=True)
    logs.put("app", 1, 600)
    assert night(watch=True) == []
    assert night() == [1]


@pytest.mark.parametrize("service", [None, "shop.DEFAULT"])
def test_each_span_of_the_agent_is_read_once(logs, service):
    for number in range(60):
        logs.put(RUNTIME_GROUP, number, 9, trace=f"{number:032x}")
        logs.put("aws/spans", 100 + number, 9, "shop.DEFAULT" if number % 2 else None, f"{number:032x}")
    logs.put("aws/spans", 999, 9, "other.DEFAULT")
    assert Nights(URI, service=service, requests_per_second=99)() == [*range(60), *range(100, 160)]


def test_a_throttle_costs_only_the_rest(logs):
    for number in range(80):
        logs.put(RUNTIME_GROUP, number, 1000 - number, trace=f"t{number}")
    logs.put("aws/spans", 100, 1000, trace="t0")
    night, logs.allowed = Nights(URI), 1
    assert night() == list(range(50))
    logs.allowed = 99
    assert night() == [*range(49, 80), 100]
    assert sorted(night.cursor) == [RUNTIME_GROUP, "aws/spans"]


def test_the_first_read_is_bounded_and_says_so(logs, caplog):
    logs.put("app", 1, 20 * 1440)
    assert Nights("cloudwatch://app")() == []
    assert "goes back 14 days" in caplog.text
    assert Nights("cloudwatch://app", first_read_days=30)() == [1]


def test_requests_beyond_the_rate_wait(logs, monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    for number in range(151):
        logs.put("app", number, 9)
    Nights("cloudwatch://app", requests_per_second=2)()
    assert len(waits) == logs.requests - 2
