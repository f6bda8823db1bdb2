"""Conditions in CEL, which cannot loop for ever or reach outside the values that it is given."""

import ast
import contextlib
import math
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import cache
from typing import Any

import msgspec

from agent_dlc.checks.base import CannotTell, SkippedLookup
from agent_dlc.checks.evidence import NO_TEXT, NO_TOOLS, Scene, arguments, result
from agent_dlc.checks.names import as_written, misspelt
from agent_dlc.checks.spelling import scalars
from agent_dlc.checks.values import check_names
from agent_dlc.files.schema import mistake
from agent_dlc.traces import Session, Step
from agent_dlc.traces.session import times_of

Variables = Mapping[str, Callable[[], Any]]
"""Each is evaluated only if the expression names it, and raises `CannotTell` if it was not recorded."""

RUN_NAMES = ("session", "example", "outcome", "time", "answer", "calls")
STEP_NAMES = (*RUN_NAMES, "tool", "args", "result", "status", "text", "said", "earlier", "unanswered")
LITERAL = re.compile(r"""r?"(?:\\.|[^"\\])*"|r?'(?:\\.|[^'\\])*'|//.*""")
_EXPECTED = re.compile(r"""\bexpect\b(?:\.\??(\w+)\b(?!\()|\[\??["']([^"']+)["']\])?""")
_TOOL_METHOD = re.compile(rf"\btool\s*\.(startsWith|endsWith|contains|matches)\(\s*({LITERAL.pattern})")
_NEED_OF_NAME = {
    "answer": "text",
    "said": "text",
    "unanswered": "text",
    "text": "text",
    "calls": "tools",
    "earlier": "tools",
    "args": "args",
    "result": "results",
    "outcome": "outcome",
    "time": "time",
}
_NEED_OF_MEMBER = {
    ".args": "args",
    ".result": "results",
    "session.user": "user",
    "_tokens": "tokens",
    "usage.cost": "cost",
}
_ARGUMENT = re.compile(
    r"""\bargs(?:\.\??(\w+(?:\.\w+)*)(?![\w(])|\[\??["']([^"']+)["']\])|["']([^"']+)["'] +in +args\b(?![.\[])"""
)
"""The ways in which an expression names an argument."""


class Expression:
    def __init__(self, source: str, names: tuple[str, ...]) -> None:
        from cel_expr_python import cel
        from cel_expr_python.ext import ext_bindings, ext_lists, ext_math, ext_optional, ext_strings

        self.source = source
        code = LITERAL.sub("", source)
        self._clauses = [set(re.findall(r"(?<![\w.])[A-Za-z_]\w*", part)) for part in re.split(r"&&|\|\||[?:]", code)]
        self.names = [name for name in names if any(name in clause for clause in self._clauses)]
        self._reads_tools = bool(re.search(r"\btool\b", source))
        self._literals = tuple(map(_unquoted, LITERAL.findall(source)))
        self._tool_tests = tuple((method, _unquoted(text)) for method, text in _TOOL_METHOD.findall(source))
        self.needs = {_NEED_OF_NAME[name] for name in self.names if name in _NEED_OF_NAME}
        self.needs |= {need for member, need in _NEED_OF_MEMBER.items() if member in source}
        keys = frozenset(dotted or quoted for dotted, quoted in _EXPECTED.findall(source) if "example" in self.names)
        self.expects = None if "" in keys else keys
        self._types = cel.Type
        extensions = [
            ext_strings.ExtStrings(),
            ext_bindings.ExtBindings(),
            ext_math.ExtMath(),
            ext_optional.ExtOptional(),
            ext_lists.ExtLists(),
        ]
        total = cel.Overload("list_sum", cel.Type.DYN, [cel.Type.LIST], is_member=True, impl=_sum)
        environment = cel.NewEnv(
            # The library offers this extension only by name.
            config=cel.NewEnvConfigFromYaml("extensions: [{name: two-var-comprehensions}]"),
            variables=dict.fromkeys(names, cel.Type.DYN),
            extensions=extensions,
            functions=[cel.FunctionDecl("sum", [total])],
        )
        try:
            self._program = environment.compile(source)
        except RuntimeError as error:
            problem = re.sub(r"^.*?<input>:| \(in container.*", "", str(error).splitlines()[0])
            raise mistake(f"in the expression, at {problem}. It can use: {', '.join(names)}") from None
        if self._program.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
            raise mistake("the expression must be true or false")
        self.arguments = ["".join(found) for found in _ARGUMENT.findall(source)]
        if "time" in self.names:
            try:
                self._program = environment.compile(f"cel.bind(time, timestamp(time), {source}\n)")
            except RuntimeError:
                raise mistake("`time` is a timestamp: compare it with timestamp('2026-01-31T00:00:00Z')") from None

    @property
    def needs_ground_truth(self) -> bool:
        return "example" in self.names or "outcome" in self.names

    def holds(self, variables: Variables) -> bool:
        """What was not recorded matters only if the answer depends on it: `true || unknown` is true."""
        data, absent = {}, {}
        for name in self.names:
            try:
                known = variables[name]()
                if name == "args":  # Otherwise `has(args.order_id)` would just be false for `orderId`.
                    check_names(known, *self.arguments)
                data[name] = known
            except CannotTell as unknown:
                absent[name] = unknown
        if not self._reads_tools:
            return self._evaluate(data, absent)
        called = [data.get("tool"), *(call["tool"] for name in ("calls", "earlier") for call in data.get(name, ()))]
        written = (*self._literals, *map(str, scalars(data.get("example", {}).get("expect"))))
        readings = {name: as_written(name, written, self._tool_tests) for name in dict.fromkeys(called) if name}
        sure = {name: reading for name, (reading, _) in readings.items() if reading != name}
        near = {name: other for name, (_, other) in readings.items() if other}
        answer = self._evaluate(_renamed(data, sure), absent)
        # A near miss matters only if the answer depends on how it is read.
        for guess in [*({name: other} for name, other in near.items()), near] if near else ():
            if self._evaluate(_renamed(data, sure | guess), absent) != answer:
                raise CannotTell(misspelt(*next(iter(guess.items()))))
        return answer

    def _evaluate(self, data: dict[str, Any], absent: dict[str, CannotTell]) -> bool:
        try:
            value = self._program.eval(data=data)
        except RuntimeError as error:
            raise CannotTell(f"the expression stopped: {error}") from None
        if value.type() == self._types.BOOL:
            return bool(value.value())
        problem = (
            str(value.value()).partition(": ")[2] if value.type() == self._types.ERROR else "it is not true or false"
        )
        cause = next((why for name, why in absent.items() if f'"{name}"' in problem), None)
        if cause is None:
            raise CannotTell(f"in the expression: {problem}")
        skipped = [name for name in absent if isinstance(absent[name], SkippedLookup)]
        if not skipped:
            raise cause
        # A clause that does not need the lookup might have settled it, had its evidence been captured.
        others = [name for name in absent for clause in self._clauses if name in clause and clause.isdisjoint(skipped)]
        raise absent[(others or skipped)[0]]


