"""The attributes of Langfuse, LangSmith, MLflow, Vercel and any-agent, translated to those of the common dialects.

They all record a kind, an input and an output. Spans are stored as they came, and translated each time they are read.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec.structs import replace

from agent_dlc.traces import calls
from agent_dlc.traces.dialects import vercel
from agent_dlc.traces.dialects.activity import Activity, declined
from agent_dlc.traces.dialects.messages import Request, conversation, messages_in
from agent_dlc.traces.fragment import Fragment, SpanMessage
from agent_dlc.traces.values import Json, as_text, parsed

_LANGFUSE = "langfuse.observation."
_TYPE = _LANGFUSE + "type"
_STATE = "dlc.span.state"
"""`running` for a span with no end, `paused` for a call that awaits approval, `opaque` for a reply of unknown shape."""
_MARKS = {_TYPE, "langsmith.span.kind", "langsmith.run.id", "mlflow.spanType", "ai.operationId", "gen_ai.output"}
_KINDS = {
    **dict.fromkeys(("generation", "llm", "chat_model", "call_llm", "chat", "generate_content"), "model"),
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
    **dict.fromkeys(("chain", "agent", "workflow", "task", "trace", "invoke_agent"), "chain"),
    **dict.fromkeys(("embedding", "reranker", "parser", "prompt", "event", "memory"), "link"),
    **{kind: kind for kind in ("retriever", "guardrail", "evaluator")},
}
_OTHER_KINDS = ("openinference.span.kind", "traceloop.span.kind", "gen_ai.operation.name")
_PAUSE = re.compile(r"(GraphInterrupt|NodeInterrupt)\b|[(\[]*Interrupt\(")
_CALL_KEY = re.compile(r'"[\w.-]*(tool|function|call|action)[\w.-]*":\s*[\[{"]', re.IGNORECASE)
_DETAIL = re.compile(r"cache|audio|image|reasoning|prediction")
_LONGEST_LITERAL = 100_000


class _Parts(NamedTuple):
    kind: str
    """A value of `_KINDS`, or `span` where the vendor does not say."""
    given: Any
    gave: Any
    more: Json


def read(span: Fragment, messages: list[SpanMessage]) -> Activity | None:
    """The states that the common dialects have no attribute for."""
    if not (state := span.attributes.get(_STATE)):
        return None
    attributes = span.attributes
    if state == "opaque":
        return Activity(kind="model", asked_for=[Request()])
    if not (name := _tool_name(attributes)):
        return None
    if span.error is not None:
        return None
    call = calls.issued(str(name), attributes.get("input.value", attributes.get("gen_ai.tool.call.arguments")))
    call_id = attributes.get("gen_ai.tool.call.id")
    found = Activity(kind="tool", call=call, call_id=str(call_id) if call_id else None)
    return declined(found, paused=True) if state == "paused" else found


def translated(fragments: Iterable[Fragment]) -> dict[str, Fragment]:
    """The spans of a trace by id, from its fragments in order of time. Of several copies, the last one counts."""
    spans: dict[str, Fragment] = {}
    for part in fragments:
        if part.start is not None:
            earlier = spans.get(part.span)
            spans[part.span] = _patched(earlier, part) if earlier and "langsmith.run.id" in part.attributes else part
    if all(_MARKS.isdisjoint(span.attributes) for span in spans.values()):
        return spans
    _place_trace_row(spans)
    found = {key: parts for key, span in spans.items() if (parts := _parts(span))}
    models = _models_below(spans, {key for key, parts in found.items() if parts.kind == "model"})
    asked = _asked_for(found.values()) if any(parts.kind == "span" for parts in found.values()) else set()
    for key, parts in found.items():
        span = spans[key]
        # A generation around other generations is the code that calls the model.
        if parts.kind == "model" and models[key] > ("gen_ai.usage.input_tokens" in span.attributes | parts.more):
            parts = parts._replace(kind="chain", more={})
        # Older SDKs write a call as a plain span with the tool's name.
        elif parts.kind == "span":
            is_call = (span.parent and span.name in asked) or _tool_name(span.attributes)
            parts = parts._replace(kind="tool" if is_call else "chain")
        spans[key] = _written(span, parts)
    return spans


def _models_below(spans: dict[str, Fragment], models: set[str]) -> Counter[str | None]:
    """For each model span, how many others have it as the nearest one above them."""
    counts: Counter[str | None] = Counter()
    for key in models:
        above, seen = spans[key].parent, {key}
        while above in spans and above not in models and above not in seen:
            seen.add(above)
            above = spans[above].parent
        counts[above] += 1
    return counts


def _patched(one: Fragment, other: Fragment) -> Fragment:
    """LangSmith sends a run when it starts, and what has changed when it ends."""
    post, patch = (other, one) if _STATE in other.attributes else (one, other)
    attributes = {key: value for key, value in post.attributes.items() if key != _STATE} | patch.attributes
    return replace(
        patch,
        name=patch.name or post.name,
        parent=patch.parent or post.parent,
        start=min(post.start or 0, patch.start or 0),
        error=post.error if patch.error is None else patch.error,
        attributes=attributes,
    )


def _place_trace_row(spans: dict[str, Fragment]) -> None:
    """Langfuse's record of a trace repeats its root observation. Where there is no such root, it becomes the root."""
    if not (row := next((span for span in spans.values() if span.attributes.get(_TYPE) == "trace"), None)):
        return
    del spans[row.span]
    tops = [span for span in spans.values() if span.parent in (None, row.trace, f"t-{row.trace}")]
    if spans and not tops:
        # The root is still to come, and the record must not stand in for it.
        return
    if len(tops) == 1 and tops[0].attributes.get(_TYPE) in ("span", "chain", "agent"):
        content = {
            key: row.attributes[key] for key in (_LANGFUSE + "input", _LANGFUSE + "output") & row.attributes.keys()
        }
        spans[tops[0].span] = replace(tops[0], parent=None, attributes=content | tops[0].attributes)
        return
    start, end = min(span.start or 0 for span in (row, *tops)), max(span.time for span in (row, *spans.values()))
    own = {key: value for key, value in row.attributes.items() if key.startswith(_LANGFUSE) and ".metadata." not in key}
    spans |= {top.span: replace(top, parent=row.span) for top in tops}
    spans[row.span] = replace(row, start=start, time=end, attributes=own)


