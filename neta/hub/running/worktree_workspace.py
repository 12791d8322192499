"""Workers in worktrees of their own: an isolated writer, or a reader of a held change."""

from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from neta.base.errors import Refused
from neta.hub.changes.conduct import take_baseline
from neta.hub.changes.held import HeldChange, branch_of, clear_unrecorded, folder_of
from neta.hub.changes.record import git_log_file
from neta.hub.running.checkout_workspace import unfinished_before
from neta.hub.running.workspace import Workspace
from neta.hub.session import Session
from neta.repo import worktrees
from neta.repo.activity import marking
from neta.repo.environment import OwnEnvironment, own_environment, way_back
from neta.repo.git import require_git
from neta.repo.layout import find_layout
from neta.repo.loose_files import loose_paths, uncommitted_code
from neta.repo.names import listing, shown
from neta.repo.ports import own_ports
from neta.repo.snapshot import Snapshot, take
from neta.team.change import Change, ChangeState, Checks
from neta.team.worker import Worker


def held_before(session: Session, worker: Worker) -> dict[str, Change]:
    """The held changes that a worker comes after, directly or not, less those that another of them builds on."""
    store, seen, pending = session.store, set(), list(worker.after)
    while pending:
        if (other := pending.pop()) not in seen:
            seen.add(other)
            pending += store.workers.get(other).after
    held = {
        other: change for other, change in store.changes.in_state(ChangeState.HELD) if other in seen and change.waiting
    }
    return {other: change for other, change in held.items() if all(c.builds_on != other for c in held.values())}


class OwnFolder(Workspace):
    """What the two kinds share: an environment and ports that keep them apart from the checkout."""

    _own: OwnEnvironment | None = None
    _port: int | None = None

    def __init__(self, session: Session, worker: Worker, token: str = "") -> None:
        super().__init__(session, worker, token)
        self._folder = folder_of(session, worker.id).resolve()
        self._claims = ExitStack()

    def environment(self) -> dict[str, str]:
        if self._own is None:
            return super().environment()
        port = {"NETA_PORT": str(self._port)} if self._port else {}
        return self._own.variables | port | {"NETA_CHECKOUT": str(self._session.project.directory)}

    async def _move_in(self) -> None:
        project, spare = self._session.project, self._session.scratch(self._worker.id) / ".python"
        self.directory = self._folder / project.directory.resolve().relative_to(project.layout.root)
        base = Workspace.environment(self)
        self._own = await run_sync(own_environment, base, project.layout.root, self._folder, self.directory, spare)

    def _claim_ports(self, usual: int | None = None) -> None:
        held = self._session.store.changes.in_state(ChangeState.HELD)
        promised = [change.port for other, change in held if change.port and other != self._worker.id]
        self._port = self._claims.enter_context(own_ports(self._session.settings.copies.ports, usual, promised))


class ReaderWorkspace(OwnFolder):
    """The checkout, unless it reads a held change. Then it has that change's commit to itself."""

    _held: dict[str, Change]
    _copied = False

    @property
    def protected(self) -> list[Path]:
        return [*super().protected, self._folder] if self._own else super().protected

    async def prepare(self) -> None:
        session, worker = self._session, self._worker
        self._held = {} if worker.conversation else held_before(session, worker)
        # Its conversation belongs to its folder, so it keeps that once the change has landed.
        writer = worker.reviews or worker.reads or next(reversed(self._held), None)
        if not (writer and (change := session.store.changes.find(writer)) and change.tip):
            return
        with session.store.workers.editing(worker.id) as stored:
            stored.reads = writer
        self._held = {**self._held, writer: change}
        git = require_git(session.project.directory)
        cwd = self._folder / session.project.directory.resolve().relative_to(git.root)
        await run_sync(worktrees.delete, git, self._folder)
        await run_sync(
            worktrees.check_out, git, self._folder, cwd, ("--detach", change.tip), session.settings.copies.ignored
        )
        self._copied = True
        self._claim_ports()
        await self._move_in()

    def describe(self) -> str:
        if not self._copied:
            return super().describe()
        *others, (writer, change) = self._held.items()
        lines = [f"You are in a copy of the project with {writer}'s change: `git diff {change.base} HEAD` shows it."]
        lines += [
            f"{other}'s change is not in it: `git diff {its.base} {its.tip}` shows that." for other, its in others
        ]
        return "\n".join(lines)

    async def close(self) -> list[str]:
        self._claims.close()
        if self._folder.exists():
            await run_sync(worktrees.delete, require_git(self._session.project.directory), self._folder)
        return []


