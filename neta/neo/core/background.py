"""Work that goes on beside a chat: a Ralph loop, or worktree agents."""

import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import anyio
from anyio.abc import TaskGroup
from msgspec import Struct, field

from neta.base.errors import Refused
from neta.base.tasks import task_group

Job = Callable[[Callable[[], None]], Awaitable[object]]


class BackgroundJobs(Struct):
    tasks: TaskGroup
    say: Callable[[str], None]  # tells the person; a screen puts its own here
    names: list[str] = field(default_factory=list)  # of the jobs that are running

    async def start(self, name: str, job: Job) -> None:
        """The job calls its argument once it is under way. A refusal is raised until then, and said afterwards."""
        under_way = anyio.Event()
        refusals: list[str] = []

        async def run() -> None:
            self.names.append(name)
            try:
                await job(under_way.set)
            except (Refused, OSError) as error:
                (self.say if under_way.is_set() else refusals.append)(str(error))
            finally:
                self.names.remove(name)
                under_way.set()

        self.tasks.start_soon(run)
        await under_way.wait()
        if refusals:
            raise Refused(refusals[0])


@asynccontextmanager
async def hosting(say: Callable[[str], None]) -> AsyncIterator[BackgroundJobs]:
    """A person who leaves stops the work. A script that reaches its end waits for it."""
    async with task_group() as tasks:
        background = BackgroundJobs(tasks, say)
        yield background
        if sys.__stdin__ and sys.__stdin__.isatty() and background.names:
            print(f"Stopping {', '.join(background.names)}. The work so far is kept.", file=sys.stderr)
            tasks.cancel_scope.cancel()
