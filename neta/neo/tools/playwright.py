"""playwright_cli: the official @playwright/cli package, run through npx and never through a shell."""

import os
import shlex

from msgspec import Struct

from neta.base.errors import Refused
from neta.neo.base.actions import Action, ToolOutput
from neta.neo.providers.keys import environment_without_keys
from neta.neo.tools.base import tool
from neta.neo.tools.context import ToolContext
from neta.neo.tools.shell import report

SECONDS = 180


class PlaywrightArguments(Struct):
    args: list[str] | str


def _prepare(arguments: PlaywrightArguments, context: ToolContext) -> Action:
    try:
        words = shlex.split(arguments.args) if isinstance(arguments.args, str) else arguments.args
    except ValueError as error:
        raise Refused(f"args cannot be split ({error}). Give it as a list.") from error
    if not words:
        raise Refused('args is empty. Give a command, such as ["open", "https://example.com"].')
    argv = ["npx", "--yes", os.environ.get("NEO_PLAYWRIGHT_CLI_PACKAGE") or "@playwright/cli", *words]

    async def run() -> ToolOutput:
        env = environment_without_keys(context.config)
        finished = await context.processes.run(argv, context.workspace.root, env, SECONDS)
        if finished.code is None:
            raise Refused(f"{finished.output}\n[Stopped after {SECONDS} s.]".strip())
        return report(finished, SECONDS)

    title = f"playwright_cli {shlex.join(words)}"
    return Action(title, run, "change", "execute", why="it runs a package from npm", grant=words[0])


PLAYWRIGHT_CLI = tool("playwright_cli", "Run one Playwright CLI command.", PlaywrightArguments, _prepare)
