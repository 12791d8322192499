"""Append-only streams of entries, read by offset: one for each worker, and one for each room."""

import time

from neta.base.text import encodable, one_line
from neta.store.database import Database
from neta.store.records import Entry, Kind
from neta.team.worker import NAME_LIMIT

# A long text is stored in pieces, so that reading the end of a stream never loads much.
PIECE = 16_000
HAPPENINGS = "*"  # the stream of the whole team's milestones, a line each
REPLIES = "*replies"  # how each turn of a leader with no terminal ended; the pieces of one share an author
_COLUMNS = "SELECT number, kind, text, author, time FROM entries WHERE stream = ?"


def room_stream(room: str) -> str:
    return f"#{one_line(room, NAME_LIMIT)}"


class Transcripts:
    def __init__(self, database: Database) -> None:
        self._db = database

    def append(self, stream: str, kind: Kind, text: str, author: str = "") -> None:
        sql = "INSERT INTO entries (stream, kind, text, author, time) VALUES (?, ?, ?, ?, ?)"
        with self._db.transaction():
            for start in range(0, len(text), PIECE):
                self._db.run(sql, stream, kind, encodable(text[start : start + PIECE]), author, time.time())

    def after(self, stream: str, number: int, limit: int = 200) -> list[Entry]:
        rows = self._db.run(f"{_COLUMNS} AND number > ? ORDER BY number LIMIT ?", stream, number, limit)
        return [Entry(*row) for row in rows]

    def before(self, stream: str, number: int, limit: int = 200) -> list[Entry]:
        """The nearest first."""
        rows = self._db.run(f"{_COLUMNS} AND number < ? ORDER BY number DESC LIMIT ?", stream, number, limit)
        return [Entry(*row) for row in rows]

    def offset_of_tail(self, stream: str, characters: int) -> int:
        """The offset after which a stream holds about so many characters; 0 if it is shorter."""
        sql = "SELECT number, length(text) FROM entries WHERE stream = ? AND number < ? ORDER BY number DESC LIMIT 200"
        number = 1 << 62
        while rows := self._db.run(sql, stream, number):
            for number, length in rows:
                if characters <= 0:
                    return int(number)
                characters -= length
        return 0

    def prompts(self, stream: str) -> list[str]:
        return [row[2] for row in self._db.run(f"{_COLUMNS} AND kind = ? ORDER BY number", stream, Kind.PROMPT)]

    def last(self, stream: str, limit: int) -> list[Entry]:
        return [Entry(*row) for row in self._db.run(f"{_COLUMNS} ORDER BY number DESC LIMIT ?", stream, limit)][::-1]
