"""A link to a server on stdio. The mcp library takes longer to import than Neo takes to finish a small task."""

from contextlib import suppress

import anyio
from anyio.abc import TaskStatus

from neta import __version__
from neta.acp.outbox import Outbox
from neta.acp.peer import METHOD_NOT_FOUND, Disconnected, Peer, RpcError
from neta.base.tasks import task_group
from neta.base.text import one_line
from neta.confine.processes import LABEL, Processes
from neta.confine.trees import ProcessTree, Program
from neta.neo.base.schema import Json
from neta.neo.tools.mcp.link import LinkFault

_HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "neo", "version": __version__}}


class StdioLink:
    def __init__(self, processes: Processes, program: Program) -> None:
        self._processes, self._program = processes, program
        self._peer: Peer
        self._tree: ProcessTree | None = None

    @property
    def lost(self) -> str:
        return self._last_words() if self._tree and self._tree.gone.is_set() else ""

    async def hold(self, *, task_status: TaskStatus[None]) -> None:
        async with self._processes.start(LABEL, self._program) as tree:
            self._tree, outbox = tree, Outbox(tree.stdin)
            self._peer = Peer(tree.stdout, outbox, _answer, lambda method, params: None)
            try:
                async with task_group() as tasks:
                    tasks.start_soon(outbox.deliver)
                    tasks.start_soon(tree.stderr.keep_tail, 400)
                    tasks.start_soon(self._peer.serve)
                    task_status.started()
            finally:
                with anyio.move_on_after(1, shield=True):
                    await outbox.aclose()

    async def greet(self) -> str:
        hello = await self._request("initialize", _HELLO)
        with suppress(Disconnected):  # the next request reports it
            await self._peer.notify("notifications/initialized", {})
        return str(hello.get("instructions") or "")

    async def list_tools(self, cursor: str | None) -> Json:
        return await self._request("tools/list", {"cursor": cursor} if cursor else {})

    async def call_tool(self, name: str, arguments: Json) -> Json:
        return await self._request("tools/call", {"name": name, "arguments": arguments})

    async def _request(self, method: str, params: Json) -> Json:
        try:
            return await self._peer.request(method, params, on_cancel="notifications/cancelled")
        except RpcError as error:
            raise LinkFault(f"answered: {error.message.rstrip('.')}") from error
        except Disconnected as error:
            await anyio.sleep(0.05)  # for its last words
            raise LinkFault(self._last_words()) from error

    def _last_words(self) -> str:
        assert self._tree
        if self._tree.launch_error:
            return f"could not start ({self._tree.launch_error}); check its command"
        return f"has exited ({one_line(self._tree.stderr.tail.decode(errors='replace'), 400) or 'it gave no reason'})"


async def _answer(method: str, params: Json) -> Json:
    if method != "ping":
        raise RpcError(METHOD_NOT_FOUND, f"Neo does not offer {method}.")
    return {}
