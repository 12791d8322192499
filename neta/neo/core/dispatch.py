"""Takes a reply's calls through review and permission, and runs them: reads side by side, changes in order."""

import json
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby

import anyio

from neta.base.errors import Refused
from neta.base.tasks import task_group
from neta.base.text import clip, encodable
from neta.neo.base.actions import Action, ToolOutput
from neta.neo.base.events import Reviewed, ToolFinished, ToolProgress, ToolStarted, Watcher
from neta.neo.base.messages import INTERRUPTED, ToolResult, ToolUse
from neta.neo.core.state import ConversationState
from neta.neo.providers.errors import ProviderError

SIDE_BY_SIDE = 8


class Dispatcher:
    def __init__(self, state: ConversationState, watcher: Watcher, keep: Callable[[ToolResult], None]) -> None:
        self._state, self._watcher, self._keep = state, watcher, keep

    async def run(self, calls: list[ToolUse]) -> None:
        tools = self._state.tools
        room = anyio.Semaphore(SIDE_BY_SIDE)

        async def beside_others(call: ToolUse) -> None:
            async with room:
                await self._answer(call)

        for parallel, group in groupby(calls, lambda call: call.name in tools and tools.get(call.name).parallel):
            if parallel:
                async with task_group() as reads:
                    for call in group:
                        reads.start_soon(beside_others, call)
            else:
                for call in group:
                    await self._answer(call)

    async def _answer(self, call: ToolUse) -> None:
        await anyio.lowlevel.checkpoint_if_cancelled()
        action, preface, actual = None, "", call
        try:
            try:
                action = self._prepare(call)
                if self._state.config.team_mode:
                    actual, preface = await self._review(call)
                    action = None  # the rejected or replaced one is not what happens next
                    action = self._prepare(actual)
            finally:
                await self._watcher.show(ToolStarted(actual, action))
            await self._state.permissions.require(actual, action, self._watcher.approve)
            await anyio.lowlevel.checkpoint_if_cancelled()
            output = await action.run()
        except anyio.get_cancelled_exc_class():
            if action and (so_far := action.so_far()):
                self._keep(ToolResult(call.id, call.name, f"{so_far}\n[{INTERRUPTED}]", failed=True))
            raise
        except Refused as error:
            output = ToolOutput(str(error), failed=True)
        except OSError as error:
            output = ToolOutput(f"{error.filename or actual.name}: {error.strerror or error}.", failed=True)
        except Exception as error:  # a fault in one tool must not cost the person the session
            output = ToolOutput(f"{actual.name} failed inside Neo, which is a bug: {error!r}", failed=True)
        if isinstance(output, str):
            output = ToolOutput(output)
        text = preface + clip(encodable(output.text), self._state.result_limit) or "[No output.]"
        result = ToolResult(call.id, call.name, text, output.failed, output.images)
        self._keep(result)
        await self._watcher.show(ToolFinished(actual, result))

    def _prepare(self, call: ToolUse) -> Action:
        if call.fault:
            raise Refused(call.fault)

        async def progress(text: str) -> None:
            await self._watcher.show(ToolProgress(call, text))

        context = replace(self._state.tool_context(self._watcher), progress=progress)
        return self._state.tools.get(call.name).prepare(call.arguments, context)

    async def _review(self, call: ToolUse) -> tuple[ToolUse, str]:
        """The call to run, and what the model is told of the verdict."""
        from neta.neo.core import reviewer

        session = self._state.session
        try:
            reply = await self._state.consult(reviewer.request(session.messages, call, session.id))
            verdict = reviewer.read_verdict(reply.message.text if reply.finish == "stop" else "", call)
        except ProviderError as error:
            verdict = reviewer.ReviewVerdict("rejected", f"the reviewer could not be asked ({error})")
        await self._watcher.show(Reviewed(call, verdict.word, verdict.reason))
        if verdict.word == "rejected":
            raise Refused(f"Not run. The reviewer rejected it: {verdict.reason.rstrip('.')}. Take another approach.")
        if verdict.revision:
            revised = f"{verdict.revision.name} {clip(json.dumps(verdict.revision.arguments), 2000)}"
            return verdict.revision, f"[The reviewer revised this call to {revised}: {verdict.reason}]\n"
        return call, f"[The reviewer approved{': ' + verdict.reason if verdict.reason else ''}]\n"
