"""What the commands need of a screen: the shell in a terminal, the shell on a pipe, or the full screen."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Protocol

from msgspec import Struct

from neta.neo.base.events import Watcher
from neta.neo.base.messages import Image, Message
from neta.neo.core.outcome import TurnOutcome


class Option(Struct):
    value: str
    label: str
    detail: str = ""


class Menu(Struct):
    title: str
    options: list[Option]
    hint: str  # the command that makes the choice, for a screen that can only list
    start: str | None = None  # the value under the cursor
    below: bool = False  # a detail goes under its label, not beside it
    numbered: bool = False  # the shell, too, asks for the choice


class Screen(Watcher, Protocol):
    """Text given to a screen is never markup, and may hold anything."""

    interactive: bool  # whether a person is there
    full: bool  # whether it covers the terminal

    def echo(self, typed: str) -> None:
        """A line of the person's is being taken up."""

    def say(self, text: str) -> None: ...

    def complain(self, text: str) -> None: ...

    def table(self, rows: Sequence[tuple[str, str]], title: str = "") -> None: ...

    def patch(self, text: str) -> None:
        """Git's own text of a diff."""

    def picture(self, image: Image) -> None: ...

    def turn_ended(self, outcome: TurnOutcome) -> None: ...

    def replay(self, messages: Sequence[Message]) -> None:
        """Show another session in place of this one."""

    def insert(self, text: str) -> None:
        """Put text into what the person is about to type."""

    def give_back(self, text: str) -> None:
        """Put lines that were sent, and not used, ahead of what is being typed."""

    def live_output(self) -> AbstractContextManager[Callable[[str], Awaitable[None]]]:
        """Shows a command's pieces while the block lasts. They stay only if it is cut short."""

    async def ask(self, question: str, secret: bool = False) -> str:
        """Raises Refused if no answer is given."""

    async def pick(self, menu: Menu) -> str | None:
        """The value chosen. None if the person backs out, or if this screen only lists the menu."""

    def lent(self) -> AbstractAsyncContextManager[None]:
        """Leave the terminal to another program. Only for an interactive screen."""


def list_menu(screen: Screen, menu: Menu) -> None:
    if menu.below:
        screen.say("\n\n".join(f"{option.label}\n{option.detail}" for option in menu.options))
    else:
        screen.table([(option.label, option.detail) for option in menu.options], menu.title)
    if menu.hint:
        screen.say(menu.hint)
