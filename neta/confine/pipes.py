"""A file descriptor as an anyio stream."""

import os
from collections.abc import Awaitable, Callable

import anyio
from anyio.abc import ByteStream
from anyio.lowlevel import checkpoint


class Pipe(ByteStream):
    def __init__(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self._descriptor: int | None = descriptor
        self.tail = bytearray()
        self.pace: Callable[[], Awaitable[None]] = checkpoint  # awaited before each read

    @property
    def _open(self) -> int:
        if self._descriptor is None:
            raise anyio.ClosedResourceError
        return self._descriptor

    async def receive(self, max_bytes: int = 1 << 18) -> bytes:
        await self.pace()
        while True:
            try:
                data = os.read(self._open, max_bytes)
            except BlockingIOError:
                await anyio.wait_readable(self._open)
                continue
            except ConnectionError:
                data = b""
            if not data:
                raise anyio.EndOfStream
            return data

    async def keep_tail(self, limit: int) -> None:
        """Read to the end, so that the writer never blocks, with the last `limit` bytes in `tail`."""
        async for chunk in self:
            self.tail += chunk
            del self.tail[:-limit]

    def waiting(self) -> bytes:
        """What has arrived and is not yet received, without waiting. No pipe holds more than is read here."""
        try:
            return os.read(self._open, 1 << 20)
        except BlockingIOError:
            return b""

    async def send(self, item: bytes) -> None:
        rest = memoryview(item)
        while rest:
            try:
                rest = rest[os.write(self._open, rest) :]
            except BlockingIOError:
                await anyio.wait_writable(self._open)
            except ConnectionError as error:
                raise anyio.BrokenResourceError from error

    async def send_eof(self) -> None:
        self.close()

    async def aclose(self) -> None:
        self.close()

    def close(self) -> None:
        if self._descriptor is not None:
            anyio.notify_closing(self._descriptor)
            os.close(self._descriptor)
            self._descriptor = None
