"""A chat from its first line to its last, on any screen."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager

import anyio

from neta.base.errors import Refused
from neta.base.tasks import task_group
from neta.base.text import one_line
from neta.neo.agents.tool import agent_tools
from neta.neo.assemble.conversation import open_conversation
from neta.neo.chat.chat import Chat
from neta.neo.chat.idle import until_woken
from neta.neo.core.conversation import Conversation
from neta.neo.core.setup import Setup
from neta.neo.providers.keys import what_is_missing
from neta.neo.schedules.runner import keep_schedules

# None at the end of input. If it is cancelled, what was typed is offered again next time.
NextLine = Callable[[], Awaitable[str | None]]


def open_for_chat(setup: Setup) -> AbstractAsyncContextManager[Conversation]:
    return open_conversation(setup, extra_tools=agent_tools)


async def converse(chat: Chat, next_line: NextLine) -> None:
    conversation = chat.conversation
    _greet(chat)
    async with task_group() as beside:
        enough = anyio.Event()
        beside.start_soon(keep_schedules, conversation.setup, chat.screen.say, chat.inherited_settings, enough)
        line, woken = conversation.setup.first_prompt or "", False
        if line:
            chat.screen.echo(line)
        while True:
            await (chat.wake(line) if woken else chat.submit(line))
            following = None if chat.leaving else await _next(chat, next_line)
            if following is None:
                break
            line, woken = following
            if woken:
                chat.screen.say(f"⚑ {one_line(line, 300)}")
        enough.set()
        if chat.screen.interactive:  # a person who leaves stops a scheduled run; a script waits for it
            beside.cancel_scope.cancel()


def farewell(chat: Chat) -> str:
    session = chat.conversation.session
    return f"Resume with: neo --resume-session {session.id}" if session.messages else ""


def _greet(chat: Chat) -> None:
    conversation, screen = chat.conversation, chat.screen
    if screen.interactive and conversation.session.messages:
        screen.replay(conversation.session.transcript())
    for warning in conversation.take_warnings():
        screen.complain(warning)
    if screen.interactive and (missing := what_is_missing(conversation.config, conversation.client.keys)):
        try:
            stored = chat.vault.exists and conversation.config.provider in chat.vault.names()
        except Refused as error:
            stored, missing = False, f"{missing} {error}"
        if not stored:
            screen.complain(f"{missing} /setup {conversation.config.provider or 'NAME'} walks you through it.")


async def _next(chat: Chat, next_line: NextLine) -> tuple[str, bool] | None:
    """The person's next line or a wake-up, whichever comes first, and whether it is the wake-up."""
    typed: list[str | None] = []
    woken: list[str] = []

    async def listen() -> None:
        woken.append(await until_woken(chat))
        tasks.cancel_scope.cancel()

    async with task_group() as tasks:
        tasks.start_soon(listen)
        typed.append(await next_line())
        tasks.cancel_scope.cancel()
    if not typed:
        return (woken[0], True) if woken else None
    for text in woken:  # both came at once
        chat.conversation.steer(text)
    return None if typed[0] is None else (typed[0], False)
