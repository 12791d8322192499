"""Reads JSON as models write it, with four repairs and no guessing beyond them."""

import json
import math
import re
from typing import Any

from msgspec import Struct

from neta.neo.base.schema import Json

DEEPEST = 64  # or text that only ever opens would be read to its end from every start
_CLOSER = {"{": "}", "[": "]"}
_STRAIGHT = r'"((?:[^"\\]|\\.)*+)("?)'
# A smart quote ends a string only where JSON goes on, so that one inside the text stays text.
_SMART = r'(?:[“”]|(‘))((?:[^\\]|\\.)*?)((?(3)’|[“”"])(?=\s*(?:[:,}\]]|\Z))|\Z)'
_TOKEN = re.compile(rf"\s*(?:{_STRAIGHT}|{_SMART}|([{{}}\[\]:,]|-?\d[\d.eE+-]*|true|false|null))", re.DOTALL)


class Found(Struct):
    value: Any
    end: int
    completed: bool = False  # a closing quote or bracket had to be supplied


def loads(text: str) -> Any:
    """NaN and infinity could never be sent back, so they stay text."""
    return json.loads(text, strict=False, parse_constant=str, parse_float=_finite)


def _finite(number: str) -> float | str:
    return float(number) if math.isfinite(float(number)) else number


def scan(text: str, start: int) -> Found | None:
    """The object or array that opens at `start`."""
    tokens: list[str] = []
    closers: list[str] = []
    position, completed = start, False
    while (closers or not tokens) and (token := _TOKEN.match(text, position)):
        position = token.end()
        mark = token[6]
        if mark is None:
            straight = token[1] is not None
            content, closed = (token[1], token[2]) if straight else (re.sub(r'(\\.)|"', _escaped, token[4]), token[5])
            if not closed:
                content, completed = _without_closers(content, closers), True
            tokens.append(f'"{content}"')
            continue
        if mark in _CLOSER:
            closers.append(_CLOSER[mark])
            if len(closers) > DEEPEST:
                return None
        elif mark in "}]":
            if mark not in closers:
                return None
            while closers[-1] != mark:
                _close(tokens, closers.pop())
                completed = True
            _close(tokens, closers.pop())
            continue
        tokens.append(mark)
    completed = completed or bool(closers)
    while closers:
        _close(tokens, closers.pop())
    try:
        return Found(loads(" ".join(tokens)), position, completed)
    except (ValueError, RecursionError):
        return None


def extent(text: str, start: int) -> int:
    """How far the object or array that opens at `start` reaches, even if it is cut off or broken."""
    position, depth = start, 0
    while (depth or position == start) and (token := _TOKEN.match(text, position)):
        position = token.end()
        depth += (token[6] in _CLOSER) - (token[6] in _CLOSER.values())
    return position


def read_arguments(text: str) -> Json | None:
    """A native call's arguments. They are never completed: some servers label a cut-off call as finished."""
    text = text.strip()
    try:
        value = loads(text or "{}")
        if isinstance(value, str):  # encoded twice
            value = loads(value)
    except (ValueError, RecursionError):
        found = scan(text, 0)
        value = found.value if found and not found.completed and found.end == len(text) else False
    return {} if value is None else value if isinstance(value, dict) else None


def _close(tokens: list[str], closer: str) -> None:
    if tokens[-1] == ",":
        tokens.pop()
    tokens.append(closer)


def _escaped(found: re.Match[str]) -> str:
    return found[1] or '\\"'


def _without_closers(content: str, closers: list[str]) -> str:
    """An unclosed string has swallowed the brackets, and the fence or tag, that were meant to follow it."""
    content = re.sub(r"(```|</[\w:-]+>)\Z", "", content.rstrip()).rstrip()
    for closer in closers:
        content = content.removesuffix(closer).rstrip()
    return content
