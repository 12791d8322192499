"""What was typed before, shared by the shell and the full screen; and what must never be part of that."""

import json
import os
import re
from contextlib import suppress

from neta.base.files import private_folder, write_private
from neta.base.text import nearest
from neta.neo.config.model import home

KEPT = 1000
ENTRY_LIMIT = 20_000
_MARK = "•••"
# What may be seen of a /vault line: its action, and the name of a key.
_HARMLESS = re.compile(r"status|list|lock|init|unlock|(?:get|remove|set)(?: +[\w.@-]{1,24})?", re.I)
_SECRET_ACTIONS = re.compile(r"(init|unlock|set|register|login)\s", re.I)


def withheld(text: str) -> str:
    """The text with any password or key cut out: after /vault, also when that is mistyped or is one line of many."""
    for line in re.finditer(r"(?m)^[ \t]*/(\w+)[:,]?\s+(?=(\S.*))", text):
        name, rest = line[1].lower(), line[2].strip()
        action = _SECRET_ACTIONS.match(rest)
        opens = not text[: line.start()].strip()
        if (name == "vault" and opens) or (action and nearest(name, ["vault"])):
            if not _HARMLESS.fullmatch(text[line.start(2) :].strip()) or "sk-" in rest:
                return f"{text[: line.start(2)]}{action[0] if action else ''}{_MARK}"
        elif opens and _key_misplaced(name, rest):
            return f"{text[: line.start(2)]}{_MARK}"
    return text


def _key_misplaced(command: str, rest: str) -> bool:
    """These commands never take a key, but people will try."""
    if command == "login":
        return "sk-" in rest or (len(rest.split()) > 1 and not rest.startswith("ollama http"))
    return command in ("setup", "provider") and any(word.startswith(("sk-", "AIza")) for word in rest.split())


class History:
    def __init__(self) -> None:
        self._file = home() / "history-1.jsonl"  # one JSON string a line; the name carries the format's version
        self.entries: list[str] = []
        with suppress(OSError):  # the shell is still of use without a history
            for line in self._file.read_bytes().splitlines():
                with suppress(ValueError):
                    self.entries += [entry] if isinstance(entry := json.loads(line), str) else []
            if len(self.entries) > 2 * KEPT:
                self.entries = self.entries[-KEPT:]
                write_private(self._file, "".join(json.dumps(entry) + "\n" for entry in self.entries))

    def add(self, text: str) -> None:
        if not text.strip() or withheld(text) != text or self.entries[-1:] == [text]:
            return
        self.entries.append(text)
        if len(text) <= ENTRY_LIMIT:
            with suppress(OSError):
                private_folder(self._file.parent)
                with open(os.open(self._file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "w") as file:
                    file.write(json.dumps(text) + "\n")
