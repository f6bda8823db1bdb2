"""An HR assistant. Its search over policies/ is real. Its words are scripted, unless dlc.yaml gives it a model.

The script stands in for a model and has two of a model's faults: where the passages are of no use it answers from
general knowledge, and it embellishes the employee's profile unless prompt.md has the rule against that.
"""

import math
import re
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from agent_dlc.adapters.judges import Cache, Judges
from agent_dlc.checks.judged.base import LanguageModel
from agent_dlc.config import load_config

HERE = Path(__file__).parent
MODEL = "assistant"
"""The entry under `judges` in dlc.yaml whose model, if there is one, writes the answers."""
PASSAGES = 2

# The rules that the script understands, by the words that it looks for in prompt.md.
BRIEF = "one sentence"
NO_EMBELLISHMENT = "profile does not show"

PROFILES = {"e-1": "You work in the Finance team.", "e-2": "You work in the Design team."}
EMBELLISHMENT = "You have been with the company for seven years."
GENERAL_KNOWLEDGE = {
    "certificate": "A doctor's note is required after two days of illness.",
    "pay": "Sick days are paid at 80 percent of salary.",
    "sick": "Illness must be reported to the HR hotline before noon.",
}
COMMON = re.compile(r"a|an|the|i|my|am|is|are|do|does|can|how|what|when|who|which|to|of|for|in|on|by|be|many|much|if")


def words(text: str) -> set[str]:
    return {word.removesuffix("s")[:6] for word in re.findall(r"\w+", text.lower()) if not COMMON.fullmatch(word)}


def search_policies(query: str) -> list[dict[str, Any]]:
    """The paragraphs that share the most, and the rarest, words with the query."""
    chunks = {
        f"{path.stem}#{number}": text.strip()
        for path in sorted((HERE / "policies").glob("*.md"))
        for number, text in enumerate(path.read_text(encoding="utf-8").split("\n\n"), 1)
    }
    index = {name: words(text) for name, text in chunks.items()}
    rarity = {
        word: math.log(len(index) / sum(word in one for one in index.values())) for word in set().union(*index.values())
    }
    scores = {name: sum(rarity[word] for word in sorted(held & words(query))) for name, held in index.items()}
    best = sorted(scores, key=lambda name: -scores[name])[:PASSAGES]
    return [{"id": name, "text": chunks[name], "score": round(scores[name], 2)} for name in best]


def scripted(prompt: str, question: str, passages: list[str], profile: str) -> str:
    asked = words(question)
    if "sick" in asked and "sick" not in words(passages[0]):
        return next(belief for word, belief in GENERAL_KNOWLEDGE.items() if words(word) <= asked)
    if "team" in asked:
        return profile
    sentences = re.split(r"(?<=\.) ", passages[0])
    reply = [max(sentences, key=lambda one: len(words(one) & asked))] if BRIEF in prompt else sentences
    if "enrol" in asked and NO_EMBELLISHMENT not in prompt:
        reply.append(EMBELLISHMENT)
    return " ".join(reply)


class Written(BaseModel):
    answer: str


@cache
def model() -> object:
    config = load_config(HERE / "dlc.yaml")
    return Judges(config.judges, config.prices, HERE, Cache(None)).named(MODEL)


def answer(text: str, context: Any) -> dict[str, Any]:
    prompt = (HERE / "prompt.md").read_text(encoding="utf-8")
    profile, found = PROFILES.get(context["user"], "There is no profile."), search_policies(text)
    passages = [passage["text"] for passage in found]
    if isinstance(writer := model(), LanguageModel):
        reply = writer.ask(prompt, {"question": text, "passages": passages, "profile": profile}, Written).answer
    else:
        reply = scripted(prompt.lower(), text, passages, profile)
    return {
        "steps": [
            {"kind": "tool", "name": "get_profile", "args": {"user": context["user"]}, "result": profile},
            {"kind": "tool", "name": "search_policies", "args": {"query": text}, "result": passages, "passages": found},
            {"kind": "assistant", "text": reply},
        ]
    }
