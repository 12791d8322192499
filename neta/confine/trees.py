"""Starts a program under a keeper and hands over its stdio: the one way that a worker's process comes to exist."""

import marshal
import os
import socket
import subprocess
import sys
import threading
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import anyio
import psutil

from neta.base.errors import Refused
from neta.base.files import write_private
from neta.base.tasks import task_group
from neta.confine import keeper, orphans
from neta.confine.ancestry import KEEPER_FILE
from neta.confine.pipes import Pipe


@dataclass(frozen=True)
class Program:
    argv: Sequence[str]
    env: Mapping[str, str]
    directory: Path
    grace: float = 0  # how long the tree gets to leave by itself once stdin has closed


class ProcessTree:
    """A running program. Its stdout and stderr reach their end once the whole tree is gone."""

    def __init__(self, stdin: Pipe, stdout: Pipe, stderr: Pipe, control: socket.socket) -> None:
        self.stdin, self.stdout, self.stderr = stdin, stdout, stderr
        self.code: int | None = None
        self.launch_error: str | None = None
        self.exited = anyio.Event()  # the program itself
        self.gone = anyio.Event()  # and all that it started
        self._control = control

    def end(self) -> None:
        self.stdin.close()
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)

    @property
    def exit_description(self) -> str:
        if self.launch_error:
            return f"could not start {self.launch_error}"
        if self.code is None:
            return "was ended, because its keeper process died"
        return f"was killed by signal {-self.code}" if self.code < 0 else f"exited with code {self.code}"


class ProcessTrees:
    """All the trees of one session."""

    def __init__(self, session_folder: Path, mark: str = "") -> None:
        # A copy, so that an upgrade under a live session cannot change the keeper beneath its hub.
        self._script = session_folder / KEEPER_FILE
        self._source = Path(keeper.__file__).read_bytes()
        self._session = mark or session_folder.name
        self._keepers: set[int] = set()
        self._spawning = threading.Lock()  # a keeper that is not yet listed would be taken for an orphan
        self.survivors: set[int] = set()  # processes that even SIGKILL did not end

    def end_leftovers(self) -> None:
        """Make sure that nothing of an earlier hub's trees is alive."""
        if left := orphans.end_all(lambda: orphans.marked(f"{self._session}/")):
            raise Refused(
                f"Processes of this session's last run are still alive and cannot be ended: {left}. "
                "End them yourself, then try again."
            )

    @asynccontextmanager
    async def start(self, label: str, program: Program) -> AsyncIterator[ProcessTree]:
        """`label` says whose rights the processes have. When the block is left, all of them are dead."""
        mark = f"{self._session}/{os.urandom(6).hex()}"
        with self._spawning:
            process, tree, control = self._spawn(label, program, mark)
        async with task_group() as tasks:
            tasks.start_soon(self._follow, process, tree, control, mark, program)
            try:
                yield tree
            finally:
                tree.end()
                with anyio.CancelScope(shield=True):
                    await tree.gone.wait()
                tree.stdout.close()
                tree.stderr.close()

    def _spawn(
        self, label: str, program: Program, mark: str
    ) -> tuple[subprocess.Popen[bytes], ProcessTree, socket.socket]:
        opened: list[int] = []
        try:
            if not self._keepers and not (self._script.exists() and self._script.read_bytes() == self._source):
                write_private(self._script, self._source)
            for _ in range(3):
                opened += os.pipe()
            opened += [end.detach() for end in socket.socketpair()]
            its_stdin, stdin, stdout, its_stdout, stderr, its_stderr, ours, its_control = opened
            process = subprocess.Popen(
                [sys.executable, "-I", "-S", str(self._script), label, str(its_control)],
                stdin=its_stdin,
                stdout=its_stdout,
                stderr=its_stderr,
                pass_fds=[its_control],
                env={**program.env, orphans.MARK: mark},
                cwd="/",
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            for descriptor in opened:
                os.close(descriptor)
            raise Refused(f"Cannot start a process: {error}. Free memory or disk space, then try again.") from error
        for descriptor in (its_stdin, its_stdout, its_stderr, its_control):
            os.close(descriptor)
        self._keepers.add(process.pid)
        control = socket.socket(fileno=ours)
        return process, ProcessTree(Pipe(stdin), Pipe(stdout), Pipe(stderr), control), control

    async def _follow(
        self, process: subprocess.Popen[bytes], tree: ProcessTree, control: socket.socket, mark: str, program: Program
    ) -> None:
        with anyio.CancelScope(shield=True), control:
            line = Pipe(os.dup(control.fileno()))
            with suppress(anyio.BrokenResourceError):
                await line.send(marshal.dumps((list(program.argv), str(program.directory), program.grace)))
            async for report in line:
                word, _, rest = report.decode(errors="replace").strip().partition(" ")
                tree.code, tree.launch_error = (int(rest), None) if word == "exit" else (None, rest)
                tree.exited.set()
            line.close()
            # The keeper's socket closes as it exits, so this wait is over at once.
            clean = process.wait() == 0
            self._keepers.discard(process.pid)
            if not clean or sys.platform != "linux":
                tree.stdin.close()
                self.survivors.update(await anyio.to_thread.run_sync(orphans.end_all, lambda: self._orphans(mark)))
            tree.exited.set()
            tree.gone.set()

    def _orphans(self, mark: str) -> list[psutil.Process]:
        with self._spawning:
            adopted = orphans.adopted(self._keepers)
        return adopted + orphans.marked(mark)
