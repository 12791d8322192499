"""Opens a leader's MCP session before the library has loaded, with the library's own earlier answers.

An answer is given again only to the same requests in the same order, with the same tools. Once the library is needed,
it is put through those requests too, and goes on from there.
"""

import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

import anyio
from anyio.abc import ByteSendStream

from neta.acp.peer import Json, as_object
from neta.hub import mcp_answers
from neta.hub.mcp_loader import is_loaded
from neta.settings.trust import digest

STEPS = 8
LINE_LIMIT = 16 << 10
_REQUESTS = ("server/discover", "initialize", "tools/list")
_AFTER_HANDSHAKE = (
    b'{"jsonrpc": "2.0", "method": "notifications/initialized"}',
    b'{"jsonrpc": "2.0", "id": "tools", "method": "tools/list"}',
)

Lines = AsyncIterator[bytes | None]
Serve = Callable[[Lines, Callable[[bytes], Awaitable[None]]], Awaitable[None]]


class Step(NamedTuple):
    line: bytes
    method: str
    id: int | str | None  # None for a notification
    question: str


class Opening:
    def __init__(
        self, stream: ByteSendStream, greeting: str | None, tools: Callable[[], object], listed: anyio.Event
    ) -> None:
        """`listed` is set once the host has been sent its tools."""
        self._stream, self._greeting, self._tools, self._listed = stream, greeting, tools, listed
        self._so_far, self._steps_left = digest(greeting is None), STEPS
        self._answered: list[Step] = []
        self._unanswered: list[bytes | None] = []
        self._awaited: dict[int | str, Step] = {}  # whose answers are to be kept
        self._replaying: tuple[Step, anyio.Event] | None = None  # a request that has had its answer

    async def answer_ahead(self, lines: Lines) -> bool:
        """Until the library is needed. False if the host has left by then."""
        async for line in lines:
            step = self._step(line)
            if step is None or is_loaded() or not (step.id is None or await self._answer(step)):
                self._unanswered.append(line)
                self._await(step)
                return True
            self._answered.append(step)
        return False

    async def rehearse(self, serve: Serve) -> None:
        """After a new handshake, have the library list the tools apart: this host may ask only at its next start."""
        if any(step.method == "initialize" for step in self._awaited.values()):
            apart = Opening(self._stream, self._greeting, self._tools, self._listed)
            lines = (*(step.line for step in self._answered), *self._unanswered, *_AFTER_HANDSHAKE)
            apart._answered = [step for line in lines if (step := apart._step(line))]
            if mcp_answers.recall(apart._so_far) is None:
                await serve(apart._replay(), apart.reply)

    async def _replay(self) -> Lines:
        for step in self._answered:
            if step.id is None:
                yield step.line
                continue
            self._replaying = step, (done := anyio.Event())
            yield step.line
            await done.wait()

    async def requests(self, lines: Lines) -> Lines:
        """For the library: the whole session, from its first line."""
        async for line in self._replay():
            yield line
        for line in self._unanswered:
            yield line
        async for line in lines:
            self._await(self._step(line))
            yield line

    async def reply(self, line: bytes) -> None:
        """From the library."""
        if self._replaying:
            (replayed, done), self._replaying = self._replaying, None
            self._keep(replayed, json.loads(line))
            done.set()
            return
        message = json.loads(line) if self._awaited else {}
        if "method" not in message and (step := self._awaited.pop(message.get("id", ""), None)):
            self._keep(step, message)
            await self._send(step, line)
        else:
            await self._stream.send(line)

    async def _send(self, step: Step, answer: bytes) -> None:
        await self._stream.send(answer)
        if step.method == "tools/list":
            self._listed.set()

    def _step(self, line: bytes | None) -> Step | None:
        """None from the first line that is no part of an opening."""
        message: Json = {}
        if self._steps_left and line and len(line) <= LINE_LIMIT:
            with suppress(ValueError, RecursionError):
                message = as_object(json.loads(line.decode()))
        method = message.get("method")
        is_request = method in _REQUESTS and type(message.get("id")) in (int, str)
        is_notice = method == "notifications/initialized" and "id" not in message
        if not line or not (is_request or is_notice) or message.get("id") in self._awaited:
            self._steps_left = 0
            self._awaited.clear()  # a later request may bear the same id
            return None
        number = message.pop("id", None)
        message.setdefault("params", {})
        self._steps_left -= 1
        self._so_far = digest([self._so_far, message, self._tools() if method == "tools/list" else None])
        return Step(line, str(method), number, self._so_far)

    def _await(self, step: Step | None) -> None:
        if step and step.id is not None:
            self._awaited[step.id] = step

    async def _answer(self, step: Step) -> bool:
        if (answer := mcp_answers.recall(step.question)) is None:
            return False
        if step.method == "initialize" and self._greeting is not None:
            answer["result"]["instructions"] = self._greeting
        await self._send(step, json.dumps({**answer, "id": step.id}).encode() + b"\n")
        return True

    def _keep(self, step: Step, answer: Json) -> None:
        """Without the instructions, which are each session's own."""
        answer.pop("id", None)
        if "result" not in answer and step.method != "server/discover":  # which is always turned down
            return
        if step.method != "initialize" or answer["result"].pop("instructions", None) == self._greeting:
            mcp_answers.keep(step.question, answer)
