"""Inspect's logs. Each sample in each epoch is a session."""

from typing import Any

from agent_dlc.errors import InputError
from agent_dlc.traces.blocks import unwrap
from agent_dlc.traces.calls import decline, settle
from agent_dlc.traces.formats.transcript import Transcript, at, number, only
from agent_dlc.traces.session import Session, Step
from agent_dlc.traces.values import Json, as_id

_ATTACHMENT = "attachment://"


def members(record: Json) -> list[Any] | None:
    if "eval" not in record or "sample" in record or "task" not in at(record, "eval") or "messages" in record:
        return None
    if not isinstance(samples := record.get("samples"), list) or not samples:
        raise InputError("an Inspect log with no samples")
    return [{"eval": record["eval"], "sample": sample} for sample in samples]


def read(record: Json) -> list[Session] | None:
    if "eval" not in record or "sample" not in record:
        return None
    log, sample = Transcript(), at(record, "sample")
    if "id" not in sample:
        raise InputError("an Inspect sample has no `id`")
    attachments = at(sample, "attachments")
    for position, message in enumerate(log.objects(sample.get("messages"))):
        _message(log, _resolved(message, attachments, log), position)
    _events(log, log.objects(sample.get("events")), attachments)
    for used in map(at, at(sample, "model_usage").values()):
        sent, received = number(used.get("input_tokens")), number(used.get("output_tokens"))
        # Older logs count cached tokens inside the input. The total tells which kind this is.
        apart = number(used.get("total_tokens")) != (sent or 0) + (received or 0)
        cached = used.get("input_tokens_cache_read"), used.get("input_tokens_cache_write")
        log.used(sent, received, *cached, cache_apart=apart)
    run = at(record, "eval").get("eval_id") or at(record, "eval").get("task_id")
    fields = {
        "session": sample.get("uuid") or f"{run}-{as_id(sample['id'])}-{sample.get('epoch')}",
        "example": sample["id"],
        "trial": sample.get("epoch"),
        "outcome": {name: at(score).get("value") for name, score in at(sample, "scores").items()},
    }
    if sample.get("error"):
        fields |= {"ended_by": "error", "fault": str(at(sample, "error").get("message"))}
    elif sample.get("limit"):
        fields["ended_by"] = f"{at(sample, 'limit').get('type')}_limit"
    return [log.session(fields, model=only(at(sample, "model_usage")), seconds=number(sample.get("total_time")))]


def _message(log: Transcript, message: Json, position: int) -> None:
    role, content = message.get("role"), message.get("content")
    if role == "tool":
        if call := log.answered(message.get("tool_call_id")):
            _end(call, content, message.get("error"))
    elif role in ("user", "assistant"):
        hosted = [block for block in content if at(block).get("type") == "tool_use"] if type(content) is list else []
        for use in hosted:
            call = log.call(use.get("id"), use.get("name") or use.get("tool_type"), use.get("arguments"), position)
            _end(call, use.get("result"), use.get("error"))
        log.say(role, [block for block in content or () if block not in hosted] if hosted else content, position)
        for asked in log.objects(message.get("tool_calls")):
            log.call(asked.get("id"), asked.get("function"), asked.get("arguments"), position)
    elif role != "system":
        log.missing |= {"tools", "text"}


def _end(call: Step, result: Any, error: Any) -> None:
    reason = at(error).get("message", error)
    if at(error).get("type") == "approval":
        decline(call, reason)
    else:
        settle(call, unwrap(result) or reason or result, failed=bool(error))


def _events(log: Transcript, events: list[Json], attachments: Json) -> None:
    """Adds the calls that the final messages lack: a subagent's, or those of a history that was trimmed."""
    place = next((index for index, step in enumerate(log.steps) if step.kind != "user"), len(log.steps))
    asked: set[str] = set()
    for event in events:
        kind = event.get("event")
        if kind in ("span_begin", "step") and event.get("type") in ("scorer", "scorers"):
            break
        if kind == "model":
            for choice in log.objects(at(event, "output").get("choices")):
                asked |= {str(call.get("id")) for call in log.objects(at(choice, "message").get("tool_calls"))}
        elif kind == "tool":
            if (call := log.calls.get(str(event.get("id")))) is None:
                args, result = _resolved([event.get("arguments"), event.get("result")], attachments, log)
                call = log.call(event.get("id"), event.get("function"), args)
                log.steps.insert(place, log.steps.pop())
                if not event.get("pending"):
                    _end(call, result, event.get("error"))
            place = next(index for index, step in enumerate(log.steps, 1) if step is call)
        # Older logs nest a subagent's events.
        if any(inner.get("event") in ("tool", "subtask") for inner in log.objects(event.get("events"))):
            log.missing.add("tools")
    if not asked <= log.calls.keys():
        log.missing.add("tools")


def _resolved(value: Any, attachments: Json, log: Transcript) -> Any:
    if isinstance(value, dict):
        return {key: _resolved(inner, attachments, log) for key, inner in value.items()}
    if isinstance(value, list):
        return [_resolved(inner, attachments, log) for inner in value]
    if isinstance(value, str) and value.startswith(_ATTACHMENT):
        if (key := value.removeprefix(_ATTACHMENT)) in attachments:
            return attachments[key]
        log.missing |= {"args", "results", "text"}
    return value
