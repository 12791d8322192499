"""Starts a program under a keeper and hands over its stdio: the one way that a tree comes to exist."""

import marshal
import os
import socket
import subprocess
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import anyio

from neta.base.errors import Refused
from neta.base.files import write_private
from neta.base.tasks import task_group
from neta.confine import keeper
from neta.confine.pipes import Pipe

if TYPE_CHECKING:  # psutil, and so `orphans`, is slow to import and seldom needed
    import psutil

KEEPERS_ADOPT = sys.platform == "linux"  # elsewhere a daemon escapes its keeper, and is found by its mark


@dataclass(frozen=True)
class Program:
    argv: Sequence[str]
    env: Mapping[str, str]
    directory: Path
    grace: float = 0  # how long the tree gets to leave by itself once stdin has closed
    converses: bool = True  # if not, it has no input, and its stderr joins its stdout
    lingers: bool = False  # what it leaves in the background lives on, until the tree is ended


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


class _Keeper(NamedTuple):
    """One that awaits its orders."""

    mark: str
    ends: tuple[int, int, int, int]  # ours, of its stdin, stdout, stderr and socket
    reap: Callable[[], None]


def _marked(env: Mapping[str, str], mark: str) -> dict[str, str]:
    return {**env, keeper.MARK: f"{env.get(keeper.MARK, '')} {mark}".lstrip()}


class TreeStarter(ABC):
    def __init__(self, owner: str) -> None:
        """`owner` opens the mark of each tree, by which `end_leftovers` finds it after a crash."""
        self._owner = owner
        self._trees: set[ProcessTree] = set()
        self.survivors: set[int] = set()  # processes that even SIGKILL did not end

    @asynccontextmanager
    async def start(self, label: str, program: Program) -> AsyncIterator[ProcessTree]:
        """`label` says whose rights the processes have. When the block is left, all of them are dead."""
        mark, (stdin, stdout, stderr, ours), reap = self._keeper_for(label, program.env)
        program = replace(program, env=_marked(program.env, mark))
        control = socket.socket(fileno=ours)
        tree = ProcessTree(Pipe(stdin), Pipe(stdout), Pipe(stderr), control)
        self._trees.add(tree)
        async with task_group() as tasks:
            tasks.start_soon(self._follow, tree, control, program, mark, reap)
            try:
                yield tree
            finally:
                tree.end()
                with anyio.CancelScope(shield=True):
                    await tree.gone.wait()
                tree.stdout.close()
                tree.stderr.close()

    def _keeper_for(self, label: str, env: Mapping[str, str]) -> _Keeper:
        mark = f"{self._owner}/{os.urandom(6).hex()}"
        opened: list[int] = []
        try:
            for _ in range(3):
                opened += os.pipe()
            opened += [end.detach() for end in socket.socketpair()]
            its_stdin, stdin, stdout, its_stdout, stderr, its_stderr, ours, its_control = opened
            reap = self._start_keeper(label, _marked(env, mark), [its_stdin, its_stdout, its_stderr, its_control])
        except (OSError, ValueError) as error:
            for descriptor in opened:
                os.close(descriptor)
            raise Refused(f"Cannot start a process: {error}. Free memory or disk space, then try again.") from error
        for descriptor in (its_stdin, its_stdout, its_stderr, its_control):
            os.close(descriptor)
        return _Keeper(mark, (stdin, stdout, stderr, ours), reap)

    @abstractmethod
    def _start_keeper(self, label: str, env: Mapping[str, str], descriptors: list[int]) -> Callable[[], None]:
        """Give a keeper stdin, stdout, stderr and its socket. Returns what to call once it has exited."""

    def _end_orphans(self, mark: str) -> list[int]:
        from neta.confine import orphans

        return orphans.end_all(lambda: orphans.marked(mark))

    async def _follow(
        self, tree: ProcessTree, control: socket.socket, program: Program, mark: str, reap: Callable[[], None]
    ) -> None:
        with anyio.CancelScope(shield=True), control:
            line, clean = Pipe(os.dup(control.fileno())), False
            place = (list(program.argv), dict(program.env), str(program.directory))
            with suppress(anyio.BrokenResourceError):
                await line.send(marshal.dumps((*place, program.grace, program.converses, program.lingers)))
            async for reports in line:
                for report in reports.decode(errors="replace").splitlines():
                    word, _, rest = report.partition(" ")
                    if not (clean := word == "gone"):
                        tree.code, tree.launch_error = (int(rest), None) if word == "exit" else (None, rest)
                        tree.exited.set()
            line.close()
            reap()  # the keeper's socket closes as it exits, so this is over at once
            if not clean or not (KEEPERS_ADOPT or program.lingers):
                tree.stdin.close()
                self.survivors.update(await anyio.to_thread.run_sync(self._end_orphans, mark))
            tree.exited.set()
            tree.gone.set()
            self._trees.remove(tree)


