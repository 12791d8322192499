"""The one stream between a hub and the far side of one worker: calls both ways, notices, and a heartbeat.

It is JSON-RPC, a message a line. An empty line is a heartbeat.
"""

import itertools
import logging
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import anyio
from anyio.abc import ByteReceiveStream
from anyio.lowlevel import checkpoint
from pydantic import TypeAdapter, ValidationError

from neta.acp.lines import LINE_LIMIT
from neta.acp.outbox import Outbox
from neta.acp.peer import INTERNAL_ERROR, METHOD_NOT_FOUND, Disconnected, Json, Peer, RpcError, line_of
from neta.base.errors import Refused
from neta.base.tasks import alongside
from neta.base.text import one_line
from neta.confine.pipes import Pipe

BEATS_IN_A_LEASE = 4
BACKLOG_BYTES = 1 << 20
NOISE_KEPT = 2000
_ABANDON, _LEAVING = "abandon", "leaving"

Given = TypeVar("Given")
Answer = TypeVar("Answer")


class LinkLost(Refused):
    """The other end is gone, or can no longer be heard."""


@dataclass(frozen=True)
class Method(Generic[Given, Answer]):
    """A call's name, and the types of what it is given and what it answers. A notice answers None."""

    name: str
    given: Any
    answer: Any = None

    @cached_property
    def arguments(self) -> TypeAdapter[Given]:
        return TypeAdapter(self.given)

    @cached_property
    def result(self) -> TypeAdapter[Answer]:
        return TypeAdapter(self.answer)


