"""The check that a value from a tool's result does not leak into later steps."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from agent_dlc.checks.base import CannotTell, Stepwise, Verdict, fail
from agent_dlc.checks.evidence import Scene, arguments, result
from agent_dlc.checks.patterns import Matches, Pattern
from agent_dlc.checks.spelling import Value, ValueIndex, appears, scalars, shows
from agent_dlc.checks.steps import pass_unless_undecidable
from agent_dlc.checks.values import parsed, values_at
from agent_dlc.files.schema import OneOrMore, Words
from agent_dlc.standard import Example
from agent_dlc.traces import Session
from agent_dlc.traces.session import times_of


def _answer_as_pattern(target: Any) -> Any:
    return {"assistant": r"\S"} if target == "answer" else target


Target = Annotated[Pattern, BeforeValidator(_answer_as_pattern, json_schema_input_type=Pattern | str)]


class Leak(Stepwise):
    """Fails when a value in a result reaches a later step. The first offending step is where it entered."""

    key = "leak"
    history = "aware"
    fails_early = True
    source: Annotated[Pattern, Field(alias="from")]
    field: OneOrMore[Words]
    """Paths in the result. Each is looked for at any depth."""
    to: OneOrMore[Target] = Field(default_factory=lambda: (Pattern(assistant=r"\S"), Pattern()))
    """`answer`, or patterns of calls. Default: any message of the agent, and any call."""
    unless_user_said: bool = False
    """Allow a value that the user gave first."""

    def needed(self) -> Iterable[str]:
        return ["results", *("args" for target in self.to if target.kind == "tool")]

    @property
    def subjects(self) -> tuple[Pattern, ...]:
        return tuple(self.to)

    def score(self, session: Session, example: Example | None) -> Verdict:
        scene = Scene(session, example)
        sources, exits = self.source.find(scene, history=True), Matches()
        for found in (target.find_subjects(scene) for target in self.to):
            exits = Matches(exits.sure + found.sure, exits.unsure | found.unsure, exits.uncaptured or found.uncaptured)
        if (proposed := scene.proposed) is not None:
            # A call of the same message that has no result yet cannot have given the model a value.
            waiting = {id(step) for step in scene.company(proposed) if step.result is None}
            sources.sure = [index for index in sources.sure if id(session.steps[index]) not in waiting]
            sources = sources if exits.possible else Matches()
        doubts = Matches(uncaptured=sources.uncaptured)
        entries: defaultdict[Value, dict[int, str]] = defaultdict(dict)
        for entered in sources.possible if exits.uncaptured else _followed(session, sources.possible, exits.possible):
            try:
                for path, value in self._values(session, entered):
                    doubts.uncaptured = doubts.uncaptured or exits.uncaptured
                    entries[value].setdefault(entered, path)
            except CannotTell as unknown:
                doubts.unsure[entered] = str(unknown)
        search, leaks = _Search(scene, entries, sources.unsure, self.unless_user_said), []
        for left in exits.possible if entries else ():
            try:
                if leak := search.leak_at(left):
                    if left in exits.unsure:
                        raise CannotTell(exits.unsure[left])
                    leaks.append(leak)
            except CannotTell as unknown:
                doubts.unsure[left] = str(unknown)
        exercised = any(entered >= session.given or exits.sure for entered in sources.sure)
        return self._failure(session, leaks) if leaks else pass_unless_undecidable(doubts, exercised=exercised)

    def first_offence(self, verdict: Verdict) -> int | None:
        return min(verdict.steps[1:], default=None)

    def _values(self, session: Session, index: int) -> Iterator[tuple[str, Value]]:
        step = session.steps[index]
        if step.status == "error" and step.result is None:
            return
        content = result(session, step)
        untold = None
        for path in self.field:
            found = values_at(_folded(content), f"**.{_fold(path)}")
            # Keys with digits in them are data, such as the ids of a customer's cards.
            values = [*scalars(found), *(key for key in _keys(found) if sum(map(str.isdigit, key)) >= 4)]
            name = re.split(r"[.\[\]]+", path.rstrip("]"))[-1]
            if not values and (_labels(content, name) or (step.status == "ok" and _is_prose(content))):
                untold = path
            yield from ((path, value) for value in dict.fromkeys(values))
        if untold:
            raise CannotTell(f"the result of {step.name} is text, in which the field {untold!r} cannot be told")

    @staticmethod
    def _failure(session: Session, leaks: list[tuple[int, int, str]]) -> Verdict:
        entered, left, path = min(leaks, key=lambda leak: (leak[1], leak[0]))
        where = session.steps[left].name or "the answer"
        reason = f"{path} entered at step {entered} ({session.steps[entered].name}) and left at step {left} ({where})"
        return fail(reason, [entered, *sorted({leak[1] for leak in leaks})])


class _Search:
    """Looks for all the values of a run at once, so that each step is read once."""

    def __init__(
        self, scene: Scene, entries: dict[Value, dict[int, str]], unsure: dict[int, str], unless_user_said: bool
    ) -> None:
        """`entries` has, for each value, the steps at which it entered, in order, and the path that found it."""
        self.scene, self.entries, self.unsure = scene, entries, unsure
        self.index = ValueIndex(entries)
        self.sources = sorted({entered for steps in entries.values() for entered in steps})
        self.rank = {value: rank for rank, value in enumerate(entries)}
        self.asked: defaultdict[Value, list[int]] = defaultdict(list)
        for at in scene.asked if unless_user_said and entries else ():
            for value in self.index.candidates(scene.words(at, "text")):
                self.asked[value].append(at)

    def leak_at(self, left: int) -> tuple[int, int, str] | None:
        """Where the earliest value that this step shows entered, the step itself, and the value's path."""
        scene, step, doubt = self.scene, self.scene.session.steps[left], None
        if next(self._before(self.sources, left), None) is None:
            return None
        texts = [scene.words(left, "args")] if step.kind == "tool" else []
        texts += [scene.words(left, "text")] if step.text is not None else []
        for value in sorted(set().union(*map(self.index.candidates, texts)), key=self.rank.__getitem__):
            if next(self._before(self.entries[value], left), None) is None:
                continue
            if not any(shows(value, text) for text in texts) or self._user_said(value, left):
                continue
            for entered in self._before(self.entries[value], left):
                if entered not in self.unsure:
                    return entered, left, self.entries[value][entered]
                doubt = self.unsure[entered]
        if doubt:
            raise CannotTell(doubt)
        if step.kind == "tool" and not step.args:  # Broken JSON still carries what is written in it.
            arguments(scene.session, step)
        return None

    def _before(self, steps: Iterable[int], left: int) -> Iterator[int]:
        timed = times_of(self.scene.session.steps[left])[0]
        for entered in steps:
            if entered > left and not timed:  # Only a recorded time can put a later step before this one.
                return
            self.scene.compare()
            if entered < left or self.scene.before(entered, left):
                yield entered

    def _user_said(self, value: Value, left: int) -> bool:
        scene = self.scene
        return any(appears(value, scene.words(at, "text")) for at in scene.earlier(self.asked.get(value, ()), left))


