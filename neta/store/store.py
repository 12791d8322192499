"""All that one session keeps."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from neta.base.errors import Refused
from neta.base.locks import open_lock, try_lock
from neta.store.changes import ChangeRecords
from neta.store.database import Database, open_to_read, open_to_write
from neta.store.ledger import Discoveries, Notes
from neta.store.records import About, OpenQuestion, OpenQuestions, Receipts, Rooms, Slot, Untold
from neta.store.registry import CLOSING_SECONDS
from neta.store.transcripts import Transcripts
from neta.store.workers import Workers
from neta.team.goal import Goal
from neta.team.lifecycle import ACTIVE, State
from neta.team.pull import Pulls
from neta.team.staffing import Staffing

Fact = TypeVar("Fact", bound=BaseModel)

FILE = "session.db"
_KEYS: dict[type[BaseModel], str] = {
    About: "about",
    Goal: "goal",
    Slot: "slot",
    Rooms: "rooms",
    Staffing: "staffing",
    OpenQuestions: "questions",
    Untold: "untold",
    Receipts: "receipts",
    Pulls: "pulls",
}


class Store:
    def __init__(self, database: Database, lock: int | None = None) -> None:
        self._db, self._lock = database, lock
        self.live = lock is not None
        self.folder = database.path.parent
        self.workers = Workers(database)
        self.changes = ChangeRecords(database)
        self.transcripts = Transcripts(database)
        self.notes = Notes(database)
        self.discoveries = Discoveries(database)

    @classmethod
    def to_write(cls, folder: Path) -> "Store":
        """One process at a time: the session's hub, or a command that lands or undoes a closed session's change."""
        if (folder / FILE).exists():
            open_to_read(folder / FILE, as_it_is=True).close()  # nothing is added to a folder that is not ours
        lock, deadline = open_lock(folder / "session.lock"), time.monotonic() + CLOSING_SECONDS
        try:
            while not try_lock(lock):
                if time.monotonic() > deadline:
                    raise Refused(f"Another neta is at work on session {folder.name}. Try again once it has finished.")
                time.sleep(0.05)
            return cls(open_to_write(folder / FILE), lock)
        except Refused:
            os.close(lock)
            raise

    @classmethod
    def to_read(cls, folder: Path) -> "Store":
        """A closed session. If its hub crashed, workers that are recorded as active are shown as interrupted."""
        database = open_to_read(folder / FILE)
        columns = [row[1] for row in database.run("PRAGMA table_info(workers)") if row[1] != "state"]
        active = ", ".join(f"'{state}'" for state in ACTIVE)
        state = f"CASE WHEN state IN ({active}) THEN '{State.INTERRUPTED}' ELSE state END AS state"
        database.run(f"CREATE TEMP VIEW workers AS SELECT {', '.join([*columns, state])} FROM main.workers")
        return cls(database)

    @classmethod
    def to_follow(cls, folder: Path) -> "Store":
        """A live session as it is at this moment, from outside its hub. Close it soon."""
        store = cls(open_to_read(folder / FILE))
        store.live = True
        store._db.run("BEGIN")
        return store

    def transaction(self) -> AbstractContextManager[None]:
        return self._db.transaction()

    def close(self) -> None:
        self._db.close()
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def fact(self, kind: type[Fact]) -> Fact | None:
        rows = self._db.run("SELECT value FROM facts WHERE key = ?", _KEYS[kind])
        try:
            return kind.model_validate(json.loads(rows[0][0])) if rows else None
        except ValueError as error:
            raise self._db.damaged(f"its {_KEYS[kind]} record is garbled") from error

    def set_fact(self, fact: BaseModel) -> None:
        # json, unlike pydantic, can carry a directory whose name is not valid UTF-8.
        self._db.run("INSERT OR REPLACE INTO facts VALUES (?, ?)", _KEYS[type(fact)], json.dumps(fact.model_dump()))

    def about(self) -> About:
        if about := self.fact(About):
            return about
        raise self._db.damaged("it holds no session")

    @contextmanager
    def editing_about(self) -> Iterator[About]:
        about = self.about()
        yield about
        self.set_fact(about)

    def slot(self) -> Slot:
        return (self.fact(Slot) if self.live else None) or Slot()

    def pulls(self) -> Pulls:
        return self.fact(Pulls) or Pulls()

    def questions(self) -> list[OpenQuestion]:
        return ((self.fact(OpenQuestions) if self.live else None) or OpenQuestions()).waiting

    def set_questions(self, waiting: list[OpenQuestion]) -> None:
        self.set_fact(OpenQuestions(waiting=waiting))
