"""The syntax trees of five languages and the shell, and the few things that are asked of all of them."""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module

from tree_sitter import Language, Node, Parser

GRAMMARS = {
    "py": "python.language",
    "go": "go.language",
    "rs": "rust.language",
    **dict.fromkeys(("ts", "mts", "cts"), "typescript.language_typescript"),
    **dict.fromkeys(("js", "jsx", "mjs", "cjs", "tsx"), "typescript.language_tsx"),
    **dict.fromkeys(("sh", "bash"), "bash.language"),
}
CALLS = ("call", "call_expression", "new_expression")
MEMBERS = ("attribute", "member_expression", "selector_expression", "field_expression", "scoped_identifier")
_WRAPPERS = ("parenthesized_expression", "await", "await_expression", "expression_statement", "literal_element")
# The grammar leaves a macro's arguments unparsed, so these are read as calls and arrays.
_RUST_MACRO = re.compile(r"\bvec!(?=\[)|(?<=\w)!(?=\()")


@cache
def _language(grammar: str) -> Language:
    package, function = grammar.split(".")
    return Language(getattr(import_module(f"tree_sitter_{package}"), function)())


def parse(suffix: str, source: str) -> Node:
    source = _RUST_MACRO.sub("", source) if suffix == "rs" else source
    return Parser(_language(GRAMMARS[suffix])).parse(source.encode(errors="replace")).root_node


def text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def parts(node: Node | None) -> list[Node]:
    return [child for child in node.named_children if not child.is_extra] if node else []


def child(node: Node, *fields: str) -> Node | None:
    return next(filter(None, map(node.child_by_field_name, fields)), None)


def bare(node: Node) -> Node:
    while node.type in _WRAPPERS and len(inner := parts(node)) == 1:
        node = inner[0]
    return node


def arguments(call: Node) -> list[Node]:
    given = child(call, "arguments")
    return parts(given) if given is None or given.type in ("arguments", "argument_list") else [given]


def chain(node: Node) -> Iterator[tuple[str, Node | None]]:
    """For `a(x).b.c(y)`: c with its call, b, then a with its call."""
    link: Node | None = node
    while link:
        call = link if link.type in CALLS else None
        link = child(link, "function", "constructor") if call else link
        if link is None or link.type in CALLS:
            continue
        if link.type not in MEMBERS:
            yield text(link), call
            return
        yield text(parts(link)[-1]), call
        link = bare(parts(link)[0])
