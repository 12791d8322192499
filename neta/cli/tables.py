"""Tables that fit the terminal, and whose cells are never markup."""

import sys
from collections.abc import Iterable, Mapping, Sequence

from neta.base.text import one_line

STATE_STYLES = {"running": "cyan", "blocked": "bold yellow", "done": "green", "failed": "red", "live": "green"}
PIPED_WIDTH = 10_000
LEGIBLE = 14  # rather than cut a column shorter than this, a spare one is left out
GAP = 2


def fit(natural: Mapping[str, int], room: int, shrink: Sequence[str], spare: Sequence[str]) -> dict[str, int]:
    """Each remaining column's width. Those in `spare` are left out in that order, and only as far as needed."""

    def excess(widths: Iterable[int]) -> int:
        return sum(width + GAP for width in widths) - GAP - room

    widths = dict(natural)
    for heading in spare:
        if excess(min(width, LEGIBLE) if name in shrink else width for name, width in widths.items()) > 0:
            widths.pop(heading, None)
    while excess(widths.values()) > 0 and (soft := [name for name in shrink if widths.get(name, 0) > len(name)]):
        widths[max(soft, key=widths.__getitem__)] -= 1
    return widths


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], shrink: Sequence[str] = (), spare: Sequence[str] = ()
) -> None:
    """On a narrow terminal only the columns in `shrink` and `spare` give way. An empty column is left out."""
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def shown(heading: str, cell: str) -> Text:
        if heading == "DIRECTORY" and cell_len(cell) > widths[heading]:  # a path is known by its end
            cell = next(f"…{cell[at:]}" for at in range(len(cell) + 1) if cell_len(cell[at:]) < widths[heading])
        return Text(cell, STATE_STYLES.get(cell, "") if heading == "STATE" else "")

    texts = (["" if cell is None else one_line(str(cell), 400) for cell in row] for row in rows)
    records = [dict(zip(headings, row, strict=True)) for row in texts]
    used = [heading for heading in headings if any(record[heading] for record in records)]
    natural = {heading: max(len(heading), *(cell_len(record[heading]) for record in records)) for heading in used}
    console = Console(width=None if sys.stdout.isatty() else PIPED_WIDTH, highlight=False, markup=False, emoji=False)
    widths = fit(natural, console.width, shrink, spare)

    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading, width in widths.items():
        table.add_column(heading, width=width, no_wrap=True, overflow="ellipsis")
    for record in records:
        table.add_row(*(shown(heading, record[heading]) for heading in widths))
    with console.capture() as capture:
        console.print(table)
    print("\n".join(line.rstrip() for line in capture.get().splitlines()))
