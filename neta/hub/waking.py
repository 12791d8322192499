"""Tells a leader that has ended its turn when a worker needs it, or the person has written."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import anyio

from neta.confine.ancestry import LEADER
from neta.hub.session import Session
from neta.team.delivery import News
from neta.team.worker import Worker

GATHER_SECONDS = 0.3  # workers that end together make one turn
NAMED = 20
WRITTEN_TO = "neta: the user has sent you a message. Call neta_status to read it."


def needs_leader(worker: Worker) -> bool:
    return not worker.delivery.read and (worker.stalled or not (worker.active or worker.awaits_choice))


class Waker:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._watched: Counter[str] = Counter()
        self._latest = 0
        self._announced: list[tuple[int, str]] = []  # the person's messages
        self.leader_rests = False  # it is known to have ended its turn

    def stirred(self) -> None:
        self.leader_rests, self._announced = False, []

    @contextmanager
    def covering(self, worker_ids: Iterable[str]) -> Iterator[None]:
        """The leader is waiting for these itself."""
        covered = Counter(worker_ids)
        self._watched += covered
        try:
            yield
        finally:
            self._watched -= covered

    async def news(self, give_up: Callable[[], bool] = lambda: False, tried: int = 0) -> str:
        """Every turn's end asks again, and only the latest to ask is answered; the others get nothing.

        `tried` of the person's messages have failed to reach the leader, and are no reason to wake it.
        """
        session = self._session
        self._latest = mine = self._latest + 1
        self.leader_rests = True
        session.changed.fire()
        while self._latest == mine:
            messages = session.store.workers.numbered_messages(LEADER)[tried:]
            if messages and session.store.about().driven:
                break  # they are its next prompt
            if messages and not self._announced:
                self.leader_rests, self._announced = False, messages
                return WRITTEN_TO
            if not self.due():
                if give_up():
                    break
                await session.changed.wait()
                continue
            await anyio.sleep(GATHER_SECONDS)
            if self._latest == mine and (due := self.due()):
                return self._announce(due)
        return ""

    def due(self) -> list[Worker]:
        unreported = self._session.store.workers.unreported()
        return [
            w for w in unreported if needs_leader(w) and w.delivery.news is News.FRESH and w.id not in self._watched
        ]

    def _announce(self, due: list[Worker]) -> str:
        store, self.leader_rests = self._session.store, False
        with store.transaction():
            for worker in due:
                worker.mark(News.ANNOUNCED)
                store.workers.save(worker)
        # Only our own words: some vendors deliver this as if the user had typed it.
        states = ", ".join(f"{w.id} {'stalled' if w.active else w.state}" for w in due[:NAMED])
        more = f" and {len(due) - NAMED} more" if len(due) > NAMED else ""
        return f"neta: {states}{more}. Call neta_wait with first=true to read the outcome, then carry on."