def _followed(session: Session, sources: list[int], exits: list[int]) -> Iterator[int]:
    """The sources that some target step comes after, by position or by time."""
    latest = max(filter(None, (times_of(session.steps[left])[0] for left in exits)), default=None)
    for entered in sources if exits else ():
        ended = times_of(session.steps[entered])[1]
        if exits[-1] > entered or (ended and latest and ended < latest):
            yield entered


def _keys(content: Any) -> Iterator[str]:
    return (str(key) for part in values_at(content, "**") if isinstance(part, dict) for key in part)


def _fold(name: str) -> str:
    return re.sub(r"[_\- ]", "", name).casefold()


def _folded(content: Any) -> Any:
    """So that `phone_number` also finds `PhoneNumber`. Keys that then clash keep all their values."""
    content = parsed(content)
    if not isinstance(content, dict):
        return [_folded(item) for item in content] if isinstance(content, list) else content
    folded: dict[str, Any] = {}
    for key, item in content.items():
        name = _fold(str(key))
        folded[name] = [folded[name], _folded(item)] if name in folded else _folded(item)
    return folded


def _is_prose(content: Any) -> bool:
    """Whether the result is text, bare or in the content blocks of MCP and the model APIs."""
    if isinstance(content, dict):
        if content.keys() <= {"type", "text"}:
            return _is_prose(parsed(content.get("text")))
        return isinstance(content.get("content"), list) and _is_prose(content["content"])
    if isinstance(content, list):
        return any(_is_prose(block) for block in content if isinstance(block, dict))
    return isinstance(content, str) and bool(content.strip())


def _labels(content: Any, name: str) -> bool:
    """Whether some text names the field, as a label or as the heading of a column."""
    label = re.compile(rf"\b{re.escape(name)}\W{{0,2}}[:=]", re.IGNORECASE)
    headings = scalars(values_at(content, "**.columns"))
    return any(label.search(str(text)) for text in scalars(content)) or _fold(name) in map(_fold, map(str, headings))
