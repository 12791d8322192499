"""The leader's notes and the workers' discoveries."""

import re

from neta.base.errors import Refused
from neta.base.text import one_line
from neta.store.database import Database
from neta.store.records import Discovery, Note


def _number(word: str, prefix: str) -> int:
    found = re.fullmatch(rf"{prefix}?(\d{{1,15}})", word.strip().lower())
    return int(found[1]) if found else 0


class Notes:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, text: str) -> Note:
        return Note(self._db.insert("INSERT INTO notes (text, open) VALUES (?, 1)", text), text, True)

    def get(self, note_id: str) -> Note:
        if found := self._select("number = ?", _number(note_id, "n")):
            return found[0]
        known = ", ".join(note.id for note in self.open()[-20:]) or "none"
        raise Refused(f"Unknown note '{one_line(note_id, 60)}'. Open notes: {known}.")

    def close(self, note: Note) -> None:
        self._db.run("UPDATE notes SET open = 0 WHERE number = ?", note.number)

    def open(self) -> list[Note]:
        return self._select("open = 1")

    def page(self, after: int = 0, limit: int = -1) -> list[Note]:
        return self._select("number > ?", after, limit=limit)

    def _select(self, condition: str, *values: object, limit: int = -1) -> list[Note]:
        rows = self._db.run(f"SELECT * FROM notes WHERE {condition} ORDER BY number LIMIT ?", *values, limit)
        return [Note(number, text, bool(is_open)) for number, text, is_open in rows]


class Discoveries:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, worker_id: str, impact: str, finding: str, suggestion: str) -> Discovery:
        sql = "INSERT INTO discoveries (worker, impact, finding, suggestion) VALUES (?, ?, ?, ?)"
        values = (worker_id, impact, finding, suggestion)
        return Discovery(self._db.insert(sql, *values), *values, None)

    def get(self, discovery_id: str) -> Discovery:
        if found := self._select("number = ?", _number(discovery_id, "d")):
            return found[0]
        known = ", ".join(discovery.id for discovery in self.pending()) or "none"
        raise Refused(f"Unknown discovery '{one_line(discovery_id, 60)}'. Unresolved: {known}.")

    def resolve(self, discovery: Discovery, resolution: str) -> None:
        self._db.run("UPDATE discoveries SET resolution = ? WHERE number = ?", resolution, discovery.number)

    def pending(self) -> list[Discovery]:
        return self._select("impact = 'goal' AND resolution IS NULL")

    def by(self, worker_id: str) -> list[Discovery]:
        return self._select("worker = ?", worker_id)

    def _select(self, condition: str, *values: object) -> list[Discovery]:
        rows = self._db.run(f"SELECT * FROM discoveries WHERE {condition} ORDER BY number", *values)
        return [Discovery(*row) for row in rows]
