"""Runs a command to its end under a keeper, within bounds of time and output."""

import os
import shutil
import time
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import anyio
from anyio.abc import TaskStatus

from neta.base.errors import Refused
from neta.base.files import private_folder
from neta.base.tasks import task_group
from neta.base.text import plain
from neta.confine.trees import Program, TreeStarter

OUTPUT_LIMIT = 30_000
LOG_LIMIT = 1 << 30


@dataclass(frozen=True)
class Completed:
    code: int | None  # None if it did not run, or did not end by itself
    timed_out: bool
    exit_description: str
    seconds: float
    output: str  # the start and the end of stdout and stderr, in the order written


def shell(command: str) -> list[str]:
    return [_shell_program(), "-c", command]


@cache
def _shell_program() -> str:
    return shutil.which("bash") or shutil.which("/bin/bash") or "/bin/sh"


async def run_command(
    trees: TreeStarter,
    label: str,
    program: Program,
    log: Path | None,
    seconds: float | None,
    limit: int = OUTPUT_LIMIT,
    *,
    task_status: TaskStatus[Completed] = anyio.TASK_STATUS_IGNORED,
) -> Completed:
    """Returns once the whole tree is gone. `log` gets all of the output, and the result at most `limit` bytes.

    Start a program that lingers with `TaskGroup.start`, which gives the result as soon as the program itself exits.
    """
    began = time.monotonic()

    async def capture() -> None:
        async for chunk in tree.stdout:
            output.add(chunk)
            if output.fault:
                tree.end()

    def completed() -> Completed:
        output.add(tree.stdout.waiting())
        cut = f"timed out after {seconds:g} s and was stopped" if timer.cancelled_caught else output.fault
        code, took = None if cut else tree.code, time.monotonic() - began
        return Completed(code, timer.cancelled_caught, cut or tree.exit_description, took, output.text())

    with closing(_Output(log, limit)) as output:
        async with trees.start(label, replace(program, converses=False)) as tree, task_group() as tasks:
            tasks.start_soon(capture)  # to the end, or a job in the background would block or die
            with anyio.move_on_after(seconds) as timer:
                await tree.exited.wait()
            if program.lingers and not timer.cancelled_caught:
                task_status.started(done := completed())
                await tree.gone.wait()
            else:
                tree.end()
                await tree.gone.wait()
                task_status.started(done := completed())
            tasks.cancel_scope.cancel()  # something outside the tree may hold the pipe
    return done


def excerpt(log: Path, limit: int) -> str:
    """The start and the end of a log, naming the file if that is not all of it."""
    with log.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        head = file.read(limit // 3)
        file.seek(max(len(head), size - (limit - len(head))))
        return _joined(head, file.read(limit - len(head)), size - limit, log)


class _Output:
    def __init__(self, log: Path | None, limit: int) -> None:
        self._log, self._limit = log, limit
        self._head, self._tail, self._size = b"", b"", 0
        self.fault = ""  # why the command must stop
        self._file = None
        if log:
            try:
                private_folder(log.parent)
                self._file = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
            except OSError as error:
                raise Refused(f"Cannot create {log}: {error.strerror}. Free some disk space and try again.") from error

    def add(self, chunk: bytes) -> None:
        if self._file is not None and chunk:
            try:
                if self._size >= LOG_LIMIT:
                    self.fault = f"was stopped at the limit of {LOG_LIMIT >> 20} MB of output"
                elif os.write(self._file, chunk) < len(chunk):
                    raise OSError(0, "the disk is full")
            except OSError as error:
                self.fault = f"was stopped, because its output could not be saved: {error.strerror}"
        room = self._limit // 3 - len(self._head)
        self._head += chunk[:room]
        self._tail = (self._tail + chunk[room:])[len(self._head) - self._limit :]
        self._size += len(chunk)

    def text(self) -> str:
        return _joined(self._head, self._tail, self._size - self._limit, self._log)

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)


def _joined(head: bytes, tail: bytes, left_out: int, log: Path | None) -> str:
    if left_out <= 0:
        return _readable(head + tail)
    where = f"; the whole output is in {log} " if log else ""
    return f"{_readable(head)}\n[… truncated: {left_out:,} bytes left out{where}]\n{_readable(tail)}"


def _readable(data: bytes) -> str:
    return plain(data.decode(errors="replace")).rstrip()
