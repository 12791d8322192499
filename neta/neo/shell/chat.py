"""What a person's line does, on any screen."""

import re
from dataclasses import dataclass, field
from typing import Protocol

import anyio

from neta.base.errors import Refused
from neta.base.text import nearest
from neta.neo.conversation import Conversation
from neta.neo.events import Outcome, Watcher
from neta.neo.messages import Image
from neta.neo.shell.commands import table


class Screen(Watcher, Protocol):
    """Text given to a screen is never markup, and may hold anything."""

    def say(self, text: str) -> None: ...

    def complain(self, text: str) -> None: ...

    def turn_ended(self, outcome: Outcome) -> None: ...


@dataclass
class Chat:
    conversation: Conversation
    screen: Screen
    attached_text: list[str] = field(default_factory=list)  # these two go with the next prompt
    attached_images: list[Image] = field(default_factory=list)
    last: Outcome | None = None  # None until a turn has ended
    leaving: bool = False
    _working: anyio.CancelScope | None = None

    async def submit(self, line: str) -> None:
        """A prompt or a slash command. A mistake is shown, never raised."""
        try:
            with anyio.CancelScope() as self._working:
                if named := re.match(r"/([\w.-]+)(?:\s+|\Z)", line.strip()):
                    await self._command(named[1], line.strip()[named.end() :])
                elif line.strip():
                    await self.prompt(line)
        except Refused as error:
            self.screen.complain(str(error))
        finally:
            self._working = None

    async def prompt(self, text: str) -> Outcome:
        text, images = "\n\n".join([text, *self.attached_text]), self.attached_images
        self.attached_text, self.attached_images = [], []
        return self._ended(await self.conversation.ask(text, self.screen, images))

    async def wake(self, text: str) -> None:
        """A turn that the person did not start: its text is never a command, and their attachments stay queued."""
        try:
            self._ended(await self.conversation.ask(text, self.screen))
        except Refused as error:
            self.screen.complain(str(error))

    def interrupt(self) -> None:
        """Ctrl-C: stop the turn or the command, and keep the session."""
        if self.conversation.turn:
            self.conversation.cancel()
        elif self._working:
            self._working.cancel()

    def _ended(self, outcome: Outcome) -> Outcome:
        self.last = outcome
        self.screen.turn_ended(outcome)
        return outcome

    async def _command(self, name: str, rest: str) -> None:
        self.conversation.refresh_library()
        commands = table(self)
        if name not in commands:
            guess = nearest(name, commands)
            raise Refused(
                f"There is no /{name}. " + (f"Did you mean /{guess}?" if guess else "/help lists the commands.")
            )
        await commands[name].run(self, rest)
