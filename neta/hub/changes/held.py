"""A change on a branch of its own: recording it, landing it, discarding it and bringing it back."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from neta.base.errors import Refused
from neta.base.text import count, one_line
from neta.hub.changes.choice import mark_chosen
from neta.hub.changes.record import Record, from_text, git_log_file, note_summary, to_text, works_of
from neta.hub.changes.rewriting import Intent, carry_out, note_done, tell_of
from neta.hub.session import Session
from neta.repo import landing, removal, worktrees
from neta.repo.activity import read_activity
from neta.repo.attribution import all_as_one
from neta.repo.authorship import OWN_BRANCHES
from neta.repo.git import require_git
from neta.repo.handoff import Handoff
from neta.repo.names import listing
from neta.repo.removal import Shelved
from neta.repo.rewrite import Overtaken, Rewrite
from neta.repo.snapshot import Snapshot
from neta.repo.worktrees import Worktree
from neta.store.listing import WORKTREES
from neta.team.change import Actor, Change, ChangeState, Move
from neta.team.worker import Worker

LANDING_TRIES = 3  # the user may commit between a rebase and its landing
KEPT, TRIALS = "kept", "trials"  # in a session's folder


class HeldChange:
    def __init__(self, session: Session, worker_id: str) -> None:
        self._session, self._store, self._id = session, session.store, worker_id
        self._keep_in = session.folder / KEPT / worker_id

    @property
    def worker(self) -> Worker:
        return self._store.workers.get(self._id)

    @property
    def record(self) -> Record:
        record = Record.read(self._store, self.worker)
        assert record
        return record

    @property
    def worktree(self) -> Worktree:
        return Worktree.model_validate(self.worker.worktree)

    def save(self, worktree: Worktree | None) -> None:
        with self._store.workers.editing(self._id) as worker:
            worker.worktree = worktree.model_dump(mode="json") if worktree else None

    async def reopen(self) -> None:
        if not self.worktree.folder.exists():
            with self._store.changes.editing(self._id) as change:
                change.needs_set_up = True
        copied, tip = self._session.settings.copies.ignored, self.record.change.tip
        self.save(await run_sync(worktrees.reopen, self.worktree, copied, tip))

    async def take_stock(self) -> Handoff:
        """Bring the record up to date with the worktree."""
        record = self.record
        worktree, state = record.worktree, record.change.state
        assert worktree

        before, now = await run_sync(worktrees.unlanded, worktree)
        new = await run_sync(record.on_branch, (before, now))
        added = any(work.commits or work.working for work in works_of(new))
        if record.change.waiting and record.change.base and not added and before.head == record.change.tip:
            await self._note_merged_by_hand(record.change)
            record, state = self.record, ChangeState.LANDED
        stretches = [*([] if state is ChangeState.UNDONE else await run_sync(record.in_checkout)), *new]
        summary = await run_sync(record.summary, stretches)
        current = await run_sync(worktrees.rebased_on, worktree, before.head)
        with self._store.changes.editing(self._id) as change:
            if added or state is ChangeState.HELD:
                if state is ChangeState.UNDONE:
                    change.first_span = len(self._store.changes.spans(self._id))
                if state is not ChangeState.HELD:
                    change.move(Move.HOLD, "host")
                change.base, change.tip = before.head, now.head
                change.target, change.branch = worktree.target, worktree.branch
                note_summary(change, stretches, summary)
            self.save(current)
        return summary

    async def _note_merged_by_hand(self, change: Change) -> None:
        git, heads = self.record.git, (Snapshot(head=change.base), Snapshot(head=change.tip, branch=change.target))
        work = await run_sync(all_as_one, git, *heads)
        done = Rewrite(branch=change.target, old_head=change.base, new_head=change.tip, reason="")
        account = f"landed by the user, with git: {listing(work.commits)}"
        note_done(
            self._session,
            self._id,
            Intent(move=Move.LAND, by="user", root=git.root, rewrite=done, work=work, account=account),
        )
        mark_chosen(self._store, self.worker, "user")

    async def ready(self) -> None:
        """Raises Unfit if its writer has something to mend first."""
        await self.reopen()
        await run_sync(landing.committed_tip, self.worktree, self.worker.generated_paths)

    async def refuse_others_commits(self) -> None:
        worktree, log = self.worktree, git_log_file(self._session.folder, self._id)

        def find() -> list[str]:
            git = worktrees.open_both(worktree)[1]
            return list(map(str, landing.others_commits(worktree, read_activity(git, log), own)))

        own = self.record.change.own
        if others := await run_sync(find):
            raise Refused(
                f"Its branch, {worktree.branch}, also has commits that are not its own: "
                f"{listing(others)}. Have the writer drop them, or merge the branch yourself."
            )

    @asynccontextmanager
    async def aimed_at(self, branch: str) -> AsyncIterator[None]:
        """Another target, for one landing."""
        await self.take_stock()
        usual = self.worktree.target
        if branch and (branch.startswith(OWN_BRANCHES) or not self.record.git.commit_of(f"refs/heads/{branch}")):
            raise Refused(f"'{one_line(branch)}' is no branch of yours. `git branch` lists them, and makes new ones.")
        self.save(self.worktree.model_copy(update={"target": branch or usual}))
        try:
            yield
        except BaseException:
            self.save(self.worktree.model_copy(update={"target": usual}))
            raise

    async def land(self, by: Actor, passes: Callable[[], Awaitable[bool]], squash: bool = False) -> bool:
        """With the writer slot held. False if `passes`, which runs the checks on a rebased change, says no."""
        await self.refuse_others_commits()
        for tries_left in range(LANDING_TRIES - 1, -1, -1):
            await run_sync(landing.destination, self.worktree)
            change = await self._rebase()
            if not change.checks.passed_on(change.tip, self.worker.verify) and not await passes():
                return False
            try:
                await self._move_target(change, by, squash)
            except Overtaken:
                if not tries_left:
                    raise
            else:
                break
        return True

    async def _rebase(self) -> Change:
        with anyio.CancelScope(shield=True):
            await self.take_stock()
            approved = self.record.change.approved
            self.save(await run_sync(landing.rebase, self.worktree, self.worker.generated_paths))
            await self.take_stock()
        with self._store.changes.editing(self._id) as change:
            change.own = list(dict.fromkeys([*change.own, *change.commits]))
            if approved and change.verdict and change.tip:  # the same change, on newer ground
                change.verdict.commit = change.tip
        return change

    async def _move_target(self, change: Change, by: Actor, squash: bool) -> None:
        worktree = self.worktree
        assert change.tip
        planned = await run_sync(landing.plan_landing, worktree, change.tip, squash)
        git, commits = planned.git, planned.work.commits
        what = f"{count(len(commits), 'commit')} on {planned.rewrite.branch or 'the detached HEAD'}"
        unapproved = ", without its reviewer's approval" if self.worker.review and not change.approved else ""
        account = f"landed by the {by}{unapproved}: {what}" + (f" ({listing(commits)})" if commits else "")
        intent = Intent(
            move=Move.LAND, by=by, root=git.root, rewrite=planned.rewrite, work=planned.work, account=account
        )
        await carry_out(self._session, self._id, git, intent)

    async def tidy(self) -> str:
        """Remove the worktree if it holds nothing more. Returns what there is to say of it."""
        worker, change = self.worker, self.record.change
        landed = change.tip if change.state is ChangeState.LANDED else None
        done = await run_sync(removal.remove, self.worktree, self._keep_in, worker.generated_paths, landed)
        if done.gone:
            self.save(None)
        return "" if change.waiting and not done.gone else done.remark

    async def discard(self, by: Actor) -> str:
        shelved = None
        if self.worker.worktree:
            try:
                await self.reopen()
            except Refused:
                if self.worktree.folder.exists() or self.record.git.commit_of(f"refs/heads/{self.worktree.branch}"):
                    raise
                self.save(None)  # somebody has deleted all of it
        if self.worker.worktree:
            await self.take_stock()
            self.record.change.require(Move.DISCARD, self._id)
            shelved = await run_sync(removal.shelve, self.worktree, self._keep_in)
        with anyio.CancelScope(shield=True):
            with self._store.changes.editing(self._id) as change:
                change.move(Move.DISCARD, by)
                self._store.changes.set_note(self._id, "way_back", to_text(shelved) if shelved else None)
                tell_of(self._session, self._id, by, f"discarded by the {by}")
            if shelved is None:
                return ""
            done = await run_sync(removal.clear, shelved)
            if done.gone:
                self.save(None)
        return done.remark

    async def bring_back(self, by: Actor) -> None:
        with anyio.CancelScope(shield=True):
            if note := self._store.changes.note(self._id, "way_back"):
                copied = self._session.settings.copies.ignored
                self.save(await run_sync(removal.bring_back, from_text(Shelved, note), copied))
            with self._store.changes.editing(self._id) as change:
                change.move(Move.REDO, by)
                change.needs_set_up = True
                self._store.changes.set_note(self._id, "way_back", None)
                tell_of(self._session, self._id, by, f"brought back by the {by}")


def branch_of(session: Session, worker_id: str) -> str:
    return f"neta/{session.id}-{worker_id}"


def clear_unrecorded(session: Session, worker_id: str) -> None:
    """For a writer that has no worktree on record."""
    git, folder = require_git(session.project.directory), folder_of(session, worker_id).resolve()
    removal.clear_unused(git, folder, branch_of(session, worker_id))


def folder_of(session: Session, worker_id: str) -> Path:
    return session.folder / WORKTREES / worker_id
