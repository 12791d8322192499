"""Finds the lines by which a shell script can fail."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from neta.repo.assertions.matching import Assertion, Operand
from neta.repo.assertions.syntax import child, parse, parts, text

_COMPARES = re.compile(r"test|\[\[?|[ef]?grep|rg|diff|cmp|jq|false|(?:assert|check|expect|verify)\w*")
_PREPARES = re.compile(r"echo|printf|true|:|cd|mkdir|mktemp|rm|cp|mv|ln|touch|chmod|cat|sleep|trap|set|shift|source|\.")
_ERREXIT = re.compile(r"(?m)^[ \t]*set\b[^#\n]*(?: -\w*e|-o errexit)|\A#!.* -\w*e")
_GIVES_UP = re.compile(r"\b(?:exit|return)\b(?! +0)|\b(?:fail|die|false|abort)|\w=[1-9]|\+ *1|\+\+")
_COMMANDS = ("command", "test_command", "pipeline", "negated_command", "redirected_statement")
_DEPTH = 100


def assertions_in_shell(source: str) -> list[Assertion]:
    return list(_block(parts(parse("sh", source)), bool(_ERREXIT.search(source)), 0, 0))


def _block(statements: list[Node], errexit: bool, guards: int, depth: int) -> Iterator[Assertion]:
    """Without `set -e`, a bare check decides nothing if the script goes on to end well."""
    ends = [place for place, each in enumerate(statements) if re.fullmatch(r"(?:exit|return)(?: +0)?", text(each))]
    statements = statements[: ends[0] + 1] if ends else statements
    muted = (
        bool(statements)
        and not errexit
        and bool(re.fullmatch(r"(?:true|:|exit +0|echo\b[^|;&]*)", text(statements[-1])))
    )
    for each in statements if depth < _DEPTH else ():
        decides = errexit or each is statements[-1]
        yield from _statement(each, errexit, guards, depth + 1, decides, muted)


def _statement(node: Node, errexit: bool, guards: int, depth: int, decides: bool, muted: bool) -> Iterator[Assertion]:
    inner = parts(node)
    if depth >= _DEPTH:
        return
    if node.type == "list" and len(inner) == 2:
        fatal = bool(_GIVES_UP.search(text(inner[1])))
        excused = any(each.type == "||" for each in node.children) and not fatal and not _compares(inner[1])
        yield from _statement(inner[0], errexit, guards + excused, depth + 1, decides or fatal, muted and not fatal)
        yield from _statement(inner[1], errexit, guards, depth + 1, decides and not fatal, muted)
    elif node.type == "variable_assignment" and re.match(r"(?i)expect|want", text(node)):
        yield Assertion("=", (Operand(True, tuple(_words(child(node, "value")))),), line=node.start_point.row + 1)
    elif node.type in _COMMANDS:
        words = _words(node)
        if _compares(node):
            yield _assertion(node, words, guards + muted, exact=True)
        elif decides and words and words[0] not in ("exit", "return") and not _PREPARES.fullmatch(words[0]):
            yield _assertion(node, words, guards + muted, exact=False)
    elif node.type == "if_statement" and inner:
        fatal = bool(_GIVES_UP.search(text(node)[len(text(inner[0])) + 2 :]))
        yield from _statement(inner[0], errexit, guards + (not fatal), depth + 1, fatal, False)
        yield from _block(inner[1:], errexit, guards + 1, depth)
    elif inner:
        yield from _block(inner, errexit, guards, depth)


def _compares(node: Node) -> bool:
    while node.type in ("negated_command", "redirected_statement") and parts(node):
        node = parts(node)[0]
    stages = parts(node) if node.type == "pipeline" else [node]
    return any(_COMPARES.fullmatch(word) for stage in stages for word in _words(stage)[:1])


def _assertion(node: Node, words: list[str], guards: int, exact: bool) -> Assertion:
    """A command may gain options, but for the one that inverts grep. One that compares nothing may gain arguments."""
    options = [word for word in words if re.fullmatch(r"-[a-zA-Z]+", word) and words[0] not in ("test", "[", "[[")]
    letters = sorted({letter for word in options for letter in word[1:]} - {"q", "s"})
    rest = [word for word in words if word not in (*options, "]", "]]")]
    rest = ["test" if word in ("[", "[[") else "=" if word == "==" else word for word in rest]
    operands = (Operand(exact, (*rest, *(["-v"] if "v" in letters and exact else []))), Operand(False, tuple(letters)))
    return Assertion("succeeds", operands, guards, line=node.start_point.row + 1)


def _words(node: Node | None) -> list[str]:
    quiet = re.sub(r"[12&]?> */dev/null|2>&1|\\\n", " ", text(node))
    return re.sub(r"""["'{}]""", "", quiet).split()
