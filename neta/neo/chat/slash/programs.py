"""The person's own commands: `!`, /shell and /terminal. The model sees nothing of them."""

import os
import subprocess

import anyio
from msgspec.structs import replace

from neta.base.errors import Refused
from neta.confine.commands import Completed, shell
from neta.confine.trees import Program
from neta.neo.base.actions import ToolOutput
from neta.neo.chat.chat import Chat, SlashCommand
from neta.neo.tools.commands import Command
from neta.neo.tools.output import WHOLE_BYTES, Output
from neta.neo.tools.shell import LONGEST_SECONDS, SHELL, report


async def in_terminal(chat: Chat, argv: list[str]) -> None:
    async with chat.screen.lent():
        process = subprocess.Popen(argv, cwd=chat.conversation.workspace.root)
        chat.lending = True
        try:
            code = await anyio.to_thread.run_sync(process.wait, abandon_on_cancel=True)
        finally:
            chat.lending = False
            if process.poll() is None:
                process.terminate()
    if code:
        chat.screen.complain(f"Ended by signal {-code}." if code < 0 else f"Exit code {code}.")


async def _shell(chat: Chat, rest: str) -> None:
    conversation, screen = chat.conversation, chat.screen
    if not rest or "\0" in rest:
        raise Refused("Give a command, as in !git status. /terminal opens a shell.")
    if conversation.permissions.locked:  # held to the same rule as the model's commands
        with screen.live_output() as progress:
            context = replace(conversation.tool_context(screen), progress=progress)
            action = SHELL.prepare({"command": rest, "timeout_seconds": LONGEST_SECONDS}, context)
            if action.effect != "none":
                chat.require_writable(f"run that: {action.why.rstrip('.')}")
            output = await action.run()
    elif screen.interactive and not screen.full:
        await in_terminal(chat, shell(rest))
        return
    else:
        output = await _watched(chat, rest)
    assert not isinstance(output, str)
    (screen.complain if output.failed else screen.say)(output.text)


async def _watched(chat: Chat, text: str) -> ToolOutput:
    conversation = chat.conversation
    env = os.environ | {"PAGER": "cat", "GIT_PAGER": "cat"}
    program = Program(shell(text), env, conversation.workspace.root, converses=False, lingers=True)
    command = Command(text, Output(conversation.logs, str, WHOLE_BYTES))
    await command.start(conversation.processes, program)
    try:
        with chat.screen.live_output() as progress:
            await command.watch(command.tree.exited, LONGEST_SECONDS, progress)
    finally:
        if not (exited := command.tree.exited.is_set()):
            await command.stop()
    tree, text = command.tree, command.take()
    if not exited or tree.code is None:
        ending = tree.exit_description if exited else "was stopped after an hour; /terminal has no limit"
        raise Refused(f"{text}\nThe command {ending}.".lstrip())
    return report(Completed(tree.code, False, tree.exit_description, 0, text), LONGEST_SECONDS)


async def _terminal(chat: Chat, rest: str) -> None:
    chat.require_writable("open a terminal")
    if not (rest or chat.screen.full) and chat.screen.interactive:
        chat.screen.say("Type exit to come back to Neo.")
    await in_terminal(chat, shell(rest) if rest else [os.environ.get("SHELL") or "/bin/sh"])


COMMANDS = (
    SlashCommand("shell", "COMMAND", "Run a command yourself; !COMMAND is the same", _shell),
    SlashCommand("terminal", "[COMMAND]", "Hand the terminal to a shell, or to a program", _terminal),
)
