"""Makes a held change, or a branch of the user's, fit to be pushed."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio
from anyio.to_thread import run_sync

from neta.base.errors import Refused
from neta.hub.changes.held import HeldChange
from neta.hub.changes.record import git_log_file
from neta.hub.running.workspaces import worktree_for
from neta.hub.running.worktree_workspace import WorktreeWorkspace
from neta.hub.session import Session
from neta.repo import combining, landing
from neta.repo.activity import read_activity
from neta.repo.git import Git, require_git
from neta.repo.landing import Unfit
from neta.repo.names import listing
from neta.store.store import Store
from neta.team.change import Change, ChangeState
from neta.team.worker import Worker

Part = tuple[Worker, Change]


@dataclass(frozen=True)
class Ground:
    """What the remote has."""

    base: str
    base_tip: str
    head: str | None  # of the pull request's branch
    own: Sequence[str]  # the writers' commits that were pushed there

    def others(self, git: Git, tip: str) -> list[str]:
        """Somebody else's commits on the branch, which `tip` lacks."""
        lacking = combining.commits_in(git, self.head, tip, self.base_tip) if self.head else []
        return [commit for commit in lacking if commit not in self.own]


@asynccontextmanager
async def worktree_of(session: Session, worker: Worker) -> AsyncIterator[WorktreeWorkspace]:
    """Of a writer that is not at work."""
    workspace = worktree_for(session, worker)
    async with workspace.in_use():
        try:
            await workspace.prepare()
            await workspace.ready()
            await workspace.change.take_stock()
            yield workspace
        finally:
            with anyio.CancelScope(shield=True):
                await workspace.close()


async def ready_held(session: Session, worker: Worker, others: Sequence[Part], ground: Ground, expect: str) -> str:
    """Returns a commit that passed the checks, with the `others` in it. Raises Unfit if a writer can mend it."""
    async with worktree_of(session, worker) as workspace:
        held = workspace.change
        git, before = require_git(held.worktree.folder), held.record.change
        if not before.waiting:
            raise Refused(f"{worker.id} has no held commit to offer.")
        before.require_at(expect)
        with anyio.CancelScope(shield=True):
            await _refuse_strays(session, held, git, others, ground)
            await note_foreign(held, git, ground)
            try:
                await run_sync(_combine, git, [(worker, before), *others], ground)
            finally:
                await _note_ground(session, held, git, before, ground)
        change = held.record.change
        assert change.tip
        if not change.checks.passed_on(change.tip, worker.verify) and (failed := await workspace.run_checks()):
            raise Unfit(f"The host checked what was to be pushed, and {failed}")
        return change.tip


async def note_foreign(held: HeldChange, git: Git, ground: Ground) -> None:
    """Before they are merged, by the host or by the writer."""
    if theirs := await run_sync(ground.others, git, "HEAD"):
        known = held.worktree.foreign
        held.save(held.worktree.model_copy(update={"foreign": list(dict.fromkeys([*known, *theirs]))}))


async def _refuse_strays(session: Session, held: HeldChange, git: Git, others: Sequence[Part], ground: Ground) -> None:
    """A writer may have merged a branch that the user never meant to publish."""
    worktree, log = held.worktree, git_log_file(session.folder, held.worker.id)
    known = {*held.record.change.own, *ground.own, *(commit for _, change in others for commit in change.commits)}

    def find() -> list[str]:
        unpublished = combining.commits_in(git, "HEAD", ground.base_tip, ground.head)
        strays = landing.others_commits(worktree, read_activity(git, log), known)
        return [str(commit) for commit in strays if commit.id in unpublished]

    if strays := await run_sync(find):
        raise Unfit(f"{worktree.branch} also has commits that are not its own: {listing(strays)}. Drop them.")


def _combine(git: Git, parts: Sequence[Part], ground: Ground) -> None:
    _leave_unpublished_ground(git, parts, ground)
    for worker, change in parts[1:]:
        assert change.base and change.tip
        combining.copy(git, change.base, change.tip, f"the change of {worker.id}")
    if ground.head and ground.others(git, "HEAD"):
        combining.merge(git, ground.head, "what others pushed to the pull request")


def _leave_unpublished_ground(git: Git, parts: Sequence[Part], ground: Ground) -> None:
    """It may have begun on unpushed commits of the user's, or on a change that has itself been moved off them."""
    changes = {worker.id: change for worker, change in parts}
    change: Change | None = parts[0][1]
    while change:
        fork, below = change.base, changes.get(change.builds_on or "")
        onto = below.tip if below and below.tip else ground.base_tip
        if (
            fork
            and git.is_ancestor(fork, "HEAD")
            and combining.commits_in(git, fork, onto, ground.base_tip, ground.head)
        ):
            whose = f"the change of {change.builds_on}" if below else f"the remote's {ground.base}"
            combining.transplant(git, fork, onto, whose)
        change = below


async def _note_ground(session: Session, held: HeldChange, git: Git, before: Change, ground: Ground) -> None:
    """The remote's base may be ahead of the user's own, and its commits are no part of the change."""
    fork, base = git.text("merge-base", "HEAD", ground.base_tip, ok=(0, 1)), held.worktree.base
    if fork and base and (git.is_ancestor(base, fork) or not git.is_ancestor(base, "HEAD")):
        held.save(held.worktree.model_copy(update={"base": fork}))
    await held.take_stock()
    made = await run_sync(combining.commits_in, git, "HEAD", held.record.change.base, ground.base_tip, ground.head)
    with session.store.changes.editing(held.worker.id) as change:
        if change.tip != before.tip:
            change.own = list(dict.fromkeys([*change.own, *made]))


def held_below(store: Store, change: Change) -> list[Part]:
    """The held changes that it builds on, the lowest first."""
    if not (change.builds_on and (below := store.changes.find(change.builds_on))):
        return []
    if below.state is ChangeState.DISCARDED:
        raise Refused(f"It builds on {change.builds_on}'s change, which was discarded. Redo that, or discard both.")
    return [*held_below(store, below), (store.workers.get(change.builds_on), below)] if below.waiting else []


def landed_in(store: Store, commits: Sequence[str]) -> list[Part]:
    """The writers that made any of these, in the order of their latest commits."""
    order = {commit: number for number, commit in enumerate(commits)}
    changes = [pair for pair in store.changes.in_state(ChangeState.LANDED) if order.keys() & pair[1].commits]
    changes.sort(key=lambda pair: max(order.get(commit, 0) for commit in pair[1].commits))
    return [(store.workers.get(worker_id), change) for worker_id, change in changes]
