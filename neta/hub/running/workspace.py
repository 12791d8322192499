"""Where a worker works. This one is the checkout as others leave it, for a reader."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from neta.acp.calls import ToolCall
from neta.backends.specs import WorkerSpec
from neta.base.files import private_folder
from neta.base.home import own_command
from neta.base.tasks import task_group
from neta.base.text import one_line
from neta.confine.checks import Check
from neta.hub.running.bounds import signing_by_host, wants_confinement
from neta.hub.running.checks import first_failed_check
from neta.hub.session import Session
from neta.places.bounds import draw_bounds
from neta.places.site import Site, ThisMachine, Use
from neta.repo.layout import find_layout
from neta.team.change import CheckRun, Checks
from neta.team.worker import Worker


class Workspace:
    tasks: TaskGroup  # for what must last from `prepare` to `close`; `in_use` sets it

    def __init__(self, session: Session, worker: Worker, token: str = "") -> None:
        self._session, self._worker, self._token = session, worker, token
        self.directory: Path = session.project.directory
        self.place = worker.place
        self.surveyed = anyio.Event()

    @asynccontextmanager
    async def in_use(self) -> AsyncIterator[None]:
        async with task_group() as self.tasks:
            yield
            self.tasks.cancel_scope.cancel()

    def _stored(self) -> Worker:
        return self._session.store.workers.get(self._worker.id)

    def _remark(self, line: str) -> None:
        """For its report, once."""
        if line not in self._stored().findings:
            with self._session.editing(self._worker.id) as worker:
                worker.findings.append(line)

    @property
    def confined(self) -> bool:
        return self._worker.writer and self._session.sandbox.enforced and wants_confinement(self._session)

    @property
    def protected(self) -> list[Path]:
        return self._session.project.layout.protected

    def environment(self) -> dict[str, str]:
        return self._session.environment(self._session.scratch(self._worker.id))

    async def site(self) -> Site:
        """Where its agent and its commands run, ready for them."""
        return ThisMachine(self._session.trees, self._worker.id, self.spec(), find_layout(self.directory).root)

    def spec(self) -> WorkerSpec:
        session, worker = self._session, self._stored()
        folder = private_folder(session.folder / "agents" / worker.id)
        env = self.environment() | {"NETA_WORKER_ID": worker.id, "NETA_WORKER_TOKEN": self._token}
        spec = WorkerSpec(
            directory=self.directory,
            protected=self.protected,
            scratch=session.scratch(worker.id),
            folder=folder,
            session_folder=session.folder,
            sandbox=session.sandbox,
            env=env,
            relay=own_command("relay", session.socket),
            title=worker.title,
            writer=worker.writer,
            model=worker.model_asked,
            deny=session.settings.writers.deny,
            ask=session.settings.writers.ask,
        )
        if not self.confined:
            return spec
        checkout, backend = session.project.layout, session.project.backends.all.get(worker.backend)
        tree, apart = (find_layout(self.directory), checkout) if worker.isolated else (checkout, None)
        bounds = draw_bounds(spec, session.settings.writers, backend, tree, apart)
        return replace(spec, bounds=bounds, env=env | signing_by_host(self.directory, env, folder))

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

    async def _first_failed(
        self, commands: Sequence[str], use: Use, runs: list[CheckRun] | None = None
    ) -> Check | None:
        return await first_failed_check(self._session, self._worker.id, await self.site(), commands, use, runs)

    async def run_checks(self) -> Check | None:
        session, worker = self._session, self._worker
        async with self.checking() as checks:
            failed = await self._first_failed(worker.verify, "check", checks.runs)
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

    async def ready(self) -> None:
        """Before a landing. Raises Unfit if its writer has something to mend first."""

    async def rest(self) -> None:
        """Its worker has given up its seat for a while."""

    async def collect(self) -> None:
        """Runs once no process of the worker is left: what they did elsewhere is brought here."""

    async def let_go(self) -> None:
        """Of what would keep `in_use` from ending, where a fault has kept `close` from running."""

    async def step_out(self) -> None:
        """Instead of `close`, when its worker goes on at another place."""
        await self.close()

    async def close(self) -> list[str]:
        """Runs once no process of the worker is left. Gives the lines for its report."""
        return []


def writer_at_work(writer: Worker) -> str:
    return f"{writer.id} holds the writer slot, so files may change as you read. Its task: {one_line(writer.task)}"
