"""Opens a session's SQLite file, and brings an older format up to date."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from neta.base.errors import Refused
from neta.store.page import ring

APPLICATION_ID = 0x6E657461  # "neta"

# Entry N turns format N into N + 1. A released entry is never edited.
MIGRATIONS = [
    """
    CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE workers (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, name TEXT NOT NULL, state TEXT NOT NULL, room TEXT,
        note TEXT, reported INTEGER NOT NULL, later_failure INTEGER NOT NULL, tokens INTEGER, usd REAL,
        estimated INTEGER NOT NULL, record TEXT NOT NULL);
    CREATE INDEX workers_by_state ON workers (state);
    CREATE INDEX workers_by_name ON workers (name);
    CREATE INDEX workers_by_room ON workers (room);
    CREATE INDEX workers_by_note ON workers (note);
    CREATE INDEX workers_unreported ON workers (number) WHERE reported = 0;
    CREATE INDEX workers_failed_later ON workers (number) WHERE later_failure = 1;
    CREATE INDEX workers_usage ON workers (tokens, usd, estimated);
    CREATE TABLE results (worker TEXT PRIMARY KEY, text TEXT NOT NULL);
    CREATE TABLE inbox (number INTEGER PRIMARY KEY, worker TEXT NOT NULL, text TEXT NOT NULL);
    CREATE INDEX inbox_by_worker ON inbox (worker);
    CREATE TABLE spans (number INTEGER PRIMARY KEY, worker TEXT NOT NULL, before TEXT NOT NULL, after TEXT);
    CREATE INDEX spans_by_worker ON spans (worker);
    CREATE TABLE entries (
        number INTEGER PRIMARY KEY, stream TEXT NOT NULL, kind TEXT NOT NULL, text TEXT NOT NULL,
        author TEXT NOT NULL, time REAL NOT NULL);
    CREATE INDEX entries_by_stream ON entries (stream);
    CREATE TABLE notes (number INTEGER PRIMARY KEY, text TEXT NOT NULL, open INTEGER NOT NULL);
    CREATE INDEX notes_open ON notes (number) WHERE open = 1;
    CREATE TABLE discoveries (
        number INTEGER PRIMARY KEY, worker TEXT NOT NULL, impact TEXT NOT NULL, finding TEXT NOT NULL,
        suggestion TEXT NOT NULL, resolution TEXT);
    CREATE INDEX discoveries_by_worker ON discoveries (worker);
    CREATE INDEX discoveries_pending ON discoveries (number) WHERE impact = 'goal' AND resolution IS NULL;
    """,
    """
    UPDATE workers SET record = json_remove(
        json_set(record, '$.delivery', json_object(
            'news', CASE WHEN reported THEN 'read' WHEN json_extract(record, '$.announced') THEN 'announced'
                    ELSE 'fresh' END,
            'was_done', json_extract(record, '$.was_done'), 'unread_result', json_extract(record, '$.unread_result'),
            'earlier_result', json_extract(record, '$.earlier_result'), 'later_failure', later_failure)),
        '$.reported', '$.announced', '$.was_done', '$.unread_result', '$.earlier_result', '$.later_failure');
    -- Anyone may have changed the tree since such a span began, and nothing tells who.
    UPDATE workers SET record = json_insert(
        record, '$.findings[' || json_array_length(record, '$.findings') || ']',
        'its last changes were not recorded, so look at `git status` and `git log`')
    WHERE id IN (SELECT worker FROM spans WHERE after IS NULL);
    DELETE FROM spans WHERE after IS NULL;
    ALTER TABLE spans ADD COLUMN evidence TEXT;
    ALTER TABLE spans ADD COLUMN outcome TEXT;
    CREATE INDEX spans_open ON spans (number) WHERE after IS NULL;
    CREATE TABLE changes (
        worker TEXT PRIMARY KEY, state TEXT NOT NULL, moved REAL NOT NULL, record TEXT NOT NULL, way_back TEXT,
        pending TEXT);
    CREATE INDEX changes_by_state ON changes (state);
    INSERT INTO changes (worker, state, moved, record)
    SELECT id, state, moved, json_object(
        'state', state, 'by', CASE state WHEN 'undone' THEN 'user' ELSE 'host' END, 'summarized', json('false'),
        'first_span', CASE state WHEN 'undone' THEN 0 ELSE undone END)
    FROM (
        SELECT id, undone, moved, CASE WHEN held THEN 'held' WHEN undone AND undone = closed THEN 'undone'
            ELSE 'landed' END AS state
        FROM (
            SELECT id, json_extract(record, '$.undone') AS undone, json_type(record, '$.worktree') = 'object' AS held,
                coalesce(json_extract(record, '$.ended_at'), 0) AS moved,
                (SELECT count(after) FROM spans WHERE worker = id) AS closed
            FROM workers)
        WHERE held OR id IN (SELECT worker FROM spans));
    UPDATE workers SET record = json_remove(record, '$.undone');
    """,
]
FORMAT = len(MIGRATIONS)


class StoreFault(Refused):
    """The store cannot be read or written."""


class Database:
    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection, self.path = connection, path
        self._rung_at = connection.total_changes

    def run(self, sql: str, *values: object) -> list[Any]:
        try:
            rows = self._connection.execute(sql, values).fetchall()
        except sqlite3.DatabaseError as error:
            raise _fault(self.path, error) from error
        if self._connection.total_changes != self._rung_at and not self._connection.in_transaction:
            self._rung_at = self._connection.total_changes
            ring(self.path.parent.name)
        return rows

    def damaged(self, how: str) -> StoreFault:
        return _fault(self.path, sqlite3.DatabaseError(how))

    def insert(self, sql: str, *values: object) -> int:
        self.run(sql, *values)
        return int(self.run("SELECT last_insert_rowid()")[0][0])

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. Never await inside one: the connection is shared."""
        if self._connection.in_transaction:
            yield
            return
        self.run("BEGIN IMMEDIATE")
        try:
            yield
            self.run("COMMIT")
        except BaseException:
            with suppress(sqlite3.DatabaseError):
                self._connection.rollback()
            raise

    def close(self) -> None:
        self._connection.close()


