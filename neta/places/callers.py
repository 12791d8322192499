"""A far worker's own connections to its hub, each as a stream inside the link."""

import base64
import itertools
import math
from collections.abc import Callable
from contextlib import suppress

import anyio
from anyio.abc import ByteStream

from neta.places.link import Link, Method

OPEN_AT_ONCE = 256
_BYTES: Method[tuple[int, str | None], None] = Method("bytes", tuple[int, str | None])  # None ends one direction


class Caller(ByteStream):
    def __init__(self, link: Link, number: int, forget: Callable[[int], object]) -> None:
        self._link, self._number, self._forget = link, number, forget
        self.inbox, self._arrived = anyio.create_memory_object_stream[bytes](math.inf)

    async def receive(self, max_bytes: int = 0) -> bytes:
        return await self._arrived.receive()

    async def send(self, item: bytes) -> None:
        for start in range(0, len(item), 1 << 20):
            self._link.tell(_BYTES, (self._number, base64.b64encode(item[start : start + (1 << 20)]).decode()))

    async def send_eof(self) -> None:
        self._link.tell(_BYTES, (self._number, None))

    async def aclose(self) -> None:
        await self.send_eof()
        self._forget(self._number)
        self.inbox.close()
        self._arrived.close()


class Callers:
    """The far side opens them, with rising numbers. The hub's end is told of each through `on_new`."""

    def __init__(self, link: Link, on_new: Callable[[Caller], object] | None = None) -> None:
        self._link, self._on_new = link, on_new
        self._open: dict[int, Caller] = {}
        self._numbers, self._latest = itertools.count(1), 0
        link.listen(_BYTES, self._hear)

    def new(self) -> Caller:
        caller = self._add(next(self._numbers))
        self._link.tell(_BYTES, (self._latest, ""))
        return caller

    def _add(self, number: int) -> Caller:
        self._latest = number
        self._open[number] = Caller(self._link, number, lambda number: self._open.pop(number, None))
        return self._open[number]

    def _hear(self, message: tuple[int, str | None]) -> None:
        number, data = message
        if self._on_new and number > self._latest:
            if len(self._open) >= OPEN_AT_ONCE:
                self._latest = number
                self._link.tell(_BYTES, (number, None))
            else:
                self._on_new(self._add(number))
        if not (caller := self._open.get(number)) or data == "":
            return
        try:
            with suppress(anyio.ClosedResourceError):
                caller.inbox.close() if data is None else caller.inbox.send_nowait(
                    base64.b64decode(data, validate=True)
                )
        except ValueError:
            self._link.break_off("a worker's call was malformed")
