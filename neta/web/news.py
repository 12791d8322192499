"""Hears that a session has changed, and tells the open pages. Each then asks for itself again."""

import json
import os
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream

from neta.base.tasks import Signal, task_group
from neta.quick.wire import PROTOCOL, REQUEST_LIMIT
from neta.store.page import BELL, page_file
from neta.store.registry import Live, live_sessions

EVERY_SESSION = "*"
PULSE_SECONDS = 25  # so that a page can tell a quiet connection from a dead one
SETTLE_SECONDS = 0.5
_ANYTHING = ""
_FULL_PIPE = 8000  # the least that any system's holds
_HUNG_UP = (OSError, anyio.IncompleteRead, anyio.BrokenResourceError, ValueError, KeyError)


class Newsroom:
    def __init__(self) -> None:
        self._rings: Counter[str] = Counter()
        self._rang = Signal()
        self._closed = False
        self.listeners = 0

    def rings(self, session_id: str) -> int:
        return self._rings[session_id]

    def _note(self, session_id: str) -> None:
        self._rings.update((session_id, EVERY_SESSION))
        self._rang.fire()

    def close(self) -> None:
        self._closed = True
        self._rang.fire()

    async def until_closed(self) -> None:
        while not self._closed:
            await self._rang.wait()

    async def events(self, subject: str, still_paired: Callable[[], bool]) -> AsyncIterator[str]:
        """`subject` is a session, every session, or none. The first event comes at once."""
        told = None
        self.listeners += 1
        try:
            while not self._closed:
                now = (self._rings[_ANYTHING], self._rings[subject])
                if now != told:
                    if not still_paired():
                        return
                    told = now
                    yield "data: changed\n\n"
                    continue
                with anyio.move_on_after(PULSE_SECONDS) as quiet:
                    while not self._closed and (self._rings[_ANYTHING], self._rings[subject]) == told:
                        await self._rang.wait()
                if quiet.cancelled_caught:
                    yield "data: pulse\n\n"
        finally:
            self.listeners -= 1

    async def keep_listening(self) -> None:
        bell = page_file(BELL)
        bell.unlink(missing_ok=True)
        os.mkfifo(bell, 0o600)
        pipe = os.open(bell, os.O_RDWR | os.O_NONBLOCK)  # as one of its writers, we never read its end
        try:
            async with task_group() as tasks:
                tasks.start_soon(self._keep_watching_hubs)
                while True:
                    await anyio.wait_readable(pipe)
                    heard = os.read(pipe, 1 << 20)
                    lost = [_ANYTHING] if len(heard) > _FULL_PIPE else []
                    for session_id in {*heard.decode(errors="replace").splitlines(), *lost}:
                        self._note(session_id)
        finally:
            os.close(pipe)
            bell.unlink(missing_ok=True)

    async def _keep_watching_hubs(self) -> None:
        watched: set[str] = set()

        async def watch(live: Live) -> None:
            with suppress(*_HUNG_UP):
                await self._follow(live)
            await anyio.sleep(SETTLE_SECONDS)  # for its lock to go too
            watched.remove(live.id)
            self._note(_ANYTHING)

        async with task_group() as tasks:
            while True:
                seen = self._rings[_ANYTHING]
                for live in live_sessions():
                    if live.id not in watched:
                        watched.add(live.id)
                        tasks.start_soon(watch, live)
                while self._rings[_ANYTHING] == seen:
                    await self._rang.wait()

    async def _follow(self, live: Live) -> None:
        """A hub that is killed rings no bell, nor does one of an older release."""
        position = 0
        while True:
            ask = {"protocol": PROTOCOL, "operation": "happenings", "arguments": {"after": position}, "data": True}
            async with await anyio.connect_unix(live.socket) as hub:
                await hub.send(json.dumps(ask).encode() + b"\n")
                answer = await BufferedByteReceiveStream(hub).receive_until(b"\n", REQUEST_LIMIT)
            position = json.loads(answer)["data"]["position"]
            self._note(live.id)
