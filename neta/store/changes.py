"""The record of each writer's change. What only git can interpret is kept as text."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from neta.store.database import Database
from neta.team.change import Change, ChangeState

Note = Literal["way_back", "pending"]  # what a redo would do; a rewrite that may have been cut short


class Span(NamedTuple):
    """One stay in the writer slot, between two snapshots of the tree; or one landing."""

    before: str
    after: str | None  # None until it has been recorded
    evidence: str | None
    outcome: str | None  # None in a span from format 1


class ChangeRecords:
    def __init__(self, database: Database) -> None:
        self._db = database

    def find(self, worker_id: str) -> Change | None:
        return next((change for _, change in self._select("worker = ?", worker_id)), None)

    def save(self, worker_id: str, change: Change) -> None:
        self._db.run(
            "INSERT INTO changes (worker, state, moved, record) VALUES (?, ?, ?, ?) ON CONFLICT (worker) DO UPDATE "
            "SET state = excluded.state, record = excluded.record, moved = excluded.moved",
            *(worker_id, change.state, time.time(), json.dumps(change.model_dump())),
        )

    @contextmanager
    def editing(self, worker_id: str) -> Iterator[Change]:
        with self._db.transaction():
            if (change := self.find(worker_id)) is None:
                raise self._db.damaged(f"the change of {worker_id} is missing")
            yield change
            self.save(worker_id, change)

    def in_state(self, state: ChangeState, latest: int = -1) -> list[tuple[str, Change]]:
        """In the order in which they last changed."""
        return self._select("state = ?", state, limit=latest)

    def _select(self, condition: str, *values: object, limit: int = -1) -> list[tuple[str, Change]]:
        sql = f"SELECT worker, record FROM changes WHERE {condition} ORDER BY moved DESC LIMIT ?"
        rows = self._db.run(sql, *values, limit)[::-1]
        try:
            return [(worker, Change.model_validate(json.loads(record))) for worker, record in rows]
        except ValueError as error:
            raise self._db.damaged("a change's record is garbled") from error

    def note(self, worker_id: str, kind: Note) -> str | None:
        return next((row[0] for row in self._db.run(f"SELECT {kind} FROM changes WHERE worker = ?", worker_id)), None)

    def set_note(self, worker_id: str, kind: Note, text: str | None) -> None:
        self._db.run(f"UPDATE changes SET {kind} = ? WHERE worker = ?", text, worker_id)

    def unsummarized(self) -> list[str]:
        return [
            row[0] for row in self._db.run("SELECT worker FROM changes WHERE NOT json_extract(record, '$.summarized')")
        ]

    def with_pending(self) -> list[str]:
        return [row[0] for row in self._db.run("SELECT worker FROM changes WHERE pending IS NOT NULL")]

    def spans(self, worker_id: str) -> list[Span]:
        sql = "SELECT before, after, evidence, outcome FROM spans WHERE worker = ? ORDER BY number"
        return [Span(*row) for row in self._db.run(sql, worker_id)]

    def writers_in_order(self) -> list[str]:
        """The writer of each span."""
        return [row[0] for row in self._db.run("SELECT worker FROM spans ORDER BY number")]

    def with_open_span(self) -> list[str]:
        return [row[0] for row in self._db.run("SELECT worker FROM spans WHERE after IS NULL ORDER BY number")]

    def open_span(self, worker_id: str, before: str) -> None:
        self._db.run("INSERT INTO spans (worker, before) VALUES (?, ?)", worker_id, before)

    def set_evidence(self, worker_id: str, evidence: str) -> None:
        self._db.run("UPDATE spans SET evidence = ? WHERE worker = ? AND after IS NULL", evidence, worker_id)

    def close_span(self, worker_id: str, after: str, outcome: str) -> None:
        sql = "UPDATE spans SET after = ?, outcome = ?, evidence = NULL WHERE worker = ? AND after IS NULL"
        self._db.run(sql, after, outcome, worker_id)
