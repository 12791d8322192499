"""One stretch of a worker's life: from joining the queue to an outcome."""

import logging
from typing import Protocol

import anyio

from neta.base.errors import Refused
from neta.hub.changes.conduct import conduct_lines
from neta.hub.running.controls import Controls, Ending
from neta.hub.running.conversation import WorkerConversation
from neta.hub.running.homecoming import Homecoming, LandingHost
from neta.hub.running.workspace import Workspace
from neta.hub.running.workspaces import workspace_for
from neta.hub.session import Session
from neta.places.link import LinkLost
from neta.store.database import StoreFault
from neta.team.lifecycle import Event
from neta.team.worker import Worker

RETRY_SECONDS = 1


class Host(LandingHost, Protocol):
    """What a run needs of the supervisor."""

    async def enter_tree(self, claimant: str) -> None: ...
    def began(self, worker: Worker) -> None: ...
    def conclude(self, run: "Run", ending: Ending, findings: list[str]) -> None: ...


class Run:
    def __init__(self, session: Session, host: Host, worker: Worker) -> None:
        self._session, self._host, self.worker = session, host, worker
        self.controls = Controls(worker.usage)
        workspace = workspace_for(session, worker, self.controls.token)
        self.conversation = WorkerConversation(session, worker.id, self.controls, workspace)
        self.admitted = anyio.Event()
        self.concluded = False  # its outcome is recorded; a reader's processes may still be leaving
        self.over = anyio.Event()
        self._scope = anyio.CancelScope()
        self.stopping: Ending | None = None

    def stop(self, ending: Ending) -> None:
        self.stopping = self.stopping or ending
        self._scope.cancel()

    @property
    def _workspace(self) -> Workspace:
        return self.conversation.workspace

    async def live(self) -> None:
        async with self._workspace.in_use():
            try:
                ending, findings = await self._work_and_close()
            finally:
                await self._workspace.let_go()
        while not self._record(self.stopping or ending, findings):
            await anyio.sleep(RETRY_SECONDS)

    async def _work_and_close(self) -> tuple[Ending, list[str]]:
        ending = Ending(Event.FAIL)
        conduct: list[str] = []
        try:
            with self._scope:
                await self.admitted.wait()
                ending = await self._work()
        except Exception as error:
            ending = self._failure(error)
        try:
            await self._workspace.collect()
        except Exception as error:
            conduct.append(f"its latest work was not fetched: {self._failure(error).reason}")
        try:
            conduct += await conduct_lines(self._session, self.worker) if self.worker.writer else []
            findings = await self._workspace.close()
        except Exception as error:
            findings = [f"its changes are unknown: {self._failure(error).reason}"]
        return ending, findings + conduct

    async def _work(self) -> Ending:
        if self.worker.takes_slot:
            await self._host.enter_tree(self.worker.id)
        with self._session.editing(self.worker.id) as worker:
            worker.move(Event.ADMIT)
            worker.seconds_before = worker.seconds_worked(worker.started_at or 0)
            worker.started_at, worker.ended_at = self._session.now(), None
            writers = self._session.settings.writers
            for each in (worker, self.worker) if worker.writer else ():
                each.obey(writers.required_checks, writers.land == "hold")
        self._host.began(worker)
        await self._workspace.prepare()
        ending = await self._turns()
        if worker.isolated:
            return await Homecoming(self._session, self._host, worker, self.conversation, self.controls).run(
                ending, self._turns
            )
        return ending

    async def _turns(self) -> Ending:
        while not (ending := await self.conversation.hold(self._conclude_early)):
            await self._move()
        return ending

    async def _move(self) -> None:
        """To the place of the tier that it has been handed up to."""
        store, left = self._session.store, self._workspace
        await left.step_out()
        await self._host.claim(self.worker, slot=False, seat=True)
        if self.worker.isolated:
            with store.changes.editing(self.worker.id) as change:
                change.needs_set_up = True
        self.conversation.workspace = workspace_for(
            self._session, store.workers.get(self.worker.id), self.controls.token
        )
        self._workspace.tasks = left.tasks
        await self._workspace.prepare()

    def _conclude_early(self, ending: Ending) -> None:
        """Nothing depends on a reader's processes being gone, so its leader need not wait for that."""
        if not self.worker.writer and not self.stopping:
            self._record(ending, [])

    def _record(self, ending: Ending, findings: list[str]) -> bool:
        if not self.concluded:
            try:
                self._host.conclude(self, ending, findings)
            except StoreFault as fault:
                self._session.trouble = str(fault)
                self._session.changed.fire()
                return False
            self.concluded, self._session.trouble = True, ""
        return True

    def _failure(self, error: Exception) -> Ending:
        if isinstance(error, LinkLost):
            return Ending(Event.INTERRUPT, f"{error} neta_send revives it")
        if isinstance(error, Refused):
            return Ending(Event.FAIL, str(error))
        if isinstance(error, OSError):
            return Ending(Event.FAIL, f"{error}. Check the disk and the directory, then revive it with neta_send.")
        logging.error("%s failed", self.worker.id, exc_info=error)
        return Ending(Event.FAIL, f"a fault in neta ({error!r}); the details are in {self._session.folder}/hub.log")
