"""A worker's folder on a place, as its hub reaches it: the link, and what is sent over it and fetched."""

import hashlib
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from neta.base.errors import Refused
from neta.base.tasks import task_group
from neta.hub.changes.held import folder_of
from neta.hub.running.bounds import wants_confinement
from neta.hub.session import Session
from neta.places import messages
from neta.places.callers import Caller, Callers
from neta.places.connection import connect, owner
from neta.places.engines.engine import Label
from neta.places.far_site import FarSite
from neta.places.link import Link
from neta.places.messages import Arrived, Asking, Opened, Opening, Placing, Seen
from neta.places.packs import Inbox, send_pack
from neta.repo import transfer
from neta.repo.git import require_git
from neta.repo.transfer import TreeState
from neta.store.records import Kind
from neta.team.worker import Worker

WRITERS_SWEPT = 50  # the latest; the folders of the others go once they are long idle
# So that commits bear the user's name, and hooks that the repository itself holds are run.
_CARRIED = r"^((user|author|committer)\.(name|email)|core\.hookspath)$"


class FarFolder:
    """What stays on the place is of no account: the worktree here is the record."""

    _link: Link | None = None
    opened: Opened

    def __init__(self, session: Session, worker: Worker, token: str, tasks: TaskGroup, suffix: str = "") -> None:
        """A folder with a `suffix` holds a copy, and nobody's work."""
        assert worker.place
        self._session, self._worker, self._token, self._tasks, self._suffix = session, worker, token, tasks, suffix
        self.place = worker.place
        self._git = require_git(session.project.directory)
        self._holding: anyio.CancelScope | None = None
        self._ready, self._over = anyio.Event(), anyio.Event()
        self._failure: Exception | None = None
        self._files: str | None = None  # the latest uncommitted files that both sides have

    @property
    def linked(self) -> bool:
        return self._link is not None and not self._link.ended.is_set()

    @property
    def link(self) -> Link:
        assert self._link
        return self._link

    def begin(self) -> None:
        """Start to connect, unless that is done or under way."""
        if self._holding is None:
            self._holding, self._ready, self._over = anyio.CancelScope(shield=True), anyio.Event(), anyio.Event()
            self._link, self._failure, self._files = None, None, None
            self._tasks.start_soon(self._hold, self._holding)

    async def reach(self) -> None:
        if self._ready.is_set() and not self.linked:
            await self.leave()
        self.begin()
        await self._ready.wait()
        if self._failure:
            raise self._failure

    async def leave(self) -> None:
        if self._holding:
            self._holding.cancel()
            with anyio.CancelScope(shield=True):
                await self._over.wait()
            self._holding = None

    async def _hold(self, scope: anyio.CancelScope) -> None:
        session, worker = self._session, self._worker
        try:
            with scope:
                place = session.places[self.place]
                session.journal.add(worker.id, Kind.HOST, f"the host connects to {self.place}")
                self._tasks.start_soon(place.sweep_once)
                label = Label(await run_sync(owner), session.id, worker.id)
                async with connect(place.engine, label, place.opening) as link, task_group() as calls:
                    self._inbox = Inbox(link)
                    Callers(link, lambda caller: calls.start_soon(self._serve, caller))
                    try:
                        opening = await run_sync(self._opening, self._finished(), wants_confinement(session))
                        self.opened = await link.call(messages.OPEN, opening)
                    except Refused as refusal:
                        self._failure = refusal
                    else:
                        self._link = link
                        self._ready.set()
                        await link.ended.wait()
                    calls.cancel_scope.cancel()
        except Exception as error:
            self._failure = error
        finally:
            self._ready.set()
            self._over.set()

    async def _serve(self, caller: Caller) -> None:
        async with caller:
            if serve := self._session.places.serve:
                await serve(self._worker.id, caller)

    def _finished(self) -> list[str]:
        session = self._session
        theirs = (
            worker for worker in session.store.workers.latest_writers(WRITERS_SWEPT) if worker.place == self.place
        )
        return [f"{session.id}-{worker.id}" for worker in theirs if not (worker.active or worker.worktree)]

    def _opening(self, finished: list[str], confine: bool) -> Opening:
        session, worker, git, project = self._session, self._worker, self._git, self._session.project
        rows = (row.partition("\n") for row in git.records("config", "-z", "--get-regexp", _CARRIED, ok=(0, 1)))
        settings = {key: value for key, _, value in rows if key != "core.hookspath" or not value.startswith(("/", "~"))}
        key = hashlib.sha256(owner().encode() + os.fsencode(git.common_dir)).hexdigest()[:12]
        names = session.settings.places[self.place].env
        return Opening(
            repository=f"{key}-{re.sub(r'[^A-Za-z0-9_.-]', '', git.root.name)[:40]}",
            folder=f"{session.id}-{worker.id}{self._suffix}",
            worker=worker.id,
            token=self._token,
            branch=f"neta/{session.id}-{worker.id}" if worker.writer and not self._suffix else None,
            writer=worker.writer,
            checkout=str(git.root),
            subfolder=str(project.directory.resolve().relative_to(git.root)),
            git_settings=settings,
            ignore_rules=transfer.ignore_rules(git),
            object_format="sha256" if git.text("rev-parse", "--show-object-format") == "sha256" else "sha1",
            writers=session.settings.writers.model_dump(by_alias=True),
            copies=session.settings.copies.model_dump(by_alias=True, exclude={"ignored"}),
            confine=confine,
            env={name: os.environ[name] for name in names if name in os.environ},
            allowed_parts=sorted(project.allowed_parts()),
            finished=finished,
        )

    def site(self, worker: Worker, remark: Callable[[str], None]) -> FarSite:
        return FarSite(self.link, self.opened.folder, worker.title, worker.model_asked, self._translate, remark)

    async def _translate(self, prompt: str) -> str:
        """A commit that a prompt names is sent with it, and a path of the project becomes the one there."""
        if named := await run_sync(transfer.commits_named_in, self._git, prompt):
            await self.provide(dict.fromkeys(named))
        here = (folder_of(self._session, self._worker.id).resolve(), self._git.root)
        paths = "|".join(re.escape(str(path)) for path in here)
        return re.sub(rf"(?<![\w./-])(?:{paths})(?![\w-]|\.\w)", lambda _: self.opened.folder, prompt)

    async def provide(self, commits: Mapping[str, str | None]) -> None:
        """Each with the name of the branch that it is to have there, if any."""
        git, link = self._git, self.link
        arrived = Arrived(dict(commits), transfer.shallow_commits(git))
        if (await link.call(messages.HOLDINGS, list(commits))).lacks:
            async with self._session.places[self.place].sending:
                if (has := await link.call(messages.HOLDINGS, list(commits))).lacks:
                    write = partial(transfer.pack_commits, git, has.lacks, has.tips, has.shallow)
                    await send_pack(link, self._session.folder, write)
                return await link.call(messages.ARRIVED, arrived)
        return await link.call(messages.ARRIVED, arrived)

    async def send(self, state: TreeState, base: str, branches: Mapping[str, str | None]) -> Seen:
        """Make the worktree there like `state`. Returns it as it reads there."""
        await self.provide({state.head: None, base: None, **branches})
        if state.files and (await self.link.call(messages.HOLDINGS, [state.files])).lacks:
            await send_pack(self.link, self._session.folder, partial(transfer.pack_files, self._git, state, None))
            await self.link.call(messages.ARRIVED, Arrived())
        return await self.link.call(messages.PLACE, Placing(state, base))

    async def fetch(self, state: TreeState, known: list[str]) -> list[str]:
        """All of a state's objects. `known` are commits that both sides have. Returns those that its worker made."""
        made = [] if state.head in known else await self._ask(Asking(state, True, known))
        if state.files:
            await self._ask(Asking(state, False, [self._files] if self._files else []))
        await run_sync(transfer.require_whole, self._git, state, known)
        self._files = state.files
        return made

    async def _ask(self, asking: Asking) -> list[str]:
        with self._inbox.expecting(self._session.folder) as pack:
            made = await self.link.call(messages.ASK, asking)
            await run_sync(transfer.unpack, self._git, pack, True)
        return made

    async def remove(self, generated: list[str]) -> str:
        """Returns what there is to say of it. What is not removed now is swept later."""
        with suppress(Refused):
            remark = await self.link.call(messages.REMOVE, generated) if self.linked else ""
            return remark and f"on {self.place}: {remark}"
        return ""
