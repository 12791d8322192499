"""Other people's text as HTML: Markdown and highlighted code. None of it can add markup or load anything."""

import re
from collections.abc import Sequence
from functools import lru_cache
from html import escape

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markupsafe import Markup
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_by_name, find_lexer_class_for_filename
from pygments.token import Comment, Generic, Keyword, Literal, Name, Operator, String, _TokenType
from pygments.util import ClassNotFound

from neta.base.text import plain, visible

Pieces = list[tuple[str, str]]  # of one line: a class of the style sheet, and text

LONGEST_LEXED = 1000  # characters in a line; some lexers take far more than linear time
_CLASSES = {
    Comment: "c",
    Keyword: "k",
    Operator.Word: "k",
    String: "s",
    Literal: "n",
    Name.Builtin: "n",
    Name.Constant: "n",
    Name.Attribute: "n",
    Name.Function: "f",
    Name.Class: "f",
    Name.Decorator: "f",
    Name.Tag: "f",
    Generic.Heading: "f",
    Generic.Subheading: "f",
    Generic.Inserted: "plus",
    Generic.Deleted: "minus",
}


@lru_cache(maxsize=512)
def lexer_for_file(name: str) -> Lexer | None:
    kind = find_lexer_class_for_filename(name)
    return kind() if kind else None


@lru_cache(maxsize=128)
def _lexer_named(language: str) -> Lexer | None:
    try:
        return find_lexer_class_by_name(language)()
    except ClassNotFound:
        return None


@lru_cache(maxsize=512)
def _class_of(kind: _TokenType | None) -> str:
    return "" if kind is None else _CLASSES.get(kind) or _class_of(kind.parent)


def lexed(lines: Sequence[str], lexer: Lexer | None) -> list[Pieces]:
    """The text of each line is just what was given, whatever the lexer makes of it."""
    found: list[Pieces] = [[]]
    source = "".join(f"{line if len(line) <= LONGEST_LEXED else ''}\n" for line in lines)
    for _, kind, value in lexer.get_tokens_unprocessed(source) if lexer else ():
        name = _class_of(kind)
        for number, part in enumerate(value.split("\n")):
            if number:
                found.append([])
            if found[-1] and found[-1][-1][0] == name:
                found[-1][-1] = (name, found[-1][-1][1] + part)
            elif part:
                found[-1].append((name, part))
    found += [[]] * (len(lines) - len(found))
    pairs = zip(lines, found, strict=False)
    return [pieces if "".join(text for _, text in pieces) == line else [("", line)] for line, pieces in pairs]


def line_html(pieces: Pieces, marked: tuple[int, int] = (0, 0)) -> str:
    """What would not show is spelt out. The characters in the range `marked` stand out."""
    html, at = [], 0
    for name, text in pieces:
        start, end = max(marked[0] - at, 0), min(marked[1] - at, len(text))
        if start < end:
            inner = f"{_shown(text[:start])}<mark>{_shown(text[start:end])}</mark>{_shown(text[end:])}"
        else:
            inner = _shown(text)
        html.append(f'<span class="{name}">{inner}</span>' if name else inner)
        at += len(text)
    return "".join(html)


def _shown(text: str) -> str:
    if text.replace("\t", "").isprintable():
        return escape(text)
    return "".join(escape(c) if (spelt := visible(c)) == c else f'<span class="unseen">{spelt}</span>' for c in text)


@lru_cache(maxsize=256)
def highlighted(code: str, language: str) -> Markup:
    return Markup("\n".join(map(line_html, lexed(code.removesuffix("\n").split("\n"), _lexer_named(language)))))


def _fit_the_page(state: StateCore) -> None:
    for token in state.tokens:
        if token.type in ("heading_open", "heading_close"):
            token.tag = "h3"
        elif token.type == "table_open":
            token.attrSet("tabindex", "0")  # it may scroll
        elif alignment := token.attrs.pop("style", None):  # which the page's policy forbids
            token.attrSet("class", str(alignment).rpartition(":")[2])
        for link in (child for child in token.children or () if child.type == "link_open"):
            link.attrs |= {"target": "_blank", "rel": "noopener noreferrer", "title": link.attrs["href"]}


class _MarkdownReader(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(re.match("https?://", url, re.IGNORECASE))


_READER = _MarkdownReader(
    "js-default", {"breaks": True, "highlight": lambda code, name, _: str(highlighted(code, name))}
)
_READER.disable("image").core.ruler.push("fit_the_page", _fit_the_page)


@lru_cache(maxsize=256)
def markdown(text: str) -> Markup:
    return Markup(_READER.render(plain(text)))
