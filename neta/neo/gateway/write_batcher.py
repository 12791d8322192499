"""Writes that arrive together share one commit, and so one wait for the disk."""

from collections.abc import Callable
from typing import TypeVar

import anyio

from neta.base.tasks import Signal
from neta.neo.gateway.records import GatewayStore
from neta.store.database import StoreFault

Answer = TypeVar("Answer")


class _Batch:
    def __init__(self) -> None:
        self.writes: list[Callable[[], None]] = []
        self.over = anyio.Event()
        self.fault: str | None = None


class WriteBatcher:
    def __init__(self, records: GatewayStore) -> None:
        self._records, self._next, self._wanted = records, _Batch(), Signal()
        self.number = 0  # of the commit that is being made

    async def write(self, write: Callable[[], Answer]) -> Answer:
        """Returns once what `write` did is on disk. A StoreFault means that none of it is."""
        batch, answers = self._next, []
        batch.writes.append(lambda: answers.append(write()))
        self._wanted.fire()
        await batch.over.wait()
        if batch.fault:
            raise StoreFault(batch.fault)
        return answers[0]

    async def serve(self) -> None:
        while True:
            while not self._next.writes:
                await self._wanted.wait()
            batch, self._next, self.number = self._next, _Batch(), self.number + 1
            try:
                with self._records.transaction():
                    for write in batch.writes:
                        write()
            except StoreFault as fault:
                batch.fault = str(fault)
            batch.over.set()
