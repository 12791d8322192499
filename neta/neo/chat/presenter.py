"""Turns a conversation's events and messages into things to draw. The shell and the full screen each add a canvas."""

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager

import anyio
from rich.console import RenderableType
from rich.text import Text as Styled

from neta.base.text import one_line, plain
from neta.neo.base.actions import Action
from neta.neo.base.events import (
    Answer,
    Event,
    Notice,
    Replied,
    Retrying,
    Reviewed,
    Text,
    Thinking,
    ToolFinished,
    ToolProgress,
    ToolStarted,
)
from neta.neo.base.messages import Assistant, Image, Message, ToolResult, ToolUse, User, as_typed
from neta.neo.chat import approval, look, previews
from neta.neo.chat.history import withheld
from neta.neo.chat.markdown import Blocks, Prose
from neta.neo.core.conversation import Conversation
from neta.neo.core.outcome import TurnOutcome
from neta.neo.tools.permissions import Offer

_VERDICT_STYLES = {"approved": "green", "revised": "yellow", "rejected": "red"}
_TAIL_LINES = 60
TITLE_LIMIT = 160
LIVE_LINES, EXPANDED_LIVE_LINES = 8, 200
_LIVE_CHARACTERS = 60_000
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class Presenter(ABC):
    interactive = True
    full: bool

    def __init__(self, conversation: Conversation) -> None:
        self.conversation = conversation
        self.activity = ""  # what is going on, for the spinner
        self.checklist = ""
        self.calls = self.errors = 0
        self.expanded = False  # whether outputs are shown whole
        self.running = ""  # the end of the output of the command that is running
        self.folded: deque[tuple[str, previews.Preview]] = deque(maxlen=50)  # with their titles, the latest last
        self.since = time.monotonic()  # when the work in hand began
        self._retry_at = 0.0
        self._titles: dict[str, str] = {}
        self._blocks = Blocks()
        self._thinking = False  # whether that is what the blocks hold
        self._mark = look.NEO  # for the next block; only a reply's first has one
        self._kind = ""  # of the last thing put
        self._actions: dict[str, Action] = {}

    @abstractmethod
    def put(self, thing: RenderableType, gap: bool) -> None:
        """Add to the transcript for good, after an empty line if `gap`."""

    @abstractmethod
    def last_key(self) -> float:
        """When the person last typed into the draft."""

    @abstractmethod
    async def _approval(self, call: ToolUse, action: Action, offer: Offer) -> Answer: ...

    def tail_changed(self) -> None:  # noqa: B027
        """For a canvas that does not ask in every frame."""

    async def approve(self, call: ToolUse, action: Action) -> Answer:
        before = self.activity
        while (wait := self.last_key() + approval.PAUSE_SECONDS - time.monotonic()) > 0:
            self.activity = "has a question when you pause"
            await anyio.sleep(min(wait, 0.1))
        self.activity, offer = before, self.conversation.permissions.offer(call, action)
        answer = await self._approval(call, action, offer)
        if note := approval.recorded(answer, offer):
            self._add("tool", look.line("", note, "dim"))
        return answer

    def progress(self) -> Styled:
        now = time.monotonic()
        wait, seconds = self._retry_at - now, now - self.since
        doing = f"trying again in {wait:.0f} s" if wait >= 0.5 else self.activity or "working"
        return Styled.assemble((_SPINNER[int(seconds * 10) % len(_SPINNER)], "magenta"), f" {doing} · {seconds:.0f} s")

    @contextmanager
    def live_output(self) -> Iterator[Callable[[str], Awaitable[None]]]:
        try:
            yield self._output_piece
            self.running = ""
        finally:
            self._keep_output()
            self.tail_changed()

    def tail(self) -> RenderableType | None:
        """The block that is still being written, or the running command's latest lines."""
        if self.running.strip():
            most = EXPANDED_LIVE_LINES if self.expanded else LIVE_LINES
            lines = self.running.strip("\n").split("\n")
            gap = [f"… · Ctrl-O {'folds' if self.expanded else 'expands'}"] * (len(lines) > LIVE_LINES)
            shown = Styled("\n".join(line[:1000] for line in gap + lines[-most:]), "dim", overflow="ellipsis")
            shown.no_wrap = not self.expanded
            return look.Marked("", shown)
        text = self._blocks.open
        if not text.strip():
            return None
        if text.count("\n") > _TAIL_LINES or len(text) > 8000:  # too slow to set afresh in every frame
            return look.line("", "\n".join(text[-8000:].split("\n")[-_TAIL_LINES:]))
        return self._block(text)

    def echo(self, typed: str) -> None:
        if not self.conversation.turn:
            self.since = time.monotonic()
        self._add("you", look.line(look.YOU, look.excerpt(withheld(typed), 20, wide=True), "bold"), apart=True)
        self.activity = "working"

    def say(self, text: str) -> None:
        self._add("system", look.line(look.SYSTEM if self._kind != "system" else "", text))

    def complain(self, text: str) -> None:
        self.errors += 1
        self._add("system", look.line(look.FAULT, text, "red"))

    def table(self, rows: Sequence[tuple[str, str]], title: str = "") -> None:
        self._add("table", look.Marked("", look.table(rows, title)), apart=True)

    def patch(self, text: str) -> None:
        self._add("table", look.Marked("", look.patch(text)), apart=True)

    def picture(self, image: Image) -> None:
        from neta.neo.chat.pictures import Picture

        self._add(self._kind, look.Marked("", Picture(image)))

    def turn_ended(self, outcome: TurnOutcome) -> None:
        self._flush()
        self._keep_output()
        self.tail_changed()
        self._actions.clear()
        self._retry_at = 0.0
        if outcome.stop == "cancelled":
            self._add("note", look.line(look.SYSTEM, "Stopped. The session is kept."))
        elif outcome.problem:
            self.complain(outcome.problem)

    def replay(self, messages: Sequence[Message]) -> None:
        self.checklist, self.calls, self.errors = "", 0, 0
        for message in messages:
            if isinstance(message, Assistant):
                if message.text.strip():
                    self._add("reply", look.Marked(look.NEO, Prose(message.text)), apart=True)
                for call in message.calls:
                    self._started(call, _gist(call))
            elif isinstance(message, ToolResult):
                self._finished(message, None)
            elif message.kind == "prompt":
                self._prompted(message)

    async def show(self, event: Event) -> None:
        match event:
            case Text() | Thinking():
                self._stream(event.text, isinstance(event, Thinking))
            case Replied():
                self._flush()
                self.activity = "working"
            case Retrying():
                self._blocks.finish()
                self._flush()
                self._retry_at = time.monotonic() + event.seconds
                again = f"Trying again in {event.seconds:.3g} s: {one_line(event.reason, 240)}"
                self._add("note", look.line(look.SYSTEM, again, "yellow"))
            case ToolStarted():
                self._started(event.call, event.title)
                self.activity = f"running {one_line(event.call.name, 40)}"
                if event.action:
                    self._actions[event.call.id] = event.action
            case ToolProgress():
                await self._output_piece(event.text)
            case ToolFinished():
                self.running = ""
                self._finished(event.result, self._actions.pop(event.call.id, None))
                self.activity = "working"
            case Reviewed():
                said = event.reason if event.reason and event.verdict != "approved" else _gist(event.call)
                verdict = f"reviewer {event.verdict}: {one_line(said, 600)}"
                self._add("tool", look.line(look.SYSTEM, verdict, _VERDICT_STYLES[event.verdict]))
            case Notice():
                self._add("note", look.line(look.SYSTEM, event.text, "yellow"))
        self.tail_changed()

    def shown_whole(self, call: ToolUse) -> None:
        """The call's diff is in the transcript already, so its result needs no preview."""
        self._actions.pop(call.id, None)

    def _prompted(self, message: User) -> None:
        self._add("you", look.line(look.YOU, look.excerpt(as_typed(message.text), 20, wide=True), "bold"), apart=True)
        for image in message.images:
            self.picture(image)

    def _stream(self, piece: str, thinking: bool) -> None:
        self.activity = "thinking" if thinking else "writing"
        if thinking and not self.conversation.config.show_thinking:
            return
        if thinking != self._thinking:
            self._flush()
            self._thinking = thinking
        self._commit(self._blocks.feed(piece))

    def _flush(self) -> None:
        self._commit(self._blocks.finish())
        self._mark = look.NEO

    def _commit(self, text: str) -> None:
        if text.strip():
            self._add("reply", self._block(text), apart=True)
            self._mark = ""

    def _block(self, text: str) -> RenderableType:
        if self._thinking:
            return look.line(self._mark and look.THOUGHT, text, "dim italic")
        return look.Marked(self._mark, Prose(text))

    async def _output_piece(self, piece: str) -> None:
        self.running = (self.running + plain(piece))[-_LIVE_CHARACTERS:]
        self.tail_changed()

    def _keep_output(self) -> None:
        """Of a command that was stopped, and so has no result to show."""
        output, self.running = self.running, ""
        if output.strip():
            self._preview("the command that was stopped", previews.of_output(output, LIVE_LINES))

    def _preview(self, title: str, draw: previews.Drawing) -> None:
        preview = previews.Preview(draw, lambda: self.expanded)
        if not self.full and not self.expanded and preview.folds:
            self.folded.append((title, preview))
        self._add("tool", preview)

    def _started(self, call: ToolUse, title: str) -> None:
        self.calls += 1
        title = self._titles[call.id] = one_line(title, TITLE_LIMIT)
        name, _, rest = title.partition(" ")
        self._add("tool", look.Marked(look.TOOL, Styled.assemble((name, "bold"), " ", rest)))

    def _finished(self, result: ToolResult, action: Action | None) -> None:
        self.errors += result.failed
        title = self._titles.pop(result.call_id, result.name)
        if draw := previews.of_result(result, action):
            self._preview(title, draw)
            if result.name == "workflow" and not result.failed:
                self.checklist = draw(True).plain
        for image in result.images:
            self.picture(image)

    def _add(self, kind: str, thing: RenderableType, apart: bool = False) -> None:
        gap, self._kind = bool(self._kind) and (apart or kind != self._kind), kind
        self.put(thing, gap)


def _gist(call: ToolUse) -> str:
    """A stored call has no title, and its first argument says most."""
    value = next(iter(call.arguments.values()), "")
    return f"{call.name} {value if isinstance(value, str) else ''}".strip()
