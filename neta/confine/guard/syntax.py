"""Parses with tree-sitter, and objects wherever its reading could differ from the shell's."""

import functools
import re
from collections.abc import Iterable
from importlib.machinery import PathFinder

from tree_sitter import Language, Node, Parser

from neta.confine.guard.words import Objection, quote

_NESTED = ("command_substitution", "process_substitution", "arithmetic_expansion", "expansion")
_BLANKS = rb"(?:[ \t]|\\\n)*"
_SPACE = rb"(?:[ \t\n]|\\\n)*"


@functools.cache
def _bash() -> Language:
    """The grammar's package takes a quarter of the guard's time to import, so its compiled part is loaded alone."""
    package = PathFinder.find_spec("tree_sitter_bash")
    spec = package and PathFinder.find_spec("tree_sitter_bash._binding", package.submodule_search_locations)
    if spec and spec.loader and (binding := spec.loader.create_module(spec)):
        spec.loader.exec_module(binding)
        return Language(binding.language())

    import tree_sitter_bash

    return Language(tree_sitter_bash.language())


class Source:
    def __init__(self, script: str) -> None:
        self.data = script.encode(errors="replace")
        self.root = Parser(_bash()).parse(self.data).root_node
        self._nested: dict[int, Node] = {}
        pending = [self.root]
        while pending:
            node = pending.pop()
            if node.is_error or node.is_missing:
                raise self.unclear(node.start_byte)
            if node.type in _NESTED:
                # Inside quotes, a node may take in the spaces before it.
                self._nested[node.end_byte - len(self.data[node.start_byte : node.end_byte].lstrip())] = node
            pending += node.children
        if self.root.has_error:
            raise self.unclear(0)
        self.check_gap(0, self.root.start_byte)
        self.check_gap(self.root.end_byte, len(self.data))

    def text(self, node: Node) -> str:
        return self.data[node.start_byte : node.end_byte].decode(errors="replace")

    def unclear(self, position: int) -> Objection:
        near = self.data[position : position + 60].decode(errors="ignore") or self.data[-60:].decode(errors="ignore")
        return Objection(f"the shell syntax near {quote(near)} cannot be checked")

    def nested_at(self, position: int) -> Node:
        """The substitution or expansion that starts here. The grammar overlooks some."""
        if position not in self._nested:
            raise self.unclear(position)
        return self._nested[position]

    def check_gap(self, start: int, end: int, pattern: bytes = _SPACE) -> None:
        if start < end and not re.fullmatch(pattern, self.data[start:end]):
            raise self.unclear(start)

    def parts(self, node: Node) -> list[Node]:
        """The children but for comments, having checked that nothing was skipped between them."""
        position = node.start_byte
        for child in node.children:
            self.check_gap(position, child.start_byte)
            before = self.data[: child.start_byte].replace(b"\\\n", b"")[-1:] if child.type == "comment" else b""
            if before not in b" \t\n;&|(":
                raise self.unclear(child.start_byte)
            position = child.end_byte
        return [child for child in node.children if child.type != "comment"]

    def on_one_line(self, nodes: Iterable[Node]) -> None:
        """The pieces of one simple command have no line break between them."""
        position = None
        for node in nodes:
            self.check_gap(position or node.start_byte, node.start_byte, _BLANKS)
            position = node.end_byte

    def word_ranges(self, nodes: Iterable[Node]) -> list[tuple[int, int]]:
        """Where each shell word lies. The grammar sometimes cuts one into several nodes."""
        ranges: list[tuple[int, int]] = []
        for node in nodes:
            if ranges and not self.data[ranges[-1][1] : node.start_byte].replace(b"\\\n", b""):
                ranges[-1] = (ranges[-1][0], node.end_byte)
            else:
                ranges.append((node.start_byte, node.end_byte))
        return ranges

    def expanded_body(self, heredoc: Node) -> tuple[int, int] | None:
        """Where the text of a here-document lies, unless it is quoted. It must end where the shell would end it."""
        operator, start, *middle, end = heredoc.children
        opening = re.fullmatch(r"""(['"]?)([\w.-]+)\1|\\(\w+)""", self.text(start))
        header_end = max(node.end_byte for node in (start, *middle) if node.type != "heredoc_body")
        first = self.data.find(b"\n", header_end) + 1
        if not opening or not first or end.type != "heredoc_end":
            raise self.unclear(heredoc.start_byte)
        self.check_gap(header_end, first - 1, rb"[ \t]*")
        delimiter = re.escape((opening[2] or opening[3]).encode())
        closing = re.compile(rb"(?m)^" + (rb"\t*" if operator.type == "<<-" else b"") + delimiter + rb"$")
        found = closing.search(self.data, first)
        quoted = bool(opening[1] or opening[3])
        if not found or found.end() != end.end_byte or (not quoted and b"\\\n" in self.data[first : found.start()]):
            raise self.unclear(heredoc.start_byte)
        return None if quoted else (first, found.start())
