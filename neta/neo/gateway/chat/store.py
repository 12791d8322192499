"""The chat services' tables in the gateway's records."""

from typing import Literal

from msgspec import Struct

from neta.neo.config.routing import Envelope
from neta.neo.gateway.records import envelope_from, stored_envelope
from neta.store.database import Database

# buttons: the last part of a question. rewrite: that part again, with its outcome in place of the buttons.
PostKind = Literal["text", "buttons", "rewrite"]


class ChatPost(Struct):
    """One message that is still to be sent."""

    id: int
    kind: PostKind
    text: str
    question: str | None


class ChatQuestion(Struct):
    id: str  # random, so that an old button can never answer a new question
    place: Envelope
    team: str | None  # the neta session that asks; None if Neo does
    team_question: str | None
    shown: str  # the part with the buttons
    message_id: str | None
    verdict: str | None
    pressed_by: str | None
    open: bool


class RoomTeam(Struct):
    session: str
    place: Envelope
    repository: str
    cursor: str  # of `neta replies`
    followed: bool
    handed: int  # how many messages it was given


class ChatStore:
    def __init__(self, database: Database) -> None:
        self._run, self.transaction = database.run, database.transaction

    def was_heard(self, place: Envelope, message_id: str) -> bool:
        return bool(self._run("SELECT 1 FROM heard WHERE room = ? AND id = ?", _room(place), message_id))

    def note_heard(self, place: Envelope, message_id: str) -> None:
        self._run("INSERT OR IGNORE INTO heard VALUES (?, ?)", _room(place), message_id)

    def add_post(self, place: Envelope, kind: PostKind, text: str, question: str | None) -> None:
        values = (stored_envelope(place), place.channel, kind, text, question)
        self._run("INSERT INTO posts (place, channel, kind, text, question) VALUES (?, ?, ?, ?, ?)", *values)

    def next_post(self, place: Envelope) -> ChatPost | None:
        sql = "SELECT id, kind, text, question FROM posts WHERE place = ? ORDER BY id LIMIT 1"
        return next((ChatPost(*row) for row in self._run(sql, stored_envelope(place))), None)

    def drop_post(self, post: ChatPost) -> None:
        self._run("DELETE FROM posts WHERE id = ?", post.id)

    def drop_posts_of(self, question: str) -> None:
        self._run("DELETE FROM posts WHERE question = ?", question)

    def places_with_posts(self) -> list[Envelope]:
        return [envelope_from(place) for (place,) in self._run("SELECT DISTINCT place FROM posts")]

    def unsent(self, channel: str) -> int:
        return int(self._run("SELECT count(*) FROM posts WHERE channel = ?", channel)[0][0])

    def add_question(self, question: str, place: Envelope, team: str | None, its_id: str | None, shown: str) -> None:
        sql = "INSERT INTO questions (id, place, team, team_question, shown) VALUES (?, ?, ?, ?, ?)"
        self._run(sql, question, stored_envelope(place), team, its_id, shown)

    def question(self, question: str) -> ChatQuestion | None:
        return next(iter(self._questions("id = ?", question)), None)

    def open_questions(self) -> list[ChatQuestion]:
        return self._questions("open = 1")

    def was_asked(self, team: str, its_id: str) -> bool:
        return bool(self._questions("team = ? AND team_question = ?", team, its_id))

    def note_shown(self, question: str, message_id: str) -> None:
        self._run("UPDATE questions SET message_id = ? WHERE id = ?", message_id, question)

    def note_verdict(self, question: str, verdict: str, pressed_by: str) -> None:
        self._run("UPDATE questions SET verdict = ?, pressed_by = ? WHERE id = ?", verdict, pressed_by, question)

    def close_question(self, question: str) -> None:
        self._run("UPDATE questions SET open = 0 WHERE id = ?", question)

    def note_handed(self, session: str, place: Envelope, repository: str) -> None:
        self._run(
            "INSERT INTO teams VALUES (?, ?, ?, '', 1, 1) "
            "ON CONFLICT (session) DO UPDATE SET followed = 1, handed = handed + 1",
            *(session, stored_envelope(place), repository),
        )

    def note_followed(self, session: str, cursor: str, goes_on: bool) -> None:
        self._run("UPDATE teams SET cursor = ?, followed = ? WHERE session = ?", cursor, goes_on, session)

    def team(self, session: str) -> RoomTeam | None:
        return next(iter(self._teams("session = ?", session)), None)

    def latest_team(self, place: Envelope, repository: str) -> RoomTeam | None:
        return next(iter(self._teams("place = ? AND repository = ?", stored_envelope(place), repository)), None)

    def followed_teams(self) -> list[RoomTeam]:
        return self._teams("followed = 1")

    def _questions(self, condition: str, *values: object) -> list[ChatQuestion]:
        rows = self._run(f"SELECT * FROM questions WHERE {condition}", *values)
        return [ChatQuestion(row[0], envelope_from(row[1]), *row[2:]) for row in rows]

    def _teams(self, condition: str, *values: object) -> list[RoomTeam]:
        rows = self._run(f"SELECT * FROM teams WHERE {condition} ORDER BY rowid DESC", *values)
        return [RoomTeam(row[0], envelope_from(row[1]), *row[2:]) for row in rows]


def _room(place: Envelope) -> str:
    return stored_envelope(Envelope(place.channel, place.peer_kind, place.peer_id, place.account_id))
