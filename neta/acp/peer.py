"""One end of an ACP connection: JSON-RPC, a message a line. It serves a client and an agent alike."""

import itertools
import json
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream, TaskGroup

from neta.acp.lines import LINE_LIMIT, messages_in, read_lines

Json = dict[str, Any]
_DROPPED = f"dropped a line of over {LINE_LIMIT >> 20} MB"

PROTOCOL_VERSION = 1
AUTH_REQUIRED = -32000
NOT_FOUND = -32002
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603


class RpcError(Exception):
    """An error reply. A request handler raises it to send one."""

    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.code, self.message, self.data = code, message, data


class Disconnected(Exception):
    """The other end is gone."""


@dataclass
class _Pending:
    answered: anyio.Event = field(default_factory=anyio.Event)
    reply: Json | None = None


def as_object(value: object) -> Json:
    """The other end may put anything where an object belongs."""
    return value if isinstance(value, dict) else {}


def line_of(message: Json) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **message}, separators=(",", ":")).encode() + b"\n"


class Peer:
    """Notifications are handled inline, so all that precede a reply are seen before it. Requests each get a task."""

    def __init__(
        self,
        incoming: ByteReceiveStream,
        outgoing: ByteSendStream,
        on_request: Callable[[str, Json], Awaitable[Json]],
        on_notification: Callable[[str, Json], None],
        on_noise: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._on_request, self._on_notification, self._on_noise = on_request, on_notification, on_noise
        self._ids = itertools.count(1)
        self._pending: dict[int, _Pending] = {}
        self._writing = anyio.Lock(fast_acquire=True)
        self._closed = False

    async def serve(self) -> None:
        """Read until the other end closes; then fail our open requests and cancel the handlers of its own."""
        try:
            async with anyio.create_task_group() as handlers:
                async for line in read_lines(self._incoming):
                    for found in [_DROPPED] if line is None else messages_in(line):
                        if not self._closed:
                            self._take(found, handlers)
                self._close()  # first, since a handler may be waiting for a reply behind a shield
                handlers.cancel_scope.cancel()
        finally:
            self._close()

    def _close(self) -> None:
        self._closed = True
        for pending in self._pending.values():
            pending.answered.set()

    def stop_listening(self) -> None:
        """Nothing more is taken, not even what has already arrived."""
        self._closed = True

    async def request(self, method: str, params: Json, on_cancel: str | None = None) -> Json:
        """`on_cancel` names the notification that tells the other end when we stop waiting."""
        if self._closed:
            raise Disconnected
        number = next(self._ids)
        pending = self._pending[number] = _Pending()
        try:
            await self._send({"id": number, "method": method, "params": params})
            await pending.answered.wait()
        except anyio.get_cancelled_exc_class():
            if on_cancel:
                with anyio.move_on_after(1, shield=True), suppress(Disconnected):
                    await self.notify(on_cancel, {"requestId": number})
            raise
        finally:
            del self._pending[number]
        if pending.reply is None:
            raise Disconnected
        if (fault := pending.reply.get("error")) is not None:
            error = as_object(fault)
            code = error.get("code")
            raise RpcError(
                code if isinstance(code, int) else INTERNAL_ERROR, str(error.get("message", fault)), error.get("data")
            )
        return as_object(pending.reply.get("result"))

    async def notify(self, method: str, params: Json) -> None:
        await self._send({"method": method, "params": params})

    async def _send(self, message: Json) -> None:
        line = line_of(message)
        try:
            async with self._writing:
                await self._outgoing.send(line)
        except (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError) as error:
            raise Disconnected from error

    def _take(self, found: Json | str, handlers: TaskGroup) -> None:
        if isinstance(found, str):
            self._on_noise(found)
        elif "method" not in found:
            self._take_reply(found)
        elif "id" in found:
            handlers.start_soon(self._answer, found)
        else:
            self._on_notification(_method(found), as_object(found.get("params")))

    def _take_reply(self, message: Json) -> None:
        number = message["id"]
        if type(number) is int and (pending := self._pending.get(number)):
            pending.reply = message
            pending.answered.set()

    async def _answer(self, message: Json) -> None:
        reply: Json
        try:
            reply = {"result": await self._on_request(_method(message), as_object(message.get("params")))}
        except RpcError as error:
            data = {} if error.data is None else {"data": error.data}
            reply = {"error": {"code": error.code, "message": error.message, **data}}
        number = message["id"]
        fit = isinstance(number, str | int) or (isinstance(number, float) and math.isfinite(number))
        with suppress(Disconnected):
            await self._send({"id": number if fit else None, **reply})


def _method(message: Json) -> str:
    return name if isinstance(name := message["method"], str) else ""
