"""All that one session keeps."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from neta.store.database import Database, open_to_read, open_to_write
from neta.store.ledger import Discoveries, Notes
from neta.store.records import About, Rooms, Slot
from neta.store.transcripts import Transcripts
from neta.store.workers import Workers
from neta.team.goal import Goal
from neta.team.lifecycle import ACTIVE, State
from neta.team.staffing import Staffing

Fact = TypeVar("Fact", bound=BaseModel)

FILE = "session.db"
_KEYS: dict[type[BaseModel], str] = {About: "about", Goal: "goal", Slot: "slot", Rooms: "rooms", Staffing: "staffing"}


class Store:
    def __init__(self, database: Database, live: bool) -> None:
        self._db = database
        self.live = live
        self.folder = database.path.parent
        self.workers = Workers(database)
        self.transcripts = Transcripts(database)
        self.notes = Notes(database)
        self.discoveries = Discoveries(database)

    @classmethod
    def to_write(cls, folder: Path) -> "Store":
        return cls(open_to_write(folder / FILE), live=True)

    @classmethod
    def to_read(cls, folder: Path) -> "Store":
        """A closed session. If its hub crashed, workers that are recorded as active are shown as interrupted."""
        database = open_to_read(folder / FILE)
        columns = [row[1] for row in database.run("PRAGMA table_info(workers)") if row[1] != "state"]
        active = ", ".join(f"'{state}'" for state in ACTIVE)
        state = f"CASE WHEN state IN ({active}) THEN '{State.INTERRUPTED}' ELSE state END AS state"
        database.run(f"CREATE TEMP VIEW workers AS SELECT {', '.join([*columns, state])} FROM main.workers")
        return cls(database, live=False)

    def transaction(self) -> AbstractContextManager[None]:
        return self._db.transaction()

    def close(self) -> None:
        self._db.close()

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
