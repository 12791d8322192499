"""Turns what a terminal sends into keys, and keys into a line of text."""

import codecs
import re
from typing import NamedTuple

from neta.base.text import plain
from neta.panes.watch import cells

PASTE_START, PASTE_END = "\x1b[200~", "\x1b[201~"
_TOKEN = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1bO[@-~]|\x1b[^\[O\x1b]|\x1b(?=\x1b)|[^\x00-\x1f\x7f]+|[^\x1b]")
_NAMES = {
    "\r": "enter",
    "\n": "enter",
    "\x1b": "escape",
    "\x7f": "backspace",
    "\x08": "backspace",
    "\x03": "quit",
    "\x01": "home",
    "\x05": "end",
    "\x04": "eof",
    "\x15": "clear",
    "\x17": "word",
    "\x0c": "redraw",
    "\x1b[3~": "delete",
    "\x1b[5~": "page-up",
    "\x1b[6~": "page-down",
    "\x1b[1~": "home",
    "\x1b[4~": "end",
    **{
        f"\x1b{kind}{letter}": name
        for kind in "[O"
        for letter, name in zip("ABCDHF", ("up", "down", "right", "left", "home", "end"), strict=True)
    },
}


class Key(NamedTuple):
    name: str  # "text" for what is typed or pasted
    text: str = ""


class KeyDecoder:
    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""

    @property
    def undecided(self) -> bool:
        """An Esc has come, which may be the start of something longer."""
        return bool(self._held) and not self._held.startswith(PASTE_START)

    def feed(self, data: bytes) -> list[Key]:
        """No data means that nothing more came in time."""
        if not data:
            held, self._held = self._held, ""
            return [Key("escape")] if held == "\x1b" else []
        self._held += self._decoder.decode(data)
        keys = []
        while found := _TOKEN.match(self._held):
            token, rest = found[0], self._held[found.end() :]
            if token == PASTE_START:
                pasted, ended, rest = rest.partition(PASTE_END)
                if not ended:
                    break
                keys.append(Key("text", plain(re.sub(r"\r\n?", "\n", pasted))))
            elif token in _NAMES:
                keys.append(Key(_NAMES[token]))
            elif token[0] >= " ":
                keys.append(Key("text", plain(token)))
            self._held = rest
        return keys


class Editor:
    def __init__(self) -> None:
        self._before = self._after = ""  # the cursor

    @property
    def text(self) -> str:
        return self._before + self._after

    def set(self, text: str) -> None:
        self._before, self._after = text, ""

    def press(self, key: Key) -> None:
        before, after = self._before, self._after
        self._before, self._after = {
            "text": (before + key.text, after),
            "backspace": (before[:-1], after),
            "delete": (before, after[1:]),
            "eof": (before, after[1:]),
            "left": (before[:-1], before[-1:] + after),
            "right": (before + after[:1], after[1:]),
            "home": ("", before + after),
            "end": (before + after, ""),
            "clear": ("", after),
            "word": (before[: before.rstrip().rfind(" ") + 1], after),
        }.get(key.name, (before, after))

    def shown(self, room: int) -> tuple[str, int]:
        """The part around the cursor, and the cursor's column in it."""
        before, after = (part.replace("\n", "↵").replace("\t", " ") for part in (self._before, self._after))
        before = before[len(before) - cells.fitting(before[::-1], room - 1) :]
        return before + after[: cells.fitting(after, room - cells.width(before))], cells.width(before)
