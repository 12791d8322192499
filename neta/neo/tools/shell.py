"""The shell tool, and the job tool for what it leaves running."""

import os
import re
import shlex
import time
from pathlib import Path
from typing import Annotated

import anyio
from msgspec import Struct

from neta.base.errors import Refused
from neta.confine.commands import Completed, shell
from neta.confine.processes import PARTING_SECONDS
from neta.confine.trees import Program
from neta.neo.base.actions import Action, Effect, ToolOutput
from neta.neo.base.schema import UNLISTED, about
from neta.neo.providers.keys import environment_without_keys
from neta.neo.tools.base import tool
from neta.neo.tools.commands import Command
from neta.neo.tools.context import ToolContext
from neta.neo.tools.output import Output
from neta.neo.tools.workspace import WorkspaceBounds

LONGEST_SECONDS = 3600
COMMAND_LIMIT = 100_000
# Nobody is there to answer a pager, an editor or a password prompt.
_UNATTENDED = {"PAGER": "cat", "GIT_PAGER": "cat", "GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0"}


class Shell(Struct):
    command: str
    timeout_seconds: Annotated[float, about("Default 120", least=0.01)] = 120
    background: Annotated[bool, UNLISTED] = False
    cwd: Annotated[str, UNLISTED] = ""


class Job(Struct):
    id: int
    wait_seconds: Annotated[float, about(least=0)] = 0
    stop: bool = False


def report(finished: Completed, seconds: float) -> ToolOutput:
    return _report(finished.output, finished.code, seconds)


def _report(text: str, code: int | None, seconds: float) -> ToolOutput:
    if code == 0:
        return ToolOutput(text or "[No output; exit code 0.]")
    if code is None:
        ending = f"[Timed out after {seconds:g} s, and was killed. Raise timeout_seconds, or run it with &.]"
    else:
        ending = f"[Killed by signal {-code}.]" if code < 0 else f"[Exit code {code}.]"
    return ToolOutput(_lines(text, ending), failed=True)


def _prepare(arguments: Shell, context: ToolContext) -> Action:
    text, workspace = arguments.command, context.workspace
    if not text.strip() or len(text) > COMMAND_LIMIT:
        raise Refused(f"A command must have 1 to {COMMAND_LIMIT:,} characters. Put a longer script in a file.")
    seconds = min(arguments.timeout_seconds, LONGEST_SECONDS)
    alone = _without_ampersand(text)
    if arguments.cwd:
        entering = _entering(arguments.cwd, alone or text, workspace)
        text, alone = entering + text, alone and entering + alone
    argv, objection = shell(alone or text), "it may write"
    if context.permissions.mode != "auto":
        from neta.confine import guard, sandbox

        objection = guard.objection(text, workspace.root, workspace.scratch) or ""
        if not objection:  # it runs unasked, so the kernel holds it to the guard's verdict
            argv = sandbox.detect().wrap(argv, context.layout.protected, workspace.scratch)
    output = Output(context.logs, workspace.shown, context.result_limit - 600)

    async def run() -> ToolOutput:
        env = environment_without_keys(context.config) | _UNATTENDED | {"PWD": str(workspace.root)}
        program = Program(argv, env | dict(context.processes.marks), workspace.root, converses=False, lingers=True)
        began, command = time.time(), Command(text, output)
        await command.start(context.processes, program)
        try:
            return await _follow(command, bool(alone) or arguments.background, seconds, context)
        except BaseException:
            await command.stop()
            raise
        finally:
            if objection:
                context.files.command_ran(began, time.time())

    effect: Effect = "change" if objection else "none"
    return Action(f"shell {text}", run, effect, "execute", why=objection, grant=text, so_far=output.take, command=text)


async def _follow(command: Command, background: bool, seconds: float, context: ToolContext) -> ToolOutput:
    """A job that fails at once is answered as any command is, which saves the model a look at its log."""
    tree = command.tree
    exited = await command.watch(tree.exited, PARTING_SECONDS if background else seconds, context.progress)
    if exited:
        with anyio.move_on_after(PARTING_SECONDS):
            await tree.gone.wait()
    elif not background:
        await command.stop()
        return _report(command.take(), None, seconds)
    if exited and tree.code is None:
        await command.stop()
        raise Refused(_lines(command.take(), f"The command {tree.exit_description}."))
    if tree.gone.is_set():
        return _report(command.take(), tree.code, seconds)
    command.left_behind = exited
    context.commands.make_job(command)
    said = command.take()
    result = _report(said, tree.code, seconds) if tree.code else ToolOutput(said)
    job = f"What it left running is job {command.id}" if exited else f"It runs on as job {command.id}"
    note = f"[{job}; {command.output.whereabouts} as it comes. Its end is reported, or wait with `job`.]"
    return ToolOutput(_lines(result.text, note), result.failed)


def _entering(folder: str, text: str, workspace: WorkspaceBounds) -> str:
    """What to put before a command. It is part of the command, so that it is seen and judged with it."""
    place = Path(os.path.realpath(workspace.root / os.path.expanduser(folder)))
    if not place.is_dir():
        raise Refused(f"{folder} is not a folder, so the command was not run.")
    joint = " || exit\n" if re.search(r"[;\n&]|\|\|", text.replace("&&", "")) else " && "
    return "" if place == workspace.root else f"cd {shlex.quote(workspace.shown(place))}{joint}"


def _without_ampersand(text: str) -> str | None:
    """The command, if all of it is put in the background. Run without the &, it has an exit code to report."""
    if not re.search(r"(?<![&\\])&\Z", text.rstrip()):
        return None
    from neta.confine.guard.syntax import Source
    from neta.confine.guard.words import Objection

    try:
        parts = [node.type for node in Source(text).root.children]
    except Objection:
        return None
    return text.rstrip()[:-1] if parts[1:] == ["&"] else None


def _prepare_job(arguments: Job, context: ToolContext) -> Action:
    job = context.commands.job(arguments.id)

    async def run() -> ToolOutput:
        if arguments.stop:
            await job.stop()
        ended = await job.watch(job.tree.gone, min(arguments.wait_seconds, LONGEST_SECONDS), context.progress)
        job.reported = ended
        failed = ended and not job.stopped and not job.left_behind and job.tree.code != 0
        return ToolOutput(_lines(job.take(), f"[Job {job.id} {job.state}.]"), failed)

    return Action(f"job {job.id}{' stop' * arguments.stop}: {job.text}", run, "none", "execute")


def _lines(*parts: str) -> str:
    return "\n".join(filter(None, parts))


SHELL = tool(
    "shell",
    "Run a bash command in the workspace, with no input. Each starts afresh; end one with & to make it a job.",
    Shell,
    _prepare,
)
JOB = tool("job", "Get a job's new output, wait for its end, or stop it.", Job, _prepare_job)
