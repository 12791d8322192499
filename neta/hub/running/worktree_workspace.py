"""A writer in a worktree of its own, and the landing of its commits."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path

import anyio

from neta.backends.specs import WorkerSpec
from neta.base.errors import Refused
from neta.hub.running.checks import first_failed_check
from neta.hub.running.controls import Controls, Ending
from neta.hub.running.workspace import Workspace, handoff_lines, names
from neta.hub.session import Session
from neta.repo import worktrees
from neta.repo.layout import find_layout
from neta.repo.rewrite import Conflict
from neta.repo.snapshot import Snapshot, snapshot
from neta.repo.worktrees import Behind, Worktree
from neta.store.listing import WORKTREES
from neta.team.lifecycle import Event
from neta.team.worker import Worker

LANDING_TRIES = 3  # the user may commit between a rebase and its landing


class SentBack(Exception):
    """The worker has something to mend before its commits can land."""


class WorktreeWorkspace(Workspace):
    def __init__(self, session: Session, worker: Worker) -> None:
        super().__init__(session, worker)
        self._worktree = Worktree.model_validate(worker.worktree) if worker.worktree else None
        # Its worktree starts from a commit, so nothing that it left earlier is to be told apart from others' work.
        self._as_new = worker.model_copy(update={"left": []})
        self._untracked: list[str] = []  # what the set-up left
        self._landed: list[str] | None = None

    @property
    def protected(self) -> list[Path]:
        return find_layout(self.directory).protected

    async def prepare(self, spec: Callable[[], WorkerSpec]) -> None:
        session, worker_id, copies = self._session, self._worker.id, self._session.settings.copies
        fresh = self._worktree is None
        if self._worktree is None:
            folder, branch = session.folder / WORKTREES / worker_id, f"neta/{session.id}-{worker_id}"
            self._worktree = await anyio.to_thread.run_sync(
                worktrees.create, session.project.directory, folder, branch, copies.ignored
            )
            with session.store.workers.editing(worker_id) as worker:
                worker.worktree = self._worktree.model_dump(mode="json")
        self.directory = self._worktree.cwd
        untouched = fresh or not session.store.transcripts.prompts(worker_id)
        if untouched:
            at_top = replace(spec(), directory=self._worktree.folder)
            if failed := await first_failed_check(session, worker_id, at_top, copies.setup):
                raise Refused(f"its worktree could not be set up (copies.setup): {failed}")
        now = await anyio.to_thread.run_sync(self._snapshot, self.directory)
        self._untracked = now.dirty if untouched else self._worker.generated_paths
        with session.store.workers.editing(worker_id) as worker:
            worker.generated_paths = self._untracked

    def describe(self) -> str:
        assert self._worktree
        leave_out = f" Leave these paths out of your commits: {names(self._untracked)}" if self._untracked else ""
        return (
            f"You work in a git worktree of your own, {self._worktree.folder}, on the branch {self._worktree.branch}. "
            f"Change nothing in {self._worktree.checkout}: when you finish, the host lands your commits there. "
            f"Only what you commit can land.{leave_out}"
        )

    async def so_far(self) -> list[str]:
        assert self._worktree
        span = await anyio.to_thread.run_sync(worktrees.unlanded, self._worktree)
        return (
            await anyio.to_thread.run_sync(handoff_lines, self.directory, self._as_new, *span, self._generated_paths)
        )[0]

    @property
    def _generated_paths(self) -> set[str]:
        return {*self._untracked, *self._by_checks}

    async def _left(self) -> list[str]:
        now = await anyio.to_thread.run_sync(self._snapshot, self.directory)
        return [path for path in now.dirty if path not in self._generated_paths]

    async def land(self, controls: Controls, verify: Callable[[], Awaitable[Ending | None]]) -> Ending | None:
        """With the writer slot held. None if a message has come, or the checks failed after the rebase."""
        assert self._worktree
        if controls.steered:
            return None
        if left := await self._left():
            raise SentBack(
                f"Your worktree has uncommitted changes, which cannot land: {names(left)}. Commit or remove them."
            )
        for _ in range(LANDING_TRIES):
            if await anyio.to_thread.run_sync(self._rebase, self._worktree):
                ending = await verify()
                if ending is None or ending.event is not Event.FINISH:
                    return ending
            if controls.steered:
                return None
            try:
                before, after = await anyio.to_thread.run_sync(self._fast_forward, self._worktree)
            except Behind:
                continue
            except Refused as obstacle:
                return Ending(Event.ASK, f"{obstacle} Then neta_send this worker to land it.")
            with self._session.store.transaction():
                self._session.store.workers.open_span(self._worker.id, before.model_dump_json())
                self._session.store.workers.close_span(self._worker.id, after.model_dump_json())
            with anyio.CancelScope(shield=True):
                checkout = self._session.project.directory
                self._landed = (await anyio.to_thread.run_sync(handoff_lines, checkout, self._as_new, before, after))[0]
            return Ending(Event.FINISH)
        return Ending(Event.ASK, "the checkout kept gaining commits during its landing; neta_send tries again")

    def _rebase(self, worktree: Worktree) -> bool:
        """Whether its commits moved."""
        tip = self._snapshot(worktree.cwd).head
        try:
            worktrees.rebase(worktree)
        except Conflict as conflict:
            raise SentBack(f"Your commits cannot land, because of a conflict. {conflict}") from conflict
        except Refused as refusal:
            raise SentBack(f"Your commits cannot land. {refusal}") from refusal
        return self._snapshot(worktree.cwd).head != tip

    def _fast_forward(self, worktree: Worktree) -> tuple[Snapshot, Snapshot]:
        before = self._snapshot(worktree.checkout)
        worktrees.land(worktree)
        return before, self._snapshot(worktree.checkout)

    @staticmethod
    def _snapshot(directory: Path) -> Snapshot:
        if found := snapshot(directory):
            return found
        raise Refused(f"{directory} is no longer a git working tree. Its commits are still on their branch.")

    async def close(self) -> list[str]:
        if self._worktree is None:
            return []
        lines = self._landed if self._landed is not None else await self.so_far()
        left = await self._left()
        kept = await anyio.to_thread.run_sync(worktrees.remove, self._worktree, self._generated_paths)
        with self._session.store.workers.editing(self._worker.id) as worker:
            worker.left, worker.worktree = left, worker.worktree if kept else None
            worker.generated_paths = sorted(self._generated_paths)
        where = "landed in the checkout" if self._landed is not None else "not landed"
        return [where, *lines, *filter(None, [kept])]
