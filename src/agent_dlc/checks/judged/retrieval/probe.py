"""Fixed replies, which lead `retrieval` through each of its questions. Editing them invalidates its calibrations."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from agent_dlc.checks.judged.base import Support
from agent_dlc.checks.judged.probe import Recorder
from agent_dlc.checks.judged.retrieval import by_model


class EntailmentRecorder(Recorder):
    def support(self, claims: Sequence[str], passages: Sequence[str]) -> list[Support]:
        self.record(claims, passages)
        return [Support(1 / (1 + position), 0) for position in range(len(claims))]


def model_reply(data: Any, reply: type[BaseModel]) -> object:
    if reply is by_model.Parts:
        return {"turns": [{"turn": name, "parts": [one["message"]]} for name, one in data["turns"].items()]}
    if reply is by_model.Checked:
        return {"claims": [_checked(name, claim, data["sources"]) for name, claim in data["claims"].items()]}
    kind, found = ("passage", "facts") if reply is by_model.Passages else ("sentence", "claims")
    reads = [
        {
            kind: name,
            found: [{"text": text, "needed": "leave" in text, "about_user": "You" in text}],
            "needed": "leave" in text,
            "answers": list(turn["parts"]) if "25" in text else [],
        }
        for turn in data["turns"]
        for name, text in turn[f"{kind}s"].items()
    ]
    return {f"{kind}s": reads}


def _checked(name: str, claim: dict[str, Any], sources: dict[str, Any]) -> object:
    source = claim["may_cite"][0]
    evidence = [{"source": source, "quote": sources[source]["text"]}]
    return {"claim": name, "evidence": evidence, "supported": "days" in claim["text"]}
