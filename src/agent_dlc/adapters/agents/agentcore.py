"""An agent on AgentCore Runtime, and awaiting its spans in CloudWatch Logs."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

from botocore.exceptions import BotoCoreError, ReadTimeoutError
from urllib3.exceptions import HTTPError

from agent_dlc.adapters import aws
from agent_dlc.adapters.agents.base import Adapter, AgentFault, Call, Reply, Throttled
from agent_dlc.adapters.agents.http import ReplyStream, check
from agent_dlc.adapters.agents.spans import Inbox
from agent_dlc.adapters.agents.template import filled
from agent_dlc.config.evaluate import AgentCoreSettings
from agent_dlc.errors import InputError
from agent_dlc.traces import Fragment, Record, read_log_event, read_record

_SKEW = 300
_TERMS = 25
"""As many ids as fit in a filter pattern."""


class CloudWatchSpans(Inbox):
    poll = 5.0
    quiet = 30.0

    def __init__(self, groups: Sequence[str], region: str | None) -> None:
        super().__init__()
        self._groups = groups
        with aws.calling("the agent's traces"):
            self._logs = aws.client("logs", region_name=region, max_pool_connections=256)
        # Better to learn of a missing permission now than after paying for the runs.
        pages = [self._page(group, limit=1) for group in groups]
        if not any(pages):
            raise InputError(f"the agent's traces: there is no log group {' or '.join(groups)}")

    def fetch(self, session: str, since: float) -> None:
        terms = [session, *self.traces(session)]
        for group in self._groups:
            for at in range(0, len(terms), _TERMS):
                pattern = " ".join(f'?"{term}"' for term in terms[at : at + _TERMS])
                self.add(list(self._fragments(group, filterPattern=pattern, startTime=int((since - _SKEW) * 1000))))

    def _fragments(self, group: str, **query: Any) -> Iterator[Fragment]:
        while page := self._page(group, **query):
            for event in page["events"]:
                for record in read_log_event(event["message"], group):
                    if isinstance(record, Record):
                        yield from (item for item in read_record(record) if isinstance(item, Fragment))
            if not page.get("nextToken"):
                return
            query["nextToken"] = page["nextToken"]

    def _page(self, group: str, **query: Any) -> Any:
        """None for a log group that does not exist. Depending on its setup, an agent uses only one of them."""
        try:
            with aws.calling(f"the agent's traces in {group}"):
                return self._logs.filter_log_events(logGroupName=group, **query)
        except aws.AwsRefusal as refusal:
            if refusal.code != "ResourceNotFoundException":
                raise
            return None


class AgentCoreAgent(Adapter):
    def __init__(self, settings: AgentCoreSettings, timeout: float) -> None:
        check(settings)
        self._settings, self._timeout = settings, timeout
        with aws.calling(settings.arn):
            self._client = aws.client(
                "bedrock-agentcore",
                region_name=settings.region,
                # By default the SDK invokes a slow or failing agent three times.
                retries={"total_max_attempts": 1},
                connect_timeout=min(10, timeout / 2),
                read_timeout=timeout + 5,
                max_pool_connections=256,
            )

    def invoke(self, call: Call) -> Reply:
        reading = ReplyStream(self._settings, self._timeout)
        return reading.of(lambda: self._invoke(call, reading))

    def _invoke(self, call: Call, reading: ReplyStream) -> Reply:
        try:
            with aws.calling(self._settings.arn):
                response = self._client.invoke_agent_runtime(
                    agentRuntimeArn=self._settings.arn,
                    qualifier=self._settings.qualifier,
                    runtimeSessionId=call.session,
                    traceParent=call.carrier["traceparent"],
                    baggage=call.carrier["baggage"],
                    contentType="application/json",
                    payload=json.dumps(filled(self._settings.body, call)).encode(),
                )
        except aws.AwsRefusal as refusal:
            if refusal.code in ("ThrottlingException", "ServiceQuotaExceededException"):
                raise Throttled from None
            if refusal.code == "RuntimeClientError":
                raise AgentFault("crash", str(refusal)) from None
            raise
        with closing(response["response"]) as body:
            if (status := response.get("statusCode", 200)) >= 300:
                raise AgentFault("crash", f"the agent answered HTTP {status}")
            return reading.read(response.get("contentType", ""), _blocks(body))


def _blocks(body: Any) -> Iterator[bytes]:
    try:
        # A read waits until it is full, and loses what it holds if the stream breaks.
        yield from body.iter_chunks(64)
    except ReadTimeoutError:
        raise AgentFault("timeout", "the reply stalled") from None
    except (BotoCoreError, HTTPError) as error:
        raise AgentFault("stream_error", f"the reply broke off: {error}") from None