def _asked_for(found: Iterable[_Parts]) -> set[str | None]:
    replies = (said for parts in found if parts.kind == "model" for said in conversation(parts.gave, "assistant"))
    return {request.name for said in replies for request in said.requests}


def _parts(span: Fragment) -> _Parts | None:
    attributes = span.attributes
    if "ai.operationId" in attributes and (own := vercel.parts(attributes)):
        kind, given, gave, more = own
        more = {key: value for key, value in more.items() if value is not None}
        if _TYPE not in attributes:
            return _Parts(kind, given, gave, more)
        # Langfuse may have moved the content to its own fields.
        moved = _langfuse(attributes)
        return _Parts(kind, given or moved.given, gave or moved.gave, moved.more | more if kind == "model" else more)
    if _TYPE in attributes:
        # A span of another instrumentation, on its way to Langfuse, still has its own content.
        is_other = "openinference.span.kind" in attributes and not attributes.keys().isdisjoint(
            ("input.value", "output.value")
        )
        return None if is_other else _langfuse(attributes)
    if "langsmith.span.kind" in attributes:
        return _langsmith(attributes)
    if "mlflow.spanType" in attributes:
        return _mlflow(attributes)
    if "gen_ai.output" in attributes:
        return _any_agent(attributes)
    return None


def _tool_name(attributes: Json) -> Any:
    return attributes.get("gen_ai.tool.name") or attributes.get("tool.name") or attributes.get("ai.toolCall.name")


def _kind(written: Any) -> str:
    return _KINDS.get(str(parsed(written)).lower(), "span")


def _langfuse(attributes: Json) -> _Parts:
    kind = _kind(attributes[_TYPE])
    if kind == "span":
        kind = _kind(next(filter(None, map(attributes.get, _OTHER_KINDS)), None))
    given, more = attributes.get(_LANGFUSE + "input"), _metadata(attributes, _LANGFUSE + "metadata.")
    if kind == "tool":
        # LangChain's handler writes the arguments as Python prints them, and keeps the real ones here.
        given = _object(attributes.get(_LANGFUSE + "metadata.inputs")) or given
    elif kind == "model":
        more |= _langfuse_usage(_object(attributes.get(_LANGFUSE + "usage_details")))
        more["gen_ai.request.model"] = attributes.get(_LANGFUSE + "model.name")
    return _Parts(kind, given, attributes.get(_LANGFUSE + "output"), more)


