"""Takes over the terminal, draws whole frames on it, and gives it back as it was."""

import os
import sys
import termios
import tty
from collections.abc import Sequence
from contextlib import suppress

from neta.base.text import one_line
from neta.panes.watch.cells import Row, paint

# Save the title, take the other screen, do not wrap, and mark pastes; then the reverse.
_ENTER = "\x1b[22;2t\x1b[?1049h\x1b[?7l\x1b[?2004h"
_LEAVE = "\x1b[?2004l\x1b[?7h\x1b[?25h\x1b[?1049l\x1b[23;2t"


class WatchTerminal:
    def __init__(self) -> None:
        self._colours = not os.environ.get("NO_COLOR")
        self._shown: dict[int, str] = {}
        self._title = ""

    def __enter__(self) -> "WatchTerminal":
        self._modes = termios.tcgetattr(0)
        tty.setraw(0, termios.TCSAFLUSH)  # what was typed before we showed anything was not meant for us
        self._write(_ENTER)
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError, termios.error):  # it may have been closed
            self._write(_LEAVE)
            termios.tcsetattr(0, termios.TCSADRAIN, self._modes)

    def size(self) -> tuple[int, int]:
        columns, lines = os.get_terminal_size(1)
        return columns or 80, lines or 24

    def forget(self) -> None:
        self._shown = {}

    def show(self, title: str, rows: Sequence[Row], cursor: int | None) -> None:
        pieces, columns = ["\x1b[?25l"], self.size()[0]
        if title != self._title:
            pieces.append(f"\x1b]2;{one_line(title)}\a")
            self._title = title
        for number, row in enumerate(rows, 1):
            if (line := paint(row, columns, self._colours)) != self._shown.get(number):
                pieces.append(f"\x1b[{number};1H\x1b[2K{line}")
                self._shown[number] = line
        if cursor is not None:
            pieces.append(f"\x1b[{len(rows)};{cursor + 1}H\x1b[?25h")
        self._write("".join(pieces))

    def _write(self, text: str) -> None:
        sys.stdout.buffer.write(text.encode(sys.stdout.encoding, "replace"))
        sys.stdout.flush()
