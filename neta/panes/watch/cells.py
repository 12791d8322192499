"""Text measured in a terminal's cells. A style is a string of SGR parameters, which only `paint` applies."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from neta.base.text import plain

Span = tuple[str, str]  # style, text
Row = Sequence[Span]

PLAIN, BOLD, DIM, ITALIC = "", "1", "2", "2;3"
RED, GREEN, YELLOW, BLUE, MAGENTA, CYAN = "31", "32", "33", "34", "35", "36"
ALERT = f"{BOLD};{YELLOW}"


def _cells(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def width(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_cells, text))


def row_width(row: Row) -> int:
    return sum(width(text) for _, text in row)


def fitting(text: str, room: int) -> int:
    """How many of its first characters fit."""
    if text.isascii():
        return max(min(len(text), room), 0)
    for place, character in enumerate(text):
        room -= _cells(character)
        if room < 0:
            return place
    return len(text)


def shorten(text: str, room: int) -> str:
    if width(text) <= room:
        return text
    return text[: fitting(text, room - 1)] + "…" if room > 0 else ""


def pad(text: str, room: int, right: bool = False) -> str:
    text = shorten(text, room)
    space = " " * (room - width(text))
    return space + text if right else text + space


def cut(row: Row, room: int) -> list[Span]:
    kept = []
    for style, text in row:
        kept.append((style, shorten(text, room)))
        room -= width(text)
    return kept


def spread(left: Row, right: Row, room: int) -> list[Span]:
    """`right` at the right edge. It is `left` that gives way."""
    start = cut(left, room - row_width(right) - 1) if right else cut(left, room)
    return [*start, (PLAIN, " " * (room - row_width(start) - row_width(right))), *right]


@lru_cache(maxsize=2048)
def wrap(text: str, room: int) -> tuple[str, ...]:
    """At spaces where there are any."""
    rows = []
    while (fit := max(fitting(text, room), 1)) < len(text):
        space = text.rfind(" ", 0, fit + 1)
        at_space = space > 0 and bool(text[:space].strip()) and fit - space < 30
        rows.append(text[: space if at_space else fit])
        text = text[space + 1 if at_space else fit :]
    return (*rows, text) if text or not rows else tuple(rows)


def paint(row: Row, room: int, colours: bool) -> str:
    pieces = []
    for style, text in cut([(style, " ".join(plain(text).expandtabs(1).split("\n"))) for style, text in row], room):
        codes = style if colours else ";".join(code for code in style.split(";") if len(code) == 1)
        pieces.append(f"\x1b[{codes}m{text}\x1b[m" if codes and text else text)
    return "".join(pieces)
