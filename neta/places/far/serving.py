"""The far side's answers to its hub."""

import time
from collections.abc import Callable
from contextlib import AsyncExitStack, ExitStack
from functools import partial
from pathlib import Path

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from neta.backends.agent import AgentLaunch
from neta.backends.catalog import backend_named
from neta.backends.failures import Cause
from neta.places import messages
from neta.places.callers import Callers
from neta.places.far import hub_socket
from neta.places.far.agent import HostedAgent
from neta.places.far.folder import WorkerFolder, sweep
from neta.places.far.repository import keep_arrived, open_repository
from neta.places.far.workplace import Workplace
from neta.places.link import Answer, Given, Link, Method
from neta.places.messages import (
    AgentFacts,
    Arrived,
    Asking,
    Holdings,
    Opened,
    Opening,
    Placing,
    Running,
    Seen,
    Starting,
)
from neta.places.packs import Inbox, send_pack
from neta.places.site import Ran
from neta.repo import transfer
from neta.repo.git import Git
from neta.repo.ports import own_ports
from neta.settings.model import BackendSettings, CopySettings

LOCK_SECONDS = 0.1


class FarSide:
    _workplace: Workplace
    _repository: Git

    def __init__(self, link: Link, tasks: TaskGroup, held: AsyncExitStack) -> None:
        """What is put in `held` is let go once all of `tasks` have ended."""
        self._link, self._tasks, self._held = link, tasks, held
        self._inbox, self._agent = Inbox(link), HostedAgent(link, tasks)
        self._arriving = held.enter_context(ExitStack())
        self._pack: Path | None = None
        link.offer(messages.OPEN, self._open)

    async def _open(self, opening: Opening) -> Opened:
        folder = WorkerFolder(opening.folder)
        lock = await _wait_for(folder)
        self._held.callback(folder.unlock, lock)
        listener = self._held.enter_context(hub_socket.listening())
        port = self._held.enter_context(own_ports(CopySettings.model_validate(opening.copies).ports))
        self._repository = await run_sync(
            open_repository, opening.repository, opening.object_format, opening.git_settings, opening.ignore_rules
        )
        place = self._workplace = await run_sync(Workplace, opening, folder, listener.getsockname(), port)
        self._tasks.start_soon(hub_socket.pass_on, listener, Callers(self._link))
        self._tasks.start_soon(run_sync, sweep, opening.finished)
        self._offer_all(place, folder)
        return Opened(str(folder.tree), port, place.confined, place.sandbox.enforced)

    def _offer_all(self, place: Workplace, folder: WorkerFolder) -> None:
        link = self._link

        def in_a_thread(method: Method[Given, Answer], work: Callable[[Given], Answer]) -> None:
            link.offer(method, lambda given: run_sync(work, given))

        in_a_thread(messages.HOLDINGS, self._holdings)
        in_a_thread(messages.ARRIVED, self._arrived)
        in_a_thread(messages.PLACE, self._place)
        in_a_thread(messages.LOOK, lambda _: folder.look())
        in_a_thread(messages.CAME_HOME, lambda state: folder.update(came_home=state))
        in_a_thread(messages.SET_UP, lambda _: folder.note_set_up())
        in_a_thread(messages.UNFIT, place.unfit)
        in_a_thread(messages.DOUBTS, place.doubts)
        in_a_thread(messages.NOTES, lambda _: place.take_notes())
        in_a_thread(messages.REMOVE, folder.remove)
        link.offer(messages.ASK, self._send)
        link.offer(messages.RUN, self._run)
        link.offer(messages.REFUSALS, self._refusals)
        link.offer(messages.START, self._start)

    def _holdings(self, wanted: list[str]) -> Holdings:
        """A pack may follow."""
        git = self._repository
        self._arriving.close()
        self._pack = self._arriving.enter_context(self._inbox.expecting(self._workplace.folder.path))
        had = transfer.present(git, wanted)
        lacks = [name for name in wanted if name not in had]
        return Holdings(lacks, transfer.tips(git) if lacks else [], transfer.shallow_commits(git))

    def _arrived(self, arrived: Arrived) -> None:
        with self._arriving:
            if self._pack and self._pack.stat().st_size:
                transfer.unpack(self._repository, self._pack, loose=False)
        self._pack = None
        if arrived.commits:
            keep_arrived(self._repository, arrived.commits, arrived.shallow)

    def _place(self, placing: Placing) -> Seen:
        place, opening = self._workplace, self._workplace.opening
        branch = opening.branch or f"neta/{opening.folder}"
        return place.folder.place(
            self._repository, placing.state, placing.base, branch, opening.subfolder, bool(opening.branch)
        )

    async def _send(self, asking: Asking) -> list[str]:
        git, state = self._repository, asking.state
        if asking.commits:
            write = partial(transfer.pack_commits, git, [state.head], asking.known, [])
        else:
            write = partial(transfer.pack_files, git, state, next(iter(asking.known), None))
        await send_pack(self._link, self._workplace.folder.path, write)
        return await run_sync(self._workplace.made, state.head) if asking.commits else []

    async def _run(self, running: Running) -> Ran:
        site = await run_sync(self._workplace.site)
        try:
            return await site.run(running.command, running.use, running.seconds, running.limit)
        finally:
            if running.use == "check":  # what a check writes is not the agent's uncommitted code
                self._workplace.folder.update(checked_at=time.time())

    async def _refusals(self, ran: tuple[str, str]) -> list[str]:
        return await (await run_sync(self._workplace.site)).refusals(*ran)

    async def _start(self, starting: Starting) -> AgentFacts:
        place = self._workplace
        backend = backend_named(starting.backend, BackendSettings.model_validate(starting.settings), place.directory)
        if missing := await run_sync(backend.missing):
            return AgentFacts(failure=messages.Failure(Cause.STARTUP, f"{backend.name}: {missing}"))
        await run_sync(place.staff, backend, starting.title, starting.model)
        site = await run_sync(place.site)
        launch = AgentLaunch(backend, site.spec, site.worker_id, starting.seconds, starting.conversation)
        return await self._agent.start(site.trees, launch)


async def _wait_for(folder: WorkerFolder) -> int:
    """A thread that waits for a lock could not be cancelled, and would keep this process from ending."""
    while (lock := folder.lock()) is None:
        await anyio.sleep(LOCK_SECONDS)
    return lock
