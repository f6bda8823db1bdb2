"""From a command line as typed to the words that a program receives, with tree-sitter-bash."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from agent_dlc.checks.base import CannotTell
from agent_dlc.checks.shell.state import MANY, ONE, Scope, Walk, known

if TYPE_CHECKING:
    from tree_sitter import Language, Node

SECONDS = 5.0
STEPS = 200_000
_HEREDOC = re.compile(rb"""(?<!<)<<(-?)[ \t]*((?:'[^'\n]*'|"[^"\n]*"|\\.|[^\s;&|<>()'"`\\])++)""")
_REST_OF_LINE = re.compile(rb"""(?:[ \t]#[^\n]*|'[^']*'|"(?:\\.|[^"\\])*+"|\\.|[^\n])*+\n?""", re.S)
_FOLDED = re.compile(r"@heredoc-(raw|live)-((?:[0-9a-f]{2})*)")
_IN_WORD = re.compile(rb"(?:(?<!\\)(?:\\\\)*\\[ \t]|[^\s;&|()\\]\\\n|\r)\Z")
"""After these a `#` starts no comment."""
_BREAK = re.compile(rb"(?<!\\)\n")
_BEFORE_COMPOUND = re.compile(rb"(?:(?:time(?:\s+-p)?|coproc|!)[ \t]+)++(?=[({]|(?:if|for|while|until|case)\s)")
_ONE_LINE = {"command", "redirected_statement", "file_redirect", "declaration_command", "unset_command"}
_ONE_LINE |= {"variable_assignments", "variable_assignment", "concatenation"}

# Marks for what is special only outside quotes.
_GAP, _QUOTE, _OPEN, _COMMA, _CLOSE = "\ue002\ue003\ue004\ue005\ue006"
_MARK = str.maketrans("{,}", _OPEN + _COMMA + _CLOSE)
_UNMARK = str.maketrans(_OPEN + _COMMA + _CLOSE + _GAP, "{,} ", _QUOTE)
_BRACES = re.compile(f"{_OPEN}([^{_OPEN}{_CLOSE}]*(?:{_COMMA}|\\.\\.)[^{_OPEN}{_CLOSE}]*){_CLOSE}")
_BOTH = r"\\(?P<escaped>.)|`(?P<ticks>(?:\\.|[^`\\])*+)`|\$(?P<name>[A-Za-z_]\w*|[\d@*#?$!-])|\$\{(?P<braced>\w+|@)\}"
_BOTH += r"|(?P<complex>\$\{|\$\(\()|(?P<opens>\$\()"
_QUOTED = re.compile(_BOTH + r"""|(?P<quote>")|(?P<plain>[^\\`$"]+|.)""", re.S)
_BARE = re.compile(
    _BOTH + r"""|(?P<process>[<>]\()|'(?P<raw>[^']*)'|\$'(?P<ansi>(?:\\.|[^'\\])*+)'|(?P<quote>\$?")"""
    r"""|(?P<plain>[^\\`$"'<>]+|.)""",
    re.S,
)
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|[0-7]{1,3}|.)", re.S)
_LETTERS = {"n": "\n", "t": "\t", "r": "\r", "e": "\x1b", "\\": "\\", "'": "'", '"': '"'}


class WorkLimit:
    """Limits the work spent on parsing one call. Past the limit, the call is undecidable."""

    def __init__(self) -> None:
        self._left = STEPS
        self._deadline = time.monotonic() + SECONDS

    @property
    def spent(self) -> bool:
        return self._left < 0 or time.monotonic() > self._deadline

    def spend(self, steps: int = 1, characters: int = 0) -> None:
        self._left -= steps + characters // 100
        if self.spent:
            raise CannotTell("the command line is too long or too deeply nested to follow")


class Script(NamedTuple):
    root: Node
    source: bytes

    def text(self, first: Node, last: Node | None = None) -> str:
        return self.source[first.start_byte : (last or first).end_byte].decode(errors="replace").lstrip()

    def words(self, nodes: list[Node]) -> list[str]:
        """As typed. The parser cuts some words in two, as at an escaped newline."""
        spans: list[list[Node]] = []
        for node in sorted(nodes, key=lambda node: node.start_byte):
            if spans and not self.source[spans[-1][1].end_byte : node.start_byte].replace(b"\\\n", b""):
                spans[-1][1] = node
            else:
                spans.append([node, node])
        return [self.text(first, last) for first, last in spans]


