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
    return parse_document(read_text(path), path)


def parse_document(text: str, path: Path) -> dict[str, Any]:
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
        import json5

    if not _TOKEN.sub(lambda token: token["word"] or token["mark"] or "", text).strip():
        return {}
    try:
        return json.loads(json.dumps(json5.loads(text)))  # which joins the halves of an escaped emoji
    except RecursionError as error:
        raise Refused(f"{path} is nested too deeply. Flatten it.") from error
    except ValueError as error:
        raise Refused(f"{path}, {_fault(str(error), text)}. Correct the JSON there.") from error


def _fault(message: str, text: str) -> str:
    found = re.match(r'<string>:(\d+) Unexpected (?:"(.*)"|end of input) at column (\d+)', message, re.DOTALL)
    if not found:
        return message
    line, character, column = int(found[1]), found[2], int(found[3])
    if character is None:
        fault = "the file ends, and something in it is never closed"
    elif character == "\n":
        fault = "the string that starts here is never closed"
    elif re.search("[“”‘’]", text.split("\n")[line - 1][max(column - 2, 0) : column]):
        fault = 'a typographic quote stands where JSON needs a straight one (")'
    else:
        fault = f"unexpected {character!r}" + ("; a comma or a colon is missing" if character in "\"'{[" else "")
    return f"line {line}: {fault}"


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
