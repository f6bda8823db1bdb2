"""Rates, as CloudWatch metrics."""

import string
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from agent_dlc.config.services import MetricSettings
from agent_dlc.stats import Tally

# PutMetricData takes 1,000 metrics and 1 MB a call, and dimensions of up to 1,024 ASCII characters.
_METRICS_PER_CALL, _MAX_DIMENSION = 100, 1024


def put_rates(
    settings: MetricSettings, standard: str, sessions: int, criteria: Mapping[str, Tally], *, finished: bool = True
) -> None:
    """`NightFinished` goes last, so that it also says that the rates arrived."""
    from agent_dlc.adapters.aws import calling, client

    data = [_datum("Sessions", sessions, Standard=standard)]
    for name, tally in criteria.items():
        if tally.rate is not None:
            where = {"Standard": standard, "Criterion": name}
            data.append(_datum("PassRate", tally.rate * 100, "Percent", **where))
            counts = {"Scored": tally.scored, "Failed": tally.fail, "Errors": tally.error}
            counts["Exercised"] = tally.exercised.scored
            if tally.exercised.rate is not None:
                data.append(_datum("ExercisedPassRate", tally.exercised.rate * 100, "Percent", **where))
            data += [_datum(metric, count, **where) for metric, count in counts.items()]
    if finished:
        data.append(_datum("NightFinished", 1, Standard=standard))
    with calling("CloudWatch"):
        cloudwatch = client("cloudwatch", region_name=settings.region)
        for at in range(0, len(data), _METRICS_PER_CALL):
            cloudwatch.put_metric_data(Namespace=settings.namespace, MetricData=data[at : at + _METRICS_PER_CALL])


def _datum(name: str, value: float, unit: str = "Count", **where: str) -> dict[str, Any]:
    return {"MetricName": name, "Value": value, "Unit": unit, "Dimensions": dimensions(**where)}


def dimensions(**where: str) -> list[dict[str, str]]:
    safe = string.punctuation + " "
    return [{"Name": key, "Value": quote(text, safe=safe)[:_MAX_DIMENSION]} for key, text in where.items()]
