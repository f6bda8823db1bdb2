"""CloudWatch: the logs of `cloudwatch://GROUP`, with its agent's spans from the account's, and single metrics."""

import json
import re
from collections.abc import Callable, Generator, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar

from agent_dlc.adapters import aws
from agent_dlc.adapters.sources.base import (
    Cursor,
    Item,
    Mark,
    Permission,
    ReadFailure,
    Window,
    account_of,
    attribute,
    iam_literal,
    identity,
    of_services,
)
from agent_dlc.config.evaluate import CloudWatchFigure, Metric
from agent_dlc.config.observe import SourceSettings
from agent_dlc.errors import InputError, ServiceError
from agent_dlc.runtime.durations import duration
from agent_dlc.traces import Record, Unreadable, read_log_event

# `cloudwatch://GROUP`. An AgentCore runtime's group also brings that agent's spans from the account's shared group.

SHARED_GROUP = "aws/spans"
_RUNTIMES = "/aws/bedrock-agentcore/runtimes/"
_RUNTIME = re.compile(_RUNTIMES + r"(?P<name>\w+)-\w+-(?P<endpoint>\w+)")
_GROUP = re.compile(r"[\w./#-]{1,512}", re.ASCII)
_ABSENT = "ResourceNotFoundException"
_ORIGINS = ":origins"
"""The cursor's key for the agent's service and log group names. No log group can have this name."""

Wanted = Callable[[Record | Unreadable, str], bool]
"""Asked of each record, with the text of its event."""


def groups_read(group: str) -> list[str]:
    return [group, SHARED_GROUP] if group.startswith(_RUNTIMES) else [group]


def log_group_permission(group: str) -> Permission:
    arn = "arn:{partition}:logs:{region}:{account}:log-group:" + iam_literal(group, r"[\w./#-]+", "a log group") + ":*"
    return Permission(("logs:FilterLogEvents",), arn, sid="ReadLogGroups")


class CloudWatch:
    applies_window: ClassVar[bool] = True

    def __init__(self, group: str, settings: SourceSettings) -> None:
        if not _GROUP.fullmatch(group):
            raise InputError(f"cloudwatch://{group}: that is not a log group's name")
        self._group, self._services = group, settings.service or ()
        self._overlap = timedelta(minutes=settings.overlap_minutes)
        with aws.calling(f"cloudwatch://{group}"):
            self._logs = aws.reader("logs", settings.region, settings.role, settings.external_id)
        region = self._logs.meta.region_name
        self.name = identity(f"cloudwatch://{group}", self._services, region=region, account=account_of(settings))

    @staticmethod
    def permissions(group: str) -> list[Permission]:
        return [log_group_permission(name) for name in groups_read(group)]

    def read(self, window: Window, cursor: Cursor) -> Iterator[Item]:
        if not self._group.startswith(_RUNTIMES):
            yield from self._part(self._group, window, cursor, self._of_service)
            return
        agent = _Agent(self._group, cursor.get(_ORIGINS))
        whole = yield from self._part(self._group, window, cursor, agent.learn)
        if agent.origins:
            yield Mark(_ORIGINS, json.dumps(sorted(agent.origins)))
        for item in self._part(SHARED_GROUP, window, cursor, self._of_service if self._services else agent.owns):
            # Without all of the agent's own records, some of its spans may not have been recognised.
            if whole or not isinstance(item, Mark):
                yield item

    def _part(self, group: str, window: Window, cursor: Cursor, wanted: Wanted) -> Generator[Item, None, bool]:
        """Returns whether the group was read to its end."""
        marked = datetime.fromisoformat(cursor[group]) if group in cursor else None
        unread = marked - self._overlap if marked else None
        now = datetime.now(UTC)
        try:
            for event in self._events(group, window.since or (None if window.until else unread), window.until):
                where = f"cloudwatch://{group} (stream {event['logStreamName']}, event {event['eventId']})"
                items = of_services(read_log_event(event["message"], where), self._services)
                yield from (item for item in items if wanted(item, event["message"]))
        except ServiceError as error:
            # An account whose agents all have the unified layout has no shared group.
            if group == self._group or not (isinstance(error, aws.AwsRefusal) and error.code == _ABSENT):
                yield ReadFailure.of(f"cloudwatch://{group}", error)
            return False
        reached = min(window.until or now, now)
        leaves_gap = window.since and not (unread and window.since <= unread)
        if not leaves_gap and not (marked and reached < marked):
            yield Mark(group, reached.isoformat())
        return True

    def _of_service(self, item: Record | Unreadable, message: str) -> bool:
        """A broken span in the shared group is ours only if it names us."""
        is_shared = self._group == SHARED_GROUP or self._group.startswith(_RUNTIMES)
        if isinstance(item, Record) or not (is_shared and self._services):
            return True
        return any(f'"{service}"' in message for service in self._services)

    def _events(self, group: str, since: datetime | None, until: datetime | None) -> Iterator[Any]:
        query: dict[str, Any] = {"logGroupName": group}
        # CloudWatch counts milliseconds, and includes both ends.
        if since:
            query["startTime"] = max(0, round(since.timestamp() * 1000))
        if until:
            query["endTime"] = max(1, round(until.timestamp() * 1000) - 1)
        absent = f"no such log group in {self._logs.meta.region_name}"
        if group.startswith(_RUNTIMES[1:]):
            absent += f"; did you mean cloudwatch:///{group}?"
        elif group == f"/{SHARED_GROUP}":
            absent += f"; did you mean cloudwatch://{SHARED_GROUP}?"
        with aws.calling(f"cloudwatch://{group}", **{_ABSENT: absent}):
            for page in self._logs.get_paginator("filter_log_events").paginate(**query):
                yield from page.get("events", ())


