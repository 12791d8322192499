"""The scrolling conversation. It is placed by entry and not by line, so only what is in view is ever laid out."""

from msgspec import Struct, field
from rich.console import Console, RenderableType
from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.strip import Strip
from textual.widget import Widget

from neta.neo.chat.look import THEME

WHEEL_LINES = 3


class TranscriptItem(Struct):
    thing: RenderableType
    gap: bool
    width: int = 0  # that `lines` were laid out for
    lines: list[Strip] = field(default_factory=list)


class Transcript(Widget):
    def __init__(self) -> None:
        super().__init__()
        self.entries: list[TranscriptItem] = []
        self._tail: TranscriptItem | None = None
        self._top: tuple[int, int] | None = None  # the entry and its line at the top; None follows the end
        self._view: list[Strip] | None = None
        self._painter = Console(theme=THEME, color_system="truecolor", force_terminal=True, highlight=False)

    @property
    def following(self) -> bool:
        return self._top is None

    @property
    def position(self) -> float:
        """From 0 at the start to 1 at the end."""
        return 1.0 if self._top is None else self._top[0] / max(len(self.entries), 1)

    def add(self, thing: RenderableType, gap: bool) -> None:
        self.entries.append(TranscriptItem(thing, gap and bool(self.entries)))
        self._changed()

    def set_tail(self, thing: RenderableType | None, gap: bool) -> None:
        if thing or self._tail:
            self._tail = TranscriptItem(thing, gap) if thing else None
            self._changed()

    def lay_out_again(self) -> None:
        for entry in self.entries:
            entry.width = 0
        self._top = self._top and (self._top[0], 0)
        self.move(0)

    def clear(self) -> None:
        self.entries, self._tail = [], None
        self.to_end()

    def to_start(self) -> None:
        self._top = (0, 0)
        self.move(0)

    def to_end(self) -> None:
        self._top = None
        self._changed()

    def move(self, lines: int) -> None:
        """Down, or up if negative."""
        end = self._last_page()
        top = self._moved(self._top or end, lines)
        self._top = top if top < end else None
        self._changed()

    def on_resize(self) -> None:
        self._changed()

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self.move(-WHEEL_LINES)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self.move(WHEEL_LINES)

    def render_line(self, y: int) -> Strip:
        if self._view is None:
            index, skipped = self._top or self._last_page()
            self._view = self._lines(index)[skipped : skipped + self.size.height]
            while len(self._view) < self.size.height and (index := index + 1) < self._count:
                self._view += self._lines(index)[: self.size.height]
        line = self._view[y] if y < len(self._view) else Strip([])
        return line.adjust_cell_length(self.size.width, Style()).apply_style(self.rich_style)

    @property
    def _count(self) -> int:
        return len(self.entries) + bool(self._tail)

    def _changed(self) -> None:
        self._view = None
        self.refresh()

    def _last_page(self) -> tuple[int, int]:
        return self._moved((self._count, 0), -self.size.height)

    def _moved(self, place: tuple[int, int], lines: int) -> tuple[int, int]:
        index, line = place[0], place[1] + lines
        while line < 0 < index:
            index -= 1
            line += len(self._lines(index))
        while index < self._count and line >= len(self._lines(index)):
            line -= len(self._lines(index))
            index += 1
        return index, max(line, 0)

    def _lines(self, index: int) -> list[Strip]:
        entry = self.entries[index] if index < len(self.entries) else self._tail
        if entry is None:
            return []
        width = max(self.size.width, 10)
        if entry.width != width:
            self._painter.size = (width, max(self.app.size.height, 1))
            drawn = self._painter.render_lines(entry.thing, self._painter.options.update(height=None), pad=False)
            styled = (Strip(Segment(text, style or Style()) for text, style, _ in line) for line in drawn)
            entry.width, entry.lines = width, [*[Strip([])] * entry.gap, *styled]
        return entry.lines
