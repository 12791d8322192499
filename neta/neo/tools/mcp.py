"""A client for MCP servers on stdio. The official one takes longer to import than Neo takes to finish a small task."""

import json
import os
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from zlib import crc32

import anyio
from anyio.abc import TaskStatus

from neta import __version__
from neta.acp.outbox import Outbox
from neta.acp.peer import METHOD_NOT_FOUND, Disconnected, Peer, RpcError, as_object
from neta.base.errors import Refused
from neta.base.tasks import task_group
from neta.base.text import one_line
from neta.confine.processes import LABEL, Processes
from neta.confine.trees import ProcessTree, Program
from neta.neo.base.actions import Action, Effect, ToolOutput
from neta.neo.base.messages import Image
from neta.neo.base.schema import Json
from neta.neo.config.model import Config, McpServer
from neta.neo.providers.keys import environment_without_keys
from neta.neo.tools.base import Tool
from neta.neo.tools.context import ToolContext

HOST = "neta"  # the orchestrator's own server: it polices its tools itself, and its waits may take hours
START_SECONDS = 60
CALL_SECONDS = 600
PAGES = 100
_HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "neo", "version": __version__}}


@asynccontextmanager
async def connected(
    config: Config, given: list[McpServer], processes: Processes, directory: Path, confirm_exec: bool
) -> AsyncIterator[tuple[list[Tool], list[str]]]:
    """Start the config's servers and the `given` ones side by side, and yield their tools and the warnings.

    One that fails is a warning, unless it is the host.
    """
    servers = {server.name: server for server in (*config.mcp_servers.servers, *given)}
    found: dict[str, list[Tool]] = {}
    warnings: list[str] = []
    env = environment_without_keys(config)

    async def start(server: McpServer) -> None:
        # A config may name neta too. It then gets the keys for its workers, but no rights of its own.
        hosted = server.name == HOST and server in given
        link = _Link(server, os.environ if server.name == HOST else env, hosted, confirm_exec)
        try:
            await running.start(link.run, processes, directory)
            found[server.name] = await link.tools()
        except Refused as error:
            link.close()
            if hosted:
                raise
            warnings.append(f"{error} Its tools are left out.")

    async with task_group() as running:
        try:
            async with task_group() as starting:
                for server in servers.values():
                    starting.start_soon(start, server)
            # In the config's order, so that the prompt is the same every time.
            yield [tool for name in servers for tool in found.get(name, ())], warnings
        finally:
            running.cancel_scope.cancel()


class _Link:
    def __init__(self, server: McpServer, env: Mapping[str, str], hosted: bool, confirm_exec: bool) -> None:
        self._server, self._env = server, {**env, **server.env}
        self._hosted, self._confirm_exec = hosted, confirm_exec
        self._scope = anyio.CancelScope()
        self._peer: Peer
        self._tree: ProcessTree

    def close(self) -> None:
        self._scope.cancel()

    async def run(self, processes: Processes, directory: Path, *, task_status: TaskStatus[None]) -> None:
        argv = [os.path.expanduser(self._server.command), *self._server.args]
        async with processes.start(LABEL, Program(argv, self._env, directory, grace=1)) as self._tree:
            outbox = Outbox(self._tree.stdin)
            self._peer = Peer(self._tree.stdout, outbox, _answer, lambda method, params: None)
            try:
                with self._scope:
                    async with task_group() as tasks:
                        tasks.start_soon(outbox.deliver)
                        tasks.start_soon(self._tree.stderr.keep_tail, 400)
                        tasks.start_soon(self._peer.serve)
                        task_status.started()
            finally:
                with anyio.move_on_after(1, shield=True):
                    await outbox.aclose()

    async def tools(self) -> list[Tool]:
        listed: list[Json] = []
        with anyio.move_on_after(START_SECONDS):
            hello = await self._request("initialize", _HELLO)
            with suppress(Disconnected):  # the next request reports it
                await self._peer.notify("notifications/initialized", {})
            params: Json = {}
            for _ in range(PAGES):
                page = await self._request("tools/list", params)
                listed += [entry for entry in page.get("tools") or [] if isinstance(as_object(entry).get("name"), str)]
                if not page.get("nextCursor"):
                    break
                params = {"cursor": page["nextCursor"]}
            # The host's instructions reach Neo by another way, whole.
            advice = "" if self._hosted else str(hello.get("instructions") or "")[:4000]
            return [self._tool(entry, advice) for entry in listed]
        raise self._fault(f"did not answer within {START_SECONDS} s")

    def _tool(self, entry: Json, advice: str) -> Tool:
        hosted = self._hosted
        name = entry["name"] if hosted else _offered_name(self._server.name, entry["name"])
        reads = not hosted and as_object(entry.get("annotations")).get("readOnlyHint") is True

        def prepare(arguments: Json, context: ToolContext) -> Action:
            effect: Effect = "none" if hosted or reads else "change"
            if hosted and name == "neta_exec" and self._confirm_exec:
                effect = "confirm"
            shown = json.dumps(arguments, ensure_ascii=False)
            grant = shown if effect == "confirm" else ""
            return Action(f"{name} {shown}", lambda: self._call(entry["name"], arguments), effect, grant=grant)

        schema = {"type": "object", "properties": {}, **as_object(entry.get("inputSchema"))}
        guidance = f"# From the MCP server {self._server.name}\n{advice}" if advice else ""
        return Tool(name, str(entry.get("description") or name), schema, prepare, reads, guidance)

    async def _call(self, name: str, arguments: Json) -> ToolOutput:
        with anyio.move_on_after(None if self._server.name == HOST else CALL_SECONDS):
            return _output(await self._request("tools/call", {"name": name, "arguments": arguments}))
        raise self._fault(f"did not answer within {CALL_SECONDS} s")

    async def _request(self, method: str, params: Json) -> Json:
        try:
            return await self._peer.request(method, params, on_cancel="notifications/cancelled")
        except RpcError as error:
            raise self._fault(f"answered: {error.message.rstrip('.')}") from error
        except Disconnected as error:
            await anyio.sleep(0.05)  # for its last words
            if self._tree.launch_error:
                raise self._fault(f"could not start ({self._tree.launch_error}); check its command") from error
            said = one_line(self._tree.stderr.tail.decode("utf-8", "replace"), 400)
            raise self._fault(f"has exited ({said or 'it gave no reason'})") from error

    def _fault(self, what: str) -> Refused:
        return Refused(f"The MCP server '{self._server.name}' {what}.")


async def _answer(method: str, params: Json) -> Json:
    if method != "ping":
        raise RpcError(METHOD_NOT_FOUND, f"Neo does not offer {method}.")
    return {}


def _offered_name(server: str, tool: str) -> str:
    """Providers take 64 letters, digits, dashes and underscores. A changed name gets a digest, to stay unique."""
    name = f"mcp__{server}__{tool}"
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return name if safe == name and len(name) <= 64 else f"{safe[:55]}_{crc32(name.encode(errors='replace')):08x}"


def _output(result: Json) -> ToolOutput:
    texts: list[str] = []
    images = []
    for block in map(as_object, result.get("content") or []):
        inner = as_object(block.get("resource")) or block
        if block.get("type") == "image" and isinstance(block.get("data"), str):
            images.append(Image(str(block.get("mimeType")), block["data"]))
        else:
            texts.append(
                str(inner["text"] if "text" in inner else f"[{block.get('type')}: {inner.get('uri', 'not shown')}]")
            )
    if not texts and "structuredContent" in result:
        texts.append(json.dumps(result["structuredContent"], ensure_ascii=False))
    return ToolOutput("\n".join(texts), bool(result.get("isError")), images)
