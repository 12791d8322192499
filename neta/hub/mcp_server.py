"""Speaks MCP, through its library. That is slow to load, so only `mcp_loader` imports this."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import anyio
from anyio.abc import ObjectSendStream
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from neta import __version__
from neta.base.tasks import alongside
from neta.quick.wire import REQUEST_LIMIT

if TYPE_CHECKING:
    from neta.hub.mcp_endpoint import McpEndpoint

HEARTBEAT_SECONDS = 10  # a host gives up on a call that is silent for long
PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND = -32700, -32600, -32601
_ALWAYS_OFFERED = {"anthropic/alwaysLoad": True}


class McpServer:
    def __init__(self, endpoint: "McpEndpoint") -> None:
        self._endpoint = endpoint

    async def serve(self, lines: AsyncIterator[bytes | None], reply: Callable[[bytes], Awaitable[None]]) -> None:
        inbox, reads = anyio.create_memory_object_stream[SessionMessage | Exception]()
        writes, outbox = anyio.create_memory_object_stream[SessionMessage]()
        server = Server(
            "neta",
            version=__version__,
            instructions=self._endpoint.greeting,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )

        async def send() -> None:
            with outbox, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for item in outbox:
                    await reply(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

        async def receive(replies: ObjectSendStream[SessionMessage]) -> None:
            async with inbox, replies:
                with suppress(anyio.BrokenResourceError):
                    async for line in lines:
                        if line is None or line.strip():
                            message, for_server = _parse(line)
                            await (inbox if for_server else replies).send(message)

        async with alongside(send) as tasks:
            tasks.start_soon(receive, writes.clone())
            await server.run(reads, writes, server.create_initialization_options())

    async def _list_tools(self, context: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=tool.name,
                    description=tool.description,
                    input_schema=tool.schema,
                    annotations=types.ToolAnnotations(read_only_hint=True) if tool.read_only else None,
                    _meta=_ALWAYS_OFFERED,
                )
                for tool in self._endpoint.tools()
            ]
        )

    async def _call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        async def beat() -> None:
            for number in range(1, 1 << 30):
                await anyio.sleep(HEARTBEAT_SECONDS)
                await context.session.report_progress(number, None, self._endpoint.who_is_busy())

        text, failed = await self._endpoint.call_tool(params.name, params.arguments or {}, beat)
        return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=failed)


def _parse(line: bytes | None) -> tuple[SessionMessage, bool]:
    """A message for the server, or else our own error reply to the line."""
    if line is None:
        return _error(None, INVALID_REQUEST, f"A request is at most {REQUEST_LIMIT >> 20} MB. Send less."), False
    try:
        # json takes the lone surrogates that a model can produce, and pydantic's parser does not.
        document = json.loads(line.decode("utf-8", "replace"))
        message = types.jsonrpc_message_adapter.validate_python(document)
    except (ValueError, ValidationError, RecursionError):
        return _error(None, PARSE_ERROR, "That line is not a JSON-RPC message."), False
    # Turned down, every host goes on to `initialize`, which a relay can replay to a restarted hub.
    if isinstance(message, types.JSONRPCRequest) and message.method == "server/discover":
        return _error(message.id, METHOD_NOT_FOUND, "Use initialize."), False
    return SessionMessage(message), True


def _error(request: types.RequestId | None, code: int, text: str) -> SessionMessage:
    return SessionMessage(types.JSONRPCError(jsonrpc="2.0", id=request, error=types.ErrorData(code=code, message=text)))
