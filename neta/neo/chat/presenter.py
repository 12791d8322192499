"""Turns a conversation's events and messages into things to draw. The shell and the full screen each add a canvas."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from rich.console import RenderableType
from rich.text import Text as Styled

from neta.base.text import one_line, plain
from neta.neo.base.actions import Action
from neta.neo.base.events import (
    Event,
    Notice,
    Replied,
    Retrying,
    Reviewed,
    Text,
    Thinking,
    ToolFinished,
    ToolStarted,
)
from neta.neo.base.messages import Assistant, Image, Message, ToolResult, ToolUse, User, as_typed
from neta.neo.chat import look
from neta.neo.chat.history import withheld
from neta.neo.chat.markdown import Blocks, Prose
from neta.neo.core.conversation import Conversation
from neta.neo.core.outcome import TurnOutcome

_VERDICT_STYLES = {"approved": "green", "revised": "yellow", "rejected": "red"}
_TAIL_LINES = 60
TITLE_LIMIT = 160


class Presenter(ABC):
    interactive = True

    def __init__(self, conversation: Conversation) -> None:
        self.conversation = conversation
        self.activity = ""  # what is going on, for the spinner
        self.checklist = ""
        self.calls = self.errors = 0
        self._blocks = Blocks()
        self._thinking = False  # whether that is what the blocks hold
        self._mark = look.NEO  # for the next block; only a reply's first has one
        self._kind = ""  # of the last thing put
        self._actions: dict[str, Action] = {}

    @abstractmethod
    def put(self, thing: RenderableType, gap: bool) -> None:
        """Add to the transcript for good, after an empty line if `gap`."""

    def tail(self) -> RenderableType | None:
        """The block that is still being written."""
        text = self._blocks.open
        if not text.strip():
            return None
        if text.count("\n") > _TAIL_LINES or len(text) > 8000:  # too slow to set afresh in every frame
            return look.line("", "\n".join(text[-8000:].split("\n")[-_TAIL_LINES:]))
        return self._block(text)

    def echo(self, typed: str) -> None:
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
        self._actions.clear()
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
                    self._started(_gist(call))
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
                again = f"Trying again in {event.seconds:.3g} s: {one_line(event.reason, 240)}"
                self._add("note", look.line(look.SYSTEM, again, "yellow"))
            case ToolStarted():
                self._started(event.title)
                self.activity = f"running {one_line(event.call.name, 40)}"
                if event.action:
                    self._actions[event.call.id] = event.action
            case ToolFinished():
                self._finished(event.result, self._actions.pop(event.call.id, None))
                self.activity = "working"
            case Reviewed():
                said = event.reason if event.reason and event.verdict != "approved" else _gist(event.call)
                verdict = f"reviewer {event.verdict}: {one_line(said, 600)}"
                self._add("tool", look.line(look.SYSTEM, verdict, _VERDICT_STYLES[event.verdict]))
            case Notice():
                self._add("note", look.line(look.SYSTEM, event.text, "yellow"))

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

    def _started(self, title: str) -> None:
        self.calls += 1
        name, _, rest = one_line(title, TITLE_LIMIT).partition(" ")
        self._add("tool", look.Marked(look.TOOL, Styled.assemble((name, "bold"), " ", rest)))

    def _finished(self, result: ToolResult, action: Action | None) -> None:
        text = result.text.partition("]\n")[2] if result.text.startswith("[The reviewer ") else result.text
        preview: RenderableType | None = None
        self.errors += result.failed
        if result.failed and result.name == "shell" and "\n" in text:
            output, _, ending = plain(text).rpartition("\n")
            preview = Styled.assemble(
                (look.excerpt(output, 6, from_end=True), "dim"), (f"\n{look.FAULT} {ending}", "red")
            )
        elif result.failed:
            preview = look.line(look.FAULT, look.excerpt(text, 6), "red")
        elif result.name == "workflow":
            self.checklist = plain(text)
            preview = Styled(self.checklist)
        elif action and action.diff:
            preview = look.diff(action.diff, 16)
        elif result.name == "shell" or (action and action.kind in ("execute", "other")):
            preview = Styled(plain(look.excerpt(text, 4, from_end=result.name == "shell")), "dim")
        if preview:
            self._add("tool", look.Marked("", preview))
        for image in result.images:
            self.picture(image)

    def _add(self, kind: str, thing: RenderableType, apart: bool = False) -> None:
        gap, self._kind = bool(self._kind) and (apart or kind != self._kind), kind
        self.put(thing, gap)


def _gist(call: ToolUse) -> str:
    """A stored call has no title, and its first argument says most."""
    value = next(iter(call.arguments.values()), "")
    return f"{call.name} {value if isinstance(value, str) else ''}".strip()
