"""/session, /clear, /resume, /cost, /export and /compact."""

import os
import time
from collections import defaultdict
from pathlib import Path

from neta.base.errors import Refused
from neta.base.text import count, one_line
from neta.neo.base.messages import Spend, TokenUsage
from neta.neo.chat import status
from neta.neo.chat.chat import Chat, SlashCommand
from neta.neo.chat.export import HEADING, as_markdown
from neta.neo.chat.screen import Menu, Option
from neta.neo.chat.words import first, whole
from neta.neo.history.sessions import SavedSession
from neta.neo.providers.prices import total
from neta.neo.tools.textfile import replace, require_file

_ACTIONS = ("show", "list", "new", "resume")
OFFERED = 20  # sessions, in a list that cannot be filtered


async def _session(chat: Chat, rest: str) -> None:
    conversation = chat.conversation
    action, given = first(rest)
    if action == "new":
        _switch(chat, conversation.sessions.new())
    elif action in ("show", "status"):
        _describe(chat)
    elif prefix := (given if action in ("", "list", "resume") else action) or await _pick(chat):
        _go_to(chat, prefix)


async def _clear(chat: Chat, rest: str) -> None:
    if rest:
        raise Refused("/clear takes nothing more. Give the next prompt on its own.")
    earlier = chat.conversation.session
    _switch(chat, chat.conversation.sessions.new())
    if earlier.messages:
        chat.screen.say(f"/resume {earlier.id} goes back to the one before.")


async def _resume(chat: Chat, rest: str) -> None:
    if prefix := whole(rest) or await _pick(chat, numbered=True):
        _go_to(chat, prefix)


def _go_to(chat: Chat, prefix: str) -> None:
    conversation = chat.conversation
    if conversation.sessions.find(prefix).stem == conversation.session.id:
        _describe(chat)
    else:
        _switch(chat, conversation.sessions.resume(prefix))


async def _pick(chat: Chat, numbered: bool = False) -> str | None:
    current = chat.conversation.session.id
    options = [
        Option(
            one.id,
            f"{'★' if one.id == current else ' '} {one.id}",
            f"{time.strftime('%b %d %H:%M', time.localtime(one.updated))}  {one.title}",
        )
        for one in chat.conversation.sessions.summaries()
    ]
    if not options:
        chat.screen.say(f"No session is saved here yet. This one is {current}.")
        return None
    hint = f"This is {current}. Switch with /session resume ID, or start afresh with /session new."
    title = "Sessions"
    if numbered and not chat.screen.full and len(options) > OFFERED:
        title, options = f"The latest {OFFERED} sessions; /session lists all {len(options)}", options[:OFFERED]
    return await chat.screen.pick(Menu(title, options, hint, current, numbered=numbered))


def _switch(chat: Chat, session: SavedSession) -> None:
    chat.conversation.switch(session)
    chat.screen.replay(session.transcript())
    for warning in chat.conversation.take_warnings():
        chat.screen.complain(warning)
    _describe(chat)


def _describe(chat: Chat) -> None:
    conversation = chat.conversation
    facts = (
        f"Session {conversation.session.id}",
        count(len(conversation.session.messages), "message"),
        status.model(conversation),
        f"context {status.context_share(conversation):.0%}",
        status.spent(conversation),
    )
    chat.screen.say(" · ".join(filter(None, facts)))


async def _cost(chat: Chat, rest: str) -> None:
    conversation = chat.conversation
    by_model: dict[str, list[Spend]] = defaultdict(list)
    for spend in conversation.session.spent:
        by_model[one_line(f"{spend.provider}/{spend.model}")].append(spend)
    if len(by_model) > 1:
        by_model["in all"] = conversation.session.spent
    rows = [(name, f"{count(len(spent), 'request')} · {_usage(total(spent))}") for name, spent in by_model.items()]
    context = f"about {conversation.context_used:,} of {conversation.context_size:,} tokens"
    chat.screen.table([*(rows or [("spent", "nothing yet")]), ("context", context)], "This session")


def _usage(usage: TokenUsage) -> str:
    parts = {"in": usage.input, "out": usage.output, "cache read": usage.cache_read, "cache write": usage.cache_write}
    tokens = ", ".join(f"{number:,} {name}" for name, number in parts.items() if number)
    price = "price unknown" if usage.usd is None else f"${usage.usd:.4f}"
    return f"{f'tokens: {tokens}' if tokens else 'no tokens reported'} · {price}"


async def _export(chat: Chat, rest: str) -> None:
    conversation, session = chat.conversation, chat.conversation.session
    name = whole(rest).replace("\0", "")
    path = Path(os.path.realpath(conversation.workspace.root / os.path.expanduser(name)))
    if path.is_dir() or name.endswith("/"):
        path /= f"neo-session-{session.id}.md"
    if any(path.is_relative_to(folder) for folder in conversation.layout.protected):
        chat.require_writable("write in the repository. Name a path outside it")
    before = None
    if os.path.lexists(path):
        require_file(path, name)
        before = path.read_bytes()
        if before and not before.startswith(HEADING.encode()):
            raise Refused(f"{path} exists and is no earlier export, so it was left alone. Name another file.")
    messages = session.transcript()
    replace(path, before, as_markdown(session.id, messages).encode())
    chat.screen.say(f"Exported {count(len(messages), 'message')} to {conversation.workspace.shown(path)}.")


async def _compact(chat: Chat, rest: str) -> None:
    session = chat.conversation.session
    before = session.rewrites
    outcome = await chat.conversation.compact(chat.screen)
    if outcome.problem:
        raise Refused(outcome.problem)
    if session.rewrites == before:
        chat.screen.say("The conversation is too short to compact.")


COMMANDS = (
    SlashCommand(
        "session",
        "[show | list | new | resume ID]",
        "List the sessions, resume one, or start anew",
        _session,
        lambda chat: [*_ACTIONS, *(one.id for one in chat.conversation.sessions.summaries())],
    ),
    SlashCommand("clear", "", "Start a new session; this one is kept", _clear),
    SlashCommand(
        "resume",
        "[ID]",
        "Go on with an earlier session",
        _resume,
        lambda chat: [one.id for one in chat.conversation.sessions.summaries()],
    ),
    SlashCommand("cost", "", "Show the tokens and dollars that this session has used", _cost, mid_turn=True),
    SlashCommand("export", "[PATH]", "Write this session as Markdown", _export),
    SlashCommand("compact", "", "Replace the earlier messages with a summary", _compact),
)
