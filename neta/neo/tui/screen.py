"""The full screen as the commands and the turn see it."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

import anyio
from rich.console import RenderableType
from textual.app import App, SuspendNotSupported

from neta.base.errors import Refused
from neta.neo.base.actions import Action
from neta.neo.base.events import Answer, Event, Text, Thinking, ToolProgress
from neta.neo.base.messages import Message, ToolUse
from neta.neo.chat.approval import read_answer
from neta.neo.chat.presenter import Presenter
from neta.neo.chat.screen import Menu
from neta.neo.core.conversation import Conversation
from neta.neo.tools.permissions import Offer
from neta.neo.tui.composer import Composer
from neta.neo.tui.overlays import Approval, Help, Overlay, Picker, QuestionBox
from neta.neo.tui.transcript import Transcript


class FullScreen(Presenter):
    full = True

    def __init__(self, conversation: Conversation, app: App[None], transcript: Transcript, composer: Composer) -> None:
        super().__init__(conversation)
        self._app, self._transcript, self._composer = app, transcript, composer
        self.stop: Callable[[], None] = conversation.cancel
        self.stale = True  # whether the rail must be worked out again

    def put(self, thing: RenderableType, gap: bool) -> None:
        self._transcript.add(thing, gap)
        self.stale = True

    async def show(self, event: Event) -> None:
        await super().show(event)
        self.stale |= not isinstance(event, Text | Thinking | ToolProgress)

    def tail_changed(self) -> None:
        self._transcript.set_tail(self.tail(), gap=not self.running)

    def expand(self) -> None:
        self.expanded = not self.expanded
        self.tail_changed()
        self._transcript.lay_out_again()

    def replay(self, messages: Sequence[Message]) -> None:
        self._transcript.clear()
        self._kind = ""
        super().replay(messages)

    def insert(self, text: str) -> None:
        self._composer.insert(text)

    async def pick(self, menu: Menu) -> str | None:
        return await self._open(Picker(menu))

    async def ask(self, question: str, secret: bool = False) -> str:
        answer = await self._open(QuestionBox(question, secret))
        if answer is None:
            raise Refused("Cancelled.")
        return answer

    def give_back(self, text: str) -> None:
        self._composer.load_text("\n".join(filter(None, [text, self._composer.text])))
        self._composer.move_cursor(self._composer.document.end)

    def last_key(self) -> float:
        return self._composer.last_key

    async def _approval(self, call: ToolUse, action: Action, offer: Offer) -> Answer:
        typed = await self._open(Approval(action, offer))
        if typed is None:
            self.stop()
        return read_answer(typed or "n", offer) or "no"

    @asynccontextmanager
    async def lent(self) -> AsyncIterator[None]:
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

    def close_help(self) -> None:
        if isinstance(self._app.screen, Help):
            self._app.screen.action_answer(None)

    async def _open(self, overlay: Overlay) -> str | None:
        answers: list[str | None] = []
        closed = anyio.Event()

        def close(answer: str | None) -> None:
            answers.append(answer)
            closed.set()

        before, self.activity = self.activity, "waiting for you"
        self.close_help()
        self._app.push_screen(overlay, close)
        try:
            await closed.wait()
        finally:
            self.activity = before
            if not answers and self._app.is_running:
                overlay.action_answer(None)
        return answers[0]
