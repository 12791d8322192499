"""Where a worker works, and what it changed there."""

from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import anyio

from neta.backends.specs import WorkerSpec
from neta.base.errors import Refused
from neta.base.text import one_line
from neta.hub.session import Session
from neta.repo.handoff import Handoff, altered_checks, compare
from neta.repo.snapshot import Snapshot, snapshot
from neta.team.worker import Worker

NAMES_SHOWN = 12
PATHS_TOLD = 200
OWN_PATHS_KEPT = 2000


def names(items: Sequence[object], limit: int = NAMES_SHOWN) -> str:
    more = f", and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(one_line(str(item), 160) for item in items[:limit]) + more


class Workspace:
    """A reader's: the checkout, as others leave it."""

    def __init__(self, session: Session, worker: Worker) -> None:
        self._session, self._worker = session, worker
        self.directory: Path = session.project.directory
        self.surveyed = anyio.Event()
        self._by_checks: set[str] = set()  # uncommitted paths that the host's own commands made

    @property
    def protected(self) -> list[Path]:
        return self._session.project.layout.protected

    async def prepare(self, spec: Callable[[], WorkerSpec]) -> None:
        """Runs before the agent starts."""

    async def survey(self) -> None:
        """Runs while the agent starts, and before its prompt."""
        self.surveyed.set()

    @asynccontextmanager
    async def checking(self) -> AsyncIterator[None]:
        """Around the host's checks, so that a writer is not blamed for the files that they generate."""
        before = await anyio.to_thread.run_sync(snapshot, self.directory) if self._worker.writer else None
        try:
            yield
        finally:
            with anyio.CancelScope(shield=True):
                if before and (after := await anyio.to_thread.run_sync(snapshot, self.directory)):
                    self._by_checks |= after.files.keys() - before.files.keys()

    def describe(self) -> str:
        holder = self._session.store.slot().holder
        writer = holder and self._session.store.workers.find(holder)
        return writer_at_work(writer) if writer else ""

    async def so_far(self) -> list[str]:
        return []

    async def close(self) -> list[str]:
        """Runs once no process of the worker is left. Gives the lines for its report."""
        return []


def writer_at_work(writer: Worker) -> str:
    return f"{writer.id} holds the writer slot, so files may change as you read. Its task: {one_line(writer.task)}"


class Checkout(Workspace):
    """A writer's, while it holds the slot."""

    _before: Snapshot | None = None

    async def survey(self) -> None:
        if not self.surveyed.is_set():
            self._before = await anyio.to_thread.run_sync(snapshot, self.directory)
            if self._before:
                self._session.store.workers.open_span(self._worker.id, self._before.model_dump_json())
            self.surveyed.set()

    def describe(self) -> str:
        if self._before is None:
            return "This folder is not a git repository, so there is nothing to commit. Name every file you change."
        own = [path for path in self._before.dirty if path in self._worker.left]
        others = [path for path in self._before.dirty if path not in self._worker.left]
        parts = [f"A git {self._before.operation} is in progress."] if self._before.operation else []
        if others:
            parts.append(
                "These paths had uncommitted changes before you began. They are someone else's: leave them out of "
                "your commits (commit by path; no `git add -A`, `git add .` or `commit -a`), and never stash, reset "
                f"or discard them: {names(others, PATHS_TOLD)}"
            )
        if own:
            parts.append(f"You left these uncommitted earlier: {names(own, PATHS_TOLD)}")
        return "\n".join(parts)

    async def so_far(self) -> list[str]:
        now = self._before and await anyio.to_thread.run_sync(snapshot, self.directory)
        if not (self._before and now):
            return []
        return (await anyio.to_thread.run_sync(handoff_lines, self.directory, self._worker, self._before, now))[0]

    async def close(self) -> list[str]:
        if not self.surveyed.is_set():
            return []
        if self._before is None:
            return ["changes are not tracked here: this is no git repository"]
        return await close_span(self._session, self._worker, self._before, self._by_checks)


async def close_span(session: Session, worker: Worker, before: Snapshot, by_checks: Collection[str] = ()) -> list[str]:
    directory, workers = session.project.directory, session.store.workers
    try:
        after = await anyio.to_thread.run_sync(snapshot, directory)
        if after is None:
            raise Refused("the repository is gone.")
        lines, left = await anyio.to_thread.run_sync(handoff_lines, directory, worker, before, after, by_checks)
    except (Refused, OSError) as error:
        workers.drop_open_span(worker.id)
        return [f"its changes are unknown: {error}"]
    with workers.editing(worker.id) as stored:
        stored.left = left[:OWN_PATHS_KEPT]
        workers.close_span(worker.id, after.model_dump_json())
    return lines


def handoff_lines(
    directory: Path, worker: Worker, before: Snapshot, after: Snapshot, by_checks: Collection[str] = ()
) -> tuple[list[str], list[str]]:
    """The report's lines, and the uncommitted paths that are this writer's."""
    handoff = _without_own(compare(directory, before, after), set(worker.left), after)
    generated_paths = [path for path in handoff.left if path in by_checks]
    handoff = handoff.model_copy(update={"left": [path for path in handoff.left if path not in by_checks]})
    found: dict[str, Sequence[object]] = {
        "commits": handoff.commits,
        "tests weakened": handoff.weakened,
        "changed what the checks run": altered_checks(directory, before, after, worker.verify),
        "committed changes that were already dirty before it began, and not its own": handoff.swept,
        "discarded changes that were dirty before it began": handoff.discarded,
        "dirty before it began, and untouched": handoff.inherited,
        "made by the host's checks": generated_paths,
    }
    lines = [f"{label}: {names(items)}" for label, items in found.items() if items]
    if handoff.left:
        lines.insert(bool(handoff.commits), f"uncommitted changes: {len(handoff.left)} files ({names(handoff.left)})")
    if after.operation:
        lines.append(f"a git {after.operation} is unfinished")
    if not (handoff.commits or handoff.left):
        lines.insert(0, "no commits, and nothing left uncommitted")
    elif not handoff.commits:
        lines.insert(0, "no commits")
    return lines, handoff.left


def _without_own(handoff: Handoff, own: set[str], after: Snapshot) -> Handoff:
    """What a revived writer left in an earlier turn is still its own."""
    others = {key: [p for p in getattr(handoff, key) if p not in own] for key in ("inherited", "swept", "discarded")}
    return handoff.model_copy(update={**others, "left": sorted({*handoff.left, *own.intersection(after.dirty)})})
