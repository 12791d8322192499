"""The workers' commands and `status`, in their usual forms. The rest is left to click, with its help and errors."""

import json
import os

from neta.base.text import plain
from neta.quick.wire import call

# command: the field that its words fill
WORDS = {"progress": "message", "blocked": "question", "room-post": "message"}
_OPTIONS = {"discover": ("impact", "finding", "suggest"), "room": ("tail",), "status": ("session",)}
_SWITCHES = {"--goal": ("view", "goal"), "--writers": ("view", "writers"), "--json": ("json", "yes")}
NAMES = (*WORDS, *_OPTIONS)


def show(answer: dict[str, object], as_json: bool) -> None:
    print(json.dumps(answer["data"], indent=2) if as_json else plain(str(answer["text"])))


def main(command: str, words: list[str]) -> int | None:
    """None if this is not a usual form."""
    fields = _parse(command, words)
    if fields is None:
        return None
    as_json = bool(fields.pop("json", None))
    path = os.environ.get("NETA_SOCKET") if command != "status" else _live_socket(fields.pop("session", None))
    if path is None:
        return None
    show(call(path, command.replace("-", "_"), fields, as_json), as_json)
    return 0


def _live_socket(session: str | None) -> str | None:
    from neta.quick.target import NoneLive, find_target

    try:
        return find_target(session).socket
    except NoneLive:
        return None


def _parse(command: str, words: list[str]) -> dict[str, str] | None:
    if command in WORDS:
        return {WORDS[command]: " ".join(words)} if words and words[0] not in ("-h", "--help", "--") else None
    fields: dict[str, str] = {}
    rest = iter(words)
    for word in rest:
        if command == "status" and word in _SWITCHES and _SWITCHES[word][0] not in fields:
            fields.update([_SWITCHES[word]])
        elif word.startswith("--") and word[2:] in _OPTIONS[command] and (value := next(rest, None)) is not None:
            fields[word[2:]] = value
        else:
            return None
    return fields
