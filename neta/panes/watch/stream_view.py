"""The screen of one worker or one room: a transcript, a status line, and a line to type in."""

import re
from itertools import islice
from typing import Any

from neta.base.text import count
from neta.panes.labels import Label
from neta.panes.watch import cells, looks
from neta.panes.watch.cells import ALERT, BOLD, DIM, PLAIN, Row, Span
from neta.panes.watch.keys import Editor, Key
from neta.panes.watch.transcript import WatchTranscript
from neta.quick.follow_reply import Update

_CHROME = 6  # rows that are not transcript
_SCROLLS = {"up": 1, "down": -1}
_PAGES = {"page-up": 1, "page-down": -1}
_ALLOWS = re.compile(r"y|yes|allow", re.IGNORECASE)
_DENIES = re.compile(r"(?:n|no|deny)(?:[\s,:.!]+(.*))?", re.IGNORECASE | re.DOTALL)


class StreamView:
    def __init__(self, update: Update, way_out: str) -> None:
        self.update, self._way_out = update, way_out
        self.editor = Editor()
        self.notice: Span | None = None
        self._transcript = WatchTranscript()
        self._skipped = update["skipped"]
        self._anchor: int | None = None  # while scrolled: the number of lines there were when that began
        self._scrolled = 0
        self._page = 1
        self._answering = ""  # the question that was shown when the typing began
        self.take(update)

    @property
    def title(self) -> str:
        if self.update["kind"] == "room":
            return f"room {self.update['subject']}"
        card = self.update["workers"][0]
        return Label(card["id"], card["name"] or card["role"], card["state"]).title

    def take(self, update: Update) -> None:
        self.update = update
        for entry in update["entries"]:
            self._transcript.add(*entry)

    def press(self, key: Key) -> None:
        self.notice = None
        if rows := _SCROLLS.get(key.name, 0) + _PAGES.get(key.name, 0) * self._page:
            self._scroll_to(self._scrolled + rows)
        elif key.name in ("end", "enter") and (key.name == "enter" or not self.editor.text):
            self._scroll_to(0)
        elif self.update["live"]:
            self._answering = self._answering if self.editor.text else self._question
            self.editor.press(key)

    @property
    def _question(self) -> str:
        question = self.update["workers"][0].get("question") if self.update["kind"] == "worker" else None
        return question["id"] if question else ""

    def request(self) -> tuple[str, dict[str, Any]]:
        """The operation that the typed line asks for. It never answers a question that came up meanwhile."""
        text = self.editor.text
        if self._answering and _ALLOWS.fullmatch(text.strip()):
            return "answer", {"id": self._answering, "allow": True}
        if self._answering and (denial := _DENIES.fullmatch(text.strip())):
            return "answer", {"id": self._answering, "allow": False, "message": denial[1]}
        return "send", {
            "room" if self.update["kind"] == "room" else "workerId": self.update["subject"],
            "message": text,
        }

    def _scroll_to(self, rows: int) -> None:
        self._scrolled = max(rows, 0)
        self._anchor = (self._anchor or self._transcript.total) if self._scrolled else None

    def draw(self, columns: int, lines: int) -> tuple[list[Row], int | None]:
        """The rows, and the cursor's column in the last one."""
        rule: Row = [(DIM, "─" * columns)]
        entry, cursor = self._entry(columns)
        if lines < _CHROME + 3:
            return [*self._body(columns, max(lines - 2, 0)), self._status(columns), entry][-lines:], cursor
        body = self._body(columns, lines - _CHROME)
        return [*self._heading(columns), rule, *body, self._foot_rule(columns), self._status(columns), entry], cursor

    def _heading(self, columns: int) -> list[Row]:
        cards = self.update["workers"]
        if self.update["kind"] == "room":
            members = [
                span for card in cards for span in ((PLAIN, f"{card['id']} "), looks.state(card), (PLAIN, "   "))
            ]
            return [[(BOLD, self.title)], members]
        card = cards[0]
        who = looks.dotted(f"{card['tier']} {card['role']}".strip(), card["team"] and f"team {card['team']}")
        name = [(BOLD, f"{card['id']} {card['name']}".strip())]
        return [cells.spread(name, cells.cut([(DIM, who)], columns * 2 // 3), columns), [(PLAIN, card["task"])]]

    def _body(self, columns: int, height: int) -> list[Row]:
        self._page = max(height - 2, 1)
        task = self.update["workers"][0]["task"]
        heading = task if cells.width(task) <= columns else ""
        upward = self._transcript.rows_upward(self._anchor or self._transcript.total, columns, heading)
        rows = list(islice(upward, self._scrolled + height))
        if len(rows) < self._scrolled + height and (self._skipped or self._transcript.dropped):
            rows.append([(DIM, f"… `neta watch {self.update['subject']} | less` shows what came before")])
        self._scroll_to(min(self._scrolled, len(rows) - height))
        rows = (rows[self._scrolled :] or [[(DIM, "  Nothing yet.")]])[:height]
        return [*reversed(rows), *[()] * (height - len(rows))]

    def _foot_rule(self, columns: int) -> Row:
        style, text = self.notice or ((ALERT, "scrolled back: End returns") if self._scrolled else (DIM, ""))
        label = f" {cells.shorten(text, columns - 6)} " if text else ""
        return [(DIM, "──"), (style, label), (DIM, "─" * (columns - 2 - cells.width(label)))]

    def _status(self, columns: int) -> Row:
        cards = self.update["workers"]
        if self.update["kind"] == "room":
            left = [(PLAIN, f"{sum(card['active'] for card in cards)} of {len(cards)} at work")]
        else:
            card = cards[0]
            pending = f"{count(card['pending'], 'message')} pending" if card.get("pending") else ""
            state, figures = looks.state(card), looks.dotted(looks.clock(card), card["cost"], pending)
            engine = cells.shorten(card["engine"], columns - cells.row_width([state, (PLAIN, figures)]) - 6)
            left = [state, (PLAIN, f" · {looks.dotted(engine, figures)}")]
        hints = (f"↑↓ scroll · {self._way_out}", self._way_out, "")
        hint = next((text for text in hints if cells.row_width(left) + len(text) + 3 <= columns), "")
        return cells.spread(left, [(DIM, hint)] if hint else [], columns)

    def _entry(self, columns: int) -> tuple[Row, int | None]:
        if not self.update["live"]:
            return [(DIM, "The session is closed; `neta resume` reopens it.")], None
        text, column = self.editor.shown(columns - 2)
        return [(BOLD, "> "), (PLAIN, text) if self.editor.text else (DIM, self._invitation())], column + 2

    def _invitation(self) -> str:
        if self.update["kind"] == "room":
            return "Type to post in this room"
        card = self.update["workers"][0]
        if self._question:
            return f"{self._question}: type y to allow it, or n and your reason"
        if "pending" in card:
            return "Type to write to the leader"
        if card["attached"]:
            return f"A person has taken this conversation over: neta attach {card['id']}"
        if card["state"] == "killed":
            return "It was killed, and takes no more messages"
        if card["state"] == "blocked":
            return "Type your answer"
        return "Type to steer it" if card["active"] else "Type to revive it"
