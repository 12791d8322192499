"""Cuts a text into messages that a service takes."""

from bisect import bisect_right
from collections.abc import Callable


def split(text: str, limit: int, size: Callable[[str], int]) -> list[str]:
    """At a paragraph, a line or a word where one is near. No character is lost, except in a part that is all blank."""
    parts, start = [], 0
    while start < len(text):
        part = _head(text[start : start + limit + 1], limit, size)
        parts.append(part)
        start += len(part)
    return [part for part in parts if part.strip()]


def _head(text: str, limit: int, size: Callable[[str], int]) -> str:
    fits = max(1, bisect_right(range(len(text) + 1), limit, key=lambda length: size(text[:length])) - 1)
    if fits < len(text):
        for gap in ("\n\n", "\n", " "):
            if (found := text.rfind(gap, fits // 2, fits)) > 0:
                return text[: found + len(gap)]
    return text[:fits]
