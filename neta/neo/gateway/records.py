"""The gateway's SQLite file: its sessions, and every message with what became of it."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from neta.base.errors import Refused
from neta.neo.base.lease import Lease
from neta.neo.base.schema import Json, as_data
from neta.neo.config.routing import Envelope, Route
from neta.neo.history.sessions import control_folders
from neta.repo.layout import Layout
from neta.store.database import Database, open_to_read, open_to_write

# received: not yet in its session's transcript. noted: there, and never to be run.
State = Literal["received", "noted", "queued", "running", "done", "failed", "cancelled"]
Delivery = Literal["pending", "delivered", "failed"]

# Entry N turns format N into N + 1. A released entry is never edited.
MIGRATIONS = [
    """
    CREATE TABLE sessions (
        id TEXT PRIMARY KEY, key TEXT NOT NULL, agent TEXT NOT NULL, messages INTEGER NOT NULL, updated REAL NOT NULL);
    CREATE TABLE messages (
        session TEXT NOT NULL, number INTEGER NOT NULL, envelope TEXT NOT NULL, message_id TEXT, received REAL NOT NULL,
        state TEXT NOT NULL, starts INTEGER NOT NULL DEFAULT 0, error TEXT, usage TEXT, delivery TEXT,
        delivery_attempts INTEGER NOT NULL DEFAULT 0, delivery_error TEXT, reply TEXT, text TEXT NOT NULL);
    CREATE UNIQUE INDEX messages_in_order ON messages (session, number);
    CREATE UNIQUE INDEX messages_by_id ON messages (envelope, message_id) WHERE message_id IS NOT NULL;
    CREATE INDEX messages_open ON messages (session, number) WHERE state IN ('received', 'queued', 'running');
    CREATE INDEX messages_undelivered ON messages (session, number) WHERE delivery = 'pending';
    """,
    """
    ALTER TABLE messages ADD COLUMN sender TEXT;
    CREATE TABLE heard (room TEXT NOT NULL, id TEXT NOT NULL, PRIMARY KEY (room, id)) WITHOUT ROWID;
    CREATE TABLE posts (
        id INTEGER PRIMARY KEY AUTOINCREMENT, place TEXT NOT NULL, channel TEXT NOT NULL, kind TEXT NOT NULL,
        text TEXT NOT NULL, question TEXT);
    CREATE INDEX posts_in_order ON posts (place, id);
    CREATE TABLE questions (
        id TEXT PRIMARY KEY, place TEXT NOT NULL, team TEXT, team_question TEXT, shown TEXT NOT NULL, message_id TEXT,
        verdict TEXT, pressed_by TEXT, open INTEGER NOT NULL DEFAULT 1, UNIQUE (team, team_question));
    CREATE INDEX questions_open ON questions (id) WHERE open = 1;
    CREATE TABLE teams (
        session TEXT PRIMARY KEY, place TEXT NOT NULL, repository TEXT NOT NULL, cursor TEXT NOT NULL,
        followed INTEGER NOT NULL, handed INTEGER NOT NULL);
    """,
]
# The planner would rather walk a session's whole history than use the two small indexes.
_OPEN = "messages INDEXED BY messages_open WHERE state IN ('received', 'queued', 'running')"
_UNDELIVERED = "messages INDEXED BY messages_undelivered WHERE delivery = 'pending'"


class RoomMessage(Struct):
    """A row, column for column."""

    session: str
    number: int  # from 1, in its session
    envelope: Envelope
    message_id: str | None
    received: float
    state: State
    starts: int
    error: str | None
    usage: Json | None
    delivery: Delivery | None
    delivery_attempts: int
    delivery_error: str | None
    reply: str | None
    text: str
    sender: str | None  # the chat service's user; None if it came over HTTP

    @property
    def prompt(self) -> str:
        """The number makes it unique, so that after a crash the transcript shows whether it got there."""
        user = f", user {self.sender}" if self.sender else ""
        return f"[Message {self.number}, from {self.envelope}{user}]\n{self.text}"

    def as_json(self) -> Json:
        webhook = {"state": self.delivery, "attempts": self.delivery_attempts, "error": self.delivery_error}
        return {
            "number": self.number,
            "message_id": self.message_id,
            "envelope": as_data(self.envelope),
            "sender": self.sender,
            "message": self.text,
            "received": self.received,
            "state": self.state,
            "reply": self.reply,
            "error": self.error,
            "usage": self.usage,
            "webhook": webhook if self.delivery else None,
        }


def gateway_folder(layout: Layout) -> Path:
    return control_folders(layout)[0] / "gateway"


def daemon_lease(layout: Layout) -> Lease:
    return Lease(gateway_folder(layout) / "daemon.lease")


class GatewayStore:
    def __init__(self, database: Database) -> None:
        self._run, self.transaction, self.close = database.run, database.transaction, database.close
        self.database = database

    @classmethod
    def to_write(cls, folder: Path) -> "GatewayStore":
        """The caller holds the folder's lease."""
        file = folder / "gateway.db"
        if not file.exists():  # made aside, so that a crash cannot leave half a database
            for leftover in folder.glob("new.db*"):
                leftover.unlink()
            open_to_write(folder / "new.db", MIGRATIONS).close()
            (folder / "new.db").rename(file)
        return cls(open_to_write(file, MIGRATIONS))

    @classmethod
    def to_read(cls, folder: Path) -> "GatewayStore | None":
        file = folder / "gateway.db"
        return cls(open_to_read(file, MIGRATIONS)) if file.exists() else None

    def add(
        self,
        route: Route,
        envelope: Envelope,
        message_id: str | None,
        text: str,
        state: State,
        sender: str | None = None,
    ) -> int:
        """Inside a transaction. Returns the message's number."""
        now = time.time()
        ((number,),) = self._run(
            "INSERT INTO sessions VALUES (?, ?, ?, 1, ?) ON CONFLICT (id) "
            "DO UPDATE SET messages = messages + 1, updated = excluded.updated RETURNING messages",
            *(route.session_id, route.session_key, route.agent_id, now),
        )
        self._run(
            "INSERT INTO messages (session, number, envelope, message_id, received, state, text, sender) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            *(route.session_id, number, stored_envelope(envelope), message_id, now, state, text, sender),
        )
        return int(number)

    def save(self, message: RoomMessage) -> None:
        self._run(
            "UPDATE messages SET state = ?, starts = ?, error = ?, usage = ?, reply = ?, delivery = ?, "
            "delivery_attempts = ?, delivery_error = ? WHERE session = ? AND number = ?",
            *(message.state, message.starts, message.error, message.usage and json.dumps(message.usage), message.reply),
            *(message.delivery, message.delivery_attempts, message.delivery_error, message.session, message.number),
        )

    def mark_noted(self, session: str, first: int, last: int) -> None:
        self._run(
            "UPDATE messages SET state = 'noted' WHERE session = ? AND number BETWEEN ? AND ?", session, first, last
        )

    def earlier(self, envelope: Envelope, message_id: str) -> RoomMessage | None:
        """Services number their messages room by room, so an id is a repeat only from the same place."""
        found = self._messages("messages WHERE envelope = ? AND message_id = ?", stored_envelope(envelope), message_id)
        return found[0] if found else None

    def route_of(self, session: str) -> Route | None:
        rows = self._run("SELECT agent, key, id FROM sessions WHERE id = ?", session)
        return Route(*rows[0]) if rows else None

    def place_of(self, message: RoomMessage) -> Json:
        """Its route, as JSON."""
        if not (route := self.route_of(message.session)):
            raise Refused(f"The gateway's store lacks message {message.number}'s session. Restore it from a copy.")
        return as_data(route)

    def sessions(self) -> list[Json]:
        names = ("session_key", "session_id", "agent_id", "messages", "updated")
        rows = self._run("SELECT key, id, agent, messages, updated FROM sessions ORDER BY rowid")
        return [dict(zip(names, row, strict=True)) for row in rows]

    def page(self, session: str, after: int, limit: int) -> list[RoomMessage]:
        return self._messages(
            "messages WHERE session = ? AND number > ? ORDER BY number LIMIT ?", session, after, limit
        )

    def open_messages(self, session: str, limit: int = -1) -> list[RoomMessage]:
        return self._messages(f"{_OPEN} AND session = ? ORDER BY number LIMIT ?", session, limit)

    def open_sessions(self) -> list[str]:
        return [session for (session,) in self._run(f"SELECT DISTINCT session FROM {_OPEN}")]

    def unanswered(self) -> int:
        return int(self._run(f"SELECT count(*) FROM {_OPEN} AND state != 'received'")[0][0])

    def next_undelivered(self, session: str) -> RoomMessage | None:
        found = self._messages(f"{_UNDELIVERED} AND session = ? ORDER BY number LIMIT 1", session)
        return found[0] if found else None

    def undelivered_sessions(self) -> list[str]:
        return [session for (session,) in self._run(f"SELECT DISTINCT session FROM {_UNDELIVERED}")]

    def _messages(self, source: str, *values: object) -> list[RoomMessage]:
        return [_message(row) for row in self._run(f"SELECT * FROM {source}", *values)]


def stored_envelope(envelope: Envelope) -> str:
    return json.dumps([envelope.channel, envelope.peer_kind, envelope.peer_id, envelope.account_id, envelope.thread_id])


def envelope_from(stored: str) -> Envelope:
    return Envelope(*json.loads(stored))


def _message(row: Sequence[Any]) -> RoomMessage:
    values = list(row)
    values[2], values[8] = envelope_from(row[2]), row[8] and json.loads(row[8])
    return RoomMessage(*values)
