"""A model's Markdown, drawn as it streams."""

from typing import ClassVar

from markdown_it import MarkdownIt
from msgspec import Struct
from rich import markdown
from rich.console import Console, ConsoleOptions, RenderResult
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from neta.base.text import plain

# With HTML on, the likes of Vec<T> and <div> would vanish from a reply.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
_SHORT = 4000
_RICHEST = 60_000  # characters; a longer block is shown as it is


class Blocks:
    """Parts a stream into the blocks that can no longer change, and the one still being written."""

    def __init__(self) -> None:
        self.open = ""
        self._tried = 0

    def feed(self, piece: str) -> str:
        """The text that this piece finishes, if any."""
        self.open += piece
        # A long block is looked at less and less often, or the work would grow with its square.
        if "\n" not in piece or _SHORT < len(self.open) < self._tried * 1.25:
            return ""
        self._tried = len(self.open)
        lines = self.open.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        starts = [token.map[0] for token in _PARSER.parse("\n".join(lines[:-1])) if token.level == 0 and token.map]
        if len(starts) < 2:
            return ""
        self.open, self._tried = "\n".join(lines[starts[-1] :]), 0
        return "\n".join(lines[: starts[-1]])

    def finish(self) -> str:
        rest, self.open, self._tried = self.open, "", 0
        return rest


class Prose(Struct):
    """Parsed only when it is drawn, so that a long session opens at once."""

    text: str

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        text = plain(self.text)
        yield Text(text) if len(text) > _RICHEST else _Markdown(text)


class _Heading(markdown.Heading):
    LEVEL_ALIGN: ClassVar = {}


class _Code(markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Syntax(str(self.text).rstrip(), self.lexer_name, theme="ansi_dark", word_wrap=True)


class _Table(markdown.TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            if isinstance(table, Table):
                table.show_edge = False
                for column in table.columns:
                    column.overflow = "fold"  # the default would cut a long path short
            yield table


class _Markdown(markdown.Markdown):
    elements: ClassVar = {
        **markdown.Markdown.elements,
        "heading_open": _Heading,
        "fence": _Code,
        "code_block": _Code,
        "table_open": _Table,
    }

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False)
        self.parsed = _PARSER.parse(text)
        for token in (child for block in self.parsed for child in block.children or ()):
            token.content = plain(token.content)  # an entity can spell a control character
            if token.type == "softbreak":
                token.type = "hardbreak"