def _langfuse_usage(details: Json) -> Json:
    """Each token is under one key, so `input` leaves out the cached ones. `total` cannot be trusted."""
    counts = {key: int(count) for key, count in details.items() if str(count).isdecimal() and len(str(count)) < 16}
    if not any(counts.values()):
        return {}
    if "prompt_tokens" in counts:
        return _usage(details)

    def total(side: str) -> int | None:
        base = counts.get(side, counts.get(f"{side}_tokens"))
        apart = [count for key, count in counts.items() if side in key and _DETAIL.search(key)]
        return None if base is None else base + sum(apart)

    cached = {key: count for key, count in counts.items() if "cache" in key and "input" in key}
    written = sum(count for key, count in cached.items() if "creation" in key or "write" in key)
    given, gave = total("input"), total("output")
    if gave is not None:
        gave += sum(count for key, count in counts.items() if "thought" in key)
    return _tokens(given, gave, sum(cached.values()) - written or None, written or None)


def _langsmith(attributes: Json) -> _Parts:
    kind, more = _kind(attributes["langsmith.span.kind"]), _metadata(attributes, "langsmith.metadata.")
    given, gave = attributes.get("gen_ai.prompt"), attributes.get("gen_ai.completion")
    inputs, outputs = _object(given), _object(gave)
    # A value that is not an object is wrapped in one.
    if outputs.keys() == {"output"}:
        gave = "null" if outputs["output"] is None and kind == "tool" else outputs["output"]
    if kind == "tool":
        if inputs.keys() == {"input"} and isinstance(inputs["input"], str):
            given = inner if isinstance(inner := _arguments(inputs["input"]), dict) else given
        if "langsmith.run.id" in attributes and "langsmith.run.has_outcome" not in attributes:
            more[_STATE] = "running"
    elif kind == "model":
        reply = outputs.get("generations")
        while isinstance(reply, list) and reply:
            reply = reply[0]
        message = _object(_object(reply).get("message"))
        usage = (
            _object(message.get("kwargs", message)).get("usage_metadata")
            or outputs.get("usage_metadata")
            or attributes.get("langsmith.metadata.usage_metadata")
            or outputs.get("usage")
            or _object(outputs.get("llm_output")).get("token_usage")
        )
        more |= _usage(_object(usage)) | {"gen_ai.request.model": attributes.get("langsmith.metadata.ls_model_name")}
        if reply and not message:
            gave = _object(reply).get("text")
    return _Parts(kind, given, gave, more)


def _mlflow(attributes: Json) -> _Parts:
    kind = _kind(attributes["mlflow.spanType"])
    more = {"gen_ai.tool.call.id": parsed(attributes.get("tool_call_id"))}
    if kind == "model":
        more = _usage(_object(attributes.get("mlflow.chat.tokenUsage")), cached_apart=False)
        more["gen_ai.request.model"] = parsed(attributes.get("mlflow.llm.model"))
    given, gave = (attributes.get(key) for key in ("mlflow.spanInputs", "mlflow.spanOutputs"))
    return _Parts(kind, _unquoted(given), _unquoted(gave), more)


def _any_agent(attributes: Json) -> _Parts | None:
    kind, gave = _kind(attributes.get("gen_ai.operation.name")), attributes["gen_ai.output"]
    if kind == "tool":
        return _Parts(kind, attributes.get("gen_ai.tool.args"), gave, {})
    if kind != "model":
        return None
    listed = [_object(call) for call in inner] if isinstance(inner := parsed(gave), list) else []
    asked = [{"name": call["tool.name"], "args": call.get("tool.args")} for call in listed if "tool.name" in call]
    reply = {"role": "assistant", "content": "" if asked else gave, "tool_calls": asked}
    return _Parts(kind, attributes.get("gen_ai.input.messages"), [reply], {})


def _usage(usage: Json, *, cached_apart: bool = True) -> Json:
    """As LangChain, OpenAI or Anthropic write it. Only Anthropic's input leaves out the cached tokens."""
    details = _object(usage.get("input_token_details") or usage.get("prompt_tokens_details"))
    given = usage.get("input_tokens", usage.get("prompt_tokens"))
    read, written = usage.get("cache_read_input_tokens"), usage.get("cache_creation_input_tokens")
    if cached_apart and isinstance(given, int):
        given += sum(count for count in (read, written) if isinstance(count, int))
    return _tokens(
        given,
        usage.get("output_tokens", usage.get("completion_tokens")),
        read or details.get("cache_read") or details.get("cached_tokens"),
        written or details.get("cache_creation"),
    ) | {"gen_ai.usage.total_tokens": usage.get("total_tokens")}


