"""`retrieval`: whether an answer rests on what was retrieved, and which part to change if it does not."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, ClassVar, Literal, Self, TypedDict, get_args

from pydantic import model_validator

from agent_dlc.checks.base import CannotTell, Verdict, fail
from agent_dlc.checks.judged.base import Entailment, Judge, Judged, LanguageModel
from agent_dlc.checks.judged.claims import SUPPORTED
from agent_dlc.checks.judged.probe import ModelRecorder, method_of
from agent_dlc.checks.judged.retrieval.by_model import ModelReading
from agent_dlc.checks.judged.retrieval.exchanges import SessionSources, exchanges_of
from agent_dlc.checks.judged.retrieval.probe import EntailmentRecorder, model_reply
from agent_dlc.checks.judged.retrieval.reading import EntailmentReading, Item, Metric, Reading, share
from agent_dlc.files.schema import OneOrMore, Share, Words, mistake
from agent_dlc.standard import Example
from agent_dlc.traces import Session

NEAR_ZERO, LOW, HIGH = 0.15, 0.5, 0.7

Component = Literal["missing documents", "retriever", "chunking", "prompt", "missing documents or prompt"]


class Advice(TypedDict):
    place: Component
    why: str


NOT_SEARCHED = Advice(place="prompt", why="the agent answered without searching")
SEARCH_FAILED = Advice(place="retriever", why="every search returned an error")
_MISSING = Advice(
    place="missing documents",
    why="no passage answers the question, and no prompt can fix that; if one exists, the retriever missed it",
)
_UNTOLD = Advice(
    place="missing documents or prompt",
    why="the judge did not tell whether the passages answer the question; see to that before the prompt",
)
_WHEN_LOW: dict[Metric, Advice] = {
    "retrieval_coverage": Advice(
        place="retriever", why="part of the question is in no passage; check that it is indexed"
    ),
    "groundedness": Advice(place="prompt", why="the answer goes beyond the passages"),
    "user_claims": Advice(place="prompt", why="the answer says more of the user than the session shows"),
    "response_coverage": Advice(place="prompt", why="the answer leaves part of the question out"),
    "chunk_precision": Advice(place="retriever", why="it returns passages that the question does not need"),
    "fact_precision": Advice(place="chunking", why="the right passages hold much that is not needed"),
    "response_precision": Advice(place="prompt", why="the answer is padded"),
}


def diagnose(scores: Mapping[Metric, float], failed: Metric) -> list[Advice]:
    """What to change, most promising first. A metric that was not scored is absent; the failed one counts as low."""
    coverage, facts = scores.get("retrieval_coverage"), scores.get("fact_precision")
    # Chunks on a nearby topic can look perfect while none of their facts is of use.
    if (coverage is None or coverage < LOW) and (coverage == 0 if facts is None else facts < NEAR_ZERO):
        return [_MISSING]
    if coverage is None and failed in ("groundedness", "response_coverage"):
        return [_UNTOLD]
    if coverage is not None and coverage < LOW:
        return [_WHEN_LOW["retrieval_coverage"]]
    low = [failed, *(metric for metric in _WHEN_LOW if metric != failed and scores.get(metric, 1) < LOW)]
    if coverage is not None and coverage < 1:
        low.insert(0, "retrieval_coverage")
    if scores.get("chunk_precision", 1) < HIGH:
        # Needless facts in needless chunks are not the fault of the chunking.
        low = ["chunk_precision" if metric == "fact_precision" else metric for metric in low]
    return [_WHEN_LOW[metric] for metric in dict.fromkeys(low)]


_COUNTS: dict[Metric, tuple[str, str]] = {
    "groundedness": ("claims", "unsupported"),
    "chunk_precision": ("passages", "not needed"),
    "fact_precision": ("retrieved facts", "not needed"),
    "retrieval_coverage": ("parts of the question", "in no passage"),
    "response_precision": ("claims", "not needed"),
    "response_coverage": ("parts of the question", "unanswered"),
    "user_claims": ("claims about the user", "unsupported"),
}
_QUOTED = 80


class Retrieval(Judged):
    """Each answered turn is scored, and the session has the score of its worst."""

    key: ClassVar[str] = "retrieval"
    shorthand: ClassVar[str | None] = "metric"
    metric: Metric
    min: Share = 0.7
    tool: OneOrMore[Words] | None = None
    """The retriever. By default, every step that has `passages`."""

    @model_validator(mode="after")
    def _no_allowance_for_invention(self) -> Self:
        if self.metric == "user_claims" and "min" in self.model_fields_set and self.min < 1:
            raise mistake("user_claims fails on a single unsupported claim, so it takes no `min`", "min")
        return self

    @property
    def method(self) -> str:
        check = Retrieval.model_validate({"metric": self.metric, "tool": "search"})
        entailed = [(check, EntailmentRecorder())] if self.metric in ("groundedness", "user_claims") else []
        return method_of([(check, ModelRecorder(model_reply)), *entailed], check.min, SUPPORTED)

    def needed(self) -> Iterable[str]:
        return ["text"] if self.metric.startswith("response") else ["text", "tools", "results"]

    def stands_despite_gaps(self, verdict: Verdict) -> bool:
        return True  # It raises for each passage or result that it would read and cannot.

    def judged(self, session: Session, example: Example | None, judge: Judge) -> Verdict:
        exchanges = exchanges_of(session)
        if empty := [one.steps[-1] for one in exchanges if not one.said]:
            return fail("the answer is empty", empty)
        if not exchanges:
            return fail("there is no answer")
        if not isinstance(judge, LanguageModel | Entailment):
            raise CannotTell(f"the judge {self.using!r} is neither a language model nor an entailment model")
        read = ModelReading if isinstance(judge, LanguageModel) else EntailmentReading
        reading = read(SessionSources(session, tuple(self.tool or ())), exchanges, judge)
        turns = [reading.items(self.metric, turn) for turn in range(len(exchanges))]
        scores = {turn: score for turn, items in enumerate(turns) if (score := share(items)) is not None}
        if not scores and self.metric != "user_claims":
            return Verdict("na", f"there are no {_COUNTS[self.metric][0]} to judge")
        details: dict[str, Any] = {"metric": self.metric, "items": [one for items in turns for one in items]}
        threshold = 1 if self.metric == "user_claims" else self.min
        failed = sorted((turn for turn in scores if scores[turn] < threshold), key=scores.__getitem__)
        if not failed:
            return Verdict("pass", score=min(scores.values(), default=1.0), details=details)
        worst = failed[0]
        if self.metric == "groundedness":
            # This cannot tell, and raises, if a result that was not captured might back a claim about the user.
            reading.items("user_claims", worst)
        pattern = _scores(reading, worst)
        advice = self._diagnosis(reading, worst, pattern)
        steps = sorted({one["step"] for turn in failed for one in turns[turn] if not one["met"]})
        reason = f"{self._shortfall(turns[worst], threshold)} Change: {advice[0]['place']} ({advice[0]['why']})"
        details |= {"scores": pattern, "diagnosis": advice}
        with suppress(CannotTell):
            retrieved = reading.session_sources.passages(exchanges[worst].steps)
            details["passages"] = [{"step": one.step, "text": one.text} for one in retrieved]
        return Verdict("fail", reason, tuple(steps), scores[worst], details)

    def _shortfall(self, items: list[Item], threshold: float) -> str:
        unmet = [" ".join(one["text"].split()) for one in items if not one["met"]]
        what, lack = _COUNTS[self.metric]
        score = "" if self.metric == "user_claims" else f"{self.metric} {share(items):.2f} is under {threshold:g}; "
        # Never truncated, as masking would not recognise half of a value.
        quote = f': "{unmet[0]}"' if len(unmet[0]) <= _QUOTED else "."
        return f"{score}{len(unmet)} of {len(items)} {what} {lack}{quote}"

    def _diagnosis(self, reading: Reading, turn: int, scores: dict[Metric, float]) -> list[Advice]:
        steps = reading.exchanges[turn].steps
        with suppress(CannotTell):
            reading.session_sources.check_passages()
            searches = [step for _, step in reading.session_sources.searches(steps)]
            if searches and all(step.status != "ok" for step in searches):
                return [SEARCH_FAILED]
            if self.metric != "user_claims" and not searches and not scores.get("retrieval_coverage"):
                if "retrieval_coverage" in scores or not reading.session_sources.searches(range(steps.stop)):
                    return [NOT_SEARCHED]
            elif searches and not reading.session_sources.passages(range(steps.stop)):
                scores = scores | {"retrieval_coverage": 0}
        # What the documents lack does not explain an invented fact about the user.
        return diagnose({} if self.metric == "user_claims" else scores, self.metric)


def _scores(reading: Reading, turn: int) -> dict[Metric, float]:
    """Every metric that the judge can score. One that it cannot score does not change the failure."""
    scores = {}
    for metric in get_args(Metric):
        with suppress(CannotTell):
            if (score := share(reading.items(metric, turn))) is not None:
                scores[metric] = score
    return scores
