"""Task groups whose failure is an ordinary exception."""

from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

import anyio
from anyio.abc import TaskGroup


@asynccontextmanager
async def task_group() -> AsyncIterator[TaskGroup]:
    """As anyio's, but a lone exception is raised as itself, so that `except Refused` catches it."""
    try:
        async with anyio.create_task_group() as tasks:
            yield tasks
    except ExceptionGroup as group:
        if len(group.exceptions) > 1:
            raise
        failure = group.exceptions[0]
        raise failure from failure.__cause__


@asynccontextmanager
async def alongside(*jobs: Callable[[], Coroutine[Any, Any, object]]) -> AsyncIterator[TaskGroup]:
    """The jobs run until the block ends."""
    async with task_group() as tasks:
        for job in jobs:
            tasks.start_soon(job)
        yield tasks
        tasks.cancel_scope.cancel()


class Signal:
    """Wakes everything that waits, each time it fires."""

    def __init__(self) -> None:
        self._event: anyio.Event | None = None

    def fire(self) -> None:
        if self._event:
            self._event.set()
            self._event = None

    async def wait(self) -> None:
        self._event = self._event or anyio.Event()
        await self._event.wait()
