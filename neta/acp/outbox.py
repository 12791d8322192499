"""Sends whole lines even when their sender is cancelled: half a line would break the connection for good."""

import math
from contextlib import suppress

import anyio
from anyio.abc import ByteSendStream

from neta.base.tasks import Signal


class Outbox(ByteSendStream):
    def __init__(self, stream: ByteSendStream) -> None:
        self._stream = stream
        self._queue, self._queued = anyio.create_memory_object_stream[bytes](math.inf)
        self._bytes, self._sent = 0, Signal()

    async def deliver(self) -> None:
        """Runs until the outbox is closed and empty, or the reader has gone."""
        with self._queued, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for item in self._queued:
                await self._stream.send(item)
                self._bytes -= len(item)
                self._sent.fire()

    async def send(self, item: bytes) -> None:
        self._queue.send_nowait(item)
        self._bytes += len(item)

    def put(self, item: bytes) -> None:
        """For a sender that cannot wait, and need not know if the reader has gone."""
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            self._queue.send_nowait(item)
            self._bytes += len(item)

    async def until_below(self, size: int) -> None:
        while self._bytes >= size:
            await self._sent.wait()

    async def aclose(self) -> None:
        self._queue.close()
