"""Follows an agent's tool calls in a shared checkout, to learn what changed between them."""

import os
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio

from neta.base.errors import Refused
from neta.base.tasks import Signal, alongside
from neta.repo.evidence import Evidence
from neta.repo.git import Git
from neta.repo.snapshot import Snapshot, take

SLACK = 1.0  # seconds by which an agent's word of a call may be early or late
NAMES_KEPT = 5_000
_BUSY_SHARE = 0.1  # of the time, at most, goes into snapshots


def paths_named(git: Git, directory: Path, arguments: str) -> set[str]:
    """The paths in the repository that a call's arguments may stand for."""
    words = [*re.findall(r"[^\s\"'`;|&<>()=,]+", arguments[:4000]), *arguments[:4000].splitlines()]
    files = (os.path.normpath(os.path.join(directory, word)) for word in words)
    top = os.path.join(git.root, "")
    return {file.removeprefix(top) for file in files if file.startswith(top)}


class Observer:
    def __init__(
        self, git: Git, directory: Path, before: Snapshot, save: Callable[[Evidence], None] = lambda _: None
    ) -> None:
        """`directory` is where the agent works."""
        self._git, self._directory, self._save = git, directory.resolve(), save
        self.evidence = Evidence(last=before)
        self._open: set[str] = set()  # calls
        self._names: set[str] = set()
        self._quiet_times: list[tuple[float, float]] = []  # that the evidence does not have yet
        self._quiet_since: float | None = None  # while nothing of the agent's can write

    async def catch_up(self, save: bool = True) -> Snapshot:
        """Only when no late word of a call can come."""
        if self._quiet_since is not None:
            self._quiet_times.append((self._quiet_since, time.time()))
        return await self._advance(self.evidence.advance, save)

    @asynccontextmanager
    async def checking(self) -> AsyncIterator[Snapshot]:
        """Around the host's checks: what changes meanwhile is not the writer's."""
        state = await self.catch_up()
        try:
            yield state
        finally:
            with anyio.CancelScope(shield=True):
                await self._advance(self.evidence.advance_over_checks)

    def _note_names(self, arguments: str) -> None:
        if len(self._names) < NAMES_KEPT:
            self._names |= paths_named(self._git, self._directory, arguments)

    async def _advance(self, step: Callable[[Git, Snapshot], None], save: bool = True) -> Snapshot:
        evidence, earlier = self.evidence, self.evidence.last
        evidence.quiet, evidence.named, self._quiet_times = evidence.quiet + self._quiet_times, sorted(self._names), []
        await anyio.to_thread.run_sync(lambda: step(self._git, take(self._git, earlier)))
        if save and evidence.last != earlier:
            self._save(evidence)
        return evidence.last


class HoldingObserver(Observer):
    """For an agent in our own process, which can be held for a snapshot on each side of a call. It needs no slack."""

    def __init__(
        self, git: Git, directory: Path, before: Snapshot, commands_alive: Callable[[], Awaitable[bool]]
    ) -> None:
        super().__init__(git, directory, before)
        self._commands_alive, self._turn, self._quiet_since = commands_alive, anyio.Lock(), 0

    async def call_begins(self, call_id: str, arguments: str) -> None:
        async with self._turn:
            with suppress(Refused, OSError):  # the snapshot at the end covers this time too, and reports any fault
                await self.catch_up()
            self._note_names(arguments)
            self._open.add(call_id)
            self._quiet_since, self.evidence.quiet = None, []

    async def call_ends(self, call_id: str) -> None:
        async with self._turn:
            if call_id in self._open:
                self._open.remove(call_id)
                with suppress(Refused, OSError):
                    writing = self._open or await self._commands_alive()
                    await self.catch_up()
                    self._quiet_since = None if writing else 0


class ListeningObserver(Observer):
    """For an agent that only tells of its calls, and does not wait."""

    def __init__(
        self,
        git: Git,
        directory: Path,
        before: Snapshot,
        commands_alive: Callable[[float], bool],
        save: Callable[[Evidence], None],
    ) -> None:
        """`commands_alive` tells whether a process of the agent's that started since the given time still runs."""
        super().__init__(git, directory, before, save)
        self._commands_alive, self._quiet_since = commands_alive, before.taken
        self._idle_since: float | None = None
        self._prompted = self._first_call = self._not_before = 0.0
        self._called_in_turn = self._due = False
        self._poked = Signal()

    def called(self, call_id: str, finished: bool, arguments: str) -> None:
        now = time.time()
        self._note_names(arguments)
        # A call that is first heard of as finished may have begun at any time.
        if not self._open and self._quiet_since is not None and not finished and self._quiet_since < now - SLACK:
            self._quiet_times.append((self._quiet_since, now - SLACK))
            self._due = True
        self._first_call = self._first_call or max(self._prompted, 0 if finished else now - SLACK)
        (self._open.discard if finished else self._open.add)(call_id)
        self._quiet_since, self._called_in_turn = None, True
        self._idle_since = None if self._open else now
        self._poked.fire()

    @asynccontextmanager
    async def during_turn(self) -> AsyncIterator[None]:
        self._prompted, self._called_in_turn = time.time(), False
        try:
            async with alongside(self._watch):
                yield
        finally:
            # An agent that reported no call may be one that never does, so its silence proves nothing.
            if self._open or not self._called_in_turn:
                self._open.clear()
                self._quiet_since, self._idle_since = None, time.time()

    async def _watch(self) -> None:
        """A snapshot on each side of a pause tells the person's edit from the writer's, even in one file."""
        while True:
            idle = self._idle_since
            if self._due:
                self._due = False
                await self._look()
            elif self._quiet_since is not None and self._called_in_turn:
                await self._look_during_pause(self._quiet_since)
            elif idle is None or time.time() < idle + SLACK:
                with anyio.move_on_after(None if idle is None else idle + SLACK - time.time()):
                    await self._poked.wait()
            else:
                alive = self._first_call and await anyio.to_thread.run_sync(self._commands_alive, self._first_call)
                if self._idle_since == idle:
                    self._idle_since, self._quiet_since, self._due = None, None if alive else time.time(), not alive

    async def _look_during_pause(self, since: float) -> None:
        """The next call may write the same file before a snapshot at its start could see the person's version."""
        began, now = time.time(), None
        with suppress(Refused, OSError):
            now = await anyio.to_thread.run_sync(take, self._git, self.evidence.last)
        took = time.time() - began
        await self._stay_quiet(since, SLACK)  # only then is it known that no call had begun
        if now and now != self.evidence.last and self._quiet_since == since:
            whole = self.evidence.last.taken >= since  # or the snapshot after the last call was left out
            with suppress(Refused, OSError):
                self.evidence.quiet.append((0 if whole else since, time.time()))
                await anyio.to_thread.run_sync(self.evidence.advance, self._git, now)
                self.evidence.quiet.clear()
                self._save(self.evidence)
        await self._stay_quiet(since, took / _BUSY_SHARE - SLACK)

    async def _stay_quiet(self, since: float, seconds: float) -> None:
        with anyio.move_on_after(seconds):
            while self._quiet_since == since:
                await self._poked.wait()

    async def _look(self) -> None:
        began = time.time()
        if began >= self._not_before:
            with suppress(Refused, OSError):  # the snapshot at the end covers this time too, and reports any fault
                await self._advance(self.evidence.advance)
            self._not_before = began + (time.time() - began) / _BUSY_SHARE - SLACK
