"""The shell tool."""

from dataclasses import dataclass
from typing import Annotated

from neta.base.errors import Refused
from neta.confine.commands import OUTPUT_LIMIT, Completed, shell
from neta.neo.base.actions import Action, ToolOutput
from neta.neo.base.schema import about
from neta.neo.providers.keys import environment_without_keys
from neta.neo.tools.base import tool
from neta.neo.tools.context import ToolContext

LONGEST_SECONDS = 3600
COMMAND_LIMIT = 100_000
# Nobody is there to answer a pager, an editor or a password prompt.
_UNATTENDED = {"PAGER": "cat", "GIT_PAGER": "cat", "GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0"}


@dataclass
class Shell:
    command: str
    timeout_seconds: Annotated[float, about("Default 120", least=0.01)] = 120


def report(finished: Completed, seconds: float) -> ToolOutput:
    text = finished.output
    if finished.code == 0:
        return ToolOutput(text or "[No output; exit code 0.]")
    if finished.code is None:
        ending = f"[Timed out after {seconds:g} s, and was killed. Raise timeout_seconds, or run it with &.]"
    else:
        ending = f"[Killed by signal {-finished.code}.]" if finished.code < 0 else f"[Exit code {finished.code}.]"
    return ToolOutput(f"{text}\n{ending}".lstrip("\n"), failed=True)


def _prepare(arguments: Shell, context: ToolContext) -> Action:
    command, workspace = arguments.command, context.workspace
    if not command.strip() or len(command) > COMMAND_LIMIT:
        raise Refused(f"A command must have 1 to {COMMAND_LIMIT:,} characters. Put a longer script in a file.")
    seconds = min(arguments.timeout_seconds, LONGEST_SECONDS)
    argv, objection = shell(command), "it may write"
    if context.permissions.mode != "auto":
        from neta.confine import guard, sandbox

        objection = guard.objection(command, workspace.root, workspace.scratch) or ""
        if not objection:  # it runs unasked, so the kernel holds it to the guard's verdict
            argv = sandbox.detect().wrap(argv, context.layout.protected, workspace.scratch)

    async def run() -> ToolOutput:
        env = environment_without_keys(context.config) | _UNATTENDED | {"PWD": str(workspace.root)}
        limit = min(OUTPUT_LIMIT, context.result_limit - 300)
        return report(await context.processes.run(argv, workspace.root, env, seconds, limit), seconds)

    return Action(f"shell {command}", run, "change" if objection else "none", "execute", why=objection, grant=command)


SHELL = tool(
    "shell",
    "Run a bash command in the workspace, with no input. Each starts afresh; end one with & to leave it running.",
    Shell,
    _prepare,
)