def parse(text: str, work_limit: WorkLimit) -> Script:
    script = _tree(text.encode(errors="replace") + b"\n", work_limit)
    start = 0
    while found := _HEREDOC.search(script.source, start):
        start = found.start() + 2
        token = script.root.descendant_for_byte_range(found.start(), start)
        if token and token.type in ("<<", "<<-") and token.parent and token.parent.type != "binary_expression":
            script = _tree(_fold_heredoc(script.source, found), work_limit)
    while edits := sorted(set(_repairs(script, work_limit)), reverse=True):
        source = bytearray(script.source)
        for start, end, replacement in edits:
            source[start:end] = replacement
        script = _tree(bytes(source), work_limit)
    return script


def heredoc(target: str) -> tuple[str, bool] | None:
    """The body that `parse` folded into a redirection's target, and whether the shell expands it."""
    found = _FOLDED.fullmatch(target)
    return (bytes.fromhex(found[2]).decode(errors="replace"), found[1] == "live") if found else None


@cache
def _bash() -> Language:
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def _tree(source: bytes, work_limit: WorkLimit) -> Script:
    from tree_sitter import Parser

    work_limit.spend(5, len(source))
    # Fed in pieces, so that a parse which has turned quadratic can be cut short.
    tree = Parser(_bash()).parse(lambda at, _: b"" if work_limit.spent else source[at : at + 256])
    work_limit.spend()
    return Script(tree.root_node, source)


def _fold_heredoc(source: bytes, found: re.Match[bytes]) -> bytes:
    """Makes a heredoc a plain redirection, since the parser misreads much of what is in and around one."""
    delimiter = re.sub(rb"""['"\\]""", b"", found[2])
    line = _REST_OF_LINE.match(source, found.end())
    assert line  # It matches the empty text.
    rest = source[line.end() :]
    live = delimiter == found[2]
    start = rb"(?m)^(?<![^\\]\\\n)" if live else rb"(?m)^"
    end = re.search(start + (rb"\t*" if found[1] else b"") + re.escape(delimiter) + rb"(?:\n|\Z|(?=\)\"?$))", rest)
    body, after = (rest[: end.start()], rest[end.end() :]) if end else (rest, b"")
    if found[1]:
        body = re.sub(rb"(?m)^\t+", b"", body)
    kind = b"live" if live else b"raw"
    return b"%s<@heredoc-%s-%s %s%s" % (source[: found.start()], kind, body.hex().encode(), line[0], after)


def _repairs(script: Script, work_limit: WorkLimit) -> Iterator[tuple[int, int, bytes]]:
    stack = [script.root]
    while stack:
        work_limit.spend()
        node = stack.pop()
        children = [child for child in node.children if child.type != "comment"]
        stack += children
        for comment in (child for child in node.children if child.type == "comment"):
            if _IN_WORD.search(script.source, max(0, comment.start_byte - 40), comment.start_byte):
                yield comment.start_byte, comment.start_byte, b"\\"
        if node.type in ("command", "negated_command") and (
            prefix := _BEFORE_COMPOUND.match(script.source, node.start_byte)
        ):
            # These are read as a name. A test stands in for `!`, so that what follows is not taken as sure.
            yield prefix.start(), prefix.end(), b"[ ? ] && " if b"!" in prefix[0] else b""
            del stack[len(stack) - len(children) :]
        elif node.type in _ONE_LINE:
            for left, right in pairwise(children):
                # A swallowed newline turns the next command into arguments.
                if _BREAK.search(script.source[left.end_byte : right.start_byte + 1]):
                    yield left.end_byte, left.end_byte, b";"


def unescape(text: str) -> str:
    """Backslash escapes, as in `$'...'` and `printf`."""

    def character(found: re.Match[str]) -> str:
        code = found[1]
        if code[0] in "01234567":
            return chr(int(code, 8))
        return chr(int(code[1:], 16)) if len(code) > 1 else _LETTERS.get(code, found[0])

    return _ESCAPE.sub(character, text)


