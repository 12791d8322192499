"""Tables that fit the terminal, and whose cells are never markup."""

import sys
from collections.abc import Iterable, Sequence

from neta.base.text import one_line

STATE_STYLES = {"running": "cyan", "blocked": "bold yellow", "done": "green", "failed": "red", "live": "green"}
PIPED_WIDTH = 10_000


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], shrink: Sequence[str] = ()) -> None:
    """Only the columns in `shrink` give way on a narrow terminal. A column with nothing in it is left out."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    cells = [["" if cell is None else one_line(str(cell), 400) for cell in row] for row in rows]
    used = [index for index in range(len(headings)) if any(row[index] for row in cells)]
    console = Console(width=None if sys.stdout.isatty() else PIPED_WIDTH, highlight=False, markup=False, emoji=False)
    widths = {index: max(Text(row[index]).cell_len for row in [headings, *cells]) for index in used}
    soft = [index for index in used if headings[index] in shrink]
    while soft and sum(widths.values()) + 2 * (len(used) - 1) > console.width:
        widest = max(soft, key=widths.__getitem__)
        widths[widest] -= 1
        if widths[widest] <= len(headings[widest]):
            soft.remove(widest)

    table = Table(box=None, pad_edge=False, header_style="bold")
    for index in used:
        table.add_column(headings[index], width=widths[index], no_wrap=True, overflow="ellipsis")
    for row in cells:
        table.add_row(*(Text(row[index], STATE_STYLES.get(row[index], "")) for index in used))
    with console.capture() as capture:
        console.print(table)
    print("\n".join(line.rstrip() for line in capture.get().splitlines()))
