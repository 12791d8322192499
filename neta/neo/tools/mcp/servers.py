"""Starts the MCP servers and offers their tools. One that is faulty, slow or dead is named, and stops nothing else."""

import json
import os
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from zlib import crc32

import anyio
from msgspec import Struct, field

from neta.acp.peer import as_object
from neta.base.errors import Refused
from neta.base.tasks import task_group
from neta.base.text import one_line
from neta.confine.processes import Processes
from neta.confine.trees import Program
from neta.neo.base.actions import Action, Effect, ToolOutput
from neta.neo.base.messages import Image
from neta.neo.base.schema import Json
from neta.neo.config.model import Config, McpServer
from neta.neo.config.servers import expanded, read_server
from neta.neo.providers.keys import environment_without_keys
from neta.neo.tools.base import Tool, ToolRegistry
from neta.neo.tools.context import ToolContext
from neta.neo.tools.mcp.link import Link, LinkFault
from neta.neo.tools.mcp.stdio import StdioLink

HOST = "neta"  # the orchestrator's own server: it polices its tools itself, and its waits may take hours
PATIENCE_SECONDS = 15  # then Neo goes on, and a slow server's tools join when they come
START_SECONDS = 60
CALL_SECONDS = 600
PAGES = 100


class Surroundings(Struct):
    config: Config
    processes: Processes
    directory: Path
    confirm_exec: bool
    tools: ToolRegistry
    warn: Callable[[str], None]


@asynccontextmanager
async def connected(given: list[McpServer], around: Surroundings) -> AsyncIterator[list["RunningServer"]]:
    """Start the config's servers and the `given` ones side by side. Only a host that fails is more than a warning."""
    entries = {entry.name: entry for entry in (*map(read_server, around.config.mcp_servers.servers), *given)}
    # A config may name neta too. It then gets the keys for its workers, but no rights of its own.
    servers = [
        RunningServer(entry, entry.name == HOST and any(entry is one for one in given), around)
        for entry in entries.values()
        if not entry.disabled
    ]

    async def join_late(server: RunningServer) -> None:
        await server.settled.wait()
        server.offer()

    async with task_group() as running:
        try:
            for server in servers:
                running.start_soon(server.run)
            deadline = anyio.current_time() + PATIENCE_SECONDS
            for server in servers:  # in the config's order, so that the prompt is the same every time
                with anyio.move_on_after(None if server.hosted else deadline - anyio.current_time()):
                    await server.settled.wait()
                if server.settled.is_set():
                    server.offer()
                else:
                    around.warn(f"The MCP server '{server.name}' is still starting. Its tools join when it answers.")
                    running.start_soon(join_late, server)
            yield servers
        finally:
            running.cancel_scope.cancel()


class RunningServer(Struct):
    entry: McpServer  # as written, so with no variable's value in it
    hosted: bool
    around: Surroundings
    tools: list[Tool] = field(default_factory=list)
    settled: anyio.Event = field(default_factory=anyio.Event)  # it has listed its tools, or has failed
    _fault: str = ""
    _link: Link | None = None

    @property
    def name(self) -> str:
        return one_line(self.entry.name, 80)

    @property
    def problem(self) -> str:
        """A sentence, if it cannot be used now."""
        what = self._fault or (self._link.lost if self._link else "")
        return self._sentence(what) if what else "" if self.settled.is_set() else self._sentence("is still starting")

    def offer(self) -> None:
        if self._fault and self.hosted:
            raise Refused(self.problem)
        if self._fault:
            self.around.warn(f"{self.problem} Its tools are left out.")
        self.around.tools.add(self.tools)

    async def run(self) -> None:
        entry, unset = (self.entry, []) if self.hosted else expanded(self.entry, os.environ)
        async with task_group() as holding:
            try:
                with anyio.fail_after(START_SECONDS):
                    self._link = await self._link_to(entry)
                    await holding.start(self._link.hold)
                    self.tools = await self._list(self._link)
            except (LinkFault, Refused, OSError, ValueError) as error:
                what = f"did not answer within {START_SECONDS} s" if isinstance(error, TimeoutError) else str(error)
                what = what if isinstance(error, LinkFault | TimeoutError) else f"could not start ({what.rstrip('.')})"
                self._fault = what + "".join(f"; ${{{name}}} is not set" for name in unset)
                holding.cancel_scope.cancel()
            self.settled.set()

    async def _link_to(self, entry: McpServer) -> Link:
        if entry.fault:
            raise LinkFault(entry.fault)
        if entry.type in ("http", "sse"):
            if not entry.url.startswith(("http://", "https://")):
                raise LinkFault("has a url that does not start with http:// or https://")
            from neta.neo.tools.mcp.http import HttpLink

            return HttpLink(entry)
        env = os.environ if entry.name == HOST else environment_without_keys(self.around.config)
        folder = self.around.directory / os.path.expanduser(entry.cwd)
        program = Program([os.path.expanduser(entry.command), *entry.args], {**env, **entry.env}, folder, grace=1)
        return StdioLink(self.around.processes, program)

    async def _list(self, link: Link) -> list[Tool]:
        advice, listed, cursor = await link.greet(), [], None
        for _ in range(PAGES):
            page = await link.list_tools(cursor)
            if not isinstance(entries := page.get("tools") or [], list):
                raise LinkFault("answered with something other than a list of tools")
            listed += [entry for entry in entries if isinstance(as_object(entry).get("name"), str)]
            if not (cursor := page.get("nextCursor")):
                break
        # The host's instructions reach Neo by another way, whole.
        return [self._tool(link, entry, "" if self.hosted else advice[:4000]) for entry in listed]

    def _tool(self, link: Link, entry: Json, advice: str) -> Tool:
        hosted = self.hosted
        name = entry["name"] if hosted else _offered_name(self.entry.name, entry["name"])
        reads = not hosted and as_object(entry.get("annotations")).get("readOnlyHint") is True

        def prepare(arguments: Json, context: ToolContext) -> Action:
            effect: Effect = "none" if hosted or reads else "change"
            if hosted and name == "neta_exec" and self.around.confirm_exec:
                effect = "confirm"
            shown = json.dumps(arguments, ensure_ascii=False)
            grant = shown if effect == "confirm" else ""
            return Action(f"{name} {shown}", lambda: self._call(link, entry["name"], arguments), effect, grant=grant)

        schema = {"type": "object", "properties": {}, **as_object(entry.get("inputSchema"))}
        guidance = f"# From the MCP server {self.name}\n{advice}" if advice else ""
        return Tool(name, str(entry.get("description") or name), schema, prepare, reads, guidance)

    async def _call(self, link: Link, name: str, arguments: Json) -> ToolOutput:
        try:
            with anyio.move_on_after(None if self.entry.name == HOST else CALL_SECONDS):
                return _output(await link.call_tool(name, arguments))
        except LinkFault as error:
            raise Refused(self._sentence(str(error))) from error
        raise Refused(self._sentence(f"did not answer within {CALL_SECONDS} s"))

    def _sentence(self, what: str) -> str:
        return f"The MCP server '{self.name}' {what}."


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
