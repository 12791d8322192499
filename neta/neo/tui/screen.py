"""The full screen as the commands and the turn see it."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import anyio
from rich.console import RenderableType
from textual.app import SuspendNotSupported

from neta.base.errors import Refused
from neta.neo.base.events import Answer, Event, Outcome, Text, Thinking
from neta.neo.base.messages import Call, Message
from neta.neo.chat.presenter import Presenter
from neta.neo.chat.screen import Menu
from neta.neo.core.conversation import Conversation
from neta.neo.tools.base import Action
from neta.neo.tui.overlays import Approval, Overlay, Picker, Question

if TYPE_CHECKING:
    from neta.neo.tui.app import Neo

PAUSE_SECONDS = 1.0
_ANSWERS: dict[str | None, Answer] = {"once": "once", "always": "always"}


class FullScreen(Presenter):
    full = True

    def __init__(self, conversation: Conversation, app: "Neo") -> None:
        super().__init__(conversation)
        self._app = app

    def put(self, thing: RenderableType, gap: bool) -> None:
        self._app.transcript.add(thing, gap)
        self._app.stale = True

    async def show(self, event: Event) -> None:
        await super().show(event)
        self._app.transcript.set_tail(self.tail())
        self._app.stale |= not isinstance(event, Text | Thinking)

    def turn_ended(self, outcome: Outcome) -> None:
        super().turn_ended(outcome)
        self._app.transcript.set_tail(None)

    def replay(self, messages: Sequence[Message]) -> None:
        self._app.transcript.clear()
        self._kind = ""
        super().replay(messages)

    def insert(self, text: str) -> None:
        self._app.composer.insert(text)

    async def pick(self, menu: Menu) -> str | None:
        return await self._open(Picker(menu))

    async def ask(self, question: str, secret: bool = False) -> str:
        answer = await self._open(Question(question, secret))
        if answer is None:
            raise Refused("Cancelled.")
        return answer

    async def approve(self, call: Call, action: Action) -> Answer:
        # One key answers it, so it must not open under the fingers of someone who is typing.
        while (wait := self._app.composer.last_key + PAUSE_SECONDS - time.monotonic()) > 0:
            self.activity = "has a question when you pause"
            await anyio.sleep(wait)
        return _ANSWERS.get(await self._open(Approval(action)), "no")

    @contextmanager
    def lent(self) -> Iterator[None]:
        failure = None
        try:
            with self._app.batch_update(), self._app.suspend():
                try:
                    yield
                except BaseException as error:  # `suspend` would not take the terminal back
                    failure = error
        except SuspendNotSupported as error:
            raise Refused("This terminal cannot be handed over. Use ! instead.") from error
        self._app.refresh(layout=True)
        if failure:
            raise failure

    async def _open(self, overlay: Overlay) -> str | None:
        answers: list[str | None] = []
        closed = anyio.Event()

        def close(answer: str | None) -> None:
            answers.append(answer)
            closed.set()

        before, self.activity = self.activity, "waiting for you"
        self._app.close_help()
        self._app.push_screen(overlay, close)
        try:
            await closed.wait()
        finally:
            self.activity = before
            if not answers and self._app.is_running:
                overlay.action_answer(None)
        return answers[0]
