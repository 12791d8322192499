"""What opens over the transcript: a picker, a question, an approval, the help."""

from collections.abc import Callable
from typing import ClassVar

from rich.console import Group, RenderableType
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.timer import Timer
from textual.widgets import Input, OptionList, Static
from textual.widgets.option_list import Option as Row

from neta.base.text import one_line, plain
from neta.neo.base.actions import Action
from neta.neo.chat import look
from neta.neo.chat.approval import read_answer, standing_answers
from neta.neo.chat.screen import Menu, Option
from neta.neo.tools.permissions import Offer

LONE_KEY_SECONDS = 0.5
_INSTEAD = "What should it do instead? Enter sends"


class Overlay(ModalScreen[str | None]):
    """Closes with its answer, or with None."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "answer(None)")]

    def action_answer(self, answer: str | None) -> None:
        if self.is_active:
            self.dismiss(answer)

    def frame(self, title: str, keys: str) -> Vertical:
        box = Vertical(classes="frame")
        box.border_title, box.border_subtitle = Text(one_line(title, 70), "bold"), Text(keys)
        return box


class Picker(Overlay):
    def __init__(self, menu: Menu) -> None:
        super().__init__()
        self._menu = menu
        self._shown: list[Option] = []

    def compose(self) -> ComposeResult:
        with self.frame(self._menu.title, "↑↓ move · Enter choose · Esc close"):
            yield Input(placeholder="Type to filter", compact=True)
            yield OptionList(compact=True).set_class(not self._menu.below, "single-lines")

    def on_mount(self) -> None:
        self.query_one(OptionList).can_focus = False
        self._filter("")

    def on_input_changed(self, event: Input.Changed) -> None:
        self._filter(event.value)

    def on_input_submitted(self) -> None:
        self.query_one(OptionList).action_select()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.action_answer(self._shown[event.option_index].value)

    def on_key(self, event: events.Key) -> None:
        rows = self.query_one(OptionList)
        moves: dict[str, Callable[[], None]] = {
            "up": rows.action_cursor_up,
            "down": rows.action_cursor_down,
            "pageup": rows.action_page_up,
            "pagedown": rows.action_page_down,
        }
        if event.key in moves:
            moves[event.key]()

    def _filter(self, typed: str) -> None:
        wanted, menu = typed.lower().split(), self._menu
        self._shown = [
            one for one in menu.options if all(word in f"{one.label} {one.detail}".lower() for word in wanted)
        ]
        width = max((len(one.label) for one in self._shown), default=0)
        rows = self.query_one(OptionList).set_options(Row(self._row(one, width)) for one in self._shown)
        start = next((index for index, one in enumerate(self._shown) if one.value == menu.start and not wanted), 0)
        rows.highlighted = start if self._shown else None

    def _row(self, option: Option, width: int) -> Text:
        label, detail = plain(option.label), plain(option.detail)
        if self._menu.below:
            return Text.assemble((label, "bold"), "\n", (detail, "dim"), "\n")
        return Text.assemble(label.ljust(width), "  ", (detail, "dim"))


class QuestionBox(Overlay):
    def __init__(self, question: str, secret: bool) -> None:
        super().__init__()
        self._question, self._secret = question, secret

    def compose(self) -> ComposeResult:
        with self.frame(self._question, "Enter answer · Esc cancel"):
            yield Input(password=self._secret, compact=True)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.action_answer(event.value)


class Approval(Overlay):
    """Closes with what a person would type in the shell."""

    AUTO_FOCUS = "VerticalScroll"

    def __init__(self, action: Action, offer: Offer) -> None:
        super().__init__()
        self._action, self._offer = action, offer
        self._pause: Timer | None = None

    def compose(self) -> ComposeResult:
        action = self._action
        with self.frame(f"Allow {action.title}?" if action.diff else "Allow this?", "↑↓ scroll · Esc stops the turn"):
            with VerticalScroll():
                yield Static(look.proposal(action))
            why = [Text(f"Asking because {plain(action.why).rstrip('.')}.", "dim")] if action.why else []
            rows = ([("y", "yes"), ("n", "no"), ("r", "no, with a reason")], standing_answers(self._offer))
            keys = [
                Text("   ").join(Text.assemble((f" {key} ", "bold reverse"), " ", what) for key, what in row)
                for row in rows
            ]
            yield Static(Text("\n").join(why + keys), classes="answers")
            yield Input(placeholder=_INSTEAD, compact=True, select_on_focus=False, classes="unused")

    def on_key(self, event: events.Key) -> None:
        """A key answers only if no other follows it, so that "please don't" allows nothing."""
        line = self.query_one(Input)
        if line.has_focus or not (event.is_printable or (line.value and event.key in ("enter", "backspace"))):
            return
        event.stop()
        if self._pause:
            self._pause.stop()
        if event.key == "enter":
            self._answer_with(line.value)
            return
        if event.character in ("r", "R") and not line.value:
            self.set_focus(line.remove_class("unused"))
            return
        line.value = line.value[:-1] if event.key == "backspace" else line.value + (event.character or "")
        line.set_class(len(line.value) < 2, "unused")
        self._pause = self.set_timer(LONE_KEY_SECONDS, self._after_pause)

    def _after_pause(self) -> None:
        line = self.query_one(Input)
        if len(line.value) == 1 and read_answer(line.value, self._offer):
            self.action_answer(line.value)
            return
        line.cursor_position = len(line.value)
        self.set_focus(line.remove_class("unused"))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._answer_with(event.value)

    def _answer_with(self, text: str) -> None:
        self.action_answer(text if read_answer(text, self._offer) else f"n {text}")


class Help(Overlay):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("question_mark,q", "answer(None)")]

    def __init__(self, sections: dict[str, list[tuple[str, str]]]) -> None:
        super().__init__()
        self._sections = sections

    def compose(self) -> ComposeResult:
        parts: list[RenderableType] = []
        for heading, rows in self._sections.items():
            parts += [look.table(rows, f"━━ {heading}"), Text()]
        with self.frame("Help", "↑↓ scroll · ? or Esc close"), VerticalScroll():
            yield Static(Group(*parts[:-1]))
