"""What the host can show of each attempt: its checks, its size, and how it does on the others' tests."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

import anyio
from anyio.to_thread import run_sync

from neta.base.errors import Refused
from neta.base.text import one_line
from neta.hub.changes.held import TRIALS, HeldChange
from neta.hub.running.worktree_workspace import OwnFolder
from neta.hub.session import Session
from neta.places.site import Site
from neta.repo import objects, worktrees
from neta.repo.git import Git, require_git
from neta.repo.transfer import TreeState
from neta.repo.weakened import is_test_path
from neta.store.records import Kind
from neta.team.attempts import Candidate, why_out
from neta.team.change import Change, ChangeState
from neta.team.lifecycle import State
from neta.team.worker import Worker

ORIGINAL = "its base"


async def examine(session: Session, group: Sequence[Worker]) -> list[Candidate]:
    candidates = [await _candidate(session, worker) for worker in group]
    fit = {c.id: change for c in candidates if not why_out(c) and (change := session.store.changes.find(c.id))}
    git = require_git(session.project.directory)
    edits = {worker_id: await run_sync(_test_edits, git, change) for worker_id, change in fit.items()}
    for place, worker in enumerate(group):
        if worker.id in fit:
            suites = {other: _side(its, new=True) for other, its in edits.items() if other != worker.id}
            suites[ORIGINAL] = _side(edits[worker.id], new=False)
            trial = (_FarTests if worker.place else _OthersTests)(session, worker)
            async with trial.in_use():
                failed = await trial.failures(git, fit[worker.id], suites)
            others = [name for name in failed if name != ORIGINAL]
            candidates[place] = replace(candidates[place], fails_original=ORIGINAL in failed, failed_tests_of=others)
    return candidates


async def _candidate(session: Session, worker: Worker) -> Candidate:
    change = session.store.changes.find(worker.id)
    if worker.state is not State.DONE:
        how = "it ran out of budget" if worker.out_of_budget else f"it is {worker.state}"
        return Candidate(worker.id, "it failed its checks" if worker.verified is False else how)
    if change is None or change.state is not ChangeState.HELD:
        return Candidate(worker.id, f"its change is {change.state if change else 'missing'}")
    if worker.worktree is None:
        return Candidate(worker.id, empty=True)
    held = HeldChange(session, worker.id)
    try:
        await held.reopen()
        summary, change = await held.take_stock(), held.record.change
    except Refused as obstacle:
        return Candidate(worker.id, f"it cannot be read: {one_line(str(obstacle), 400)}")
    sizes = await run_sync(_lines_changed, held.record.git, change)
    return Candidate(
        worker.id,
        passed=change.checks.passed_on(change.tip, worker.verify),
        proven=bool(worker.verified),
        empty=change.empty,
        weakened=summary.weakened,
        altered=summary.altered,
        lines=sum(lines for path, lines in sizes.items() if not is_test_path(path)),
        test_lines=sum(lines for path, lines in sizes.items() if is_test_path(path)),
    )


def _lines_changed(git: Git, change: Change) -> dict[str, int]:
    """A binary file counts as a line."""
    rows = git.records("diff-tree", "-r", "-z", "--numstat", "--no-renames", str(change.base), str(change.tip))
    counted = (row.split("\t", 2) for row in rows)
    return {path: int(added) + int(removed) if added.isdigit() else 1 for added, removed, path in counted}


def _test_edits(git: Git, change: Change) -> objects.Edits:
    edits = objects.tree_changes(git, change.base, change.tip)
    return {path: edit for path, edit in edits.items() if is_test_path(path)}


def _side(edits: objects.Edits, new: bool) -> dict[str, str]:
    return {path: edit[new] for path, edit in edits.items() if objects.is_file(edit[new])}


class _OthersTests(OwnFolder):
    """A copy of one attempt, in which its checks run with another's test files laid over it."""

    def __init__(self, session: Session, worker: Worker) -> None:
        super().__init__(session, worker)
        self._folder = (session.folder / TRIALS / worker.id).resolve()

    async def failures(self, git: Git, change: Change, others: dict[str, dict[str, str]]) -> list[str]:
        own = await run_sync(objects.tree_entries, git, change.tip)
        differing = {other: files for other, files in others.items() if not files.items() <= own.items()}
        return [other for other, files in differing.items() if not await self._passes(git, change, other, files)]

    async def _passes(self, git: Git, change: Change, other: str, files: dict[str, str]) -> bool:
        session, worker = self._session, self._worker
        session.journal.add(worker.id, Kind.HOST, f"the host tries a copy of it on {other}'s tests")
        async with self._copy(git, await run_sync(_laid_over, git, change, files)):
            if failed := await self._first_failed(session.settings.copies.setup, "setup"):
                raise Refused(f"A copy of {worker.id}'s change could not be set up (copies.setup): {failed}")
            failed = await self._first_failed(worker.verify, "check")
        session.journal.add(worker.id, Kind.HOST, f"on {other}'s tests, {failed or 'its checks pass'}")
        return not failed

    @asynccontextmanager
    async def _copy(self, git: Git, commit: str) -> AsyncIterator[None]:
        try:
            with anyio.CancelScope(shield=True):
                await run_sync(self._check_out, git, commit)
            self._claim_ports()
            yield
        finally:
            self._claims.close()
            with anyio.CancelScope(shield=True):
                await run_sync(worktrees.delete, git, self._folder)

    async def site(self) -> Site:
        await self._move_in()  # each time, as its set-up may have given it a virtual environment of its own
        return await super().site()

    def _check_out(self, git: Git, commit: str) -> None:
        project = self._session.project
        cwd = self._folder / project.directory.resolve().relative_to(git.root)
        worktrees.delete(git, self._folder)
        worktrees.check_out(git, self._folder, cwd, ("--detach", commit), project.settings.copies.ignored)


class _FarTests(_OthersTests):
    """The same, on the place where the attempt was made."""

    @asynccontextmanager
    async def _copy(self, git: Git, commit: str) -> AsyncIterator[None]:
        from neta.hub.running.far_folder import FarFolder

        self._far = FarFolder(self._session, self._worker, "", self.tasks, "-trial")
        try:
            await self._far.reach()
            await self._far.send(TreeState(head=commit), commit, {})
            yield
        finally:
            with anyio.CancelScope(shield=True):
                await self._far.remove([])
                await self._far.leave()

    async def site(self) -> Site:
        return self._far.site(self._worker, self._remark)


def _laid_over(git: Git, change: Change, files: dict[str, str]) -> str:
    tree = objects.write_tree(git, files, change.tip)
    return git.configured("commit.gpgSign=false").commit(tree, change.tip, "Try another attempt's tests")