class WorktreeWorkspace(OwnFolder):
    def __init__(self, session: Session, worker: Worker, token: str = "") -> None:
        super().__init__(session, worker, token)
        self.change = HeldChange(session, worker.id)
        self.remark = ""  # on what became of its worktree
        self._moved_in = False
        self._checked_out_at = 0

    @property
    def protected(self) -> list[Path]:
        return find_layout(self.directory).protected

    def environment(self) -> dict[str, str]:
        return super().environment() | marking(git_log_file(self._session.folder, self._worker.id))

    async def prepare(self) -> None:
        fresh = await self._open_worktree()
        with self._session.store.changes.editing(self._worker.id) as change:
            self._claim_ports(change.port)
            change.port = self._port
        await self._move_in()
        self._moved_in = True
        copies = self._session.settings.copies
        if fresh and not (copies.setup or copies.ignored):  # then `survey` looks at it, while the agent starts
            self._checked_out_at = worktrees.checked_out_at(require_git(self._folder))
            with self._session.store.changes.editing(self._worker.id) as change:
                change.needs_set_up, change.checks.ended_at = False, self._session.now()
        elif fresh or self.change.record.change.needs_set_up:
            await self._set_up(fresh)

    async def _open_worktree(self) -> bool:
        """Returns whether nobody has worked in it yet."""
        store, worker_id = self._session.store, self._worker.id
        if self._worker.worktree and self.change.record.change.state is ChangeState.DISCARDED:
            raise Refused(
                f"its discarded work is still in {self._folder}, and would land with any more. "
                "Delegate a new writer, or bring that work back with redo."
            )
        if self._worker.worktree:
            await self.change.reopen()
            return not store.transcripts.prompts(worker_id)
        with anyio.CancelScope(shield=True):  # or a worktree could be left that no record names
            await self._create()
        return True

    async def survey(self) -> None:
        if not self.surveyed.is_set():
            git = require_git(self._folder)
            await take_baseline(self._session, self._worker.id, git)
            if self._checked_out_at:
                self._note_generated(await run_sync(worktrees.dirty_since_checkout, git, self._checked_out_at))
        self.surveyed.set()

    async def _create(self) -> None:
        session, worker_id = self._session, self._worker.id
        earlier = session.store.changes.find(worker_id)
        held = held_before(session, self._worker)
        if len(held) > 1:
            raise Refused(f"it cannot build on {' and '.join(held)} at once, as they are held apart. Land one first.")
        on, builds_on = next((((c.tip, c.target), other) for other, c in held.items() if c.tip), (None, None))
        git = require_git(session.project.directory)
        # A follow-up goes where the change went, whichever branch the user is on by now.
        if not on and earlier and earlier.target and (tip := git.commit_of(f"refs/heads/{earlier.target}")):
            on = (tip, earlier.target)
        branch, copied = branch_of(session, worker_id), session.settings.copies.ignored
        await run_sync(clear_unrecorded, session, worker_id)
        worktree = await run_sync(worktrees.create, session.project.directory, self._folder, branch, copied, on)
        with session.store.transaction():
            self.change.save(worktree)
            change = earlier or Change(
                state=ChangeState.HELD, base=worktree.base, target=worktree.target, branch=branch
            )
            session.store.changes.save(worker_id, change.model_copy(update={"builds_on": builds_on}))

    async def _set_up(self, fresh: bool) -> None:
        session, worker_id, commands = self._session, self._worker.id, self._session.settings.copies.setup
        before = await self._state() if not fresh else Snapshot()
        if failed := commands and await self._first_failed(commands, "setup"):
            raise Refused(f"its worktree could not be set up (copies.setup): {failed}")
        if commands:
            await self._move_in()  # it may have a virtual environment of its own by now
        now = await self._state()
        provided = await run_sync(loose_paths, require_git(self._folder)) if fresh and commands else None
        with session.store.changes.editing(worker_id) as change:
            change.needs_set_up, change.checks.ended_at = False, session.now()
            self._note_generated(now.files.keys() - before.files.keys())
            if provided is not None:
                self.change.save(self.change.worktree.ready(provided))

    async def _state(self) -> Snapshot:
        return await run_sync(take, worktrees.open_both(self.change.worktree)[1], Snapshot())

    def _note_generated(self, paths: set[str]) -> None:
        with self._session.store.workers.editing(self._worker.id) as worker:
            worker.generated_paths = sorted({*worker.generated_paths, *paths})

    @asynccontextmanager
    async def checking(self) -> AsyncIterator[Checks]:
        await self.change.reopen()
        await self._move_in()
        git, worker, earlier = require_git(self._folder), self.change.worker, self.change.record.change.checks
        before = await run_sync(take, git)
        beyond = [name for name, file in before.files.items() if name not in worker.generated_paths or file.committed]
        checks = Checks(commit=None if beyond else before.head)
        checks.uncommitted_code, checks.doubt = await self._doubts(before, earlier)
        if checks.uncommitted_code:
            checks.doubt = f"they could use {listing(map(shown, checks.uncommitted_code))}, which no commit has"
        try:
            yield checks
        finally:
            with anyio.CancelScope(shield=True):
                self._note_generated((await self._state()).files.keys() - before.files.keys())
                checks.ended_at = self._session.now()

    async def _doubts(self, before: Snapshot, earlier: Checks) -> tuple[list[str], str]:
        """The code that no commit has, and any other reason why the checks may not run the change's own."""
        git, worker, own, source = (
            require_git(self._folder),
            self.change.worker,
            self._own,
            self.change.worktree.checkout,
        )
        assert own
        code = await run_sync(
            uncommitted_code, git, before, earlier.ended_at, earlier.uncommitted_code, worker.generated_paths
        )
        return code, own.doubt or await run_sync(way_back, worker.verify, own.variables, source, self._folder, before)

    async def ready(self) -> None:
        await self.change.ready()

    @property
    def port(self) -> int | None:
        return self._port

    def _whereabouts(self) -> str:
        worktree = self.change.worktree
        return (
            f"You work in a git worktree of your own, {worktree.folder}, on the branch {worktree.branch}. Stay on it, "
            f"and merge or pull nothing into it. Change nothing in {worktree.checkout}: your commits are landed there "
            "for you. Only what you commit can land."
        )

    def describe(self) -> str:
        worker, change = self.change.worker, self.change.record.change
        lines = [self._whereabouts()]
        lines += [f"It already has {change.builds_on}'s change, which has not landed."] if change.builds_on else []
        lines += (
            [f"Leave these paths out of your commits: {listing(worker.generated_paths)}"]
            if worker.generated_paths
            else []
        )
        if self.port:
            lines.append(
                f"For servers, use the {self._session.settings.copies.ports} ports from $NETA_PORT ({self.port})."
            )
        return "\n".join([*lines, *unfinished_before(self._session, worker.id)])

    async def so_far(self) -> list[str]:
        return (await self.change.take_stock()).lines()

    async def step_out(self) -> None:
        self._claims.close()

    async def _tidy(self) -> str:
        return await self.change.tidy()

    async def close(self) -> list[str]:
        self._claims.close()
        if self.change.worker.worktree is None or not self._moved_in:
            return []
        with suppress(Refused):  # said below, in the words of the step that needs it
            await self.change.reopen()
        record = self.change.record
        if record.change.state is ChangeState.LANDED and record.change.tip == (await self._state()).head:
            summary = await run_sync(lambda: record.summary(record.in_checkout()))
        else:
            summary = await self.change.take_stock()
        with self._session.store.workers.editing(self._worker.id) as worker:
            worker.left = summary.left
        self.remark = await self._tidy()
        return [*summary.lines(), *filter(None, [self.remark])]
