"""AgentCore Evaluations as a judge."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, get_args

from pydantic import RootModel

from agent_dlc.checks.judged.agentcore import Level, Rating, Reference
from agent_dlc.checks.judged.probe import probe_session, request_version
from agent_dlc.config.judges import Evaluations
from agent_dlc.judges.cache import Cache
from agent_dlc.judges.line import Line
from agent_dlc.judges.service import Service
from agent_dlc.judges.spans import Spans, spans_of
from agent_dlc.traces import Session

_IDS_A_CALL = 10


class _Ratings(RootModel[list[Rating]]):
    pass


class AgentCoreJudge:
    def __init__(self, settings: Evaluations, line: Line, cache: Cache) -> None:
        self._service = Service("bedrock-agentcore", settings.region, line.timeout)
        self._settings, self._line, self._cache = settings, line, cache

    @cached_property
    def identity(self) -> str:
        session, reference = probe_session(), Reference(("It is right.",), "25", ["search"])
        requests = [one for level in get_args(Level) for one, *_ in _requests("probe", level, session, reference)]
        return f"agentcore rules={request_version(requests)[:8]}"

    def rate(self, evaluator: str, level: Level, session: Session, reference: Reference) -> list[Rating]:
        return [one for asked in _requests(evaluator, level, session, reference) for one in self._ratings(*asked)]

    def _ratings(self, request: dict[str, Any], key: str, steps: dict[str, int | None]) -> list[Rating]:
        def ask() -> _Ratings:
            results = self._line.call(request["evaluatorId"], partial(self._attempt, request))
            return _Ratings(list(_matched(results, key, steps)))

        question = [self.identity, self._settings.written(), request]
        return self._cache.reply(question, _Ratings, ask, lambda got: not any(one.problem for one in got.root)).root

    def _attempt(self, request: dict[str, Any]) -> list[dict[str, Any]]:
        results: list[dict[str, Any]] = self._service.call("evaluate", request).get("evaluationResults", [])
        for used in (result.get("tokenUsage", {}) for result in results):
            self._line.charge(request["evaluatorId"], used.get("inputTokens", 0), used.get("outputTokens", 0))
        return results


def _requests(
    evaluator: str, level: Level, session: Session, reference: Reference
) -> Iterator[tuple[dict[str, Any], str, dict[str, int | None]]]:
    """Each with the key that names what it rates, and the step of each such name."""
    spans = spans_of(session)
    request: dict[str, Any] = {"evaluatorId": evaluator, "evaluationInput": {"sessionSpans": spans.records}}
    if references := list(_references(spans, reference)):
        request["evaluationReferenceInputs"] = references
    if level == "session":
        yield request, "sessionId", {spans.session: None}
        return
    key, steps = ("traceId", spans.traces) if level == "trace" else ("spanId", spans.calls)
    ids = list(steps)
    for start in range(0, len(ids), _IDS_A_CALL):
        some = ids[start : start + _IDS_A_CALL]
        yield request | {"evaluationTarget": {f"{key}s": some}}, key, {name: steps[name] for name in some}


def _references(spans: Spans, reference: Reference) -> Iterator[dict[str, Any]]:
    whole: dict[str, Any] = {}
    if reference.assertions:
        whole["assertions"] = [{"text": text} for text in reference.assertions]
    if reference.tools is not None:
        whole["expectedTrajectory"] = {"toolNames": reference.tools}
    if whole:
        yield {"context": {"spanContext": {"sessionId": spans.session}}, **whole}
    if reference.response is not None:
        last = {"sessionId": spans.session, "traceId": list(spans.traces)[-1]}
        yield {"context": {"spanContext": last}, "expectedResponse": {"text": reference.response}}


def _matched(results: list[dict[str, Any]], key: str, steps: dict[str, int | None]) -> Iterator[Rating]:
    """By context, as results come in any order. What was asked for and not rated is a problem, as is the reverse."""
    unrated = dict(steps)
    for result in results:
        context = result.get("context", {}).get("spanContext", {})
        name, problem = context.get(key), None
        unrated.pop(name, None)
        if result.get("errorCode") or result.get("errorMessage"):
            problem = f"{result.get('errorCode', 'error')}: {result.get('errorMessage', '')}"
        elif (
            name not in steps or (key != "spanId" and "spanId" in context) or (key == "sessionId" and len(context) > 1)
        ):
            problem = "it rated something else than was asked; is `level` the evaluator's own?"
        elif ignored := result.get("ignoredReferenceInputFields"):
            problem = f"it ignored {', '.join(ignored)}"
        elif result.get("value") is None:
            problem = "it gave no value"
        value, label, why = None if problem else result["value"], result.get("label"), result.get("explanation")
        yield Rating(step=steps.get(name), value=value, label=label, explanation=why, problem=problem)
    yield from (Rating(step=step, problem="it gave no result") for step in unrated.values())
