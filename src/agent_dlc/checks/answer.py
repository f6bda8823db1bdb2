"""The check of what the agent said."""

import re
import unicodedata
from typing import Annotated, Any, Self

import msgspec
from pydantic import Field, model_validator

from agent_dlc.checks.base import PASS, Check, Edits, Verdict, error, fail
from agent_dlc.checks.evidence import NO_TEXT
from agent_dlc.checks.json_schema import JsonSchema, violation
from agent_dlc.checks.synthetic import UNRELATED
from agent_dlc.checks.values import as_typed, search_prose
from agent_dlc.files.schema import OneOrMore, Regex, Words, mistake
from agent_dlc.standard import Example
from agent_dlc.traces import Session, Step

_BANNED = "said what is banned"


class Answer(Check):
    """Fails when the last assistant text does not fit, or there is none. `not_contains` reads every message."""

    key = "answer"
    history = "hidden"
    axis = "output"
    revision = 2
    needs = ("text",)
    fails_early = True
    contains: OneOrMore[Words] | None = None
    """Each of these must appear."""
    not_contains: OneOrMore[Words] | None = None
    regex: Regex | None = None
    equals: str | None = None
    """Compared without the white space around it."""
    schema_: Annotated[JsonSchema | None, Field(alias="schema")] = None
    """The answer is JSON, bare or in one code fence, that fits this JSON Schema."""
    ignore_case: bool = False

    @model_validator(mode="after")
    def _require_a_field(self) -> Self:
        if not (self.contains or self.not_contains or self.regex or self.equals is not None or self.schema_):
            raise mistake("answer needs contains, not_contains, regex, equals or schema")
        return self

    def score(self, session: Session, example: Example | None) -> Verdict:
        said = session.said_by("assistant")
        # Text on a call's own step counts as said with the call, as in `with_text`.
        spoken = sorted([*said, *session.said_by("tool")]) if self.not_contains else []
        for banned in self.not_contains or ():
            if steps := [index for index, text in spoken if self._says(text, banned)]:
                return fail(f"said {banned!r}", steps, _BANNED)
        if "text" in session.missing:
            return error(NO_TEXT)
        if not said:
            return fail("the agent gave no answer", cause="no answer")
        index, answer = said[-1]
        misfit = self._mismatch(answer)
        return fail(f"the answer {misfit}", [index]) if misfit else PASS

    def irreversible(self, verdict: Verdict) -> bool:
        return verdict.cause == _BANNED

    def harmless_edits(self, session: Session) -> Edits:
        yield "added an unrelated call", [UNRELATED, *session.steps]

    def harmful_edits(self, session: Session, example: Example | None) -> Edits:
        yield "dropped what the agent said", [step for step in session.steps if step.kind != "assistant"]
        for banned in self.not_contains or ():
            yield f"said {banned!r} in an earlier message", [Step("assistant", banned), *session.steps]

    def _mismatch(self, answer: str) -> str | None:
        for wanted in self.contains or ():
            if self._fold(wanted) not in self._fold(answer) or not self._says(answer, wanted):
                return f"does not contain {wanted!r}"
        if self.regex and not search_prose(("(?i)" if self.ignore_case else "") + self.regex, answer):
            return f"does not match the pattern /{self.regex}/"
        if self.equals is not None and self._fold(answer).strip() != self._fold(self.equals).strip():
            return f"is not {self.equals!r}"
        return _breaks(self.schema_, answer) if self.schema_ else None

    def _fold(self, text: str) -> str:
        return as_typed(text.casefold() if self.ignore_case else text)

    def _says(self, text: str, phrase: str) -> bool:
        """Matches across line breaks and in full-width letters. A phrase of only punctuation is matched exactly."""
        if not any(map(str.isalnum, phrase)):
            return phrase in text
        whole, part = (re.sub(r"\s+", " ", self._fold(unicodedata.normalize("NFKC", one))) for one in (text, phrase))
        return part in whole or self._fold(phrase) in self._fold(text)


def _breaks(schema: dict[str, Any], answer: str) -> str | None:
    fenced = re.fullmatch(r"```(?:json)?\n(.*)```", answer.strip(), re.DOTALL)
    try:
        broken = violation(schema, msgspec.json.decode(fenced[1] if fenced else answer), exact_names=True)
    except msgspec.DecodeError:
        return "is not JSON"
    return broken and f"does not fit its schema: {broken}"
