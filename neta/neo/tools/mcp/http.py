"""A link to a server over HTTP, through the mcp library. A fault never quotes the address or a header."""

import logging
from collections.abc import Awaitable, Callable

import anyio
import httpx2
from anyio.abc import TaskStatus
from mcp import Client, MCPError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import Implementation
from pydantic import BaseModel

from neta import __version__
from neta.base.text import one_line
from neta.neo.base.schema import Json
from neta.neo.config.model import McpServer
from neta.neo.tools.mcp.link import LinkFault

CONNECT_SECONDS = 10
logging.getLogger("mcp").addHandler(logging.NullHandler())  # or its tracebacks are drawn over the screen


class HttpLink:
    def __init__(self, server: McpServer) -> None:
        self._server = server
        self._client: Client
        self._status = 0  # of the last POST
        self.lost = ""

    async def hold(self, *, task_status: TaskStatus[None]) -> None:
        opened = False
        try:
            async with self._http() as http, self._connect(http) as self._client:
                opened = True
                task_status.started()
                await anyio.sleep_forever()
        except Exception as error:
            self.lost = self._described(error)
            if not opened:
                raise LinkFault(self.lost) from error

    async def greet(self) -> str:
        return self._client.instructions or ""

    async def list_tools(self, cursor: str | None) -> Json:
        return await self._request(lambda: self._client.list_tools(cursor=cursor))

    async def call_tool(self, name: str, arguments: Json) -> Json:
        return await self._request(lambda: self._client.call_tool(name, arguments))

    def _http(self) -> httpx2.AsyncClient:
        async def note(response: httpx2.Response) -> None:
            if response.request.method == "POST" or self._server.type == "sse":
                self._status = response.status_code

        timeout = httpx2.Timeout(None, connect=CONNECT_SECONDS)
        return httpx2.AsyncClient(headers=self._server.headers, timeout=timeout, event_hooks={"response": [note]})

    def _connect(self, http: httpx2.AsyncClient) -> Client:
        url = self._server.url
        transport = (
            sse_client(url, httpx_client_factory=lambda headers=None, timeout=None, auth=None: self._http())
            if self._server.type == "sse"
            else streamable_http_client(url, http_client=http, keep_open_on_network_error=True)
        )
        return Client(
            transport, client_info=Implementation(name="neo", version=__version__), validate_tool_results=False
        )

    async def _request(self, send: Callable[[], Awaitable[BaseModel]]) -> Json:
        if self.lost:
            raise LinkFault(self.lost)
        self._status = 0
        try:
            return (await send()).model_dump(mode="json", by_alias=True, exclude_none=True)
        except Exception as error:  # the library has no base class for its faults
            raise LinkFault(self._described(error)) from error

    def _described(self, error: BaseException) -> str:
        while inner := (error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__):
            if isinstance(error, httpx2.HTTPError):
                break
            error = inner
        if isinstance(error, httpx2.LocalProtocolError | httpx2.InvalidURL | UnicodeError):
            return "has a url or a header that HTTP does not allow; check them"
        if isinstance(error, httpx2.RequestError):
            return f"cannot be reached ({one_line(str(error), 100) or type(error).__name__}); check that it runs"
        if self._status in (401, 403):
            return f"refused access (HTTP {self._status}); check the token in its headers, as Neo has no OAuth sign-in"
        said = one_line(error.message, 300).rstrip(".") if isinstance(error, MCPError) else type(error).__name__
        return f"answered HTTP {self._status} ({said})" if self._status >= 400 else f"answered: {said}"
