"""The loop of `neta watch` on a terminal. Threads wait on the hub; only this loop touches the views."""

import os
import select
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

from neta.base.errors import Refused
from neta.panes.watch import looks
from neta.panes.watch.cells import GREEN, RED
from neta.panes.watch.feed import Ask, follow
from neta.panes.watch.keys import Key, KeyDecoder
from neta.panes.watch.stream_view import StreamView
from neta.panes.watch.team_view import TeamView
from neta.panes.watch.terminal import WatchTerminal
from neta.quick.follow_reply import Update
from neta.quick.wire import Unreachable

TAIL = 300_000  # characters of history to start with
FRAME_SECONDS = 0.04
ESCAPE_SECONDS = 0.05


def watch_on_screen(ask: Ask, subject: str, in_tab: bool = False) -> str:
    """Returns what to say afterwards, if anything."""
    with suppress(Unreachable):
        updates = follow(ask, subject, TAIL)
        first = next(updates)  # a wrong name is refused before the screen is taken
        with WatchTerminal() as terminal:
            WatchScreen(ask, terminal, first, updates, in_tab).run()
        return ""
    return "The session has ended."


class WatchScreen:
    def __init__(
        self, ask: Ask, terminal: WatchTerminal, first: Update, updates: Iterator[Update], in_tab: bool
    ) -> None:
        self._ask, self._terminal = ask, terminal
        self._from_team = first["kind"] == "team"
        self._way_out = "Esc back" if self._from_team else f"Ctrl-C {'closes the tab' if in_tab else 'quits'}"
        self._view: StreamView | TeamView = self._view_of(first, "")
        self._keyboard = KeyDecoder()
        self._due: deque[Callable[[], None]] = deque()  # for the loop to do
        self._outbox: SimpleQueue[tuple[StreamView, str, str, dict[str, Any]]] = SimpleQueue()
        self._bell, self._rope = os.pipe()
        os.set_blocking(self._rope, False)
        self._done = False
        self._updates = updates
        self._fresh: Iterator[Update] | None = None  # those whose first update is to replace the view

    def run(self) -> None:
        signal.signal(signal.SIGWINCH, lambda *_: self._soon(self._terminal.forget))
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            signal.signal(number, lambda *_: self._soon(self._leave))
        _in_background(self._pass_updates, self._updates)
        _in_background(self._pass_messages)
        while not self._done:
            self._terminal.show(self._view.title, *self._view.draw(*self._terminal.size()))
            ready = select.select([0, self._bell], [], [], self._patience())[0]
            if self._bell in ready:
                os.read(self._bell, 4096)
            while self._due:
                self._due.popleft()()
            typed = os.read(0, 65536) if 0 in ready else b""
            self._done |= 0 in ready and not typed
            for key in self._keyboard.feed(typed) if typed or (self._keyboard.undecided and not ready) else ():
                self._press(key)

    def _patience(self) -> float | None:
        if self._keyboard.undecided:
            return ESCAPE_SECONDS
        return 1 if looks.ticking(self._view.update["workers"]) else None

    def _press(self, key: Key) -> None:
        view = self._view
        typing = isinstance(view, StreamView) and bool(view.editor.text)
        if key.name == "redraw":
            self._terminal.forget()
        elif isinstance(view, StreamView) and typing and key.name in ("quit", "escape"):
            view.editor.set("")
        elif key.name == "quit" or (key.name == "eof" and not typing):
            self._leave()
        elif isinstance(view, TeamView):
            view.press(key)
            if key == Key("text", "q"):
                self._leave()
            elif key.name == "enter" and view.selected:
                self._turn_to(view.selected)
        elif key.name == "escape" and self._from_team:
            self._turn_to("")
        else:
            view.press(key)
            if key.name == "enter" and view.editor.text.strip():
                self._outbox.put((view, view.editor.text, *view.request()))
                view.editor.set("")

    def _leave(self) -> None:
        self._done = True

    def _turn_to(self, subject: str) -> None:
        self._updates = self._fresh = follow(self._ask, subject, TAIL)
        _in_background(self._pass_updates, self._updates)

    def _view_of(self, update: Update, coming_from: str) -> StreamView | TeamView:
        return TeamView(update, coming_from) if update["kind"] == "team" else StreamView(update, self._way_out)

    def _take(self, updates: Iterator[Update], update: Update) -> None:
        if updates is self._fresh:
            self._view, self._fresh = self._view_of(update, self._view.update["subject"]), None
        elif updates is self._updates:
            self._view.take(update)

    def _soon(self, action: Callable[[], None]) -> None:
        self._due.append(action)
        with suppress(BlockingIOError):
            os.write(self._rope, b".")

    def _pass_updates(self, updates: Iterator[Update]) -> None:
        try:
            for update in updates:
                if updates is not self._updates:
                    return
                self._soon(partial(self._take, updates, update))
                time.sleep(0 if update["more"] else FRAME_SECONDS)
        except Exception as error:
            self._soon(partial(_throw, error))

    def _pass_messages(self) -> None:
        while True:
            view, text, operation, arguments = self._outbox.get()
            try:
                self._soon(partial(_sent, view, self._ask(operation, arguments)["text"]))
            except Refused as refusal:
                self._soon(partial(_not_sent, view, text, str(refusal)))


def _sent(view: StreamView, answer: str) -> None:
    view.notice = GREEN, answer


def _not_sent(view: StreamView, text: str, reason: str) -> None:
    view.notice = RED, reason
    view.editor.set(f"{text} {view.editor.text}".strip())


def _throw(error: Exception) -> None:
    raise error


def _in_background(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()
