"""The writer slot between sessions: those in two subfolders, or a live and a closed one, share a working tree."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
import psutil

from neta.base.locks import locked
from neta.confine import orphans
from neta.repo.git import find_git
from neta.repo.rewrite import finish_cut_short, was_cut_short
from neta.repo.slot import TreeSlot

DYING_SECONDS = 20  # that a keeper may take to end the writer of a hub that was killed


class SharedSlot:
    """Within a session, the schedule has already chosen who asks."""

    def __init__(self, session_id: str, directory: Path) -> None:
        self._session, self._directory = session_id, directory
        self._held: dict[str, TreeSlot] = {}
        self.waiting: dict[str, str] = {}  # claimant: for whom

    async def take(self, claimant: str, tell: Callable[[str], None] = lambda _: None) -> None:
        git = find_git(self._directory)
        if git is None or claimant in self._held:
            return
        slot = TreeSlot(git)
        try:
            while not slot.try_take():
                self.waiting[claimant] = slot.holder() or "another session's writer"
                tell(f"waits for {self.waiting[claimant]}, which is writing in this working tree")
                await anyio.to_thread.run_sync(_until_free, slot.path, abandon_on_cancel=True)
        finally:
            self.waiting.pop(claimant, None)
        self._held[claimant] = slot
        if killed := slot.holder():
            await anyio.to_thread.run_sync(_until_gone, killed, abandon_on_cancel=True)
        slot.sign(f"{claimant} of session {self._session}")
        if was_cut_short(git):
            await anyio.to_thread.run_sync(finish_cut_short, git)

    def let_go(self, claimant: str) -> None:
        if slot := self._held.pop(claimant, None):
            slot.let_go()

    @asynccontextmanager
    async def held(self, claimant: str, tell: Callable[[str], None] = lambda _: None) -> AsyncIterator[None]:
        try:
            await self.take(claimant, tell)
            yield
        finally:
            self.let_go(claimant)


def _until_free(lock: Path) -> None:
    with locked(lock):
        return


def _until_gone(holder: str) -> None:
    """The lock went with its hub, a moment before its writer's processes."""
    worker_id, _, session = holder.partition(" of session ")
    dying = []
    for process in orphans.marked(f"{session}/") if session else []:
        with suppress(psutil.Error):
            dying += [process] if process.environ().get("NETA_WORKER_ID") == worker_id else []
    psutil.wait_procs(dying, DYING_SECONDS)
