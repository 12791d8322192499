"""The screen of the whole team: who needs an answer, who is at work, who waits and who has ended."""

import os
from collections.abc import Callable

from neta.base.text import one_line
from neta.panes.labels import ASKING
from neta.panes.watch import cells, looks
from neta.panes.watch.cells import BOLD, CYAN, DIM, PLAIN, YELLOW, Row, Span
from neta.panes.watch.keys import Key
from neta.quick.follow_reply import Card, Update

QUESTION_ROWS = 3
_CHROME = 6
_URGENCY = (ASKING, "blocked", "stalled", "running", "starting", "queued")
_STEPS = {"up": -1, "down": 1, "page-up": -10, "page-down": 10, "home": -(1 << 30), "end": 1 << 30}
# heading, its cell, its greatest width, and the narrowest screen that has it
_COLUMNS: tuple[tuple[str, Callable[[Card], str], int, int], ...] = (
    ("ID", lambda card: card["id"], 8, 0),
    ("NAME", lambda card: card["name"] or card["role"], 18, 44),
    ("STATE", lambda card: looks.state(card)[1], 13, 0),
    ("TIER", lambda card: card["tier"], 10, 140),
    ("ON", lambda card: card["engine"], 26, 110),
    ("TIME", looks.clock, 8, 60),
    ("COST", lambda card: card["dollars"], 9, 60),
)
_FIGURES = ("TIME", "COST")


def in_order(update: Update) -> list[Card]:
    """The unresolved by urgency, then the ended, latest first."""
    queue = update["writerSlot"]["queue"]

    def rank(card: Card) -> tuple[int, float]:
        if "pending" in card:  # the leader
            return -1, 0
        if card["state"] not in _URGENCY:
            return len(_URGENCY), -(card["endedAt"] or 0)
        return _URGENCY.index(card["state"]), queue.index(card["id"]) if card["id"] in queue else len(queue)

    return sorted(update["workers"], key=rank)


def slot_line(update: Update) -> str:
    slot = update["writerSlot"]
    return f"Writer slot: {slot['holder'] or 'free'}" + (
        f"; queue: {', '.join(slot['queue'])}" if slot["queue"] else ""
    )


class TeamView:
    title = "neta watch"

    def __init__(self, update: Update, selected: str = "") -> None:
        self.update, self._selected = update, selected
        self._top = 0

    @property
    def selected(self) -> str:
        ids = [card["id"] for card in sorted(in_order(self.update), key=lambda card: "question" not in card)]
        return self._selected if self._selected in ids else next(iter(ids), "")

    def take(self, update: Update) -> None:
        self.update = update

    def press(self, key: Key) -> None:
        if key.name in _STEPS and (ids := [card["id"] for card in in_order(self.update)]):
            self._selected = ids[min(max(ids.index(self.selected) + _STEPS[key.name], 0), len(ids) - 1)]

    def draw(self, columns: int, lines: int) -> tuple[list[Row], int | None]:
        update, cards, height = self.update, in_order(self.update), max(lines - _CHROME, 1)
        table = [
            (heading, cell, min(max(cells.width(text) for text in [heading, *map(cell, cards)]), most))
            for heading, cell, most, narrowest in _COLUMNS
            if columns >= narrowest and any(map(cell, cards))
        ]
        headings = "".join(cells.pad(heading, size, heading in _FIGURES) + "  " for heading, _, size in table)
        body: list[Row] = []
        selected = self.selected
        for card in cards:
            first = len(body)
            body += _rows(card, table, columns, card["id"] == selected)
            if card["id"] == selected:
                self._top = min(max(self._top, len(body) - height), first)
        self._top = max(min(self._top, len(body) - height), 0)
        below = len(body) - self._top - height
        shown = body[self._top :][:height] or [[(DIM, "  No workers yet. Ask the leader to delegate.")]]
        rule = [(DIM, "─" * columns)]
        more = [(DIM, " more below ".rjust(14, "─").ljust(columns, "─"))]
        total = looks.dotted(*(f"{number} {state}" for state, number in update["counts"].items()))
        hint = [(DIM, "↑↓ select · Enter open · q quit")] if columns >= 60 else []
        return [
            cells.spread([(BOLD, "neta "), (DIM, self._place())], [(PLAIN, update["cost"])], columns),
            [(PLAIN, total)],
            rule,
            [(DIM, f"  {headings}DOING" if cards else "")],
            *shown,
            *[()] * (height - len(shown)),
            more if below > 0 else rule,
            cells.spread([(PLAIN, slot_line(update))], hint, columns),
        ][:lines], None

    def _place(self) -> str:
        directory, home = self.update["directory"], os.path.expanduser("~") + os.sep
        directory = f"~/{directory.removeprefix(home)}" if directory.startswith(home) else directory
        return one_line(directory) + ("" if self.update["live"] else " (closed)")


def _rows(card: Card, table: list[tuple[str, Callable[[Card], str], int]], columns: int, selected: bool) -> list[Row]:
    row: list[Span] = [(f"{BOLD};{CYAN}", "❯ " if selected else "  ")]
    for heading, cell, size in table:
        style = looks.state(card)[0] if heading == "STATE" else BOLD if selected else PLAIN
        row.append((style, cells.pad(cell(card), size, heading in _FIGURES) + "  "))
    if asked := card.get("question"):
        lines = asked["text"].expandtabs(4).split("\n")
        lines = (
            [line for line in lines if not line.startswith(("--- ", "@@", " "))] if lines[0][:4] == "--- " else lines
        )
        lines = lines if len(lines) <= QUESTION_ROWS else [*lines[: QUESTION_ROWS - 1], "…"]
        opening = [*row, (YELLOW, f"{asked['request']}; Enter shows it whole, for your answer")]
        return [opening, *([(YELLOW, f"    │ {line}")] for line in lines)]
    if card["state"] != "blocked":
        return [[*row, (PLAIN if card["active"] and card["state"] != "queued" else DIM, card["doing"])]]
    question = cells.wrap(one_line(card["reason"], 1000), max(columns - 6, 8))
    lines = [*question[: QUESTION_ROWS - 1], " ".join(question[QUESTION_ROWS - 1 :])]
    return [[*row, (DIM, card["task"])], *([(YELLOW, f"    │ {line}")] for line in lines if line)]
