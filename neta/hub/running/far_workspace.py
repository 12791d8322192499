"""Workers on a place. A writer keeps a worktree here too, which is brought level with the one there."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cached_property

import anyio
from anyio.to_thread import run_sync

from neta.acp.calls import ToolCall
from neta.base.errors import Refused
from neta.base.tasks import Signal, alongside
from neta.confine.checks import Check
from neta.confine.notes import leave_note
from neta.hub.running.bounds import wants_confinement
from neta.hub.running.checks import first_failed_check
from neta.hub.running.far_folder import FarFolder
from neta.hub.running.far_mirror import Mirror
from neta.hub.running.worktree_workspace import ReaderWorkspace, WorktreeWorkspace
from neta.hub.session import Session
from neta.places import messages
from neta.places.link import LinkLost
from neta.places.messages import Checking
from neta.places.site import Site, Use
from neta.repo import transfer
from neta.repo.git import GitFailed, require_git
from neta.repo.landing import Unfit, abort_own_rebase
from neta.repo.names import listing, real, shown
from neta.repo.signing import sign_commits
from neta.repo.snapshot import Snapshot
from neta.team.change import CheckRun, Checks
from neta.team.worker import Worker

_ONLY_READ = ("read", "search", "think", "fetch")


class FarReaderWorkspace(ReaderWorkspace):
    """It gets the checkout, or the held change that it reads, as that is when it starts or is revived."""

    _sent = False

    @cached_property
    def _far(self) -> FarFolder:
        return FarFolder(self._session, self._worker, self._token, self.tasks)

    async def prepare(self) -> None:
        self._far.begin()
        await super().prepare()

    async def _move_in(self) -> None:
        """Nothing runs here."""

    async def site(self) -> Site:
        self._sent &= self._far.linked
        await self._far.reach()
        if not self._sent:
            git = require_git(self._folder if self._copied else self._session.project.directory)
            state = await run_sync(transfer.read_state, git, None, lambda _: self._copied)  # those are copies.copy
            await self._far.send(state, state.head, {state.head: None if self._copied else await run_sync(git.branch)})
            self._sent = True
            if state.left_out:
                self._remark(f"not sent to {self._far.place}, as too large or not git's: {listing(state.left_out)}")
        return self._far.site(self._stored(), self._remark)

    def describe(self) -> str:
        copy = "You are on another machine, in a copy of the project as it was just now. Ignored files are not in it."
        return super().describe() if self._copied else copy

    async def let_go(self) -> None:
        await self._far.leave()

    async def step_out(self) -> None:
        await self._far.remove([])
        await self._far.leave()

    async def close(self) -> list[str]:
        await self.step_out()
        return await super().close()


class FarWorkspace(WorktreeWorkspace):
    def __init__(self, session: Session, worker: Worker, token: str = "") -> None:
        super().__init__(session, worker, token)
        self._wrote, self._may_have_written = Signal(), False

    @cached_property
    def _far(self) -> FarFolder:
        return FarFolder(self._session, self._worker, self._token, self.tasks)

    @cached_property
    def _mirror(self) -> Mirror:
        return Mirror(self._session, self.change, self._far, self._remark)

    @property
    def confined(self) -> bool:
        return self._far.opened.confined

    async def prepare(self) -> None:
        if self._token:  # its agent is to run, so the link opens while the worktree is made
            self._far.begin()
        if self._worker.worktree is None:
            self._mirror.start_anew()
        if await self._open_worktree():
            with self._session.store.changes.editing(self._worker.id) as change:
                change.needs_set_up = True
        self._moved_in = True
        await run_sync(abort_own_rebase, require_git(self._folder))
        if self._mirror.pending and not self._token:
            try:
                await self._far.reach()
            except Refused as refusal:
                cure = (
                    f"What has come home is on the branch {self.change.worktree.branch}, which you can merge with git."
                )
                raise Refused(f"Its latest work may still be on {self._far.place}. {refusal} {cure}") from refusal
            await self._fetch()

    async def _fetch(self) -> None:
        if aside := await self._mirror.fetch():
            raise Refused(f"{aside} neta_send has it combine the two.")

    async def _move_in(self) -> None:
        """Nothing runs here."""

    async def survey(self) -> None:
        self.surveyed.set()

    async def site(self) -> Site:
        await self._far.reach()
        set_up = await self._mirror.level()
        if wants_confinement(self._session) and not self.confined:
            self._remark(f"not confined: no sandbox works on {self._far.place}")
        if self._session.settings.copies.ignored:
            self._remark(f"the paths of copies.copy are not sent to {self._far.place}")
        if not set_up or self.change.record.change.needs_set_up:
            await self._set_up_there()
        return self._far.site(self._stored(), self._remark)

    async def _set_up_there(self) -> None:
        if self._session.settings.copies.setup:
            await self._set_up(fresh=False)
        await self._far.link.call(messages.SET_UP, None)
        with self._session.store.changes.editing(self._worker.id) as change:
            change.needs_set_up = False

    async def _first_failed(
        self, commands: Sequence[str], use: Use, runs: list[CheckRun] | None = None
    ) -> Check | None:
        """The two worktrees are level when this is called."""
        session, before = self._session, set(self._mirror.left_there)
        try:
            return await first_failed_check(
                session, self._worker.id, self._far.site(self._stored(), self._remark), commands, use, runs
            )
        finally:
            with anyio.CancelScope(shield=True):
                await self._fetch()
            self._note_generated(set(self._mirror.left_there) - before)

    @asynccontextmanager
    async def checking(self) -> AsyncIterator[Checks]:
        await self.change.reopen()
        await self._sign()
        await self.site()
        async with super().checking() as checks:
            if self._unsent():
                checks.commit = None
            if astray := self._mirror.astray_there:
                checks.commit, checks.doubt = None, f"{astray} on {self._far.place}"
            yield checks

    def _unsent(self) -> list[str]:
        return sorted(set(self._mirror.left_there) - set(self._stored().generated_paths))

    async def _doubts(self, before: Snapshot, earlier: Checks) -> tuple[list[str], str]:
        worker = self._stored()
        checking = Checking(worker.verify, earlier.uncommitted_code, worker.generated_paths)
        doubts = await self._far.link.call(messages.DOUBTS, checking)
        return doubts.uncommitted_code, doubts.doubt

    @asynccontextmanager
    async def during_turn(self) -> AsyncIterator[None]:
        if not self._mirror.is_level:  # a message has cut the checks short
            await self._mirror.level()
        self._mirror.expect_more()
        async with alongside(self._keep_up):
            yield
        await self._fetch()

    async def _sign(self) -> None:
        """Here, where the key is, and before the checks, so that they run on what lands."""
        if self._mirror.astray_there:  # to send the signed commits would overwrite what it is in the middle of
            return
        worktree = self.change.worktree
        own = (f"--exclude={worktree.branch}", f"--exclude={worktree.branch}-*")
        others = [*filter(None, [worktree.base]), *worktree.foreign, *own, "--branches", "--remotes", "--tags"]
        with anyio.CancelScope(shield=True):
            try:
                signed = await run_sync(sign_commits, require_git(self._folder), worktree.branch, others)
            except GitFailed as failure:
                raise Refused(f"Its commits have come home, but could not be signed: {failure}") from failure
            self._mirror.is_level &= not signed
            with self._session.store.changes.editing(self._worker.id) as change:
                change.own += [new for old, new in signed.items() if old in change.own]

    def called(self, call_id: str, call: ToolCall) -> None:
        if call.finished and call.kind not in _ONLY_READ:
            self._may_have_written = True
            self._wrote.fire()

    async def _keep_up(self) -> None:
        """So that a diff is current, and a pod that is lost takes little with it."""
        while True:
            if not self._may_have_written:
                await self._wrote.wait()
            self._may_have_written = False
            with suppress(Refused, OSError):  # the end of the turn tries again, and reports it
                await self._mirror.fetch(under_way=True)

    async def ready(self) -> None:
        if self._far.linked and (obstacle := await self._far.link.call(messages.UNFIT, self._stored().generated_paths)):
            raise Unfit(obstacle)
        await super().ready()
        await self._sign()
        await self.change.take_stock()
        git, files = require_git(self._folder), self.change.record.change.files
        if paths := await run_sync(transfer.filtered, git, map(real, files)):
            raise Refused(
                f"It changed {listing(map(shown, paths))}, which git passes through a filter here, such as Git LFS. "
                f"{self._far.place} has none, so they would be stored wrongly. Have a local writer do that part."
            )

    def describe(self) -> str:
        return "\n".join(filter(None, [super().describe(), self._mirror.news]))

    def _whereabouts(self) -> str:
        return (
            f"You work on another machine, in a git worktree of your own, {self._far.opened.folder}, on the branch "
            f"{self.change.worktree.branch}. Stay on it, and merge or pull nothing into it. It has no remote: your "
            "commits are fetched and landed for you. Only what you commit can land."
        )

    @property
    def port(self) -> int | None:
        return self._far.opened.port

    async def rest(self) -> None:
        if self._session.places[self._far.place].engine.scarce:
            await self.collect()
            await self._far.leave()

    async def collect(self) -> None:
        if not self._far.linked or not self._moved_in:
            return
        with suppress(LinkLost):  # its report says if something may be missing
            await self._mirror.fetch()  # a process may have outlived the last turn
            for heading, items in (await self._far.link.call(messages.NOTES, None)).items():
                for item in items:
                    leave_note(self._session.scratch(self._worker.id), heading, item)

    async def step_out(self) -> None:
        await self.collect()
        await self._remove_there()
        await self._far.leave()

    async def let_go(self) -> None:
        await self._far.leave()

    async def _remove_there(self) -> None:
        if remark := await self._far.remove(self._stored().generated_paths):
            self._remark(remark)

    async def _tidy(self) -> str:
        if unsent := self._unsent():
            self._remark(f"left uncommitted on {self._far.place}, and too large to fetch: {listing(unsent)}")
            self._mirror.expect_more()  # so that a landing asks the place first
        remark = "" if self._mirror.pending else await super()._tidy()
        if self.change.worker.worktree is None:
            await self._remove_there()
        return remark

    async def close(self) -> list[str]:
        try:
            return await super().close()
        finally:
            await self._far.leave()
