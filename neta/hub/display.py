"""Keeps the person's terminal in step with the team: a tab for each worker, and a notification when one needs them."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import anyio
import psutil

from neta.backends.catalog import clean_environment
from neta.base.errors import Refused
from neta.base.tasks import Signal
from neta.base.text import count
from neta.hub.session import Session
from neta.panes.choice import check_installed, surrounding
from neta.panes.labels import ASKING, Label
from neta.panes.mux import MuxFault, ring
from neta.panes.tabs import WorkerTabs
from neta.team.lifecycle import ACTIVE, State
from neta.team.worker import Worker

GATHER_SECONDS = 0.3  # workers that end together make one notification
CLOSING_SECONDS = 3
NAMED = 5


class Display:
    """The multiplexer is called from one thread at a time, in order, and nothing else in the hub waits for it."""

    def __init__(self, session: Session, mode: str | None) -> None:
        self._session = session
        self._turn = anyio.Lock()
        self._stale: dict[str, tuple[Label, bool]] = {}  # each tab's newest label, and whether it may be opened
        self._stopped: list[str] = []  # who has ended, blocked or asked since the last notification
        self._moved = Signal()
        self._warned = False
        mode = mode or session.settings.mux.mode
        try:
            check_installed(mode)
            self._mux = surrounding(mode)
        except Refused as refusal:
            self._mux = None
            self._warn(f"Workers get no tabs: {refusal}")
        self._tabs = self._mux and WorkerTabs(self._mux, session.folder / "tabs", session.socket, clean_environment())
        for worker_id in self._tabs.workers() if self._tabs else ():
            self._stale[worker_id] = _label(session.store.workers.get(worker_id)), False
        session.observers.append(self._observe)
        session.questions.observers.append(self._observe_questions)

    @property
    def has_tabs(self) -> bool:
        return self._tabs is not None

    async def open_own_tab(self, title: str, argv: Sequence[str], env: Mapping[str, str], directory: Path) -> None:
        assert self._tabs
        await self._in_turn(partial(self._tabs.open_own, title, argv, env, directory))

    async def close(self) -> None:
        """The tabs would also leave by themselves, once the socket is gone."""
        self._session.observers.remove(self._observe)
        self._session.questions.observers.remove(self._observe_questions)
        self._stale.clear()
        self._stopped.clear()
        if self._tabs:
            with anyio.move_on_after(CLOSING_SECONDS):
                await self._attempt(self._tabs.close_all)

    def _observe(self, worker: Worker) -> None:
        if self._tabs and self._session.settings.mux.panes:
            owed = worker.id in self._stale and self._stale[worker.id][1]
            self._stale[worker.id] = _label(worker), owed or worker.state is State.QUEUED
        if self._session.settings.notifications and not worker.active:
            self._stopped.append(worker.id)
        self._moved.fire()

    def _observe_questions(self, asker: str) -> None:
        asking = bool(self._session.questions.of(asker))
        if self._tabs and self._session.settings.mux.panes and (worker := self._session.store.workers.find(asker)):
            label = _label(worker)._replace(state=ASKING) if asking else _label(worker)
            self._stale[asker] = label, asker in self._stale and self._stale[asker][1]
        if self._session.settings.notifications and asking:
            self._stopped.append(asker)
        self._moved.fire()

    async def keep_tabs(self) -> None:
        while True:
            while self._tabs and self._stale:
                label, may_open = self._stale.pop(next(iter(self._stale)))
                if (fault := await self._attempt(partial(self._tabs.show, label, may_open))) and may_open:
                    self._warn(f"{label.id} got no tab: {fault}. `neta watch ID` follows a worker from any terminal.")
            await self._moved.wait()

    async def keep_notifying(self) -> None:
        while True:
            while not self._stopped:
                await self._moved.wait()
            await anyio.sleep(GATHER_SECONDS)
            stopped, self._stopped = list(dict.fromkeys(self._stopped)), []
            with suppress(Refused):  # a store that cannot be read is reported by those who need it
                if stopped and (news := self._news(stopped)):
                    await self._attempt(partial(self._notify, f"neta: {news}"))

    def _news(self, stopped: list[str]) -> str:
        """Only our own words, and never a worker's."""
        workers = self._session.store.workers
        if asking := [asker for asker in stopped if self._session.questions.of(asker)]:
            return f"your permission is needed by {', '.join(asking[:NAMED])}; see `neta questions`"
        states = {w.id: w.state for w in map(workers.find, stopped) if w and not w.active}
        if blocked := [worker_id for worker_id, state in states.items() if state is State.BLOCKED]:
            return f"{count(len(blocked), 'worker') if len(blocked) > NAMED else ', '.join(blocked)} blocked"
        if not states or any(state in ACTIVE for state in workers.counts()):
            return ""
        ended = ", ".join(f"{worker_id} {state}" for worker_id, state in list(states.items())[-NAMED:])
        return f"{ended}; no worker is at work"

    def _notify(self, text: str) -> None:
        with suppress(psutil.Error):
            if (owner := psutil.Process().parent()) and (terminal := owner.terminal()):
                ring(terminal, text)
        if self._mux:
            self._mux.notify(text)

    async def _in_turn(self, action: Callable[[], None]) -> None:
        async with self._turn:
            await anyio.to_thread.run_sync(action, abandon_on_cancel=True)

    async def _attempt(self, action: Callable[[], None]) -> str | None:
        """Returns what went wrong. Nothing here is worth a worker, so no failure goes further."""
        try:
            await self._in_turn(action)
        except Exception as error:
            logging.error("the multiplexer: %s", error, exc_info=not isinstance(error, MuxFault | OSError))
            return str(error)
        return None

    def _warn(self, text: str) -> None:
        if not self._warned:
            with suppress(Refused), self._session.store.editing_about() as about:
                about.warnings.append(text)
            self._warned = True


def _label(worker: Worker) -> Label:
    return Label(worker.id, worker.name or worker.role, worker.state, worker.ended_at or 0)
