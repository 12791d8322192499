"""Reduces an expression to what matters about it: its literals, its operators, and whether it is a plain value."""

import re
from collections.abc import Mapping

from tree_sitter import Node

from neta.repo.assertions.matching import Operand
from neta.repo.assertions.syntax import CALLS, MEMBERS, bare, child, parts, text

Variables = Mapping[str, Node]

_STRINGS = re.compile(r"(?:concatenated_|template_)?string|\w*(?:string|char|rune)_literal|regex")
_NUMBERS = re.compile(r"integer|float|number|(?:int|integer|float|imaginary)_literal")
_CONSTANTS = {"true": "true", "false": "false", "none": "null", "null": "null", "nil": "null", "undefined": "undefined"}
_OPERATIONS = re.compile(r"(?:binary|boolean|comparison|not|unary)_(?:operator|expression)|(?:conditional|ternary)_\w+")
_PAIRS = ("keyed_element", "pair", "keyword_argument", "field_initializer")
_SPELT_OUT = re.compile(r"(?:\w+\.)?(?:approx|closeTo|any|anything|\w+Containing|\w+Matching|Some|Ok|Err)")
_PREDICATE = re.compile(
    r"is_(?:ok|err|some|none|empty)|any|all|some|every|(?i:(?:starts|ends)_?with|contains|includes)"
)
_LABEL = re.compile(r"name|desc|description|title|label|msg|id|ids|reason", re.IGNORECASE)
_TYPES = ("type_arguments", "type_annotation", "type_identifier", "slice_type", "map_type", "qualified_type")
_EXPECTED = re.compile(r"(?i:expect|want|golden)|^exp(?![a-z])")
_FOLLOWED = 3  # variables, one behind another


def operand(node: Node, variables: Variables, is_row: bool = False) -> Operand:
    node, name = resolved(node, variables)
    reading = _OperandReading(node, variables, is_row)
    if reading.is_value or is_row:
        return Operand(True, tuple(reading.literals), tuple(reading.operators))
    # How a test comes by its subject is its own affair, but not how it comes by what it expects.
    own = not name or _EXPECTED.search(name)
    literals, operators = (reading.written, reading.operators) if own else ([], [])
    return Operand(False, tuple(literals), tuple(operators), frozenset(reading.names), tuple(reading.literals))


def resolved(node: Node, variables: Variables) -> tuple[Node, str]:
    """What a variable stands for, and its name. Anything else is itself."""
    node, name = bare(node), ""
    for _ in range(_FOLLOWED):
        if node.type != "identifier" or text(node) not in variables:
            break
        node, name = bare(variables[text(node)]), name or text(node)
    return node, name


class _OperandReading:
    def __init__(self, top: Node, variables: Variables, is_row: bool) -> None:
        self.literals: list[str] = []
        self.written: list[str] = []  # those of them that stand in the expression itself
        self.operators: list[str] = []
        self.names: set[str] = set()
        self.is_value = True
        self._variables, self._is_row, self._followed = variables, is_row, {text(top)}
        pending = [(top, 0)]
        while pending:
            node, depth = pending.pop()
            pending += reversed(self._read(node, depth))

    def _read(self, node: Node, depth: int) -> list[tuple[Node, int]]:
        kind, inner = node.type, parts(node)
        if kind in _TYPES:
            return []
        if _STRINGS.fullmatch(kind) or _NUMBERS.fullmatch(kind) or kind in _CONSTANTS or kind == "boolean_literal":
            self._literal(_CONSTANTS.get(kind) or _spelling(node), depth)
            return []
        if kind in _PAIRS and len(inner) == 2:
            key = text(inner[0]).strip("\"'")
            if self._is_row and _LABEL.fullmatch(key):
                return []
            self._literal(key, depth)
            return [(inner[1], depth)]
        if kind in CALLS:
            called = text(child(node, "function", "constructor"))
            self.is_value &= bool(_SPELT_OUT.fullmatch(called))
            name = re.split(r"\W", called)[-1]
            self.names.add(name)
            self.operators += [name] if _PREDICATE.fullmatch(name) else []
            callee = inner[0] if inner else node
            return [(each, depth) for each in (parts(callee)[:1] if callee.type in MEMBERS else []) + inner[1:]]
        if kind in MEMBERS or kind == "identifier":
            return self._named(node, depth)
        if _OPERATIONS.fullmatch(kind):
            self.operators += [sign.type for sign in node.children if not sign.is_named and sign.type not in "&*"]
        return [(each, depth) for each in inner]

    def _named(self, node: Node, depth: int) -> list[tuple[Node, int]]:
        inner = parts(node)
        name = text(inner[-1] if inner else node)
        if not inner and name in self._variables and depth < _FOLLOWED and name not in self._followed:
            self._followed.add(name)
            return [(self._variables[name], depth + 1)]
        parent = node.parent
        owns_a_call = parent and parent.type in MEMBERS
        if name[:1].isupper() and not owns_a_call and (not inner or re.fullmatch(r"[\w.:]+", text(node))):
            self._literal(name, depth)  # a class or a constant
            self.names.add(name)
            return []
        if not (owns_a_call and _SPELT_OUT.fullmatch(text(parent))):
            self.is_value = False
            self.names.add(name)
        return [(each, depth) for each in inner[:1]]

    def _literal(self, spelling: str, depth: int) -> None:
        self.literals.append(spelling)
        self.written += [] if depth else [spelling]


def _spelling(node: Node) -> str:
    """The same however a formatter quotes or splits it."""
    if node.type == "concatenated_string":
        return "".join(map(_spelling, parts(node)))
    if _NUMBERS.fullmatch(node.type):
        return re.sub(r"_|\.0*$|(?<=^0)o|[iu](?:8|16|32|64|128|size)$", "", text(node).lower())
    body = re.sub(r"""(?s)^[a-zA-Z]*#*("{3}|'{3}|["'`])(.*)\1#*$""", r"\2", text(node))
    return re.sub(r"""\\(["'])""", r"\1", re.sub(r"\n[ \t]+", "\n", body))
