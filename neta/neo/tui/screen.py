"""The full screen as the commands and the turn see it."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import anyio
from rich.console import RenderableType
from textual.app import App, SuspendNotSupported

from neta.base.errors import Refused
from neta.neo.base.actions import Action
from neta.neo.base.events import Answer, Event, Text, Thinking
from neta.neo.base.messages import Message, ToolUse
from neta.neo.chat.presenter import Presenter
from neta.neo.chat.screen import Menu
from neta.neo.core.conversation import Conversation
from neta.neo.core.outcome import TurnOutcome
from neta.neo.tui.composer import Composer
from neta.neo.tui.overlays import Approval, Help, Overlay, Picker, QuestionBox
from neta.neo.tui.transcript import Transcript

PAUSE_SECONDS = 1.0
_ANSWERS: dict[str | None, Answer] = {"once": "once", "always": "always"}


class FullScreen(Presenter):
    full = True

    def __init__(self, conversation: Conversation, app: App[None], transcript: Transcript, composer: Composer) -> None:
        super().__init__(conversation)
        self._app, self._transcript, self._composer = app, transcript, composer
        self.stale = True  # whether the rail must be worked out again

    def put(self, thing: RenderableType, gap: bool) -> None:
        self._transcript.add(thing, gap)
        self.stale = True

    async def show(self, event: Event) -> None:
        await super().show(event)
        self._transcript.set_tail(self.tail())
        self.stale |= not isinstance(event, Text | Thinking)

    def turn_ended(self, outcome: TurnOutcome) -> None:
        super().turn_ended(outcome)
        self._transcript.set_tail(None)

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

    async def approve(self, call: ToolUse, action: Action) -> Answer:
        # One key answers it, so it must not open under the fingers of someone who is typing.
        while (wait := self._composer.last_key + PAUSE_SECONDS - time.monotonic()) > 0:
            self.activity = "has a question when you pause"
            await anyio.sleep(wait)
        return _ANSWERS.get(await self._open(Approval(action, self.conversation.permissions.offer(call, action))), "no")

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
