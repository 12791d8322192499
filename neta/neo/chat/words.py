"""Splits what follows a command. Quotes group, but a stray one, or a backslash, is just a character."""

import re
from collections.abc import Iterable

from neta.base.errors import Refused
from neta.base.text import unknown

_QUOTED = r"""(?:"[^"]*"|'[^']*'|“[^”]*”)(?=\s|\Z)"""
_WORD = re.compile(rf"{_QUOTED}|(?:\\ |\S)+")


def words(text: str) -> list[str]:
    return [whole(word) for word in _WORD.findall(text)]


def first(text: str) -> tuple[str, str]:
    """The first word, and the rest as it was typed."""
    found = _WORD.search(text)
    return (whole(found[0]), text[found.end() :].strip()) if found else ("", "")


def unquoted(text: str) -> str:
    return text[1:-1] if re.fullmatch(_QUOTED, text) else text


def whole(text: str) -> str:
    """All of it as one word: a path, say, whether it was quoted, dropped on the terminal or typed bare."""
    text = text.strip()
    return text[1:-1] if re.fullmatch(_QUOTED, text) else re.sub(r"\\([ ()&'\[\]])", r"\1", text)


def verb(text: str, verbs: Iterable[str], default: str) -> tuple[str, str]:
    """A command's first word, which must be one of `verbs`, and the rest."""
    word, rest = first(text)
    if word and word.lower() not in verbs:
        raise Refused(unknown("action", word, verbs))
    return word.lower() or default, rest