class ProcessTrees(TreeStarter):
    """All the trees of one session. Each keeper has its label on its command line, where `ancestry` reads it."""

    def __init__(self, session_folder: Path, mark: str = "") -> None:
        super().__init__(mark or session_folder.name)
        # A copy, so that an upgrade under a live session cannot change the keeper beneath its hub.
        self._script = session_folder / keeper.COPY
        self._source = Path(keeper.__file__).read_bytes()
        self._keepers: dict[int, subprocess.Popen[bytes]] = {}
        self._ahead: dict[str, tuple[_Keeper, subprocess.Popen[bytes]]] = {}  # by label
        self._spawning = threading.Lock()  # a keeper that is not yet listed would be taken for an orphan

    def end_leftovers(self) -> None:
        end_leftovers(self._owner)

    def start_ahead(self, labels: Collection[str], env: Mapping[str, str]) -> None:
        """Have a keeper waiting for the next tree of each of these labels, and of no other."""
        for label in self._ahead.keys() - set(labels):
            self._dismiss(label)
        for label in set(labels) - self._ahead.keys():
            self._ahead[label] = super()._keeper_for(label, env), next(reversed(self._keepers.values()))

    def _keeper_for(self, label: str, env: Mapping[str, str]) -> _Keeper:
        if label in self._ahead:
            if self._ahead[label][1].poll() is None:
                return self._ahead.pop(label)[0]
            self._dismiss(label)
        return super()._keeper_for(label, env)

    def _dismiss(self, label: str) -> None:
        waiting, process = self._ahead.pop(label)
        process.kill()
        waiting.reap()
        for descriptor in waiting.ends:
            os.close(descriptor)

    def _start_keeper(self, label: str, env: Mapping[str, str], descriptors: list[int]) -> Callable[[], None]:
        with self._spawning:
            none_at_work = len(self._keepers) == len(self._ahead)
            if none_at_work and not (self._script.exists() and self._script.read_bytes() == self._source):
                write_private(self._script, self._source)
            process = run_keeper(self._script, label, env, descriptors)
            self._keepers[process.pid] = process

        def reap() -> None:
            process.wait()
            self._keepers.pop(process.pid, None)

        return reap

    def _end_orphans(self, mark: str) -> list[int]:
        from neta.confine import orphans

        def found() -> "list[psutil.Process]":
            with self._spawning:
                adopted = orphans.adopted(self._keepers)
            return adopted + orphans.marked(mark)

        return orphans.end_all(found)


def run_keeper(script: Path, label: str, env: Mapping[str, str], descriptors: list[int]) -> subprocess.Popen[bytes]:
    stdin, stdout, stderr, control = descriptors
    argv = [sys.executable, "-I", "-S", str(script), label, str(control)]
    return subprocess.Popen(
        argv, stdin=stdin, stdout=stdout, stderr=stderr, pass_fds=[control], env=env, cwd="/", start_new_session=True
    )


def end_leftovers(owner: str) -> None:
    """Make sure that nothing is alive of the trees of an earlier run, which was killed. It blocks."""
    from neta.confine import orphans

    if left := orphans.end_all(lambda: orphans.marked(f"{owner}/")):
        raise Refused(
            f"Processes of the last run are still alive and cannot be ended: {left}. End them yourself, then try again."
        )
