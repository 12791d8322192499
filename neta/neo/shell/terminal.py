"""The shell in a terminal. What is finished goes into the terminal's own scrollback; only the last block is live."""

import asyncio
import signal
import sys
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager

import anyio
from rich.console import Console, Group, RenderableType
from rich.text import Text

from neta import __version__
from neta.base.errors import Refused
from neta.base.tasks import task_group
from neta.base.text import count, one_line, plain
from neta.neo.base.actions import Action
from neta.neo.base.events import Answer
from neta.neo.base.messages import Message, ToolUse
from neta.neo.chat import look, status
from neta.neo.chat.approval import read_answer, standing_answers
from neta.neo.chat.chat import Chat
from neta.neo.chat.loop import converse, farewell
from neta.neo.chat.presenter import TITLE_LIMIT, Presenter
from neta.neo.chat.screen import Menu, list_menu
from neta.neo.chat.slash import BUILT_IN
from neta.neo.core.conversation import Conversation
from neta.neo.core.outcome import TurnOutcome
from neta.neo.shell.keyboard import Keyboard
from neta.neo.tools.permissions import Offer

REPLAYED = 12
FRAME_SECONDS = 0.1


async def show(conversation: Conversation) -> int:
    screen = Terminal(conversation)
    asyncio.get_running_loop().add_signal_handler(signal.SIGINT, screen.chat.interrupt)
    await screen.run()
    return 0


