"""The items that each retrieval metric counts, and how an entailment model scores them.

The judge is asked only for what a metric needs.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NotRequired, TypedDict

from agent_dlc.checks.base import CannotTell
from agent_dlc.checks.judged.base import Entailment
from agent_dlc.checks.judged.claims import SUPPORTED, claims_of, sentences_of
from agent_dlc.checks.judged.retrieval.exchanges import Exchange, Grounding, SessionSources
from agent_dlc.checks.values import parsed
from agent_dlc.traces.values import as_text

Metric = Literal[
    "groundedness",
    "chunk_precision",
    "fact_precision",
    "retrieval_coverage",
    "response_precision",
    "response_coverage",
    "user_claims",
]

ABOUT_USER = r"(?i)\byou(rs?|rself)?\b"
_TO_SECOND_PERSON = {"i am": "you are", "i'm": "you are", "i was": "you were", "i": "you", "my": "your", "me": "you"}
_FIRST_PERSON = re.compile(rf"\b({'|'.join(_TO_SECOND_PERSON)})\b", re.IGNORECASE)


class Citation(TypedDict):
    step: int
    quote: str


class Item(TypedDict):
    """One of the things that a metric counts: a claim, a passage, a fact or a part of the question."""

    text: str
    met: bool
    step: int
    evidence: list[Citation]
    probability: NotRequired[float]


def item(text: str, met: bool, step: int, evidence: Sequence[tuple[int, str]] = ()) -> Item:
    return Item(text=text, met=met, step=step, evidence=[Citation(step=at, quote=quote) for at, quote in evidence])


def may_back(source: Grounding, about_user: bool) -> bool:
    return about_user or source.kind == "passage"


@dataclass
class Reading:
    session_sources: SessionSources
    exchanges: Sequence[Exchange]
    judge: Any
    _found: dict[tuple[Metric, int], list[Item]] = field(default_factory=dict)

    def items(self, metric: Metric, turn: int) -> list[Item]:
        """`turn` is a position among the exchanges."""
        if (metric, turn) not in self._found:
            self._found[metric, turn] = self._with_evidence(metric, turn)
        return self._found[metric, turn]

    def _with_evidence(self, metric: Metric, turn: int) -> list[Item]:
        if metric == "user_claims":
            found = self._items(metric, turn)
            if not all(one["met"] for one in found):
                self.session_sources.check_results()
            return found
        if not metric.startswith("response"):
            self.session_sources.check_passages()
        if metric != "groundedness" and not self.exchanges[turn].question:
            raise CannotTell("the user's question was not captured")
        return self._items(metric, turn)

    def _items(self, metric: Metric, turn: int) -> list[Item]:
        raise NotImplementedError


def share(items: Sequence[Item]) -> float | None:
    return sum(one["met"] for one in items) / len(items) if items else None


class EntailmentReading(Reading):
    """An entailment model knows whether a text supports a sentence, but not what a question needs."""

    judge: Entailment

    def _items(self, metric: Metric, turn: int) -> list[Item]:
        if metric not in ("groundedness", "user_claims"):
            raise CannotTell(
                f"{metric} needs a language model; an entailment judge scores groundedness and user_claims"
            )
        found: list[Item] = []
        for at, text in self.exchanges[turn].said:
            claims = claims_of(text)
            personal = [claim for claim in claims if re.search(ABOUT_USER, claim)]
            general = [claim for claim in claims if claim not in personal and metric == "groundedness"]
            checked = self._checked(personal, at, about_user=True) | self._checked(general, at, about_user=False)
            found += [checked[claim] for claim in claims if claim in checked]
        return found

    def _checked(self, claims: list[str], at: int, *, about_user: bool) -> dict[str, Item]:
        sources = [one for one in self.session_sources.sources(at) if may_back(one, about_user)] if claims else []
        premises = [(one.step, text) for one in sources if (text := _premise(one))]
        if not premises:
            return {claim: item(claim, False, at) for claim in claims}
        found = {}
        for claim, support in zip(claims, self.judge.support(claims, [text for _, text in premises]), strict=True):
            met = support.probability >= SUPPORTED
            best = [premises[support.passage]] if met and support.passage is not None else []
            found[claim] = item(claim, met, at, [(step, support.quote or text) for step, text in best])
            found[claim]["probability"] = round(support.probability, 3)
        return found


def _premise(source: Grounding) -> str:
    """As prose, in the answer's own person. What a user only asks backs nothing."""
    if source.kind == "user":
        stated = " ".join(one for one in sentences_of(source.text) if "?" not in one)
        return _FIRST_PERSON.sub(lambda word: _TO_SECOND_PERSON[word[0].lower()], stated.replace("\u2019", "'")).strip()
    return _prose(parsed(source.text)) if source.kind == "result" else source.text


def _prose(value: Any, label: str = "") -> str:
    if isinstance(value, dict):
        return " ".join(_prose(inner, f"{label} {key}".replace("_", " ").strip()) for key, inner in value.items())
    if isinstance(value, list):
        return " ".join(_prose(inner, label) for inner in value)
    return f"The {label} is {as_text(value)}." if label else as_text(value)
