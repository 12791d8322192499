"""Splits a byte stream into lines, in bounded memory."""

from collections.abc import AsyncIterator

import anyio
from anyio.abc import ByteReceiveStream

LINE_LIMIT = 32 << 20


async def read_lines(stream: ByteReceiveStream, limit: int = LINE_LIMIT) -> AsyncIterator[bytes | None]:
    """Each line without its newline, until the stream ends. A line over `limit` is dropped, and yields None."""
    pending = bytearray()
    dropping = False
    while True:
        try:
            chunk = await stream.receive()
        except (anyio.EndOfStream, anyio.BrokenResourceError, anyio.ClosedResourceError):
            break
        *ended, rest = chunk.split(b"\n")
        for piece in ended:
            if not dropping:
                yield None if len(pending) + len(piece) > limit else bytes(pending) + piece
            pending.clear()
            dropping = False
        if not dropping:
            pending += rest
            if len(pending) > limit:
                pending.clear()
                dropping = True
                yield None
    if pending:
        yield bytes(pending)
