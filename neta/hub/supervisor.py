"""The workers that are queued or running: starts them in turn, and records how they end."""

import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

import anyio
import psutil
from anyio.abc import TaskGroup

from neta.base.errors import Refused
from neta.base.text import encodable, one_line
from neta.hub.changes.choice import with_choices
from neta.hub.running.controls import Ending
from neta.hub.running.run import Run
from neta.hub.running.workspace import writer_at_work
from neta.hub.session import Session
from neta.store.database import StoreFault
from neta.store.records import Kind, Slot
from neta.store.transcripts import HAPPENINGS
from neta.team.delivery import News
from neta.team.lifecycle import Event, State, allows
from neta.team.schedule import Schedule
from neta.team.worker import Worker

MEMORY_SHARE = 0.6  # of the machine's, for workers, unless limits.runningWorkers is set
INBOX_LIMIT = 100
EARLIER_KEPT = 20


class Supervisor:
    def __init__(self, session: Session, tasks: TaskGroup) -> None:
        self._session, self._tasks = session, tasks
        self._workers = session.store.workers
        self._counted = session.settings.limits.running_workers
        places = {name: place.workers for name, place in session.settings.places.items()}
        self.schedule = Schedule(self._counted or int(psutil.virtual_memory().total * MEMORY_SHARE) >> 20, places)
        self.runs: dict[str, Run] = {}  # each worker's latest, until its processes are gone
        self._grants: dict[str, anyio.Event] = {}  # what to set when a waiting claim is met
        self._changing: dict[str, str] = {}  # writer: what is being done to its change
        self._saved_slot = Slot()
        self.choosing: set[anyio.CancelScope] = set()  # a scope for each choice among attempts that is under way
        self.closing = False

    def running(self, worker_id: str) -> Run | None:
        run = self.runs.get(worker_id)
        return run if run and not run.concluded else None

    def enlist(self, workers: Sequence[Worker]) -> None:
        """They are in the store already, as queued."""
        for worker in workers:
            run, earlier = Run(self._session, self, worker), self.runs.get(worker.id)
            self.runs[worker.id] = run
            if earlier is None:
                self._join(run)
            self._tasks.start_soon(self._live, run, earlier)
            self._session.announce(worker)
        self._advance()

    async def _live(self, run: Run, earlier: Run | None) -> None:
        if earlier:  # two processes must never hold one conversation
            await earlier.over.wait()
            self._join(run)
            self._advance()
        await run.live()
        self._leave(run.worker.id)
        if self.runs[run.worker.id] is run:
            del self.runs[run.worker.id]
        run.over.set()
        self._advance()
        self._session.changed.fire()

    def _join(self, run: Run) -> None:
        worker = run.worker
        awaited = self._awaited(worker)
        if broken := next((other for other in awaited if _breaks_chain(other)), None):
            run.stop(_unstarted(broken))
        else:
            after = [other.id for other in awaited]
            self.schedule.join(
                worker.id, slot=worker.takes_slot, seats=self._seats(worker), after=after, place=worker.place
            )
            self._grants[worker.id] = run.admitted

    def _seats(self, worker: Worker) -> int:
        return 1 if self._counted else 0 if worker.place else self._session.project.backends.memory_mb(worker.backend)

    async def claim(self, worker: Worker, slot: bool, seat: bool) -> None:
        """An isolated writer trades its seat for the writer slot, or for nothing while it is reviewed, or back."""
        worker = self._workers.get(worker.id)  # an escalation may have moved it
        await self._be_granted(worker.id, slot, self._seats(worker) if seat else 0, worker.place if seat else None)

    async def _be_granted(self, claimant: str, slot: bool, seats: int, place: str | None = None) -> None:
        self._session.slot.let_go(claimant)
        granted = self._grants[claimant] = anyio.Event()
        self.schedule.join(claimant, slot=slot, seats=seats, place=place)
        self._advance()
        await granted.wait()
        if slot:
            await self.enter_tree(claimant)

    async def enter_tree(self, claimant: str) -> None:
        """The holder of this session's slot may still have to wait for another session's."""
        session = self._session
        await session.slot.take(claimant, lambda news: session.journal.add(HAPPENINGS, Kind.HOST, f"{claimant} {news}"))

    @asynccontextmanager
    async def changing(self, worker_id: str, action: str, slot: bool) -> AsyncIterator[None]:
        """Around a landing, a discard, an undo or a redo that somebody asked for."""
        self.refuse_if_closing()
        self._refuse_if_changing(worker_id)
        claimant, before = f"{action}-{worker_id}", self._workers.get(worker_id).state
        self._changing[worker_id] = action
        try:
            await self.until_ended(worker_id)
            if slot:
                await self._be_granted(claimant, slot=True, seats=0)
            yield
        finally:
            del self._changing[worker_id]
            self._leave(claimant)
            if (worker := self._workers.get(worker_id)).state is not before:
                self._pass_on(worker)
            self._advance()
            self._session.changed.fire()

    def _refuse_if_changing(self, worker_id: str) -> None:
        if action := self._changing.get(worker_id):
            raise Refused(
                f"A {action} of {worker_id}'s change is under way already. `neta status` shows the writer slot."
            )

    async def until_ended(self, worker_id: str) -> None:
        while run := self.runs.get(worker_id):
            await run.over.wait()

    async def until_left_alone(self, worker_ids: Sequence[str]) -> None:
        while self._changing.keys() & worker_ids:
            await self._session.changed.wait()

    def stop(self, worker_id: str, ending: Ending) -> None:
        if run := self.running(worker_id):
            run.stop(ending)

    def _leave(self, claimant: str) -> None:
        self._session.slot.let_go(claimant)
        self.schedule.leave(claimant)
        self._grants.pop(claimant, None)

    @property
    def at_a_standstill(self) -> bool:
        """Whether nothing more will happen by itself."""
        waiting = (self.schedule.awaits_others(worker_id) and not run.stopping for worker_id, run in self.runs.items())
        return not self.choosing and all(waiting)

    def _awaited(self, worker: Worker) -> list[Worker]:
        others = map(self._workers.get, [] if worker.conversation else with_choices(self._session.store, worker.after))
        return [other for other in others if other.state is not State.DONE or other.undecided]

    def _advance(self) -> None:
        for claimant in [] if self.closing else self.schedule.admit():
            self._grants.pop(claimant).set()
        slot = Slot(holder=self.schedule.slot.holder, queue=self.schedule.slot.queue)
        if slot != self._saved_slot:
            try:
                self._session.store.set_fact(slot)
                self._saved_slot = slot
            except StoreFault as fault:  # only a copy for display; the next change saves it again
                logging.error("%s", fault)

    def began(self, worker: Worker) -> None:
        if worker.takes_slot:
            self.notify(writer_at_work(worker), lambda other: not other.writer)

    def notify(self, notice: str, wanted: Callable[[Worker], bool] = lambda _: True) -> None:
        for run in self.runs.values():
            if run.conversation.prompted and not run.concluded and wanted(run.worker):
                run.controls.notify(notice)

    def conclude(self, run: Run, ending: Ending, findings: list[str]) -> None:
        session, worker_id = self._session, run.worker.id
        session.journal.flush()
        with session.editing(worker_id) as worker:
            began = worker.state is not State.QUEUED
            worker.move(ending.event)
            worker.reason, worker.ended_at, worker.stalled = encodable(ending.reason), session.now(), False
            worker.findings, worker.out_of_budget = [*worker.findings, *findings], ending.out_of_budget
            self._save_result(worker, run.conversation.reports)
            if worker.reviews and (
                self.running(worker.reviews) or self._workers.get(worker.reviews).awaits_choice
            ):  # the leader hears of it in the writer's report
                worker.mark(News.READ)
            session.store.transcripts.append(worker_id, Kind.HOST, f"{worker.state}: {worker.reason}".rstrip(": "))
            # A message that came as the last turn ended is not left lying.
            again = ending.event in (Event.FINISH, Event.ASK) and run.controls.steered and not self.closing
            if again:
                _requeue(worker)
        session.journal.written.fire()
        if began and worker.writer and self.schedule.slot.holder == worker_id:
            self.notify(f"{worker_id} left the writer slot: {'; '.join(findings)}", lambda other: not other.writer)
        if again:
            self.enlist([worker])
        else:
            self._pass_on(worker)

    def _pass_on(self, worker: Worker) -> None:
        """Those that come after it may start now, or never will."""
        if worker.state is State.DONE and not worker.undecided:
            self.schedule.satisfy(worker.id)
            self._advance()
        elif _breaks_chain(worker) and not self.closing:
            self._break_chain(worker)

    def follow_choice(self, group: Sequence[str], chosen: str | None) -> None:
        """What comes after a group of attempts comes after the chosen one."""
        for dependent in dict.fromkeys(d for member in group for d in self.schedule.dependents(member)):
            run = self.runs[dependent]
            if chosen is None:
                run.stop(Ending(Event.FAIL, f"not started, because none of {', '.join(group)} has landed"))
                continue
            with self._workers.editing(dependent) as stored:
                run.worker.after = stored.after = [i for i in stored.after if i == chosen or i not in group]
        if chosen:
            for member in set(group) - {chosen}:
                self.schedule.satisfy(member)
            self._pass_on(self._workers.get(chosen))

    def _save_result(self, worker: Worker, reports: list[str]) -> None:
        earlier = self._workers.result(worker.id)
        worker.delivery, result = worker.delivery.ended(worker.state, earlier, reports)
        if result or earlier or worker.conversation:
            self._workers.set_result(worker.id, result)

    def _break_chain(self, cause: Worker) -> None:
        for dependent in [] if cause.undecided else self.schedule.dependents(cause.id):
            self.runs[dependent].stop(_unstarted(cause))

    def send(self, worker: Worker, message: str, stored_with: Callable[[], None] = lambda: None) -> None:
        """Steer a live worker, or revive one that has ended. `stored_with` runs in the message's transaction."""
        run = self.running(worker.id)
        self._refuse_message(worker, run)
        with self._workers.editing(worker.id) as stored:
            self._workers.post_message(worker.id, message)
            stored_with()
            if run is None:
                stored.after = stored.after if stored.conversation else with_choices(self._session.store, stored.after)
                _requeue(stored)
        if run is None:
            for other in self.runs.values():
                if worker.id in other.worker.after and not (other.admitted.is_set() or other.worker.conversation):
                    self.schedule.await_again(other.worker.id, worker.id)
            self.enlist([stored])
        else:
            run.controls.steer(worker.usage)

    def refuse_if_closing(self) -> None:
        if self.closing:
            raise Refused("The session is closing. Reopen it with `neta resume`.")

    def _refuse_message(self, worker: Worker, run: Run | None) -> None:
        self.refuse_if_closing()
        self._refuse_if_changing(worker.id)
        if worker.attached:
            raise Refused(f"A person has taken over {worker.id}'s conversation, for good. Delegate a new worker.")
        if run and run.stopping:
            raise Refused(f"{worker.id} is being stopped. Wait for its outcome first.")
        if len(self._workers.messages(worker.id)) >= INBOX_LIMIT:
            raise Refused(f"{worker.id} has {INBOX_LIMIT} unread messages, which is the limit. Let it start first.")
        if run is None and not allows(worker.state, Event.SEND):
            raise Refused(f"{worker.id} was {worker.state} and cannot be revived. Delegate a new worker.")
        for other in [] if run else self._awaited(worker):
            if _breaks_chain(other):
                raise Refused(f"{worker.id} cannot start: {_unstarted(other).reason}")

    async def kill(self, worker: Worker, reason: str) -> None:
        if run := self.running(worker.id):
            run.stop(Ending(Event.KILL, reason))
            while not run.concluded:
                if self._session.trouble:
                    raise Refused(f"{worker.id} is stopped, but that is not recorded yet. {self._session.trouble}")
                await self._session.changed.wait()
            await run.over.wait()
        elif allows(worker.state, Event.KILL):
            with self._session.editing(worker.id) as stored:
                stored.move(Event.KILL)
                stored.reason = reason
                stored.mark(News.FRESH)
            self._break_chain(stored)
        elif worker.delivery.later_failure:
            with self._session.editing(worker.id) as stored:
                stored.delivery = stored.delivery.failure_dismissed()

    async def stop_all(self) -> None:
        self.closing = True
        runs = list(self.runs.values())
        for choice in self.choosing:
            choice.cancel()
        for run in runs:
            run.stop(Ending(Event.INTERRUPT, "the session ended while it was at work; neta_send revives it"))
        for run in runs:
            await run.over.wait()
        while self.choosing or self._changing.keys() & self._session.store.changes.with_pending():
            await self._session.changed.wait()


def _requeue(worker: Worker) -> None:
    """An outcome that the leader has not read yet is carried into the next one."""
    read = worker.delivery.read
    if worker.reason and not read:
        worker.findings.append(f"{worker.state}: {worker.reason}")
    worker.move(Event.SEND)
    worker.findings = [] if read else [_earlier(line) for line in worker.findings[-EARLIER_KEPT:]]
    worker.reason, worker.delivery = "", worker.delivery.revived()


def _earlier(line: str) -> str:
    return line if line.startswith("earlier: ") else f"earlier: {one_line(line, 2000)}"


def _breaks_chain(worker: Worker) -> bool:
    return worker.state in (State.FAILED, State.KILLED, State.INTERRUPTED) and not worker.undecided


def _unstarted(cause: Worker) -> Ending:
    cure = (
        "Delegate its work again."
        if cause.state is State.KILLED
        else f"To restart the chain, revive {cause.id} with neta_send, then neta_send each later worker, in order."
    )
    return Ending(Event.FAIL, f"not started, because {cause.id} is {cause.state}. {cure}")
