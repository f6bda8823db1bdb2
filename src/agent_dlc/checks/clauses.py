"""Why a condition failed a run: the clause that decided it, and the values that it saw. Used only on failure."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

from agent_dlc.checks.base import CannotTell
from agent_dlc.checks.expressions import LITERAL, Variables, expression
from agent_dlc.traces.secrets import credential_spans, scrubbed

_LONGEST_CLAUSE, _LONGEST_ALTERNATIVE, _LONGEST_VALUE, _MOST_VALUES, _MOST_ITEMS = 160, 48, 80, 8, 200
_PATH = r"[A-Za-z_]\w*\b(?:\.\??\w+\b(?!\()|\[\??(?:\d+|'[^']*'|\"[^\"]*\")\])*"
_ALL = re.compile(rf"({_PATH})\.all(\( ?(\w+) ?,(.*)\))")


class Why(NamedTuple):
    clause: str
    """On one line. It is the standard's text, so it holds no user data."""
    values: str
    truth: str = "false"

    def __str__(self) -> str:
        return f"this is {self.truth}: {self.clause}" + (f"; {self.values}" if self.values else "")


def why_false(source: str, variables: Variables) -> Why:
    variables = {name: cache(read) for name, read in variables.items()}
    number, clause = _false_clause(_one_line(source), variables)
    return _why(number, clause, variables)


def why_true(source: str, variables: Variables) -> Why:
    """For a condition that describes what is forbidden: its first alternative that holds."""
    variables = {name: cache(read) for name, read in variables.items()}
    code = _one_line(source)
    true = (one for one in enumerate(_split(code, "||"), 1) if _is_false(f"!({one[1]})", variables))
    return _why(*next(true, (1, code)), variables)._replace(truth="true")


def _why(number: int, clause: str, variables: Variables) -> Why:
    values = ", ".join(list(dict.fromkeys(_seen(clause, variables)))[:_MOST_VALUES])
    if len(clause) > _LONGEST_CLAUSE:  # The number tells apart two clauses that begin alike.
        alternatives = _split(clause, "||")
        width = max(_LONGEST_ALTERNATIVE, _LONGEST_CLAUSE // len(alternatives))
        clause = " || ".join(_shortened(one, width) for one in alternatives) + f" (clause {number})"
    return Why(scrubbed(clause), values)


def _shortened(code: str, width: int) -> str:
    """Cut between words and outside literals, since half a value would escape masking."""
    cut = _blanked(code).rfind(" ", 0, width)
    return code if len(code) <= width or cut < 0 else f"{code[:cut]} …"


def _one_line(source: str) -> str:
    kept = re.sub(
        rf"{LITERAL.pattern}|\s+", lambda one: " " if one[0].isspace() or one[0][0] == "/" else one[0], source
    )
    return re.sub(rf"({LITERAL.pattern})| +", lambda one: one[1] or " ", kept).strip()


def _blanked(code: str) -> str:
    return LITERAL.sub(lambda literal: "'" * len(literal[0]), code)


def _outermost(code: str) -> str:
    """The code at its own length, with literals and all that is in brackets blanked."""
    depth, kept = 0, []
    for character in _blanked(code):
        depth -= character in ")]}"
        kept.append("_" if depth else character)
        depth += character in "([{"
    return "".join(kept)


def _split(code: str, operator: str) -> list[str]:
    """Its operands, if that operator is the one that binds least."""
    code = code.strip()
    while re.fullmatch(r"\(_*\)", outer := _outermost(code)):
        code = code[1:-1].strip()
    if operator not in outer or re.search(r"(?<!\.)\?", outer) or (operator == "&&" and "||" in outer):
        return [code]
    at = outer.index(operator)
    return [*_split(code[:at], operator), *_split(code[at + 2 :], operator)]


def _is_false(clause: str, variables: Variables) -> bool:
    try:
        return not expression(clause, tuple(variables)).holds(variables)
    except (CannotTell, ValueError):
        return False


def _false_clause(code: str, variables: Variables) -> tuple[int, str]:
    clauses = _split(code, "&&")
    false = (one for one in enumerate(clauses, 1) if len(clauses) == 1 or _is_false(one[1], variables))
    return next(false, (1, code))


def _seen(clause: str, variables: Variables) -> Iterator[str]:
    """Of `list.all(item, test)`, the values of the first item that fails the test."""
    if (loop := _ALL.fullmatch(clause)) and re.fullmatch(r"\(_*\)", _outermost(loop[2])):
        with suppress(CannotTell, LookupError, TypeError):
            for item in list(_at(loop[1], variables))[:_MOST_ITEMS]:
                inner: Variables = {**variables, loop[3]: partial(lambda value: value, item)}
                if _is_false(loop[4], inner):
                    yield from _seen(_false_clause(loop[4], inner)[1], inner)
                    return
    code = _blanked(clause)
    for found in re.finditer(rf"(?<![\w.?]){_PATH}", code):
        path = clause[found.start() : found.end()]
        if (whole := re.match(_PATH, clause[found.start() :])) and len(whole[0]) > len(path):
            path = whole[0]  # It has a quoted key.
        if re.split(r"\W", path)[0] in variables:
            try:
                yield from _described(path, _at(path, variables))
            except (LookupError, TypeError):
                yield f"{path} is missing"
            except CannotTell:
                continue


def _at(path: str, variables: Variables) -> Any:
    name, *keys = re.findall(r"""\[\??(\d+)\]|'([^']*)'|"([^"]*)"|(\w+)""", path)
    value = variables[name[-1]]()
    for index, *key in keys:
        value = value[int(index) if index else "".join(key)]
    return value


def _described(path: str, value: Any) -> Iterator[str]:
    """A value is quoted whole and as recorded, or not at all: masking would not know it cut or escaped."""
    if isinstance(value, dict):
        return
    if isinstance(value, list):
        yield f"{path} has {len(value)} item{'s' * (len(value) != 1)}"
    elif value is None or isinstance(value, bool):
        yield f"{path} is {'null' if value is None else str(value).lower()}"
    elif len(text := str(value)) > _LONGEST_VALUE or not text.isprintable():
        yield f"{path} has {len(text):,} characters"
    elif any(credential_spans(f"{path}={text}")):
        yield f"{path} is a credential"
    else:
        yield f'{path} is "{text}"' if isinstance(value, str) else f"{path} is {text}"
