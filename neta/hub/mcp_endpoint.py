"""Serves the tools over MCP, on a connection that a relay has opened."""

import json
import logging
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import anyio
from anyio.abc import ByteSendStream, ObjectSendStream
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from neta import __version__
from neta.base.errors import Refused
from neta.base.tasks import alongside
from neta.base.text import encodable
from neta.hub import render
from neta.hub.instructions import leader_instructions
from neta.hub.operations.kinds import Call, Caller
from neta.hub.operations.status import NO_CONVERSATION
from neta.hub.operations.table import perform, tools_for
from neta.quick.wire import REQUEST_LIMIT

REPLY_LIMIT = 40_000  # below every vendor's own cut
HEARTBEAT_SECONDS = 10  # a host gives up on a call that is silent for long
PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND = -32700, -32600, -32601
_ALWAYS_OFFERED = {"anthropic/alwaysLoad": True}


class McpEndpoint:
    def __init__(self, call: Call) -> None:
        self._call = call
        self._greeting = self._instructions()  # now, while a refusal can still be the answer to the connection

    async def serve(self, lines: AsyncIterator[bytes | None], stream: ByteSendStream) -> None:
        inbox, reads = anyio.create_memory_object_stream[SessionMessage | Exception]()
        writes, outbox = anyio.create_memory_object_stream[SessionMessage]()
        server = Server(
            "neta",
            version=__version__,
            instructions=self._greeting,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )

        async def send() -> None:
            with outbox, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for item in outbox:
                    await stream.send(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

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

    def _instructions(self) -> str | None:
        """A leader that neta launched has them already."""
        session = self._call.hub.session
        if self._call.caller is not Caller.LEADER or not session.bare:
            return None
        return leader_instructions(session.project, session.folder, session.store.about().tiers, woken=False)

    async def _list_tools(self, context: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=f"neta_{name}",
                    description=operation.description,
                    input_schema=operation.schema,
                    annotations=types.ToolAnnotations(read_only_hint=True) if operation.read_only else None,
                    _meta=_ALWAYS_OFFERED,
                )
                for name, operation in tools_for(self._call).items()
            ]
        )

    async def _call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        async def beat() -> None:
            for number in range(1, 1 << 30):
                await anyio.sleep(HEARTBEAT_SECONDS)
                await context.session.report_progress(number, None, self._who_is_busy())

        name, failed = params.name.removeprefix("neta_"), True
        store = self._call.hub.store
        try:
            async with alongside(beat):
                warning = self._note_prompt()
                text = (await perform(self._call, name, params.arguments or {})).text + warning
            failed = False
        except Exception as error:
            text = explain(error, self._call)
        text = render.whole(store, f"{name[:20]}-reply.md", encodable(text), REPLY_LIMIT) if not failed else text
        return types.CallToolResult(content=[types.TextContent(type="text", text=encodable(text))], is_error=failed)

    def _note_prompt(self) -> str:
        """A leader that calls a tool has been prompted, so by now its CLI should have said in which conversation."""
        store = self._call.hub.store
        if self._call.caller is not Caller.LEADER or self._call.hub.session.bare or (about := store.about()).prompted:
            return ""
        store.set_fact(about.model_copy(update={"prompted": True}))
        return "" if about.conversation else f"\nTell the user: {NO_CONVERSATION}"

    def _who_is_busy(self) -> str:
        hub = self._call.hub
        if questions := list(hub.session.questions.open.values()):
            return render.question_line(questions[0])
        busy = [hub.store.workers.get(worker_id) for worker_id in list(hub.supervisor.runs)[:4]]
        return "; ".join(f"{worker.id}: {worker.progress[:80] or worker.state}" for worker in busy)


def explain(error: Exception, call: Call) -> str:
    if isinstance(error, Refused):
        return str(error)
    if isinstance(error, OSError):
        return f"{error}. Check the disk and the directory, then try again."
    logging.error("a call failed", exc_info=error)
    return f"A fault in neta ({error!r}). The details are in {call.hub.session.folder}/hub.log."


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
