"""The host's own runs of a worker's verify and setup commands."""

from collections.abc import Sequence
from dataclasses import dataclass

from neta.backends.orders import Job
from neta.base.errors import Refused
from neta.base.home import own_command
from neta.base.text import one_line
from neta.confine.denylist import denied_prefix
from neta.confine.trees import Program
from neta.hub.running.commands import excerpt, run_command, shell
from neta.hub.session import Session
from neta.store.records import Kind

OUTPUT_SHOWN = 4000


@dataclass(frozen=True)
class Miss:
    command: str
    fate: str
    output: str

    def __str__(self) -> str:
        return f"`{one_line(self.command)}` {self.fate}" + (f":\n{self.output}" if self.output else ".")


def refuse_denied(session: Session, command: str) -> None:
    """A command that an agent asks the host to run is held to the same rules as one that it runs itself."""
    if prefix := denied_prefix(command, session.settings.writers.deny):
        raise Refused(f"`{prefix}` is denied (writers.deny), in a check too. Only neta_exec can run it.")


def in_a_copy(job: Job, command: str) -> Program:
    """For a reader: the command runs in a throw-away copy, and the original stays read-only even by its full path."""
    return Program(job.read_only(own_command("try", "--", *shell(command))), job.env, job.directory)


async def first_miss(session: Session, worker_id: str, job: Job, commands: Sequence[str]) -> Miss | None:
    """Run the commands in order, until one fails."""
    seconds = session.settings.limits.verify_seconds
    for command in commands:
        program = Program(shell(command), job.env, job.directory) if job.writer else in_a_copy(job, command)
        session.journal.add(worker_id, Kind.HOST, f"the host runs: {command}")
        done = await run_command(session.trees, worker_id, program, session.new_log(f"{worker_id}-check"), seconds)
        if done.code != 0:
            return Miss(command, done.fate, excerpt(done.log, OUTPUT_SHOWN))
    return None
