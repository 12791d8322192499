"""Tells a reply that is coming from a connection that is only kept open."""

import time
from collections.abc import AsyncIterator

import anyio

from neta.neo.base.schema import Json
from neta.neo.providers.errors import ProviderError

TRAILER_SECONDS = 5  # after the finish only usage can follow, and some servers then never close the stream
# Where the wires put a piece of a reply that is not shown as it comes.
_PIECES = ("delta", "arguments", "partial_json", "name", "text", "summary", "signature", "data", "encrypted_content")


class LiveEvents:
    """Comments, pings and empty deltas do not put the time-out off."""

    def __init__(self, events: AsyncIterator[Json], seconds: float) -> None:
        self._events, self._seconds, self._left = events, seconds, seconds

    async def next(self, finished: bool) -> Json | None:
        self._left = min(self._left, TRAILER_SECONDS) if finished else self._left
        began = time.monotonic()
        with anyio.move_on_after(self._left):
            event = await anext(self._events, None)
            self._left -= time.monotonic() - began
            if self._left > 0 or event is None or _has_piece(event):
                return event
        if finished:
            return None
        cure = "If it is only slow, raise request_timeout_seconds."
        raise ProviderError("network", f"The model sent nothing for {self._seconds:g} s. {cure}", retry=True)

    def note(self, event: Json, shown: bool) -> None:
        if shown or _has_piece(event):
            self._left = self._seconds


def _has_piece(value: object, key: str = "") -> bool:
    if isinstance(value, dict):
        # A status report repeats the whole request, with the names of its tools.
        return any(_has_piece(inner, name) for name, inner in value.items() if name != "response")
    if isinstance(value, list):
        return any(_has_piece(inner, key) for inner in value)
    return key in _PIECES and isinstance(value, str) and bool(value)
