"""The model's commands while they run, and the jobs: those that go on after their call has been answered."""

import time
from collections.abc import Awaitable, Callable

import anyio

from neta.base.errors import Refused
from neta.base.text import one_line
from neta.confine.processes import Processes
from neta.confine.trees import ProcessTree, Program
from neta.neo.tools.output import Output

Progress = Callable[[str], Awaitable[None]]
FRAME_SECONDS = 0.05  # between two pieces for the screen
REPORT_BYTES = 2000  # of a job's output, in the note of its end


class Command:
    tree: ProcessTree  # once it has started

    def __init__(self, text: str, output: Output) -> None:
        self.text, self.output, self.began = text, output, time.monotonic()
        self.id = 0  # once it is a job
        self.left_behind = False  # the job is what the command left running, so its exit code is unknown
        self.stopped = self.reported = False

    async def start(self, processes: Processes, program: Program) -> None:
        self.tree = await processes.launch(program, self.output.add)

    async def watch(self, until: anyio.Event, seconds: float, progress: Progress) -> bool:
        """Pass its output on until the event, and say whether that came in time."""
        deadline = time.monotonic() + seconds
        while True:
            with anyio.move_on_after(min(FRAME_SECONDS, deadline - time.monotonic())):
                await until.wait()
            if until.is_set() or time.monotonic() >= deadline:
                return until.is_set()
            if piece := self.output.take_live():
                await progress(piece)

    async def stop(self) -> None:
        self.stopped = not self.tree.gone.is_set()
        self.tree.end()
        with anyio.CancelScope(shield=True):
            await self.tree.gone.wait()

    def take(self, limit: int | None = None) -> str:
        self.collect()
        return self.output.take() if limit is None else self.output.take(limit)

    def collect(self) -> None:
        """What is still in the pipe."""
        try:
            self.output.add(self.tree.stdout.waiting())
        except anyio.ClosedResourceError:
            return  # it was read to the end before it closed

    @property
    def state(self) -> str:
        if not self.tree.gone.is_set():
            return f"is running, for {time.monotonic() - self.began:.0f} s so far"
        if self.stopped:
            return "was stopped"
        return "has ended, with an unknown exit code" if self.left_behind else self.tree.exit_description


class Commands:
    def __init__(self) -> None:
        self._jobs: dict[int, Command] = {}

    @property
    def started(self) -> int:
        """How many jobs there have been."""
        return len(self._jobs)

    def make_job(self, command: Command) -> None:
        command.id = len(self._jobs) + 1
        command.output.start_log()
        self._jobs[command.id] = command

    def job(self, number: int) -> Command:
        if number not in self._jobs:
            known = "; ".join(f"{job.id}: {one_line(job.text, 60)}" for job in self._jobs.values())
            raise Refused(f"There is no job {number}. " + (f"The jobs are {known}." if known else "None was started."))
        return self._jobs[number]

    def running(self) -> list[Command]:
        return [job for job in self._jobs.values() if not job.tree.gone.is_set()]

    def take_endings(self) -> list[tuple[str, str]]:
        """A sentence and the last output of each job that has ended, once."""
        ended = [job for job in self._jobs.values() if job.tree.gone.is_set() and not job.reported]
        for job in ended:
            job.reported = True
        return [(f"Job {job.id} ({one_line(job.text, 80)}) {job.state}.", job.take(REPORT_BYTES)) for job in ended]
