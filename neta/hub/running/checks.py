"""The host's own runs of a worker's verify and setup commands."""

from collections.abc import Sequence
from dataclasses import replace

from neta.backends.specs import WorkerSpec
from neta.base.errors import Refused
from neta.base.home import own_command
from neta.confine.checks import Check, run_check
from neta.confine.commands import shell
from neta.confine.denylist import denied_prefix
from neta.confine.refusals import advice
from neta.confine.trees import Program
from neta.hub.running.bounds import note_refusals
from neta.hub.session import Session
from neta.store.records import Kind
from neta.team.change import CheckRun


def refuse_denied(session: Session, command: str) -> None:
    """A command that an agent asks the host to run is held to the same rules as one that it runs itself."""
    if prefix := denied_prefix(command, session.settings.writers.deny):
        raise Refused(f"`{prefix}` is denied (writers.deny), in a check too. Only neta_exec can run it.")


def in_a_copy(spec: WorkerSpec, command: str) -> Program:
    """For a reader: the command runs in a throw-away copy, and the original stays read-only even by its full path."""
    return Program(spec.read_only(own_command("try", "--", *shell(command))), spec.env, spec.directory)


async def first_failed_check(
    session: Session, worker_id: str, spec: WorkerSpec, commands: Sequence[str], runs: list[CheckRun] | None = None
) -> Check | None:
    """Run the commands in order, until one fails. Each is added to `runs`."""
    seconds = session.settings.limits.verify_seconds
    for command in commands:
        here = Program(spec.confined(shell(command)), spec.env, spec.directory)
        program = here if spec.writer else in_a_copy(spec, command)
        session.journal.add(worker_id, Kind.HOST, f"the host runs: {command}")
        check = await run_check(
            session.trees, worker_id, command, program, session.new_log(f"{worker_id}-check"), seconds
        )
        if runs is not None:
            runs.append(CheckRun(command=command, passed=check.passed, seconds=check.seconds, output=check.output))
        refused = note_refusals(spec, command, check.output)
        if not check.passed:
            return replace(check, output=f"{check.output}\n[neta: {advice(refused)}]") if refused else check
    return None
