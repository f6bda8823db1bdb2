"""Retrieval metrics from a language model: four prompts, and the metrics counted from their replies."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Any, TypeVar

from pydantic import BaseModel

from agent_dlc.checks.base import CannotTell
from agent_dlc.checks.judged.base import LanguageModel
from agent_dlc.checks.judged.claims import sentences_of
from agent_dlc.checks.judged.retrieval.exchanges import Grounding
from agent_dlc.checks.judged.retrieval.reading import Item, Metric, Reading, item, may_back

T = TypeVar("T")

PARTS = """\
Each turn has a user's message, and the assistant's reply before it, if any. For every turn, list the single \
questions or requests in the message, each complete in itself, with pronouns resolved. A greeting or thanks has none."""


class TurnParts(BaseModel):
    turn: str
    parts: list[str]


class Parts(BaseModel):
    turns: list[TurnParts]


PASSAGES = """\
Each turn has a user's question, its parts, and passages that a search returned. Report on every passage, by its id.
- facts: the smallest self-contained statements that together hold all that the passage says.
- needed, of a fact and of the whole passage: it is required to answer the core of that turn's question, and concerns \
the same thing. Being on a nearby topic is not enough.
- answers: the ids of that turn's parts that this passage answers by itself."""


class Fact(BaseModel):
    text: str
    needed: bool


class PassageRead(BaseModel):
    passage: str
    facts: list[Fact]
    needed: bool
    answers: list[str]


class Passages(BaseModel):
    passages: list[PassageRead]


CLAIMS = """\
Each turn has a user's question, its parts, and the sentences of an assistant's answer. Report on every sentence, by \
its id.
- claims: the smallest self-contained statements that together hold all that the sentence asserts, true or not, with \
what it takes for granted. Write out what a bare yes or no asserts. A greeting, a question, an offer of help and an \
admission of not knowing assert nothing.
- needed: the claim is required to answer the core of that turn's question.
- about_user: it states a fact of this user's own, such as their role, history, balance or circumstances. A rule that \
holds for everyone is not about the user, even when it says "you".
- answers: the ids of that turn's parts that the sentence answers, rightly or not. Declining answers nothing."""


class ClaimRead(Fact):
    about_user: bool


class SentenceRead(BaseModel):
    sentence: str
    claims: list[ClaimRead]
    answers: list[str]


class Claims(BaseModel):
    sentences: list[SentenceRead]


SUPPORT = """\
Report on every claim, by its id. A claim is supported only if the sources listed in its `may_cite` definitely back \
all of it, numbers and conditions included. Use no knowledge of your own. What a user asks or supposes backs nothing. \
For a supported claim, give as evidence each source's id and a short, unbroken quote from it, word for word."""


class Quote(BaseModel):
    source: str
    quote: str


class ClaimChecked(BaseModel):
    claim: str
    evidence: list[Quote]
    supported: bool


class Checked(BaseModel):
    claims: list[ClaimChecked]


