"""Finds the assertions in Python, JavaScript, TypeScript, Go and Rust, and puts each in a form that all share."""

import re
from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tree_sitter import Node

from neta.repo.assertions.matching import EQUAL, FALSE, ROW, TRUE, Assertion, Operand
from neta.repo.assertions.operands import operand, resolved
from neta.repo.assertions.syntax import CALLS, MEMBERS, arguments, bare, chain, child, parse, parts, text

Claim = tuple[str, Sequence[Node | Operand]]

_FUNCTIONS = ("function_definition", "function_declaration", "method_declaration", "function_item")
_CLOSURES = ("arrow_function", "function_expression", "func_literal", "lambda", "closure_expression")
_ASSIGNMENTS = re.compile(
    r"assignment(?:_expression|_statement)?|variable_declarator|(?:short_var|let)_declaration|(?:var|const)_spec|const_item"
)
_LISTS = ("list", "tuple", "array", "array_expression", "literal_value")
_DEPTH = 150

_ASSERTS = re.compile(r"_?(?:assert|check|verify|expect)(?![a-z]).*|assert\w*|\w+_assert\w*|raises|warns|eq_|ok_")
_LIBRARIES = re.compile(r"assert|require|should|strict")
_TESTERS = re.compile(r"t|tt|t\d|s{1,2}\d?t|tap|test")  # as in tape, tap and AVA
_THEIR_ASSERTIONS = re.compile(
    r"(?i).*(?:equals?|same|ok|true|false|truthy|falsy|throws?|match|error|rejects)|is|not|has"
)
_FAILS = re.compile(r"\w+\.(?:Errorf?|Fatalf?|Fail|FailNow|fail)\(|(?:fail|panic)\(|raise AssertionError|throw\b")
_TITLED = re.compile(r"[xf]?(?:it|test|describe|context|suite)|Run")
_FILLER = re.compile(r"^(?:assert|expect|to|be|been|is|should|have|has|deep|strict)$")
_RELATIONS = {
    EQUAL: r"|(?:list|dict|tuple|set|sequence|multiline)?(?:equals?|eql?|same)(?:values)?",
    "notequal": r"ne|not(?:equals?|eql?|same)?",
    TRUE: r"true|ok|truthy|notfalse",
    FALSE: r"false|notok|falsy|nottrue",
    "null": r"none|null|nil|noerror|error|iferror",
    "notnull": r"not(?:none|null|nil)",
    "raises": r"raises(?:regexp?)?|throws?(?:error)?",
    ">": r"greater(?:than)?",
    ">=": r"greater(?:than)?(?:or)?equal",
    "<": r"less(?:than)?",
    "<=": r"less(?:than)?(?:or)?equal",
    "in": "in",
    "notin": "notin",
}
_OPERATORS = {"==": EQUAL, "===": EQUAL, "is": EQUAL, "!=": "notequal", "!==": "notequal", "isnot": "notequal"}
_OPERATORS |= {sign: sign for sign in ("<", "<=", ">", ">=", "in", "notin")}
_OPPOSITES = {EQUAL: "notequal", "<": ">=", ">": "<=", "in": "notin", TRUE: FALSE}
_OPPOSITES |= {second: first for first, second in _OPPOSITES.items()}
_COMPARES = re.compile(r"(?:reflect|bytes|cmp|slices|maps)\.(?:Deep)?Equal")
_NULL = Operand(True, ("null",))


@dataclass(frozen=True)
class _Place:
    variables: ChainMap[str, Node]
    test: str = ""
    guards: int = 0


def assertions_in_code(suffix: str, source: str, tests_only: bool) -> list[Assertion]:
    """With `tests_only`, the file is Rust's ordinary code, of which only the parts marked as tests count."""
    root, reader = parse(suffix, source), _Reader(suffix)
    for node in _marked_as_tests(root) if tests_only else [root]:
        reader.visit(node, _Place(ChainMap()), 0)
    return reader.found


def _marked_as_tests(node: Node) -> Iterator[Node]:
    attributes: list[Node] = []
    for item in parts(node):
        if item.type == "attribute_item":
            attributes.append(item)
            continue
        if any(re.search(r"(?:\b|rs)test\b", text(mark)) and "not(test" not in text(mark) for mark in attributes):
            yield from (*attributes, item)
        elif item.type == "mod_item" and (body := child(item, "body")):
            yield from _marked_as_tests(body)
        attributes = []


