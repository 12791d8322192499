"""What Tab offers, in the shell and on the full screen."""

import os
import re
from itertools import islice
from pathlib import Path

from neta.base.text import plain
from neta.neo.chat.chat import Chat
from neta.neo.chat.mentions import files_like
from neta.neo.chat.words import whole

MOST = 200
MENTIONS = 30
_SCANNED = 20_000


def complete(chat: Chat, before: str) -> tuple[str, list[tuple[str, str]]]:
    """The word that ends the text before the cursor, and what could replace it, each with a description."""
    recent = before[-1000:]
    word = recent[max((space.end() for space in re.finditer(r"(?<!\\)\s", recent)), default=0) :]
    opening = before[: len(before) - len(word)].split()
    offers: dict[str, str] = {}
    if word.startswith("@"):
        return word, [(f"@{path}", "") for path in _mentionable(chat.conversation.workspace.root, word[1:])]
    if not opening and re.fullmatch(r"/[\w.-]*", word):
        offers = {f"/{name}": command.summary for name, command in chat.commands().items()}
    elif word.startswith("$"):
        offers = {f"${name}": skill.description for name, skill in chat.conversation.library.skills.items()}
    elif opening and opening[0].startswith("/") and (command := chat.commands().get(opening[0][1:])):
        offers = dict.fromkeys(command.choices(chat) if len(opening) == 1 else (), "")
        if command.secret and not offers:
            return word, []
    if not offers:
        offers = dict.fromkeys(_paths(chat.conversation.workspace.root, word), "")
        return word, list(offers.items())
    return word, [(name, plain(about)) for name, about in offers.items() if name.startswith(word)][:MOST]


def _mentionable(root: Path, word: str) -> list[str]:
    anywhere = files_like(root, whole(word), MENTIONS) if word and not word.endswith("/") else []
    return list(dict.fromkeys([*_paths(root, word), *(path.replace(" ", "\\ ") for path in anywhere)]))


def _paths(root: Path, word: str) -> list[str]:
    folder, slash, start = word.rpartition("/")
    start = whole(start)
    try:
        with os.scandir(root / os.path.expanduser(whole(folder + slash))) as entries:
            names = [
                entry.name.replace(" ", "\\ ") + "/" * entry.is_dir()
                for entry in islice(entries, _SCANNED)
                if entry.name.startswith(start) and (start or entry.name[0] != ".") and entry.name.isprintable()
            ]
    except (OSError, ValueError):
        return []
    return [folder + slash + name for name in sorted(names)[:MOST]]
