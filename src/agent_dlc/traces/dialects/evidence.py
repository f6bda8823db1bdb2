"""What holds for a span of any dialect: content that was cut or dropped, hosted calls, and guards."""

import re
from typing import Any

from agent_dlc.traces import calls
from agent_dlc.traces.dialects.activity import Activity, declined
from agent_dlc.traces.dialects.content import attribute
from agent_dlc.traces.dialects.messages import Request, Said, messages_in
from agent_dlc.traces.fragment import Fragment
from agent_dlc.traces.session import Step
from agent_dlc.traces.values import Json, parsed

_INPUTS = ("gen_ai.input.messages", "gen_ai.prompt", "input.value", "gcp.vertex.agent.llm_request")
_OUTPUTS = ("gen_ai.output.messages", "gen_ai.completion", "output.value", "gcp.vertex.agent.llm_response")
_JSON = re.compile(r'\s*(\[\s*)*\{\s*"')
_MESSAGES = re.compile(r'"(role|messages|parts|choices|generations|object|toolUse|text)"\s*:')
_HOSTED = ("mcp_call", "code_interpreter_call", "web_search_call", "file_search_call", "image_generation_call")
_HOSTED_USES = ("server_tool_use", "mcp_tool_use")


def review(span: Fragment, activity: Activity) -> None:
    """Corrects what a dialect read, where the span shows more than that, or less."""
    attributes = span.attributes
    kind = str(attributes.get("openinference.span.kind") or attributes.get("gen_ai.operation.name")).lower()
    activity.side = activity.side or kind in ("guardrail", "evaluator", "guardrail_check")
    if activity.kind == "model":
        _review_model(span, activity)
    elif activity.call:
        if "pydantic_ai.tool.deferral.name" in attributes and not activity.paused:
            declined(activity, paused=True)
        activity.parameters = activity.parameters or _parameters(attributes.get("tool.parameters"))
        if _is_cut(activity.call.result):
            activity.missing.add("results")
    else:
        activity.question, activity.said = _whole(activity.question), _whole(activity.said)
        if any(reply.said and not _whole(reply.said) for reply in activity.replies):
            activity.replies = []


def _review_model(span: Fragment, model: Activity) -> None:
    outputs = [value for key in _OUTPUTS if (value := attribute(span, key)) is not None]
    cut = [value for value in outputs if value and _whole(value) is None]
    if model.said and not _whole(model.said):
        model.said, model.asked_for = None, [*model.asked_for, Request()]
    elif any(len(model.said or "") == len(value) for value in cut):
        # One limit cuts every attribute to the same length.
        model.missing.add("text")
    # Only the whole response shows hosted calls.
    if any('"resp_' in value or '"response"' in value or _names_hosted(value) for value in cut):
        model.missing.add("tools")
    if not model.hosted:
        _add_hosted(model, outputs)
    listed = model.heard
    model.heard = lambda: _heard(span, listed())
    if span.dropped and len(cut) == len(outputs) and all(event.name != "gen_ai.choice" for event in span.events):
        model.missing.update(("tools",) if model.said or model.asked_for else ("tools", "text"))
    if not model.asked_for and not model.hosted and _stopped_to_call(span):
        model.asked_for = [Request()]


def _heard(span: Fragment, listed: list[Said]) -> list[Said]:
    if span.dropped:
        # Numbered attributes may have lost their end, which would make an old message look like the latest.
        values = [parsed(attribute(span, key)) for key in _INPUTS]
        values += [value.get("input") for value in values if isinstance(value, dict)]
        if whole := next(filter(None, (messages_in(value, "user") for value in values)), None):
            return whole
        if any(key.startswith(("llm.input_messages.", "gen_ai.prompt.")) for key in span.attributes):
            return []
    return [] if len(listed) == 1 and listed[0].text and not _whole(listed[0].text) else listed


def _is_cut(value: Any) -> bool:
    """JSON that does not end, as a limit on the length of attributes leaves it."""
    if not (isinstance(value, str) and _JSON.match(value) and parsed(value) is value):
        return False
    return value.count("{") + value.count("[") > value.count("}") + value.count("]")


def _whole(value: Any) -> Any:
    """None for messages that were cut. Other broken JSON is what somebody really wrote."""
    return None if _is_cut(value) and _MESSAGES.search(value) else value


def _stopped_to_call(span: Fragment) -> bool:
    """The reason stays on a span whose content was not captured."""
    keys = ("gen_ai.response.finish_reasons", "gen_ai.completion.0.finish_reason", "llm.finish_reason")
    reasons = str([span.attributes.get(key) for key in keys])
    return "tool_use" in reasons or "tool_call" in reasons


def _parameters(written: Any) -> list[str]:
    if not isinstance(schema := parsed(written), dict):
        return []
    names = schema.get("properties", {} if schema.get("type") == "object" else schema)
    return list(names) if isinstance(names, dict) else []


def _names_hosted(text: str) -> bool:
    return any(name in text for name in _HOSTED + _HOSTED_USES)


def _add_hosted(model: Activity, outputs: list[Any]) -> None:
    """The items of OpenAI's Responses and the blocks of Anthropic's Messages, in the provider's own response."""
    for value in outputs:
        if not (_names_hosted(str(value)) and isinstance(response := parsed(value), dict)):
            continue
        items = response.get("output") or response.get("content")
        items = [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
        if hosted := [item for item in items if item.get("type") in (*_HOSTED, *_HOSTED_USES)]:
            model.hosted = [_hosted(item, items) for item in hosted]
            ids = [item["id"] for item in hosted if item.get("id")]
            model.asked_for = [request for request in model.asked_for if request.id not in ids]
            return


def _hosted(item: Json, items: list[Json]) -> Step:
    name = str(item.get("name") or item["type"].removesuffix("_call"))
    if item["type"] in _HOSTED_USES:
        call = calls.issued(name, item.get("input"))
        for block in items:
            if block.get("tool_use_id", "") == item.get("id"):
                content = block.get("content")
                is_error = isinstance(content, dict) and str(content.get("type")).endswith("_error")
                calls.settle(call, content, failed=is_error or block.get("is_error") is True)
        return call
    args = {key: item[key] for key in ("code", "queries") if key in item}
    call = calls.issued(name, item.get("arguments", item.get("action", args)))
    result = next((item[key] for key in ("error", "output", "outputs", "results") if item.get(key) is not None), None)
    if result is not None or item.get("status") in ("completed", "failed"):
        calls.settle(call, result, failed=bool(item.get("error")) or item.get("status") == "failed")
    return call
