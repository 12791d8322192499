"""The full screen's layout and keys."""

import asyncio
import signal
from typing import ClassVar

import anyio
from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.widgets import Static

from neta.base.tasks import task_group
from neta.base.text import one_line
from neta.neo.chat import look, status
from neta.neo.chat.chat import Chat
from neta.neo.chat.completion import complete
from neta.neo.chat.loop import converse, farewell
from neta.neo.chat.slash import BUILT_IN
from neta.neo.chat.slash.basics import reference
from neta.neo.core.conversation import Conversation
from neta.neo.tui import panels
from neta.neo.tui.composer import Composer
from neta.neo.tui.overlays import Help, Overlay
from neta.neo.tui.screen import FullScreen
from neta.neo.tui.transcript import Transcript

WIDE = 110  # columns, from which the rail is shown
_WELCOME = "Say what you want done. ? shows the keys; /resume goes back to earlier work."
_KEYS = (
    *((keys.replace(" Alt-Enter,", ""), what) for keys, what in status.KEYS),  # most terminals report it as Enter here
    ("PgUp PgDn, the wheel", "Scroll"),
    ("Ctrl-Home, Ctrl-End", "To the start, to the end"),
    ("Ctrl-Y", "Copy the last reply; Shift-drag selects"),
    ("?", "This help, when the line is empty"),
)


async def show(conversation: Conversation) -> int:
    app = Neo(conversation)
    asyncio.get_running_loop().add_signal_handler(signal.SIGINT, app.chat.interrupt)

    async def run() -> None:
        with anyio.CancelScope(shield=True):  # cancelled halfway, it would leave the terminal in disorder
            await app.run_async()
        tasks.cancel_scope.cancel()

    async with task_group() as tasks:
        tasks.start_soon(run)
        try:
            await anyio.sleep_forever()
        finally:
            app.action_leave()
    if farewell(app.chat):
        print(farewell(app.chat))
    return app.return_code or 0


