"""Commands that the leader has left running, such as a development server."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from neta.base.errors import Refused
from neta.confine.descent import LEADER
from neta.confine.trees import Program, Trees
from neta.hub.running.commands import run_command

RUNNING_LIMIT = 20


@dataclass
class Job:
    id: str
    command: str
    log: Path
    fate: str = "is running"
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    over: anyio.Event = field(default_factory=anyio.Event)

    def __str__(self) -> str:
        return f"{self.id} `{self.command}` {self.fate}; its output goes to {self.log}"

    async def end(self) -> None:
        self.scope.cancel()
        await self.over.wait()


class Background:
    def __init__(self, trees: Trees, tasks: TaskGroup) -> None:
        self._trees, self._tasks = trees, tasks
        self.jobs: dict[str, Job] = {}

    def running(self) -> list[Job]:
        return [job for job in self.jobs.values() if not job.over.is_set()]

    def start(self, job: Job, program: Program, seconds: float | None) -> None:
        if len(self.running()) >= RUNNING_LIMIT:
            raise Refused(
                f"{RUNNING_LIMIT} commands run in the background, which is the limit. End one with neta_kill."
            )
        self.jobs[job.id] = job
        self._tasks.start_soon(self._run, job, program, seconds)

    async def _run(self, job: Job, program: Program, seconds: float | None) -> None:
        fate = "was stopped"
        try:
            with job.scope:
                fate = (await run_command(self._trees, LEADER, program, job.log, seconds)).fate
        except (Refused, OSError) as refusal:
            logging.error("%s", refusal)
            fate = f"could not start ({refusal})"
        finally:
            job.fate = fate
            job.over.set()