class Terminal(Presenter):
    full = False

    def __init__(self, conversation: Conversation) -> None:
        super().__init__(conversation)
        self.chat = Chat(conversation, self, BUILT_IN)
        self._console = Console(file=sys.stdout, theme=look.THEME, force_terminal=True, highlight=False)
        self._keyboard = Keyboard(self)
        self._status = ""  # empty when it must be worked out again
        self._choices: Text | None = None  # of the open approval

    async def run(self) -> None:
        conversation = self.conversation
        facts = f" {__version__} · {conversation.config.provider or 'no provider'} · {status.model(conversation)}"
        self._add("banner", Text.assemble((f"{look.NEO} Neo", "bold magenta"), facts))
        self._add("banner", look.line("", f"{status.place(conversation)} · /help lists the commands and keys", "dim"))
        async with task_group() as tasks:
            tasks.start_soon(self._keyboard.listen)
            tasks.start_soon(self._animate)
            await self._keyboard.listening.wait()
            await converse(self.chat, self._line)
            tasks.cancel_scope.cancel()
        if farewell(self.chat):
            self.say(farewell(self.chat))

    def put(self, thing: RenderableType, gap: bool) -> None:
        self._keyboard.print("\n" * gap + self._rendered(thing))
        self._status = ""

    def say(self, text: str) -> None:
        if len(text.split()) == 1:  # a key or an address must copy in one piece, so the terminal is left to wrap it
            self._keyboard.print(plain(text) + "\n")
        else:
            super().say(text)

    def replay(self, messages: Sequence[Message]) -> None:
        if len(messages) > REPLAYED:
            self.say(f"{count(len(messages) - REPLAYED, 'earlier message')} not shown; /export writes them all.")
        super().replay(messages[-REPLAYED:])

    def turn_ended(self, outcome: TurnOutcome) -> None:
        super().turn_ended(outcome)
        self.expanded = False

    def insert(self, text: str) -> None:
        self._keyboard.rewrite_draft(lambda draft: draft + text)

    def give_back(self, text: str) -> None:
        self._keyboard.rewrite_draft(lambda draft: f"{text}\n{draft}" if draft else text)

    def expand(self) -> None:
        """The scrollback cannot be redrawn, so what was folded is printed again: each time, one further back."""
        if self.running or self.expanded:
            self.expanded = not self.expanded
        elif self.folded:
            title, preview = self.folded.pop()
            self._add("whole", Group(look.line(look.TOOL, title, "bold"), look.Marked("", preview.draw(True))), True)

    async def pick(self, menu: Menu) -> str | None:
        if not menu.numbered:
            list_menu(self, menu)
            return None
        values = {str(number): option.value for number, option in enumerate(menu.options, 1)}
        self.table([(f"{n:>2} {option.label}", option.detail) for n, option in enumerate(menu.options, 1)], menu.title)
        answer = ""
        while answer := (await self._keyboard.answer("Which number? (Enter for none)", begun=answer) or "").strip():
            if chosen := values.get(answer) or (answer in values.values() and answer):
                return chosen
            if answer.startswith("/") or " " in answer:  # the person has gone on to something else
                self.chat.inbox.put(answer)
                break
            self.complain(f"Give a number from 1 to {len(values)}.")
        return None

    async def ask(self, question: str, secret: bool = False) -> str:
        answer = await self._keyboard.answer(one_line(question) + ":", secret)
        if answer is None:
            raise Refused("Cancelled.")
        if not secret:
            self.put(look.line("", f"{question}: {answer}", "dim"), gap=False)
        return answer

    def last_key(self) -> float:
        return self._keyboard.last_key

    async def _approval(self, call: ToolUse, action: Action, offer: Offer) -> Answer:
        if action.diff or action.effect == "confirm" or one_line(action.title, TITLE_LIMIT) != action.title:
            self.put(look.Marked("", look.proposal(action)), gap=False)
        if action.diff:
            self.shown_whole(call)
        if action.why:
            self.put(look.line("", f"Asking because {action.why.rstrip('.')}.", "dim"), gap=False)
        answers = [("y", "yes"), ("n", "no; write a reason after it, if you like"), *standing_answers(offer)]
        self._choices = Text("\n").join(Text.assemble((key, "bold cyan"), f"  {what}") for key, what in answers)
        typed: str | None = ""
        try:
            while (typed := await self._keyboard.answer("Allow?", begun=typed or "")) is not None:
                if answer := read_answer(typed, offer):
                    return answer
                self.put(look.line("", "Answer with one letter, or with n and a reason.", "yellow"), gap=False)
        finally:
            self._choices = None
        self.chat.interrupt()
        return "no"

    def lent(self) -> AbstractAsyncContextManager[None]:
        return self._keyboard.lent()

    def live_part(self) -> str:
        """As much of the open block as fits, the spinner, and the lines that wait."""
        parts: list[RenderableType] = []
        if self._choices:
            parts += [Text(), look.Marked("", self._choices)]
        elif self.chat.busy and not self._keyboard.asking:
            hint = "leaving when it ends · " * self.chat.inbox.closed + "Esc stops it"
            parts += [Text(), Text.assemble(self.progress(), (f" · {hint}", "dim"), no_wrap=True, overflow="ellipsis")]
            parts += filter(None, [look.waiting(self.chat.inbox.lines)])
        below = self._rendered(Group(*parts)).splitlines() if parts else []
        above = self._rendered(tail).splitlines() if (tail := self.tail()) else []
        above = [""] * (bool(above) and not self.running) + above[-max(self._console.height - len(below) - 6, 1) :]
        return "\n".join([*above, *below, *[""] * (not self._choices)])

    def status_line(self) -> str:
        conversation = self.conversation
        self._status = self._status or " · ".join(
            fact
            for fact in (
                status.model(conversation),
                status.mode(conversation),
                "team mode" * conversation.config.team_mode,
                f"context {status.context_share(conversation):.0%}",
                status.spent(conversation),
                f"{len(self.chat.attached)} attached" * bool(self.chat.attached),
            )
            if fact
        )
        return self._status

    async def _line(self) -> str | None:
        self._status = ""
        self._keyboard.redraw()
        if line := await self.chat.inbox.next():
            self.echo(line)
        return line

    async def _animate(self) -> None:
        while True:
            await self.chat.until_busy()
            self._keyboard.redraw()
            await anyio.sleep(FRAME_SECONDS)

    def _rendered(self, thing: RenderableType) -> str:
        with self._console.capture() as captured:
            self._console.print(thing)
        return captured.get()
