"""Message content, in the block forms of OpenAI, Anthropic and Bedrock Converse."""

from typing import Any

import msgspec

from agent_dlc.errors import InputError
from agent_dlc.traces.calls import issued, status_named
from agent_dlc.traces.session import Step
from agent_dlc.traces.values import Json

_TEXT = frozenset({"text", "input_text", "output_text", "refusal"})
NOT_CALLS = frozenset(
    {"image", "image_url", "input_image", "audio", "input_audio", "video", "file", "input_file", "document"}
    | {"thinking", "redacted_thinking", "reasoning", "reasoningContent", "cachePoint", "guardContent"}
)


class ToolResult(msgspec.Struct):
    call_id: Any
    value: Any
    failed: bool | None = None
    """None when the record has no flag for it."""
    name: Any = None
    status: str | None = None
    """What the block says in another way than `is_error`."""


class Content(msgspec.Struct):
    text: str | None = None
    calls: list[tuple[Any, Step]] = []
    """Each call, after its id."""
    results: list[ToolResult] = []
    unknown: bool = False
    """It has a block that we cannot read, which may be a call."""


def read_content(value: Any) -> Content:
    if value is None or isinstance(value, str):
        return Content(value)
    content = Content()
    texts = []
    for block in value if isinstance(value, list) else [value]:
        if (text := _text_of(block)) is not None:
            texts.append(text)
        elif isinstance(block, dict):
            _read_block(block, content)
        else:
            raise InputError("content must be text or a list of blocks")
    content.text = "\n".join(texts) if texts else None
    return content


def unwrap(result: Any) -> Any:
    """A tool's result without the blocks that carried it. A list that is the tool's own stays as it is."""
    if not isinstance(result, list) or not result or not all(map(_is_wrapper, result)):
        return result
    values = [block["json"] if "json" in block else block["text"] for block in result]
    if len(values) == 1:
        return values[0]
    return "\n".join(values) if all(isinstance(value, str) for value in values) else values


def _is_wrapper(block: Any) -> bool:
    if not isinstance(block, dict):
        return False
    return block.keys() in ({"text"}, {"json"}) or (block.get("type") == "text" and "text" in block)


def _text_of(block: Any) -> str | None:
    if isinstance(block, dict) and str(block.get("type", "text")) in _TEXT:
        block = block.get("text", block.get("refusal"))
    return block if isinstance(block, str) else None


def _read_block(block: Json, content: Content) -> None:
    kind = str(block.get("type") or next(iter(block), ""))
    if kind.endswith("tool_use"):
        content.calls.append((block.get("id"), issued(block.get("name"), block.get("input"))))
    elif kind.endswith("tool_result"):
        answer = ToolResult(
            block.get("tool_use_id"), unwrap(block.get("content")), block.get("is_error"), block.get("name")
        )
        if not answer.failed and (block.get("isError") is True or block.get("status") == "error"):
            answer.failed, answer.status = True, "error"
        elif block.get("status") == "in_progress":
            answer.status = "in_progress"
        content.results.append(answer)
    elif kind == "tool_call" and "name" in block and "args" in block:
        content.calls.append((block.get("id"), issued(block["name"], block["args"])))
    elif isinstance(use := block.get("toolUse"), dict):
        content.calls.append((use.get("toolUseId"), issued(use.get("name"), use.get("input"))))
    elif isinstance(result := block.get("toolResult"), dict):
        failed = status_named(result["status"]) != "ok" if "status" in result else None
        content.results.append(ToolResult(result.get("toolUseId"), unwrap(result.get("content")), failed))
    elif kind not in NOT_CALLS:
        content.unknown = True
