"""Serves the tools over MCP, on a connection that a relay has opened."""

import logging
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, NamedTuple

from anyio.abc import ByteSendStream

from neta.acp.peer import Json
from neta.base.errors import Refused
from neta.base.tasks import alongside
from neta.base.text import encodable
from neta.hub import render
from neta.hub.instructions import leader_instructions
from neta.hub.mcp_loader import load_server
from neta.hub.mcp_opening import Opening
from neta.hub.operations.kinds import Call, Caller
from neta.hub.operations.status import NO_CONVERSATION
from neta.hub.operations.table import perform, tools_for

REPLY_LIMIT = 40_000  # below every vendor's own cut


class Tool(NamedTuple):
    name: str
    description: str
    schema: Json
    read_only: bool


class McpEndpoint:
    def __init__(self, call: Call) -> None:
        self._call = call
        self.greeting = self._instructions()  # now, while a refusal can still be the answer to the connection

    async def serve(self, lines: AsyncIterator[bytes | None], stream: ByteSendStream) -> None:
        if self._call.caller is not Caller.LEADER:
            await (await load_server())(self).serve(lines, stream.send)
            return
        opening = Opening(stream, self.greeting, self._descriptions, self._call.hub.tools_listed)
        if await opening.answer_ahead(lines):
            self._call.hub.session.changed.fire()  # a worker may follow, so its keeper is started
            server = (await load_server())(self)
            await opening.rehearse(server.serve)
            await server.serve(opening.requests(lines), opening.reply)

    def _instructions(self) -> str | None:
        """A leader that neta launched has them already."""
        session = self._call.hub.session
        if self._call.caller is not Caller.LEADER or not session.bare:
            return None
        return leader_instructions(session.project, session.folder, session.store.about().tiers, woken=False)

    def _descriptions(self) -> dict[str, str]:
        """Without the schemas, which are slow to make and change only with the installation."""
        return {name: op.description for name, op in tools_for(self._call).items()}

    def tools(self) -> list[Tool]:
        return [
            Tool(f"neta_{name}", op.description, op.schema, op.read_only) for name, op in tools_for(self._call).items()
        ]

    async def call_tool(
        self, tool: str, arguments: Json, beat: Callable[[], Coroutine[Any, Any, None]]
    ) -> tuple[str, bool]:
        """The reply, and whether it tells of a failure. `beat` runs meanwhile."""
        name = tool.removeprefix("neta_")
        try:
            async with alongside(beat):
                warning = self._note_prompt()
                text = (await perform(self._call, name, arguments)).text + warning
        except Exception as error:
            return encodable(explain(error, self._call)), True
        return encodable(
            render.whole(self._call.hub.store, f"{name[:20]}-reply.md", encodable(text), REPLY_LIMIT)
        ), False

    def _note_prompt(self) -> str:
        """A leader that calls a tool has been prompted, so by now its CLI should have said in which conversation."""
        store = self._call.hub.store
        if self._call.caller is not Caller.LEADER or self._call.hub.session.bare or (about := store.about()).prompted:
            return ""
        store.set_fact(about.model_copy(update={"prompted": True}))
        return "" if about.conversation else f"\nTell the user: {NO_CONVERSATION}"

    def who_is_busy(self) -> str:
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
