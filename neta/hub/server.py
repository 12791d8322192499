"""The hub's socket. A connection opens with one line, and then is one call or an MCP session."""

import json
import logging
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import anyio
from anyio.abc import ByteStream

from neta import __version__
from neta.acp.lines import read_lines
from neta.acp.peer import Json, as_object
from neta.base.errors import Refused
from neta.base.tasks import task_group
from neta.confine.pipes import Pipe
from neta.hub.identity import identify
from neta.hub.mcp_endpoint import McpEndpoint, explain
from neta.hub.operations.kinds import Call, Caller, Hub
from neta.hub.operations.table import perform
from neta.quick.wire import PROTOCOL, REQUEST_LIMIT


async def serve(hub: Hub, listener: socket.socket) -> None:
    listener.setblocking(False)
    hub.session.places.serve = partial(_serve_far, hub)
    async with task_group() as connections:
        while True:
            await anyio.wait_readable(listener)
            try:
                connections.start_soon(_serve_one, hub, listener.accept()[0])
            except BlockingIOError:
                continue
            except OSError as error:  # most likely out of descriptors, for now
                logging.error("cannot accept a connection: %s", error)
                await anyio.sleep(0.1)


async def _serve_one(hub: Hub, connection: socket.socket) -> None:
    stream = Pipe(connection.fileno())
    try:
        await _serve_stream(hub, stream, partial(identify, hub, connection))
    finally:
        connection.detach()  # the stream closes the descriptor
        stream.close()


async def _serve_far(hub: Hub, worker_id: str, stream: ByteStream) -> None:
    """A link belongs to one worker, whatever is claimed on it."""
    await _serve_stream(hub, stream, lambda *_: Call(hub, Caller.WORKER, worker_id))


async def _serve_stream(hub: Hub, stream: ByteStream, who: Callable[[str, Caller], Call]) -> None:
    try:
        with suppress(anyio.BrokenResourceError):
            await _converse(hub, stream, who)
    except Exception:
        logging.exception("a connection failed")


async def _converse(hub: Hub, stream: ByteStream, who: Callable[[str, Caller], Call]) -> None:
    lines = read_lines(stream, REQUEST_LIMIT)
    call = Call(hub, Caller.PERSON)
    try:
        hello = _hello(await anext(lines, b"{}"))
        tools = hello.get("operation") == "mcp"
        call = who(str(hello.get("token", "")), Caller.LEADER if tools else Caller.PERSON)
        if tools:
            endpoint = McpEndpoint(call)
            await _answer(stream, {"text": ""})
            await endpoint.serve(lines, stream)
        else:
            await _one_call(call, hello, lines, stream)
    except anyio.BrokenResourceError:
        raise
    except Exception as error:
        await _answer(stream, {"error": explain(error, call)})


def _hello(line: bytes | None) -> Json:
    if line is None:
        raise Refused(f"A request is at most {REQUEST_LIMIT >> 20} MB. Send less.")
    try:
        hello = as_object(json.loads(line))
    except (ValueError, RecursionError):
        hello = {}
    if hello.get("protocol") != PROTOCOL:
        raise Refused(
            f"This session is run by neta {__version__}, which does not speak this command's protocol. "
            "Quit its leader, then reopen it with `neta resume`."
        )
    return hello


async def _one_call(call: Call, hello: Json, lines: AsyncIterator[bytes | None], stream: ByteStream) -> None:
    async def until_hung_up() -> None:
        async for _ in lines:
            pass
        tasks.cancel_scope.cancel()

    async with task_group() as tasks:
        tasks.start_soon(until_hung_up)
        if hello.get("parts"):
            call = replace(call, send_part=lambda part: _answer(stream, {"part": part}))
        reply = await perform(call, str(hello.get("operation")), hello.get("arguments", {}))
        await _answer(stream, {"text": reply.text, "data": reply.json() if hello.get("data") else {}})
        if not call.hub.stopping.is_set():  # `neta stop` reads on, to learn when the hub is gone
            tasks.cancel_scope.cancel()


async def _answer(stream: ByteStream, answer: Json) -> None:
    await stream.send(json.dumps(answer).encode() + b"\n")