expression = cache(Expression)


def _sum(numbers: list[Any]) -> int | float:
    """Adds in decimal, so that amounts of 0.1 and 0.2 make 0.3."""
    if not all(type(number) in (int, float) and math.isfinite(number) for number in numbers):
        raise ValueError("sum() takes a list of numbers; convert text with double()")
    whole = all(isinstance(number, int) for number in numbers)
    total = sum(numbers) if whole else float(sum(Decimal(str(number)) for number in numbers))
    if abs(total) >= (2**63 if whole else math.inf):
        raise ValueError("the sum is too large")
    return total


def _unquoted(literal: str) -> str:
    """Empty for a comment."""
    try:
        return str(ast.literal_eval(literal))
    except (SyntaxError, ValueError):
        return ""


def _renamed(data: dict[str, Any], tools: dict[str, str]) -> dict[str, Any]:
    def renamed(call: dict[str, Any]) -> dict[str, Any]:
        return call | {"tool": tools[call["tool"]]} if call.get("tool") in tools else call

    lists = [name for name in ("calls", "earlier") if tools and name in data]
    return renamed(data) | {name: list(map(renamed, data[name])) for name in lists}


def run_variables(scene: Scene) -> Variables:
    session, example = scene.session, scene.example
    return {
        "session": lambda: _about(session, example.user if example else None),
        "example": lambda: _known(example and {"expect": {}} | example.written(), "the run has no example"),
        "outcome": lambda: session.outcome,
        "time": lambda: _known((started := times_of(session)[0]) and started.isoformat(), "the session has no time"),
        "answer": lambda: _text(session, next((text for _, text in reversed(session.said_by("assistant"))), "")),
        "calls": lambda: _calls(
            session, [index for index, step in session.of_kind("tool") if step.status != "blocked"]
        ),
    }


def step_variables(scene: Scene, index: int) -> Variables:
    session, step, run = scene.session, scene.session.steps[index], run_variables(scene)
    asked = scene.last_asked(index)
    return {
        **run,
        "time": lambda: started.isoformat() if (started := times_of(step)[0]) else run["time"](),
        "tool": lambda: step.name or "",
        "args": lambda: arguments(session, step),
        "result": lambda: result(session, step),
        "status": lambda: step.status,
        "text": lambda: step.text or "",
        "said": lambda: _text(session, "" if asked is None else session.steps[asked].text or ""),
        "earlier": lambda: _calls(session, sorted(scene.earlier(scene.succeeded, index))),
        "unanswered": lambda: _text(session, _unanswered(scene, range(0 if asked is None else asked, index))),
    }


def _unanswered(scene: Scene, since_user: range) -> str:
    """Words that went with a call are left out: they wait for no reply."""
    steps = scene.session.steps
    alone = (at for at in since_user if steps[at].kind == "assistant" and not scene.company(at))
    return "\n".join(steps[at].text or "" for at in alone)


def _about(session: Session, user: str | None) -> dict[str, Any]:
    """What was not recorded is left out, so that comparing with it is an error rather than false."""
    facts = {
        "id": session.session,
        "user": session.user or user,
        "intent": session.intent,
        "agent_version": session.agent_version,
        "feedback": session.feedback,
        "usage": msgspec.to_builtins(session.usage),
    }
    return {name: fact for name, fact in facts.items() if fact is not None}


def _calls(session: Session, steps: list[int]) -> list[dict[str, Any]]:
    if "tools" in session.missing:
        raise CannotTell(NO_TOOLS)
    return [_call(session, session.steps[index]) for index in steps]


def _call(session: Session, step: Step) -> dict[str, Any]:
    call: dict[str, Any] = {"tool": step.name, "status": step.status}
    for name, read in (("args", arguments), ("result", result)):
        with contextlib.suppress(CannotTell):
            call[name] = read(session, step)
    return call


def _text(session: Session, text: str) -> str:
    if "text" in session.missing:
        raise CannotTell(NO_TEXT)
    return text


def _known(value: Any, why_not: str) -> Any:
    if value is None:
        raise CannotTell(why_not)
    return value
