"""One holder at a time for a piece of long work, with a heartbeat and a way to ask it to stop.

The lock is the kernel's, so a holder that is killed frees it at once, and one that is only slow never loses it.
"""

import json
import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
from msgspec import Struct

from neta.base.errors import Refused
from neta.base.files import writing
from neta.base.locks import open_lock, try_lock
from neta.base.tasks import task_group

BEAT_SECONDS = 0.25
SILENT_SECONDS = 15
STOP_SECONDS = 20
_LOOK_SECONDS = 0.03


class Holder(Struct, frozen=True):
    pid: int | None
    silence: float  # seconds since its last heartbeat

    def __str__(self) -> str:
        name = f"process {self.pid}" if self.pid else "another process"
        if self.silence < SILENT_SECONDS:
            return name
        return f"{name}, which has given no heartbeat for {self.silence:.0f} s and is suspended or hung"


class Lease:
    def __init__(self, file: Path) -> None:
        self._file, self._stop_file = file, file.with_name(f"{file.name}.stop")
        self.abandoned = False  # whether the holder before us died without letting go

    def holder(self) -> Holder | None:
        with suppress(FileNotFoundError), self._file.open("rb") as file:
            if not try_lock(file.fileno(), shared=True):
                return Holder(_pid(file.read(200)), time.time() - os.fstat(file.fileno()).st_mtime)
        return None

    @asynccontextmanager
    async def held(self, refusal: str, on_stop: Callable[[], object] = lambda: None) -> AsyncIterator[None]:
        """`refusal` is the message for when another has it; {holder} stands for that one."""
        with writing(self._file):
            descriptor = open_lock(self._file)
        try:
            await self._take(descriptor, refusal)
            async with task_group() as tasks:
                tasks.start_soon(self._beat, descriptor, on_stop)
                try:
                    yield
                finally:
                    os.ftruncate(descriptor, 0)
                    tasks.cancel_scope.cancel()
        finally:
            os.close(descriptor)

    async def stop(self) -> bool:
        """Ask the holder to stop, and wait until it has. False if there is none."""
        if not self.holder():
            return False
        self._stop_file.touch(0o600)
        with anyio.move_on_after(STOP_SECONDS):
            await self.released()
        if holder := self.holder():
            raise Refused(f"It was asked to stop {STOP_SECONDS} s ago, but still runs in {holder}. End that process.")
        return True

    async def released(self) -> None:
        while self.holder():
            await anyio.sleep(_LOOK_SECONDS * 3)

    async def _take(self, descriptor: int, refusal: str) -> None:
        for _ in range(5):  # somebody who only looks holds the lock for an instant
            if try_lock(descriptor):
                break
            await anyio.sleep(_LOOK_SECONDS)
        else:
            raise Refused(refusal.replace("{holder}", str(self.holder() or "another process")))
        self.abandoned = os.fstat(descriptor).st_size > 0
        with writing(self._file):
            self._stop_file.unlink(missing_ok=True)
            os.ftruncate(descriptor, 0)
            os.pwrite(descriptor, json.dumps({"version": 1, "pid": os.getpid()}).encode(), 0)

    async def _beat(self, descriptor: int, on_stop: Callable[[], object]) -> None:
        while True:
            await anyio.sleep(BEAT_SECONDS)
            with suppress(OSError):
                os.utime(descriptor)
                self._stop_file.unlink()
                on_stop()


def _pid(record: bytes) -> int | None:
    try:
        return int(json.loads(record)["pid"])
    except (ValueError, KeyError, TypeError):
        return None
