"""Figures from load tests and CloudWatch, and latency."""

import json
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from agent_dlc.store import Workspace
from agent_dlc.store.evaluations import sessions_of
from tests.builders import NO_WIPE, criterion, runs, write_lines, write_standard

K6 = {"metrics": {"http_req_duration": {"p(95)": 410.5, "p(99.9)": 900}}}
LOCUST = "Type,Name,Requests/s,95%\r\nPOST,/chat,12.5,400\r\n,Aggregated,40.25,N/A\r\n"


@pytest.fixture
def evaluate(dlc):
    Path("k6.json").write_text(json.dumps(K6))
    Path("stats.csv").write_text(LOCUST)

    def run(figure, **bounds):
        Path("dlc.yaml").write_text(json.dumps({"figures": {"load": figure}}))
        folder = write_standard([criterion("c", {"outcome": {"field": "load", **bounds}})])
        recorded = write_lines("runs.jsonl", runs(1, 1, outcome={"load": 1}))
        return dlc("evaluate", folder, "--runs", recorded, "--json")

    return run


@pytest.mark.parametrize(
    ("figure", "value"),
    [
        ({"file": "k6.json", "field": "metrics.http_req_duration.p(95)", "max_age": "1h"}, 410.5),
        ({"file": "k6.json", "field": ["metrics.http_req_duration", "p(99.9)"]}, 900),
        ({"file": "stats.csv", "field": "Requests/s", "row": {"Name": "Aggregated"}}, 40.25),
    ],
)
def test_a_figure_is_checked_and_kept_with_each_run(evaluate, figure, value):
    assert evaluate(figure, max=value - 0.01).code == 1
    ran = evaluate(figure, equals=value)
    with Workspace(Path(".dlc")).read() as con:
        outcomes = [session.outcome for session in sessions_of(con, ran.json["evaluation"])]
    assert ran.code == 0
    assert [(kept["load"], kept["figure_sources"]["load"]["file"]) for kept in outcomes] == [
        (value, figure["file"])
    ] * 2


@pytest.mark.parametrize(
    ("figure", "why"),
    [
        ({"file": "gone.json", "field": "x"}, "no such file"),
        ({"file": "k6.json", "field": "metrics.p95"}, "no values of"),
        ({"file": "k6.json", "field": "metrics.*.*"}, "2 values of"),
        ({"file": "k6.json", "field": "metrics.http_req_duration.p(95)", "max_age": "7d"}, "over 7d ago"),
        ({"file": "stats.csv", "field": "Requests/s"}, "2 rows fit"),
        ({"file": "stats.csv", "field": "95%", "row": {"Name": "Aggregated"}}, "not a number"),
    ],
)
def test_a_figure_that_cannot_be_had_is_an_error_whatever_the_run_says(evaluate, figure, why):
    os.utime("k6.json", (0, 0))
    ran = evaluate(figure, min=0)
    assert (ran.code, ran.json["criteria"]["c"]["error"], why in ran.err) == (3, 2, True)


def test_availability_from_cloudwatch(evaluate, aws):
    points = [("Requests", 600, 1), ("Requests", 400, 20), ("Errors", 1, 20), ("Errors", 500, 30)]
    now = datetime.now(UTC)
    aws.client("cloudwatch").put_metric_data(
        Namespace="Shop",
        MetricData=[{"MetricName": name, "Value": n, "Timestamp": now - timedelta(hours=h)} for name, n, h in points],
    )

    def availability(errors, **more):
        metric, per = {"namespace": "Shop", "name": errors, **more}, {"namespace": "Shop", "name": "Requests"}
        return {"cloudwatch": {"metric": metric, "per": per, "complement": True, "period": "24h"}}

    assert evaluate(availability("Errors"), equals=0.999).code == 0
    misspelt = evaluate(availability("Erors"), min=0.999)
    assert (misspelt.code, "has no data" in misspelt.err) == (3, True)
    assert evaluate(availability("Throttles", or_zero=True), equals=1).code == 0


def test_a_figure_needs_one_source(evaluate):
    ran = evaluate({"file": "k6.json"}, min=0)
    assert (ran.code, "needs 'file' and 'field'" in ran.err) == (2, True)


def test_latency_is_by_nearest_rank_over_the_runs_that_have_a_time(dlc):
    timed = [run | {"usage": {"seconds": 20 - number}} for number, run in enumerate(runs(*[1] * 20))]
    command = ("evaluate", write_standard([NO_WIPE]), "--runs", write_lines("runs.jsonl", [*timed, *runs(0)]))
    assert dlc(*command, "--json").json["latency"] == {"runs": 20, "p50": 10, "p95": 19, "p99": 20}
    assert "20 of 21 runs had a time" in dlc(*command).out
