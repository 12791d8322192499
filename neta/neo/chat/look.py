"""How things look, in the shell and on the full screen alike. Text from outside passes through `plain` here."""

import re
from collections.abc import Sequence

from msgspec import Struct
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.segment import Segment
from rich.table import Table
from rich.text import Text
from rich.theme import Theme

from neta.base.text import count, one_line, plain
from neta.neo.base.actions import Action, Diff
from neta.neo.chat.history import withheld

THEME = Theme(
    {
        **dict.fromkeys(("markdown.h1", "markdown.h2", "markdown.h3", "markdown.h4"), "bold"),
        "markdown.code": "cyan",
        "markdown.code_block": "none",
        "markdown.block_quote": "italic",
        "markdown.link_url": "underline",
    }
)
YOU, NEO, THOUGHT, TOOL, SYSTEM, FAULT = "❯", "◆", "∴", "→", "⚙", "✗"
_MARK_STYLES = {YOU: "bold cyan", NEO: "magenta", THOUGHT: "dim", TOOL: "yellow", SYSTEM: "cyan", FAULT: "red"}
PATCH_LINES = 5000
_DIFF_STYLES = {"+": "green", "-": "red"}


class Marked(Struct):
    """Something beside its role's symbol. Lines are not padded, so that they copy and reflow cleanly."""

    mark: str
    body: RenderableType

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        inner = options.update(width=max(options.max_width - 2, 1), height=None)
        lines = [_trimmed(line) for line in console.render_lines(self.body, inner, pad=False)]
        filled = [number for number, line in enumerate(lines) if line] or [0]
        for number, line in enumerate(lines[filled[0] : filled[-1] + 1]):
            mark = "" if number else self.mark
            yield Segment(f"{mark:2}", console.get_style(_MARK_STYLES.get(mark, "none")))
            yield from line
            yield Segment.line()


def _trimmed(line: list[Segment]) -> list[Segment]:
    while line and not line[-1].text.strip():
        line.pop()
    return [*line[:-1], Segment(line[-1].text.rstrip(), line[-1].style)] if line else line


def line(mark: str, text: str, style: str = "") -> Marked:
    return Marked(mark, Text(plain(text), style))


def excerpt(text: str, most: int, from_end: bool = False, wide: bool = False, hint: str = "") -> str:
    room = 4000 if wide else 240  # characters of one line
    lines = [one if len(one) <= room else one[:room] + "…" for one in text.strip("\n").split("\n")]
    if len(lines) <= most + 1:
        return "\n".join(lines)
    gap = f"… {count(len(lines) - most, 'more line')}{hint}"
    return "\n".join([gap, *lines[-most:]] if from_end else [*lines[:most], gap])


def waiting(lines: Sequence[str]) -> Text | None:
    """What was sent during a turn, and has not yet been taken up."""
    rows = [f"↳ {one_line(withheld(one))}" for one in list(lines)[-3:]]
    heading = f"{count(len(lines), 'line')} queued · ↑ takes {'it' if len(lines) == 1 else 'them'} back"
    return Text("\n".join([*rows, f"  {heading}"]), "dim", no_wrap=True, overflow="ellipsis") if lines else None


def table(rows: Sequence[tuple[str, str]], title: str = "") -> RenderableType:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="cyan", overflow="fold", max_width=36 if any(right for _, right in rows) else None)
    grid.add_column(overflow="fold")
    for left, right in rows:
        grid.add_row(Text(plain(left)), Text(plain(right)))
    return Group(Text(plain(title), "bold"), grid) if title else grid


def diff(change: Diff, most: int, hint: str = "") -> Text:
    """With the line numbers of the new file, and of the old one for what is removed."""
    lines = change.unified().split("\n")[2:]
    shown, old, new = Text(tab_size=4), 0, 0
    for position, one in enumerate(lines[:most]):
        if hunk := re.match(r"@@ -(\d+)\S* \+(\d+)", one):
            old, new = int(hunk[1]), int(hunk[2])
            shown.append("   ⋮\n" * bool(position), "dim")
            continue
        sign = one[:1]
        shown.append(f"{old if sign == '-' else new:>4} ", "dim")
        shown.append(f"{sign} {plain(one[1:])}\n", _DIFF_STYLES.get(sign, ""))
        old, new = old + (sign != "+"), new + (sign != "-")
    if len(lines) > most:
        shown.append(f"… {count(len(lines) - most, 'more line')}{hint}", "dim")
    shown.rstrip()
    return shown if lines else Text("No line's text changes.", "dim")


def patch(text: str) -> Text:
    lines, shown = plain(text).rstrip("\n").split("\n"), Text(tab_size=4)
    heading = False
    for one in lines[:PATCH_LINES]:
        heading = one.startswith("diff --git ") or (heading and not one.startswith("@@"))
        if not (heading and one.startswith(("index ", "--- ", "+++ "))):
            style = "bold" if heading else "cyan" if one.startswith("@@") else _DIFF_STYLES.get(one[:1], "")
            shown.append(excerpt(one, 1, wide=True) + "\n", style)
    if len(lines) > PATCH_LINES:
        shown.append(f"… {count(len(lines) - PATCH_LINES, 'more line')}; /diff --stat lists every file", "dim")
    shown.rstrip()
    return shown


def proposal(action: Action) -> Text:
    """All that a person is asked to approve."""
    return diff(action.diff, PATCH_LINES) if action.diff else Text(plain(action.title))
