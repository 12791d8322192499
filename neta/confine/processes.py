"""Runs a command within bounds of time and output, and leaves nothing of it behind."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anyio

from neta.base.errors import Refused

OUTPUT_LIMIT = 30_000
GRACE_SECONDS = 0.5


@dataclass
class Finished:
    code: int | None  # None when it ran out of time
    output: str  # stdout and stderr, in the order written


class Processes:
    """One conversation's commands. What they leave in the background lives until `aclose`."""

    def __init__(self) -> None:
        self._groups: list[int] = []
        self._drains: set[_Drain] = set()

    async def run(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], seconds: float, limit: int = OUTPUT_LIMIT
    ) -> Finished:
        """Returns when the command itself exits, even if a job that it started still holds its output."""
        reading, writing = os.pipe()
        try:
            process = subprocess.Popen(
                argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=writing, stderr=writing, start_new_session=True
            )
        except (OSError, ValueError) as error:
            os.close(reading)
            raise Refused(f"Cannot start {argv[0]}: {error}.") from error
        finally:
            os.close(writing)
        drain = _Drain(reading, limit, self._drains)
        code = None
        try:
            with anyio.move_on_after(seconds):
                code = await wait(process)
        finally:
            if code is None:
                await end_tree(process.pid, process)
        self._groups = [group for group in (*self._groups, process.pid) if _signal_group(group, 0)]
        return Finished(code, drain.take())

    async def aclose(self) -> None:
        for group in self._groups:
            await end_tree(group)
        self._groups.clear()
        for drain in list(self._drains):
            drain.close()


async def wait(process: "subprocess.Popen[bytes]") -> int:
    try:
        exit_watch = os.pidfd_open(process.pid)
    except (AttributeError, OSError):  # macOS, or an old kernel
        return await anyio.to_thread.run_sync(process.wait, abandon_on_cancel=True)
    try:
        await anyio.wait_readable(exit_watch)
    finally:
        os.close(exit_watch)
    return process.wait()


async def end_tree(group: int, leader: "subprocess.Popen[bytes] | None" = None) -> None:
    """TERM, so that git can drop its locks, then KILL. Descendants that left the group are ended too."""
    if not _signal_group(group, 0):
        return
    import psutil

    members = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if os.getsid(process.pid) == group:
                members += [process, *process.children(recursive=True)]

    def alive(process: psutil.Process) -> bool:
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False

    for number in (signal.SIGTERM, signal.SIGKILL):
        _signal_group(group, number)
        for process in members:
            with suppress(psutil.Error):
                process.send_signal(number)
        with anyio.move_on_after(GRACE_SECONDS, shield=True):
            while any(map(alive, members)):
                await anyio.sleep(0.01)
    if leader:
        leader.poll()


def _signal_group(group: int, number: int) -> bool:
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


class _Drain:
    """Keeps the start and the end of a pipe's output. It goes on reading, or a background job would block or die."""

    def __init__(self, descriptor: int, limit: int, open_drains: set["_Drain"]) -> None:
        self._descriptor, self._open = descriptor, open_drains
        self._head_room, self._tail_room = limit // 3, limit - limit // 3
        self._head, self._tail, self._dropped = bytearray(), bytearray(), 0
        os.set_blocking(descriptor, False)
        asyncio.get_running_loop().add_reader(descriptor, self._read)
        open_drains.add(self)

    def take(self) -> str:
        for _ in range(32):  # all that a pipe can hold, yet an end to a job that never stops writing
            if self not in self._open or not self._read():
                break
        gap = f"\n[… truncated: {self._dropped:,} bytes left out]\n".encode() if self._dropped else b""
        return (self._head + gap + self._tail).decode("utf-8", "replace")

    def close(self) -> None:
        self._open.remove(self)
        asyncio.get_running_loop().remove_reader(self._descriptor)
        os.close(self._descriptor)

    def _read(self) -> bool:
        try:
            chunk = os.read(self._descriptor, 1 << 16)
        except BlockingIOError:
            return False
        if not chunk:
            self.close()
            return False
        room = self._head_room - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        if (excess := len(self._tail) - self._tail_room) > 0:
            del self._tail[:excess]
            self._dropped += excess
        return True
