"""Splits a byte stream into lines, in bounded memory, and finds the messages in a line."""

import json
import re
from collections.abc import AsyncIterator, Iterator
from typing import Any

import anyio
from anyio.abc import ByteReceiveStream

LINE_LIMIT = 32 << 20
_FALSE_STARTS = 32  # in a line; each may cost a pass over it
_OPENING = re.compile(r'\{\s*"')
_DECODER = json.JSONDecoder(strict=False)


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


def messages_in(line: bytes) -> Iterator[dict[str, Any] | str]:
    """Its JSON-RPC messages, and its text as noise if it has none, or a part that may have been one.

    Launchers print banners and escape codes, on lines of their own or around a message. An object inside another is
    no message, even where the outer one is cut off.
    """
    text = line.decode("utf-8", "replace")
    position, false_starts, taken = 0, 0, False
    while false_starts < _FALSE_STARTS and (opening := _OPENING.search(text, position)):
        try:
            found, position = _DECODER.raw_decode(text, opening.start())
        except (ValueError, RecursionError) as error:
            if not false_starts:
                yield text
            false_starts += 1
            # An unclosed string ends at the first quote of the message after it.
            position = max(error.pos - 2, opening.start() + 1) if isinstance(error, json.JSONDecodeError) else len(text)
            continue
        if "jsonrpc" in found and ("method" in found or "id" in found):
            taken = True
            yield found
    if not (taken or false_starts) and text.strip():
        yield text
