"""Reads JSON documents as people save them: any encoding, comments, trailing commas."""

import json
import re
from pathlib import Path
from typing import Any

from neta.base.errors import Refused
from neta.base.files import read_text

_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?\*/|(?P<word>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[\w$]+)|(?P<mark>[{}\[\]:])""", re.DOTALL
)


def read_document(path: Path) -> dict[str, Any]:
    """The object that a file holds. A file with nothing but blanks and comments is an empty one."""
    text = read_text(path)
    document = _parse(text, path)
    if not isinstance(document, dict):
        raise Refused(f"{path} must hold one JSON object, in braces: {{ ... }}.")
    _refuse_repeated_keys(text, path)
    return document


def merge(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Objects merge key by key at every depth; any other value of `over` replaces the one beneath."""
    merged = dict(under)
    for key, value in over.items():
        both = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merge(merged[key], value) if both else value
    return merged


def _parse(text: str, path: Path) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        import pyjson5

    if not _TOKEN.sub(lambda token: token["word"] or token["mark"] or "", text).strip():
        return {}
    try:
        return pyjson5.decode(text)
    except pyjson5.Json5Exception as error:
        near = re.search(r"near (\d+)", str(error.message))
        line = text.count("\n", 0, max(int(near[1]) - 1, 0) if near else 0) + 1
        raise Refused(f"{path}, line {line}: {_fault(str(error.message))}. Correct the JSON there.") from error


def _fault(message: str) -> str:
    found = re.search(r"U\+([0-9a-fA-F]+)", message)
    character = chr(int(found[1], 16)) if found else ""
    if character and character in "“”‘’":
        return 'a typographic quote stands where JSON needs a straight one (")'
    if unclosed := re.match(r"Unclosed b'([\w ]+)'", message):
        return f"the {unclosed[1]} that starts here is never closed"
    expected = re.match(r"Expected b'(colon|comma)", message)
    return f"unexpected {character!r}" + (f"; a {expected[1]} is missing" if expected else "") if character else message


def _refuse_repeated_keys(text: str, path: Path) -> None:
    """A parser keeps the last of two equal keys, and would drop the first in silence."""
    scopes: list[set[str]] = []
    key = ""
    for token in _TOKEN.finditer(text):
        if token["word"]:
            key = token["word"].strip("\"'")
        elif token["mark"] in ("{", "["):
            scopes.append(set())
        elif token["mark"] in ("}", "]"):
            scopes.pop()
        elif token["mark"] == ":":
            if key in scopes[-1]:
                line = text.count("\n", 0, token.start()) + 1
                raise Refused(f"{path}, line {line}: the key '{key}' appears twice in one object. Merge the two.")
            scopes[-1].add(key)
