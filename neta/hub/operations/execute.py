"""neta_exec: the leader's one way to run a command outside the sandbox."""

import os
import shlex

import anyio
from pydantic import Field

from neta.backends.asking import Asked
from neta.base.errors import Refused
from neta.base.text import one_line
from neta.confine.ancestry import LEADER
from neta.confine.commands import excerpt, run_command
from neta.confine.trees import Program
from neta.hub.background import BackgroundJob
from neta.hub.operations.kinds import Arguments, Call, Operation, Reply
from neta.hub.session import Session
from neta.repo.handoff import compare
from neta.repo.names import listing
from neta.repo.snapshot import Snapshot, snapshot

OUTPUT_SHOWN = 12_000
DEFAULT_SECONDS = 600
FIRST_LOOK_SECONDS = 1  # a server that cannot start usually says so at once


class Execution(Arguments):
    argv: list[str] = Field(min_length=1, max_length=10_000, description="Not a shell line")
    cwd: str = ""
    timeout_seconds: float | None = Field(None, gt=0, description=f"Default {DEFAULT_SECONDS}")
    background: bool = Field(False, description="Leave it running, until neta_kill or the session's end")


async def execute(call: Call, given: Execution) -> Reply:
    session, said = call.hub.session, []
    if session.store.about().unattended and session.settings.leader.exec != "allow":
        raise Refused("Nobody is here to approve a command (leader.exec is `ask`). Delegate it to a worker.")
    directory = session.project.directory / os.path.expanduser(given.cwd.replace("\0", "?"))
    if not os.path.isdir(directory):
        raise Refused(f"cwd: {one_line(str(directory))} is not a directory. Give one that exists.")
    if session.store.about().driven and session.settings.leader.exec != "allow":  # it has no CLI that would ask
        answer = await session.questions.ask(
            LEADER, Asked("neta_exec", "command", shlex.join(given.argv)), str(directory)
        )
        if not answer.allowed:
            raise Refused(f"The command did not run: {answer.reason}")
        said = [f"Before it ran, {answer.reason}"] if answer.explained else []
    with session.store.editing_about() as about:
        about.commands += 1
    number, line = about.commands, one_line(shlex.join(given.argv))
    program = Program(given.argv, session.environment(session.scratch(LEADER)), directory)
    log = session.folder / "files" / f"exec-{number}.log"

    if given.background:
        job = BackgroundJob(f"bg{number}", line, log)
        call.hub.background.start(job, program, given.timeout_seconds)
        with anyio.move_on_after(FIRST_LOOK_SECONDS):
            await job.over.wait()
        lines = [f"{job} (neta_inspect and neta_kill take its id)"]
    else:
        before = await _snapshot(session)
        done = await run_command(session.trees, LEADER, program, log, given.timeout_seconds or DEFAULT_SECONDS)
        lines = [f"`{line}` {done.exit_description} ({done.seconds:.1f} s).", *await _changes(call, before)]
    if number > 1:
        lines.append(
            f"Repeated use: this is neta_exec call {number} of the session. Work of several steps is a worker's."
        )
    output = excerpt(log, OUTPUT_SHOWN) if log.exists() else ""
    return Reply("\n".join([*said, *lines, f"output:\n{output}" if output else "no output"]))


async def _snapshot(session: Session) -> Snapshot | None:
    try:
        return await anyio.to_thread.run_sync(snapshot, session.project.directory)
    except (Refused, OSError):
        return None  # the command may be the very one that repairs the repository


async def _changes(call: Call, before: Snapshot | None) -> list[str]:
    session = call.hub.session
    after = await _snapshot(session)
    if before is None or after is None:
        return ["Whether it changed the working tree is unknown."] if session.project.layout.git_dir else []
    if before == after:
        return []
    handoff = await anyio.to_thread.run_sync(compare, session.project.directory, before, after)
    what = listing(handoff.changed) or "its index, branch or commit"
    holder = call.hub.supervisor.schedule.slot.holder
    if holder:
        return [f"The working tree changed meanwhile, by this command or by {holder}, which is writing: {what}"]
    return [f"The command changed the working tree: {what}"]


EXEC = Operation(
    Execution,
    execute,
    "Run one command outside the sandbox, with the user's approval: a test run, git push. Never a way to edit files.",
)
