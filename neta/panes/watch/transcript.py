"""A stream's entries as lines to scroll through. Only the lines in view are ever wrapped."""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from neta.base.text import plain
from neta.panes.watch import cells
from neta.panes.watch.cells import ALERT, BLUE, BOLD, CYAN, DIM, GREEN, ITALIC, MAGENTA, PLAIN, RED, YELLOW, Row

LINES_KEPT = 5000
LINE_LIMIT = 2000  # a longer one is broken, so that streaming into it stays cheap
_STREAMED = ("text", "thought")
# kind: the mark before its first line, the mark before the others, the style of the marks, and of the text
_LOOKS = {
    "prompt": ("▌ ", "▌ ", BLUE, BOLD),
    "text": ("  ", "  ", PLAIN, PLAIN),
    "thought": ("  ", "  ", DIM, ITALIC),
    "tool": ("● ", "  ", CYAN, CYAN),
    "output": ("  │ ", "  │ ", DIM, DIM),
    "diff": ("  │ ", "  │ ", DIM, PLAIN),
    "plan": ("  ", "  ", PLAIN, PLAIN),
    "progress": ("» ", "  ", MAGENTA, MAGENTA),
    "host": ("─ ", "  ", DIM, DIM),
    "question": ("? ", "  │ ", ALERT, BOLD),
    "post": ("  ", "  ", PLAIN, PLAIN),
}
_OUTCOMES = {"done": GREEN, "failed": RED, "blocked": ALERT, "killed": YELLOW, "interrupted": YELLOW}
_DIFF_STYLES = (("+++ ", BOLD), ("@@", DIM), ("+", GREEN), ("-", RED))
_PLAN_STEPS = {"[x] ": ("✓ ", DIM), "[>] ": ("▸ ", BOLD), "[ ] ": ("○ ", PLAIN)}
_VOICES = (CYAN, MAGENTA, GREEN, YELLOW, BLUE)


class Line(NamedTuple):
    kind: str
    text: str
    first: bool  # of its entry
    style: str | None = None
    author: str = ""


_GAP = Line("text", "", False)


class WatchTranscript:
    def __init__(self) -> None:
        self._lines: deque[Line] = deque(maxlen=LINES_KEPT)
        self._kind = ""
        self._continues = False
        self._voices: dict[str, str] = {}
        self.total = 0  # lines ever added

    @property
    def dropped(self) -> int:
        return self.total - len(self._lines)

    def add(self, kind: str, text: str, author: str, continues: bool) -> None:
        if kind == "host" and text.startswith("asks: "):
            return  # the outcome that follows says it again
        joins = kind == self._kind and (kind in _STREAMED or self._continues)
        streams = continues or kind in _STREAMED
        if joins:
            start = self._take_last()
        else:
            while self._lines and not self._lines[-1].text.strip() and self._lines[-1].kind in _STREAMED:
                self._take_last()
            if self._lines and not (kind in ("tool", "output", "diff") and self._kind in ("tool", "output", "diff")):
                self._append(_GAP)
            start = Line(kind, "", True, _OUTCOMES.get(text.partition(":")[0]) if kind == "host" else None, author)
        whole = start.text + text if streams else (start.text + text).rstrip()
        for line in (whole if joins else whole.lstrip("\n")).split("\n"):
            if kind == "diff" and line.startswith("--- ") and start.first:
                continue  # the next line names the file again
            for offset in range(0, len(line) or 1, LINE_LIMIT):
                self._append(start._replace(text=line[offset : offset + LINE_LIMIT]))
                start = start._replace(first=False)
        self._kind, self._continues = kind, continues

    def rows_upward(self, end: int, room: int, heading: str = "") -> Iterator[Row]:
        """From the line before `end`, last row first. An opening prompt that only repeats `heading` is left out."""
        repeats = list(islice(self._lines, 2)) in ([Line("prompt", heading, True), *gap] for gap in ([], [_GAP]))
        for line in islice(reversed(self._lines), max(self.total - end, 0), max(len(self._lines) - 2 * repeats, 0)):
            yield from reversed(self._rows(line, room))

    def _append(self, line: Line) -> None:
        self._lines.append(line)
        self.total += 1

    def _take_last(self) -> Line:
        self.total -= 1
        return self._lines.pop()

    def _rows(self, line: Line, room: int) -> list[Row]:
        mark, indent, mark_style, style = _LOOKS.get(line.kind, _LOOKS["text"])
        text = plain(line.text).expandtabs(4)
        if line.style:
            mark_style = style = line.style
        elif line.kind == "question":  # every character of what is to be approved stays
            style = (
                ALERT if line.first else next((look for start, look in _DIFF_STYLES if text.startswith(start)), BOLD)
            )
        elif line.kind == "diff":
            style = next((look for start, look in _DIFF_STYLES if text.startswith(start)), PLAIN)
            text = text.removeprefix("+++ ")
        elif line.kind == "plan" and text[:4] in _PLAN_STEPS:
            step, style = _PLAN_STEPS[text[:4]]
            text = step + text[4:]
        elif line.kind == "post":
            voice = self._voices.setdefault(line.author, _VOICES[len(self._voices) % len(_VOICES)])
            mark, indent, mark_style = f"{line.author:>6} │ ", f"{'':>6} │ ", voice
        pieces = cells.wrap(text, max(room - len(indent), 8))
        return [
            [(mark_style, mark if line.first and not place else indent), (style, piece)]
            for place, piece in enumerate(pieces)
        ]