class ModelReading(Reading):
    """The model must answer for each id that it is given, so a reply that skips one is caught."""

    judge: LanguageModel

    def _items(self, metric: Metric, turn: int) -> list[Item]:
        asked = self.exchanges[turn].steps
        match metric:
            case "groundedness" | "user_claims":
                own = {name: one for name, one in self._claims.items() if one[0] == turn}
                return [
                    self._supported[name] for name, one in own.items() if metric == "groundedness" or one[2].about_user
                ]
            case "response_precision":
                return [item(one.text, one.needed, at) for of, at, one in self._claims.values() if of == turn]
            case "response_coverage":
                return self._covered(turn, [(at, text, read.answers) for at, text, read in self._sentences[turn]])
            case "retrieval_coverage":
                return self._covered(turn, [(one.step, one.text, read.answers) for one, read in self._passages[turn]])
        # A follow-up may be answered from earlier passages, but its own search is judged by what it returned.
        fresh = {one.text: one.step for one in self.session_sources.passages(asked)}
        found = [(one.text, read) for one, read in self._passages[turn] if one.text in fresh]
        if metric == "chunk_precision":
            return [item(text, read.needed, fresh[text]) for text, read in found]
        return [item(fact.text, fact.needed, fresh[text]) for text, read in found for fact in read.facts]

    def _covered(self, turn: int, texts: Sequence[tuple[int, str, list[str]]]) -> list[Item]:
        parts = self._parts[turn]
        if any(name not in parts for *_, answers in texts for name in answers):
            raise CannotTell("the judge named a part of the question that does not exist")
        by_part = {name: [(at, text) for at, text, answers in texts if name in answers] for name in parts}
        return [item(parts[name], bool(by), self.exchanges[turn].steps.start, by) for name, by in by_part.items()]

    @cached_property
    def _parts(self) -> list[dict[str, str]]:
        earlier = ["", *(one.answer for one in self.exchanges)]
        turns = {f"t{n}": {"reply_before": earlier[n], "message": one.question} for n, one in enumerate(self.exchanges)}
        reply = self.judge.ask(PARTS, {"turns": turns}, Parts)
        found = _each(turns, ((one.turn, one.parts) for one in reply.turns), "turn")
        return [{f"{turn}q{n}": part for n, part in enumerate(found[turn])} for turn in turns]

    @cached_property
    def _passages(self) -> list[list[tuple[Grounding, PassageRead]]]:
        """The judge does not see the answer, so a change of prompt cannot move the retriever's scores."""
        held = [self.session_sources.passages(range(one.steps.stop)) for one in self.exchanges]
        named = [{f"t{turn}p{n}": one for n, one in enumerate(each)} for turn, each in enumerate(held)]
        if not any(named):
            return [[] for _ in named]
        data = self._turns("passages", [{name: one.text for name, one in each.items()} for each in named])
        reply = self.judge.ask(PASSAGES, data, Passages)
        names = [name for each in named for name in each]
        found = _each(names, ((one.passage, one) for one in reply.passages), "passage")
        if any(one.needed and not one.facts for one in found.values()):
            raise CannotTell("the judge called a passage needed, and listed none of its facts")
        return [[(one, found[name]) for name, one in each.items()] for each in named]

    @cached_property
    def _sentences(self) -> list[list[tuple[int, str, SentenceRead]]]:
        split = [[(at, line) for at, text in one.said for line in sentences_of(text)] for one in self.exchanges]
        named = [{f"t{turn}s{n}": one for n, one in enumerate(each)} for turn, each in enumerate(split)]
        data = self._turns("sentences", [{name: text for name, (_, text) in each.items()} for each in named])
        reply = self.judge.ask(CLAIMS, data, Claims)
        names = [name for each in named for name in each]
        found = _each(names, ((one.sentence, one) for one in reply.sentences), "sentence")
        return [[(at, text, found[name]) for name, (at, text) in each.items()] for each in named]

    @cached_property
    def _claims(self) -> dict[str, tuple[int, int, ClaimRead]]:
        """Each with its turn and step."""
        every = [(n, at, one) for n, each in enumerate(self._sentences) for at, _, read in each for one in read.claims]
        return {f"c{n}": one for n, one in enumerate(every)}

    @cached_property
    def _supported(self) -> dict[str, Item]:
        sources = {f"e{n}": one for n, one in enumerate(self.session_sources.sources(self.exchanges[-1].steps.stop))}
        citable = {
            name: [key for key, one in sources.items() if one.step < at and may_back(one, claim.about_user)]
            for name, (_, at, claim) in self._claims.items()
        }
        backed = {name: item(claim.text, False, at) for name, (_, at, claim) in self._claims.items()}
        claims = {name: {"text": backed[name]["text"], "may_cite": keys} for name, keys in citable.items() if keys}
        if not claims:
            return backed
        data = {
            "sources": {key: {"kind": one.kind, "text": one.text} for key, one in sources.items()},
            "claims": claims,
        }
        reply = self.judge.ask(SUPPORT, data, Checked)
        for name, checked in _each(claims, ((one.claim, one) for one in reply.claims), "claim").items():
            if checked.supported:
                cited = [one for one in checked.evidence if one.source in citable[name]]
                real = [one for one in cited if _quotes(one.quote, sources[one.source].text)]
                if not real or len(real) < len(checked.evidence):
                    raise CannotTell("the judge backed a claim with no quote, or with one that is not in its sources")
                evidence = [(sources[one.source].step, one.quote) for one in real]
                backed[name] = item(backed[name]["text"], True, backed[name]["step"], evidence)
        return backed

    def _turns(self, key: str, texts: Sequence[dict[str, str]]) -> dict[str, Any]:
        turns = zip(self.exchanges, self._parts, texts, strict=True)
        return {"turns": [{"question": one.question, "parts": parts, key: own} for one, parts, own in turns]}


def _each(asked: Collection[str], answers: Iterable[tuple[str, T]], what: str) -> dict[str, T]:
    pairs = list(answers)
    if sorted(name for name, _ in pairs) != sorted(asked):
        raise CannotTell(f"the judge did not report once on each {what}: {len(asked)} given, {len(pairs)} reported")
    return dict(pairs)


def _quotes(quote: str, text: str) -> bool:
    """Models retype quotation marks, case and spaces."""
    wanted, within = ("".join(re.findall(r"\w", re.sub(r"\\[nt]", "", one).casefold())) for one in (quote, text))
    return bool(wanted) and wanted in within
