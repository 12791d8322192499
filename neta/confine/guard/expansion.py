"""Works out the arguments that shell words become, judging each command that it finds inside them.

It reads the source itself, because the grammar is loose about words, and takes only the extent of a nested
construct from the tree.
"""

import re
from typing import Protocol

from tree_sitter import Node

from neta.confine.guard.scope import Scope
from neta.confine.guard.syntax import Source
from neta.confine.guard.words import (
    ANYTHING,
    NAME,
    NUMBER,
    Objection,
    is_literal,
    is_numeric,
    mark_for,
    quote,
    refuse_hidden_subscript,
)

_WORD_LIMIT = 500

# Unquoted braces, commas and spaces keep their power under these names until the whole word has been read.
_OPEN, _CLOSE, _COMMA, _SPLIT = "\x04", "\x05", "\x06", "\x07"
_ACTIVE = str.maketrans({"{": _OPEN, "}": _CLOSE, ",": _COMMA})
_INERT = str.maketrans({_OPEN: "{", _CLOSE: "}", _COMMA: ",", _SPLIT: " "})
_GLOB = r"[*?[]"
_PROCESS = re.compile(rb"[<>]\(")
_COMPARISONS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")


class Subshells(Protocol):
    scope: Scope

    def output_of(self, inner: Node | str) -> str:
        """Judge a substitution or a script as a subshell, and return the mark for what it prints."""


class Expander:
    def __init__(self, source: Source, shell: Subshells) -> None:
        self.source, self.data, self.shell = source, source.data, shell

    def arguments(self, nodes: list[Node]) -> list[str]:
        words = []
        for start, end in self.source.word_ranges(nodes):
            for word in _expand_braces(self._unquoted(start, end)):
                fields = [field for field in word.split(_SPLIT) if field] if _SPLIT in word else [word]
                words += [field.translate(_INERT) for field in fields]
        return words

    def value(self, start: int, end: int) -> str:
        """The right side of an assignment, which is not split."""
        return self._unquoted(start, end).strip(_SPLIT).translate(_INERT)

    def text(self, start: int, end: int) -> str:
        """Text in which only substitutions are special, such as a here-document."""
        return self._quoted(start, end, closing=b"")[0]

    def arithmetic(self, start: int, end: int) -> None:
        """The shell works out a variable's text as arithmetic too, and runs what a subscript in it holds."""
        expression, scope = self._quoted(start, end, closing=b"", counting=True)[0], self.shell.scope
        names = re.findall(r"(?<![\w#])[A-Za-z_]\w*", expression)
        if re.search(rf"[$`{NAME}{ANYTHING}]|[A-Za-z_]\d*{NUMBER}", expression) or not all(map(scope.is_number, names)):
            shown = quote(self.data[start:end].decode(errors="replace").strip())
            raise Objection(f"{shown} counts with text, which could run a command; use `expr` or `[ ]`")
        for match in re.finditer(r"\b(\w+)\s*(?:(?:[-+*/%&|^]|<<|>>)?=(?!=)|\+\+|--)|(?:\+\+|--)\s*(\w+)", expression):
            known = scope.variables.get(name := match[1] or match[2], "")
            scope.assign(name, NUMBER)
            scope.variables[name] = mark_for(NUMBER, known)  # it may not have been reached

    def test(self, start: int, end: int, double: bool) -> None:
        """The inside of `[ ]`, or of `[[ ]]` if `double`."""
        spans: list[tuple[int, int]] = []
        words: list[str] = []
        while start < end:
            if self.data[start] in (b" \t\n&|<>()" if double else b" \t") and not _PROCESS.match(self.data, start):
                start += 1
                continue
            piece, after = self._piece(start, end)
            if spans and spans[-1][1] == start:
                start, piece = spans.pop()[0], words.pop() + piece
            if after > end:
                raise self.source.unclear(end)
            spans.append((start, after))
            words.append(piece)
            start = after
        # In `[[ ]]` nothing is split, and an operator is one only as it is written.
        fields = [field for word in words for one in _expand_braces(word) for field in one.split(_SPLIT) if field]
        refuse_hidden_subscript([word.replace(ANYTHING, NAME) for word in words] if double else fields)
        for place, word in enumerate(words if double else ()):
            if word in _COMPARISONS:
                for span in spans[max(place - 1, 0) : place] + spans[place + 1 : place + 2]:
                    self.arithmetic(*span)

    def _unquoted(self, position: int, end: int) -> str:
        word = ""
        if tilde := re.compile(rb"~(?=/|$)").match(self.data, position, end):
            word, position = self.shell.scope.value("HOME"), tilde.end()
        elif self.data.startswith(b"~", position, end):
            word, position = "/" + NAME, position + 1
        while position < end:
            piece, position = self._piece(position, end)
            word += piece
        if position > end:
            raise self.source.unclear(end)
        return word

    def _piece(self, position: int, end: int) -> tuple[str, int]:
        data = self.data
        if plain := re.compile(rb"""[^ \t\n;&|<>()\\'"$`]+""").match(data, position, end):
            return re.sub(_GLOB, NAME, plain[0].decode(errors="replace")).translate(_ACTIVE), plain.end()
        if escaped := re.compile(rb"\\(?:\n|(.[\x80-\xbf]*))").match(data, position, end):
            return (escaped[1] or b"").decode(errors="replace"), escaped.end()
        if single := re.compile(rb"'([^']*)'").match(data, position, end):
            return single[1].decode(errors="replace"), single.end()
        if ansi := re.compile(rb"(?s)\$'((?:[^'\\]|\\.)*)'").match(data, position, end):
            text = ansi[1].decode(errors="replace").replace("\\t", "\t").replace("\\n", "\n")
            return ANYTHING if "\\" in text else text, ansi.end()
        if data.startswith((b'"', b'$"'), position):
            return self._quoted(data.index(b'"', position) + 1, end, closing=b'"')
        if _PROCESS.match(data, position):
            node = self.source.nested_at(position)
            self.shell.output_of(node)
            return f"/dev/fd/{NUMBER}", node.end_byte
        if data.startswith((b"$", b"`"), position):
            value, position = self._substitution(position, end)
            value = re.sub(r"\s+", _SPLIT, re.sub(_GLOB, NAME, value))
            return value.replace(ANYTHING, ANYTHING + _SPLIT + ANYTHING) or _SPLIT * (position == end), position
        raise self.source.unclear(position)

    def _quoted(self, position: int, end: int, closing: bytes, counting: bool = False) -> tuple[str, int]:
        text, start = "", position
        plain = re.compile(rb"\\\n|\\([$`\"\\])|([^$`\\" + closing + rb"]+|\\)")
        while position < end:
            if closing and self.data.startswith(closing, position):
                return text, position + 1
            if match := plain.match(self.data, position, end):
                piece, position = (match[1] or match[2] or b"").decode(errors="replace"), match.end()
            else:
                piece, position = self._substitution(position, end, counting)
            text += piece
        if closing or position > end:
            raise self.source.unclear(start)
        return text, position

    def _variable(self, name: str, counting: bool) -> str:
        value = self.shell.scope.value(name)
        return NUMBER if counting and not is_literal(value) and self.shell.scope.is_number(name) else value

    def _substitution(self, position: int, end: int, counting: bool = False) -> tuple[str, int]:
        data = self.data
        if variable := re.compile(rb"\$([A-Za-z_]\w*|[\d@*#?$!-])").match(data, position, end):
            return self._variable(variable[1].decode(), counting), variable.end()
        if backticks := re.compile(rb"`([^`\\]*)`").match(data, position, end):
            return self.shell.output_of(backticks[1].decode(errors="replace")), backticks.end()
        if data.startswith((b"`", b"$[", b"$\\\n"), position):
            raise self.source.unclear(position)
        if not data.startswith((b"$(", b"${"), position):
            return "$", position + 1
        node = self.source.nested_at(position)
        if node.type == "expansion":
            return self._parameter(position + 2, node.end_byte - 1, counting), node.end_byte
        if node.type == "arithmetic_expansion":
            self.arithmetic(position + 3, node.end_byte - 2)
            return NUMBER, node.end_byte
        return self.shell.output_of(node), node.end_byte

    def _parameter(self, start: int, end: int, counting: bool) -> str:
        """The inside of ${...}. Indirection, assignment and prompt expansion are left out on purpose."""
        form = re.compile(rb"(#?)(\w+|[@*#?$!])(\[[\w@*$-]+\])?($|:?[-+?]|##?|%%?|/|\^|,|:(?!=))")
        match = form.match(self.data, start, end)
        if not match or re.search(rb"[<>]\(", self.data[start:end]):
            raise self.source.unclear(start - 2)
        value, operator = self._variable(match[2].decode(), counting), match[4].decode()
        if match[3] and match[3] not in (b"[@]", b"[*]"):
            self.arithmetic(match.start(3) + 1, match.end(3) - 1)
        if operator == ":":
            self.arithmetic(match.end(), end)
        operand = self.text(match.end(), end).replace('"', "").replace("'", "").replace("\\", "")
        if match[1]:
            return NUMBER
        if not match[3] and (not operator or (operator[-1] in "-?" and value and is_literal(value))):
            return value
        if operator.endswith(("-", "+")):
            return mark_for(value, operand)
        if counting and is_numeric(value) and operator != "/":
            return NUMBER
        return ANYTHING if _may_bare_a_dash(value, operator, operand) else mark_for(value, NAME)


