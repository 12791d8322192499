"""The shell in a terminal. What is finished goes into the terminal's own scrollback; only the last block is live."""

import asyncio
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.live import Live
from rich.segment import SegmentLines
from rich.spinner import Spinner
from rich.text import Text

from neta import __version__
from neta.base.errors import Refused
from neta.base.text import count, one_line, plain
from neta.neo.base.actions import Action
from neta.neo.base.events import Answer
from neta.neo.base.messages import Message, ToolUse
from neta.neo.chat import look, status
from neta.neo.chat.chat import Chat
from neta.neo.chat.completion import complete
from neta.neo.chat.loop import converse, farewell
from neta.neo.chat.presenter import TITLE_LIMIT, Presenter
from neta.neo.chat.screen import Menu, list_menu
from neta.neo.chat.slash import BUILT_IN
from neta.neo.core.conversation import Conversation
from neta.neo.shell.keyboard import Keyboard

REPLAYED = 12
FRAME_SECONDS = 0.08
_ANSWERS: dict[str, Answer] = {"y": "once", "yes": "once", "a": "always", "always": "always", "n": "no", "no": "no"}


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
        self._console = Console(theme=look.THEME, force_terminal=True, highlight=False)
        self._keyboard = Keyboard(lambda before: complete(self.chat, before))
        self._spinner, self._since = Spinner("dots", style="magenta"), time.monotonic()
        self._live: Live | None = None
        self._frame: asyncio.TimerHandle | None = None

    async def run(self) -> None:
        conversation = self.conversation
        facts = f" {__version__} · {conversation.config.provider or 'no provider'} · {status.model(conversation)}"
        self._add("banner", Text.assemble((f"{look.NEO} Neo", "bold magenta"), facts))
        self._add("banner", look.line("", f"{status.place(conversation)} · /help lists the commands and keys", "dim"))
        if conversation.setup.first_prompt:
            self.echo(conversation.setup.first_prompt)
        with self._keyboard.quiet():
            self._go_live()
            try:
                await converse(self.chat, self._line)
            finally:
                self._go_still()
        if farewell(self.chat):
            self.say(farewell(self.chat))

    def put(self, thing: RenderableType, gap: bool) -> None:
        self._console.print(*[Text()] * gap, thing, sep="\n")

    def say(self, text: str) -> None:
        if len(text.split()) == 1:  # a key or an address must copy in one piece, so the terminal is left to wrap it
            self._console.print(Text(plain(text)), soft_wrap=True)
        else:
            super().say(text)

    def replay(self, messages: Sequence[Message]) -> None:
        if len(messages) > REPLAYED:
            self.say(f"{count(len(messages) - REPLAYED, 'earlier message')} not shown; /export writes them all.")
        super().replay(messages[-REPLAYED:])

    def insert(self, text: str) -> None:
        self._keyboard.draft += text

    async def pick(self, menu: Menu) -> str | None:
        if not menu.numbered:
            list_menu(self, menu)
            return None
        values = {str(number): option.value for number, option in enumerate(menu.options, 1)}
        self.table([(f"{n:>2} {option.label}", option.detail) for n, option in enumerate(menu.options, 1)], menu.title)
        return values.get((await self.ask("Its number (Enter for none)")).strip())

    async def ask(self, question: str, secret: bool = False) -> str:
        with self._still():
            answer = await self._keyboard.answer(one_line(question) + ":", secret)
        if answer is None:
            raise Refused("Cancelled.")
        return answer

    async def approve(self, call: ToolUse, action: Action) -> Answer:
        with self._still():
            if action.diff or action.effect == "confirm" or one_line(action.title, TITLE_LIMIT) != action.title:
                self.put(look.Marked("", look.proposal(action)), gap=False)
            if action.diff:
                self.shown_whole(call)
            if action.why:
                self.put(look.line("", f"Asking because {action.why.rstrip('.')}.", "dim"), gap=False)
            question = (
                f"Allow? [y]es, [n]o, [a]lways {one_line(str(self.conversation.permissions.offer(call, action)))}:"
            )
            while (answer := await self._keyboard.answer(question, fresh=True)) is not None:
                if answer.strip().lower() in _ANSWERS:
                    return _ANSWERS[answer.strip().lower()]
        self.chat.interrupt()
        return "no"

    @contextmanager
    def lent(self) -> Iterator[None]:
        with self._still(), self._keyboard.ordinary():
            yield

    async def _line(self) -> str | None:
        conversation = self.conversation
        facts = (
            status.model(conversation),
            status.mode(conversation),
            "team mode" * conversation.config.team_mode,
            f"context {status.context_share(conversation):.0%}",
            status.spent(conversation),
            f"{len(self.chat.attached)} attached" * bool(self.chat.attached),
        )
        with self._still():
            while (
                line := await self._keyboard.line(conversation.phase or "neo", " · ".join(filter(None, facts)))
            ) == "":
                pass
            if line:
                self.echo(line)
        return line

    @contextmanager
    def _still(self) -> Iterator[None]:
        self._go_still()
        try:
            yield
        finally:
            self._go_live()

    def _go_live(self) -> None:
        self._since = time.monotonic()
        self._live = Live(
            self,
            console=self._console,
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._live.start()
        self._keyboard.mark_pastes(True)
        self._next_frame()

    def _next_frame(self) -> None:
        """On the event loop: Live's own thread would draw in the middle of a print, and leave a copy behind."""

        def draw() -> None:
            if self._live:
                self._live.refresh()
                self._next_frame()

        self._frame = asyncio.get_running_loop().call_later(FRAME_SECONDS, draw)

    def _go_still(self) -> None:
        if self._live and self._frame:
            self._frame.cancel()
            self._keyboard.mark_pastes(False)
            self._live.stop()
            self._live = None

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        """The live part: as much of the open block as fits, and the spinner."""
        if tail := self.tail():
            yield Text()
            lines = console.render_lines(tail, options.update(height=None), pad=False)
            yield SegmentLines(lines[-max(console.height - 4, 1) :], new_lines=True)
        seconds = time.monotonic() - self._since
        self._spinner.text = Text(
            f"{self.activity or 'working'} · {seconds:.0f} s · Ctrl-C stops it", "dim", no_wrap=True
        )
        yield Text()
        yield self._spinner
