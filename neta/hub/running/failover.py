"""Moves a worker to another backend when its own is at a usage limit, or has lost its login."""

from neta.backends.failures import AgentFailure, Cause
from neta.hub import render
from neta.hub.running.controls import Ending
from neta.hub.session import Session
from neta.store.records import Kind
from neta.team.lifecycle import Event
from neta.team.staffing import Staffing, failover
from neta.team.worker import Worker

ASIDE_SECONDS = 900  # when a backend does not say how long it is out


class Failover:
    def __init__(self, session: Session, worker_id: str) -> None:
        self._session, self._id = session, worker_id
        self._tried: list[str] = []
        self._left: tuple[Worker, AgentFailure] | None = None  # where it was, until a successor has been prompted
        self._was_aside = False
        self.why = "its backend failed"

    def before_start(self) -> None:
        """A backend may have been set aside while this worker was queued. With nowhere else to go, it is tried."""
        session, worker = self._session, self._session.store.workers.get(self._id)
        self._was_aside = not worker.place and worker.backend in session.staffing().aside(session.now())
        if self._was_aside and not worker.conversation and (successor := self._successor(worker)):
            self._move(worker, successor, f"{worker.backend} is set aside")
            self._was_aside = False

    def prompted(self) -> None:
        self._left = None

    def succeeded(self, backend: str) -> None:
        """A backend that was tried though set aside, and worked, is back."""
        staffing = self._session.staffing()
        if self._was_aside and backend in staffing.set_aside:
            del staffing.set_aside[backend]
            self._session.store.set_fact(staffing)

    def failed(self, failure: AgentFailure) -> Ending | None:
        """None if the worker has moved."""
        session, worker = self._session, self._session.store.workers.get(self._id)
        out = failure.cause in (Cause.LIMIT, Cause.LOGIN)
        if not (out or self._left):
            return Ending(Event.FAIL, str(failure))
        if out and not worker.place:  # a place has logins of its own
            staffing = session.staffing()
            staffing.set_aside[worker.backend] = failure.resets_at or session.now() + ASIDE_SECONDS
            session.store.set_fact(staffing)
        self._tried.append(worker.backend)
        session.journal.add(self._id, Kind.HOST, str(failure))
        origin, first_failure = self._left = self._left or (worker, failure)
        if successor := self._successor(worker):
            self.why = f"{first_failure.cause} on {origin.backend}"
            self._move(worker, successor, f"{failure.cause} on {worker.backend}")
            return None

        # Nobody took over, so its own conversation is still the one to revive.
        with session.editing(self._id) as stored:
            for field in ("backend", "conversation", "model", "model_asked", "usage", "findings"):
                setattr(stored, field, getattr(origin, field))
        when = f"after {render.moment(first_failure.resets_at)}" if first_failure.resets_at else "later"
        reason = f"{first_failure} Try again {when if first_failure.cause is Cause.LIMIT else 'then'}."
        return Ending(Event.FAIL, reason if failure is first_failure else f"{reason} It could not move: {failure}")

    def begin_again(self, failure: AgentFailure) -> None:
        """A place may not keep an agent's files from one link to the next."""
        self.why = "its conversation was not kept"
        self._session.journal.add(self._id, Kind.HOST, str(failure))
        with self._session.editing(self._id) as stored:
            stored.findings.append(f"its conversation could not be reopened on {stored.place}, so a new one took over")
            stored.conversation, stored.usage = None, stored.usage.in_new_conversation()

    def _successor(self, worker: Worker) -> str | None:
        session = self._session
        if worker.backend_named:
            return None
        staffing = Staffing() if worker.place else session.staffing()
        return failover(staffing, session.project.backends.pool(worker.place), worker.tier, self._tried, session.now())

    def _move(self, worker: Worker, successor: str, why: str) -> None:
        session, backends = self._session, self._session.project.backends
        with session.editing(self._id) as stored:
            stored.findings.append(f"moved to {successor}: {why}")
            stored.backend, stored.conversation, stored.model = successor, None, None
            stored.model_asked = backends.model_for(backends.named(successor), stored.tier)
            stored.usage = stored.usage.in_new_conversation()
            if worker.writer:
                session.store.set_fact(session.staffing().model_copy(update={"last_writer": successor}))
        session.milestone(worker, f"moves to {successor}: {why}")