class _Reader:
    def __init__(self, suffix: str) -> None:
        self._suffix = suffix
        self.found: list[Assertion] = []
        self._tables: set[int] = set()

    def visit(self, node: Node, place: _Place, depth: int) -> None:
        kind, inner = node.type, parts(node)
        if kind in (*_FUNCTIONS, "class_definition"):
            place = _Place(place.variables.new_child(), f"{place.test}/{text(child(node, 'name'))}")
        elif kind in _CLOSURES:
            place = replace(place, variables=place.variables.new_child())
        elif kind == "decorated_definition" and inner:
            named = replace(place, test=f"{place.test}/{text(child(inner[-1], 'name'))}")
            for decorator in inner[:-1]:
                self.visit(decorator, named, depth + 1)
            inner = inner[-1:]
        elif kind == "assert_statement" and inner:
            self._add(node, place, self._holds(inner[0], True, place))
        elif kind in ("if_statement", "if_expression") and self._fails_if(node, place, depth):
            return
        elif kind in CALLS or (kind in MEMBERS and node.parent and node.parent.type == "expression_statement"):
            place = self._call(node, place)
        elif kind in ("for_statement", "for_in_statement", "for_expression"):
            self._table(child(node, "right", "value"), place)
        elif kind == "composite_literal" and re.match(
            r"(?:\[\S*\]|map\[\w+\])\s*(?:struct|\w*(?:[Tt]est|[Cc]ase))", text(node)
        ):
            self._table(child(node, "body"), place)
        elif kind == "attribute_item" and re.match(r"#\[(?:should_panic|case|test_case)", text(node)):
            self._add(node, place, [("attribute", [Operand(True, tuple(re.findall(r"\w+", text(node))))])])
        for each in inner if depth < _DEPTH else ():
            self.visit(each, replace(place, guards=place.guards + 1) if _guards(node, each) else place, depth + 1)
            if _leaves(each):
                inner = [later for later in inner if later.start_byte > each.start_byte and later.type in _FUNCTIONS]
                for hoisted in inner:
                    self.visit(hoisted, place, depth + 1)
                break
        if _ASSIGNMENTS.fullmatch(kind):
            self._assign(node, place)

    def _assign(self, node: Node, place: _Place) -> None:
        sides = (child(node, "left", "name", "pattern"), child(node, "right", "value"))
        names, values = (parts(side) if side and side.type == "expression_list" else [side] for side in sides)
        for name, value in zip(names, values if len(values) == len(names) else values[:1] * len(names), strict=False):
            if name and value and name.type == "identifier" and value.type not in _CLOSURES:
                place.variables[text(name)] = value

    def _add(self, node: Node, place: _Place, claims: Sequence[Claim], strict: bool = False) -> None:
        for relation, given in claims:
            operands = [each if isinstance(each, Operand) else operand(each, place.variables) for each in given]
            placeholder = relation == TRUE and isinstance(given[0], Node) and text(given[0]).lower() == "true"
            if not placeholder:
                line = node.start_point.row + 1
                self.found.append(Assertion(relation, tuple(operands), place.guards, strict, place.test, line))

    def _holds(self, node: Node, truth: bool, place: _Place) -> list[Claim]:
        """What it means that this expression is true, or false."""
        node = bare(node)
        inner, sign = parts(node), "".join(each.type for each in node.children if not each.is_named).replace(" ", "")
        sign = sign if node.descendant_count < 4 * _DEPTH or sign in _OPERATORS else ""  # or this recurses too far
        if sign in ("not", "!") and len(inner) == 1:
            return self._holds(inner[0], not truth, place)
        if sign in (("and", "&&") if truth else ("or", "||")):
            return [claim for each in inner for claim in self._holds(each, truth, place)]
        relation, sides = (_OPERATORS[sign], inner) if sign in _OPERATORS and len(inner) == 2 else (TRUE, [node])
        if node.type in CALLS and _COMPARES.fullmatch(text(child(node, "function"))):
            relation, sides = EQUAL, arguments(node)
        diff = resolved(sides[0], place.variables)[0] if sides else node
        if diff.type in CALLS and text(child(diff, "function")) == "cmp.Diff":
            sides = arguments(diff)
        return [(relation if truth else _OPPOSITES[relation], sides)] if sides else []

    def _fails_if(self, node: Node, place: _Place, depth: int) -> bool:
        """Go's way to assert, which the others have too."""
        condition, body = child(node, "condition"), child(node, "consequence")
        statements = [
            each for part in parts(body) for each in (parts(part) if part.type == "statement_list" else [part])
        ]
        if not (condition and any(_FAILS.match(text(each)) for each in (statements or filter(None, [body])))):
            return False
        if first := child(node, "initializer"):
            self.visit(first, place, depth + 1)
        self._add(node, place, self._holds(condition, False, place))
        for otherwise in node.children_by_field_name("alternative") if depth < _DEPTH else ():
            self.visit(otherwise, place, depth + 1)
        return True

    def _call(self, node: Node, place: _Place) -> _Place:
        """Returns the place for what is inside it."""
        links = list(chain(node))
        if not links:
            return place
        (name, _), names, given = links[0], [name for name, _ in links], arguments(node)
        if name in ("parametrize", "each", "expand") and given:
            self._table(given[name == "parametrize" and len(given) > 1], place)
        elif name == "forEach" and (callee := child(node, "function")) and callee.type in MEMBERS:
            self._table(parts(callee)[0], place)
        elif any(map(_TITLED.fullmatch, names)) and len(given) > 1 and given[-1].type in _CLOSURES:
            title = text(given[0]).strip("\"'`")
            return replace(place, test=f"{place.test}/{title}")
        root, root_call = links[-1]
        if root == "expect" and root_call and len(links) > 1:
            if not (node.parent and node.parent.type in MEMBERS):
                self._asserted(node, place, names[-2::-1], [*arguments(root_call)[:1], *given])
        elif "should" in names[1:-1]:
            subject = Operand(False, (), names=frozenset(names[names.index("should") + 1 :]))
            self._asserted(node, place, names[names.index("should") :: -1], [subject, *given])
        elif node.type in CALLS and not (node.parent and node.parent.type in MEMBERS and len(links) == 1):
            of_tester = len(names) == 2 and self._suffix not in ("py", "go", "rs") and _TESTERS.fullmatch(root)
            of_library = len(names) > 1 and _LIBRARIES.fullmatch(names[1])
            is_method = self._suffix == "rs" and len(names) > 1  # such as `.expect("why")`
            if (
                of_library
                or (of_tester and _THEIR_ASSERTIONS.fullmatch(name))
                or (_ASSERTS.fullmatch(name) and not is_method)
            ):
                self._asserted(node, place, [name], given[1:] if given and text(given[0]) == "t" else given)
        return place

    def _asserted(self, node: Node, place: _Place, names: Sequence[str], given: Sequence[Node | Operand]) -> None:
        words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", " ".join(names))]
        said = "".join(word for word in words if not _FILLER.match(word))
        if self._suffix == "go":
            said = {"error": "notnull", "errorf": "notnull"}.get(said) or said.removesuffix("f")
        relation = next((name for name, forms in _RELATIONS.items() if re.fullmatch(forms, said)), said)
        given = [each for each in given if isinstance(each, Operand) or not re.match(r"(?:err_)?msg *=", text(each))]
        claims: list[Claim]
        if not given:
            claims = [(relation, [operand(node, place.variables)])]
        elif (relation in (TRUE, FALSE) or words == ["assert"]) and isinstance(given[0], Node):
            claims = self._holds(given[0], relation != FALSE, place)
        elif relation in ("null", "notnull"):
            claims = [(EQUAL if relation == "null" else "notequal", [given[0], _NULL])]
        elif relation == "raises" and self._suffix == "py":  # the same with or without `with`
            patterns = (
                given[1:2] if "regex" in said else [g for g in given if isinstance(g, Node) and text(g)[:5] == "match"]
            )
            claims = [(relation, [given[0], *(child(g, "value") or g if isinstance(g, Node) else g for g in patterns)])]
        elif relation in _OPPOSITES and (said or "be" in words or "is" in words):
            claims = [(relation, given[:2])]  # the rest is a message
        else:
            kept = [each for each in given if isinstance(each, Operand) or each.type not in _CLOSURES]
            claims = [(relation if said else "check", kept)]
        self._add(node, place, claims, strict=relation == EQUAL and ("strict" in words or words[-1:] == ["be"]))

    def _table(self, node: Node | None, place: _Place) -> None:
        table = node and resolved(node, place.variables)[0]
        if table and table.type in _LISTS and table.id not in self._tables:
            self._tables.add(table.id)
            for row in parts(table):
                case = parts(row)[-1] if row.type == "keyed_element" else row  # its key is its name
                self._add(row, place, [(ROW, [operand(case, place.variables, is_row=True)])])


def _guards(node: Node, part: Node) -> bool:
    if node.type in ("if_statement", "if_expression"):
        return part != child(node, "condition") and part != child(node, "initializer")
    if node.type == "try_statement":
        return part == child(node, "body") and any(
            each.type in ("except_clause", "catch_clause") for each in node.children
        )
    return node.type == "with_statement" and part == child(node, "body") and "suppress(" in text(parts(node)[0])


def _leaves(statement: Node) -> bool:
    parent = statement.parent
    in_block = parent is not None and parent.type in ("block", "statement_block", "statement_list")
    return in_block and bare(statement).type in ("return_statement", "return_expression")
