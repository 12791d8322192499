"""The idle command: how another program, such as neta's hub, starts a turn while nobody is typing."""

import json
import os
from contextlib import suppress

import anyio

from neta.base.errors import Refused
from neta.base.tasks import task_group
from neta.base.text import clip, one_line
from neta.confine.processes import LABEL
from neta.confine.trees import ProcessTree, Program
from neta.neo.chat.chat import Chat

WAKE = 2
TEXT_LIMIT = 60_000


async def until_woken(chat: Chat) -> str:
    """Run the idle command once and return the text that it wakes us with; else wait for ever. Cancel to end it."""
    argv = chat.conversation.setup.idle_command
    if argv and chat.last:
        try:
            tree, said = await _run(argv, chat)
            if tree.code == WAKE and said:
                return clip(said, TEXT_LIMIT)
            problem = "" if tree.code == 0 else one_line(said, 300) or f"it {tree.exit_description}"
        except Refused as error:
            problem = str(error)
        if problem:
            chat.screen.complain(f"The idle command failed: {problem}")
    await anyio.sleep_forever()
    raise AssertionError("unreachable")


async def _run(argv: list[str], chat: Chat) -> tuple[ProcessTree, str]:
    conversation = chat.conversation
    program = Program(argv, os.environ, conversation.workspace.root)
    async with conversation.processes.start(LABEL, program) as tree, task_group() as tasks:
        tasks.start_soon(tree.stdout.keep_tail, 1)
        with suppress(anyio.BrokenResourceError):  # it need not read this
            await tree.stdin.send(json.dumps({"session_id": conversation.session.id}).encode() + b"\n")
        tree.stdin.close()
        await tree.stderr.keep_tail(1 << 20)
    return tree, tree.stderr.tail.decode("utf-8", "replace").strip()