def _tokens(*counts: Any) -> Json:
    names = ("input_tokens", "output_tokens", "cache_read.input_tokens", "cache_creation.input_tokens")
    return {f"gen_ai.usage.{name}": count for name, count in zip(names, counts, strict=True) if count is not None}


def _metadata(attributes: Json, prefix: str) -> Json:
    metadata = {
        key.removeprefix(prefix): _unquoted(value) for key, value in attributes.items() if key.startswith(prefix)
    }
    call_id = metadata.get("tool_call_id") or metadata.get("lc_tool_call_id")
    return {"metadata": as_text(metadata) if metadata else None, "gen_ai.tool.call.id": call_id}


def _written(span: Fragment, parts: _Parts) -> Fragment:
    """Models follow the GenAI conventions, and the rest OpenInference, whose reader knows LangChain's objects."""
    kind, given, gave, more = parts
    attributes = {key: value for key, value in more.items() if value is not None} | span.attributes
    attributes.pop("openinference.span.kind", None)
    error, note = span.error, str(attributes.get(_LANGFUSE + "status_message") or "")
    if error is None and attributes.get(_LANGFUSE + "level") == "ERROR":
        error = note
    status = attributes.get("langsmith.run.status")
    if status == "interrupted" or _PAUSE.match(error or note):
        error, attributes[_STATE] = None, "paused"
    elif status == "pending" or (kind == "tool" and gave is None and attributes.get(_LANGFUSE + "level") == "WARNING"):
        attributes[_STATE] = "running"
    added: Json
    if kind == "model":
        added = {
            "gen_ai.operation.name": "chat",
            "gen_ai.input.messages": given,
            "gen_ai.output.messages": _reply(gave),
        }
        if gave is not None and added["gen_ai.output.messages"] is None:
            added[_STATE] = "opaque"
        attributes.pop("gen_ai.completion", None)
    elif kind == "tool":
        given = _arguments(attributes.get("gen_ai.tool.call.arguments") if given is None else given)
        gave = attributes.get("gen_ai.tool.call.result") if gave is None else gave
        name = _tool_name(attributes) or attributes.get("traceloop.entity.name") or span.name or None
        added = {"tool.name": name, "gen_ai.tool.name": name, "tool.id": attributes.get("gen_ai.tool.call.id")}
        added |= {"gen_ai.tool.call.arguments": given, "gen_ai.tool.call.result": gave}
    else:
        # Langfuse moves these two to its own fields.
        is_run = span.scope == "pydantic-ai" and isinstance(parsed(given), list)
        added = {"pydantic_ai.all_messages": given, "final_result": gave} if is_run else {}
        attributes.pop("tool.name", None)
        attributes.pop("gen_ai.tool.name", None)
    if kind != "model":
        added |= {"input.value": given, "output.value": gave}
        # Pydantic AI's own attributes say more, such as that a call was deferred.
        if span.scope != "pydantic-ai" or kind != "tool":
            added["openinference.span.kind"] = "PROMPT" if kind == "link" else kind.upper()
    attributes |= {key: as_text(value) for key, value in added.items() if value is not None}
    # The readers of these scopes look for events, which Langfuse does not keep.
    scope = "" if span.scope.startswith(("strands", "gcp.")) and not span.events else span.scope
    return replace(span, attributes=attributes, error=error, scope=scope)


def _reply(gave: Any) -> Any:
    """None for a shape that we do not know and that may hold a call."""
    inner = parsed(gave)
    if not isinstance(inner, dict | list) or messages_in(inner, "assistant"):
        return gave
    if isinstance(inner, dict):
        candidates = inner.get("candidates")
        first = _object(candidates[0]).get("content") if isinstance(candidates, list) and candidates else None
        for held in (inner.get("output"), first):
            if messages_in(held, "assistant"):
                return held
        if "tool_calls" in inner or isinstance(inner.get("content"), list):
            return inner | {"role": "assistant"}
    elif inner and all("type" in _object(block) for block in inner):
        return {"role": "assistant", "content": inner}
    return None if _CALL_KEY.search(as_text(inner)) else gave


def _arguments(given: Any) -> Any:
    """Reads a dict as Python prints it."""
    if not isinstance(inner := parsed(given), str):
        return inner if isinstance(inner, dict) else given
    if inner.startswith("{'") and len(inner) < _LONGEST_LITERAL:
        try:
            return parsed(as_text(ast.literal_eval(inner)))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            pass
    return given


def _object(value: Any) -> Json:
    return inner if isinstance(inner := parsed(value), dict) else {}


def _unquoted(value: Any) -> Any:
    return inner if isinstance(inner := parsed(value), str) else value
