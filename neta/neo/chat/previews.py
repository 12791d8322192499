"""What is shown of a call's result: a few lines, or on request the whole."""

from collections.abc import Callable

from msgspec import Struct
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from neta.base.text import plain
from neta.neo.base.actions import Action, Diff
from neta.neo.base.messages import ToolResult
from neta.neo.chat import look

OUTPUT_LINES, FAULT_LINES, DIFF_LINES = 4, 6, 16
HINT = " · Ctrl-O expands"
Drawing = Callable[[bool], Text]  # is told whether to draw the whole


class Preview(Struct):
    draw: Drawing
    expanded: Callable[[], bool]

    @property
    def folds(self) -> bool:
        return self.draw(True) != self.draw(False)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield look.Marked("", self.draw(self.expanded()))


def of_output(text: str, most: int = OUTPUT_LINES, from_end: bool = True, style: str = "dim") -> Drawing:
    text = plain(text).strip("\n")
    return lambda whole: Text(text if whole else look.excerpt(text, most, from_end, hint=HINT), style)


def of_diff(change: Diff) -> Drawing:
    return lambda whole: look.diff(change, look.PATCH_LINES) if whole else look.diff(change, DIFF_LINES, HINT)


def of_result(result: ToolResult, action: Action | None) -> Drawing | None:
    text = result.text.partition("]\n")[2] if result.text.startswith("[The reviewer ") else result.text
    if result.failed and result.name == "shell" and "\n" in text:
        output, _, ending = plain(text).rpartition("\n")
        above = of_output(output, FAULT_LINES)
        return lambda whole: Text.assemble(above(whole), (f"\n{look.FAULT} {ending}", "red"))
    if result.failed:
        fault = of_output(text, FAULT_LINES, from_end=False, style="red")
        return lambda whole: Text.assemble((f"{look.FAULT} ", "red"), fault(whole))
    if result.name == "workflow":
        return lambda whole: Text(plain(text))
    if action and action.diff:
        return of_diff(action.diff)
    if result.name == "shell" or (action and action.kind in ("execute", "other")):
        return of_output(text, from_end=result.name in ("shell", "job"))
    return None