class Expander:
    """`substitute` follows a command substitution and gives its output; `pipe` does so for `<(...)`, giving a path."""

    def __init__(
        self,
        scope: Scope,
        work_limit: WorkLimit,
        substitute: Callable[[str], Walk[str]],
        pipe: Callable[[str], Walk[str]],
    ) -> None:
        self._scope, self._work_limit, self._substitute, self._pipe = scope, work_limit, substitute, pipe

    def fields(self, words: list[str]) -> Walk[list[str]]:
        fields: list[str] = []
        for word in words:
            stack = [(yield self._marked(word, split=True))]
            while stack:
                text = stack.pop()
                self._work_limit.spend(1, len(text))
                if braces := _BRACES.search(text):
                    choices = braces[1].split(_COMMA) if _COMMA in braces[1] else [MANY]
                    stack += [text[: braces.start()] + each + text[braces.end() :] for each in reversed(choices)]
                else:
                    fields += [part.translate(_UNMARK) for part in text.split(_GAP) if part]
        return fields

    def text(self, word: str, heredoc: bool = False) -> Walk[str]:
        """Where the shell does not split: an assignment, a redirection or a heredoc's body."""
        marked: str = yield self._marked(word, split=False, heredoc=heredoc)
        return marked.translate(_UNMARK)

    def _marked(self, word: str, split: bool, heredoc: bool = False) -> Walk[str]:
        parts, at, quoted, vague = [], 0, heredoc, False
        word = word.replace('"$@"', "${@}") if split and self._scope.positional == ("",) else word
        while token := (_QUOTED if quoted else _BARE).match(word, at):
            kind, at = token.lastgroup or "", token.end()
            text = token[kind]
            if kind == "quote" and not heredoc:
                quoted, text = not quoted, _QUOTE
            elif kind in ("name", "braced"):
                text = self._variable(text, split and not quoted)
            elif kind == "complex":
                # The value is unknown, but what is substituted inside still runs.
                vague = True
                self._forget(word, at)
                text = MANY if text == "${" and (not quoted or "@" in word) else ONE
            elif kind == "ticks":
                output = yield self._substitute(re.sub(r"\\([`\\$])", r"\1", text))
                text = self._split(output, split and not quoted)
            elif kind in ("opens", "process"):
                inner = self._enclosed(word, at)
                at += len(inner) + 1
                output = yield (self._substitute(inner) if kind == "opens" else self._pipe(text[0] + inner))
                text = self._split(output, split and not quoted)
            else:
                text = _literal(kind, text, quoted, heredoc)
            self._work_limit.spend(1, len(text))
            parts.append(text)
        marked = "".join(parts)
        return _blurred(marked) if vague and not heredoc else marked

    def _forget(self, word: str, at: int) -> None:
        if assigned := re.compile(r"(\w+):?=").match(word, at):
            self._scope.assign(assigned[1], ONE)

    def _variable(self, name: str, split: bool) -> str:
        positional = self._scope.positional
        if name in ("@", "*"):
            if positional is None:
                return MANY
            return self._split((_GAP if name == "@" else " ").join(positional[1:]), split)
        if name in ("?", "$", "!", "#"):
            return ONE
        if name.isdecimal() and len(name) < 4 and positional is not None:
            return self._split("".join(positional[int(name) :][:1]) if int(name) else positional[0] or ONE, split)
        return self._split(self._scope.variables.get(name, ONE), split)

    def _split(self, value: str, split: bool) -> str:
        if not split:
            return value
        if "IFS" in self._scope.variables:
            return MANY
        return re.sub(r"[ \t\n]+", _GAP, value if known(value) else value.replace(ONE, MANY))

    def _enclosed(self, word: str, start: int) -> str:
        """Up to the bracket that ends a substitution: the first at which it parses."""
        end = start - 1
        while (end := word.find(")", end + 1)) >= 0:
            inner = word[start:end]
            if not inner.strip() or not parse(f"( {inner})", self._work_limit).root.has_error:
                return inner
        raise CannotTell("a substitution in the command line cannot be parsed")


def _literal(kind: str, text: str, quoted: bool, heredoc: bool) -> str:
    if kind == "escaped":
        kept = quoted and text not in ("$`\\" if heredoc else '$`\\"')
        return "" if text == "\n" else "\\" + text if kept else text
    if kind in ("raw", "ansi"):
        return _QUOTE + (text if kind == "raw" else unescape(text))
    return text if quoted else text.translate(_MARK)


def _blurred(marked: str) -> str:
    """Drops the inside of `${...}` and `$((...))`, keeping what stands around them."""
    start = min(at for at in (marked.find(ONE), marked.find(MANY)) if at >= 0)
    end = max(marked.rfind(character) for character in (ONE, MANY, _CLOSE, "}", ")"))
    return marked[:start] + (MANY if MANY in marked else ONE) + marked[end + 1 :]
