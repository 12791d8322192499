"""What the host can show of each attempt: its checks, its size, and how it does on the others' tests."""

from collections.abc import Sequence
from dataclasses import replace

import anyio
from anyio.to_thread import run_sync

from neta.base.errors import Refused
from neta.base.text import one_line
from neta.hub.changes.held import TRIALS, HeldChange
from neta.hub.running.checks import first_failed_check
from neta.hub.running.worktree_workspace import OwnFolder
from neta.hub.session import Session
from neta.repo import objects, worktrees
from neta.repo.git import Git, require_git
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
            failed = await _OthersTests(session, worker).failures(git, fit[worker.id], suites)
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
        try:
            with anyio.CancelScope(shield=True):
                await run_sync(self._check_out, git, change, files)
            self._claim_ports()
            await self._move_in()
            at_top = replace(self.spec(), directory=self._folder)
            if failed := await first_failed_check(session, worker.id, at_top, session.settings.copies.setup):
                raise Refused(f"A copy of {worker.id}'s change could not be set up (copies.setup): {failed}")
            await self._move_in()  # it may have a virtual environment of its own by now
            failed = await first_failed_check(session, worker.id, self.spec(), worker.verify)
        finally:
            self._claims.close()
            with anyio.CancelScope(shield=True):
                await run_sync(worktrees.delete, git, self._folder)
        session.journal.add(worker.id, Kind.HOST, f"on {other}'s tests, {failed or 'its checks pass'}")
        return not failed

    def _check_out(self, git: Git, change: Change, files: dict[str, str]) -> None:
        project = self._session.project
        tree = objects.write_tree(git, files, change.tip)
        commit = git.configured("commit.gpgSign=false").commit(tree, change.tip, "Try another attempt's tests")
        cwd = self._folder / project.directory.resolve().relative_to(git.root)
        worktrees.delete(git, self._folder)
        worktrees.check_out(git, self._folder, cwd, ("--detach", commit), project.settings.copies.ignored)
