"""Opens a link to a place, and sees that nothing of it is left afterwards."""

import logging
import os
import re
import signal
import subprocess
from collections.abc import AsyncIterator, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
    nullcontext,
    suppress,
)
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from neta import __version__
from neta.base.errors import Refused
from neta.base.home import neta_home
from neta.base.locks import is_locked, locked
from neta.base.tasks import task_group
from neta.base.text import one_line
from neta.confine.pipes import Pipe
from neta.places.engines.clients import client_environment
from neta.places.engines.engine import Engine, Label
from neta.places.handshake import HELLO, PROTOCOL, Hello
from neta.places.link import Link, LinkLost

STDERR_KEPT = 2000
PARTING_SECONDS = 20  # for the far side to end its processes
CLOSING_SECONDS = 60
_NO_NETA = re.compile(r"neta\b.{0,40}(not found|No such file)|No such command|No module named neta", re.IGNORECASE)


class Unreachable(Refused):
    """The far side never answered, or is of another version."""


def owner() -> str:
    """Of this neta home's containers and jobs."""
    file = _links().with_name("owner")
    with locked(file), file.open("r+") as saved:
        if not re.fullmatch("[0-9a-f]{8}", name := saved.read(100)):
            saved.seek(0)
            saved.truncate()
            saved.write(name := os.urandom(4).hex())
    return name


async def sweep(engine: Engine) -> list[Label]:
    return await engine.sweep(owner(), lambda label: not is_locked(_links() / str(label)))


def _links() -> Path:
    return neta_home() / "places" / "links"


@contextmanager
def _claimed(label: Label) -> Iterator[None]:
    """From before anything bears the label, so that no sweep takes it for a leftover."""
    with locked(file := _links() / str(label)):
        try:
            yield
        finally:
            file.unlink(missing_ok=True)


@asynccontextmanager
async def connect(
    engine: Engine, label: Label, turn: AbstractAsyncContextManager[object] | None = None
) -> AsyncIterator[Link]:
    """`turn` is held until the far side has answered."""
    seconds = engine.settings.start_seconds or engine.start_seconds
    async with AsyncExitStack() as stack:
        stack.enter_context(_claimed(label))
        stack.push_async_callback(_close, engine, label)
        async with turn or nullcontext():
            deadline, argv = anyio.current_time() + seconds, None
            with anyio.CancelScope(deadline=deadline):
                argv = await engine.open(label)
            if argv is None:
                raise _unreachable(engine, f"it was not ready within {seconds:g} s (startSeconds)", "")
            client = await stack.enter_async_context(_Client(engine, argv).running())
            with anyio.CancelScope(deadline=deadline) as timer:
                await client.greet()
            if timer.cancelled_caught:
                raise _unreachable(engine, f"it did not answer within {seconds:g} s (startSeconds)", client.said)
        yield client.link


async def _close(engine: Engine, label: Label) -> None:
    with anyio.move_on_after(CLOSING_SECONDS, shield=True):
        try:
            await engine.close(label)
        except Refused as refusal:  # it has a deadline, and the next sweep tries again
            logging.error("%s may be left on %s: %s", label, engine.name, refusal)


def _unreachable(engine: Engine, what: str, said: str) -> Unreachable:
    quoted = f" It said: {one_line(said[-800:], 800).rstrip('.')}." if said.strip() else ""
    cure = engine.installing() if _NO_NETA.search(said) else engine.cure(said)
    return Unreachable(f"Cannot reach the place {engine.name}: {what}.{quoted} {cure}".strip())


class _Client:
    """The engine's program. It is under no keeper, since what it starts here, such as ssh's master, is the user's."""

    def __init__(self, engine: Engine, argv: list[str]) -> None:
        self._engine = engine
        (its_stdin, stdin), (stdout, its_stdout), (stderr, its_stderr) = os.pipe(), os.pipe(), os.pipe()
        self._pipes = Pipe(stdout), Pipe(stdin), Pipe(stderr)
        self.link = Link(*self._pipes[:2], engine.name)
        self._greeted = False
        env = client_environment()
        try:
            self._process = subprocess.Popen(
                argv, stdin=its_stdin, stdout=its_stdout, stderr=its_stderr, env=env, start_new_session=True
            )
        except OSError as error:
            self._close_pipes()
            fault = f"{one_line(argv[0])} cannot be run here ({error.strerror})"
            raise Unreachable(f"Cannot reach the place {engine.name}: {fault}. Install it.") from error
        finally:
            for descriptor in (its_stdin, its_stdout, its_stderr):
                os.close(descriptor)

    @property
    def said(self) -> str:
        errors = self._pipes[2]
        errors.tail += errors.waiting()
        return self.link.noise + errors.tail.decode(errors="replace")

    async def greet(self) -> None:
        engine, settings = self._engine, self._engine.settings
        try:
            far = await self.link.call(HELLO, Hello(settings.lease_seconds, settings.deadline_seconds))
        except LinkLost as lost:
            code = await self._exit_code(2)
            ended = "closed its output" if code is None else f"exited with code {code}"
            raise _unreachable(engine, f"its command {ended}", self.said) from lost
        if (far.protocol, far.version) != (PROTOCOL, __version__):
            has = f"neta {one_line(far.version, 40)}" if far.version != __version__ else "another build of neta"
            raise Unreachable(f"The place {engine.name} has {has}, and this is {__version__}. {engine.installing()}")
        self._greeted = True
        self.link.keep_lease(settings.lease_seconds)

    @asynccontextmanager
    async def running(self) -> AsyncIterator["_Client"]:
        reading = anyio.CancelScope(shield=True)

        async def read() -> None:
            with reading:
                async with task_group() as readers:
                    readers.start_soon(self._pipes[2].keep_tail, STDERR_KEPT)
                    await self.link.serve()

        try:
            async with task_group() as tasks:
                tasks.start_soon(read)
                try:
                    yield self
                finally:
                    with anyio.CancelScope(shield=True):
                        await self._end()
                    reading.cancel()
        finally:
            self._close_pipes()

    async def _end(self) -> None:
        if self._greeted and not self.link.ended.is_set():
            await self.link.leave()
            with anyio.move_on_after(PARTING_SECONDS):
                await self.link.ended.wait()
        gently = self._greeted and self.link.ended.is_set() and not self.link.silent
        self.link.break_off("this end closed it")
        await self._exit_code(5 if gently else 0)
        for number in (signal.SIGTERM, signal.SIGKILL):
            self._process.send_signal(number)  # unless it has exited
            await self._exit_code(5)

    async def _exit_code(self, seconds: float) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            return await run_sync(self._process.wait, seconds)
        return None

    def _close_pipes(self) -> None:
        for pipe in self._pipes:
            pipe.close()
