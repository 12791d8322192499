"""Whether an assertion lives on after a change. Layout, messages and the names of variables do not count."""

import operator
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import permutations

EQUAL, TRUE, FALSE, ROW = "equal", "true", "false", "row"
_ORDERS: dict[str, Callable[[float, float], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_PAIRS_COMPARED = 200_000  # for one file; past that, only what is unchanged counts as kept


@dataclass(frozen=True)
class Operand:
    """Either a value that is spelt out, which must stay as it is, or code under test, whose arguments may grow."""

    is_value: bool
    literals: tuple[str, ...]
    operators: tuple[str, ...] = ()
    names: frozenset[str] = frozenset()
    behind: tuple[str, ...] = field(default=(), compare=False)  # the literals that its variables were made from

    def kept_by(self, new: "Operand") -> bool:
        if self.is_value or new.is_value:
            return (self.is_value, self.literals, self.operators) == (new.is_value, new.literals, new.operators)
        renamed = self.names <= new.names or not new.names <= self.names
        return renamed and self.operators == new.operators and _within(self.literals, (*new.literals, *new.behind))


@dataclass(frozen=True)
class Assertion:
    relation: str  # ROW is one case of a table
    operands: tuple[Operand, ...]
    guards: int = 0  # the conditions and handlers that can keep it from failing
    strict: bool = False
    test: str = field(default="", compare=False)
    line: int = field(default=0, compare=False)

    @property
    def literals(self) -> list[str]:
        return [literal for operand in self.operands for literal in operand.literals]

    def kept_by(self, new: "Assertion") -> bool:
        if new.guards > self.guards or (self.strict and not new.strict):
            return False
        if self.relation == new.relation == ROW:
            return _within(self.literals, new.literals)  # the table may have gained a column
        if self.relation != new.relation:
            return self._pinned_by(new)
        if len(self.operands) != len(new.operands):
            narrowed = self.relation == "raises" and len(new.operands) > len(self.operands)
            return narrowed and all(map(Operand.kept_by, self.operands, new.operands))
        if len(set(new.operands)) < len(set(self.operands)):  # it now compares a thing with itself
            return False
        orders = permutations(new.operands) if self.relation == EQUAL and len(new.operands) == 2 else [new.operands]
        return any(all(map(Operand.kept_by, self.operands, order)) for order in orders)

    def _pinned_by(self, new: "Assertion") -> bool:
        """A looser claim about something gives way to an exact value that satisfies it."""
        exact, bound = ([each for each in side.operands if each.is_value] for side in (new, self))
        if (
            new.relation != EQUAL
            or len(exact) != 1
            or not any(each in self.operands for each in new.operands if not each.is_value)
        ):
            return False
        if self.relation in _ORDERS and bound == [self.operands[-1]]:
            numbers = ["".join((*each.operators, *each.literals)) for each in (*exact, *bound)]
            return all(map(_NUMBER.fullmatch, numbers)) and _ORDERS[self.relation](*map(float, numbers))
        falsy = exact[0].literals in (("false",), ("null",), ("undefined",), ("0",), ("",), ())
        return {TRUE: not falsy, "defined": not falsy, FALSE: falsy, "notequal": exact != bound}.get(
            self.relation, False
        )


def lost_assertions(files: Mapping[str, tuple[Sequence[Assertion], Sequence[Assertion]]]) -> dict[str, list[Assertion]]:
    """Given each file's assertions before and after, those that nothing in any of the files stands in for."""
    gone = {path: _without(old, new) for path, (old, new) in files.items()}
    fresh = {path: _without(new, old) for path, (old, new) in files.items()}
    moved: dict[Assertion, list[tuple[str, Assertion]]] = defaultdict(list)
    for path, assertions in fresh.items():
        for assertion in assertions:
            moved[assertion].append((path, assertion))
    for path in files:
        gone[path] = [old for old in gone[path] if not _take(moved[old])]
    spare = [pair for pairs in moved.values() for pair in pairs]
    lost = {}
    for path, (before, after) in files.items():
        tests_before, tests_after = {each.test for each in before}, {each.test for each in after}
        if len(gone[path]) * len(spare) <= _PAIRS_COMPARED:
            # Its successor is in the same test or, if that has been renamed or moved, in one that is new.
            new_tests = [new for where, new in spare if where != path or new.test not in tests_before]
            own = [new for where, new in spare if where == path]
            used: set[int] = set()
            gone[path] = [
                old
                for old in gone[path]
                if not _succeeded(
                    old, [n for n in own if n.test == old.test] if old.test in tests_after else new_tests, used
                )
                and not _rearranged(old, own)
            ]
        if gone[path]:
            lost[path] = gone[path]
    return lost


def _without(these: Sequence[Assertion], those: Sequence[Assertion]) -> list[Assertion]:
    kept, rest = Counter((each.test, each) for each in those), []
    for each in these:
        kept[each.test, each] -= 1
        if kept[each.test, each] < 0:
            rest.append(each)
    return rest


def _take(pool: list[tuple[str, Assertion]]) -> bool:
    return bool(pool and pool.pop())


def _succeeded(old: Assertion, pool: Sequence[Assertion], used: set[int]) -> bool:
    successor = next((new for new in pool if id(new) not in used and old.kept_by(new)), None)
    used.add(id(successor))
    return successor is not None


def _rearranged(old: Assertion, fresh: Sequence[Assertion]) -> bool:
    """It has become a row of a table, or a row has become an assertion."""
    others = (new for new in fresh if (new.relation == ROW) != (old.relation == ROW))
    return len(old.literals) > 1 and any(_within(old.literals, new.literals) for new in others)


def _within(these: Sequence[str], those: Sequence[str]) -> bool:
    """In the same order, with anything between them."""
    rest = iter(those)
    return all(item in rest for item in these)