class Link:
    def __init__(self, incoming: Pipe, outgoing: Pipe, other: str) -> None:
        """`other` names the other end in messages."""
        self.other = other
        self.lease = math.inf  # how long silence is borne, once `keep_lease` has been called
        self.noise = ""  # what a login printed before that
        self.ended = anyio.Event()
        self.why = ""  # it ended
        self.silent = False
        self._outgoing, self._outbox = outgoing, Outbox(outgoing)
        self._incoming = _Incoming(incoming, self)
        self._peer = Peer(self._incoming, self._outbox, self._on_request, self._on_notice, self._on_noise)
        self._handlers: dict[str, tuple[Method[Any, Any], Callable[[Any], Awaitable[Any]]]] = {}
        self._listeners: dict[str, tuple[Method[Any, None], Callable[[Any], None]]] = {}
        self._numbers = itertools.count()
        self._serving: dict[object, tuple[anyio.CancelScope, anyio.Event]] = {}
        self._leased = anyio.Event()

    def offer(self, method: Method[Given, Answer], handler: Callable[[Given], Awaitable[Answer]]) -> None:
        self._handlers[method.name] = method, handler

    def listen(self, method: Method[Given, None], listener: Callable[[Given], None]) -> None:
        """It hears of each notice before any reply that was sent later."""
        self._listeners[method.name] = method, listener

    def keep_lease(self, seconds: float) -> None:
        self.lease = seconds
        self._leased.set()
        self._incoming.heard()

    async def serve(self) -> None:
        """Until the link ends."""
        try:
            async with alongside(self._deliver, self._beat):
                await self._peer.serve()
        finally:
            self.note_end()

    def note_end(self) -> None:
        self.why = self.why or "it was closed"
        self.ended.set()

    async def _deliver(self) -> None:
        await self._outbox.deliver()
        self._outgoing.close()

    async def _beat(self) -> None:
        await self._leased.wait()
        while True:
            self._outbox.put(b"\n")
            await anyio.sleep(self.lease / BEATS_IN_A_LEASE)

    async def until_clear(self) -> None:
        """For a source of notices, which must not outrun a slow link."""
        await checkpoint()
        await self._outbox.until_below(BACKLOG_BYTES)

    async def leave(self, why: str = "") -> None:
        """What has been sent is still delivered, and then the other end sees the link close."""
        self.why = self.why or why or "this end closed it"
        if why:
            self._outbox.put(line_of({"method": _LEAVING, "params": {"why": why}}))
        await self._outbox.aclose()

    def break_off(self, why: str) -> None:
        self.why = self.why or why
        self._peer.stop_listening()  # an answer must not be trusted once a notice before it was lost
        self._incoming.stop()

    def lost(self) -> LinkLost:
        return LinkLost(f"the link to {self.other} was lost: {self.why or 'it was closed'}.")

    async def call(self, method: Method[Given, Answer], given: Given) -> Answer:
        """If it is cancelled, so is the other end's work, and this returns once that has stopped."""
        params = {"call": (number := next(self._numbers)), "given": method.arguments.dump_python(given)}
        try:
            reply = await self._peer.request(method.name, params)
            return method.result.validate_python(reply.get("answer"))
        except anyio.get_cancelled_exc_class():
            with anyio.CancelScope(shield=self._leased.is_set()), suppress(Disconnected, RpcError):
                await self._peer.request(_ABANDON, {"call": number})
            raise
        except Disconnected as error:
            raise self.lost() from error
        except RpcError as error:
            raise Refused(f"On {self.other}: {error.message}") from error
        except ValidationError as error:
            self.break_off(f"its answer to `{method.name}` was malformed")
            raise self.lost() from error

    def tell(self, method: Method[Given, None], given: Given) -> bool:
        """Never waits. False if the notice is too large for the other end to read."""
        line = line_of({"method": method.name, "params": {"given": method.arguments.dump_python(given)}})
        if len(line) <= LINE_LIMIT:
            self._outbox.put(line)
        return len(line) <= LINE_LIMIT

    async def _on_request(self, name: str, params: Json) -> Json:
        number = str(params.get("call"))
        if name == _ABANDON:
            if serving := self._serving.get(number):
                serving[0].cancel()
                await serving[1].wait()
            return {}
        if name not in self._handlers:
            raise RpcError(METHOD_NOT_FOUND, f"neta does not know `{one_line(name, 40)}`. Install the same version.")
        method, handler = self._handlers[name]
        scope, over = self._serving[number] = anyio.CancelScope(), anyio.Event()
        try:
            with scope:
                answer = await handler(method.arguments.validate_python(params.get("given")))
                return {"answer": method.result.dump_python(answer)}
            return {}
        except Exception as error:
            raise RpcError(INTERNAL_ERROR, _explained(error)) from error
        finally:
            self._serving.pop(number, None)
            over.set()

    def _on_notice(self, name: str, params: Json) -> None:
        if name == _LEAVING:
            self.why = self.why or one_line(str(params.get("why")))
        elif name in self._listeners:
            method, listener = self._listeners[name]
            try:
                given = method.arguments.validate_python(params.get("given"))
            except ValidationError:
                return self.break_off(f"its `{name}` was malformed")
            listener(given)
        return None

    def _on_noise(self, text: str) -> None:
        if self._leased.is_set():  # it may have been an answer, which would be awaited for ever
            self.break_off(f"something else wrote into it: {one_line(text)}")
        self.noise = f"{self.noise}{text[-NOISE_KEPT:]}\n"[-NOISE_KEPT:]


class _Incoming(ByteReceiveStream):
    """Ends when nothing has come for as long as the lease."""

    def __init__(self, pipe: Pipe, link: Link) -> None:
        self._pipe, self._link = pipe, link
        self._waiting = anyio.CancelScope()
        self._stopped = False

    def heard(self) -> None:
        self._waiting.deadline = anyio.current_time() + self._link.lease

    def stop(self) -> None:
        self._stopped = True
        self._waiting.cancel()

    async def receive(self, max_bytes: int = 1 << 18) -> bytes:
        with suppress(OSError, anyio.EndOfStream):  # the first as from a terminal that has hung up
            if not self._stopped:
                with anyio.move_on_after(self._link.lease) as self._waiting:
                    return await self._pipe.receive(max_bytes)
            # This process may itself have been held up for that long.
            if not self._stopped and (waiting := self._pipe.waiting()):
                return waiting
            self._link.silent = not self._stopped
            self._link.why = self._link.why or f"it was silent for {self._link.lease:g} s (leaseSeconds)"
        self._link.note_end()  # now, and not once a handler that is in a thread has finished
        raise anyio.EndOfStream

    async def aclose(self) -> None:
        self.stop()


def _explained(error: Exception) -> str:
    if isinstance(error, Refused):
        return str(error)
    if isinstance(error, OSError):
        return f"{error}. Check the disk and the directory, then try again."
    logging.error("a call over a link failed", exc_info=error)
    return f"a fault in neta ({one_line(repr(error), 600)})."
