"""The line-by-line shell."""

import asyncio
import os
import signal
import sys
from contextlib import suppress
from typing import Protocol

import anyio

from neta.base.files import decode
from neta.base.text import clip, one_line, plain
from neta.neo.assemble import open_conversation
from neta.neo.config.load import load
from neta.neo.events import Answer, Outcome
from neta.neo.messages import Call
from neta.neo.printer import Printer
from neta.neo.providers.choose import choose_provider
from neta.neo.setup import Setup
from neta.neo.shell.chat import Chat
from neta.neo.shell.idle import until_woken
from neta.neo.tasks import on_signals, task_group
from neta.neo.tools.base import Action

_ANSWERS: dict[str, Answer] = {"y": "once", "yes": "once", "a": "always", "always": "always"}


class Input(Protocol):
    async def line(self, chat: Chat) -> str | None:
        """None at the end of input. If it is cancelled, what was typed is offered again next time."""

    async def answer(self, question: str) -> str | None:
        """None if there is no person."""


def run(setup: Setup) -> int:
    interactive = sys.stdin.isatty() and sys.stdout.isatty()
    if interactive and not load(setup.directory, setup.overrides, setup.config_file).config.provider:
        choose_provider()
    return asyncio.run(_converse(setup, _Keyboard() if interactive else _Piped(), interactive))


async def _converse(setup: Setup, source: Input, interactive: bool) -> int:
    screen = _Lines(source)
    with anyio.CancelScope() as whole, on_signals(whole.cancel, signal.SIGTERM, signal.SIGHUP):
        async with open_conversation(setup) as conversation:
            chat = Chat(conversation, screen)
            if interactive:
                config = conversation.config
                screen.say(f"Neo · {config.provider} {config.model or ''} · {conversation.permissions.mode} · /help")
            for warning in conversation.take_warnings():
                screen.complain(warning)
            line, woken = setup.first_prompt or "", False
            while True:
                # prompt_toolkit takes the signal while it reads, so it is claimed afresh for each turn.
                with on_signals(chat.interrupt if interactive else whole.cancel, signal.SIGINT):
                    await (chat.wake(line) if woken else chat.submit(line))
                following = None if chat.leaving else await _next(chat, source)
                if following is None:
                    break
                line, woken = following
                if woken:
                    screen.say(f"⚑ {one_line(line, 300)}")
            if interactive and conversation.session.messages:
                screen.say(f"Resume with: neo --resume-session {conversation.session.id}")
        return 0 if interactive or not screen.failed else 1
    return 130


async def _next(chat: Chat, source: Input) -> tuple[str, bool] | None:
    """The person's next line or a wake-up, whichever comes first, and whether it is the wake-up."""
    typed: list[str | None] = []
    woken: list[str] = []

    async def listen() -> None:
        woken.append(await until_woken(chat))
        tasks.cancel_scope.cancel()

    async with task_group() as tasks:
        tasks.start_soon(listen)
        typed.append(await source.line(chat))
        tasks.cancel_scope.cancel()
    if not typed:
        return (woken[0], True) if woken else None
    for text in woken:  # both came at once
        chat.conversation.steer(text)
    return None if typed[0] is None else (typed[0], False)


class _Lines(Printer):
    def __init__(self, source: Input) -> None:
        super().__init__(sys.stdout)
        self._source = source
        self.failed = False  # whether any turn has

    def say(self, text: str) -> None:
        self.end_line()
        print(plain(text), flush=True)

    def complain(self, text: str) -> None:
        self.end_line()
        print(plain(text), file=sys.stderr, flush=True)

    def turn_ended(self, outcome: Outcome) -> None:
        self.end_line()
        if outcome.problem:
            self.failed = True
            self.complain(outcome.problem)

    async def approve(self, call: Call, action: Action) -> Answer:
        self.say(clip(action.diff.unified(), 20_000) if action.diff else action.title)
        answer = await self._source.answer("Allow? [y]es, [a]lways, [n]o: ")
        return "nobody" if answer is None else _ANSWERS.get(answer.strip().lower(), "no")


class _Keyboard:
    def __init__(self) -> None:
        from prompt_toolkit import PromptSession

        self._session = PromptSession[str]()
        self._questions = PromptSession[str]()
        self._draft = ""

    async def line(self, chat: Chat) -> str | None:
        from prompt_toolkit.patch_stdout import patch_stdout

        draft, self._draft = self._draft, ""
        try:
            with patch_stdout():
                return await self._session.prompt_async(f"{chat.conversation.phase or 'neo'}> ", default=draft)
        except KeyboardInterrupt:
            return ""
        except EOFError:
            return None
        except anyio.get_cancelled_exc_class():
            self._draft = self._session.default_buffer.text
            raise

    async def answer(self, question: str) -> str | None:
        try:
            return await self._questions.prompt_async(question, handle_sigint=False)
        except (KeyboardInterrupt, EOFError):
            signal.raise_signal(signal.SIGINT)
            return "no"


class _Piped:
    def __init__(self) -> None:
        self._pending = b""

    async def line(self, chat: Chat) -> str | None:
        while b"\n" not in self._pending:
            with suppress(OSError):  # an ordinary file is always ready, and cannot be waited for
                await anyio.wait_readable(0)
            if not (chunk := os.read(0, 1 << 16)):
                last, self._pending = self._pending, b""
                return decode(last) if last else None
            self._pending += chunk
        line, _, self._pending = self._pending.partition(b"\n")
        return decode(line).rstrip("\n")

    async def answer(self, question: str) -> str | None:
        return None
