"""The foot of the shell: what is live, the line being typed, and the status. It takes keys during a turn too."""

import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Protocol

import anyio
from msgspec import Struct, field
from prompt_toolkit import PromptSession
from prompt_toolkit.application import Application, in_terminal
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, has_completions, is_searching
from prompt_toolkit.formatted_text import ANSI, StyleAndTextTuples
from prompt_toolkit.history import History as EditorHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import FormattedTextControl, HSplit, Window
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.patch_stdout import patch_stdout
from prompt_toolkit.renderer import CPR_Support
from prompt_toolkit.styles import Style

from neta.base.text import one_line
from neta.neo.chat.chat import Chat
from neta.neo.chat.completion import complete
from neta.neo.chat.history import History, withheld

ESCAPE_SECONDS = 0.05  # after which a lone Esc is not the start of another key

_STYLE = Style.from_dict(
    {
        "prompt": "bold ansicyan",
        "faint": "ansibrightblack",
        "completion-menu": "bg:#303030 #d0d0d0",
        "completion-menu.meta.completion": "bg:#303030 #9e9e9e",
        "completion-menu.completion.current": "noreverse bg:#005f87 #ffffff",
        "completion-menu.meta.completion.current": "bg:#005f87 #ffffff",
    }
)


class KeyboardHost(Protocol):
    chat: Chat

    def live_part(self) -> str:
        """With its escape sequences."""

    def status_line(self) -> str: ...

    def expand(self) -> None: ...


class _Asking(Struct):
    question: str
    secret: bool
    draft: Document  # set aside meanwhile
    answer: str | None = None
    closed: anyio.Event = field(default_factory=anyio.Event)


