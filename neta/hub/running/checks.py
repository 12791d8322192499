"""The host's own runs of a worker's verify and setup commands."""

from collections.abc import Sequence
from dataclasses import dataclass

from neta.backends.specs import WorkerSpec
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
class FailedCheck:
    command: str
    exit_description: str
    output: str

    def __str__(self) -> str:
        return f"`{one_line(self.command)}` {self.exit_description}" + (f":\n{self.output}" if self.output else ".")


def refuse_denied(session: Session, command: str) -> None:
    """A command that an agent asks the host to run is held to the same rules as one that it runs itself."""
    if prefix := denied_prefix(command, session.settings.writers.deny):
        raise Refused(f"`{prefix}` is denied (writers.deny), in a check too. Only neta_exec can run it.")


def in_a_copy(spec: WorkerSpec, command: str) -> Program:
    """For a reader: the command runs in a throw-away copy, and the original stays read-only even by its full path."""
    return Program(spec.read_only(own_command("try", "--", *shell(command))), spec.env, spec.directory)


async def first_failed_check(
    session: Session, worker_id: str, spec: WorkerSpec, commands: Sequence[str]
) -> FailedCheck | None:
    """Run the commands in order, until one fails."""
    seconds = session.settings.limits.verify_seconds
    for command in commands:
        program = Program(shell(command), spec.env, spec.directory) if spec.writer else in_a_copy(spec, command)
        session.journal.add(worker_id, Kind.HOST, f"the host runs: {command}")
        done = await run_command(session.trees, worker_id, program, session.new_log(f"{worker_id}-check"), seconds)
        if done.code != 0:
            return FailedCheck(command, done.exit_description, excerpt(done.log, OUTPUT_SHOWN))
    return None
