"""Runs a command to its end under a keeper, with all of its output in a file."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

import anyio

from neta.base.errors import Refused
from neta.base.files import private_folder
from neta.base.tasks import task_group
from neta.base.text import plain
from neta.confine.pipes import Pipe
from neta.confine.trees import ProcessTrees, Program

CAPTURE_LIMIT = 1 << 30


@dataclass(frozen=True)
class Completed:
    code: int | None  # None if it did not run, or did not end by itself
    exit_description: str
    seconds: float
    log: Path


def shell(command: str) -> list[str]:
    return ["/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh", "-c", command]


async def run_command(trees: ProcessTrees, label: str, program: Program, log: Path, seconds: float | None) -> Completed:
    began = time.monotonic()
    cut = ""
    try:
        private_folder(log.parent)
        file = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    except OSError as error:
        raise Refused(f"Cannot create {log}: {error.strerror}. Free some disk space and try again.") from error

    async def capture(stream: Pipe) -> None:
        nonlocal cut
        async for chunk in stream:
            try:
                if os.lseek(file, 0, os.SEEK_CUR) >= CAPTURE_LIMIT:
                    cut = f"was stopped at the limit of {CAPTURE_LIMIT >> 20} MB of output"
                    tree.end()
                elif os.write(file, chunk) < len(chunk):
                    raise OSError(0, "the disk is full")
            except OSError as error:
                cut = f"was stopped, because its output could not be saved: {error.strerror}"
                tree.end()

    try:
        async with trees.start(label, program) as tree, task_group() as tasks:
            tree.stdin.close()
            tasks.start_soon(capture, tree.stdout)
            tasks.start_soon(capture, tree.stderr)
            with anyio.move_on_after(seconds) as timer:
                await tree.exited.wait()
            if timer.cancelled_caught:
                cut = f"timed out after {seconds:g} s and was stopped"
            tree.end()
            await tree.gone.wait()
            tasks.cancel_scope.deadline = anyio.current_time() + 1  # something outside the tree may hold the pipes
    finally:
        os.close(file)
    return Completed(None if cut else tree.code, cut or tree.exit_description, time.monotonic() - began, log)


def excerpt(log: Path, limit: int) -> str:
    """The start and the end of a log, naming the file if that is not all of it."""
    with log.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size <= limit:
            return _readable(file.read(limit))
        head = file.read(limit // 3)
        file.seek(size - (limit - len(head)))
        tail = file.read(limit - len(head))
    gap = f"[… truncated: {size - limit:,} bytes left out; the whole output is in {log} ]"
    return f"{_readable(head)}\n{gap}\n{_readable(tail)}"


def _readable(data: bytes) -> str:
    return plain(data.decode(errors="replace")).rstrip()