def open_to_write(path: Path, migrations: Sequence[str] = MIGRATIONS) -> Database:
    if path.exists():
        with closing(open_to_read(path, migrations, as_it_is=True)) as trial:
            if trial.run("PRAGMA quick_check(1)") != [("ok",)]:
                raise trial.damaged("its pages are inconsistent")
    try:
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
        connection = sqlite3.connect(path, isolation_level=None)
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
        _migrate(connection, migrations)
    except (sqlite3.DatabaseError, OSError) as error:
        raise _fault(path, error) from error
    return Database(connection, path)


def open_to_read(path: Path, migrations: Sequence[str] = MIGRATIONS, as_it_is: bool = False) -> Database:
    """Changes nothing on disk. An older format is migrated in memory, unless that is not needed."""
    # Without a log to replay, `immutable` keeps SQLite from creating its side files.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1&mode=ro"
    try:
        connection = sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True, isolation_level=None)
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > len(migrations):
            connection.close()
            raise StoreFault(f"{path} is in format {version}, from a newer neta. Upgrade neta to open it.")
        if connection.execute("PRAGMA application_id").fetchone() != (APPLICATION_ID,):
            connection.close()
            raise sqlite3.DatabaseError("it is not a session's store")
        if version < len(migrations) and not as_it_is:
            with closing(connection) as old:
                connection = sqlite3.connect(":memory:", isolation_level=None)
                old.backup(connection)
            _migrate(connection, migrations)
    except sqlite3.DatabaseError as error:
        raise _fault(path, error) from error
    return Database(connection, path)


def _migrate(connection: sqlite3.Connection, migrations: Sequence[str]) -> None:
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    for number, script in enumerate(migrations[version:], version + 1):
        stamp = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {number};"
        connection.executescript(f"BEGIN; {script}; {stamp} COMMIT;")


def _fault(path: Path, error: Exception) -> StoreFault:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if isinstance(error, OSError) or code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY):
        return StoreFault(f"Cannot save to {path}: {error}. The disk may be full; free some space and try again.")
    return StoreFault(f"{path} is damaged or unreadable ({error}) and was left as it is. Restore it from a backup.")
