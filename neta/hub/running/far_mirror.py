"""Keeps a far writer's two worktrees level. Whichever has changed is copied, and if both have, neither is lost."""

from collections.abc import Callable

import anyio
from anyio.to_thread import run_sync

from neta.base.errors import Refused
from neta.hub.changes.held import HeldChange
from neta.hub.running.far_folder import FarFolder
from neta.hub.session import Session
from neta.places import messages
from neta.places.messages import Seen
from neta.repo import objects, transfer, worktrees
from neta.repo.git import Git
from neta.repo.names import is_under, listing, shown
from neta.repo.transfer import TreeState
from neta.team.worker import Levelled


class Mirror:
    def __init__(self, session: Session, change: HeldChange, far: FarFolder, remark: Callable[[str], None]) -> None:
        self._store, self._change, self._far, self._remark = session.store, change, far, remark
        self._id = change.worker.id
        self._one_at_a_time = anyio.Lock()
        self.left_there: list[str] = []  # uncommitted paths that are too large to come home
        self.astray_there = ""  # why that worktree is not what has come home, if so
        self.is_level = False  # or else a turn would change one worktree while the other has changed too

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
        """A turn begins, or something stays there."""
        self._save(pending=True, news="")

    def start_anew(self) -> None:
        """The worktree here is new, so what is still there belongs to a change that has been settled."""
        if self._last:
            self._save(folder_id=None, pending=False, arriving=None, news="")

    @property
    def _git(self) -> Git:
        return worktrees.open_both(self._change.worktree)[1]

    async def _here(self) -> TreeState:
        worktree, generated = self._change.worktree, set(self._change.worker.generated_paths)

        def copied_in(path: str) -> bool:  # it may be secret, and a commit can stop git from ignoring it
            return is_under(path, worktree.provided) and shown(path) not in generated

        return await run_sync(transfer.read_state, self._git, worktree.branch, copied_in)

    def _in_the_way(self, here: TreeState) -> str:
        """Work in the worktree here that no state describes, so that a copy would overwrite it."""
        large = sorted(set(here.left_out) - set(self._change.worker.generated_paths))
        return here.astray or (f"{listing(large)} is uncommitted, and too large to send" if large else "")

    def _known(self, seen: Seen) -> Levelled | None:
        """When that very folder last agreed with the worktree here."""
        last = self._last
        return last if last and seen.state and last.folder_id == seen.folder_id else None

    def _note(self, there: TreeState | None) -> None:
        self.left_there, self.astray_there = (there.left_out, there.astray) if there else ([], "")

    async def level(self) -> bool:
        """Before anything runs there. Returns whether that worktree has been set up."""
        async with self._one_at_a_time:
            self.is_level = False
            seen = await self._far.link.call(messages.LOOK, None)
            if self.pending and not self._known(seen):
                self._save(news="Your earlier worktree was lost. This one has your work as it was last fetched.")
                self._remark(f"its folder on {self._far.place} was gone, so it went on from what had come home")
            await self._bring(seen)
            here, last, worktree = await self._here(), self._known(seen), self._change.worktree
            if obstacle := self._in_the_way(here):
                raise Refused(f"In {worktree.folder}, {obstacle}. Settle that with git, then try again.")
            tip = await run_sync(worktrees.target_tip, self._git, worktree) if worktree.target else None
            branches = {tip: worktree.target} if tip else {}
            if seen.state and last and _key(here) == last.here and _key(seen.state) == last.there:
                await self._far.provide({here.head: None, **branches})
            else:
                seen = await self._far.send(here, worktree.base or here.head, branches)
                assert seen.state
                place, there = self._far.place, _key(seen.state)
                self._save(place=place, folder_id=seen.folder_id, here=_key(here), there=there, arriving=None)
                self._note(seen.state)
            self._save(pending=bool(self.astray_there))
            self.is_level = True
            return seen.set_up

    async def fetch(self, under_way: bool = False) -> str:
        """`under_way`: its agent is still at work. Returns what was done if both sides had changed."""
        async with self._one_at_a_time:
            seen = await self._far.link.call(messages.LOOK, None)
            if self.pending and not self._known(seen) and not under_way:
                self._remark(f"its folder on {self._far.place} was gone, so only what had come home is left")
            aside = await self._bring(seen, under_way)
            if self._last and not under_way:
                self._save(pending=bool(self.astray_there))
            return aside

    async def _bring(self, seen: Seen, under_way: bool = False) -> str:
        there, last, aside = seen.state, self._known(seen), ""
        self._note(there if last else None)
        if not (there and seen.changed):
            return ""
        if last and _key(there) == last.there:  # the last link ended before it was told so
            await self._far.link.call(messages.CAME_HOME, there)
            return ""
        common = [last.there[0] if last else "", self._change.worktree.base or ""]
        made = await self._far.fetch(there, await run_sync(transfer.present, self._git, common, "commit"))
        with anyio.CancelScope(shield=True):
            with self._store.changes.editing(self._id) as change:
                change.own = list(dict.fromkeys([*change.own, *made]))
            if last is None:
                branch, _ = await self._keep_on_a_branch(there)
                self._remark(f"an earlier folder on {self._far.place} had work that never came home: see {branch}")
            elif not await self._take_on(there, last):
                if under_way:
                    return ""
                aside = await self._put_aside(there)
            await self._far.link.call(messages.CAME_HOME, there)
        return aside

    async def _take_on(self, there: TreeState, last: Levelled) -> bool:
        """False if the worktree here has changed too."""
        here, git = await self._here(), self._git
        unchanged = _key(here) == last.here or here.matches(there)
        cut_short = last.arriving is not None and here.head in (last.arriving, last.here[0])
        if self._in_the_way(here) or not (unchanged or cut_short):
            return False
        if here.files and not unchanged:  # the user may have written some of them since
            ref = await run_sync(objects.keep_commit, git, here.files)
            self._remark(f"a copy into its worktree was cut short; the files that this had since are kept at {ref}")
        self._save(arriving=there.head)
        await run_sync(transfer.take_on, git, here, there, self._change.worktree.branch)
        self._save(here=_key(await self._here()), there=_key(there), arriving=None)
        return True

    async def _keep_on_a_branch(self, there: TreeState) -> tuple[str, str]:
        git, worktree, place = self._git, self._change.worktree, self._far.place

        def keep() -> tuple[str, str]:
            unsigned = git.configured("commit.gpgSign=false")
            tip = (
                unsigned.commit(there.files, there.head, f"Uncommitted work on {place}") if there.files else there.head
            )
            git.run("update-ref", f"refs/heads/{(branch := f'{worktree.branch}-{tip[:7]}')}", tip)
            return branch, tip

        return await run_sync(keep)

    async def _put_aside(self, there: TreeState) -> str:
        worktree, place = self._change.worktree, self._far.place
        branch, tip = await self._keep_on_a_branch(there)
        with self._store.changes.editing(self._id) as change:
            change.own = list(dict.fromkeys([*change.own, tip]))
        news = (
            f"Your worktree was changed by the user while you were at work, and is now as they left it. Your own work "
            f"is on the branch {branch}, at {tip}: cherry-pick what is still needed."
        )
        self._save(there=_key(there), arriving=None, news=news)
        self.is_level = False
        account = f"Both {worktree.folder} and its copy on {place} had changed. The copy is on the branch {branch}."
        self._remark(account)
        await self._far.provide({tip: branch})
        return account


def _key(state: TreeState) -> tuple[str, str | None]:
    return state.head, state.files
