"""Where the person types."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from textual import events
from textual.message import Message
from textual.widgets import TextArea

from neta.base.text import plain
from neta.neo.chat.history import History

Offers = Callable[[str], tuple[str, list[tuple[str, str]]]]


@dataclass
class Cycle:
    """Tab's way through the completions of one word."""

    word: str  # as it now stands in the text
    offers: list[tuple[str, str]]
    index: int = -1


class Composer(TextArea):
    @dataclass
    class Submitted(Message):
        text: str

    class HelpWanted(Message):
        pass

    def __init__(self, offers: Offers, unsent: Callable[[], str]) -> None:
        super().__init__(highlight_cursor_line=False, placeholder="Ask for something, or type / for a command")
        self.cursor_blink = False
        self.cycle: Cycle | None = None
        self.last_key = 0.0  # when it was pressed
        self._offers, self._unsent = offers, unsent
        self._history = History()
        self._recalled = len(self._history.entries)
        self._draft = ""

    @property
    def before_cursor(self) -> str:
        return self.get_text_range((0, 0), self.cursor_location)

    async def _on_key(self, event: events.Key) -> None:
        self.last_key = time.monotonic()
        if event.key not in ("tab", "shift+tab"):
            self.cycle = None
        if self._handled(event):
            event.stop()
            event.prevent_default()

    async def _on_paste(self, event: events.Paste) -> None:
        self.cycle = None
        event.text = plain(event.text.replace("\r\n", "\n").replace("\r", "\n"))

    def _handled(self, event: events.Key) -> bool:
        match event.key:
            case "enter" if self.before_cursor.endswith("\\"):
                self.action_delete_left()
                self.insert("\n")
            case "enter":
                self._submit()
            case "ctrl+j" | "shift+enter" | "alt+enter":
                self.insert("\n")
            case "tab" | "shift+tab":
                self._complete(1 if event.key == "tab" else -1)
            case "up" if not self.text and (unsent := self._unsent()):
                self.insert(unsent)
            case "up" if self.navigator.is_first_wrapped_line(self.cursor_location):
                self._recall(-1)
            case "down" if self.navigator.is_last_wrapped_line(self.cursor_location):
                self._recall(1)
            case "question_mark" if not self.text:
                self.post_message(self.HelpWanted())
            case _:
                return False
        return True

    def _submit(self) -> None:
        text, self.last_key = self.text, 0.0
        if text.strip():
            self._history.add(text)
            self._recalled = len(self._history.entries)
            self.load_text("")  # which also empties what undo could bring back
            self.post_message(self.Submitted(text))

    def _recall(self, step: int) -> None:
        entries = self._history.entries
        if self._recalled == len(entries):
            self._draft = self.text
        if 0 <= self._recalled + step <= len(entries):
            self._recalled += step
            self.load_text(plain([*entries, self._draft][self._recalled]))
            self.move_cursor(self.document.end)

    def _complete(self, step: int) -> None:
        cycle = self.cycle if self.cycle and self.before_cursor.endswith(self.cycle.word) else None
        cycle = cycle or Cycle(*self._offers(self.before_cursor), index=-1 if step > 0 else 0)
        if not cycle.offers:
            return
        cycle.index = (cycle.index + step) % len(cycle.offers)
        row, column = self.cursor_location
        start, cycle.word = (row, column - len(cycle.word)), cycle.offers[cycle.index][0]
        self.replace(cycle.word, start, (row, column), maintain_selection_offset=False)
        self.cycle = cycle if len(cycle.offers) > 1 else None
