"""A judge on Amazon Bedrock, through the Converse API."""

import json
from collections.abc import Set
from typing import Any, ClassVar

from agent_dlc.config.judges import Bedrock, Chat
from agent_dlc.judges.cache import Cache
from agent_dlc.judges.chat import ChatJudge, Question, Said
from agent_dlc.judges.line import Line
from agent_dlc.judges.service import Service

_TOOL = "verdict"


class BedrockJudge(ChatJudge):
    optional: ClassVar[dict[str, str]] = {
        "temperature": "temperature",
        "forcing": r"tool.?choice|forc",
        "tools": "tool",
        "system": "system",
    }

    def __init__(self, settings: Bedrock, line: Line, cache: Cache) -> None:
        super().__init__(f"bedrock:{settings.model}", settings, line, cache)
        self._service = Service("bedrock-runtime", settings.region, line.timeout)

    def _request(self, settings: Chat, question: Question, without: Set[str]) -> dict[str, Any]:
        system, data = [{"text": question.system}], [{"text": question.data}]
        request: dict[str, Any] = {
            "modelId": settings.model,
            "messages": [{"role": "user", "content": system + data if "system" in without else data}],
            "inferenceConfig": {"maxTokens": settings.max_tokens},
            # So that the account's invocation logs tell a judge's calls from an agent's.
            "requestMetadata": {"dlc": "judge"},
        }
        if "system" not in without:
            request["system"] = system
        if "temperature" not in without:
            request["inferenceConfig"]["temperature"] = settings.temperature
        if "tools" not in without:
            tool = {"name": _TOOL, "description": "Give your reply.", "inputSchema": {"json": question.schema}}
            forcing = {} if "forcing" in without else {"toolChoice": {"tool": {"name": _TOOL}}}
            request["toolConfig"] = {"tools": [{"toolSpec": tool}], **forcing}
        return request

    def _send(self, request: dict[str, Any]) -> Said:
        reply = self._service.call("converse", request)
        blocks = reply.get("output", {}).get("message", {}).get("content", [])
        calls = [json.dumps(block["toolUse"].get("input")) for block in blocks if "toolUse" in block]
        text = "".join(block.get("text", "") for block in blocks).strip()
        stop, usage = reply.get("stopReason", "no stop reason"), reply.get("usage", {})
        return Said(
            calls or ([text] if text else []),
            None if stop in ("end_turn", "tool_use") else stop,
            usage.get("inputTokens"),
            usage.get("outputTokens"),
        )
