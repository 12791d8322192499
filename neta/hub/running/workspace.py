"""Where a worker works. This one is the checkout as others leave it, for a reader."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from pathlib import Path

import anyio

from neta.acp.calls import ToolCall
from neta.backends.specs import WorkerSpec
from neta.base.files import private_folder
from neta.base.home import own_command
from neta.base.text import one_line
from neta.confine.checks import Check
from neta.hub.running.bounds import confines, draw_bounds, signing_by_host
from neta.hub.running.checks import first_failed_check
from neta.hub.session import Session
from neta.team.change import Checks
from neta.team.worker import Worker


class Workspace:
    def __init__(self, session: Session, worker: Worker, token: str = "") -> None:
        self._session, self._worker, self._token = session, worker, token
        self.directory: Path = session.project.directory
        self.surveyed = anyio.Event()

    @property
    def protected(self) -> list[Path]:
        return self._session.project.layout.protected

    def environment(self) -> dict[str, str]:
        return self._session.environment(self._session.scratch(self._worker.id))

    def spec(self) -> WorkerSpec:
        session, worker = self._session, self._session.store.workers.get(self._worker.id)
        folder = private_folder(session.folder / "agents" / worker.id)
        env = self.environment() | {"NETA_WORKER_ID": worker.id, "NETA_WORKER_TOKEN": self._token}
        bounds = (
            draw_bounds(session, worker, self.directory, env, folder) if worker.writer and confines(session) else None
        )
        return WorkerSpec(
            directory=self.directory,
            protected=self.protected,
            scratch=session.scratch(worker.id),
            folder=folder,
            session_folder=session.folder,
            sandbox=session.sandbox,
            env=env | (signing_by_host(self.directory, env, folder) if bounds else {}),
            relay=own_command("relay", session.socket),
            title=f"neta {worker.id}: {worker.name or worker.role}",
            writer=worker.writer,
            model=worker.model_asked,
            deny=session.settings.writers.deny,
            bounds=bounds,
            ask=session.settings.writers.ask,
        )

    async def prepare(self) -> None:
        """Runs before the agent starts."""

    async def survey(self) -> None:
        """Runs while the agent starts, and before its prompt."""
        self.surveyed.set()

    def during_turn(self) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    def called(self, call_id: str, call: ToolCall) -> None:
        """Told of each update to one of the agent's tool calls."""

    @asynccontextmanager
    async def checking(self) -> AsyncIterator[Checks]:
        """Around the host's checks. Gives what they are to run on."""
        yield Checks()

    async def run_checks(self) -> Check | None:
        session, worker = self._session, self._worker
        async with self.checking() as checks:
            failed = await first_failed_check(session, worker.id, self.spec(), worker.verify, checks.runs)
        checks.failed = failed.command if failed else None
        checks.passed = worker.verify[: worker.verify.index(failed.command)] if failed else worker.verify
        with session.editing(worker.id) as stored:
            stored.verified = None if checks.doubt and not failed else not failed
            if change := session.store.changes.find(worker.id):
                session.store.changes.save(worker.id, change.model_copy(update={"checks": checks}))
        session.milestone(worker, f"failed the host's check: {failed}" if failed else "passed the host's checks")
        return failed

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
