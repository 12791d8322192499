"""Walks the statements of a script. Each method returns the mark for what that statement prints."""

import itertools
import re
from collections.abc import Iterator, Sequence

from tree_sitter import Node

from neta.confine.guard.expansion import Expander
from neta.confine.guard.programs import Excuse, ProgramCall, judge
from neta.confine.guard.scope import Scope
from neta.confine.guard.syntax import Source
from neta.confine.guard.words import ANYTHING, NAME, NUMBER, Objection, mark_for, quote, refuse_hidden_command

STEP_LIMIT = 5_000

_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_ALTERNATIVES = ("elif_clause", "else_clause", "case_item")
_SILENT = NUMBER  # the narrowest mark


class Walker:
    source: Source
    expand: Expander

    def __init__(
        self, scope: Scope, stdin: str = ANYTHING, steps: Iterator[int] | None = None, excuse: Excuse | None = None
    ) -> None:
        self.scope, self.stdin, self.excuse = scope, stdin, excuse
        self.steps = steps or itertools.count()

    def script(self, text: str) -> str:
        self.source = Source(text)
        self.expand = Expander(self.source, self)
        return self._sequence(self.source.parts(self.source.root))

    def output_of(self, inner: Node | str) -> str:
        if isinstance(inner, str):
            return self._run_script(inner, self.scope.copy(), self.stdin)
        outer, stdin = self.scope, self.stdin
        self.scope = outer.copy()
        if inner.children[0].type == ">(":
            self.stdin = ANYTHING
        printed = self._sequence(self.source.parts(inner))
        self.scope, self.stdin = outer, stdin
        return printed

    def _run_script(self, text: str, scope: Scope, stdin: str) -> str:
        return Walker(scope, stdin, self.steps, self.excuse).script(text)

    def _statement(self, node: Node, redirects: Sequence[Node] = ()) -> str:
        """The grammar hangs a redirection on a whole list or pipeline; it is handed down to the last command."""
        if next(self.steps) > STEP_LIMIT:
            raise Objection(f"the command takes more than {STEP_LIMIT:,} steps to check")
        parts = self.source.parts(node)
        match node.type:
            case "redirected_statement":
                own = [part for part in parts if part.type in _REDIRECTS]
                body = [part for part in parts if part.type not in _REDIRECTS]
                self.source.on_one_line(parts)
                if len(body) > 1:
                    raise self.source.unclear(node.start_byte)
                return self._statement(body[0], [*own, *redirects]) if body else self._command([*own, *redirects])
            case "command":
                return self._command([*parts, *redirects])
            case "list":
                return self._list(node, redirects)
            case "pipeline":
                return self._pipeline([part for part in parts if part.is_named], redirects)
            case "negated_command":
                before = self.scope.copy()
                printed = self._statement(parts[1], redirects)
                self.scope.merge(before)
                return printed
        stdin = self.stdin
        if self._redirect_all(redirects):
            raise self.source.unclear(node.end_byte)
        printed = self._construct(node, parts)
        self.stdin = stdin
        return self._after_heredocs(redirects, printed)

    def _construct(self, node: Node, parts: list[Node]) -> str:
        match node.type:
            case "subshell":
                return self.output_of(node)
            case "compound_statement" | "test_command" if parts[0].type == "((":
                self.expand.arithmetic(parts[0].end_byte, parts[-1].start_byte)
            case "compound_statement" | "if_statement" | "elif_clause" | "else_clause":
                return self._branches(parts)
            case "case_statement" | "case_item":
                opening = next(part for part in parts if part.type in ("in", ")"))
                self.expand.text(node.start_byte, opening.start_byte)
                return self._branches(parts[parts.index(opening) :])
            case "while_statement" | "for_statement" | "c_style_for_statement":
                return self._loop(node, parts)
            case "test_command":
                start, end = parts[0].end_byte, parts[-1].start_byte
                if re.search(rb"\s\]\][\s;&|]", self.source.data[start:end]):
                    raise self.source.unclear(start)
                self.expand.test(start, end, double=parts[0].type == "[[")
            case "variable_assignment":
                self._assign(node)
            case "variable_assignments":
                return self._command(parts)
            case "declaration_command" | "unset_command":
                self._declare(parts)
            case "file_redirect":
                return mark_for(self._command([node]), ANYTHING)
            case _:
                raise Objection(
                    f"{quote(self.source.text(node))} is a {node.type.replace('_', ' ')}, which is not checked"
                )
        return _SILENT

    def _sequence(self, parts: list[Node], passed: Scope | None = None) -> str:
        """Statements one after another. `passed` gathers every state that the shell goes through."""
        printed = _SILENT
        for part in parts:
            if not part.is_named:
                continue
            if passed and part.type in _ALTERNATIVES:
                self.scope = passed.copy()
            before = self.scope.copy()
            printed = mark_for(printed, self._statement(part))
            if part.next_sibling and part.next_sibling.type == "&":
                self.scope = before
            self.scope.doubt_cwd()
            if passed:
                passed.merge(self.scope)
        return printed

    def _branches(self, parts: list[Node]) -> str:
        """Statements that may be left at any point."""
        passed = self.scope.copy()
        printed = self._sequence(parts, passed)
        self.scope = passed
        return printed

    def _loop(self, node: Node, parts: list[Node]) -> str:
        """Walks the body until one more round would teach nothing new."""
        *header, body = parts
        inside = self.source.parts(body)
        name = each = counter = None
        if node.type == "while_statement":
            inside = header + inside
        elif node.type == "c_style_for_statement":
            counter = header[0].end_byte, body.start_byte
        else:
            self.source.on_one_line(header[2:])
            values = self.expand.arguments([part for part in header[3:] if part.type != ";"])
            for value in values:
                refuse_hidden_command(value)
            name, each = self.source.text(header[1]), mark_for(*values) if values else self.scope.value("@")
        while True:
            before, texts = self.scope.copy(), len(self.scope.texts)
            if name and each:
                self.scope.assign(name, each)
            if counter:
                self.expand.arithmetic(*counter)
            printed = self._branches(inside)
            self.scope.merge(before)
            if (self.scope.cwd, self.scope.variables, len(self.scope.texts)) == (before.cwd, before.variables, texts):
                return printed

    def _list(self, node: Node, redirects: Sequence[Node]) -> str:
        """A command after && can rely on the one before it; nothing else can."""
        links: list[tuple[str, Node]] = []
        while node.type == "list":
            node, operator, right = self.source.parts(node)
            links.insert(0, (operator.type, right))
        printed = self._statement(node)
        passed = self.scope.copy()
        passed.doubt_cwd()
        for operator_type, right in links:
            if operator_type == "||":
                self.scope = passed.copy()
            printed = mark_for(printed, self._statement(right, redirects if right == links[-1][1] else ()))
            passed.merge(self.scope)
            if operator_type == "||":
                self.scope = passed.copy()
        self.scope = passed
        return printed

    def _pipeline(self, stages: list[Node], redirects: Sequence[Node]) -> str:
        before, stdin = self.scope, self.stdin
        for stage in stages:
            self.scope = before.copy()
            self.stdin = self._statement(stage, redirects if stage == stages[-1] else ())
        self.scope.merge(before)  # zsh runs the last stage in the shell itself
        printed, self.stdin = self.stdin, stdin
        return printed

    def _command(self, parts: list[Node]) -> str:
        self.source.on_one_line(parts)
        stdin = self.stdin
        redirects = [part for part in parts if part.type in _REDIRECTS]
        assignments = [part for part in parts if part.type == "variable_assignment"]
        nodes = [part for part in parts if part.type not in (*_REDIRECTS, "variable_assignment")]
        if any(part.type == "subshell" for part in nodes):
            raise self.source.unclear(parts[0].start_byte)
        argv = self.expand.arguments(sorted(nodes + self._redirect_all(redirects), key=lambda node: node.start_byte))
        before = self.scope.copy()
        for assignment in assignments:
            if not (
                argv[:1] == ["read"] and re.fullmatch(r"IFS=(?:[^-$`(]*|\$'\\[nt]')", self.source.text(assignment))
            ):
                self._assign(assignment)
        printed = judge(ProgramCall(argv, self.scope, self.stdin, self._run_script, self.excuse))
        if argv and assignments:
            self.scope.merge(before)
        self.stdin = stdin
        return self._after_heredocs(redirects, printed)

    def _redirect_all(self, redirects: Sequence[Node]) -> list[Node]:
        """Judge redirections, and return the command's own words that the grammar took for part of them."""
        extra_words: list[Node] = []
        for redirect in redirects:
            if redirect.type == "heredoc_redirect":
                if body := self.source.expanded_body(redirect):
                    self.expand.text(*body)
                self.stdin = ANYTHING
                extra_words += redirect.children_by_field_name("argument")
                extra_words += self._redirect_all(redirect.children_by_field_name("redirect"))
            else:
                extra_words += self._redirect(redirect)
        return extra_words

    def _redirect(self, redirect: Node) -> list[Node]:
        parts = [part for part in self.source.parts(redirect) if part.type != "file_descriptor"]
        self.source.on_one_line(parts)
        operator, rest = parts[0].type, parts[1:]
        if operator in (">&-", "<&-"):
            return rest
        end = self.source.word_ranges(rest)[0][1]
        own = [node for node in rest if node.end_byte <= end]
        if operator == "<" and [node.type for node in own] == ["process_substitution"]:
            self.stdin = self.output_of(own[0])
            return rest[1:]
        targets = self.expand.arguments(own)
        if operator.startswith("<"):
            self.stdin = mark_for(*targets, NAME) if operator == "<<<" else ANYTHING
            if operator == "<" and any(target.startswith(("/dev/tcp/", "/dev/udp/")) for target in targets):
                raise Objection(f"{quote(*targets)} opens a connection")
        elif not (operator == ">&" and re.fullmatch(r"\d+-?|-", " ".join(targets))):
            for target in targets:
                self.scope.check_write(target, quote(operator))
        return rest[len(own) :]

    def _after_heredocs(self, redirects: Sequence[Node], printed: str) -> str:
        """What follows `<<END` on its line is filed under the here-document."""
        for heredoc in (redirect for redirect in redirects if redirect.type == "heredoc_redirect"):
            pipes = [child for child in heredoc.children if child.type == "pipeline"]
            for rest in dict.fromkeys([*pipes, *heredoc.children_by_field_name("right")]):
                stdin, self.stdin, self.scope.cwd = self.stdin, ANYTHING, None
                printed = mark_for(self._branches([rest]), ANYTHING)
                self.stdin = stdin
        return printed

    def _assign(self, assignment: Node) -> None:
        target, operator, *value_nodes = assignment.children
        name = self.source.text(target)
        if value_nodes and value_nodes[0].type == "array":
            listed = self.source.parts(value_nodes[0])[1:-1]
            if any(self.source.text(element).startswith("[") for element in listed):  # a subscript is arithmetic
                raise self.source.unclear(value_nodes[0].start_byte)
            elements = self.expand.arguments(listed)
            refuse_hidden_command(" ".join(elements))
            value = mark_for(*elements)
        else:
            value = self.expand.value(operator.end_byte, assignment.end_byte)
        if operator.type == "+=":
            refuse_hidden_command(self.scope.value(name) + value)
            value = mark_for(self.scope.value(name), value)
        self.scope.assign(name, value)

    def _declare(self, parts: list[Node]) -> None:
        self.source.on_one_line(parts)
        for part in parts[1:]:
            text = self.source.text(part)
            if part.type == "variable_assignment":
                self._assign(part)
            elif text not in ("-a", "-r", "-p", "-x"):
                self.scope.assign(text, "" if parts[0].type == "unset" else mark_for(self.scope.value(text), NAME))
