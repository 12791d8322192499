"""Commands that the leader has left running, such as a development server."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from neta.base.errors import Refused
from neta.confine.ancestry import LEADER
from neta.confine.commands import run_command
from neta.confine.trees import ProcessTrees, Program

RUNNING_LIMIT = 20


@dataclass
class BackgroundJob:
    id: str
    command: str
    log: Path
    exit_description: str = "is running"
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    over: anyio.Event = field(default_factory=anyio.Event)

    def __str__(self) -> str:
        return f"{self.id} `{self.command}` {self.exit_description}; its output goes to {self.log}"

    async def end(self) -> None:
        self.scope.cancel()
        await self.over.wait()


class Background:
    def __init__(self, trees: ProcessTrees, tasks: TaskGroup) -> None:
        self._trees, self._tasks = trees, tasks
        self.jobs: dict[str, BackgroundJob] = {}

    def running(self) -> list[BackgroundJob]:
        return [job for job in self.jobs.values() if not job.over.is_set()]

    def start(self, job: BackgroundJob, program: Program, seconds: float | None) -> None:
        if len(self.running()) >= RUNNING_LIMIT:
            raise Refused(
                f"{RUNNING_LIMIT} commands run in the background, which is the limit. End one with neta_kill."
            )
        self.jobs[job.id] = job
        self._tasks.start_soon(self._run, job, program, seconds)

    async def _run(self, job: BackgroundJob, program: Program, seconds: float | None) -> None:
        exit_description = "was stopped"
        try:
            with job.scope:
                exit_description = (await run_command(self._trees, LEADER, program, job.log, seconds)).exit_description
        except (Refused, OSError) as refusal:
            logging.error("%s", refusal)
            exit_description = f"could not start ({refusal})"
        finally:
            job.exit_description = exit_description
            job.over.set()
