"""Where a worker's agent and commands run. `ThisMachine` serves a hub's local workers, and a far side's one."""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Protocol

from neta.backends.agent import Agent, AgentLaunch, open_agent
from neta.backends.backend import Backend
from neta.backends.specs import WorkerSpec
from neta.base.home import own_command
from neta.confine.commands import Completed, run_command, shell
from neta.confine.trees import ProcessTrees, Program
from neta.places.bounds import note_refusals
from neta.places.members import new_log

# A reader's check and anybody's trial run in a throw-away copy. A set-up runs at the top of the tree.
Use = Literal["check", "setup", "try"]


@dataclass(frozen=True)
class Ran:
    done: Completed
    refused: list[str]  # by its bounds, as far as the output shows


class Site(Protocol):
    def agent(self, backend: Backend, conversation: str | None, seconds: float) -> AbstractAsyncContextManager[Agent]:
        """When the block is left, every process of the agent is dead."""

    async def run(self, command: str, use: Use, seconds: float, limit: int) -> Ran:
        """`limit` is of the output that is given back. All of it is kept in a log."""

    async def refusals(self, command: str, output: str) -> list[str]:
        """What the output shows that the bounds refused. It is kept for the report."""


@dataclass(frozen=True)
class ThisMachine:
    trees: ProcessTrees
    worker_id: str
    spec: WorkerSpec
    top: Path  # of its working tree

    def agent(self, backend: Backend, conversation: str | None, seconds: float) -> AbstractAsyncContextManager[Agent]:
        return open_agent(self.trees, AgentLaunch(backend, self.spec, self.worker_id, seconds, conversation))

    async def run(self, command: str, use: Use, seconds: float, limit: int) -> Ran:
        spec = replace(self.spec, directory=self.top) if use == "setup" else self.spec
        if use == "try" or not spec.writer:  # the original stays read-only, even by its full path
            argv = spec.read_only(own_command("try", "--", *shell(command)))
        else:
            argv = spec.confined(shell(command))
        log = new_log(spec.session_folder, f"{self.worker_id}-{'try' if use == 'try' else 'check'}")
        program = Program(argv, spec.env, spec.directory)
        done = await run_command(self.trees, self.worker_id, program, log, seconds, limit)
        return Ran(done, [] if use == "try" else note_refusals(spec, command, done.output))

    async def refusals(self, command: str, output: str) -> list[str]:
        return note_refusals(self.spec, command, output)
