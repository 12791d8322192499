"""The commands that every session needs."""

from neta.base.errors import Refused
from neta.neo.config.model import MODES
from neta.neo.shell.chat import Chat
from neta.neo.shell.commands import Command, table


async def _help(chat: Chat, rest: str) -> None:
    rows = [(f"/{command.name} {command.usage}", command.summary) for command in table(chat).values()]
    chat.screen.say("\n".join(f"{usage:36} {summary}" for usage, summary in rows))


async def _permissions(chat: Chat, rest: str) -> None:
    permissions = chat.conversation.permissions
    if rest:
        permissions.set_mode(rest)
    chat.screen.say(f"Permissions: {permissions.mode}{' (locked)' if permissions.locked else ''}")


async def _tools(chat: Chat, rest: str) -> None:
    chat.screen.say("\n".join(f"{tool.name:20} {tool.description.splitlines()[0]}" for tool in chat.conversation.tools))


async def _compact(chat: Chat, rest: str) -> None:
    session = chat.conversation.session
    before = session.rewrites
    outcome = await chat.conversation.compact(chat.screen)
    if outcome.problem:
        raise Refused(outcome.problem)
    if session.rewrites == before:
        chat.screen.say("The conversation is too short to compact.")


async def _exit(chat: Chat, rest: str) -> None:
    chat.leaving = True


COMMANDS = (
    Command("help", "", "List the commands", _help),
    Command(
        "permissions", f"[{'|'.join(MODES)}]", "Show or set how changes are approved", _permissions, lambda _: MODES
    ),
    Command("tools", "", "List the model's tools", _tools),
    Command("compact", "", "Replace the earlier messages with a summary", _compact),
    Command("exit", "", "Leave; the session is kept", _exit),
    Command("quit", "", "The same as /exit", _exit),
)