class Keyboard:
    def __init__(self, host: KeyboardHost) -> None:
        self.last_key = 0.0  # when the draft last changed
        self.listening = anyio.Event()
        self._host, self._chat = host, host.chat
        self._asking: _Asking | None = None
        self._unprinted: list[str] = []
        self._typed_ahead: list[str] = []
        self._session: PromptSession[str] = PromptSession(
            self._label,
            multiline=True,
            history=_Recall(),
            completer=_Completer(lambda before: ("", []) if self._asking else complete(self._chat, before)),
            complete_while_typing=Condition(self._naming_something),
            is_password=Condition(lambda: bool(self._asking and self._asking.secret)),
            placeholder=lambda: [("class:faint", "Type to steer it" * bool(self._steering and not self._asking))],
            key_bindings=self._bindings(),
            prompt_continuation=lambda width, *_: " " * width,
            style=_STYLE,
            reserve_space_for_menu=7,
            erase_when_done=True,
            enable_open_in_editor=Condition(lambda: not self._asking),
            enable_suspend=True,
        )
        self._app, self._buffer = self._session.app, self._session.default_buffer
        self._buffer.on_text_changed += lambda _: setattr(self, "last_key", time.monotonic())
        self._buffer.accept_handler = self._accept
        self._app.ttimeoutlen = ESCAPE_SECONDS
        self._app.before_render += self._before_render
        if isinstance(self._app.output, Vt100_Output):
            # An answer about the cursor's row would be out of date by the time that it came.
            self._app.output.enable_cpr = False
            self._app.renderer.cpr_support = CPR_Support.NOT_SUPPORTED
        above = Window(FormattedTextControl(lambda: ANSI(host.live_part())), dont_extend_height=True)
        below = Window(FormattedTextControl(self._status, "class:faint"), height=1)
        self._app.layout.container = HSplit([above, self._app.layout.container, below])

    @property
    def asking(self) -> bool:
        return self._asking is not None

    async def listen(self) -> None:
        """Until it is cancelled, or the terminal goes."""
        try:
            with patch_stdout(raw=True):
                await self._session.prompt_async(pre_run=self.listening.set, handle_sigint=False)
        except EOFError:
            self._chat.interrupt()
            self._chat.inbox.close()
        finally:
            self.listening.set()
            self._write()

    def print(self, text: str) -> None:
        """Into the scrollback, with the next frame: an editor may have the terminal now."""
        self._unprinted.append(text)
        self.redraw() if self._app.is_running else self._write()

    def redraw(self) -> None:
        self._app.invalidate()

    def rewrite_draft(self, change: Callable[[str], str]) -> None:
        if self._asking:
            self._asking.draft = Document(change(self._asking.draft.text))
        else:
            self._buffer.document = Document(change(self._buffer.text))

    async def answer(self, question: str, secret: bool = False, begun: str = "") -> str | None:
        """None for Esc, Ctrl-C or Ctrl-D. The draft comes back afterwards."""
        lines = self._chat.inbox.lines
        if secret and lines and lines[0] in self._typed_ahead:
            return lines.popleft()
        asking = self._asking = _Asking(question, secret, self._buffer.document)
        self._buffer.reset(Document(begun))
        self.redraw()
        try:
            await asking.closed.wait()
        finally:
            if self._asking is asking:
                self._close_question(None)
        return asking.answer

    @asynccontextmanager
    async def lent(self) -> AsyncIterator[None]:
        self._app.renderer.erase()
        self._write()
        async with in_terminal():
            yield

    @property
    def _steering(self) -> bool:
        return self._chat.conversation.turn is not None

    def _label(self) -> StyleAndTextTuples:
        if self._asking:
            return [("class:prompt", f"  {self._asking.question} ")]
        return [("class:prompt", "> " if self._chat.occupied else f"{self._chat.conversation.phase or 'neo'}> ")]

    def _status(self) -> str:
        if self._asking and self._asking.draft.text:
            return f"Your draft comes back after this: {one_line(withheld(self._asking.draft.text))}"
        return self._host.status_line()

    def _before_render(self, app: Application[str]) -> None:
        """Left alone, the foot would never get shorter."""
        size, drawn = app.output.get_size(), app.renderer.last_rendered_screen
        wanted = app.layout.container.preferred_height(size.columns, size.rows).preferred
        if self._unprinted or (drawn and drawn.height > wanted):
            app.renderer.erase()
            self._write()

    def _write(self) -> None:
        text, self._unprinted = "".join(self._unprinted), []
        self._app.output.write_raw(text)
        self._app.output.flush()

    def _naming_something(self) -> bool:
        text = self._buffer.document.text_before_cursor
        word = text[-1000:].replace("\n", " ").rpartition(" ")[2]
        return not self._asking and (word.startswith("@") or (word == text and word.startswith("/")))

    def _close_question(self, answer: str | None) -> None:
        assert self._asking
        asking, self._asking = self._asking, None
        self._buffer.reset(asking.draft)
        self.last_key, asking.answer = 0.0, answer
        asking.closed.set()

    def _accept(self, buffer: Buffer) -> bool:
        """The library's own ways to send a line, as from an editor, would end the prompt."""
        self._send()
        return True

    def _send(self) -> None:
        text = self._buffer.text
        if self._asking:
            self._close_question(text)
        elif text.strip():
            # Typed ahead of a command that is about to ask for it, the line may be a password.
            ahead = self._chat.occupied and not self._steering
            self._typed_ahead = [*self._typed_ahead, text] if ahead else []
            self._buffer.reset(append_to_history=not ahead)
            self.last_key = 0.0
            self._chat.inbox.put(text)

    def _stop(self) -> None:
        self._close_question(None) if self._asking else self._chat.interrupt()

    def _bindings(self) -> KeyBindings:
        keys, inbox = KeyBindings(), self._chat.inbox
        stoppable = Condition(lambda: self.asking or self._chat.occupied)
        empty = Condition(lambda: not self._buffer.text)

        @keys.add("enter", filter=~is_searching)
        def send(event: KeyPressEvent) -> None:
            buffer = event.current_buffer
            if buffer.complete_state and buffer.complete_state.current_completion:
                buffer.complete_state = None
            elif buffer.document.text_before_cursor.endswith("\\") and not self._asking:
                buffer.delete_before_cursor()
                buffer.insert_text("\n")
            else:
                self._send()

        @keys.add("tab", filter=has_completions)
        def next_completion(event: KeyPressEvent) -> None:
            buffer = event.current_buffer
            buffer.complete_next()
            if buffer.complete_state and len(buffer.complete_state.completions) == 1:
                buffer.complete_state = None  # so that Enter sends

        @keys.add("c-j")
        @keys.add("escape", "enter")
        def new_line(event: KeyPressEvent) -> None:
            self._send() if self._asking else event.current_buffer.insert_text("\n")

        # Alt and a letter arrive as Esc with that letter right behind it.
        alone = Condition(lambda: not self._app.key_processor.input_queue) & ~is_searching

        @keys.add("escape", filter=alone & (stoppable | has_completions), eager=True)
        def escape(event: KeyPressEvent) -> None:
            event.current_buffer.cancel_completion() if has_completions() else self._stop()

        @keys.add("c-c", filter=~is_searching)
        def stop_or_clear(event: KeyPressEvent) -> None:
            if stoppable():
                self._stop()
            else:
                event.current_buffer.text = ""

        @keys.add("c-d", filter=empty)
        def leave(event: KeyPressEvent) -> None:
            self._close_question(None) if self._asking else inbox.close()

        @keys.add("up", filter=empty & Condition(lambda: bool(inbox.lines) and not self._asking))
        def take_back(event: KeyPressEvent) -> None:
            event.current_buffer.insert_text(inbox.take_back())

        @keys.add("c-o")
        def expand(event: KeyPressEvent) -> None:
            self._host.expand()

        return keys


class _Completer(Completer):
    def __init__(self, offers: Callable[[str], tuple[str, list[tuple[str, str]]]]) -> None:
        self._offers = offers

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        word, offers = self._offers(document.text_before_cursor)
        return [Completion(text, -len(word), display_meta=about) for text, about in offers]


class _Recall(EditorHistory):
    def __init__(self) -> None:
        super().__init__()
        self._history = History()

    def load_history_strings(self) -> Iterable[str]:
        return reversed(self._history.entries)

    def append_string(self, string: str) -> None:
        if withheld(string) == string:
            super().append_string(string)

    def store_string(self, string: str) -> None:
        self._history.add(string)
