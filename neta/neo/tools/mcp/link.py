"""The way to one MCP server, whatever carries its messages."""

from typing import Protocol

from anyio.abc import TaskStatus

from neta.neo.base.schema import Json


class LinkFault(Exception):
    """Its text goes on from "The MCP server 'NAME'"."""


class Link(Protocol):
    @property
    def lost(self) -> str:
        """Why the server is gone, in the words of a fault; empty while it is there."""

    async def hold(self, *, task_status: TaskStatus[None]) -> None:
        """Keeps the link open until it is cancelled."""

    async def greet(self) -> str:
        """The server's instructions."""

    async def list_tools(self, cursor: str | None) -> Json: ...

    async def call_tool(self, name: str, arguments: Json) -> Json: ...
