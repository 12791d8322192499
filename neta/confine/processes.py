"""The processes of one of Neo's conversations: many and short, so their keepers are forked, not started afresh."""

import hashlib
import os
import socket
import subprocess
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
from anyio.abc import TaskGroup, TaskStatus

from neta.base.errors import Refused
from neta.base.tasks import task_group
from neta.confine import keeper
from neta.confine.commands import OUTPUT_LIMIT, Completed, run_command
from neta.confine.trees import KEEPERS_ADOPT, ProcessTree, Program, TreeStarter, run_keeper

LABEL = "neo"
FORKER_SECONDS = 60
PARTING_SECONDS = 0.3


def name_for(place: Path) -> str:
    return hashlib.sha256(os.fsencode(place)).hexdigest()[:16]


def owner_for(place: Path) -> str:
    """`place` is a path that only the holder of a lease uses."""
    return f"neo-{name_for(place)}"


@asynccontextmanager
async def open_processes(owner: str = LABEL) -> AsyncIterator["Processes"]:
    """When the block is left, all that they started is dead, daemons included."""
    async with task_group() as tasks:
        processes = Processes(tasks, owner)
        try:
            yield processes
        finally:
            await processes.end_all()
            processes.stop_forker()


class Processes(TreeStarter):
    def __init__(self, tasks: TaskGroup, owner: str) -> None:
        super().__init__(f"{owner}/{os.urandom(6).hex()}")
        self._tasks = tasks
        self.marks: Mapping[str, str] = {}  # variables for every command
        self._forker: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    async def run(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], seconds: float, limit: int = OUTPUT_LIMIT
    ) -> Completed:
        """Returns when the command itself exits. What it leaves in the background lives until `end_all`."""
        program = Program(argv, {**env, **self.marks}, cwd, lingers=True)
        done: Completed = await self._tasks.start(run_command, self, LABEL, program, None, seconds, limit)
        if done.code is None and not done.timed_out:
            raise Refused(f"{done.output}\nThe command {done.exit_description}.".lstrip())
        return done

    async def launch(self, program: Program, hear: Callable[[bytes], None] | None = None) -> ProcessTree:
        """For a program that outlives the caller's task. `hear` gets its stdout, to the end."""

        async def listen(tree: ProcessTree, hear: Callable[[bytes], None]) -> None:
            async for chunk in tree.stdout:
                hear(chunk)

        async def hold(*, task_status: TaskStatus[ProcessTree]) -> None:
            async with self.start(LABEL, program) as tree, task_group() as tasks:
                if hear:
                    tasks.start_soon(listen, tree, hear)
                task_status.started(tree)
                await tree.gone.wait()
                tasks.cancel_scope.cancel()  # something outside the tree may hold the pipe
                if hear:
                    hear(tree.stdout.waiting())

        launched: ProcessTree = await self._tasks.start(hold)
        return launched

    async def jobs_in_background(self) -> bool:
        """The keeper of a command that left nothing needs a moment to say so."""
        with anyio.move_on_after(PARTING_SECONDS) as waiting:
            for tree in [tree for tree in self._trees if tree.exited.is_set()]:
                await tree.gone.wait()
        return waiting.cancelled_caught

    async def end_all(self) -> None:
        trees = list(self._trees)
        for tree in trees:
            tree.end()
        with anyio.CancelScope(shield=True):
            for tree in trees:
                await tree.gone.wait()
            if self._forker and not KEEPERS_ADOPT:
                self.survivors.update(await anyio.to_thread.run_sync(self._end_orphans, f"{self._owner}/"))

    def stop_forker(self) -> None:
        if self._forker:
            (process, requests), self._forker = self._forker, None
            requests.close()
            process.kill()
            process.wait()

    def get_ready(self) -> None:
        """Spares the first command the wait for Python to start."""
        with suppress(OSError):  # that command tries again, and reports it
            self._requests()

    def _requests(self) -> socket.socket:
        if not self._forker or self._forker[0].poll() is not None:
            self.stop_forker()
            ours, its = socket.socketpair()
            ours.settimeout(FORKER_SECONDS)
            with its:
                given = [*[subprocess.DEVNULL] * 3, its.fileno()]
                self._forker = run_keeper(Path(keeper.__file__), keeper.FORK, os.environ, given), ours
        return self._forker[1]

    def _start_keeper(self, label: str, env: Mapping[str, str], descriptors: list[int]) -> Callable[[], None]:
        requests = self._requests()
        socket.send_fds(requests, [b"."], descriptors)
        requests.recv(1)  # macOS may lose a descriptor that is closed before it has arrived
        return lambda: None
