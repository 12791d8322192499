"""Line editing for the shell."""

import sys
import termios
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import anyio
from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.history import DummyHistory
from prompt_toolkit.history import History as EditorHistory
from prompt_toolkit.input.typeahead import get_typeahead, store_typeahead
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.patch_stdout import patch_stdout
from prompt_toolkit.styles import Style

from neta.neo.chat.history import History, withheld

Offers = Callable[[str], tuple[str, list[tuple[str, str]]]]

_STYLE = Style.from_dict(
    {
        "prompt": "bold ansicyan",
        "bottom-toolbar": "noreverse ansibrightblack",
        "completion-menu": "bg:#303030 #d0d0d0",
        "completion-menu.meta.completion": "bg:#303030 #9e9e9e",
        "completion-menu.completion.current": "noreverse bg:#005f87 #ffffff",
        "completion-menu.meta.completion.current": "bg:#005f87 #ffffff",
    }
)


class Keyboard:
    def __init__(self, offers: Offers) -> None:
        self.draft = ""
        self._ordinary = termios.tcgetattr(sys.stdin)
        self._session: PromptSession[str] = PromptSession(
            multiline=True,
            history=_Recall(),
            completer=_Completer(offers),
            complete_while_typing=Condition(self._naming_a_command),
            key_bindings=_bindings(),
            prompt_continuation=lambda width, *_: " " * width,
            style=_STYLE,
            reserve_space_for_menu=6,
            erase_when_done=True,  # the screen echoes the line, without its secrets
            enable_open_in_editor=True,
            enable_suspend=True,
        )

    async def line(self, label: str, status: str) -> str | None:
        """None for Ctrl-D. Ctrl-C gives an empty line."""
        draft, self.draft = self.draft, ""
        try:
            with patch_stdout(raw=True):
                return await self._session.prompt_async(
                    [("", "\n"), ("class:prompt", f"{label}> ")],
                    default=draft,
                    bottom_toolbar=status,
                    handle_sigint=False,
                )
        except KeyboardInterrupt:
            return ""
        except EOFError:
            return None
        except anyio.get_cancelled_exc_class():
            self.draft = self._session.default_buffer.text
            raise

    async def answer(self, question: str, secret: bool = False, fresh: bool = False) -> str | None:
        """None for Ctrl-C or Ctrl-D. With `fresh`, what was typed ahead is no answer: it waits for the next line."""
        source = self._session.input
        ahead = [*get_typeahead(source), *source.read_keys(), *source.flush_keys()] if fresh else []
        asking: PromptSession[str] = PromptSession(history=DummyHistory(), style=_STYLE, erase_when_done=secret)
        try:
            with patch_stdout(raw=True):
                return await asking.prompt_async(
                    [("class:prompt", f"  {question} ")], is_password=secret, handle_sigint=False
                )
        except (KeyboardInterrupt, EOFError):
            return None
        finally:
            store_typeahead(source, [*ahead, *get_typeahead(source)])

    def mark_pastes(self, on: bool) -> None:
        """Unmarked, each line of a paste made during a turn would later be sent as a prompt of its own."""
        output = self._session.output
        (output.enable_bracketed_paste if on else output.disable_bracketed_paste)()
        output.flush()

    def quiet(self) -> AbstractContextManager[None]:
        """Keys pressed during a turn wait unseen for the next prompt. Ctrl-C still signals."""
        modes = termios.tcgetattr(sys.stdin)
        modes[0] &= ~termios.ICRNL
        modes[3] &= ~(termios.ECHO | termios.ICANON)
        modes[6][termios.VMIN], modes[6][termios.VTIME] = 1, 0
        return self._in(modes)

    def ordinary(self) -> AbstractContextManager[None]:
        return self._in(self._ordinary)

    @contextmanager
    def _in(self, modes: list[Any]) -> Iterator[None]:
        before = termios.tcgetattr(sys.stdin)
        termios.tcsetattr(sys.stdin, termios.TCSANOW, modes)
        try:
            yield
        finally:
            with suppress(termios.error):  # the terminal may have gone
                termios.tcsetattr(sys.stdin, termios.TCSANOW, before)

    def _naming_a_command(self) -> bool:
        text = self._session.default_buffer.text
        return text.startswith("/") and " " not in text


def _bindings() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter", filter=~is_searching)
    def send(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.complete_state and buffer.complete_state.current_completion:
            buffer.complete_state = None
        elif buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        else:
            buffer.validate_and_handle()

    @keys.add("c-j")
    @keys.add("escape", "enter")
    def new_line(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    return keys


class _Completer(Completer):
    def __init__(self, offers: Offers) -> None:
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
