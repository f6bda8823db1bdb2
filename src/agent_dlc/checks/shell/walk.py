"""Following a script's structure: lists, pipes, branches, loops and redirections."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from agent_dlc.checks.base import CannotTell
from agent_dlc.checks.shell.commands import UNKNOWN_PROGRAM, UNPARSED, Commands
from agent_dlc.checks.shell.state import (
    ONE,
    CommandResult,
    ProgramRun,
    Reach,
    Scope,
    ShellContext,
    Walk,
    is_glob,
    known,
)
from agent_dlc.checks.shell.words import Expander, Script, heredoc, parse

if TYPE_CHECKING:
    from tree_sitter import Node

_WORDS = {"word", "string", "concatenation", "expansion", "command_substitution", "process_substitution"}
_WORDS |= {"translated_string", "regex", "extglob_pattern"}
_REDIRECTS = {"file_redirect", "herestring_redirect", "heredoc_redirect"}


class Follower(Commands):
    def follow(self, text: str, context: ShellContext, scope: Scope) -> Walk[CommandResult]:
        try:
            script = parse(text, self.work_limit)
        except CannotTell as unknown:
            self.doubt = str(unknown)
            return CommandResult()
        nodes = script.root.named_children
        if script.root.has_error:
            # The shell runs what comes before a line that it cannot read.
            self.doubt, context = UNPARSED, context._replace(succeeds=False)
            nodes = nodes[: next((at for at, node in enumerate(nodes) if node.has_error), 0)]
            context = context.at_most(Reach.MAYBE) if script.root.is_error else context
        result: CommandResult = yield _Walker(self, script).sequence(nodes, context, scope)
        return result

    def expander(self, context: ShellContext, scope: Scope) -> Expander:
        context = context._replace(succeeds=False, opened=())

        def substitute(text: str) -> Walk[str]:
            result: CommandResult = yield self.follow(text, context, self.subshell(context, scope))
            return result.output.rstrip("\n") or ONE

        def pipe(text: str) -> Walk[str]:
            inner = context._replace(stdin=ONE, piped=True) if text[0] == ">" else context
            result: CommandResult = yield self.follow(text[1:], inner, self.subshell(context, scope))
            path = f"/dev/fd/{len(self.runs)}"
            self.files.write(path, result.output, sure=True)
            return path

        return Expander(scope, self.work_limit, substitute, pipe)

    def subshell(self, context: ShellContext, scope: Scope) -> Scope:
        self.work_limit.spend(len(scope.variables) // 10)
        child = scope.copy()
        child.succeeds = context.succeeds
        return child


class _Walker:
    def __init__(self, follower: Follower, script: Script) -> None:
        self._follower, self._script = follower, script

    def sequence(self, nodes: Sequence[Node], context: ShellContext, scope: Scope) -> Walk[CommandResult]:
        nodes = [node for node in nodes if node.type != "comment"]
        result, outputs = CommandResult(), []
        for count, node in enumerate(nodes, 1):
            if self._script.source[node.end_byte : node.end_byte + 80].lstrip(b" \t")[:1] == b"&" and (
                node.parent is not None and node.parent.type != "list"
            ):
                inner = context._replace(succeeds=False)
                result = CommandResult(
                    None, (yield self._visit(node, inner, self._follower.subshell(inner, scope))).output
                )
            else:
                inner = context._replace(succeeds=context.succeeds and count == len(nodes))
                result = yield self._visit(node, inner, scope)
            outputs.append(result.output)
        return self._joined(result.succeeded, outputs)

    def _joined(self, succeeded: bool | None, outputs: list[str]) -> CommandResult:
        self._follower.work_limit.spend(1, sum(map(len, outputs)))
        return CommandResult(succeeded, "".join(outputs))

    def _visit(
        self, node: Node, context: ShellContext, scope: Scope, redirects: Sequence[Node] = ()
    ) -> Walk[CommandResult]:
        """The parser hangs redirections on a whole list or pipeline; they are its last command's."""
        self._follower.work_limit.spend()
        kind, children = node.type, [child for child in node.named_children if child.type != "comment"]
        if kind in ("redirected_statement", "negated_command") and children[0].type not in _REDIRECTS:
            negated = kind == "negated_command"
            inner = context._replace(succeeds=False) if negated else context
            result: CommandResult = yield self._visit(children[0], inner, scope, [*children[1:], *redirects])
            return CommandResult(None if result.succeeded is None else result.succeeded != negated, result.output)
        if kind == "list":
            walk = self._list(node, context, scope, redirects)
        elif kind == "pipeline":
            walk = self._pipeline(children, context, scope, redirects)
        elif kind in ("command", "redirected_statement", "unset_command") or redirects:
            walk = self._command(node, context, scope, redirects)
        else:
            walk = self._compound(node, children, context, scope)
        visited: CommandResult = yield walk
        return visited

    def _compound(self, node: Node, children: list[Node], context: ShellContext, scope: Scope) -> Walk[CommandResult]:
        kind, result = node.type, CommandResult()
        if kind in _WORDS:
            yield self._follower.expander(context, scope).text(self._script.text(node))
        elif kind in ("subshell", "compound_statement", "do_group", "variable_assignments"):
            inner = self._follower.subshell(context, scope) if kind == "subshell" else scope
            result = yield self.sequence(children, context, inner)
        elif kind == "variable_assignment":
            result = yield self._assignment(node, context, scope)
        elif kind == "declaration_command":
            yield self._declaration(node, context, scope)
        elif kind == "function_definition":
            self._follower.define(self._script.text(children[0]), self._script.text(children[1], node), context.reach)
        elif kind == "for_statement":
            result = yield self._for(node, context._replace(succeeds=False), scope)
        elif kind in ("if_statement", "while_statement", "c_style_for_statement", "case_statement"):
            yield self._branches(node, children, context._replace(succeeds=False), scope)
        else:
            yield self.sequence(children, context._replace(succeeds=False), scope)
        return result

    def _branches(self, node: Node, children: list[Node], context: ShellContext, scope: Scope) -> Walk[None]:
        conditions = [child for child in node.children_by_field_name("condition") if child.is_named]
        yield self.sequence(conditions, context, scope)
        rest = [child for child in children if child not in conditions]
        if node.type in ("if_statement", "case_statement"):
            alternatives = [child for child in rest if child.type in ("elif_clause", "else_clause", "case_item")]
            for branch in (rest[: len(rest) - len(alternatives)], *([each] for each in alternatives)):
                yield self._perhaps(self.sequence(branch, context.at_most(Reach.MAYBE), scope), scope)
        else:
            yield self._loop(rest + conditions, context, scope)

    def _perhaps(self, walk: Walk[CommandResult], scope: Scope) -> Walk[CommandResult]:
        """What a part that may not run assigns is unknown after it."""
        self._follower.work_limit.spend(len(scope.variables) // 10)
        before = dict(scope.variables)
        result: CommandResult = yield walk
        scope.variables |= {name: ONE for name, value in scope.variables.items() if before.get(name) != value}
        return result

    def _loop(self, body: list[Node], context: ShellContext, scope: Scope) -> Walk[None]:
        """Follows the body until a further round would see the same values."""
        before = None
        while before != (before := (dict(scope.variables), scope.positional)):
            yield self._perhaps(self.sequence(body, context.at_most(Reach.MAYBE), scope), scope)

    def _for(self, node: Node, context: ShellContext, scope: Scope) -> Walk[CommandResult]:
        name, body = self._script.text(node.named_children[0]), node.named_children[-1]
        words = self._script.words(node.children_by_field_name("value")) or ['"$@"']
        values: list[str] = yield self._follower.expander(context, scope).fields(words)
        if len(values) > 20 or not known("".join(values)) or node.children[0].type == "select":
            scope.assign(name, ONE)
            yield self._loop([body], context, scope)
            return CommandResult()
        outputs = []
        for value in values:
            scope.assign(name, value)
            if is_glob(value):
                yield self._loop([body], context, scope)
            outputs.append(ONE if is_glob(value) else (yield self._visit(body, context, scope)).output)
        return self._joined(None, outputs)

    def _list(self, node: Node, context: ShellContext, scope: Scope, redirects: Sequence[Node]) -> Walk[CommandResult]:
        """Takes a whole run of one operator at once: within it, each part has seen those before it run."""
        operator, parts = _operator(node), []
        while node.type == "list" and _operator(node) == operator:
            parts.append(node.named_children[-1])
            node = node.named_children[0]
        goes_on = operator == "&&"
        context = context._replace(succeeds=context.succeeds and goes_on)
        first: CommandResult = yield self._visit(node, context, scope)

        def rest() -> Walk[CommandResult]:
            inner, result, outputs, all_went_on = context, first, [first.output], True
            for part in reversed(parts):
                if not context.succeeds and result.succeeded is None:
                    inner, all_went_on = inner.at_most(Reach.MAYBE), False
                elif result.succeeded is not None and result.succeeded != goes_on:
                    inner, all_went_on = inner.at_most(Reach.NEVER), False
                result = yield self._visit(part, inner, scope, redirects if part is parts[0] else ())
                outputs.append(result.output if all_went_on else ONE)
            return self._joined(result.succeeded if all_went_on else None, outputs)

        result: CommandResult = yield self._perhaps(rest(), scope)
        return result

    def _pipeline(
        self, parts: list[Node], context: ShellContext, scope: Scope, redirects: Sequence[Node]
    ) -> Walk[CommandResult]:
        result = CommandResult()
        for count, part in enumerate(parts, 1):
            last = count == len(parts)
            inner = context._replace(succeeds=context.succeeds and last)
            if count > 1:
                inner = inner._replace(stdin=result.output, piped=True)
            result = yield self._visit(part, inner, self._follower.subshell(inner, scope), redirects if last else ())
        return CommandResult(None, result.output)

    def _assignment(self, node: Node, context: ShellContext, scope: Scope, keep: bool = True) -> Walk[CommandResult]:
        target, _, word = self._script.text(node).partition("=")
        plain = target.isidentifier() and not word.startswith("(")
        if plain:
            value = yield self._follower.expander(context, scope).text(word)
        else:
            yield self.sequence(node.named_children, context._replace(succeeds=False), scope)
        scope.assign(target.partition("[")[0].rstrip("+"), value if plain and keep else ONE)
        return CommandResult(None if "(" in word or "`" in word else True, "")

    def _declaration(self, node: Node, context: ShellContext, scope: Scope) -> Walk[None]:
        words = [child for child in node.children if child.type != "variable_assignment"]
        argv: list[str] = yield self._follower.expander(context, scope).fields(self._script.words(words))
        if argv[0] != "export" and "-n" in argv:
            self._follower.doubt = UNKNOWN_PROGRAM  # One variable now stands for another.
        yield self._follower.command(argv, context, scope)
        for child in node.children:
            if child.type == "variable_assignment":
                yield self._assignment(child, context, scope, keep=len(argv) == 1)

    def _command(
        self, node: Node, context: ShellContext, scope: Scope, redirects: Sequence[Node]
    ) -> Walk[CommandResult]:
        """A simple command, or anything else that has redirections."""
        simple = node.type in ("command", "redirected_statement", "unset_command")
        children = [child for child in node.children if child.type != "comment"] if simple else []
        words = [child for child in children if child.type not in (*_REDIRECTS, "variable_assignment", "subshell")]
        expander, written = self._follower.expander(context, scope), []
        for redirect in (*(child for child in children if child.type in _REDIRECTS), *redirects):
            context, target, more = yield self._redirect(redirect, context, scope)
            words += more
            written += target
        argv = yield expander.fields(self._script.words(words))
        for child in children:
            if child.type == "variable_assignment":
                yield self._assignment(child, context, scope, keep=False)
            elif child.type == "subshell":
                self._follower.doubt = UNPARSED
        result = CommandResult(None, "")
        if not simple:
            result = yield self._visit(node, context, scope)
        elif argv:
            result = yield self._follower.command(argv, context, scope)
        else:
            self._follower.runs.append(ProgramRun(("",), scope.folder, context))
        for path, append, is_output in written:
            text = result.output if is_output and argv != ["exec"] else ONE
            self._follower.files.write(path, text, min(context.reach, scope.alive) == Reach.SURE, append)
        return CommandResult(result.succeeded, "") if any(is_output for *_, is_output in written) else result

    def _redirect(
        self, node: Node, context: ShellContext, scope: Scope
    ) -> Walk[tuple[ShellContext, list[tuple[str, bool, bool]], list[Node]]]:
        """The new context, the file to be written, and the command's own words that the parser put here."""
        operator = next((child.type for child in node.children if not child.is_named), "")
        descriptor = node.child_by_field_name("descriptor")
        number = self._script.text(descriptor) if descriptor else ""
        parts = [child for child in node.named_children if child.type not in ("file_descriptor", "comment")]
        if node.type == "heredoc_redirect":
            self._follower.doubt = UNPARSED
        if operator == "<&-" and number in ("", "0"):
            context = context._replace(stdin="", piped=False)
        if node.type == "heredoc_redirect" or operator.endswith("-") or not parts:
            return context, [], parts if node.type == "file_redirect" else []
        cut = next((at for at in range(1, len(parts)) if parts[at].start_byte > parts[at - 1].end_byte), len(parts))
        word, more = self._script.text(parts[0], parts[cut - 1]), parts[cut:]
        expander = self._follower.expander(context, scope)
        body, live = heredoc(word) or (None, False)
        if body is None:
            target = yield expander.text(word)
        elif live:
            body = yield expander.text(body, heredoc=True)
        if body is not None or operator == "<<<":
            return context._replace(stdin=target + "\n" if body is None else body, piped=True), [], more
        if operator.endswith("&") and target.isdecimal():
            return context._replace(piped=False) if operator == "<&" and target != "0" else context, [], more
        path = scope.path(target)
        context = context._replace(opened=(*context.opened, path))
        if operator != "<":
            return context, [(path, operator.endswith(">>"), number in ("", "1"))], more
        stdin = self._follower.files.read(path) if self._follower.files.versions(path) or not known(path) else None
        return context._replace(stdin=stdin, piped=path.startswith(("/dev/fd/", "/dev/stdin"))), [], more


def _operator(node: Node) -> str:
    return next(child.type for child in node.children if not child.is_named)
