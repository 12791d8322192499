"""The workers of a session, with their results and unread messages."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from neta.base.errors import Refused
from neta.base.text import encodable, one_line
from neta.store.database import Database
from neta.team.budget import Usage
from neta.team.lifecycle import State
from neta.team.worker import NAME_LIMIT, Worker


class Workers:
    def __init__(self, database: Database) -> None:
        self._db = database

    def next_number(self) -> int:
        return int(self._db.run("SELECT coalesce(max(number), 0) + 1 FROM workers")[0][0])

    def save(self, worker: Worker) -> None:
        self._db.run(
            "INSERT OR REPLACE INTO workers VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(worker.number, worker.id, worker.name, worker.state, worker.room, worker.note, worker.delivery.read),
            *(worker.delivery.later_failure, worker.usage.tokens, worker.usage.usd, worker.usage.estimated),
            worker.model_dump_json(exclude={"state"}),
        )

    @contextmanager
    def editing(self, worker_id: str) -> Iterator[Worker]:
        with self._db.transaction():
            worker = self.get(worker_id)
            yield worker
            self.save(worker)

    def find(self, word: str) -> Worker | None:
        """By id, or else the latest of that name."""
        found = self._select("id = ?", word.strip().lower()) or self._select(
            "name = ? AND name != ''", one_line(word, NAME_LIMIT)
        )
        if len(active := [worker.id for worker in found if worker.active]) > 1:
            raise Refused(f"'{found[0].name}' could mean {', '.join(active[:10])}. Give the id.")
        group = found[-1].attempt.group if found and found[-1].attempt else []
        chosen = [worker for worker in found if worker.id in group and worker.attempt and worker.attempt.chosen]
        return (chosen or found)[-1] if found else None

    def get(self, word: str) -> Worker:
        if worker := self.find(word):
            return worker
        if word == "leader":
            raise Refused("The leader is no worker. `neta watch leader` shows it, and `neta replies` its answers.")
        latest = [row[0] for row in self._db.run("SELECT id FROM workers ORDER BY number DESC LIMIT 8")]
        cure = f"The latest are {', '.join(reversed(latest))}." if latest else "This session has none yet."
        raise Refused(f"Unknown worker '{one_line(word, 60)}'. {cure}")

    def in_states(self, states: Sequence[State]) -> list[Worker]:
        return self._select(f"state IN ({', '.join('?' * len(states))})", *states)

    def may_have_moved(self, worker: Worker) -> bool:
        """Whether its state, its stall or the leader's knowledge of it may differ by now. Cheaper than `get`."""
        row = self._db.run("SELECT state, reported FROM workers WHERE number = ?", worker.number)[0]
        return worker.state is State.RUNNING or row != (worker.state, worker.delivery.read)

    def rooms(self) -> list[str]:
        return [row[0] for row in self._db.run("SELECT DISTINCT room FROM workers WHERE room IS NOT NULL")]

    def in_room(self, room: str) -> list[Worker]:
        return self._select("room = ?", one_line(room, NAME_LIMIT))

    def answering(self, note_id: str) -> list[Worker]:
        return self._select("note = ?", note_id)

    def open_attempts(self) -> list[Worker]:
        return self._select("json_extract(record, '$.attempt.stage') = 'open'")

    def undecided_attempts(self) -> list[Worker]:
        return self._select("json_extract(record, '$.attempt.stage') != 'closed'")

    def unreported(self) -> list[Worker]:
        return self._select("reported = 0")

    def failed_later(self) -> list[Worker]:
        return self._select("later_failure = 1")

    def page(self, after: int = 0, limit: int = -1, state: State | None = None) -> list[Worker]:
        if state:
            return self._select("state = ? AND number > ?", state, after, limit=limit)
        return self._select("number > ?", after, limit=limit)

    def latest_writers(self, limit: int) -> list[Worker]:
        return self._select("id LIKE 'rw%'", limit=limit, order="DESC")[::-1]

    def counts(self) -> dict[State, int]:
        counted = dict(self._db.run("SELECT state, count(*) FROM workers GROUP BY state"))
        return {state: counted[state] for state in State if state in counted}

    def usage(self) -> Usage:
        tokens, usd, estimated = self._db.run("SELECT sum(tokens), sum(usd), max(estimated) FROM workers")[0]
        return Usage(tokens=tokens, usd=usd, estimated=bool(estimated))

    def _select(self, condition: str, *values: object, limit: int = -1, order: str = "") -> list[Worker]:
        sql = f"SELECT state, record FROM workers WHERE {condition} ORDER BY number {order} LIMIT ?"
        workers = []
        for state, record in self._db.run(sql, *values, limit):
            try:
                workers.append(Worker.model_validate_json(record))
                workers[-1].state = State(state)
            except ValueError as error:
                raise self._db.damaged("a worker's record is garbled") from error
        return workers

    def result(self, worker_id: str) -> str | None:
        rows = self._db.run("SELECT text FROM results WHERE worker = ?", worker_id)
        return rows[0][0] if rows else None

    def set_result(self, worker_id: str, text: str) -> None:
        self._db.run("INSERT OR REPLACE INTO results VALUES (?, ?)", worker_id, encodable(text))

    def post_message(self, worker_id: str, text: str) -> None:
        self._db.run("INSERT INTO inbox (worker, text) VALUES (?, ?)", worker_id, text)

    def messages(self, worker_id: str) -> list[str]:
        return [row[0] for row in self._db.run("SELECT text FROM inbox WHERE worker = ? ORDER BY number", worker_id)]

    def numbered_messages(self, worker_id: str) -> list[tuple[int, str]]:
        return self._db.run("SELECT number, text FROM inbox WHERE worker = ? ORDER BY number", worker_id)

    def drop_message(self, worker_id: str, number: int, text: str) -> None:
        """By its text too, since a number is given again once it is free."""
        self._db.run("DELETE FROM inbox WHERE worker = ? AND number = ? AND text = ?", worker_id, number, text)

    def clear_messages(self, worker_id: str) -> None:
        self._db.run("DELETE FROM inbox WHERE worker = ?", worker_id)
