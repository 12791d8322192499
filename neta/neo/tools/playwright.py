"""playwright_cli: the official @playwright/cli package, run through npx and never through a shell."""

import os
import shlex
from dataclasses import dataclass
from typing import TYPE_CHECKING

from neta.base.errors import Refused
from neta.neo.prompt.library import Skill
from neta.neo.providers.keys import environment_without_keys
from neta.neo.tools.base import Action, Output, tool
from neta.neo.tools.shell import report

if TYPE_CHECKING:
    from neta.neo.core.conversation import Conversation

SECONDS = 180

SKILL = Skill(
    "playwright-cli",
    "Drive a web page with Playwright",
    "With playwright_cli: `open URL`, `snapshot`, act on its refs (`click e15`, `fill e5 TEXT`), check with "
    "`snapshot` or `screenshot`, then `close`. `--help` lists the rest.",
)


@dataclass
class Arguments:
    args: list[str] | str


def _prepare(arguments: Arguments, conversation: "Conversation") -> Action:
    try:
        words = shlex.split(arguments.args) if isinstance(arguments.args, str) else arguments.args
    except ValueError as error:
        raise Refused(f"args cannot be split ({error}). Give it as a list.") from error
    if not words:
        raise Refused('args is empty. Give a command, such as ["open", "https://example.com"].')
    argv = ["npx", "--yes", os.environ.get("NEO_PLAYWRIGHT_CLI_PACKAGE") or "@playwright/cli", *words]

    async def run() -> Output:
        env = environment_without_keys(conversation.config)
        finished = await conversation.processes.run(argv, conversation.workspace.root, env, SECONDS)
        if finished.code is None:
            raise Refused(f"{finished.output}\n[Stopped after {SECONDS} s.]".strip())
        return report(finished, SECONDS)

    title = f"playwright_cli {shlex.join(words)}"
    return Action(title, run, "change", "execute", why="it runs a package from npm", grant=words[0])


PLAYWRIGHT_CLI = tool("playwright_cli", "Run one Playwright CLI command.", Arguments, _prepare)
