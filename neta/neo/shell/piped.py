"""The shell with no person at it: one prompt or command a line, and plain text out."""

import codecs
import os
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext, suppress

import anyio

from neta.base.errors import Refused
from neta.base.files import decode
from neta.base.text import plain
from neta.neo.base.messages import Image, Message
from neta.neo.chat.attachments import as_attachment
from neta.neo.chat.chat import LINE_LIMIT, Chat
from neta.neo.chat.loop import converse
from neta.neo.chat.screen import Menu, list_menu
from neta.neo.chat.slash import BUILT_IN
from neta.neo.core.conversation import Conversation
from neta.neo.core.outcome import TurnOutcome
from neta.neo.core.printer import Printer
from neta.neo.tools.textfile import sniff


async def show(conversation: Conversation, material: str = "") -> int:
    screen = Piped()
    chat = Chat(conversation, screen, BUILT_IN)
    if material.strip():
        chat.attached.append(as_attachment(material, "stdin"))
    await converse(chat, screen.line)
    return int(chat.failed)


class Piped(Printer):
    interactive = full = False

    def __init__(self) -> None:
        super().__init__(sys.stdout)
        self._pending = b""
        self._started = False
        self._wide: codecs.IncrementalDecoder | None = None

    async def line(self) -> str | None:
        await anyio.lowlevel.checkpoint()
        while b"\n" not in self._pending:
            if len(self._pending) > LINE_LIMIT:
                raise Refused(f"A line is over {LINE_LIMIT >> 20} MB. Put the material in a file, and name that.")
            with suppress(OSError):  # an ordinary file is always ready, and cannot be waited for
                await anyio.wait_readable(0)
            if not (chunk := os.read(0, 1 << 16)):
                last, self._pending = self._pending, b""
                return decode(last) if last else None
            self._pending += self._narrowed(chunk)
        line, _, self._pending = self._pending.partition(b"\n")
        return decode(line).rstrip("\n")

    def _narrowed(self, chunk: bytes) -> bytes:
        """UTF-16 and UTF-32 become UTF-8, in which alone a newline's byte always ends a line."""
        if not self._started and (encoding := sniff(chunk)) and encoding.name.startswith(("utf-16", "utf-32")):
            self._wide = codecs.getincrementaldecoder(encoding.name)("replace")
        self._started = True
        return self._wide.decode(chunk).encode() if self._wide else chunk

    def say(self, text: str) -> None:
        self.end_line()
        print(plain(text), flush=True)

    def complain(self, text: str) -> None:
        self.end_line()
        print(plain(text), file=sys.stderr, flush=True)

    def table(self, rows: Sequence[tuple[str, str]], title: str = "") -> None:
        width = min(44, max((len(left) for left, _ in rows), default=0))
        self.say("\n".join(filter(None, [title, *(f"{left:{width}}  {right}".rstrip() for left, right in rows)])))

    def patch(self, text: str) -> None:
        self.say(text.removesuffix("\n"))

    def turn_ended(self, outcome: TurnOutcome) -> None:
        self.end_line()
        if outcome.problem:
            self.complain(outcome.problem)

    async def ask(self, question: str, secret: bool = False) -> str:
        """The next line is the answer."""
        answer = await self.line()
        if answer is None:
            raise Refused(f"The input ended before this was answered: {question}. Give it on the next line.")
        return answer

    async def pick(self, menu: Menu) -> None:
        list_menu(self, menu)

    def picture(self, image: Image) -> None:
        """A pipe shows no pictures."""

    def replay(self, messages: Sequence[Message]) -> None:
        """Only what is new goes down a pipe."""

    def insert(self, text: str) -> None:
        self.say(text)

    def echo(self, typed: str) -> None:
        """Whoever wrote to the pipe knows it."""

    def give_back(self, text: str) -> None:
        self.complain(f"Not sent: {text}")

    def live_output(self) -> AbstractContextManager[Callable[[str], Awaitable[None]]]:
        return nullcontext(lambda piece: anyio.lowlevel.checkpoint())

    def lent(self) -> AbstractAsyncContextManager[None]:
        raise Refused("There is no terminal here. Use ! for a command that needs none.")
