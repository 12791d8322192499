"""/mcp."""

from typing import TYPE_CHECKING

from neta.base.errors import Refused
from neta.base.text import count, one_line, unknown
from neta.neo.chat.chat import Chat, SlashCommand

if TYPE_CHECKING:
    from neta.neo.tools.mcp.servers import RunningServer


async def _mcp(chat: Chat, rest: str) -> None:
    """No command line or address is shown: either may hold a token."""
    screen, servers = chat.screen, {server.name: server for server in chat.conversation.servers}
    if rest:
        if rest not in servers:
            raise Refused(unknown("MCP server", rest, servers))
        server = servers[rest]
        screen.table([(tool.name, one_line(tool.description, 160)) for tool in server.tools], _state(server))
        return
    if servers:
        screen.table([(name, _state(server)) for name, server in servers.items()], "MCP servers")
        screen.say("/mcp NAME lists a server's tools. A change to the servers takes effect when Neo next starts.")
    else:
        screen.say("No MCP server is in use. Add one to Neo's config, or to .mcp.json and run `neo trust`.")
    for warning in chat.conversation.setup.load().warnings:
        if "mcp" in warning.lower():
            screen.complain(warning)


def _state(server: "RunningServer") -> str:
    return server.problem or f"connected over {server.entry.type or 'stdio'} · {count(len(server.tools), 'tool')}"


COMMANDS = (
    SlashCommand(
        "mcp",
        "[NAME]",
        "Show how each MCP server is doing, or one's tools",
        _mcp,
        lambda chat: [server.name for server in chat.conversation.servers],
        mid_turn=True,
    ),
)
