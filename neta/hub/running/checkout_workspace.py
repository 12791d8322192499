"""A writer in the checkout itself, beside the user, while it holds the slot."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext

import anyio

from neta.acp.calls import ToolCall
from neta.backends.catalog import BUILT_IN
from neta.base.errors import Refused
from neta.confine.ancestry import commands_alive
from neta.confine.keeper import END_STAMP
from neta.hub.changes.conduct import take_baseline
from neta.hub.changes.record import Record, end_stamp, git_log_file, to_text
from neta.hub.changes.spans import UNRECORDED, close_leftover_spans, close_span, open_span
from neta.hub.running.workspace import Workspace
from neta.hub.session import Session
from neta.repo.activity import marking
from neta.repo.evidence import Evidence
from neta.repo.git import find_git
from neta.repo.names import listing
from neta.repo.observer import ListeningObserver
from neta.repo.snapshot import Snapshot, take
from neta.team.change import ChangeState, Checks, still_failing
from neta.team.lifecycle import State

PATHS_TOLD = 200
EARLIER_WRITERS = 10


class CheckoutWorkspace(Workspace):
    _before: Snapshot | None = None
    _observer: ListeningObserver | None = None

    def environment(self) -> dict[str, str]:
        folder, worker_id = self._session.folder, self._worker.id
        stamp = {END_STAMP: str(end_stamp(folder, worker_id))}
        return super().environment() | marking(git_log_file(folder, worker_id)) | stamp

    async def survey(self) -> None:
        session, worker_id = self._session, self._worker.id
        if not self.surveyed.is_set() and (git := find_git(self.directory)):
            await close_leftover_spans(session, also=worker_id)
            self._before = await anyio.to_thread.run_sync(take, git)
            await take_baseline(session, worker_id, git, self._before.ignored)
            open_span(session, worker_id, self._before)
            self._observer = ListeningObserver(
                git, self.directory, self._before, self._commands_alive, self._save_evidence
            )
        self.surveyed.set()

    def _commands_alive(self, since: float) -> bool:
        """The worker may have moved to another backend since it began."""
        helpers = [name for backend in BUILT_IN.values() for name in backend.profile.helper_programs]
        return commands_alive(self._worker.id, since, helpers)

    def _save_evidence(self, evidence: Evidence) -> None:
        self._session.store.changes.set_evidence(self._worker.id, to_text(evidence))

    def during_turn(self) -> AbstractAsyncContextManager[None]:
        return self._observer.during_turn() if self._observer else nullcontext()

    def called(self, call_id: str, call: ToolCall) -> None:
        if self._observer:
            paths = [value for key, value in call.input.items() if isinstance(value, str) and "path" in key.lower()]
            words = [call.title, call.command or "", *paths] if call.kind not in ("read", "search") else []
            self._observer.called(call_id, call.finished, "\n".join(words))

    @asynccontextmanager
    async def checking(self) -> AsyncIterator[Checks]:
        if self._observer is None:
            yield Checks()
            return
        async with self._observer.checking() as state:
            yield Checks(commit=None if state.dirty else state.head)

    def describe(self) -> str:
        if self._before is None:
            return "This folder is not a git repository, so there is nothing to commit. Name every file you change."
        left = self._session.store.workers.get(self._worker.id).left
        own = [path for path in self._before.dirty if path in left]
        others = [path for path in self._before.dirty if path not in left]
        parts = [f"A git {self._before.operation} is in progress."] if self._before.operation else []
        if others:
            parts.append(
                "These paths had uncommitted changes before you began. They are someone else's: leave them out of "
                "your commits (commit by path; no `git add -A`, `git add .` or `commit -a`), and never stash, reset "
                f"or discard them: {listing(others, PATHS_TOLD)}"
            )
        if own:
            parts.append(f"You left these uncommitted earlier: {listing(own, PATHS_TOLD)}")
        return "\n".join([*parts, *unfinished_before(self._session, self._worker.id)])

    async def so_far(self) -> list[str]:
        record = Record.read(self._session.store, self._session.store.workers.get(self._worker.id))
        return await anyio.to_thread.run_sync(lambda: record.summary(record.whole()).lines()) if record else []

    async def close(self) -> list[str]:
        if self._observer is None:
            return ["changes are not tracked here: this is no git repository"] if self.surveyed.is_set() else []
        try:
            if find_git(self.directory) is None:
                raise Refused("the repository is gone.")
            await self._observer.catch_up(save=False)
            return await close_span(self._session, self._worker.id, self._observer.evidence)
        except (Refused, OSError) as error:
            return [f"{UNRECORDED}: {error} Once that is mended, diff and undo cover them."]


def unfinished_before(session: Session, worker_id: str) -> list[str]:
    """What the latest writers left in the tree without finishing, or without passing their checks."""
    changes = [
        pair for pair in session.store.changes.in_state(ChangeState.LANDED, EARLIER_WRITERS) if pair[0] != worker_id
    ]
    failing, lines = still_failing(changes), []
    for other, change in changes:
        state = session.store.workers.get(other).state
        if not change.empty and (other in failing or (state is not State.DONE and not change.checks.failed)):
            why = (
                f"failed the check `{change.checks.failed}`" if other in failing else f"did not finish (it is {state})"
            )
            commits = f"commits {listing([commit[:10] for commit in change.commits])}; " if change.commits else ""
            lines.append(f"{other} {why}, and its work is still here: {commits}files {listing(change.files)}.")
    return lines