def _may_bare_a_dash(value: str, operator: str, operand: str) -> bool:
    """Whether cutting or replacing may bring a dash to the front of a word. A name may have one inside."""
    has_dash = "-" in value or NAME in value
    if operator == "/":
        plain = re.fullmatch(r"[/#%]?[^/]+/[\w.]+", operand)
        return not plain and (has_dash or "-" in operand or not is_literal(operand))
    return has_dash and (operator == ":" or (operator.startswith("#") and not operand.endswith("/")))


def _expand_braces(word: str) -> list[str]:
    finished: list[str] = []
    pending = [word]
    while pending:
        if len(finished) + len(pending) > _WORD_LIMIT or word.count(_OPEN) > _WORD_LIMIT:
            raise Objection(f"{quote(word.translate(_INERT))} expands to more than {_WORD_LIMIT} words")
        current = pending.pop()
        group = re.search(f"{_OPEN}([^{_OPEN}{_CLOSE}]*){_CLOSE}", current)
        if not group:
            finished.append(current)
            continue
        if _COMMA in group[1]:
            choices = group[1].split(_COMMA)
        elif re.fullmatch(r"[\w-]+\.\.[\w.-]+", group[1]):
            choices = [mark_for(*group[1].split(".."))]
        else:
            choices = [f"{{{group[1]}}}"]
        pending += [current[: group.start()] + choice + current[group.end() :] for choice in reversed(choices)]
    return finished