class Neo(App[None]):
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (WIDE, "-wide")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+c", "interrupt", priority=True),
        Binding("ctrl+d", "leave", priority=True),
        Binding("ctrl+q", "quit", priority=True),
        Binding("ctrl+y", "copy_reply", priority=True),
        Binding("ctrl+o", "expand", priority=True),
        Binding("escape", "stop", priority=True),
        Binding("pageup", "page(-1)", priority=True),
        Binding("pagedown", "page(1)", priority=True),
        Binding("ctrl+home", "jump(False)", priority=True),
        Binding("ctrl+end", "jump(True)", priority=True),
    ]

    def __init__(self, conversation: Conversation) -> None:
        super().__init__()
        self.transcript = Transcript()
        self.composer = Composer(lambda before: complete(self.chat, before), lambda: self.chat.inbox.take_back())
        self.view = FullScreen(conversation, self, self.transcript, self.composer)
        self.chat = Chat(conversation, self.view, BUILT_IN)
        self.view.stop = self.chat.interrupt
        self._panels = {name: Static(id=name) for name in ("header", "gauges", "rail", "waiting", "hint")}
        self._drawn: dict[str, Text] = {}
        self._mentions = ("", "")  # the last word looked up, and the files that fit it
        self._context_share = 0.0
        self._talking = anyio.CancelScope()

    def compose(self) -> ComposeResult:
        yield self._panels["header"]
        with Horizontal(id="middle"):
            yield self.transcript
            with Vertical(id="side"):
                yield self._panels["gauges"]
                yield self._panels["rail"]
        yield self._panels["waiting"]
        yield self.composer
        yield self._panels["hint"]

    def on_mount(self) -> None:
        self.composer.focus()
        self.set_interval(0.1, self._draw)
        self.run_worker(self._converse())

    async def _converse(self) -> None:
        self.view.say(_WELCOME)
        with self._talking:
            await converse(self.chat, self._next_line)
        self.exit()

    async def _next_line(self) -> str | None:
        self.view.stale = True
        if line := await self.chat.inbox.next():
            self.view.echo(line)
        return line

    def on_composer_submitted(self, event: Composer.Submitted) -> None:
        self.chat.inbox.put(event.text)
        self.transcript.to_end()

    def on_composer_help_wanted(self) -> None:
        self.push_screen(Help({"Keys": list(_KEYS), **reference(self.chat)}))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """An overlay keeps these keys for itself, and Ctrl-D in a draft deletes a letter."""
        if action in ("stop", "page", "jump", "leave") and isinstance(self.screen, Overlay):
            return False
        return not (action == "leave" and self.composer.text)

    def action_interrupt(self) -> None:
        if isinstance(self.screen, Help):
            self.view.close_help()
        elif self.chat.busy:
            self.action_stop()
        elif self.composer.text:
            self.composer.clear()
        else:
            self.view.say("Ctrl-D or /exit leaves.")

    def action_stop(self) -> None:
        self.chat.interrupt()

    def action_expand(self) -> None:
        self.view.expand()

    def action_leave(self) -> None:
        self._talking.cancel()

    async def action_quit(self) -> None:
        self.action_leave()

    def action_page(self, pages: int) -> None:
        self.transcript.move(pages * max(self.transcript.size.height - 2, 1))

    def action_jump(self, to_end: bool) -> None:
        (self.transcript.to_end if to_end else self.transcript.to_start)()

    def action_copy_reply(self) -> None:
        if self.chat.last and self.chat.last.text:
            self.copy_to_clipboard(self.chat.last.text)
            self.view.say("The last reply was sent to the terminal's clipboard.")

    def _draw(self) -> None:
        conversation, view = self.chat.conversation, self.view
        if view.stale:
            view.stale = False
            self._context_share = status.context_share(conversation)
            self._set("rail", panels.rail(self.chat, view.calls, view.errors, view.checklist))
            self.composer.border_title = Text(f"{look.YOU} {one_line(conversation.phase or 'neo', 20)}")
            about = (status.model(conversation), conversation.config.provider, conversation.session.id)
            self.composer.border_subtitle = Text(" · ".join(filter(None, about)))
        self._set("header", panels.header(self.chat, self._progress(), self.size.width - 2))
        context = panels.gauge("context", self._context_share, "red" if self._context_share > 0.75 else "green")
        self._set("gauges", context + "\n" + panels.gauge("scroll", self.transcript.position, "cyan"))
        self._set("waiting", look.waiting(self.chat.inbox.lines) or Text())
        self._set("hint", self._hint())

    def _set(self, name: str, text: Text) -> None:
        if self._drawn.get(name) != text:
            self._drawn[name] = text
            self._panels[name].update(text, layout=name == "waiting")
            if name == "waiting":
                self._panels[name].display = bool(text)

    def _progress(self) -> Text:
        if not self.chat.busy:
            return Text(f"ready · context {self._context_share:.0%}", "dim")
        return self.view.progress()

    def _hint(self) -> Text:
        text, cycle = self.composer.text, self.composer.cycle
        if cycle:
            name, about = cycle.offers[cycle.index]
            others = "  ".join(offer for offer, _ in cycle.offers[cycle.index + 1 :][:20])
            return Text.assemble(f"{cycle.index + 1}/{len(cycle.offers)} ", (name, "bold cyan"), f"  {about or others}")
        if text.startswith("/") and len(text) < 200:
            commands = self.chat.commands()
            if command := commands.get(text[1:].partition(" ")[0]):
                return Text(one_line(f"/{command.name} {command.usage}  – {command.summary}", 400))
            if matching := [f"/{name}" for name in commands if name.startswith(text[1:])]:
                return Text("  ".join(matching))
        if (word := self.composer.before_cursor[-1000:].replace("\n", " ").rpartition(" ")[2]).startswith("@"):
            if self._mentions[0] != word:
                self._mentions = (word, "  ".join(name for name, _ in complete(self.chat, word)[1][:20]))
            if self._mentions[1] and self._mentions[1] != word:
                return Text.assemble(("Tab ", "bold cyan"), self._mentions[1])
        facts = (
            "scrolled back: Ctrl-End returns" * (not self.transcript.following),
            "expanded: Ctrl-O folds" * self.view.expanded,
            f"{len(self.chat.attached)} attached" * bool(self.chat.attached),
            "Enter steers it" * bool(self.chat.conversation.turn),
            "Esc stops it" if self.chat.busy else "Enter sends · Ctrl-J new line · Tab completes · ? help",
        )
        return Text(" · ".join(filter(None, facts)))