class _Agent:
    """Tells one agent's spans from the others': by its group's name, and by what its own records say of it."""

    def __init__(self, group: str, known: str | None) -> None:
        self._group = group
        named = _RUNTIME.fullmatch(group)
        self._service = f"{named['name']}.{named['endpoint']}" if named else None
        self.origins: set[tuple[str, str]] = set(map(tuple, json.loads(known or "[]")))
        self._traces: set[str] = set()

    def learn(self, item: Record | Unreadable, message: str) -> bool:
        """Notes how the agent identifies itself. Every record in its own log group is kept."""
        if isinstance(item, Record):
            if any(origin := _origin(item.value)):
                self.origins.add(origin)
            if trace := item.value.get("traceId"):
                self._traces.add(str(trace))
        return True

    def owns(self, item: Record | Unreadable, message: str) -> bool:
        if isinstance(item, Unreadable):
            names = (self._group, self._service, *(service for service, _ in self.origins))
            return any(f'"{name}"' in message for name in names if name)
        service, groups = origin = _origin(item.value)
        if origin in self.origins or service == self._service or self._group in groups.split("&"):
            return True
        # A trace can run through several agents, so it decides only when the spans do not name another.
        is_other = groups.startswith(_RUNTIMES) and bool(self.origins)
        return not is_other and str(item.value.get("traceId")) in self._traces


def _origin(record: dict[str, Any]) -> tuple[str, str]:
    return attribute(record, "service.name"), attribute(record, "aws.log.group.names")


def window_of(figure: CloudWatchFigure) -> Window:
    """CloudWatch rounds a start down, the more coarsely the older it is. Rounded alike, a period gives one point."""
    length = duration(figure.period)
    grain = 60 if length < timedelta(days=14) else 300 if length < timedelta(days=62) else 3600
    until = datetime.fromtimestamp(datetime.now(UTC).timestamp() // grain * grain, UTC)
    return Window(until - length, until)


def measure(figure: CloudWatchFigure, window: Window) -> float:
    # Divided here: metric math reads a missing series as 0, so a misspelt count of errors would look perfect.
    value = _point(figure.metric, window, figure.period)
    if figure.per:
        if not (whole := _point(figure.per, window, figure.period)):
            raise ServiceError(f"{figure.per.name} is 0 in the last {figure.period}")
        # One rounding, so that a figure exactly on its threshold meets it.
        return (whole - value if figure.complement else value) / whole
    return 1 - value if figure.complement else value


def _point(metric: Metric, window: Window, period: str) -> float:
    subject = f"the metric {metric.name} in {metric.namespace}"
    dimensions = [{"Name": name, "Value": value} for name, value in metric.dimensions.items()]
    stat = {
        "Metric": {"Namespace": metric.namespace, "MetricName": metric.name, "Dimensions": dimensions},
        "Period": int(duration(period).total_seconds()),
        "Stat": metric.stat,
    }
    with aws.calling(subject):
        pages = aws.client("cloudwatch").get_paginator("get_metric_data")
        asked = pages.paginate(
            MetricDataQueries=[{"Id": "m", "MetricStat": stat}], StartTime=window.since, EndTime=window.until
        )
        results = [result for page in asked for result in page["MetricDataResults"]]
    if (status := results[-1].get("StatusCode") if results else "nothing") != "Complete":
        raise ServiceError(f"{subject}: CloudWatch answered {status}")
    values = [value for result in results for value in result.get("Values", ())]
    if len(values) > 1:
        raise ServiceError(f"{subject}: CloudWatch gave {len(values)} points for one period")
    if not values and not metric.or_zero:
        raise ServiceError(f"{subject} has no data in the last {period}; its dimensions must all be given, exactly")
    return float(values[0]) if values else 0.0
