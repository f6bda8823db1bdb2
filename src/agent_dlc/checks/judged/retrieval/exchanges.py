"""A session as questions and their answers, and the sources that the agent had for each."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from agent_dlc.checks.base import CannotTell
from agent_dlc.checks.evidence import NO_TEXT, NO_TOOLS, result
from agent_dlc.checks.names import is_named
from agent_dlc.checks.values import parsed
from agent_dlc.traces import Session, Step
from agent_dlc.traces.values import as_text

# Where retrievers put a chunk's words, and a list of chunks.
_TEXT = ("text", "page_content", "content", "chunk", "snippet", "passage", "body", "document", "json")
_LISTS = ("retrievalResults", "results", "passages", "chunks", "documents", "matches", "hits")
_DIVIDERS = (r"(?m)^[ \t]*(?:-{3,}|={3,})\s*$", r"(?m)^(?=\[\d+\]\s|Score: [\d.]+\s*$)", r"\n\s*\n")


@dataclass(frozen=True)
class Grounding:
    kind: Literal["passage", "result", "user"]
    step: int
    text: str


@dataclass(frozen=True)
class Exchange:
    question: str
    said: tuple[tuple[int, str], ...]
    """Every message of the agent's reply, with its step. None, if the reply is empty."""
    steps: range
    """From the question to the end of the reply."""

    @property
    def answer(self) -> str:
        return "\n".join(text for _, text in self.said)


def exchanges_of(session: Session) -> list[Exchange]:
    """Messages in a row are one question. One that the agent did nothing about, such as a goodbye, is left out."""
    if "text" in session.missing:
        raise CannotTell(NO_TEXT)
    steps = session.steps
    starts = [at for at, _ in session.of_kind("user") if at == 0 or steps[at - 1].kind != "user"]
    # An agent may greet first. What it does with no question at all is still an answer.
    starts = starts or [0]
    found = []
    for start, end in zip(starts, [*starts[1:], len(steps)], strict=True):
        if any(step.kind != "user" for step in steps[start:end]):
            spoken = [
                (at, steps[at].kind, text) for at in range(start, end) if (text := (steps[at].text or "").strip())
            ]
            said = tuple((at, text) for at, kind, text in spoken if kind == "assistant")
            question = "\n".join(text for _, kind, text in spoken if kind == "user")
            found.append(Exchange(question, said, range(start, said[-1][0] + 1 if said else end)))
    return found


@dataclass(frozen=True)
class SessionSources:
    """The passages, tool results and user messages of a session that can support an answer."""

    session: Session
    tools: tuple[str, ...]

    def searches(self, steps: range) -> list[tuple[int, Step]]:
        return [(at, self.session.steps[at]) for at in steps if self._retrieves(self.session.steps[at])]

    def passages(self, steps: range) -> list[Grounding]:
        """A chunk that came back twice counts once."""
        found: dict[str, Grounding] = {}
        for at, step in self.searches(steps):
            for text in self._chunks(step) if step.status == "ok" else ():
                found.setdefault(text, Grounding("passage", at, text))
        return list(found.values())

    def sources(self, end: int) -> list[Grounding]:
        """All that came before a step. The agent's own messages are not sources."""
        found = self.passages(range(end))
        for at, step in enumerate(self.session.steps[:end]):
            if step.kind == "user" and step.text:
                found.append(Grounding("user", at, step.text))
            elif step.kind == "tool" and step.result is not None and not self._retrieves(step):
                found.append(Grounding("result", at, as_text(step.result)))
        return found

    def check_passages(self) -> None:
        """Raises if passages were not captured, so that they are not mistaken for an empty search."""
        if "tools" in self.session.missing:
            raise CannotTell(NO_TOOLS)
        called = next((step for _, step in self.session.of_kind("tool")), None)
        if called and not self.tools and not self.searches(range(len(self.session.steps))):
            raise CannotTell(f"no step has `passages`; name the retriever in `tool`, if it is {called.name} or another")

    def check_results(self) -> None:
        if "tools" in self.session.missing:
            raise CannotTell(NO_TOOLS)
        for _, step in self.session.of_kind("tool"):
            if step.status == "ok" and step.passages is None:
                result(self.session, step)

    def _retrieves(self, step: Step) -> bool:
        if self.tools:
            return step.kind == "tool" and is_named(step.name or "", self.tools)
        return step.passages is not None

    def _chunks(self, step: Step) -> list[str]:
        if step.passages is None:
            return chunks_of(result(self.session, step))
        if any(passage.text is None for passage in step.passages):
            raise CannotTell(f"the text of the passages from {step.name} was not captured")
        return _filled([passage.text or "" for passage in step.passages])


def chunks_of(value: Any) -> list[str]:
    """A list's items are the chunks. Text that holds them all is split at its rules, numbers or blank lines."""
    value = _unwrapped(value)
    if isinstance(value, list):
        return _filled([text for item in value for text in _item(item)])
    if not isinstance(value, str):
        return _filled(list(_item(value)))
    splits = (_filled(re.split(divider, value)) for divider in _DIVIDERS)
    return next((chunks for chunks in splits if len(chunks) > 1), _filled([value]))


def _unwrapped(value: Any) -> Any:
    """Without the envelopes of a tool protocol or a search API."""
    value = parsed(value)
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict) and _is_block(value[0]):
        return _unwrapped(value[0].get("text", value[0].get("json")))
    if isinstance(value, dict):
        for key in (*_LISTS, "content", "body", "result", "data"):
            if isinstance(value.get(key), list | dict | str):
                return _unwrapped(value[key])
    return value


def _is_block(item: dict[str, Any]) -> bool:
    return item.keys() <= {"type", "text", "json"}


def _item(item: Any) -> Iterator[str]:
    if isinstance(item, list):
        yield from (text for inner in item for text in _item(inner))
    elif isinstance(item, dict) and (key := next((key for key in _TEXT if item.get(key)), None)):
        title = [item["title"]] if isinstance(item.get("title"), str) else []
        yield "\n".join([*title, *_item(item[key])])
    elif item:
        yield as_text(item)


def _filled(texts: Sequence[str]) -> list[str]:
    return [text.strip() for text in texts if text.strip()]
