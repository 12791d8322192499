"""The idle command: how another program, such as neta's hub, starts a turn while nobody is typing."""

import json
import os
import subprocess
import tempfile

import anyio

from neta.base.text import clip, one_line
from neta.confine.processes import end_tree, wait
from neta.neo.chat.chat import Chat

WAKE = 2
TEXT_LIMIT = 60_000


async def until_woken(chat: Chat) -> str:
    """Run the idle command once and return the text that it wakes us with; else wait for ever. Cancel to end it."""
    argv = chat.conversation.setup.idle_command
    if argv and chat.last:
        try:
            code, said = await _run(argv, chat)
        except OSError as error:
            code, said = None, str(error)
        if code == WAKE and said.strip():
            return clip(said.strip(), TEXT_LIMIT)
        if code != 0:
            chat.screen.complain(f"The idle command failed: {one_line(said, 300) or f'exit code {code}'}")
    await anyio.sleep_forever()
    raise AssertionError("unreachable")


async def _run(argv: list[str], chat: Chat) -> tuple[int, str]:
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stderr:
        os.pwrite(stdin.fileno(), json.dumps({"session_id": chat.conversation.session.id}).encode() + b"\n", 0)
        process = subprocess.Popen(
            argv,
            cwd=chat.conversation.workspace.root,
            stdin=stdin,
            stdout=subprocess.DEVNULL,
            stderr=stderr,
            start_new_session=True,
        )
        try:
            code = await wait(process)
        finally:
            if process.poll() is None:
                await end_tree(process.pid, process)
        return code, os.pread(stderr.fileno(), 1 << 20, 0).decode("utf-8", "replace")
