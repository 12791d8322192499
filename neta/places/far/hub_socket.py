"""The socket that a far worker takes for its hub's. What is said on it can only ever be said as that worker."""

import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import anyio

from neta.base.tasks import alongside, task_group
from neta.confine.pipes import Pipe
from neta.places.callers import Callers

_PATH_LIMIT = 70  # of its folder: a socket's path has about 100 bytes


@contextmanager
def listening() -> Iterator[socket.socket]:
    folder = tempfile.mkdtemp(prefix="neta-", dir=None if len(tempfile.gettempdir()) < _PATH_LIMIT else "/tmp")
    try:
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(f"{folder}/hub.sock")
            listener.listen(64)
            listener.setblocking(False)
            yield listener
    finally:
        shutil.rmtree(folder, ignore_errors=True)


async def pass_on(listener: socket.socket, callers: Callers) -> None:
    async with task_group() as connections:
        while True:
            await anyio.wait_readable(listener)
            with suppress(BlockingIOError, ConnectionError):
                connections.start_soon(_pass_one, Pipe(listener.accept()[0].detach()), callers)


async def _pass_one(connection: Pipe, callers: Callers) -> None:
    async def to_hub() -> None:
        async for data in connection:
            await caller.send(data)
        await caller.send_eof()

    async with connection, callers.new() as caller, alongside(to_hub):
        with suppress(anyio.BrokenResourceError):
            async for data in caller:
                await connection.send(data)
