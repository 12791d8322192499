"""Keeps a far writer's two worktrees level. Whichever has changed is copied, and if both have, neither is lost."""

from collections.abc import Callable

import anyio
from anyio.to_thread import run_sync

from neta.base.errors import Refused
from neta.hub.changes.held import HeldChange
from neta.hub.running.far_folder import FarFolder
from neta.hub.session import Session
from neta.places import messages
from neta.repo import transfer, worktrees
from neta.repo.git import Git
from neta.repo.transfer import TreeState
from neta.team.worker import Levelled


class Mirror:
    def __init__(self, session: Session, change: HeldChange, far: FarFolder, remark: Callable[[str], None]) -> None:
        self._store, self._change, self._far, self._remark = session.store, change, far, remark
        self._id = change.worker.id
        self._one_at_a_time = anyio.Lock()
        self.left_there: list[str] = []  # uncommitted paths that are too large to come home

    @property
    def _last(self) -> Levelled | None:
        last = self._change.worker.levelled
        return last if last and last.place == self._far.place else None

    def _save(self, **fields: object) -> None:
        last = self._last
        with self._store.workers.editing(self._id) as worker:
            worker.levelled = Levelled.model_validate({**(last.model_dump() if last else {}), **fields})

    @property
    def pending(self) -> bool:
        return bool(self._last and self._last.pending)

    @property
    def news(self) -> str:
        return self._last.news if self._last else ""

    def expect_more(self) -> None:
        """A turn begins."""
        self._save(pending=True, news="")

    @property
    def _git(self) -> Git:
        return worktrees.open_both(self._change.worktree)[1]

    async def _here(self) -> TreeState:
        return await run_sync(transfer.read_state, self._git, self._change.worktree.branch)

    async def level(self) -> bool:
        """Before anything runs there. Returns whether that worktree has been set up."""
        async with self._one_at_a_time:
            seen = await self._far.link.call(messages.LOOK, None)
            if seen.state is None and self.pending:
                self._save(news="Your earlier worktree was lost. This one has your work as it was last fetched.")
                self._remark(f"its folder on {self._far.place} was gone, so it went on from what had come home")
            await self._bring(seen.state)
            here, last, worktree = await self._here(), self._last, self._change.worktree
            tip = await run_sync(worktrees.target_tip, self._git, worktree) if worktree.target else None
            branches = {tip: worktree.target} if tip else {}
            if seen.state and last and _key(here) == last.here and _key(seen.state) == last.there:
                await self._far.provide({here.head: None, **branches})
                await self._far.link.call(messages.CAME_HOME, seen.state)  # the last link may have ended before that
            else:
                there = await self._far.send(here, worktree.base or here.head, branches)
                self._save(place=self._far.place, here=_key(here), there=_key(there), arriving=None)
                self.left_there = there.left_out
            self._save(pending=False)
            return seen.set_up

    async def fetch(self, under_way: bool = False) -> None:
        """`under_way`: its agent is still at work."""
        async with self._one_at_a_time:
            there = (await self._far.link.call(messages.LOOK, None)).state
            if there is None and not under_way:
                self._remark(f"its folder on {self._far.place} was gone, so only what had come home is left")
            aside = await self._bring(there, under_way)
            if not under_way:
                self._save(pending=False)
            if aside:
                raise Refused(f"{aside} neta_send has it combine the two.")

    async def _bring(self, there: TreeState | None, under_way: bool = False) -> str:
        """Returns what was done if both sides had changed."""
        last, aside = self._last, ""
        self.left_there = there.left_out if there else []
        if not (there and last) or _key(there) == last.there:
            return ""
        known = await run_sync(transfer.present, self._git, [last.there[0], self._change.worktree.base or ""], "commit")
        made = await self._far.fetch(there, known)
        with anyio.CancelScope(shield=True):
            with self._store.changes.editing(self._id) as change:
                change.own = list(dict.fromkeys([*change.own, *made]))
            here = await self._here()
            cut_short = last.arriving is not None and here.head in (last.arriving, last.here[0])
            if _key(here) == last.here or cut_short or here.matches(there):
                self._save(arriving=there.head)
                await run_sync(transfer.take_on, self._git, here, there, self._change.worktree.branch)
                self._save(here=_key(await self._here()), there=_key(there), arriving=None)
            elif under_way:
                return ""
            else:
                aside = await self._put_aside(there)
            await self._far.link.call(messages.CAME_HOME, there)
        return aside

    async def _put_aside(self, there: TreeState) -> str:
        git, worktree, place = self._git, self._change.worktree, self._far.place

        def keep() -> tuple[str, str]:
            unsigned = git.configured("commit.gpgSign=false")
            tip = (
                unsigned.commit(there.files, there.head, f"Uncommitted work on {place}") if there.files else there.head
            )
            git.run("update-ref", f"refs/heads/{(branch := f'{worktree.branch}-{tip[:7]}')}", tip)
            return branch, tip

        branch, tip = await run_sync(keep)
        with self._store.changes.editing(self._id) as change:
            change.own = list(dict.fromkeys([*change.own, tip]))
        news = (
            f"Your worktree was changed by the user while you were at work, and is now as they left it. Your own work "
            f"is on the branch {branch}, at {tip}: cherry-pick what is still needed."
        )
        self._save(there=_key(there), arriving=None, news=news)
        account = f"Both {worktree.folder} and its copy on {place} had changed. The copy is on the branch {branch}."
        self._remark(account)
        await self._far.provide({tip: branch})
        return account


def _key(state: TreeState) -> tuple[str, str | None]:
    return state.head, state.files
